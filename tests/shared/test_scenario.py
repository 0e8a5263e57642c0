import pytest

from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.planning.stages import Phase
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.loading import (
    dump_toml,
    list_shipped_scenarios,
    load_scenario,
    parse_settings,
)


@pytest.mark.parametrize("name", list_shipped_scenarios())
def test_shipped_scenarios_survive_being_written_out(name, tmp_path):
    scenario = load_scenario(name)
    (tmp_path / "a.toml").write_text(dump_toml(scenario))
    assert load_scenario(tmp_path / "a.toml") == scenario


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.widht=64", "model.widht is not a key; did you mean model.width?"),
        ("modle.width=64", "did you mean model.width?"),
        ("batch=64", "did you mean training.batch?"),
        ("eves.eve.distanse_m=5", "did you mean eves.eve.distance_m?"),
        ("attacks.retraind.steps=5", "did you mean attacks.retrained?"),
        (
            "channel.fading=raleigh",
            "channel.fading: 'raleigh' is unknown; did you mean 'rayleigh'?",
        ),
        ("schemes=['deepsc']", "did you mean 'deepssc'?"),
        ("model.heads=7", "model.heads must divide width (128); the nearest is 8"),
        (
            "bob.distance_m=-1",
            "bob.distance_m cannot be -1: it should be greater than or equal to 1",
        ),
        ("training.learning_rate=nan", "training.learning_rate cannot be nan"),
        ("training.batch=true", "training.batch cannot be True"),
        ("training.snr_db=[9,1]", "write [1.0, 9.0]"),
        ("evaluation.snr_db=[1,1]", "lists 1.0 twice"),
        ("eves.bob.distance_m=5", "eves.bob: that name is taken"),
        ("attacks.retrained.kind=wordbag", "did you mean 'word-bag'?"),
        ("attacks.retrained.layers=2", 'attacks.retrained.start must be "fresh"'),
        ("defences.artificial-noise.antennas=1", "antennas must be at least 2"),
        ("jammer.powr_db=1", "did you mean jammer.power_db?"),
        ("schemes=['hardened']", "needs a [jammer] table"),
        ("schemes=['scheduled+power-control']", "one training and one defence"),
        ("schemes=['uncapped']", "does not train against Eve"),
        ("evaluation.split=benchmark", "needs a corpus.benchmark_source"),
        ("evaluation.attacks=['frozn']", "did you mean 'frozen'?"),
        ("model=3", "model is a table"),
        ("seed", "--set takes KEY=VALUE"),
    ],
)
def test_invalid_values_name_the_key_and_the_fix(setting, message):
    with pytest.raises(InputError) as refusal:
        load_scenario("quickstart", parse_settings([setting]))
    assert message in str(refusal.value)


def test_scheduling_needs_fading():
    with pytest.raises(InputError, match="waits for good fading blocks"):
        load_scenario("defences", {"channel.fading": "awgn"})


def test_a_file_extends_another_and_its_paths_are_its_own(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/a.toml").write_text('extends = "smoke"\nseed = 3\ncorpus.source = "my.txt"')
    saved = '\ufeffextends = "base/a.toml"\r\n\r\n[channel]\r\nfading = "Rician"\r\n'
    (tmp_path / "b.toml").write_bytes(saved.encode())
    scenario = load_scenario(tmp_path / "b.toml", {"model.heads": 4})
    assert (scenario.seed, scenario.model.width, scenario.model.heads) == (3, 32, 4)
    assert scenario.channel.fading == "rician"
    assert scenario.corpus.source == str(tmp_path / "base/my.txt")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'extends = "a.toml"', "extends itself"),
        (b"seed = = 1", "not valid TOML"),
        ("seed = 1".encode("utf-16"), "save it again as UTF-8"),
        (b"#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=["cycle", "syntax", "utf-16", "huge"],
)
def test_unusable_files(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path / "a.toml")


def test_uncapped_changes_only_the_cap():
    named, keyed = (
        [stage for stage in build_plan(load_scenario("smoke", changes)) if isinstance(stage, Phase)]
        for changes in (
            {"schemes": ["deepssc+uncapped"]},
            {"schemes": ["deepssc"], "phase2.cap": 0},
        )
    )
    assert [phase.participants["eve"].cap for phase in named if phase.kind == "phase2"] == [0]
    assert [phase.identity for phase in named] == [phase.identity for phase in keyed]


def test_an_option_is_a_path_only_if_it_says_so(tmp_path):
    (tmp_path / "a.toml").write_text('attacks.llm.options = { model = "./gpt", source = "a/b" }')
    options = load_scenario(tmp_path / "a.toml").attacks["llm"].options
    assert options == {"model": str(tmp_path / "gpt"), "source": "a/b"}
