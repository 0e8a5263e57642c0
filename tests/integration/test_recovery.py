"""Faults, and runs that go on as if there had been none."""

import os
import shutil
import signal
import subprocess

import pytest

from deepssc.shared.runs.storage import load_arrays
from faults import LONGER, inject_fault
from harness import (
    Gate,
    format_settings,
    has_no_survivors,
    read_events,
    run_deepssc,
    run_in_background,
    wait_until,
)


@pytest.mark.parametrize(
    "faults",
    [
        [
            ("alice", signal.SIGKILL, "no-phase2.phase1"),
            ("eve", signal.SIGKILL, "no-phase2.attack.eve.retrained"),
            ("coordinator", signal.SIGKILL, "no-phase2.read"),
            ("channel", signal.SIGKILL, "deepssc.phase2"),
        ],
        [
            ("bob", signal.SIGSTOP, "deepssc.phase2"),
            ("coordinator", signal.SIGSTOP, "integrated.integrated"),
        ],
    ],
    ids=["killed", "stopped"],
)
def test_the_result_is_that_of_an_uninterrupted_run(
    minimal_scenario, reference_results, tmp_path, faults
):
    assert len(inject_fault(minimal_scenario, tmp_path, faults)) == len(faults)
    assert (tmp_path / "results.csv").read_bytes() == reference_results


@pytest.mark.slow
def test_ctrl_c_saves_and_resume_goes_on_after_any_crash(
    minimal_scenario, reference_results, tmp_path
):
    changes = LONGER | {"recovery.checkpoint_s": 60}
    gate = Gate("deepssc.phase2", "deepssc.read")
    with run_in_background(
        "run",
        minimal_scenario,
        "--out",
        tmp_path,
        *format_settings(changes),
        start_new_session=True,
        env=gate.env,
    ) as launcher:
        gate.wait_for_stage("deepssc.phase2", launcher)
        assert "another command is writing" in run_deepssc("resume", tmp_path, status=2).stderr
        os.killpg(launcher.pid, signal.SIGINT)
        wait_until(lambda: read_events(tmp_path, "stopping"))
        gate.release_stage("deepssc.phase2")
        assert "Traceback" not in launcher.communicate(timeout=60)[1]
        assert launcher.returncode == 130
    saved = load_arrays(tmp_path / "checkpoints/deepssc.phase2.safetensors")
    assert 0 < saved["progress/steps"][0] < LONGER["phase2.steps"]
    assert saved["alice/square/embedding"].any()
    with run_in_background("resume", tmp_path, env=gate.env) as launcher:
        gate.wait_for_stage("deepssc.read", launcher)
        family = launcher.children(recursive=True)
        launcher.kill()
    wait_until(lambda: has_no_survivors(family), 20)
    assert "Phase" not in run_deepssc("resume", tmp_path).stdout
    assert (tmp_path / "results.csv").read_bytes() == reference_results


def write_custom_defence(tmp_path, body):
    (tmp_path / "mine.py").write_text(
        "import os, pathlib, time\nfrom deepssc.nodes.defences.power_control import PowerControl\n"
        "class Mine(PowerControl):\n  def shape(self, link):\n"
        f"    flag = pathlib.Path(__file__).with_name('flag')\n    {body}\n"
        "    return super().shape(link)\n"
    )
    return format_settings({"schemes": ["mine"], "defences.mine.kind": f"{tmp_path}/mine.py:Mine"})


def test_a_node_that_keeps_dying_ends_the_run(minimal_scenario, tmp_path):
    keys = write_custom_defence(tmp_path, "os._exit(7)")
    error = run_deepssc("run", minimal_scenario, "--out", tmp_path / "run", *keys, status=1).stderr
    assert "alice exited with status 7" in error
    assert "(4 failures with no progress)" in error


@pytest.mark.parametrize(
    ("stuck", "faults"),
    [
        ("time.sleep(999)", ["alice"]),
        ("all(iter(lambda t=time.time(): time.time() < t + 14, False))", []),
    ],
    ids=["hung", "slow"],
)
def test_a_hang_is_a_fault_and_a_long_step_is_not(minimal_scenario, tmp_path, stuck, faults):
    keys = write_custom_defence(tmp_path, f"if not flag.exists(): flag.touch(); {stuck}")
    run_deepssc("run", minimal_scenario, "--out", tmp_path / "run", *keys)
    assert [fault["peer"] for fault in read_events(tmp_path / "run", "fault")] == faults


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(minimal_scenario, reference_results, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("making a small disk needs the right to mount")
    try:
        gate = Gate("deepssc.read")
        with run_in_background(
            "run", minimal_scenario, "--out", disk / "run", *format_settings(LONGER), env=gate.env
        ) as launcher:
            gate.wait_for_stage("deepssc.read", launcher)
            with pytest.raises(OSError, match="No space"):
                (disk / "filler").write_bytes(bytes(17 << 20))
            gate.release_stage("deepssc.read")
            assert "No space left on device" in launcher.communicate()[1]
            assert launcher.returncode == 1
        assert load_arrays(disk / "run/checkpoints/deepssc.phase2.safetensors", "progress/")
        shutil.copytree(disk / "run", tmp_path / "moved")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    run_deepssc("resume", tmp_path / "moved")
    assert (tmp_path / "moved/results.csv").read_bytes() == reference_results
