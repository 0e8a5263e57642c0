"""A run as plain lines, for logs and pipes."""

from ...shared.runs.events import Event
from ..terminal import format_duration, print_line
from .state import RunState

_INTERVAL_S = 10.0


class PlainView:
    """A view that prints a line for each notable event."""

    def __init__(self) -> None:
        self._state = RunState()
        self._next_line = 0.0

    def show_events(self, events: list[Event]) -> None:
        for event in events:
            if line := self._state.apply_event(event) or self._format_progress(event):
                self._next_line = event["time"] + _INTERVAL_S
                print_line(f"[{format_duration(self._state.elapsed_s):>7}] {line}")

    def _format_progress(self, event: Event) -> str | None:
        state = self._state
        if event["event"] != "progress" or event["stage"] not in state.stages:
            return None
        stage = state.stages[event["stage"]]
        if event["time"] < self._next_line and stage.share < 1:
            return None
        parts = [f"  {stage.title} {event['done']}/{stage.total}"]
        parts.append(f"{stage.sentences_per_s:.0f} frames/s")
        parts += [f"{role} loss {loss:.3f}" for role, loss in event["losses"].items()]
        if state.left_s:
            parts.append(f"{format_duration(state.left_s)} left")
        return ", ".join(parts)
