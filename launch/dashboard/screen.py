"""The dashboard: a run's state, drawn to fit a terminal of any size."""

import re
from collections.abc import Callable
from functools import partial
from itertools import zip_longest

from rich.text import Text

from ...shared.roles import ALICE, CHANNEL, JAMMER
from ...shared.thumbnails import decode_thumbnail
from ..report.highlighting import (
    LEGEND,
    decode_thumbnails,
    mark_words,
    render_labelled,
    render_thumbnails,
)
from ..terminal import escape_control_characters, format_bytes, format_duration
from .plots import render_chart, render_scatter
from .state import RunState

Pane = tuple[str, Callable[[int, int], list[Text]], int]
"""A title, what draws it given a width and a height, and its weight in its row."""
_STATES = {"idle": "dim", "working": "green", "awaited": "yellow", "silent": "bold red"}
_ABBREVIATIONS = (
    (r"[\w.-]+\.(?=\w+=)", ""),
    (r"attack, |( learning| to the defence| the leak| candidates)\b", ""),
    (r"\w+=", ""),
)


def render_dashboard(state: RunState, title: str, width: int, height: int) -> Text:
    left = (
        f"about {format_duration(state.left_s)} left" if state.left_s and not state.outcome else ""
    )
    status = [format_duration(state.elapsed_s), left, f"coordinator {state.outcome or 'running'}"]
    right = "  " + "  ".join(filter(None, status))
    header = _fit_line(
        _create_text(f"deepssc {title}", "bold"), max(width - len(right), 1)
    ) + _create_text(right)
    roles = sum("." not in name for name in state.nodes)
    top = max(min(max(roles, len(state.running) + 1, height // 5), height // 3), 4) + 1
    sentences = max(height // 4 - 1, 5)
    recent = max(height // 7, 3)
    plots = height - 1 - top - sentences - recent
    snr = f" at {state.sample['snr_db']:g} dB" if state.sample else ""
    is_image = state.sample and decode_thumbnail(state.sample["sent"]) is not None
    sample_title = f"Image{snr}" if is_image else f"Sentence{snr}: {LEGEND}"
    stages = f"Stages: {len(state.ended)} of {len(state.stages)} done"
    trained = state.stages.get(state.plotted)
    loss = f"Loss {truncate_title(trained.title, width // 3 - 7)}" if trained else "Loss"
    lines = [
        header,
        *_render_row(
            [
                ("Links", partial(_render_links, state), 17),
                (stages, partial(_render_stages, state), 23),
            ],
            width,
            top,
        ),
        *_render_row(
            [
                (loss, partial(render_chart, trained.losses if trained else {}, unit="steps"), 7),
                (
                    f"{state.metric_label} {state.scheme}",
                    partial(render_chart, state.bleu1, unit="dB", top=1),
                    8,
                ),
                ("Received", partial(_render_constellations, state), 6),
            ],
            width,
            plots,
        ),
        *_render_row([(sample_title, partial(_render_samples, state), 1)], width, sentences),
        *_render_row([("Events", partial(_render_events, state), 1)], width, recent),
    ]
    return Text("\n", no_wrap=True, overflow="crop", end="").join(lines[:height])


def _create_text(words: object, style: str = "") -> Text:
    return Text(escape_control_characters(words).replace("\n", " "), style)


def _fit_line(line: Text, width: int) -> Text:
    line = line.copy()
    line.truncate(width, overflow="ellipsis", pad=True)
    return line


def _render_row(panes: list[Pane], width: int, height: int) -> list[Text]:
    if height < 2:
        return []
    available = width - len(panes) + 1
    columns = []
    for title, draw, weight in panes:
        pane_width = max(available * weight // sum(pane[2] for pane in panes), 1)
        rule = _create_text(f"{title.strip()} ", "bold cyan")
        rule.append("─" * (pane_width - rule.cell_len), "dim")
        lines = [rule, *draw(pane_width, height - 1), *[Text()] * height]
        columns.append([_fit_line(line, pane_width) for line in lines[:height]])
    return [Text(" ").join(cells) for cells in zip(*columns, strict=True)]


def _render_links(state: RunState, width: int, height: int) -> list[Text]:
    """Return a line for each role with its state and its bytes per second, over all chains."""
    roles: dict[str, list[str]] = {}
    for name in state.nodes:
        roles.setdefault(name.partition(".")[0], []).append(name)
    lines = []
    span = max(map(len, roles), default=0)
    for role, names in roles.items():
        arrow = {CHANNEL: "≈", ALICE: "▶", JAMMER: "▶"}.get(role, "◀")
        sent, received, busy = map(sum, zip(*(state.rates[name] for name in names), strict=True))
        worst = max((state.nodes[name]["state"] for name in names), key=list(_STATES).index)
        line = _create_text(f"{role:<{span}} {arrow} ") + _create_text(
            f"{worst:<8}", _STATES[worst]
        )
        line.append(f"↑{format_bytes(sent):>5} ↓{format_bytes(received):>5}/s")
        if width >= 52:
            line.append(f"  {busy:4.0%} busy" + (f", ×{len(names)}" if len(names) > 1 else ""))
        lines.append(line)
    return lines


def _render_stages(state: RunState, width: int, height: int) -> list[Text]:
    """Return the running stages' lines, between the latest to end and the next to start."""
    rest = {name: stage for name, stage in state.stages.items() if name not in state.running}
    ended = [name for name in state.ended if name in rest]
    coming = [name for name, stage in rest.items() if stage.share < 1]
    available = max(height - len(state.running), 0)
    earlier = ended[len(ended) - min(max(available // 2, available - len(coming)), len(ended)) :]
    bar = min(max((width - 48) // 2, 4), 20)
    lines = []
    for name in [*earlier, *state.running, *coming][:height]:
        stage = state.stages[name]
        active = name in state.running
        filled = round(stage.share * bar)
        left_s = state.estimate_remaining_s(stage)
        tail = "done" if stage.share == 1 else format_duration(left_s) if left_s else ""
        span = max(width - bar - 7, 1)
        line = _fit_line(
            _create_text(f"{'>' if active else ' '}{truncate_title(stage.title, span - 1)}"), span
        )
        line.append(f" {'█' * filled}{'·' * (bar - filled)} {tail:>5}")
        line.stylize("bold" if active else "dim")
        lines.append(line)
    return lines


def truncate_title(title: str, width: int) -> str:
    """Shorten `title` to `width`, removing the sweep's key names and then the scheme's middle."""
    for pattern, short in _ABBREVIATIONS:
        if len(title) > width:
            title = re.sub(pattern, short, title)
    scheme = re.split("[ :]", title)[0]
    step = title.removeprefix(scheme)
    available = max(width - len(step), 7)
    if len(scheme) > available:
        scheme = f"{scheme[: available // 2]}…{scheme[len(scheme) - (available - 1) // 2 :]}"
    return scheme + step


def _render_constellations(state: RunState, width: int, height: int) -> list[Text]:
    """Return scatter plots of the equalised symbols at up to four receivers."""
    clouds = list(state.sample["constellations"].items())[:4] if state.sample else []
    across = min(len(clouds), 2) or 1
    down = -(-len(clouds) // across) or 1
    columns = max(width // across - 1, 1)
    lines = []
    rows = max(min(height // down - 1, columns // 2 + 1), 1)
    for start in range(0, len(clouds), across):
        blocks = [
            [name, *render_scatter(points, columns, rows)]
            for name, points in clouds[start : start + across]
        ]
        for cells in zip_longest(*blocks, fillvalue=""):
            lines.append(_create_text(" ".join(cell[:columns].center(columns) for cell in cells)))
    return lines


def _render_samples(state: RunState, width: int, height: int) -> list[Text]:
    if not state.sample:
        return []
    sent = state.sample["sent"]
    read = state.sample["read"]
    if thumbnails := decode_thumbnails({"sent": sent} | read):
        return render_thumbnails(thumbnails, width, height)
    texts = {"sent": _create_text(sent)} | {
        name: mark_words(name, sent, words) for name, words in read.items()
    }
    return render_labelled(texts, width, height)


def _render_events(state: RunState, width: int, height: int) -> list[Text]:
    return [
        _create_text(f"{format_duration(when):>7}  {note}")
        for when, note in list(state.notes)[-height:]
    ]
