"""The first thing that a launched process runs: it becomes its role."""

import fcntl
import logging
import multiprocessing
import os
import select
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from ...shared import plugins
from ...shared.errors import InputError, RunError
from ...shared.roles import ALICE, CHANNEL, COORDINATOR, JAMMER
from ...shared.runs.directory import RunDirectory
from ...shared.wire.bundles import Bundle
from ...shared.wire.service import Node
from ...shared.wire.sockets import format_peer_name

INTERRUPTED = 130
BAD_INPUT = 2

_TUNING = {
    # A waiting process must not spin on a core that a working one needs.
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would return each large tensor to the system, and fault it back in a step later.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "MALLOC_ARENA_MAX": "1",  # Otherwise each thread would keep a heap of its own.
    # oneDNN would keep bf16 kernels and their buffers for every batch shape: gigabytes in all.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16",
    "LRU_CACHE_CAPACITY": "16",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # Makes CUDA's products repeatable.
}


def build_environment() -> dict[str, str]:
    """Return a node's environment variables. The user's values override the tuning defaults."""
    # Python would otherwise import from the current directory, which may be a stranger's run.
    return _TUNING | dict(os.environ) | {"PYTHONSAFEPATH": "1"}


def serve_role(node: Node) -> None:
    # Imported here, so that only the processes that need torch load it.
    if node.bundle.role == CHANNEL:
        from ...channel.process import Channel

        node.serve_sessions(Channel)
    else:
        from ...nodes.alice import Alice
        from ...nodes.jammer import Jammer
        from ...nodes.receiver import Receiver

        node.serve_sessions({ALICE: Alice, JAMMER: Jammer}.get(node.bundle.role, Receiver))


def attach_to_launcher(launcher: Connection, plugin_files: list[Path]) -> None:
    """Make this process report to the launcher, and exit with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The launcher decides how to stop.
    plugins.register_allowed_files(plugin_files)
    _request_orphan_signal()
    threading.Thread(target=_send_heartbeats, args=(launcher,), daemon=True).start()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)


def _request_orphan_signal() -> None:
    """Have the kernel send SIGCONT when the launcher exits, so that a stopped node exits too."""
    parent = multiprocessing.parent_process()
    if sys.platform == "linux" and parent is not None:
        flags = fcntl.fcntl(parent.sentinel, fcntl.F_GETFL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGCONT)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, flags | os.O_ASYNC)


def run_child(
    launcher: Connection, bundle: Bundle, chain: int, run_path: Path, plugin_files: list[Path]
) -> None:
    """Run one role of a run that was launched on this machine."""
    run = RunDirectory(run_path)
    with run.get_log_path(format_peer_name(bundle.role, chain)).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    attach_to_launcher(launcher, plugin_files)
    try:
        if bundle.role == COORDINATOR:
            from ...nodes.coordinator.process import run_coordinator

            run_coordinator(run, bundle)
        else:
            os.environ["LOCAL_RANK"] = str(chain)  # As under torchrun, it picks the GPU.
            serve_role(Node(bundle, chain))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (InputError, RunError) as error:
        launcher.send_bytes(str(error).encode())  # Not by a file, since the disk may be full.
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else 1)


def _send_heartbeats(launcher: Connection) -> None:
    """Send heartbeats to the launcher, and exit this process once the launcher has exited."""
    with suppress(OSError):
        while not launcher.poll(1):
            if select.select([], [launcher], [], 0)[1]:  # Nobody may be reading.
                launcher.send_bytes(b"")
    os._exit(1)
