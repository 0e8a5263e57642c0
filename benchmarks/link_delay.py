"""Phase I's throughput with each role in its own network namespace, over delayed links.

Every symbol and gradient crosses the channel's link on each hop, so the delay is put there.
Needs root, iproute2, vde-switch and vde-wirefilter. Arguments are `--set` options for the run.
"""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))

from harness import read_events, run_deepssc, run_in_background, wait_until
from network import ADDRESS, HOSTS, build_namespace_prefix, create_machines, run_ip


def inject_channel_delay(stack: ExitStack, milliseconds: int, socket: Path) -> None:
    """Put two taps, joined by wirefilter, between the channel's machine and the bridge."""
    run_ip("switch", "link add name far up type bridge")
    for tap, bridge in (("near-tap", "lan"), ("far-tap", "far")):
        run_ip("switch", f"tuntap add {tap} mode tap")
        run_ip("switch", f"link set {tap} master {bridge} up")
    run_ip("switch", "link set to-channel master far")
    for command in (
        ["vde_switch", "--hub", "--tap", "far-tap", "--sock", socket],
        ["wirefilter", "-v", f"{socket}:tap://near-tap", "-d", str(milliseconds)],
    ):
        process = subprocess.Popen(
            [*build_namespace_prefix("switch"), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        wait_until((socket / "ctl").exists)


def measure_throughput(milliseconds: int, directory: Path) -> float:
    with ExitStack() as stack:
        stack.enter_context(create_machines())
        if milliseconds:
            inject_channel_delay(stack, milliseconds, directory / "hub")
        cluster = directory / "cluster"
        out = directory / "run"
        run_deepssc(
            "cluster", "init", cluster, *(f"--{host}={ADDRESS[host]}" for host in HOSTS[:2])
        )
        for role in HOSTS[1:]:
            stack.enter_context(
                run_in_background(
                    "node", role, "--cluster", cluster, prefix=build_namespace_prefix(role)
                )
            )
        run = ("run", "--cluster", cluster, "--out", out, "--set=phase1.steps=100", *sys.argv[1:])
        stack.enter_context(run_in_background(*run, prefix=build_namespace_prefix("coordinator")))
        timing = wait_until(lambda: read_events(out, "timing"), 900)[0]
    return timing["sentences"] / timing["seconds"]


if __name__ == "__main__":
    for milliseconds in (0, 2, 20):
        with tempfile.TemporaryDirectory() as scratch:
            rate = measure_throughput(milliseconds, Path(scratch))
        print(f"{milliseconds:>2} ms each way: {rate:.0f} sentences a second", flush=True)
