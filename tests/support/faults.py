"""Breaking runs on purpose. As a script, this is the soak: `make soak`."""

import itertools
import os
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from harness import (
    Gate,
    format_settings,
    get_pid,
    has_no_survivors,
    read_events,
    run_deepssc,
    run_in_background,
    wait_until,
)

# Stages of many steps, with checkpoints inside them.
LONGER = {
    **{f"{phase}.steps": 30 for phase in ("phase1", "transfer", "phase2", "integrated")},
    "attacks.retrained.steps": 12,
    "recovery.checkpoint_s": 0.2,
}
ROLES = ["alice", "channel", "bob", "eve", "coordinator"]
STAGES = [
    "no-phase2.phase1",
    "no-phase2.transfer.eve",
    "no-phase2.attack.eve.retrained",
    "no-phase2.read",
    "deepssc.phase2",
    "integrated.integrated",
    "no-phase2.measure",
]


def has_ended_or_restarted(launcher, directory, role, pid):
    """Return whether the run's processes have ended, or the role was restarted."""
    return (
        read_events(directory, "ended")
        or launcher.poll() is not None
        or get_pid(directory, role) != pid
    )


def inject_fault(scenario, directory, faults, delay=None):
    """Signal a role in each given stage, and return the seconds until each fault was reported."""
    family = []
    seconds = []
    gate = Gate(*(stage for *_, stage in faults))
    with run_in_background(
        "run", scenario, "--out", directory, *format_settings(LONGER), env=gate.env
    ) as launcher:
        for role, number, stage in faults:
            gate.wait_for_stage(stage, launcher)
            if delay:
                gate.release_stage(stage)
                time.sleep(delay())
            family += launcher.children(recursive=True)
            victim = get_pid(directory, role)
            struck = time.time()
            os.kill(victim, number)
            if not delay:
                gate.release_stage(stage)
            wait_until(partial(has_ended_or_restarted, launcher, directory, role, victim), 60)
            if get_pid(directory, role) == victim:  # The run needed nothing more of it.
                continue
            named = [e for e in read_events(directory, "note") if e["time"] > struck - 0.01]
            assert named[0]["text"].startswith(role)
            seconds.append(named[0]["time"] - struck)
            family.append(psutil.Process(get_pid(directory, role)))
        error = launcher.communicate(timeout=300)[1]
        assert launcher.returncode == 0, error
    wait_until(lambda: has_no_survivors(family), 20)
    return seconds


def run_soak_test(runs=15, seed=0):
    """Send both signals to every role in every kind of stage, and then more at random."""
    rng = random.Random(seed)
    cases = list(itertools.product(ROLES, (signal.SIGKILL, signal.SIGSTOP)))
    by_stage = [rng.sample(cases, len(cases)) + rng.choices(cases, k=runs) for _ in STAGES]
    with tempfile.TemporaryDirectory() as scratch:
        scenario = Path(scratch, "soak.toml")
        scenario.write_text('extends = "smoke"\ncompute.threads = 1\ncorpus.max_words = 6\n')
        run_deepssc("run", scenario, "--out", Path(scratch, "unbroken"), *format_settings(LONGER))

        def run_trial(run):
            faults = [(*item[run], stage) for item, stage in zip(by_stage, STAGES, strict=True)]
            directory = Path(scratch, str(run))
            pauses = random.Random(f"{seed}/{run}")
            seconds = inject_fault(scenario, directory, faults, lambda: pauses.uniform(0, 0.1))
            results = {
                (f / "results.csv").read_bytes() for f in (directory, Path(scratch, "unbroken"))
            }
            assert len(results) == 1, faults
            assert max(seconds) < 15
            print(
                f"run {run}: {len(faults)} faults, each named within {max(seconds):.1f} s",
                flush=True,
            )

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_trial, range(runs)))
    print(f"{runs * len(STAGES)} faults: no hang, no orphan, no differing result")


if __name__ == "__main__":
    run_soak_test(*map(int, sys.argv[1:]))
