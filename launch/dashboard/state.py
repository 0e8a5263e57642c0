"""What the events so far say about a run."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ...shared.runs.events import Event
from ..terminal import format_duration

_COUNTERS = ("bytes_sent", "bytes_received", "compute_s")


@dataclass
class StageState:
    """The progress of one stage."""

    title: str
    work: float
    share: float = 0.0
    total: int = 1
    started: float = 0.0
    sentences_per_s: float = 0.0
    losses: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """Each receiver's (step, nats a token)."""


class RunState:
    """The state of a run, accumulated from its events."""

    def __init__(self) -> None:
        self.stages: dict[str, StageState] = {}
        self.running: list[str] = []
        self.ended: list[str] = []
        self.plotted = ""
        """The phase whose losses are shown: one at a time, from its start to its end."""
        self.nodes: dict[str, dict[str, Any]] = {}
        self.rates: dict[str, list[float]] = {}
        """Each node's bytes sent, bytes received and seconds of computing, a second."""
        self.scheme = ""
        self.metric_label = "BLEU-1"
        self.bleu1: dict[str, list[tuple[float, float]]] = {}
        """Each receiver's (SNR, score) under the scheme last scored."""
        self._statuses: deque[Event] = deque(maxlen=4)
        self.sample: Event | None = None
        self.notes: deque[tuple[float, str]] = deque(maxlen=50)
        self.missing: list[str] = []
        self.outcome: str | None = None
        self.elapsed_s = 0.0
        self._started = self._last_progress = 0.0
        self._work_timed = self._seconds_timed = 0.0

    def apply_event(self, event: Event) -> str | None:
        """Return the line that the event adds to the recent events, if any."""
        try:
            return self._update_state(event)
        except KeyError:  # A full disk lost the plan that this event refers to.
            return None

    def _update_state(self, event: Event) -> str | None:
        now = event["time"]
        note = self._format_note(event)
        match event["event"]:
            case "started":
                self._started = now
                self.outcome = None
            case "plan":
                self.stages = {
                    s["name"]: StageState(s["title"], s["work"]) for s in event["stages"]
                }
                self.running = []
                self.ended = []
                self._statuses.clear()
            case "status":
                self._measure_links(event)
            case "scores":
                self.scheme = event["scheme"]
                self.bleu1 = event["bleu1"]
                self.metric_label = event.get("label", self.metric_label)
            case "stage":
                stage = self.stages[event["stage"]]
                stage.started = now
                self.missing = []
                self._last_progress = self._last_progress if self.running else now
                self.running.append(event["stage"])
                stage.total = event["total"]
                stage.share = event["done"] / event["total"]
            case "progress":
                self._record_progress(event)
            case "done":
                self.stages[event["stage"]].share = 1.0
                self.running = [name for name in self.running if name != event["stage"]]
                self.ended.append(event["stage"])
            case "sample":
                self.sample = event
            case "waiting":
                self.missing = event["missing"]
            case "ended":
                self.outcome = event["outcome"]
        self.elapsed_s = now - self._started
        if note:
            self.notes.append((self.elapsed_s, note))
        return note

    def _format_note(self, event: Event) -> str | None:
        match event["event"]:
            case "note":
                return str(event["text"])
            case "stopping":
                return "saving, then stopping; a second Ctrl-C stops at once"
            case "fault":
                return f"{event['cause']}; going back to the last checkpoint"
            case "waiting" if event["missing"] != self.missing:
                return f"waiting for {', '.join(event['missing'])}"
            case "stage":
                return self.stages[event["stage"]].title
            case "timing" if event["seconds"] >= 1:
                shares = {
                    name: role["compute_s"] / event["seconds"]
                    for name, role in event["roles"].items()
                }
                title = self.stages[event["stage"]].title
                busy = ", ".join(
                    f"{name.partition('.')[0]} {share:.0%}"
                    for name, share in shares.items()
                    if share >= 0.01
                )
                return f"{title} took {format_duration(event['seconds'])}; busy: {busy}"
        return None

    def _record_progress(self, event: Event) -> None:
        stage = self.stages[event["stage"]]
        now = event["time"]
        share = event["done"] / stage.total
        self._work_timed += (share - stage.share) * stage.work
        self._seconds_timed += now - self._last_progress
        self._last_progress = now
        stage.share = share
        stage.sentences_per_s = event["sentences"] / max(now - stage.started, 1e-3)
        if event["losses"] and self.plotted not in self.running:
            self.plotted = event["stage"]
        for role, loss in event["losses"].items():
            stage.losses.setdefault(role, []).append((event["done"], loss))

    def _measure_links(self, event: Event) -> None:
        self._statuses.append(event)
        self.nodes = event["nodes"]
        before = self._statuses[0]
        seconds = event["time"] - before["time"] or 1
        self.rates = {
            name: [
                max(node[key] - before["nodes"].get(name, node)[key], 0) / seconds
                for key in _COUNTERS
            ]
            for name, node in self.nodes.items()
        }

    def estimate_remaining_s(self, stage: StageState) -> float:
        """Return what is left of a stage, at the pace so far. Zero until there is a pace."""
        return self._estimate_parallel_s(stage) * max(len(self.running), 1)

    @property
    def left_s(self) -> float:
        return sum(map(self._estimate_parallel_s, self.stages.values()))

    def _estimate_parallel_s(self, stage: StageState) -> float:
        """Return the seconds that `stage` still needs if all chains work on it."""
        if not self._work_timed or self._seconds_timed < 1:
            return 0.0
        return (1 - stage.share) * stage.work * self._seconds_timed / self._work_timed
