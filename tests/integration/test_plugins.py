"""Users' own systems, attacks and loss terms, through the command."""

import json
import re
import shutil

import pytest
import safetensors.torch
import torch

from deepssc.launch import api
from deepssc.shared.code_digest import compute_code_digest
from deepssc.shared.runs.storage import load_arrays
from harness import EXAMPLES, format_settings, get_verdicts, read_events, read_results, run_deepssc

BROUGHT = """
import torch
from torch import nn
from deepssc.nodes.systems import System

class Table(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.table = nn.Embedding(size, 12)

    def forward(self, tokens):  # With a start token first, and unit energy a real dimension.
        return self.table(nn.functional.pad(tokens, (1, 0), value=1))

class Nearest(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.points = nn.Parameter(torch.zeros(size, 12))

    def forward(self, heard, previous):
        signal = torch.view_as_real(heard.equalised).reshape(len(previous), -1, 12)
        return -(signal[:, 1 : 1 + previous.shape[1], None] - self.points).square().sum(3)

class Brought(System):
    def encoder(self):
        return Table(len(self.vocabulary))

    def decoder(self):
        return Nearest(len(self.vocabulary))
"""
ATTACKS = """
import torch
from deepssc.nodes.attacks import Attack
from deepssc.nodes.networks.decoder import Decoder

GAIN = 1.0

class Scaled(Attack):
    knows = ("decoder",)

    def decode(self, heard):
        return self.decoder.decode(heard._replace(symbols=GAIN * heard.symbols))

class Wrapper(torch.nn.Module):
    def __init__(self, model, vocabulary):
        super().__init__()
        self.inner = Decoder(model, vocabulary)

    def decode(self, heard):
        return self.inner.decode(heard)

class Greedy(Attack):
    def decode(self, heard):
        return self.decoder.decode(heard)
"""


@pytest.fixture(scope="module")
def custom(minimal_scenario, tmp_path_factory):
    """A run of the documented systems, attack and loss."""
    directory = tmp_path_factory.mktemp("own")
    keys = {
        "schemes": ["gru", "gru+deepssc+artificial-noise", "in-order", "shuffled", "in-order+low"],
        "corpus.tokens": "word",
        "systems.gru.kind": f"{EXAMPLES}/gru.py:Gru",
        "systems.gru.options.symbols": 6,
        "systems.in-order.kind": f"{EXAMPLES}/shuffle.py:InOrder",
        "systems.shuffled.kind": f"{EXAMPLES}/shuffle.py:Shuffled",
        "losses.low.kind": f"{EXAMPLES}/extras.py:LowPeaks",
        "attacks.louder.kind": f"{EXAMPLES}/extras.py:Louder",
        "attacks.wide.start": "fresh",
        "attacks.wide.width": 64,
        **{f"attacks.{name}.steps": 10 for name in ("word-bag", "scratch")},
        "eves.eve.attacks": [
            "stolen",
            "retrained",
            "scratch",
            "word-bag",
            "bayes",
            "candidates",
            "louder",
            "wide",
        ],
        "phase1.steps": 120,
        "phase1.learning_rate": 0.05,
        "evaluation.snr_db": [24],
    }
    return directory, " ".join(
        run_deepssc(
            "run", minimal_scenario, "--out", directory, *format_settings(keys)
        ).stdout.split()
    )


def test_every_attack_works_on_a_users_system_or_says_why_not(custom):
    rows = {key[1]: row for key, row in read_results(custom[0]).items() if key[0] == "gru"}
    assert (
        min(
            rows[name]["bleu1"]
            for name in ("bob", "stolen", "retrained", "word-bag", "louder", "bayes")
        )
        > 0.7
    )
    assert 0 < rows["scratch"]["bleu1"] < rows["stolen"]["bleu1"]
    assert min(rows[name]["accuracy"] for name in ("candidates", "louder")) > 0.9
    assert rows["bob"]["uses_per_word"] == 6
    assert rows["wide"]["bleu1"] is None
    assert get_verdicts(custom[0])["gru", "default"]["not_applicable"] == {
        "wide": rows["wide"]["not_applicable"]
    }
    defended = read_results(custom[0])["gru+deepssc+artificial-noise", "stolen", 24]
    assert defended["bleu1"] < 0.3


def test_a_shuffle_hides_the_order_and_not_the_words(custom):
    rows = read_results(custom[0])
    plain, keyed = (rows[scheme, "stolen", 24] for scheme in ("in-order", "shuffled"))
    assert rows["shuffled", "bob", 24]["bleu3"] > 0.9
    assert keyed["bleu3"] < 0.15 < 0.7 < plain["bleu3"]
    assert keyed["bleu1"] == pytest.approx(plain["bleu1"], abs=0.05)
    assert rows["shuffled", "candidates", 24]["accuracy"] > 0.9


def test_a_loss_term_does_its_work_as_python_shows(custom, text_file):
    with pytest.raises(api.InputError, match="cannot make deepssc run code"):
        api.open_run(custom[0]).scheme("in-order")
    run = api.open_run(custom[0], load=[EXAMPLES / "shuffle.py"])
    sentences = text_file.read_text().replace(".", "").splitlines()[:20]
    plain, flattened, keyed = map(run.scheme, ("in-order", "in-order+low", "shuffled"))
    peaks = [sum(s.symbols(t).abs().max() ** 2 for t in sentences) for s in (plain, flattened)]
    assert peaks[1] < 0.6 * peaks[0]
    assert keyed.text(keyed.symbols(sentences[0])) == sentences[0]
    assert isinstance(plain.encoder, torch.nn.Embedding)


def test_a_command_needs_only_the_code_that_it_runs(custom):
    assert "Phase" not in run_deepssc("resume", custom[0]).stdout
    output = run_deepssc(
        "send", custom[0], "bax", "--scheme=gru", "--load", EXAMPLES / "gru.py"
    ).stdout
    assert "not given with --load: louder" in output


@pytest.fixture
def brought(minimal_scenario, text_file, tmp_path):
    """A scenario whose system comes with weights, and with a vocabulary in DeepSC's form."""
    words = [
        "<PAD>",
        "<START>",
        "<END>",
        "<UNK>",
        *sorted(set(re.findall(r"\w+", text_file.read_text()))),
    ]
    (tmp_path / "vocab.json").write_text(
        json.dumps({"token_to_idx": {w: n for n, w in enumerate(words)}})
    )
    torch.manual_seed(0)
    points = torch.nn.functional.normalize(torch.randn(len(words), 12)) * 12**0.5
    torch.save({"table.weight": points, "points": points}, tmp_path / "model.pth")
    (tmp_path / "brought.py").write_text(BROUGHT)
    (tmp_path / "a.toml").write_text(
        f'extends = "{minimal_scenario}"\nschemes = ["mine"]\n'
        'eves.eve.attacks = ["stolen", "bayes"]\n'
        '[systems.mine]\nkind = "brought.py:Brought"\n'
        'weights = "model.pth"\nvocabulary = "vocab.json"\n'
    )
    return tmp_path


def test_brought_weights_are_scaled_to_the_power_limit_and_kept(brought, finished):
    output = run_deepssc("run", "a.toml", "--out=run", cwd=brought).stdout
    assert "mine's encoder is 3.0 dB over the power limit" in " ".join(output.split())
    assert "Phase I" not in output
    actual = read_results(brought / "run")["mine", "bob", 18]
    reference = read_results(finished[0])["no-phase2", "bob", 18]
    assert actual["bleu1"] > 0.95
    bayes, stolen = (
        read_results(brought / "run")["mine", name, 18]["bleu1"] for name in ("bayes", "stolen")
    )
    assert bayes >= stolen > 0.6
    assert actual["power_dbm"] == pytest.approx(reference["power_dbm"], abs=0.01)
    (brought / "model.pth").unlink()
    (brought / "vocab.json").unlink()
    scheme = api.open_run(brought / "run", [brought / "brought.py"]).scheme()
    assert scheme.text(scheme.symbols("Bax, zuz and bez")) == "bax zuz <unk> bez"


def test_a_users_attack_gets_the_scale_of_imported_weights(brought):
    (brought / "eve.py").write_text(
        """
from deepssc.nodes.attacks import Attack

class Published(Attack):
    knows = ("decoder", "encoder")

    def decode(self, heard):
        tokens = self.decoder.module(heard, heard.sinr.new_zeros(len(heard.sinr), heard.length))
        tokens = tokens.argmax(2)
        assert abs(self.encoder(tokens).abs().square().mean() - 2) < 0.01
        energy = heard.equalised.abs().square().mean(1)[heard.sinr.argmax()]
        assert heard.sinr.max() < 1e4 or abs(energy - 2) < 0.1, energy
        return tokens
"""
    )
    changes = {
        "attacks.published.kind": "eve.py:Published",
        "eves.eve.attacks": ["stolen", "published"],
        "evaluation.snr_db": [60],
    }
    run_deepssc("run", "a.toml", "--out=run", *format_settings(changes), cwd=brought)
    rows = read_results(brought / "run")
    assert rows["mine", "published", 60]["bleu1"] == rows["mine", "stolen", 60]["bleu1"] > 0.99


def test_masked_symbols_are_reported(brought):
    masked = BROUGHT.replace("value=1))", "value=1)) * (torch.arange(12) < 6)")
    (brought / "brought.py").write_text(masked)
    output = run_deepssc("run", "a.toml", "--out=run", cwd=brought).stdout
    assert "50% of mine's symbols are zero" in " ".join(output.split())
    row = read_results(brought / "run")["mine", "bob", 18]
    assert row["symbols_per_word"] == pytest.approx(row["uses_per_word"] / 2)


def test_an_encoder_trained_here_is_held_to_the_limit_too(brought, finished):
    (brought / "a.toml").write_text(
        (brought / "a.toml").read_text().replace('weights = "model.pth"', "")
    )
    assert (
        "dB over the power limit" in run_deepssc("run", "a.toml", "--out=run", cwd=brought).stdout
    )
    limit = read_results(finished[0])["no-phase2", "bob", 18]["power_dbm"]
    assert read_results(brought / "run")["mine", "bob", 18]["power_dbm"] == pytest.approx(
        limit, abs=0.01
    )


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (
            {"table.weight": torch.ones(3), "pionts": torch.ones(1)},
            r"missing: points; left over: pionts; of another shape: table\.weight",
        ),
        (torch.nn.Linear(1, 1), "is not a state dict"),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_key(brought, state, message):
    torch.save(state, brought / "model.pth")
    assert re.search(
        message, run_deepssc("run", "a.toml", "--out=run", cwd=brought, status=2).stderr
    )
    assert not (brought / "run").exists()


def test_check_rehearses_the_classes_and_names_the_line(brought):
    state = torch.load(brought / "model.pth")
    named = {
        "encoder.table.weight": state["table.weight"],
        "decoder.points": state["points"].clone(),
    }
    safetensors.torch.save_file(named, brought / "model.safetensors")
    weights = "--set=systems.mine.weights=model.safetensors"
    assert (
        "its classes ran" in run_deepssc("check", "a.toml", "--load", weights, cwd=brought).stdout
    )
    (brought / "brought.py").write_text(BROUGHT.replace("heard.equalised", "heard.equalized"))
    run_deepssc("check", "a.toml", cwd=brought)
    error = run_deepssc("check", "a.toml", "--load", cwd=brought, status=2).stderr
    assert "brought.py, line 20: AttributeError" in error


def test_editing_replacing_and_removing_attacks(finished, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    before = read_results(finished[0])
    (tmp_path / "mine.py").write_text(ATTACKS)

    def attack(*arguments, status=0):
        return run_deepssc("attack", run, *arguments, cwd=tmp_path, status=status)

    def get_bleu(name):
        return read_results(run)["deepssc", name, 18]["bleu1"]

    error = attack("--with", "mine.py:Wrapper", status=1).stderr
    assert re.search(r"missing: inner\.embedding.*left over: embedding", error)
    error = attack("--with", "mine.py:Greedy", status=1).stderr
    assert "mine.py, line 24: AttributeError: 'Greedy' object has no attribute 'decoder'" in error
    assert not read_events(run, "fault")
    attack("--with", "mine.py:Scaled")
    assert get_bleu("scaled") == get_bleu("stolen")
    (tmp_path / "mine.py").write_text(ATTACKS.replace("GAIN = 1.0", "GAIN = -1.0"))
    assert "kept in" in attack("--with", "mine.py:Scaled").stdout
    assert get_bleu("scaled") < 0.2
    assert (
        "add --replace"
        in attack("--with=retrained", "--set=attacks.retrained.steps=2", status=2).stderr
    )
    attack("--with=retrained", "--set=attacks.retrained.steps=2", "--replace")
    assert (
        load_arrays(run / "checkpoints/deepssc.attack.eve.retrained.safetensors")["progress/steps"]
        == 2
    )
    assert get_bleu("retrained") != before["deepssc", "retrained", 18]["bleu1"]
    attack("--remove", "scaled")
    assert read_results(run).keys() == before.keys()
    assert all(read_results(run)[key] == row for key, row in before.items() if key[1] == "bob")


def test_a_digest_follows_what_a_class_uses_and_nothing_else(tmp_path):
    def compute_digest(text, helper="X = 1"):
        (tmp_path / "a.py").write_text(text)
        (tmp_path / "helper.py").write_text(helper)
        return compute_code_digest(tmp_path / "a.py", "A")

    base = "from helper import X\nN = 2\ndef f(): return N * X\nclass A: y = f()\nclass B: z = 1\n"
    same = [base.replace("z = 1", "z = 2"), f"# Note\nimport os\n{base}".replace("\n", "\r\n")]
    assert {compute_digest(text) for text in same} == {compute_digest(base)}
    assert (
        len(
            {
                compute_digest(base),
                compute_digest(base.replace("N = 2", "N = 3")),
                compute_digest(base, "X = 2"),
            }
        )
        == 3
    )
