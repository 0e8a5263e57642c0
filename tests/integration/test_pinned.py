"""Seeded losses and results of every scheme, which no refactoring may move."""

import json

import pytest

from deepssc.shared.runs.results import RESULTS
from harness import FIXTURES, read_events, run_deepssc


def index_rows(path):
    return {tuple(row[name] for name in RESULTS.key): row for row in RESULTS.read(path)}


@pytest.mark.parametrize("name", ["pinned", "jammed", "secret"])
def test_losses_and_results_are_as_pinned(text_file, tmp_path, name):
    run_deepssc(
        "run", FIXTURES / f"{name}.toml", "--out", tmp_path, f"--set=corpus.source={text_file}"
    )
    first_losses = {}
    for event in read_events(tmp_path, "progress"):
        first_losses.setdefault(event["stage"], event["losses"])
    for stage, losses in json.loads((FIXTURES / f"{name}.json").read_text()).items():
        assert first_losses[stage] == pytest.approx(losses, abs=2e-3), stage
    rows = index_rows(tmp_path / "results.csv")
    for key, pinned in index_rows(FIXTURES / f"{name}.csv").items():
        numbers = {column: value for column, value in pinned.items() if type(value) is float}
        # Another processor's rounding can flip a word or two.
        assert {column: rows[key][column] for column in numbers} == pytest.approx(
            numbers, abs=0.02
        ), key
