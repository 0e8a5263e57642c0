"""The commands, as a user runs them."""

import json
import shutil

import pytest

from deepssc.shared.runs.results import RESULTS
from harness import format_settings, read_events, run_deepssc


def test_a_run_fills_its_directory_and_says_what_it_found(finished):
    directory, output = finished
    names = {str(path.relative_to(directory)) for path in directory.rglob("*")}
    assert names >= {
        "scenario.toml",
        "run.json",
        "corpus/tokenizer.model",
        "checkpoints/no-phase2.phase1.safetensors",
        "logs/eve.log",
        "figures/figure3-bleu1.png",
        "figures/figure4-bleu3.png",
        "figures/figure5-sbleu.png",
    }
    assert "checkpoints/deepssc.phase1.safetensors" not in names
    assert len({event["pid"] for event in read_events(directory, "process")}) == 5
    rows = {
        (r["scheme"], r["receiver"], r["snr_db"]): r
        for r in RESULTS.read(directory / "results.csv")
    }
    assert len(rows) == 3 * 5 * 2
    bob, eve, blind = (rows["no-phase2", name, 18] for name in ("bob", "frozen", "blind"))
    assert bob["bleu1"] > eve["bleu1"] > blind["bleu1"] > 0
    assert bob["bleu1"] > rows["no-phase2", "bob", 0]["bleu1"]
    assert eve["bleu1_low"] < eve["bleu1"] < eve["bleu1_high"]
    assert bob["sbleu1"] is None
    assert blind["sbleu1"] > eve["sbleu1"]
    assert f"{bob['bleu1']:.3f}" in output
    assert "LEAKS no-phase2\n  Attack `" in output
    assert "\x1b" not in output


def test_one_seed_gives_one_result_and_another_seed_another(finished, minimal_scenario, tmp_path):
    run_deepssc("run", minimal_scenario, "--out", tmp_path / "same")
    assert (tmp_path / "same/results.csv").read_bytes() == (
        finished[0] / "results.csv"
    ).read_bytes()
    run_deepssc(
        "run",
        minimal_scenario,
        "--out",
        tmp_path / "other",
        *format_settings({"seed": 1, "schemes": ["no-phase2"]}),
    )
    first, other = (RESULTS.read(f / "results.csv")[0] for f in (finished[0], tmp_path / "other"))
    assert first["bleu1"] != other["bleu1"]


def test_evaluate_repeats_the_scores_without_training(finished, tmp_path):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    (copy / "results.csv").unlink()
    output = run_deepssc("evaluate", copy).stdout
    assert "scoring" in output
    assert "Phase I" not in output
    assert (copy / "results.csv").read_bytes() == (finished[0] / "results.csv").read_bytes()


def test_score(tmp_path):
    texts = ["Weather is good today.", "weather is nice today", "weather good"]
    for name, text in zip("abc", texts, strict=True):
        (tmp_path / name).write_text(text)
    scores = json.loads(run_deepssc("score", "a", "b", "--eve", "c", "--json", cwd=tmp_path).stdout)
    assert [scores[name] for name in ("bleu1", "bleu3", "sbleu1", "sbleu3")] == [0.75, 0, 0.5, 0]
    assert "missing" in run_deepssc("score", "a", "missing", cwd=tmp_path, status=2).stderr


def test_scenarios_and_check():
    assert "quickstart" in run_deepssc("scenarios").stdout
    assert "width = 64" in run_deepssc("check", "smoke", "--set", "model.width=64").stdout
    assert "did you mean 'smoke'" in run_deepssc("check", "smok", status=2).stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.widht=3", "model.width"),
        ("corpus.source=missing.txt", "corpus.source: no file"),
        ("corpus.min_words=10", "needs at least 40"),
        ("corpus.vocabulary=16", "corpus.vocabulary must be at least"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(minimal_scenario, tmp_path, setting, message):
    assert (
        message
        in run_deepssc("run", minimal_scenario, "--set", setting, cwd=tmp_path, status=2).stderr
    )
    assert not list(tmp_path.iterdir())


def test_an_existing_directory_is_never_overwritten(minimal_scenario, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert (
        "already exists" in run_deepssc("run", minimal_scenario, "--out", tmp_path, status=2).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_run_whose_scenario_was_edited_is_not_continued(finished, tmp_path):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    text = (copy / "scenario.toml").read_text()
    (copy / "scenario.toml").write_text(text.replace("steps = 10", "steps = 20"))
    assert "has been edited" in run_deepssc("resume", copy, status=2).stderr
    (copy / "scenario.toml").write_text(
        text.replace("restarts = 3", "restarts = 9"), newline="\r\n"
    )
    assert "Phase" not in run_deepssc("resume", copy).stdout
