"""Measures deepssc and the baselines in alternation, and prints medians and ratios."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from deepssc.launch.processes.entry import build_environment
from deepssc.nodes.modalities.text.data.corpus import Corpus
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.shared.runs.events import Event, EventReader
from deepssc.shared.scenario.loading import dump_toml, load_scenario, parse_settings

HERE = Path(__file__).parent


def run_script(
    name: str, *arguments: object, env: dict[str, str] | None = None
) -> dict[str, float]:
    command = [sys.executable, str(HERE / name), *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=env))


def measure_memory_gb(process: psutil.Process) -> float:
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            memory = member.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 1e9


def measure_processes(scenario_file: Path, out: Path, steps: int) -> dict[str, float]:
    """Return a real run's tokens per second by stage, its start-up time and its Phase I memory."""
    command = [str(Path(sys.executable).with_name("deepssc")), "run", scenario_file, "--out", out]
    started = time.time()
    reader = EventReader(out / "events.jsonl")
    events = []
    held_gb = 0.0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as launcher:
        while launcher.poll() is None:
            time.sleep(0.2)
            events += reader.read()
            # Reading a process's memory stalls it, so that waits until Phase I's clock has stopped.
            if not held_gb and any(event.get("done") == steps for event in events):
                held_gb = measure_memory_gb(launcher)
    if launcher.returncode:
        sys.exit("the run failed")
    stages: dict[str, list[Event]] = defaultdict(list)
    for event in events + reader.read():
        if event["event"] in ("stage", "progress"):
            stages[event["stage"]].append(event)
    (_, *phase1), (_, *phase2), scoring = stages.values()

    def compute_rate(stage: list[Event]) -> float:
        first = stage[0]
        last = stage[-1]
        return (last["tokens"] - first.get("tokens", 0)) / (last["time"] - first["time"])

    return {
        "phase1": compute_rate(phase1),
        "phase2": compute_rate(phase2),
        "decode": compute_rate(scoring),
        "start_s": phase1[0]["time"] - started,
        "memory_gb": held_gb,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-baseline", action="store_true", help="skip the slow baseline")
    options = parser.parse_args()
    scenario = load_scenario(HERE / "speed.toml", parse_settings(options.set))
    frames = Corpus(prepare_corpus(scenario.corpus), scenario.corpus).training.values()
    length = sum(f.size for f in frames) / sum(map(len, frames))
    decoders = 1 + sum(len(eve.attacks) for eve in scenario.eves.values())

    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "scenario.toml")
        path.write_text(dump_toml(scenario))
        for turn in range(options.rounds):
            actual = measure_processes(path, Path(scratch, str(turn)), scenario.phase1.steps)
            actual["decode"] *= decoders
            results = {
                "ours": actual,
                "one process": run_script("one_process.py", path, env=build_environment()),
            }
            if not options.no_baseline:
                results["baseline"] = run_script("baseline.py", path, 3)
                results["baseline, our allocator"] = run_script(
                    "baseline.py", path, 3, env=build_environment()
                )
            for who, figures in results.items():
                for name, value in figures.items():
                    in_tokens = "baseline" not in who and name in ("phase1", "phase2", "decode")
                    samples[who, name].append(value / length if in_tokens else value)

    medians = {key: median(values) for key, values in samples.items()}
    print(f"Sentences a second at {length:.1f} tokens each; medians of {options.rounds}")
    for work, title in (("phase1", "Phase I"), ("phase2", "Phase II"), ("decode", "Decoding")):
        print(f"{title:<28}{medians['ours', work]:8.1f}")
        for (who, name), reference in medians.items():
            if who != "ours" and name == work:
                print(
                    f"  {who:<26}{reference:8.1f}   we are {medians['ours', work] / reference:.2f}×"
                )
    print(f"First step done after {medians['ours', 'start_s']:.1f} s")
    print(f"Memory at the end of Phase I: {medians['ours', 'memory_gb']:.2f} GB")


if __name__ == "__main__":
    main()
