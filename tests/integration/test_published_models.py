"""Auditing a published model as it is, from a scenario and from a notebook."""

import math
import sys
import types

import numpy as np
import pytest
import tokenizers
import torch
from safetensors.numpy import load_file

from deepssc.launch import api
from deepssc.nodes.runtime.checkpoints import map_prefixes
from deepssc.shared.errors import InputError
from harness import FIXTURES, format_settings, get_verdicts, read_results, run_deepssc

PLUGIN = FIXTURES / "published.py"
CELLS = [
    "import torch\nfrom deepssc.nodes.attacks import Attack\nGAIN = 2.0",
    "def scale_symbols(heard):\n    return heard._replace(symbols=torch.mul(heard.symbols, GAIN))",
    "class Base(Attack):\n    knows = ('decoder',)",
    "class Scaled(Base):\n    def decode(self, heard):\n"
    "        return self.decoder.decode(scale_symbols(heard))",
]


@pytest.fixture(scope="module")
def published(minimal_scenario, text_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("published")
    tokenizer = tokenizers.BertWordPieceTokenizer()
    tokenizer.train([str(text_file)], 90, show_progress=False)
    tokenizer.save(str(directory / "tokenizer.json"))
    torch.manual_seed(0)
    table = 8**0.5 * torch.nn.functional.normalize(torch.randn(tokenizer.get_vocab_size(), 16))
    weights = {"tx.table.weight": table, "rx.weight": table, "spy.weight": table.roll(1, 0)}
    torch.save(weights, directory / "all.pt")
    (directory / "audit.toml").write_text(
        f"""
        extends = "{minimal_scenario}"
        schemes = ["published"]
        eves.eve = {{ attacks = ["frozen", "stolen", "theirs", "bayes"], correlation = 0.8 }}
        evaluation.snr_db = [6, 30]
        [systems.published]
        kind = "{PLUGIN}:Published"
        tokenizer = "tokenizer.json"
        key = "csi"
        weights = "all.pt"
        prefixes = {{ encoder = "tx.table", decoder = "rx" }}
        [attacks.theirs]
        start = "bob"
        steps = 0
        weights = "all.pt"
        prefixes = {{ "" = "spy" }}
        papers_eve = true
        """
    )
    run_deepssc("run", directory / "audit.toml", "--out", directory / "run")
    return directory / "run"


def test_its_weights_and_its_eve_are_loaded_by_prefix(published):
    rows = read_results(published)
    assert rows["published", "bob", 30]["bleu1"] > 0.9
    assert rows["published", "stolen", 30]["bleu1"] > 0.5
    assert rows["published", "theirs", 30]["bleu1"] < 0.15
    table = api.table(published, "csv", receivers=["papers-eve"], snr_db=30, intervals=False)
    assert table == api.table(
        published,
        "csv",
        receivers=["theirs"],
        snr_db=30,
        intervals=False,
        labels={"theirs": "Paper's Eve"},
    )


@pytest.mark.parametrize("snr_db", [6, 30])
def test_key_bits_disagree_as_the_signs_of_correlated_gaussians(published, snr_db):
    rows = read_results(published)
    snr = 10 ** (snr_db / 10)
    alice, eve = (math.sqrt(ratio / (1 + ratio)) for ratio in (snr, snr / 9))
    for receiver, correlation in (("bob", alice**2), ("stolen", 0.8 * alice * eve)):
        measured = rows["published", receiver, snr_db]["key_disagreement"]
        assert measured == pytest.approx(math.acos(correlation) / math.pi, abs=0.015)


def test_frames_of_one_size_hide_the_length_and_the_verdict_names_the_cause(published):
    verdict = get_verdicts(published)["published", "default"]
    assert (verdict["status"], verdict["public"]) == ("leaks", ["the number of sentences"])
    assert verdict["length_gain"] == pytest.approx(0, abs=0.01)
    assert "the key has about 1 effective bit" in verdict["causes"]


def test_a_notebook_passes_keys_and_gets_the_strongest_row(published):
    scheme = api.open_run(published, load=PLUGIN).scheme()
    key = np.full(256, 0.25)
    symbols = scheme.symbols("bax bez bix", key)
    assert scheme.text(symbols, key=key) == "bax bez bix" != scheme.text(symbols, key=1 - key)
    with pytest.raises(InputError, match="key must be 256 numbers"):
        scheme.symbols("bax", [0.5])
    frame = api.results_frame(published).query("snr_db == 30").set_index("receiver")
    best = frame.bleu1.drop(["bob", "strongest"]).idxmax()
    assert frame.loc["strongest", ["attack", "bleu1"]].tolist() == [best, frame.bleu1[best]]


def test_a_class_from_a_cell_attacks_a_run(published, tmp_path, monkeypatch):
    main = types.ModuleType("__main__")
    main.In = CELLS
    for cell in CELLS:
        exec(compile(cell, "<cell>", "exec"), vars(main))
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.chdir(tmp_path)
    api.attack(published, main.Scaled, load=PLUGIN)
    rows = read_results(published)
    assert rows["published", "scaled", 30]["bleu1"] == rows["published", "stolen", 30]["bleu1"]
    main.GAIN = torch.ones(1)
    with pytest.raises(InputError, match="variable GAIN, a Tensor"):
        api.attack(published, main.Scaled)


def test_the_longest_prefix_applies_and_only_at_whole_parts():
    tensors = {"a.x": 1, "a.y": 2, "ab.x": 3, "eve.y": 4}
    assert map_prefixes(tensors, {"net.y": "eve.y", "net.": "a."}, "f") == {"net.x": 1, "net.y": 4}
    with pytest.raises(InputError, match="its keys start with a, ab, eve"):
        map_prefixes(tensors, {"net": "b"}, "f")


def test_eves_term_in_a_loss_equals_the_built_in_one(minimal_scenario, tmp_path):
    settings = {
        "schemes": ["deepssc+uncapped", "deepssc+uncapped+joint"],
        "losses.joint.kind": f"{PLUGIN}:EveTerm",
        "eves.eve.attacks": [],
        "sweep.phase2.eve_weight": [1.0, 0.0],
    }
    run_deepssc("run", minimal_scenario, "--out", tmp_path, *format_settings(settings))
    built_in, joint, neither = (
        load_file(tmp_path / f"checkpoints/{name}.phase2.safetensors")[
            "alice/weights/direct.weight"
        ]
        for name in ("deepssc+uncapped", "point2.deepssc+uncapped+joint", "point2.deepssc+uncapped")
    )
    np.testing.assert_allclose(joint, built_in, atol=1e-6)
    assert np.abs(neither - built_in).max() > 1e-3
