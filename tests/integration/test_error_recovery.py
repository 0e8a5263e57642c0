"""What would otherwise end in a traceback, a long wait or a false claim."""

import os
import shutil

import pytest

from deepssc.launch.report.findings import load_scored_rows
from deepssc.launch.runs.repairs import repair_run
from deepssc.launch.validation.ineffective_settings import list_ineffective_settings
from deepssc.launch.validation.scenario_check import check_scenario
from deepssc.nodes.coordinator.verdict.decision import compute_verdicts
from deepssc.nodes.modalities.base import DataSource
from deepssc.nodes.modalities.text.modality import TextModality
from deepssc.shared.errors import InputError
from deepssc.shared.runs.directory import RunDirectory
from deepssc.shared.scenario.loading import list_shipped_scenarios, load_scenario
from harness import format_settings, run_deepssc

CODED = {"schemes": ["huffman-ldpc"]}
LONG = {"corpus.frame": "fixed", "corpus.frame_tokens": 200, "model.width": 512}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"model.shortlist": 16, "eves.eve.attacks": ["scratch"], "attacks.scratch.width": 16},
            "width 16 cannot be built",
        ),
        (
            {
                "model.layers": 24,
                "model.width": 1024,
                "training.batch": 4096,
                "corpus.max_words": 100,
            },
            r"would need about [\d,]+ GB of memory",
        ),
        ({"systems.transformer.symbols_per_token": 32}, "is a Transformer.*at most width/4"),
        (
            CODED
            | {"model.symbols_per_token": 1, "corpus.source": "sotu", "corpus.vocabulary": 2048},
            "does not fit in",
        ),
    ],
)
def test_a_run_that_cannot_finish_is_refused_beforehand(minimal_scenario, changes, message):
    with pytest.raises(InputError, match=message):
        check_scenario(load_scenario(minimal_scenario, changes))


@pytest.mark.parametrize("key", ["model", "systems.huffman-ldpc"])
def test_a_classical_system_accepts_any_bandwidth(minimal_scenario, key):
    changes = CODED | LONG | {f"{key}.symbols_per_token": 128, "model.codebook": True}
    assert check_scenario(load_scenario(minimal_scenario, changes)) == []


@pytest.mark.parametrize(
    ("changes", "notes"),
    [
        ({"channel.sounding_error": 0.02}, ["channel.sounding_error"]),
        ({"channel.sounding_error": 0.02, "schemes": ["power-control"]}, []),
        ({"eves.eve.angle_deg": 5, "schemes": ["artificial-noise"]}, ["eves.eve.angle_deg"]),
        ({"bob.angle_deg": 5, "channel.fading": "rician"}, ["bob.angle_deg"]),
        ({"bob.angle_deg": 5, "channel.fading": "rician", "schemes": ["artificial-noise"]}, []),
        ({"conditions.odd.channel.rician_k_db": 1}, ["channel.rician_k_db"]),
        ({"sweep.channel.carrier_hz": [1e9, 28e9]}, ["channel.carrier_hz"]),
        ({"defences.scheduled.duty_cycle": 0.5}, ["defences.scheduled.duty_cycle"]),
    ],
)
def test_settings_with_no_effect_are_named(changes, notes):
    assert [
        note.split()[0] for note in list_ineffective_settings(load_scenario("smoke", changes))
    ] == notes


def test_no_shipped_scenario_has_an_idle_setting():
    assert not [
        note
        for name in list_shipped_scenarios()
        for note in list_ineffective_settings(load_scenario(name))
    ]


def test_a_half_made_directory_a_long_tmpdir_and_an_idle_setting(
    minimal_scenario, finished, tmp_path
):
    out = tmp_path / "run"
    deep = tmp_path / ("deep" * 40)
    deep.mkdir()
    (out / "logs").mkdir(parents=True)
    shutil.copytree(finished[0] / "corpus", out / "corpus")
    os.truncate(out / "corpus/held-out.json", 9)
    assert "repeat the `deepssc run` command" in run_deepssc("resume", out, status=2).stderr
    (out / "corpus/mine.txt").touch()
    assert "already exists" in run_deepssc("run", minimal_scenario, "--out", out, status=2).stderr
    (out / "corpus/mine.txt").unlink()
    keys = format_settings({"schemes": ["no-phase2"], "channel.sounding_error": 0.3})
    output = run_deepssc(
        "run", minimal_scenario, "--out", out, *keys, env=os.environ | {"TMPDIR": str(deep)}
    ).stdout
    for text in (output, (out / "report.html").read_text()):
        assert "channel.sounding_error has no effect" in text


@pytest.mark.parametrize("name", ["tokenizer.model", "training.safetensors", "held-out.json"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_truncated_corpus_file_is_named_and_restored(finished, tmp_path, name, share):
    run = RunDirectory(shutil.copytree(finished[0], tmp_path / "run"))
    path = run.get_corpus_path() / name
    scenario = run.read_scenario()
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(InputError, match=f"{name} is damaged; `deepssc resume` restores it"):
        TextModality().load_dataset(DataSource(scenario.corpus, run.get_corpus_path()))
    repair_run(run, scenario)
    assert path.read_bytes() == (finished[0] / "corpus" / name).read_bytes()


def test_a_truncated_table_is_named_and_restored(finished, tmp_path):
    run = RunDirectory(shutil.copytree(finished[0], tmp_path / "run"))
    whole = run.results.read_bytes()
    for size in (0, 30, len(whole) // 2, whole.rindex(b"\n", 0, -1) + 1, len(whole) - 5):
        run.results.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"results\.csv .*`deepssc resume` restores it"):
            load_scored_rows(run, compute_verdicts(run))
    run_deepssc("resume", run.path)
    assert run.results.read_bytes() == whole


def test_send_and_corpus_with_odd_bytes_and_an_ascii_locale(finished, tmp_path):
    assert "not UTF-8" in run_deepssc("send", finished[0], os.fsdecode(b"caf\xe9"), status=2).stderr
    (tmp_path / "a.txt").write_text("The café opens at nine.", "utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"the caf\xe9 opens" in run_deepssc("corpus", tmp_path, env=plain).stdout
    assert r"cannot carry: c f \xe9" in run_deepssc("send", finished[0], "café", env=plain).stdout


def test_host_names_may_have_underscores(tmp_path):
    run_deepssc("cluster", "init", tmp_path / "a", "--coordinator=gpu_box.lab")
    error = run_deepssc("cluster", "init", tmp_path / "b", "--channel=a..b", status=2).stderr
    assert "channel.host: 'a..b' is neither a host name" in error
