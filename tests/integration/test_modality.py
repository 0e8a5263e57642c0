"""A user's modality and a user's cipher, from training to the verdict and the report."""

import shutil

import pytest

from deepssc.launch import api
from harness import EXAMPLES, FIXTURES, enable_figures, format_settings, get_verdicts, run_deepssc

PLUGIN = FIXTURES / "gaussian.py"
SCENARIO = f"""
modality = "{PLUGIN}:Gaussian"
systems.linear.kind = "{PLUGIN}:Linear"
defences.phases.kind = "{EXAMPLES}/phases.py:RandomPhases"
schemes = ["linear", "linear+deepssc", "linear+keyed", "linear+phases"]
compute = {{ device = "cpu", precision = "fp32", threads = 1 }}
phase1 = {{ steps = 150, learning_rate = 0.03 }}
transfer.steps = 10
phase2 = {{ steps = 10, learning_rate = 0.001 }}
attacks.retrained.steps = 20
evaluation.snr_db = [6, 18]
[conditions.remote]
eves.eve.distance_m = 1e8
evaluation.schemes = ["linear", "linear+phases"]
"""


@pytest.fixture(scope="module")
def gaussian_run(tmp_path_factory):
    scenario = tmp_path_factory.mktemp("gaussian") / "scenario.toml"
    scenario.write_text(SCENARIO)
    run_deepssc("run", scenario, "--out", scenario.with_name("run"), env=enable_figures())
    return scenario.with_name("run")


def test_scores_match_the_variance_of_the_source(gaussian_run):
    rows = api.read_results(gaussian_run)
    errors = {
        (row["scheme"], row["receiver"]): row["mse"]
        for row in rows
        if (row["condition"], row["snr_db"]) == ("default", 18)
    }
    assert errors["linear", "blind"] == pytest.approx(1, abs=0.06)
    assert errors["linear", "bob"] < errors["linear", "stolen"] < 0.5
    assert errors["linear+keyed", "bob"] < 0.2
    assert errors["linear+phases", "bob"] < 0.2
    assert errors["linear+keyed", "retrained"] > 0.94
    assert all(row["mse_low"] < row["mse"] < row["mse_high"] for row in rows if row["mse"])


def test_a_lower_error_counts_as_a_leak_and_only_the_built_in_cipher_is_proven(gaussian_run):
    verdicts = get_verdicts(gaussian_run)
    assert {key: verdict["status"] for key, verdict in verdicts.items()} == {
        ("linear", "default"): "leaks",
        ("linear+deepssc", "default"): "leaks",
        ("linear+keyed", "default"): "proven",
        ("linear+phases", "default"): "distinguishable",
        ("linear", "remote"): "unproven",
        ("linear+phases", "remote"): "inconclusive",
    }
    assert "Mean squared error" in verdicts["linear", "default"]["evidence"]
    assert "bayes" in verdicts["linear", "default"]["not_applicable"]


def test_a_leak_survives_the_loss_of_the_score_files(gaussian_run, tmp_path):
    run = shutil.copytree(gaussian_run, tmp_path / "run")
    shutil.rmtree(run / "scores")
    verdicts = get_verdicts(run)
    assert verdicts["linear", "default"]["status"] == "leaks"
    assert verdicts["linear+keyed", "default"]["status"] == "inconclusive"


def test_the_report_and_tables_use_the_metric_without_the_users_code(gaussian_run):
    report = (gaussian_run / "report.html").read_text()
    assert "Mean squared error" in report
    assert "BLEU" not in report
    assert {"summary.pdf", "mse.pdf"} <= {path.name for path in gaussian_run.glob("figures/*")}
    table = run_deepssc("table", gaussian_run, "--format=csv", "--scheme=linear", "--snr=18").stdout
    errors = {line.split(",")[1]: float(line.split(",")[3]) for line in table.splitlines()[1:4]}
    assert errors["Bob"] < errors["Strongest Eve"] < errors["Blind guess"]


def test_text_commands_and_systems_refuse_another_modality(gaussian_run):
    assert (
        "carries neither text nor images"
        in run_deepssc("send", gaussian_run, "hello", status=2).stderr
    )
    changes = format_settings({"modality": f"{PLUGIN}:Gaussian"})
    assert "carries only text" in run_deepssc("check", "smoke", *changes, status=2).stderr


def test_a_subclass_of_the_built_in_cipher_gets_no_certificate(minimal_scenario, tmp_path):
    (tmp_path / "plain.py").write_text(
        "from deepssc.nodes.defences.keyed import Keyed\n\nclass Copy(Keyed):\n    pass\n"
    )
    changes = {"defences.copy.kind": f"{tmp_path}/plain.py:Copy", "schemes": ["copy"]}
    run_deepssc("run", minimal_scenario, "--out", tmp_path / "run", *format_settings(changes))
    (verdict,) = api.verdict(tmp_path / "run")
    assert verdict["status"] == "inconclusive"
    assert not verdict["certificates"]
