"""Each status, from real runs, and the ways in which a leaky scheme could look secure."""

import json
import math
import random
import shlex
import shutil

import pytest
from safetensors.numpy import load_file

from deepssc.launch import api
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.planning.stages import Trial
from deepssc.nodes.coordinator.results.score_store import StoredScores
from deepssc.shared.runs.directory import RunDirectory
from harness import format_settings, get_verdicts, read_results, run_deepssc

DEFAULT_ATTACKS = ["stolen", "retrained", "bayes", "candidates", "distinguisher"]
CUSTOM_CODE = """
import torch
from torch import nn
from deepssc.nodes.modalities.text.systems.one_time_pad import Padder
from deepssc.nodes.systems import System
from deepssc.nodes.modalities.wiretap import Wiretap

class Table(nn.Embedding):
    def forward(self, tokens):
        return 8**0.5 * nn.functional.normalize(super().forward(tokens), dim=2).flatten(1)

class Correlator(nn.Linear):
    def forward(self, heard, previous):
        values = torch.view_as_real(heard.symbols[:, : 8 * heard.length])
        return super().forward(3 * values.reshape(len(previous), heard.length, 16))

class Plain(System):
    table = Table
    def encoder(self):
        return self.table(len(self.vocabulary), 16)
    def decoder(self):
        return Correlator(16, len(self.vocabulary))

class PaddedTable(Table):
    def forward(self, tokens):
        values = super().forward(tokens)
        return torch.cat([values, values[:, : 2 * int(tokens[:, 0].max() % 16)]], 1)

class Elastic(Plain):
    table = PaddedTable

class Labelled(Plain):
    header_bits = 7
    def header(self, encoder, tokens):
        return tokens[:, -1]

class LoudTable(Table):
    def forward(self, tokens):
        return super().forward(tokens) * (1 + 4 / (8 * tokens.numel()) ** 0.5) ** 0.5

class Loud(Plain):
    table = LoudTable
    mean_power = True

class Copy(Padder):
    def forward(self, tokens):
        return torch.ones(len(tokens), 2)

class Derived(Wiretap):
    def encoder(self):
        return Copy(self.code)
"""


def run_scenario(scenario, directory, changes):
    run_deepssc("run", scenario, "--out", directory, *format_settings(changes))
    return get_verdicts(directory)


def run_commands(verdict):
    for command in verdict["remedy"].partition(": ")[2].split(" && "):
        run_deepssc(*shlex.split(command)[1:])


def test_each_status_follows_from_its_evidence(audited):
    statuses = {key: verdict["status"] for key, verdict in get_verdicts(audited).items()}
    assert statuses == {
        ("no-phase2", "default"): "leaks",
        ("keyed", "default"): "proven",
        ("wiretap", "default"): "proven",
        ("no-phase2", "distant"): "distinguishable",
        ("no-phase2", "remote"): "unproven",
        ("wiretap", "nearer"): "unproven",
        ("keyed", "deaf"): "inconclusive",
    }


def test_every_view_shows_the_stored_value(audited):
    stored = json.loads((audited / "verdict.json").read_text())
    assert (
        stored
        == api.verdict(audited)
        == json.loads(run_deepssc("verdict", audited, "--json").stdout)
    )
    terminal = " ".join(run_deepssc("verdict", audited).stdout.split())
    report = (audited / "report.html").read_text()
    table = api.table(audited, "csv", conditions="default", receivers="bob").splitlines()
    for verdict in stored[:3]:
        scheme = verdict["scheme"]
        status = verdict["status"]
        assert f"{status.upper()} {scheme} {verdict['evidence']} {verdict['remedy']}" in terminal
        assert f">{status}</span> {scheme}</h3>" in report
        assert {row.split(",")[-1] for row in table if row.startswith(scheme)} == {status}
    assert "<b>wiretap</b>" in report
    assert "<b>artificial-noise</b>" not in report


def test_require_fails_on_any_scheme_below_the_status(audited):
    run_deepssc("verdict", audited, "--require=leaks")
    error = run_deepssc("verdict", audited, "--require=Unproven", status=1).stderr
    assert "no-phase2 (leaks); " in error
    assert "keyed, deaf (inconclusive)" in error
    assert "wiretap" not in error
    assert "takes one of" in run_deepssc("verdict", audited, "--require=safe", status=2).stderr


def test_a_certificate_sums_over_keys_snrs_and_seeds(minimal_scenario, tmp_path):
    changes = {
        "schemes": ["wiretap"],
        "eves.eve.attacks": ["candidates", "distinguisher"],
        "systems.wiretap.options.sentences_per_key": 20,
        "evaluation.snr_db": [12, 18, 24],
        "sweep.seed": [0, 1],
    }
    (verdict,) = run_scenario(minimal_scenario, tmp_path, changes).values()
    (certificate,) = verdict["certificates"]
    assert certificate["failure_probability"] == pytest.approx(2 * 3 * 2 * 1e-6)
    assert certificate["assumed_eve"]["eve_distance_m"] == 3000
    assert 0 < certificate["max_advantage"] < 0.01
    assert verdict["public"] == ["each conversation's padded size"]
    assert "no guess is right more often than 1/2 + 0.00" in verdict["evidence"]
    assert "probability 1.2e-05" in verdict["evidence"]
    assert "bits" not in verdict["evidence"]


def test_slow_fading_is_emulated_and_must_be_assumed(minimal_scenario, tmp_path):
    changes = {
        "schemes": ["wiretap", "cautious"],
        "systems.cautious.kind": "wiretap",
        "systems.cautious.options.eve_coherence_blocks": 8,
        "eves.eve.attacks": ["candidates", "distinguisher"],
        "eves.eve.coherence_blocks": 8,
        "evaluation.snr_db": [18],
    }
    verdicts = run_scenario(minimal_scenario, tmp_path / "slow", changes)
    assert [verdict["status"] for verdict in verdicts.values()] == ["unproven", "proven"]
    assert "lasts 8 blocks" in verdicts["wiretap", "default"]["evidence"]
    costs = [
        read_results(tmp_path / "slow")[name, "bob", 18]["uses_per_word"]
        for name in changes["schemes"]
    ]
    assert costs[1] > 1.5 * costs[0]

    del changes["eves.eve.coherence_blocks"]
    changes |= {"channel.speed_m_s": 1.0}
    for verdict in run_scenario(minimal_scenario, tmp_path / "moving", changes).values():
        assert not verdict["certificates"]
        assert "stands still" in verdict["missing_certificates"][0]["reason"]


def test_an_eve_who_runs_no_attack_still_counts(audited, tmp_path):
    run = shutil.copytree(audited, tmp_path / "run")
    run_deepssc(
        "attack", run, "--with=stolen-key", "--eve=close", "--set=eves.close.distance_m=100"
    )
    run_deepssc("attack", run, "--remove=stolen-key")
    verdicts = get_verdicts(run)
    assert verdicts["keyed", "default"]["status"] == "inconclusive"
    bounds = {
        (b["eve"], b["snr_db"]): b["bits_per_word"] for b in verdicts["keyed", "default"]["bounds"]
    }
    assert bounds["close", 18] > 3 * bounds["eve", 18]
    table = api.table(run, "csv", metric="leak_bound_bits", schemes="keyed", conditions="default")
    assert str(round(bounds["close", 18], 6)) in table
    assert [
        verdict["eve"] for verdict in verdicts["wiretap", "default"]["missing_certificates"]
    ] == ["close"]


def test_removing_an_attack_keeps_the_other_rows_and_names_the_way_back(audited, tmp_path):
    run = shutil.copytree(audited, tmp_path / "run")
    run_deepssc("attack", run, "--remove=candidates")
    before = read_results(run)
    (run / "results.csv").unlink()
    run_deepssc("resume", run)
    assert read_results(run) == before
    assert before.items() < read_results(audited).items()
    verdict = get_verdicts(run)["wiretap", "default"]
    assert verdict["status"] == "inconclusive"
    run_commands(verdict)
    assert api.verdict(run) == api.verdict(audited)


def test_a_weakened_attack_does_not_count_as_the_default_one(minimal_scenario, tmp_path):
    changes = {
        "schemes": ["keyed"],
        "eves.eve.attacks": DEFAULT_ATTACKS,
        "attacks.bayes.options.tokens": 1,
        "attacks.retrained.known_sentences": 5,
        "evaluation.snr_db": [18],
        "conditions.few.evaluation.attacks": ["stolen"],
    }
    verdicts = run_scenario(minimal_scenario, tmp_path, changes)
    assert "has not run `retrained`, `bayes`" in verdicts["keyed", "default"]["evidence"]
    run_commands(verdicts["keyed", "few"])
    statuses = {
        condition: item["status"] for (_, condition), item in get_verdicts(tmp_path).items()
    }
    assert statuses == {"default": "proven", "few": "inconclusive", "few-full": "proven"}


@pytest.fixture(scope="module")
def custom(minimal_scenario, tmp_path_factory):
    """A run of users' systems against an Eve whose link carries nothing."""
    directory = tmp_path_factory.mktemp("custom")
    (directory / "systems.py").write_text(CUSTOM_CODE)
    names = ("plain", "elastic", "labelled", "loud", "derived")
    changes = {
        "schemes": [*names, "plain+keyed", "elastic+keyed", "labelled+keyed"],
        **{f"systems.{name}.kind": f"{directory}/systems.py:{name.title()}" for name in names},
        "eves.eve.attacks": DEFAULT_ATTACKS,
        "eves.eve.distance_m": 1e7,
        "phase1.steps": 40,
        "phase1.learning_rate": 0.05,
        "evaluation.snr_db": [18],
    }
    verdicts = run_scenario(minimal_scenario, directory / "run", changes)
    return {scheme: verdict for (scheme, _), verdict in verdicts.items()}


@pytest.mark.parametrize("scheme", ["elastic", "elastic+keyed", "labelled"])
def test_the_default_attacks_use_a_frames_size_and_header(custom, scheme):
    assert custom[scheme]["status"] == "distinguishable"
    assert "Attack `candidates` picks" in custom[scheme]["evidence"]
    assert not custom[scheme]["certificates"]
    assert bool(custom[scheme]["bounds"]) == (scheme == "labelled")


def test_only_trusted_code_earns_a_certificate(custom):
    assert custom["derived"]["certificates"] == custom["derived"]["bounds"] == []
    assert custom["derived"]["status"] in ("inconclusive", "unproven")
    assert custom["plain"]["status"] == "unproven"
    for scheme in ("plain+keyed", "labelled+keyed"):
        assert custom[scheme]["status"] == "proven"
        assert "each frame's size" in custom[scheme]["public"]


def test_the_bound_uses_the_measured_energy(custom):
    loud, plain = (custom[name]["bounds"][0]["bits_per_word"] for name in ("loud", "plain"))
    assert 1.1 < loud / plain < 1.5


def test_a_capacity_bound_is_a_figure_and_never_a_proof(audited):
    verdict = get_verdicts(audited)["no-phase2", "remote"]
    assert max(item["bits_per_word"] for item in verdict["bounds"]) < 1e-3
    assert verdict["status"] == "unproven"
    assert "does not show that any part stays secret" in (audited / "report.html").read_text()
    exposed = get_verdicts(audited)["no-phase2", "default"]["bounds"][-1]
    # Under Rayleigh fading, 8 symbols carry b bits with probability exp(-(2^(b/8) - 1) / SNR).
    word_bits = read_results(audited)["no-phase2", "bayes", 18]["no_signal_bits"]
    expected = math.exp(-(2 ** (word_bits / 8) - 1) / (10**1.8 / 9))
    assert exposed["exposed_share"] == pytest.approx(expected, abs=0.12)


def test_lengths_that_name_the_content_are_a_leak_unless_they_are_hidden(
    minimal_scenario, tmp_path
):
    rng = random.Random(0)
    phrases = ["sell all shares", "buy more bonds this week", "hold every position until the audit"]
    lines = [f"{rng.choice(phrases)} ref{index}" for index in range(900)]
    (tmp_path / "orders.txt").write_text("\n".join(lines))
    changes = {
        "schemes": ["wiretap", "lm-ldpc+keyed"],
        "corpus.source": str(tmp_path / "orders.txt"),
        "corpus.tokens": "word",
        "corpus.frame_tokens": 7,
        "eves.eve.attacks": ["candidates", "distinguisher"],
        "evaluation.snr_db": [18],
        "sweep.corpus.frame": ["variable", "fixed"],
    }
    verdicts = run_scenario(minimal_scenario, tmp_path / "run", changes).values()
    variable, fixed = (verdict for verdict in verdicts if verdict["scheme"] != "wiretap")
    for stream in (verdict for verdict in verdicts if verdict["scheme"] == "wiretap"):
        assert stream["status"] == "proven"
        assert stream["length_gain"] == pytest.approx(0, abs=0.01)
    assert (variable["status"], fixed["status"]) == ("leaks", "proven")
    assert "The lengths alone" in variable["evidence"]
    assert fixed["length_gain"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("scheme", "condition"), [("wiretap", "default"), ("no-phase2", "remote")])
def test_an_attack_that_beats_a_proof_or_a_bound_withdraws_it(audited, tmp_path, scheme, condition):
    run = RunDirectory(shutil.copytree(audited, tmp_path / "run"))
    trials = (s for s in build_plan(run.read_scenario()) if isinstance(s, Trial))
    scores = StoredScores(
        run, next(t for t in trials if (t.scheme, t.condition) == (scheme, condition))
    )
    scores["candidates/accuracy"][:] = 1
    scores.save_arrays()
    verdict = get_verdicts(run.path)[scheme, condition]
    assert verdict["status"] == "distinguishable"
    assert verdict["certificates"] == verdict["bounds"] == []
    assert "withdrawn" in verdict["evidence"]


def test_a_change_that_the_code_digest_misses_is_found_in_the_link(minimal_scenario, tmp_path):
    (tmp_path / "quiet.py").write_text(
        "import os, torch\nfrom deepssc.nodes.defences import Defence, Emission\n"
        "class Quiet(Defence):\n    def shape(self, link):\n"
        "        return Emission(float(open(self.options.path).read()) * torch.ones_like(link))\n"
        "    class Options(Defence.Options):\n        path: str\n"
    )
    (tmp_path / "amplitude").write_text("0.1")
    changes = {
        "schemes": ["quiet"],
        "defences.quiet.kind": f"{tmp_path}/quiet.py:Quiet",
        "defences.quiet.options.path": str(tmp_path / "amplitude"),
        "eves.eve.attacks": ["stolen"],
    }
    before = run_scenario(minimal_scenario, tmp_path / "run", changes)
    (tmp_path / "amplitude").write_text("1.0")
    added = ("attack", tmp_path / "run", "--with=bayes", "--load", tmp_path / "quiet.py")
    assert "no longer transmits as it did" in run_deepssc(*added, status=2).stderr
    assert get_verdicts(tmp_path / "run") == before


def test_an_attack_trains_on_only_where_that_could_change_the_status(audited, tmp_path):
    run = RunDirectory(shutil.copytree(audited, tmp_path / "run"))
    for trial in build_plan(run.read_scenario()):
        if isinstance(trial, Trial) and trial.task == "read" and "retrained" in trial.receivers:
            scores = StoredScores(run, trial)
            scores["retrained/training_gain"][:] = 0.2
            scores.save_arrays()
    verdicts = get_verdicts(run.path)
    flagged = {key: item["status"] for key, item in verdicts.items() if item["undertrained"]}
    assert flagged == {
        ("no-phase2", "distant"): "distinguishable",
        ("no-phase2", "remote"): "inconclusive",
    }
    assert "4 times the steps" in run_deepssc("resume", run.path).stdout
    (checkpoint,) = run.path.glob("checkpoints/*retrained-long*")
    assert checkpoint.name.startswith("no-phase2.")
    assert load_file(checkpoint)["progress/steps"] == 16
    assert get_verdicts(run.path)["no-phase2", "remote"]["status"] == "unproven"
