"""Images and attributes, from files to verdicts, pictures and commands."""

import json
import random
import shutil

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

from deepssc.launch import api
from deepssc.launch.dashboard.screen import render_dashboard
from deepssc.launch.dashboard.state import RunState
from deepssc.launch.report.pictures import iter_picture_grids
from deepssc.nodes.coordinator.execution.evaluator import find_unscored_receivers
from deepssc.nodes.coordinator.verdict.evidence import load_evidence
from deepssc.shared.runs.directory import RunDirectory
from deepssc.shared.runs.events import EventReader
from harness import FIXTURES, format_settings, get_verdicts, run_deepssc

PLUGIN = FIXTURES / "image_systems.py"


def index_rows(run):
    rows = api.read_results(run)
    return {(row["scheme"], row["receiver"]): row for row in rows if row["snr_db"] == 24}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """Smooth images of mixed, odd sizes, whose class is the strongest colour."""
    directory = tmp_path_factory.mktemp("images")
    rng = np.random.default_rng(0)
    for index in range(400):
        coarse = rng.uniform(40, 150, (2, 2, 3))
        coarse[..., 2 * (index % 2)] += 70
        path = directory / "data" / ("red", "blue")[index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        size = [(16, 16), (13, 21)][index // 2 % 2]
        Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR).save(path)
    (directory / "small.toml").write_text(
        """
        modality = "image"
        images = { source = "data", tile_size = 8 }
        compute = { device = "cpu", precision = "fp32", threads = 1 }
        systems.deep-jscc.options = { width = 8, encoder_blocks = 1, decoder_blocks = 1 }
        phase1.steps = 10
        transfer.steps = 2
        evaluation.snr_db = [24]
        [attacks]
        retrained.steps = 2
        inversion.steps = 4
        classifier.steps = 40
        """
    )
    return directory / "small.toml"


@pytest.fixture(scope="module")
def audited_images(scenario):
    run = scenario.with_name("run")
    settings = {
        "schemes": ["deep-jscc", "linear-jscc+keyed", "webp-ldpc", "wiretap"],
        "systems.wiretap.options.bits_per_pixel": 6.0,
        "images.bandwidth_ratio": 0.5,
    }
    run_deepssc("run", scenario, "--out", run, *format_settings(settings))
    return run


def test_each_scheme_gets_its_status_and_its_measured_ratio(audited_images):
    statuses = {verdict["scheme"]: verdict["status"] for verdict in api.verdict(audited_images)}
    assert list(statuses.values()) == ["leaks", "proven", "leaks", "proven"]
    rows = index_rows(audited_images)
    for scheme in statuses:
        assert rows[scheme, "bob"]["psnr_db"] > rows[scheme, "blind"]["psnr_db"] + 8
    bob = rows["deep-jscc", "bob"]
    assert bob["sentences"] == 40
    assert bob["pooled_psnr_db"] < bob["psnr_db"] < bob["psnr_db_high"]
    assert bob["ms_ssim"] is None
    # An image of 13 × 21 pixels takes 16 × 24 in whole tiles.
    assert 0.5 < bob["bandwidth_ratio"] < 0.5 * 16 * 24 / (13 * 21)
    assert bob["uses_per_pixel"] == pytest.approx(3 * bob["bandwidth_ratio"], abs=1e-5)
    for attack in ("stolen", "regression", "regression-decoder", "inversion", "gradient-inversion"):
        assert rows["deep-jscc", attack]["psnr_db"] > rows["deep-jscc", "blind"]["psnr_db"] + 6
    assert rows["deep-jscc", "classifier"]["class_accuracy"] > 0.85
    assert rows["deep-jscc", "blind"]["class_accuracy"] == 0.5


def test_a_resumed_run_scores_whole_images_again(audited_images, tmp_path):
    run = RunDirectory(shutil.copytree(audited_images, tmp_path / "run"))
    (evidence,), *_ = load_evidence(run, run.read_scenario())
    evidence.scores["stolen/psnr_db"][0, 7] = np.nan
    evidence.scores.save_arrays()
    assert list(find_unscored_receivers(run, evidence.trial)) == ["stolen"]
    assert api.verdict(run.path)[0]["gaps"]
    (run.get_corpus_path() / "held-out.safetensors").write_bytes(b"")
    run_deepssc("resume", run.path)
    assert run.results.read_bytes() == (audited_images / "results.csv").read_bytes()


def test_pictures_reach_the_report_the_dashboard_and_python(
    audited_images, scenario, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    file = scenario.with_name("data") / "red/2.png"
    result = json.loads(
        run_deepssc("send", audited_images, file, "--scheme=deep-jscc", "--snr=40", "--json").stdout
    )
    assert result["bob"]["psnr_db"] > result["blind"]["psnr_db"] + 8
    assert Image.open(result["picture"]).width > 1000
    run_deepssc("send", audited_images, file, "--out", result["picture"], status=2)

    scheme = api.open_run(audited_images).scheme("deep-jscc")
    symbols = scheme.symbols(file)
    assert symbols.shape == (6, 96)
    Image.fromarray(decoded := scheme.image(symbols, 21, 13, snr_db=40)).save("bob.png")
    scores = json.loads(run_deepssc("score", file, "bob.png", "--json").stdout)
    assert scores == api.score(np.asarray(Image.open(file)), decoded)
    assert scores["psnr_db"] > 30
    assert "is [21, 13] as sent" in run_deepssc("score", file, result["picture"], status=2).stderr

    state = RunState()
    for event in EventReader(audited_images / "events.jsonl").read():
        state.apply_event(event)
    screen = render_dashboard(state, "run", 120, 40)
    assert "▀" * 8 in screen.plain
    assert "thumbnail:" not in screen.plain
    assert screen.get_style_at_offset(Console(), screen.plain.index("▀")).bgcolor

    _, title, rows = next(iter_picture_grids(RunDirectory(audited_images)))
    assert (title, len(rows)) == ("deep-jscc, at 24 dB", 4)
    assert list(rows[0])[:3] == ["Original", "bob", "frozen"]
    expected = api.score(rows[0]["Original"].pixels, rows[0]["bob"].pixels)["psnr_db"]
    assert rows[0]["bob"].caption == f"{expected:.1f} dB"


def test_a_users_weak_keys_fall(scenario, tmp_path):
    settings = {
        "schemes": ["static", "small"],
        "systems.static.kind": f"{PLUGIN}:StaticPhases",
        "systems.small.kind": f"{PLUGIN}:SmallKey",
        "eves.eve.attacks": ["stolen", "regression"],
        "attacks.known-plaintext.steps": 40,
        "evaluation.snr_db": [24, 40],
    }
    run_deepssc("run", scenario, "--out", tmp_path, *format_settings(settings))
    rows = {(r["scheme"], r["receiver"]): r["psnr_db"] for r in api.read_results(tmp_path)}
    verdicts = get_verdicts(tmp_path)
    for scheme, attack, cause in (
        ("static", "known-plaintext", "the key is reused"),
        ("small", "key-search", "the key has about 3 effective bits"),
    ):
        assert rows[scheme, attack] > max(rows[scheme, "stolen"], rows[scheme, "blind"]) + 4
        assert cause in verdicts[scheme, "default"]["causes"]


@pytest.mark.slow
def test_a_goal_is_decoded_and_training_raises_the_adversarys_loss(tmp_path):
    (tmp_path / "a.toml").write_text(
        """
        extends = "private-attribute"
        schemes = ["task+private"]
        images.attributes = ["tone", "texture"]
        systems.task = { kind = "deep-jscc", goal = "texture", options.width = 8 }
        compute.threads = 1
        phase1.steps = 60
        private.steps = 60
        attacks.classifier.steps = 30
        eves.eve.attacks = ["stolen", "classifier"]
        sweep.private.weight = [0, 10]
        """
    )
    run_deepssc("run", tmp_path / "a.toml", "--out", tmp_path / "run")
    frame = api.results_frame(tmp_path / "run").set_index(["receiver", "private.weight"])
    assert frame.texture_accuracy["bob", 0] > 0.58
    assert frame.psnr_db["bob", 0] == frame.psnr_db["blind", 0]
    assert frame.tone_accuracy["classifier", 0] > 0.7
    assert np.isnan(frame.tone_accuracy["stolen", 0])
    assert "infers `" in api.verdict(tmp_path / "run")[0]["evidence"]
    events = list(EventReader(tmp_path / "run/events.jsonl").read())

    def sum_eve_losses(stage):
        progress = [e for e in events if e["event"] == "progress" and e["stage"] == stage]
        step_counts = np.diff([0, *(event["done"] for event in progress)])
        return step_counts @ [event["losses"]["eve"] for event in progress]

    # Both points train on the same batches and noise.
    assert sum_eve_losses("point2.task+private.private") > sum_eve_losses("task+private.private")


def test_padded_words_with_a_rare_attribute_in_the_clear_leak(minimal_scenario, tmp_path):
    rng = random.Random(0)
    words = [a + b for a in "bdklvn" for b in ("ax", "ez", "ix", "oz")]
    lines = ["Text;Is Urgent"]
    for _ in range(4000):
        is_urgent = rng.random() < 0.03
        sentence = [*rng.choices(words, k=5), "secret" if is_urgent else "note"]
        lines.append(f"{' '.join(sentence)};{rng.choice([str.upper, str.title])(str(is_urgent))}")
    (tmp_path / "a.csv").write_text("\r\n".join(lines), "utf-8-sig")
    settings = {
        "schemes": ["flagged", "flagged+keyed"],
        "systems.flagged.kind": f"{FIXTURES}/weak_systems.py:FlaggedPad",
        "corpus.source": str(tmp_path / "a.csv"),
        "corpus.tokens": "word",
        "corpus.attributes": ["Is Urgent"],
        "corpus.test_sentences": 400,
        "attacks.classifier.steps": 100,
        "eves.eve.attacks": ["stolen", "classifier"],
        "evaluation.snr_db": [18],
    }
    run_deepssc("run", minimal_scenario, "--out", tmp_path / "run", *format_settings(settings))
    clear, keyed = api.verdict(tmp_path / "run")
    assert clear["status"] == "leaks"
    assert [result["metric"] for result in clear["attacks"] if result["is_success"]] == [
        "is_urgent_accuracy"
    ]
    assert not any(result["is_success"] for result in keyed["attacks"])
