"""Sweeps, conditions, the user's own text, the extras and the Python interface."""

import json
import math
import shutil
import statistics
import sys

import pytest

from deepssc.launch import api
from deepssc.launch.validation.scenario_check import check_scenario
from deepssc.shared.runs.results import RESULTS, SUMMARY
from harness import enable_figures, format_settings, get_verdicts, run_deepssc

DISTANCE = "eves.eve.distance_m"


def test_a_sweep_shares_training_and_turns_seeds_into_intervals(
    minimal_scenario, finished, tmp_path
):
    keys = {"schemes": ["no-phase2"], f"sweep.{DISTANCE}": [500, 3000], "sweep.seed": [0, 1, 2]}
    output = run_deepssc(
        "run", minimal_scenario, "--out", tmp_path, *format_settings(keys), env=enable_figures()
    ).stdout
    assert len(list(tmp_path.glob("checkpoints/*phase1*"))) == 3
    assert (tmp_path / f"figures/sweep-{DISTANCE}.pdf").exists()
    assert "mean of 3 seeds" in output
    rows = RESULTS.read(tmp_path / "results.csv")
    same = [
        r | {"condition": "default"}
        for r in rows
        if (r["condition"], r["seed"]) == (f"{DISTANCE}=3000", 0)
    ]
    assert same == [
        r for r in RESULTS.read(finished[0] / "results.csv") if r["scheme"] == "no-phase2"
    ]

    def get_eve_score(table, metres):
        expected = (f"{DISTANCE}={metres}", "stolen", 18)
        return [r for r in table if (r["condition"], r["receiver"], r["snr_db"]) == expected]

    (near,), (far,) = (
        get_eve_score(SUMMARY.read(tmp_path / "summary.csv"), m) for m in (500, 3000)
    )
    seeds = [row["bleu1"] for row in get_eve_score(rows, 3000)]
    assert near["bleu1"] > far["bleu1"] == pytest.approx(statistics.mean(seeds), abs=1e-6)
    sampling = statistics.mean(row["bleu1"] - row["bleu1_low"] for row in get_eve_score(rows, 3000))
    assert far["bleu1"] - far["bleu1_low"] == pytest.approx(
        math.hypot(4.303 * statistics.stdev(seeds) / 3**0.5, sampling), abs=1e-5
    )

    before = (tmp_path / "results.csv").read_bytes()
    for path in [*tmp_path.glob("*/point6.*"), tmp_path / "results.csv"]:
        path.unlink()
    resumed = run_deepssc("resume", tmp_path).stdout
    assert (resumed.count(": scoring\n"), resumed.count("Phase I")) == (1, 0)
    assert (tmp_path / "results.csv").read_bytes() == before


def test_a_sweep_may_change_the_corpus_and_the_precision(minimal_scenario, tmp_path):
    keys = {"sweep.corpus.tokens": ["word", "subword"], "sweep.compute.precision": ["fp32", "bf16"]}
    run_deepssc(
        "run",
        minimal_scenario,
        "--out",
        tmp_path,
        *format_settings(keys | {"schemes": ["no-phase2"], "eves.eve.attacks": ["stolen"]}),
    )
    bob = [
        r["bleu1"]
        for r in api.read_results(tmp_path)
        if (r["receiver"], r["snr_db"]) == ("bob", 18)
    ]
    assert len(bob) == 4
    assert bob[1::2] == pytest.approx(bob[::2], abs=0.01)
    used = json.loads((tmp_path / "run.json").read_text())["compute"]["bob"]
    assert used == [{"device": "cpu", "precision": name} for name in ("fp32", "bf16")]
    assert "bob, cpu in fp32 and cpu in bf16" in (tmp_path / "report.html").read_text()


def test_evaluate_on_another_channel_adds_a_condition(finished, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    before = api.read_results(run)
    for key in ("model.width=64", "eves.new.distance_m=5"):
        assert "cannot change" in run_deepssc("evaluate", run, "--set", key, status=2).stderr
    assert "Phase" not in run_deepssc("evaluate", run, "--set", "channel.fading=awgn").stdout
    rows = api.read_results(run)
    assert rows[: len(before)] == before
    added = {(r["condition"], r["receiver"], r["snr_db"]): r["bleu1"] for r in rows[len(before) :]}
    assert added["channel.fading=awgn", "bob", 18] == 1


def test_a_condition_that_scores_some_attackers_claims_no_secrecy(finished, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    before = api.read_results(run)
    keys = {"evaluation.schemes": ["deepssc"], "evaluation.attacks": ["frozen"]}
    printed = " ".join(
        run_deepssc("evaluate", run, "--name=few", *format_settings(keys)).stdout.split()
    )
    assert "LEAKS deepssc, few" in printed
    (gap,) = get_verdicts(run)["deepssc", "few"]["gaps"]
    assert "has not run `stolen`" in gap["description"]

    def read_scores(rows):
        return {(r["scheme"], r["receiver"], r["snr_db"]): r["bleu1"] for r in rows}

    added = read_scores(api.read_results(run)[len(before) :])
    assert {key[:2] for key in added} == {("deepssc", r) for r in ("bob", "frozen", "blind")}
    assert added.items() <= read_scores(before).items()


@pytest.mark.slow
def test_a_sweep_over_attacks_leaves_none_out_at_any_point(minimal_scenario, tmp_path):
    keys = {"schemes": ["no-phase2"], "sweep.eves.eve.attacks": [["stolen"], ["stolen", "frozen"]]}
    printed = " ".join(
        run_deepssc(
            "run", minimal_scenario, "--out", tmp_path, *format_settings(keys)
        ).stdout.split()
    )
    assert printed.count("LEAKS no-phase2") == 2


def test_send_carries_all_of_a_long_text(finished, text_file):
    words = text_file.read_text().replace(".", "").split()[:200]
    text = " ".join(words) + " ☃ ж \x1b[2J [red]"
    lines = run_deepssc(
        "send", finished[0], "--scheme=no-phase2", "--snr=70", input=text
    ).stdout.splitlines()
    sent, bob = (
        " ".join(line.split(None, 1)[1] for line in lines if line.startswith(n))
        for n in ("sent", "bob")
    )
    assert sent.split()[:200] == bob.split()[:200] == words
    assert "[<unk>]" in bob
    assert lines[1].startswith(r"The tokenizer cannot carry: ☃ \x1b [ ] ж")
    assert any(line.startswith("retrained") and f"*{words[0]}*" in line for line in lines)
    assert (
        "did you mean 'deepssc'"
        in run_deepssc("send", finished[0], "a", "--scheme=dssc", status=2).stderr
    )


def test_corpus_says_what_it_dropped_and_why(tmp_path):
    (tmp_path / "a.txt").write_text("One two three four. One two three four!\nHi there.\n")
    report = json.loads(run_deepssc("corpus", tmp_path, "--json").stdout)
    assert (report["sentences"], report["dropped"]) == (1, {"duplicate": 1, "too_short": 1})
    assert (
        "1 dropped: under 4 words\n             hi there" in run_deepssc("corpus", tmp_path).stdout
    )


@pytest.mark.slow
def test_the_baseline_and_similarity_through_the_python_interface(minimal_scenario, tmp_path):
    changes = {
        "schemes": ["no-phase2", "huffman-ldpc", "huffman-ldpc+artificial-noise"],
        "channel.fading": "rician",
        "eves.eve.attacks": ["stolen"],
        "evaluation": {"snr_db": [-20, 40], "similarity": True, "sentences": 20},
    }
    directory = api.run(api.load_scenario(minimal_scenario, changes), tmp_path)
    rows = {(r["scheme"], r["receiver"], r["snr_db"]): r for r in api.read_results(directory)}
    clean, lost = (rows["huffman-ldpc", "bob", snr_db] for snr_db in (40, -20))
    assert (clean["bleu1"], clean["bleu3"]) == (1, 1)
    assert clean["uses_per_word"] == rows["no-phase2", "bob", 40]["uses_per_word"]
    assert clean["similarity"] == pytest.approx(1, abs=1e-4)
    assert lost["similarity"] == pytest.approx(lost["similarity_floor"], abs=0.15)
    defended = [
        rows["huffman-ldpc+artificial-noise", name, 40]["bleu1"] for name in ("bob", "stolen")
    ]
    assert defended[0] == 1 > 2 * defended[1]
    # An Eve whose frames all fail falls back on the blind guess.
    assert (
        rows["huffman-ldpc", "stolen", -20]["bleu1"] == rows["huffman-ldpc", "blind", -20]["bleu1"]
    )
    with pytest.raises(api.InputError, match="already exists"):
        api.run(api.load_scenario(minimal_scenario), tmp_path)


def test_python_scores_as_the_command_does():
    scores = api.score("Weather is good today.", "weather is nice today", "weather good")
    assert (scores["bleu1"], scores["sbleu1"]) == (0.75, 0.5)


@pytest.mark.parametrize(
    ("module", "changes", "package"),
    [
        ("transformers", {"eves.eve.attacks": ["llm"]}, "transformers"),
        ("sentence_transformers", {"evaluation.similarity": True}, "sentence-transformers"),
    ],
)
def test_a_missing_extra_gets_its_install_command(monkeypatch, module, changes, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(api.InputError, match=f"-m pip install {package}$"):
        check_scenario(api.load_scenario("smoke", changes))
