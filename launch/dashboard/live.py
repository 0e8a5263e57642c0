"""Showing a run: as it is launched, from another terminal, or as a replay."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live

from ...nodes.coordinator.verdict.decision import compute_verdicts
from ...shared.runs.directory import RunDirectory
from ...shared.runs.events import Event, EventReader
from ..report.closing import list_run_notes, print_closing
from ..report.findings import build_findings, load_scored_rows
from ..terminal import console, has_screen, print_line
from .plain import PlainView
from .screen import render_dashboard
from .state import RunState

_FRAME_S = 0.5
_DRAWING_SHARE = 0.02  # Of one core, at most.
_REPLAY_FRAMES = 60
_DEAD_S = 30.0  # A live coordinator writes an event each second.


@contextmanager
def open_view(
    run: RunDirectory, plain: bool, is_rate_limited: bool = True
) -> Iterator[Callable[[list[Event]], None]]:
    """Yield a function to call often, with any new events."""
    if plain or not has_screen():
        yield PlainView().show_events
        return
    state = RunState()
    title = run.path.resolve().name
    next_frame = 0.0
    size = console.size
    with Live(console=console, screen=True, auto_refresh=False) as live:

        def show_events(events: list[Event]) -> None:
            nonlocal next_frame, size
            for event in events:
                state.apply_event(event)
            if time.monotonic() >= next_frame or size != console.size or not is_rate_limited:
                size = console.size
                started = time.process_time()
                live.update(render_dashboard(state, title, *size), refresh=True)
                cost_s = time.process_time() - started
                next_frame = time.monotonic() + max(_FRAME_S, cost_s / _DRAWING_SHARE)

        yield show_events


def watch_run(run: RunDirectory, plain: bool) -> None:
    reader = EventReader(run.events)
    past = reader.read()

    def is_live(last: list[Event]) -> bool:
        return any(e["event"] != "ended" and time.time() - e["time"] < _DEAD_S for e in last)

    last = past[-1:]
    with open_view(run, plain, is_rate_limited=is_live(last)) as show:
        if is_live(last) or plain or not has_screen():
            show(past)
        else:
            size = len(past) // _REPLAY_FRAMES + 1
            for start in range(0, len(past), size):
                show(past[start : start + size])
                time.sleep(0.25)
            time.sleep(1.5)
        while is_live(last):
            time.sleep(0.2)
            show(events := reader.read())
            last = events[-1:] or last
    verdicts = compute_verdicts(run)
    print_closing(build_findings(load_scored_rows(run, verdicts)), verdicts, list_run_notes(run))
    if not last or last[0].get("outcome") != "finished":
        print_line("\nThe run did not finish; `deepssc resume` continues it.")
