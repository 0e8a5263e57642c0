"""Attackers, leakage and users' own classes, through the command."""

import math
import re
import shutil

import numpy as np
import pytest

from deepssc.shared.runs.directory import RunDirectory
from deepssc.shared.runs.results import LEARNING
from harness import EXAMPLES, format_settings, read_results, run_deepssc


@pytest.fixture(scope="module")
def attacked(minimal_scenario, tmp_path_factory):
    directory = tmp_path_factory.mktemp("attacked") / "run"
    changes = {
        "corpus.source": "sotu",
        "corpus.max_words": 7,
        "corpus.tokens": "word",
        "corpus.vocabulary": 600,
        "corpus.test_sentences": 250,
        "corpus.validation_sentences": 100,
        "training.batch": 32,
        "schemes": ["no-phase2", "artificial-noise"],
        "evaluation.snr_db": [-60, 6, 18],
        "eves.eve.attacks": ["retrained", "scratch", "word-bag", "bayes", "candidates"],
        "conditions.bayes-bob.bob.receiver": "bayes",
        "conditions.bayes-bob.evaluation.attacks": [],
        "attacks.retrained.steps": 40,
        "attacks.scratch.steps": 60,
        "attacks.scratch.width": 48,
        "attacks.scratch.estimate_leak": False,
        "attacks.word-bag.steps": 80,
        "attacks.word-bag.learning_rate": 0.01,
        "attacks.word-bag.estimate_leak": False,
    }
    return directory, " ".join(
        run_deepssc(
            "run", minimal_scenario, "--out", directory, *format_settings(changes)
        ).stdout.split()
    )


def test_the_leak_is_under_its_bound_and_vanishes_with_the_signal(attacked):
    rows = read_results(attacked[0])
    for (_, receiver, snr_db), row in rows.items():
        if receiver == "retrained":
            assert row["leak_bits_low"] <= row["leak_bound_bits"]
            assert row["leak_bits"] == pytest.approx(
                row["no_signal_bits"] - row["attacker_bits"], abs=1e-5
            )
            if snr_db == -60:  # Her own model of the language is worse than the reference.
                assert row["leak_bits"] < 0.02
    open_link, defended = (rows[s, "retrained", 18] for s in ("no-phase2", "artificial-noise"))
    assert open_link["leak_bits_low"] > 0.5 * open_link["no_signal_bits"]
    assert (open_link["bound_says_nothing"], defended["bound_says_nothing"]) == (True, False)


def test_the_estimate_lies_between_its_bounds_and_is_nothing_without_a_signal(attacked):
    for (_, receiver, snr_db), row in read_results(attacked[0]).items():
        if receiver == "bayes":
            assert row["leak_lower_bits_low"] <= row["leak_bits_high"]
            assert row["leak_bits_low"] <= row["leak_bound_bits_high"]
            assert not row["estimate_out_of_bounds"]
            assert abs(row["leak_bits"]) < 0.02 if snr_db == -60 else row["leak_lower_bits_low"] > 0


def test_bayes_is_the_strongest_eve_and_helps_bob_too(attacked):
    rows = read_results(attacked[0])
    for (scheme, receiver, snr_db), row in rows.items():
        if receiver not in ("bob", "candidates"):
            assert rows[scheme, "bayes", snr_db]["bleu1"] > row["bleu1"] - 0.015
    helped = read_results(attacked[0], "bayes-bob")["no-phase2", "bob", 6]
    assert helped["bleu1"] > rows["no-phase2", "bob", 6]["bleu1"] + 0.02


def test_phase2_fools_the_papers_eve_and_no_other(tmp_path):
    """The README's central claim, on the quick start's networks with shorter sentences."""
    keys = {
        "schemes": ["deepssc"],
        "corpus.max_words": 8,
        "corpus.vocabulary": 512,
        "phase1.steps": 60,
        "transfer.steps": 10,
        "attacks.retrained.steps": 60,
        "eves.eve.attacks": ["frozen", "stolen", "retrained", "bayes"],
        "evaluation.snr_db": [18],
        "evaluation.sentences": 100,
    }
    output = run_deepssc("run", "quickstart", "--out", tmp_path, *format_settings(keys)).stdout
    bleu = {key[1]: row["bleu1"] for key, row in read_results(tmp_path).items()}
    assert bleu["frozen"] < bleu["blind"]
    assert min(bleu[name] for name in ("stolen", "retrained", "bayes")) > 0.6
    assert bleu["bob"] > 0.9
    assert "LEAKS deepssc" in output


@pytest.mark.slow
def test_an_eve_with_a_pretrained_model_and_no_training_text(minimal_scenario, tmp_path):
    keys = {
        "schemes": ["no-phase2"],
        "corpus.source": "sotu",
        "corpus.max_words": 7,
        "corpus.vocabulary": 1024,
        "eves.eve.attacks": ["stolen", "llm", "llm-with-counts"],
        **{f"attacks.{name}.options.beam": 4 for name in ("llm", "llm-with-counts")},
        "evaluation.snr_db": [14],
        "evaluation.sentences": 12,
    }
    run_deepssc("run", minimal_scenario, "--out", tmp_path, *format_settings(keys))
    bleu = {key[1]: row["bleu1"] for key, row in read_results(tmp_path).items()}
    assert min(bleu["llm"], bleu["llm-with-counts"]) > bleu["stolen"] > bleu["blind"]
    (revision,) = RunDirectory(tmp_path).read_record().model_revisions["distilbert/distilgpt2"]
    assert re.fullmatch("[0-9a-f]{40}", revision)


def test_capacities_match_their_integrals(attacked):
    row = read_results(attacked[0])["no-phase2", "retrained", 18]
    bob = 10**1.8
    eve = 10**1.8 / 9
    x = np.linspace(0, 1500, 300_001)
    capacity = np.trapezoid(np.exp(-x / eve) / (1 + x), x) / math.log(2)
    secrecy = np.trapezoid((1 - np.exp(-x / eve)) * np.exp(-x / bob) / (1 + x), x) / math.log(2)
    assert row["leak_bound_bits"] == pytest.approx(8 * capacity, rel=0.1)
    assert row["secrecy_capacity_bits"] == pytest.approx(secrecy, rel=0.1)
    assert row["secrecy_outage"] == pytest.approx(
        1 - bob / (bob + 2 * eve) * math.exp(-1 / bob), abs=0.07
    )


def test_the_attackers_are_competent(attacked):
    rows = read_results(attacked[0])

    def get_bleu(scheme, receiver, snr_db):
        return rows[scheme, receiver, snr_db]["bleu1"]

    assert get_bleu("no-phase2", "word-bag", 18) > 0.6
    assert get_bleu("artificial-noise", "word-bag", 18) > get_bleu(
        "artificial-noise", "retrained", 18
    )
    floor = get_bleu("no-phase2", "blind", -60)
    assert get_bleu("artificial-noise", "word-bag", -60) == pytest.approx(floor, abs=0.025)
    assert rows["no-phase2", "candidates", 18]["accuracy"] > 0.97
    assert rows["no-phase2", "candidates", -60]["accuracy"] == pytest.approx(0.5, abs=0.1)


def test_an_attacker_who_was_still_learning_is_flagged(attacked):
    curve = [
        (row["steps"], row["bleu1"])
        for row in LEARNING.read(attacked[0] / "learning.csv")
        if (row["scheme"], row["receiver"]) == ("no-phase2", "scratch")
    ]
    assert [steps for steps, _ in curve] == [0, 15, 30, 45, 60]
    assert curve[-1][1] > curve[2][1] > curve[0][1]
    assert read_results(attacked[0])["no-phase2", "scratch", 18]["still_improving"]
    assert "still improving" not in attacked[1]  # The scheme leaks already.


def test_attack_adds_to_a_run_what_a_whole_run_would_give(finished, minimal_scenario, tmp_path):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    keys = {"attacks.word-bag.steps": 3, "eves.near.distance_m": 500}
    output = run_deepssc(
        "attack", copy, "--with", "word-bag", "--eve", "near", *format_settings(keys)
    ).stdout
    assert "Phase I" not in output
    assert read_results(finished[0]).items() < read_results(copy).items()
    run_deepssc("run", copy / "scenario.toml", "--out", tmp_path / "whole")
    assert read_results(copy) == read_results(tmp_path / "whole")


def test_repeated_attack_options_all_apply(finished, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    run_deepssc("attack", run, "--with=bayes", "--with=candidates", "--eve=eve", "--eve=second")
    added = {key[1] for key in read_results(run).keys() - read_results(finished[0]).keys()}
    assert added == {"bayes", "candidates", "second:bayes", "second:candidates"}
    run_deepssc("attack", run, "--remove=bayes", "--remove=candidates")
    assert read_results(run) == read_results(finished[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--with=bayes", "--hosts=a", "--hosts=b"], "--hosts takes one value, and is given 2"),
        (["--with", "wordbag"], "did you mean 'word-bag'"),
        (["--with", "retrained", "--set", "attacks.retrained.steps=9"], "already done"),
        (["--with", "scratch", "--set", "phase1.steps=9"], "already done"),
        (["--with", "missing.py:Eve"], "missing.py"),
    ],
)
def test_a_refused_attack_changes_nothing(finished, arguments, message):
    before = (finished[0] / "scenario.toml").read_bytes()
    assert message in run_deepssc("attack", finished[0], *arguments, status=2).stderr
    assert (finished[0] / "scenario.toml").read_bytes() == before


def test_an_attack_that_cannot_run_is_taken_out_again(finished, tmp_path):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    (tmp_path / "mine.py").write_text("class NoNetwork: pass\n")
    result = run_deepssc("attack", copy, "--with", "mine.py:NoNetwork", cwd=tmp_path, status=1)
    assert "not a subclass of Attack" in result.stderr
    for name in ("scenario.toml", "results.csv"):
        assert (copy / name).read_bytes() == (finished[0] / name).read_bytes()


@pytest.mark.slow
def test_the_documented_attacker_and_defence(tmp_path):
    run_deepssc("run", EXAMPLES / "mine.toml", "--out", tmp_path)
    rows = read_results(tmp_path)
    plain, defended = (
        rows[scheme, "overconfident", 18] for scheme in ("no-phase2", "best-antenna")
    )
    assert defended["power_dbm"] == pytest.approx(plain["power_dbm"] - 6.02, abs=0.01)
    assert plain["bleu1"] > defended["bleu1"] > 0
    assert "cannot make deepssc run code" in run_deepssc("evaluate", tmp_path, status=2).stderr
    run_deepssc("evaluate", tmp_path, "--load", EXAMPLES / "mine.py")
    assert read_results(tmp_path) == rows
    added = ("--with", "mine.py:Overconfident", "--eve", "near", "--set=eves.near.distance_m=300")
    run_deepssc("attack", tmp_path, *added, cwd=EXAMPLES)
    assert read_results(tmp_path)["no-phase2", "near:overconfident", 18]["bleu1"] > plain["bleu1"]


def test_a_defence_cannot_exceed_the_power_limit(tmp_path):
    shutil.copy(EXAMPLES / "mine.toml", tmp_path)
    (tmp_path / "mine.py").write_text((EXAMPLES / "mine.py").read_text().replace("0.5 *", "2.0 *"))
    result = run_deepssc(
        "run", "mine.toml", *format_settings({"schemes": ["best-antenna"]}), cwd=tmp_path, status=1
    )
    assert "alice failed: the defence would radiate 4 times the power limit" in result.stderr
