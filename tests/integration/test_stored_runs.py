"""Run folders made by earlier releases, under every command."""

import json
import shlex
import tarfile
from operator import itemgetter

from deepssc.launch import api
from deepssc.shared.runs.directory import FORMAT
from deepssc.shared.runs.results import RESULTS
from harness import FIXTURES, enable_figures, get_verdicts, run_deepssc

KEY = itemgetter(*RESULTS.key)


def extract_run(release, directory):
    with tarfile.open(FIXTURES / f"run-{release}.tar.xz") as archive:
        archive.extractall(directory)
    return directory / "run"


def test_format_1_has_no_bound_and_never_passes(tmp_path):
    verdicts = api.verdict(extract_run("0.1.0", tmp_path))
    assert {verdict["status"] for verdict in verdicts} <= {
        "leaks",
        "distinguishable",
        "inconclusive",
    }
    for verdict in verdicts:
        assert verdict["bounds"] == verdict["certificates"] == []
        assert "earlier release" in verdict["gaps"][0]["description"]


def test_format_2_opens_whole_and_its_verdict_names_the_command_that_completes_it(tmp_path):
    run = extract_run("0.2.0", tmp_path)
    stored = api.read_results(run)
    assert len(stored) == 36
    assert "Phase" not in run_deepssc("resume", run).stdout
    assert api.read_results(run) == stored
    verdicts = get_verdicts(run)
    statuses = {scheme: verdict["status"] for (scheme, _), verdict in verdicts.items()}
    assert statuses == {"no-phase2": "leaks", "keyed": "inconclusive", "wiretap": "inconclusive"}
    for command in verdicts["keyed", "default"]["remedy"].partition(": ")[2].split(" && "):
        assert "Phase" not in run_deepssc(*shlex.split(command)[1:]).stdout
    assert [item["status"] for item in api.verdict(run)] == ["leaks", "proven", "proven"]


def test_it_opens_with_its_rows_intact(tmp_path):
    run = extract_run("0.1.0", tmp_path)
    stored = api.read_results(run)
    assert len(stored) == 42

    def assert_matches_stored():
        rows = {KEY(row): row for row in api.read_results(run)}
        return [rows[KEY(row)] for row in stored]

    for command in ("report", "watch"):
        output = run_deepssc(command, run, env=enable_figures()).stdout
        assert "huffman-ldpc" in output
        assert "Proven" not in output
    for scheme in ("deepssc", "huffman-ldpc"):
        assert "bob" in run_deepssc("send", run, "bax bez", "--scheme", scheme, "--snr=60").stdout
    scheme = api.open_run(run).scheme("huffman-ldpc")
    assert scheme.text(scheme.symbols("bax bez"), header=scheme.header("bax bez")) == "bax bez"
    assert "Phase" not in run_deepssc("resume", run).stdout
    run_deepssc("attack", run, "--with=word-bag", "--set=attacks.word-bag.steps=2")
    run_deepssc(
        "evaluate", run, "--set=channel.fading=awgn", "--set=evaluation.schemes=['deepssc']"
    )
    assert assert_matches_stored() == stored
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT

    run_deepssc("evaluate", run)
    again = assert_matches_stored()
    # Only the first SNR keeps its noise: 0.1.0 reused it at the others.
    first = [(a, b) for a, b in zip(stored, again, strict=True) if a["snr_db"] == 0 and a["bleu1"]]
    # The classical baseline has become stronger, for Bob and for Eve.
    classical = [(a, b) for a, b in first if a["scheme"] == "huffman-ldpc"]
    assert all(b["bleu1"] >= a["bleu1"] - 0.02 for a, b in classical)
    first = [pair for pair in first if pair not in classical]
    assert max(abs(a["bleu1"] - b["bleu1"]) for a, b in first) < 0.02
