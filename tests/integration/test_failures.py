"""Runs that go wrong."""

import os
import signal

import psutil
import pytest

from harness import (
    format_settings,
    get_pid,
    has_no_survivors,
    read_events,
    run_deepssc,
    run_in_background,
    wait_until,
)

ENDLESS = format_settings({"phase1.steps": 10**6, "recovery.restarts": 0})


@pytest.mark.parametrize("role", ["eve", "coordinator"])
def test_a_dead_process_is_named(minimal_scenario, tmp_path, role):
    with run_in_background("run", minimal_scenario, "--out", tmp_path, *ENDLESS) as launcher:
        wait_until(lambda: read_events(tmp_path, "progress"))
        family = launcher.children(recursive=True)
        os.kill(get_pid(tmp_path, role), signal.SIGKILL)
        assert f"{role} was killed by SIGKILL" in launcher.communicate(timeout=60)[1]
        assert launcher.returncode == 1
    wait_until(lambda: has_no_survivors(family), 20)


def test_nothing_outlives_a_killed_launcher(minimal_scenario, tmp_path):
    with run_in_background("run", minimal_scenario, "--out", tmp_path, *ENDLESS) as launcher:
        wait_until(lambda: read_events(tmp_path, "progress"))
        family = launcher.children(recursive=True)
        assert len(family) >= 5
        bob = psutil.Process(get_pid(tmp_path, "bob"))
        bob.suspend()
        wait_until(lambda: bob.status() == psutil.STATUS_STOPPED)
        launcher.kill()
        wait_until(lambda: has_no_survivors(family), 20)


def test_a_non_finite_loss_names_the_role(minimal_scenario, tmp_path):
    result = run_deepssc(
        "run", minimal_scenario, "--out", tmp_path, "--set=transfer.learning_rate=1e30", status=1
    )
    assert "eve failed: the loss is not finite" in result.stderr
