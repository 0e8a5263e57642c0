"""`events.jsonl`: what happens in a run, one JSON object a line. Every view is drawn from it."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

EventKind = Literal[
    "started", "ended", "process", "waiting", "plan", "stage", "progress", "timing", "saved",
    "done", "status", "sample", "scores", "note", "fault", "stopping",
]  # fmt: skip


class EventFields(TypedDict, total=False):
    """The fields of all kinds of event. Each kind has a few."""

    stage: str
    stages: list[dict[str, Any]]
    done: int
    total: int
    sentences: int
    tokens: int
    seconds: float
    losses: dict[str, float]
    nodes: Any
    roles: dict[str, dict[str, float]]
    missing: list[str]
    role: str
    pid: int
    peer: str
    kind: str
    cause: str
    outcome: str
    text: str
    scheme: str
    condition: str
    snr_db: float
    label: str
    bleu1: dict[str, list[tuple[float, float]]]
    """Each receiver's headline score by SNR, under any modality."""
    sent: str
    read: dict[str, str]
    constellations: dict[str, list[float]]


class Event(EventFields):
    """One line of the log."""

    time: float
    event: EventKind


class EventWriter:
    """An appender to an event log."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self, event: EventKind, /, **fields: Unpack[EventFields]) -> None:
        line = json.dumps({"time": round(time.time(), 3), "event": event, **fields}) + "\n"
        # One append a line keeps threads apart. A full disk is reported by the next checkpoint.
        with suppress(OSError), self._path.open("ab", buffering=0) as stream:
            stream.write(line.encode())


class EventReader:
    """An incremental reader of an event log."""

    def __init__(self, path: Path, skip_past: bool = False) -> None:
        self._path = path
        self._offset = path.stat().st_size if skip_past and path.exists() else 0

    def read(self) -> list[Event]:
        """Return the events written since the last call."""
        events = []
        with suppress(FileNotFoundError), self._path.open("rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    # A crash can cut a line short, and the next event then follows on from it.
                    with suppress(ValueError):
                        events.append(json.loads(line[line.rindex(b'{"time": ') :]))
        return events
