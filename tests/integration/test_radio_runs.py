"""Recordings, the bridge and users' channels, through the real processes."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import sigmf
import zmq
from scipy.signal import resample

from deepssc.channel.bridge import Bridge
from deepssc.launch.validation.scenario_check import check_scenario
from deepssc.nodes.modalities.text.data.corpus import Corpus
from deepssc.nodes.modalities.text.tokens.tokenizer import Lexicon
from deepssc.shared.errors import InputError, RunError
from deepssc.shared.radio.bursts import Burst
from deepssc.shared.runs.directory import RunDirectory
from deepssc.shared.scenario.config import BridgeConfig
from deepssc.shared.scenario.loading import dump_toml, load_scenario
from deepssc.shared.wire.bundles import find_free_port
from harness import EXAMPLES, format_settings, read_results, run_deepssc


def test_a_realistic_radio_is_charged_for_and_recorded(minimal_scenario, tmp_path):
    changes = {
        "schemes": ["no-phase2", "keyed", "huffman-ldpc+scheduled"],
        "channel": {"fading": "tdl-a", "csi": "pilots", "speed_m_s": 20},
        "model.constellation": "qam16",
        "eves.eve": {"antennas": 2, "csi": "pilots", "attacks": ["bayes", "candidates"]},
        "conditions.flat": {"channel": {"fading": "rayleigh", "csi": "perfect"}},
        "conditions.flat.eves.eve.csi": "perfect",
    }
    (tmp_path / "radio.toml").write_text(dump_toml(load_scenario(minimal_scenario, changes)))
    run_deepssc("run", tmp_path / "radio.toml", "--out", run := tmp_path / "run", "--record")
    rows = read_results(run)
    flat = read_results(run, "flat")
    cost = [item["no-phase2", "bob", 18]["uses_per_word"] for item in (rows, flat)]
    corpus = Corpus(run / "corpus", RunDirectory(run).read_scenario().corpus)
    buckets = corpus.tokenizer.build_frames(Lexicon.index_sentences(corpus.held_out["test"]))
    lengths = np.repeat(list(buckets), [len(bucket.rows) for bucket in buckets.values()])
    ofdm_symbols = np.ceil(np.floor(8 * lengths / 0.9) / 64)
    assert cost[0] / cost[1] == pytest.approx(84 * ofdm_symbols.sum() / (8 * lengths.sum()))
    assert flat["no-phase2", "bob", 18]["papr_db"] < 3 < rows["no-phase2", "bob", 18]["papr_db"]
    for scheme in changes["schemes"]:
        assert rows[scheme, "bob", 18]["bleu1"] > 0.7
    assert rows["no-phase2", "bayes", 18]["bleu1"] > 0.9
    assert rows["keyed", "bayes", 18]["bleu1"] < rows["keyed", "blind", 18]["bleu1"] + 0.05
    files = list(run.glob("recordings/*.sigmf-meta"))
    assert len(files) == 18
    for file in files:
        recording = sigmf.fromfile(str(file))
        recording.validate()
        assert len(recording.get_annotations()) == 16
    sent, heard = (
        sigmf.fromfile(str(run / f"recordings/no-phase2.condition1.{role}.sigmf-meta"))
        for role in ("alice", "eve")
    )
    assert heard.read_samples().shape == (len(sent.read_samples()), 2)
    assert len(np.unique(sent.read_samples().round(3))) == 16
    enciphered = sigmf.fromfile(str(run / "recordings/keyed.condition1.alice.sigmf-meta"))
    assert len(np.unique(enciphered.read_samples().round(3))) == 16


def test_a_users_channel_scores_without_an_adjoint_and_has_no_bound(
    finished, minimal_scenario, tmp_path
):
    clipping = f"--set=channel.fading={EXAMPLES}/channels.py:Clipping"
    refusal = run_deepssc("run", minimal_scenario, "--out", tmp_path / "no", clipping, status=2)
    assert "no adjoint()" in refusal.stderr
    run = shutil.copytree(finished[0], tmp_path / "run")
    output = run_deepssc("evaluate", run, clipping, "--name=clipped").stdout
    assert "upper bound on the leak does not apply" in " ".join(output.split())
    row, before = (read_results(run, c)["no-phase2", "stolen", 18] for c in ("clipped", "default"))
    assert row["leak_bound_bits"] is None
    assert 0.3 < row["bleu1"] != before["bleu1"]
    assert "--load" in run_deepssc("evaluate", run, status=2).stderr


def test_the_keys_proof_holds_in_motion_and_lapses_if_eve_is_not_as_assumed(
    minimal_scenario, tmp_path
):
    changes = {
        "schemes": ["wiretap"],
        "evaluation.snr_db": [18],
        "conditions.moving.channel.csi": "pilots",
        "conditions.moving.channel.speed_m_s": 3,
        "conditions.moving.eves.eve.coherence_blocks": 1,
        "conditions.spoofed.eves.eve.spoofing_db": -20,
        "conditions.correlated.eves.eve.correlation": 0.1,
    }
    run_deepssc("run", minimal_scenario, "--out", tmp_path, *format_settings(changes))
    for condition in ("default", "moving", "spoofed", "correlated"):
        rows = read_results(tmp_path, condition)
        holds = condition in ("default", "moving")
        assert rows["wiretap", "bob", 18]["bleu1"] == 1
        eve = rows["wiretap", "stolen", 18]
        assert eve["guarantee"] == ("information-theoretic" if holds else "lapsed")
        assert (eve["failure_probability"] is not None) == holds


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"schemes": ["wiretap"], "channel.fading": "tdl-a"}, "Eve's fading to be flat"),
        ({"channel.fading": "tdl-a", "channel.cyclic_prefix": 4}, "at least 20"),
        ({"channel.fading": "tdl-a", "channel.delay_spread_s": 1e-6}, "raise channel.subc"),
        ({"channel.speed_m_s": 300, "channel.bandwidth_hz": 1e3}, "within one symbol"),
        ({"eves.eve.csi": "pilots"}, "sends pilots only"),
        ({"bridge": {}, "schemes": ["power-control"]}, "only one way"),
        ({"bridge.snr_db": 10}, "above bridge.snr_db"),
        ({"conditions.x.channel.fading": "tdl-f"}, "did you mean 'tdl-"),
    ],
)
def test_what_cannot_be_modelled_is_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        check_scenario(load_scenario("smoke", changes))


@pytest.mark.parametrize("seed", range(8))
def test_a_burst_is_recovered_under_any_delay_offset_and_phase(seed):
    rng = np.random.default_rng(seed)
    frames = np.exp(2j * np.pi * rng.random((12, 150)))
    burst = Burst(str(seed), frames)
    snr = rng.choice([4, 100])
    stream = np.pad(burst.samples, 3000)
    ramp = np.exp(-2j * np.pi * np.fft.fftfreq(len(stream)) * rng.uniform(0, 900))
    turns = rng.uniform(-0.01, 0.01) * np.arange(len(stream)) + rng.random()
    noise = rng.normal(size=(len(stream), 2)) @ [1, 1j] / (8 * snr) ** 0.5
    stream = 0.01 * (np.fft.ifft(np.fft.fft(stream) * ramp) * np.exp(2j * np.pi * turns) + noise)
    assert Burst("another", frames).find_start(stream) is None
    heard, gains, variance = burst.recover_frames(
        stream[burst.find_start(stream) :][: len(burst.samples)]
    )
    assert np.mean(abs(heard / gains[:, None] - frames) ** 2) * snr == pytest.approx(1, abs=0.15)
    assert np.mean(gains**2) / variance == pytest.approx(snr, rel=0.25)


@pytest.mark.parametrize("snr_db", [6, 24])
@pytest.mark.parametrize(
    ("clock_ppm", "transmit_dc", "receive_dc"),
    [(20, 0, 0), (-100, 0, 0), (0, 0.05, 0), (0, 0, 0.05j)],
)
def test_clock_and_dc_offsets_cost_no_snr(snr_db, clock_ppm, transmit_dc, receive_dc):
    rng = np.random.default_rng(0)
    amplitude = 10 ** ((snr_db - 24) / 20)
    frames = amplitude * rng.normal(size=(22, 150, 2)) @ [1, 1j] / 2**0.5
    burst = Burst("offsets", frames)
    assert abs(burst.samples).max() <= 1
    oversampled = resample(
        np.pad(burst.samples, 500) + transmit_dc, 64 * (len(burst.samples) + 1000)
    )
    times = np.arange(len(burst.samples) + 900)
    stream = np.interp(
        64 * times * (1 + 1e-6 * clock_ppm) + 21, range(len(oversampled)), oversampled
    )
    noise = rng.normal(size=(len(stream), 2)) @ [1, 1j] * 0.5 * 10 ** (-24 / 20) / 2**0.5
    stream = stream * np.exp(0.006j * np.pi * times) + noise + receive_dc
    heard, gains, variance = burst.recover_frames(
        stream[burst.find_start(stream) :][: len(burst.samples)]
    )
    actual = amplitude**2 / np.mean(abs(heard / gains[:, None] - frames) ** 2)
    reported = amplitude**2 * np.mean(gains**2) / variance
    assert 10 * np.log10([actual, reported]) == pytest.approx(snr_db, abs=0.45)


def test_a_burst_with_an_extreme_peak_stays_within_full_scale():
    assert abs(Burst("peak", 12 * np.eye(1, 144)).samples).max() == pytest.approx(1)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda data: b"", "returned no samples"),
        (lambda data: bytes(len(data)), "no preamble"),
        (lambda data: data[:24_000], "stopped in the middle"),
        (lambda data: data[:13], "with no tags"),
    ],
)
def test_a_flowgraph_that_fails_is_named(answer, reason):
    with (
        zmq.Context() as context,
        context.socket(zmq.PULL) as source,
        context.socket(zmq.PUSH) as sink,
    ):
        sink.linger = 0
        answered = []
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        config = BridgeConfig(send_port=find_free_port(), receive_port=port, timeout_s=2.0)
        source.connect(f"tcp://127.0.0.1:{config.send_port}")

        def run_flowgraph():
            if not answered and source.poll(100) and any(data := source.recv()):
                answered.append(answer(data))
                if answered[0]:
                    sink.send(answered[0])

        bridge = Bridge(config, SimpleNamespace(mark_busy=run_flowgraph))
        with pytest.raises(RunError, match=reason):
            bridge.transmit_frames(np.ones((4, 200), np.complex64), np.full(4, 18.0))


@contextmanager
def simulate_gnu_radio(*options):
    for python in filter(shutil.which, (sys.executable, "python3", "/usr/bin/python3")):
        if not subprocess.run([python, "-c", "import gnuradio"], capture_output=True).returncode:
            break
    else:
        pytest.skip("GNU Radio is not installed")
    with subprocess.Popen([python, EXAMPLES / "flowgraph.py", *options]) as process:
        try:
            yield
        finally:
            process.kill()


def test_bob_reads_through_a_gnu_radio_flowgraph(finished, tmp_path):
    out = find_free_port()
    back = find_free_port()
    bridge = format_settings({"bridge.send_port": out, "bridge.receive_port": back})
    with simulate_gnu_radio(f"--send-port={out}", f"--receive-port={back}"):
        run = shutil.copytree(finished[0], tmp_path / "run")
        sent = run_deepssc("send", run, "bax baz bex bez", "--scheme=no-phase2", *bridge).stdout
        scored = run_deepssc("evaluate", run, "--name=sdr", *bridge).stdout
    assert ["bob", "bax", "baz", "bex", "bez"] in map(str.split, sent.splitlines())
    assert "full scale" not in sent + scored
    bob = [read_results(run, "sdr")["no-phase2", "bob", snr_db]["bleu1"] for snr_db in (0, 18)]
    assert 0.5 < bob[0] < 0.98 < bob[1]
