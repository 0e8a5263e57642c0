"""The processes that a launcher looks after."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.context import ForkServerContext
from pathlib import Path
from typing import NamedTuple, Protocol

from ...nodes.coordinator.planning.stages import Stage, Trial
from ...shared.runs.directory import RunDirectory
from ...shared.wire.bundles import Bundle
from ...shared.wire.sockets import format_peer_name
from . import entry

# One import of torch, which all processes then share, saves seconds and hundreds of megabytes.
_PRELOAD = [
    "deepssc.nodes.alice",
    "deepssc.nodes.receiver",
    "deepssc.nodes.modalities.text.attacks.bag_selection",
    "deepssc.nodes.coordinator.process",
    "deepssc.channel.process",
    "deepssc.launch.processes.entry",
]


def start_fork_server(stages: Iterable[Stage] = ()) -> ForkServerContext:
    """Start the server that nodes are forked from. It imports torch in the background."""
    os.environ.update(entry.build_environment())
    context = multiprocessing.get_context("forkserver")
    trials = [stage for stage in stages if isinstance(stage, Trial)]
    language_modules = []
    receivers = (receiver for trial in trials for receiver in trial.receivers.values())
    if any(receiver.network.known_sentences is not None for receiver in receivers):
        language_modules = [
            "deepssc.nodes.modalities.text.language.model",
            "deepssc.shared.numba_preload",
        ]
    context.set_forkserver_preload(
        [*_PRELOAD, *language_modules, "deepssc.launch.processes.frozen_heap"]
    )
    # The server inherits this, and so does not answer an early Ctrl-C with a traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    multiprocessing.forkserver.ensure_running()
    signal.signal(signal.SIGINT, handler)
    return context


class ProcessExit(NamedTuple):
    """The status and cause of a process's exit."""

    status: int
    cause: str
    final: bool = False
    """Starting it again would not help."""
    is_unreachable: bool = False
    """Its machine cannot be reached, which is waited out."""


class ManagedProcess(Protocol):
    """The interface of a process that the supervisor starts and monitors."""

    def start_process(self) -> int:
        """Return the process id."""

    def poll_exit(self) -> ProcessExit | None: ...

    def abort_process(self) -> None:
        """End a hung process. Its exit then shows in `poll`."""

    def stop_process(self) -> None: ...


def describe_exit(status: int, log: Path) -> str:
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 1000))
        lines = stream.read().decode(errors="replace").strip().splitlines()
    return f"exited with status {status}" + (f": {lines[-1]} (see {log})" if lines else "")


class LocalProcess:
    """A role that runs in a process forked on this machine."""

    def __init__(
        self, run: RunDirectory, bundle: Bundle, plugin_files: list[Path], chain: int = 0
    ) -> None:
        self._arguments = bundle, chain, run.path, plugin_files
        self._log = run.get_log_path(format_peer_name(bundle.role, chain))
        self.silent_polls = 0

    def start_process(self) -> int:
        context = start_fork_server()
        self._log.parent.mkdir(exist_ok=True)
        self._log.touch()
        self._line, child_end = context.Pipe()
        self._process = context.Process(target=entry.run_child, args=(child_end, *self._arguments))
        self._process.start()
        child_end.close()
        self._error = ""
        self.silent_polls = 0
        return self._process.pid or 0

    def poll_exit(self) -> ProcessExit | None:
        status = self._process.exitcode
        self.silent_polls += 1
        with suppress(EOFError, OSError):
            while self._line.poll():
                self._error += self._line.recv_bytes().decode()
                self.silent_polls = 0
        if status is None:
            return None
        return ProcessExit(
            status, self._error or describe_exit(status, self._log), bool(self._error)
        )

    def send_interrupt(self) -> None:
        with suppress(ProcessLookupError):
            if self._process.is_alive() and self._process.pid:
                os.kill(self._process.pid, signal.SIGINT)

    def abort_process(self) -> None:
        self._process.kill()

    def stop_process(self) -> None:
        self._process.kill()
        self._process.join()
