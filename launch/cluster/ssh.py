"""A role on another machine, run through the system's ssh.

Its bundle goes over standard input, and so is never on a command line or a disk. A newline
follows each second, and the node ends when they stop.
"""

import os
import shlex
import subprocess
import time
from contextlib import suppress

from ...shared.runs.directory import RunDirectory
from ...shared.wire.bundles import Bundle
from ..dashboard.node import WAITING
from ..processes.managed import ProcessExit, describe_exit
from .hosts import RemoteConfig

_SSH_FAILED = 255
_RETRY_S = 5.0
# ssh takes an option's first value, so the user's own come before these.
_OPTIONS = ["BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=15", "ServerAliveCountMax=4"]


class RemoteProcess:
    """A role that runs on another machine through ssh."""

    def __init__(self, run: RunDirectory, bundle: Bundle, config: RemoteConfig) -> None:
        node = ["node", bundle.role, "--cluster", "-", *(f"--load={file}" for file in config.load)]
        node += [f"--device={config.device}"] if config.device else []
        options = [*config.ssh, "-T", *(f"-o{option}" for option in _OPTIONS)]
        self._command = ["ssh", *options, "--", config.host, f"{config.command} {shlex.join(node)}"]
        self._bundle = bundle
        self._log = run.get_log_path(bundle.role)
        self._has_run = False
        self._earliest_exit = self._next_keepalive = 0.0

    def start_process(self) -> int:
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        self._input = os.fdopen(write_end, "wb", buffering=0)
        self._input.write(self._bundle.model_dump_json().encode() + b"\n")
        self._log.parent.mkdir(exist_ok=True)
        with self._log.open("ab") as log, os.fdopen(read_end, "rb") as stdin:
            self._logged = log.tell()
            # In its own session, so that Ctrl-C does not cut the link before the run is saved.
            self._ssh = subprocess.Popen(
                self._command, stdin=stdin, stdout=log, stderr=log, start_new_session=True
            )
        self._earliest_exit = time.monotonic() + _RETRY_S
        return self._ssh.pid

    def poll_exit(self) -> ProcessExit | None:
        status = self._ssh.poll()
        now = time.monotonic()
        if status is None:
            if now >= self._next_keepalive and not self._input.closed:
                self._next_keepalive = now + 1
                with suppress(OSError):
                    self._input.write(b"\n")
            return None
        self._input.close()
        with self._log.open("rb") as log:
            log.seek(self._logged)
            self._has_run |= WAITING.encode() in log.read(1 << 16)
        cause = describe_exit(status, self._log)
        if not self._has_run:
            return ProcessExit(
                status, f"{self._bundle.role} could not be started: ssh {cause}", final=True
            )
        is_unreachable = status == _SSH_FAILED
        return (
            None
            if is_unreachable and now < self._earliest_exit
            else ProcessExit(status, cause, is_unreachable=is_unreachable)
        )

    def abort_process(self) -> None:
        """Close the node's input. ssh exits after the node, so a role never runs twice at once."""
        self._input.close()

    def stop_process(self) -> None:
        self._input.close()
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(3)
        self._ssh.kill()
        self._ssh.wait()
