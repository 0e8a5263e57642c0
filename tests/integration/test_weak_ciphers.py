"""Positive and negative controls for the attacks on a system's key."""

import pytest
import scipy.stats

from harness import FIXTURES, format_settings, get_verdicts, read_results, run_deepssc

SYSTEMS = {
    "offset": "FrequencyOffset",
    "quarters": "QuarterTurns",
    "blocks": "BlockPhases",
    "static": "StaticPhases",
    "padded": "Padded",
    "transformed": "Transformed",
    "pad": "PhasePad",
    "interleaved": "Interleaved",
    "seeded": "SeededMixing",
    "plain": "Unscrambled",
}


@pytest.fixture(scope="module")
def controls(minimal_scenario, tmp_path_factory):
    directory = tmp_path_factory.mktemp("controls")
    settings = {
        **{
            f"systems.{name}.kind": f"{FIXTURES}/weak_systems.py:{kind}"
            for name, kind in SYSTEMS.items()
        },
        "defences.one-phase.kind": f"{FIXTURES}/weak_systems.py:OnePhase",
        "schemes": [*list(SYSTEMS)[:-1], "plain+one-phase", "plain+keyed"],
        "corpus.tokens": "word",
        "phase1.steps": 80,
        "phase1.learning_rate": 0.05,
        "attacks.known-plaintext.steps": 20,
        "eves.eve.attacks": ["stolen", "bayes", "distinguisher"],
        "evaluation.snr_db": [30],
    }
    run_deepssc("run", minimal_scenario, "--out", directory, *format_settings(settings))
    return directory


@pytest.mark.parametrize(
    ("scheme", "attack", "cause"),
    [
        ("offset", "key-search", "effective bits"),
        ("quarters", "bayes", "magnitudes survive"),
        ("blocks", "bayes", "magnitudes survive"),
        ("seeded", "key-search", "about 4 effective bits"),
        ("plain+one-phase", "bayes", "magnitudes survive"),
        ("plain+one-phase", "key-search", "effective bits"),
        ("static", "known-plaintext", "reused"),
        ("padded", "bayes", "A key would change this"),
        ("transformed", "stolen-bayes", "A key would change this"),
    ],
)
def test_a_weak_scheme_leaks_to_the_attack_for_its_weakness(controls, scheme, attack, cause):
    assert read_results(controls)[scheme, attack, 30]["bleu1"] > 0.8
    verdict = get_verdicts(controls)[scheme, "default"]
    assert verdict["status"] == "leaks"
    assert cause in verdict["remedy"]


def test_the_game_finds_what_no_decoder_does_and_is_skipped_after_a_leak(controls):
    rows = read_results(controls)
    row = rows["interleaved", "distinguisher", 30]
    exact = scipy.stats.binomtest(round(row["accuracy"] * 1024), 1024).proportion_ci()
    assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx(exact, abs=1e-5)
    assert row["accuracy"] > 0.9
    verdict = get_verdicts(controls)["interleaved", "default"]
    assert verdict["status"] == "distinguishable"
    assert verdict["causes"] == ["the key only moves the symbols' values"]
    assert "already shown to leak" in rows["offset", "distinguisher", 30]["not_applicable"]


@pytest.mark.parametrize("scheme", ["pad", "plain+keyed"])
def test_a_sound_cipher_raises_no_alarm(controls, scheme):
    rows = read_results(controls)
    assert rows[scheme, "bob", 30]["bleu1"] > 0.8
    assert rows[scheme, "distinguisher", 30]["accuracy"] == pytest.approx(0.5, abs=0.05)
    assert rows[scheme, "bayes", 30]["leak_bits"] == pytest.approx(0, abs=0.01)
    verdict = get_verdicts(controls)[scheme, "default"]
    assert not any(result["is_success"] for result in verdict["attacks"])
    assert verdict["evidence"] == "Eve `eve` has not run `retrained`, `candidates` in full."
