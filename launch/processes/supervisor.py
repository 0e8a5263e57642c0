"""Starting a run's processes, restarting those that die or hang, and ending them all."""

import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

from ...nodes.coordinator.cluster.node_pool import HEARTBEAT_TIMEOUT_S
from ...shared.errors import InputError, RunError
from ...shared.roles import COORDINATOR
from ...shared.runs.directory import RunDirectory
from ...shared.runs.events import Event, EventReader, EventWriter
from .entry import BAD_INPUT, INTERRUPTED
from .managed import LocalProcess, ManagedProcess, ProcessExit

_TICK_S = 0.1
_MAX_ABSENCE_COUNT = 60  # The coordinator calls the roll once a second.


class Supervisor:
    """A monitor that restarts failed processes, up to the scenario's limit."""

    def __init__(
        self, run: RunDirectory, members: dict[str, ManagedProcess], restarts: int
    ) -> None:
        """Supervise `members`. Other roles were started manually, and are only waited for."""
        self._members = members
        self._restarts = restarts
        self._events = EventReader(run.events, skip_past=True)
        self._emit = EventWriter(run.events)
        self._failures: Counter[str] = Counter()
        """Since the last checkpoint."""
        self._absences: Counter[str] = Counter()
        self._hung: set[str] = set()
        self._interrupts = 0

    def run_processes(self, show: Callable[[list[Event]], None]) -> None:
        """Return when the run is complete. No process is left either way."""
        self._emit("started")
        outcome = "failed"
        try:
            with ExitStack() as stack:
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(
                        signal.signal, number, signal.signal(number, self._handle_interrupt)
                    )
                for role, member in self._members.items():
                    self._emit("process", role=role, pid=member.start_process())
                    stack.callback(member.stop_process)
                while not self._poll_processes(show):
                    time.sleep(_TICK_S)
            outcome = "finished"
        except KeyboardInterrupt:
            outcome = "interrupted"
            raise
        finally:
            self._emit("ended", outcome=outcome)
            show(self._events.read())

    def _handle_interrupt(self, *_: object) -> None:
        """Count a signal. The first makes the coordinator save and stop; the second aborts."""
        self._interrupts += 1
        if self._interrupts > 1:
            raise KeyboardInterrupt

    def _poll_processes(self, show: Callable[[list[Event]], None]) -> bool:
        exits = {role: member.poll_exit() for role, member in self._members.items()}
        show(events := self._events.read())
        coordinator = self._members[COORDINATOR]
        assert isinstance(coordinator, LocalProcess)
        if (ended := exits[COORDINATOR]) and ended.status in (0, INTERRUPTED):
            if ended.status:
                raise KeyboardInterrupt
            return True
        for event in events:
            if event["event"] == "saved":
                self._failures.clear()
            elif event["event"] == "fault":
                self._handle_fault(event["peer"], event["kind"], event["cause"])
            elif event["event"] == "waiting":
                self._track_missing_peers(event["missing"])
            elif event["event"] == "plan":
                self._absences.clear()
        for role, member in self._members.items():
            # Counted in polls, so that a machine that slept does not wake to hung processes.
            if (
                isinstance(member, LocalProcess)
                and member.silent_polls * _TICK_S > HEARTBEAT_TIMEOUT_S + 1
            ):
                self._handle_fault(role, "silent", "")
        for role, ended in exits.items():
            if ended:
                self._restart_process(role, ended)
        if self._interrupts:
            coordinator.send_interrupt()
        return False

    def _track_missing_peers(self, missing: list[str]) -> None:
        """Abort a node that stays missing while no session monitors its heartbeat."""
        for role in self._members.keys() & missing:
            self._absences[role] += 1
            if self._absences[role] % _MAX_ABSENCE_COUNT == 0:
                self._handle_fault(role, "silent", "")

    def _handle_fault(self, peer: str, kind: str, cause: str) -> None:
        if peer in self._members and kind == "silent":
            self._hung.add(peer)
            self._members[peer].abort_process()
        elif kind == "failed" or (peer not in self._members and kind != "stalled"):
            self._count_failure(peer, cause)  # A member's death is counted at its exit.

    def _restart_process(self, role: str, ended: ProcessExit) -> None:
        if ended.final and role == COORDINATOR and ended.status == BAD_INPUT:
            raise InputError(ended.cause)
        if ended.final:
            raise RunError(ended.cause)
        cause = f"{role} {'stopped answering' if role in self._hung else ended.cause}"
        self._hung.discard(role)
        if not ended.is_unreachable:
            self._count_failure(role, cause)
        self._emit("note", text=f"{cause}; restarting it")
        self._emit("process", role=role, pid=self._members[role].start_process())

    def _count_failure(self, peer: str, cause: str) -> None:
        self._failures[peer] += 1
        if self._failures[peer] > self._restarts:
            times = f" ({self._failures[peer]} failures with no progress)" if self._restarts else ""
            raise RunError(cause + times)
