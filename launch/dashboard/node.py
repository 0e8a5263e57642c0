"""What one node shows of itself."""

import threading
import time

import numpy as np
from rich.live import Live
from rich.text import Text

from ...shared.arrays import Array
from ...shared.wire.service import Activity, Node
from ...shared.wire.sockets import format_peer_name
from ..report.highlighting import decode_thumbnails, render_labelled, render_thumbnails
from ..terminal import (
    console,
    escape_control_characters,
    format_bytes,
    format_duration,
    has_screen,
    print_line,
)
from .plots import Curve, render_chart

WAITING = "waiting for"
"""Every node says this once it has started."""
_FRAMES = 32


def show_node(node: Node, plain: bool) -> None:
    threading.Thread(
        target=_run_live_view if has_screen() and not plain else _print_status_lines,
        args=(node,),
        daemon=True,
    ).start()


def format_status(activity: Activity) -> str:
    if not activity.waiting_for:
        return "serving a run"
    return "; ".join(filter(None, [activity.outcome, f"{WAITING} {activity.waiting_for}"]))


def _print_status_lines(node: Node) -> None:
    shown = ""
    while True:
        if (line := format_status(node.activity)) != shown:
            print_line(f"{format_peer_name(node.bundle.role, node.chain)}: {line}")
            shown = line
        time.sleep(0.2)


def render_node(name: str, activity: Activity, width: int, height: int) -> Text:
    sent = format_bytes(activity.traffic.sent)
    traffic = f"{sent} sent, {format_bytes(activity.traffic.received)} received"
    lines = [
        Text(escape_control_characters(f"{name}: {format_status(activity)}"), "bold"),
        Text(
            f"{activity.jobs:,} jobs, {format_duration(activity.compute_s)} computing, {traffic}",
            "dim",
        ),
    ]
    if activity.waiting_for or not (caption := activity.caption):
        return Text("\n").join(lines)
    levels = " to ".join(dict.fromkeys(f"{snr_db:g}" for snr_db in caption.snr_db))
    lines += [
        Text(escape_control_characters(f"stage  {caption.stage}")),
        Text(f"SNR    {levels} dB at Bob"),
    ]
    if activity.sentences:
        lines += [Text(), *_render_samples(activity, width, height // 3)]
    charts: dict[str, tuple[dict[str, Curve], str]] = {}
    if fading := {role: _convert_to_decibels(sinr) for role, sinr in activity.sinr.items()}:
        charts["Fading: each frame's SINR in the latest batch (dB)"] = fading, "frames"
    if losses := list(activity.losses):
        charts["Loss in this stage (nats/token)"] = {"loss": list(enumerate(losses))}, "reports"
    capacity = min((height - len(lines) - 1) // max(len(charts), 1) - 2, 16)
    for title, (curves, unit) in charts.items() if capacity > 2 else ():
        lines += [Text(), Text(title, "bold cyan"), *render_chart(curves, width, capacity, unit)]
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def _render_samples(activity: Activity, width: int, height: int) -> list[Text]:
    samples = {name: activity.format_sample(sample) for name, sample in activity.sentences.items()}
    if thumbnails := decode_thumbnails(samples):
        return render_thumbnails(thumbnails, width, height)
    texts = {
        name: Text(escape_control_characters(text) or "(nothing)") for name, text in samples.items()
    }
    return render_labelled(texts, width, height)


def _convert_to_decibels(sinr: Array) -> Curve:
    return list(enumerate((10 * np.log10(np.maximum(sinr[-_FRAMES:], 1e-3))).tolist(), 1))


def _run_live_view(node: Node) -> None:
    # The process is ended by a signal, so it must leave nothing in the terminal to be undone.
    with Live(console=console, auto_refresh=False) as live:
        console.show_cursor()
        while True:
            name = format_peer_name(node.bundle.role, node.chain)
            live.update(render_node(name, node.activity, *console.size), refresh=True)
            time.sleep(1)
