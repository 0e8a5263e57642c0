"""How fast `bayes` reads the quick start's test sentences, through all five processes."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from deepssc.shared.runs.events import EventReader

ROUNDS = 3


def run_deepssc(*arguments: object) -> None:
    command = [sys.executable, "-m", "deepssc.launch", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        only = (
            'schemes=["deepssc"]',
            'eves.eve.attacks=["bayes"]',
            "attacks.bayes.estimate_leak=false",
        )
        run_deepssc("run", "quickstart", "--out", directory, *(f"--set={item}" for item in only))
        reader = EventReader(Path(directory, "events.jsonl"), skip_past=True)
        for _ in range(ROUNDS):  # The first run may have had to compile the search.
            run_deepssc("evaluate", directory)
        rates = [e["sentences"] / e["seconds"] for e in reader.read() if e["event"] == "timing"]
    print(
        f"bayes: {statistics.median(rates):.0f} sentences a second, with her set-up and Bob's "
        f"reading"
    )


if __name__ == "__main__":
    main()
