"""Holds a run inside chosen stages, so that a test can strike there on a machine of any speed.

Python imports this at start-up when its folder is on PYTHONPATH; see `harness.Gate`.
"""

import os
import time
from pathlib import Path

from deepssc.nodes.coordinator.execution.progress import Progress

advance = Progress.record_batch


def wait_at_gate(self, *arguments, **options):
    due = advance(self, *arguments, **options)
    closed = Path(os.environ["TEST_GATE"], self._stage)
    if closed.exists():
        Path(f"{closed}.reached").touch()
    while closed.exists():
        time.sleep(0.02)
    return due


Progress.record_batch = wait_at_gate
