"""Seeded property tests: damage never improves a status, and history never changes one."""

import csv
import json
import random
import shutil
from contextlib import suppress

import numpy as np
import pytest
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from deepssc.launch import api
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.planning.stages import Trial
from deepssc.nodes.coordinator.results.score_store import StoredScores
from deepssc.nodes.coordinator.results.verdict_model import Status
from deepssc.shared.errors import InputError, RunError
from deepssc.shared.runs.directory import RunDirectory
from harness import format_settings, get_verdicts, run_deepssc


def choose_score_file(run, rng):
    return rng.choice(sorted(run.glob("scores/*")))


def choose_evidence_file(run, rng):
    return rng.choice([choose_score_file(run, rng), run / "results.csv", run / "run.json"])


def delete_file(run, rng):
    choose_evidence_file(run, rng).unlink()


def truncate_file(run, rng):
    path = choose_evidence_file(run, rng)
    path.write_bytes(path.read_bytes()[: rng.randint(0, path.stat().st_size)])


def corrupt_bytes(run, rng):
    path = choose_evidence_file(run, rng)
    data = bytearray(path.read_bytes())
    for _ in range(rng.choice([1, 30])):
        data[rng.randrange(len(data))] = rng.randrange(256)
    path.write_bytes(data)


def replace_score_file(run, rng):
    choose_score_file(run, rng).write_bytes(choose_score_file(run, rng).read_bytes())


def rewrite_arrays(run, rng):
    """Make the attacks and the links look harmless, as an editor of the file might."""
    arrays = load_file(path := choose_score_file(run, rng))
    for name in rng.sample(sorted(arrays), rng.randint(1, len(arrays))):
        arrays[name] = arrays[name] * rng.choice([0, 0.5])
    save_file(arrays, path)


def remove_arrays(run, rng):
    """Leave measurements out under a valid checksum, as a fault in the coordinator would."""
    opened = RunDirectory(run)
    trials = [stage for stage in build_plan(opened.read_scenario()) if isinstance(stage, Trial)]
    scores = StoredScores(opened, rng.choice(trials))
    for name in rng.sample(sorted(scores.arrays), min(rng.choice([1, 3, 20]), len(scores.arrays))):
        if rng.random() < 0.5:
            del scores.arrays[name]
        else:
            scores[name][..., rng.randrange(40) :] = np.nan
    scores.save_arrays()


def rewrite_rows(run, rng):
    header, *rows = csv.reader((run / "results.csv").read_text().splitlines())
    kept = [row for row in rows if rng.random() < 0.9]
    for row in rng.sample(kept, min(len(kept), 10)):
        row[header.index(rng.choice(["bleu1", "accuracy", "guarantee"]))] = rng.choice(["", "0"])
    (run / "results.csv").write_text("".join(",".join(row) + "\n" for row in [header, *kept]))


def write_forged_verdict(run, rng):
    forged = [
        item | {"status": "proven"} for item in json.loads((run / "verdict.json").read_text())
    ]
    (run / "verdict.json").write_text(json.dumps(forged))


DAMAGES = [
    delete_file,
    truncate_file,
    corrupt_bytes,
    replace_score_file,
    rewrite_arrays,
    remove_arrays,
    remove_arrays,
    rewrite_rows,
    write_forged_verdict,
]


def test_damage_to_the_evidence_never_improves_a_status(audited, tmp_path):
    """A finding may be lost with its evidence, and then the status is at best `inconclusive`."""
    before = {key: Status(item["status"]) for key, item in get_verdicts(audited).items()}
    lowered_count = 0
    for seed in range(200):
        rng = random.Random(seed)
        run = tmp_path / str(seed)
        shutil.copytree(
            audited, run, ignore=shutil.ignore_patterns("checkpoints", "corpus", "logs")
        )
        damages = rng.choices(DAMAGES, k=rng.choice([1, 1, 3, 8]))
        for damage in damages:
            # An earlier damage may leave nothing for this one to work on.
            with suppress(OSError, LookupError, ValueError, RunError, SafetensorError, csv.Error):
                damage(run, rng)
        try:
            after = get_verdicts(run)
        except InputError:  # No status at all.
            continue
        assert after.keys() == before.keys()
        for key, verdict in after.items():
            status = Status(verdict["status"])
            limit = before[key]
            if limit != Status.LEAKS or len(damages) > 1:
                limit = max(limit, Status.INCONCLUSIVE, key=lambda status: status.rank)
            assert status.rank <= limit.rank, (seed, key)
            lowered_count += status.rank < before[key].rank
        shutil.rmtree(run)
    assert lowered_count > 100


def run_random_command(run, rng):
    scenario = RunDirectory(run).read_scenario()
    eve = rng.choice(["eve", "eve", "second"])
    listed = scenario.eves[eve].attacks if eve in scenario.eves else []
    attack = rng.choice(["stolen", "retrained", "bayes", "candidates", "frozen"])
    choices = [
        ["attack", run, "--with", attack, "--eve", eve],
        [
            "attack",
            run,
            "--with=retrained",
            "--replace",
            f"--set=attacks.retrained.steps={rng.randint(1, 6)}",
        ],
        [
            "attack",
            run,
            "--with",
            attack,
            "--eve",
            eve,
            "--replace",
            f"--set=eves.second.distance_m={rng.choice([900, 4000])}",
        ],
        ["evaluate", run],
        ["evaluate", run, f"--set=bob.distance_m={rng.choice([800, 1200])}"],
        ["resume", run],
    ]
    if eve == "eve" and "second" not in scenario.eves:
        del choices[2]
    if listed:
        choices += [["attack", run, "--remove", rng.choice(listed), "--eve", eve]] * 2
    if rng.random() < 0.2:
        (run / "results.csv").unlink()
    run_deepssc(*rng.choice(choices))


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_commands_gives_the_verdict_of_a_fresh_run(
    minimal_scenario, tmp_path, seed
):
    rng = random.Random(seed)
    changes = {
        "schemes": ["no-phase2", "keyed", "wiretap"],
        "eves.eve.attacks": ["stolen", "retrained", "bayes", "candidates"],
        "evaluation.snr_db": [18],
    }
    run = tmp_path / "changed"
    run_deepssc("run", minimal_scenario, "--out", run, *format_settings(changes))
    for _ in range(6):
        run_random_command(run, rng)
    run_deepssc("run", run / "scenario.toml", "--out", tmp_path / "fresh")
    stored = (run / "verdict.json").read_text()
    assert json.loads(stored) == api.verdict(run)
    assert json.loads(stored.replace(str(run), str(tmp_path / "fresh"))) == api.verdict(
        tmp_path / "fresh"
    )
