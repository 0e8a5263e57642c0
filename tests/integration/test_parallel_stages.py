"""Independent stages on several chains at once."""

import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from deepssc.launch.dashboard.screen import render_dashboard
from deepssc.launch.dashboard.state import RunState
from deepssc.shared.runs.events import EventReader
from deepssc.shared.wire.bundles import find_free_port
from faults import LONGER
from harness import (
    COMMAND,
    Gate,
    format_settings,
    get_pid,
    read_events,
    run_deepssc,
    run_in_background,
)


def count_max_concurrent_stages(directory):
    """Return the most stages that ran together, and the dashboard just then."""
    state = RunState()
    result = (0, "")
    for event in EventReader(directory / "events.jsonl").read():
        state.apply_event(event)
        if len(state.running) > result[0]:
            result = len(state.running), render_dashboard(state, "run", 80, 24).plain
    return result


@pytest.mark.slow
def test_results_are_those_of_one_chain_even_after_a_fault(
    minimal_scenario, reference_results, tmp_path
):
    gate = Gate("deepssc.phase2")
    keys = format_settings(LONGER | {"compute.chains": 3})
    with run_in_background(
        "run", minimal_scenario, "--out", tmp_path, *keys, env=gate.env
    ) as launcher:
        gate.wait_for_stage("deepssc.phase2", launcher)
        (stage,) = (
            item for item in read_events(tmp_path, "stage") if item["stage"] == "deepssc.phase2"
        )
        victim = next(name for name in stage["nodes"] if name.startswith("bob"))
        os.kill(get_pid(tmp_path, victim), signal.SIGKILL)
        gate.release_stage("deepssc.phase2")
        error = launcher.communicate(timeout=300)[1]
        assert launcher.returncode == 0, error
    assert read_events(tmp_path, "note")[0]["text"].startswith(victim)
    assert (tmp_path / "results.csv").read_bytes() == reference_results
    count, screen = count_max_concurrent_stages(tmp_path)
    assert count == 3
    assert screen.count(" >") == 3


@pytest.mark.slow
def test_chains_under_torchrun_take_stages_of_their_own(
    minimal_scenario, reference_results, tmp_path
):
    cluster = tmp_path / "cluster"
    out = tmp_path / "run"
    port = 30000 + os.getpid() % 600 * 3
    run_deepssc("cluster", "init", cluster, "--chains", 2, "--side-by-side", "--port", port)
    with ExitStack() as stack:
        for role in ("alice", "channel", "bob", "eve"):
            torchrun = [Path(COMMAND).with_name("torchrun"), "--nproc-per-node=2", "--no-python"]
            torchrun += ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
            stack.enter_context(
                run_in_background("node", role, "--cluster", cluster, prefix=torchrun)
            )
        run_deepssc(
            "run",
            minimal_scenario,
            "--cluster",
            cluster,
            "--out",
            out,
            *format_settings(LONGER),
            env=os.environ,
        )
    assert count_max_concurrent_stages(out)[0] == 2
    assert (out / "results.csv").read_bytes() == reference_results
