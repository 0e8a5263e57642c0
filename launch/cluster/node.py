"""`deepssc node`: a small keeper, and the role itself as its child.

The child can then start with a tuned environment, and can be ended even when it hangs.
"""

import multiprocessing
import os
import re
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ...shared.errors import InputError, RunError
from ...shared.roles import COORDINATOR
from ...shared.scenario.config import DEVICE
from ...shared.wire.bundles import Bundle
from ...shared.wire.service import Node
from ..dashboard.node import show_node
from ..processes import entry
from ..terminal import errors, escape_control_characters
from .bundle_files import parse_bundle, read_bundle

_KEEPALIVE_TIMEOUT_S = (
    45.0  # Less than ssh takes to give up, so that no node outlasts its launcher's ssh.
)


def run_node(role: str, cluster: Path, device: str | None, load: list[Path], plain: bool) -> int:
    """Return the exit status. With the bundle on standard input, lasts only while that is fed."""
    if role == COORDINATOR:
        raise InputError(f"the coordinator is started by: deepssc run SCENARIO --cluster {cluster}")
    if device and not re.fullmatch(DEVICE, device):
        raise InputError(f"--device is auto, cpu, cuda or cuda:N, not {device}")
    fed = str(cluster) == "-"
    bundle = (
        parse_bundle(sys.stdin.buffer.readline(), role, "the input")
        if fed
        else read_bundle(cluster, role)
    )
    if int(os.environ.get("WORLD_SIZE", 1)) != bundle.chains:
        raise InputError(
            f"this cluster has {bundle.chains} chain(s); torchrun must start as many copies"
        )
    files = [file.resolve(strict=True) for file in load]
    os.environ.update(entry.build_environment())
    context = multiprocessing.get_context("spawn")
    line, child_end = context.Pipe()
    child = context.Process(target=_serve_role, args=(child_end, bundle, device, files, plain))
    child.start()
    child_end.close()
    fed_at = time.monotonic()
    try:
        with suppress(EOFError, ConnectionError):
            while not fed or time.monotonic() - fed_at < _KEEPALIVE_TIMEOUT_S:
                for ready in wait([line, 0] if fed else [line], 1):
                    if ready is line:
                        line.recv_bytes()
                    elif os.read(0, 4096):
                        fed_at = time.monotonic()
                    else:
                        return 0
        child.join(1)
        if child.exitcode is not None and child.exitcode < 0:
            raise RunError(f"{role} was killed by signal {-child.exitcode}")
        return 1
    finally:
        child.kill()
        child.join()


def _serve_role(
    keeper: Connection, bundle: Bundle, device: str | None, load: list[Path], plain: bool
) -> None:
    entry.attach_to_launcher(keeper, load)
    try:
        node = Node(bundle, int(os.environ.get("RANK", 0)), device)
    except RunError as error:
        errors.print(escape_control_characters(f"deepssc: {error}"))
        sys.exit(1)
    show_node(node, plain)
    entry.serve_role(node)
