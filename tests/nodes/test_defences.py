"""Defences and attackers on the air, through real processes, against theory."""

import math

import numpy as np
import pytest
import torch

from deepssc.nodes.coordinator.jobs.decoding import build_decoding_job
from deepssc.nodes.coordinator.jobs.transmission import Transmission
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.planning.stages import Trial
from deepssc.nodes.radio.combining import combine_antennas
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.wire.messages import Frame, Reception
from harness import read_received, start_recording_nodes

BLOCKS = 4000
SNR = 10**1.8
EVE_SNR = 10**1.8 / 9
EVES = {
    "eves.eve": {},
    "eves.two": {"antennas": 2},
    "eves.pool": {"colluders": [{"distance_m": 1000}]},
}


@pytest.fixture(scope="module")
def send(minimal_scenario, tmp_path_factory):
    """Sends a batch at 18 dB. Gives Alice's frame, the receptions and the channel's report."""
    with start_recording_nodes(
        load_scenario(minimal_scenario, EVES), tmp_path_factory.mktemp("air") / "run"
    ) as session:

        def send(scheme, **changes):
            quick = {"schemes": [scheme], "phase1.steps": 0, "tuning.steps": 0}
            stages = build_plan(load_scenario(minimal_scenario, EVES | quick | changes))
            trial = next(stage for stage in stages if isinstance(stage, Trial))
            roles = list(trial.setting.sites)
            bob = trial.receivers["bob"]
            receivers = {role: type(bob)(role, bob.network) for role in roles}
            session.load_receivers(trial.setting, trial.transmitters, receivers)
            tokens = np.random.default_rng(0).integers(2, 100, (BLOCKS, 4), np.uint16)
            batch = Transmission(trial.setting, (scheme,), tokens, np.full(BLOCKS, 18.0))
            report = session.workers.run_job(*build_decoding_job(batch, receivers, None, None)[1])[
                "channel"
            ]

            def get_latest(role, kind):
                return [e.message for e in read_received(session, role) if type(e.message) is kind][
                    -1
                ]

            return (
                get_latest("channel", Frame),
                {r: get_latest(r, Reception) for r in roles},
                report,
            )

        yield send


def extract_symbols(frame):
    """Return the symbols by projection, since artificial noise is orthogonal to the beam."""
    power = (abs(frame.beam) ** 2).sum(2)
    return (frame.beam.conj().mT * frame.signal).sum(1) / power


def measure_sinr(frame, reception):
    heard = combine_antennas(
        *map(torch.tensor, (reception.signal, reception.gain, reception.covariance))
    )
    sinr = heard.sinr.numpy()[:, None]
    error = heard.symbols.numpy() * (1 + sinr) / sinr - extract_symbols(frame)
    return sinr[:, 0], (abs(error) ** 2 * sinr).mean()


def test_artificial_noise_is_nulled_at_bob_and_within_the_power_limit(send):
    frame, heard, report = send("artificial-noise")
    residue = heard["bob"].signal[:, 0] - heard["bob"].gain[:, 0] * extract_symbols(frame)
    assert np.mean(abs(residue) ** 2) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(heard["bob"].covariance, 1, atol=1e-4)
    assert np.median(report["bob/sinr"]) == pytest.approx(10**0.6, rel=1e-3)
    assert (abs(frame.signal) ** 2).sum(1).mean() == pytest.approx(1, abs=0.005)
    declared = (abs(frame.beam[:, 0]) ** 2).sum(1) + np.trace(
        frame.noise[:, 0], axis1=1, axis2=2
    ).real
    np.testing.assert_allclose(declared, 1, atol=1e-5)


def test_sounding_error_lets_noise_reach_bob(send):
    frame, heard, _ = send("artificial-noise", **{"channel.sounding_error": 0.1})
    spare = np.trace(frame.noise[:, 0], axis1=1, axis2=2).real.mean()
    assert heard["bob"].covariance.real.mean() == pytest.approx(1 + 0.1 * SNR * spare, rel=0.03)


def test_eves_sinr_under_artificial_noise(send):
    frame, heard, report = send("artificial-noise")
    for role in ("eve", "two", "pool"):
        sinr, error_times_sinr = measure_sinr(frame, heard[role])
        assert error_times_sinr == pytest.approx(1, abs=0.01)
        np.testing.assert_allclose(sinr, report[f"{role}/sinr"], rtol=1e-4)
    # One antenna: an exponential signal over a Gamma(3) interference.
    power = (abs(frame.beam[:, 0]) ** 2).sum(1)
    for level in (0.005, 0.02, 0.08):
        tail = np.exp(-level / (power * EVE_SNR)) * (1 + level * (1 - power) / (3 * power)) ** -3
        assert np.mean(report["eve/sinr"] > level) == pytest.approx(tail.mean(), abs=0.025)


def test_antennas_and_colluders_add_their_snrs(send):
    _, _, report = send("no-phase2")
    assert report["two/sinr"].mean() == pytest.approx(2 * EVE_SNR, rel=0.04)
    assert report["pool/sinr"].mean() == pytest.approx(EVE_SNR + SNR, rel=0.04)


def test_power_control_gives_bob_his_target_and_no_more(send):
    frame, _, report = send("power-control")
    target = 10**0.55
    assert (abs(frame.signal) ** 2).sum(1).mean(1).max() <= 1 + 1e-5
    assert report["bob/sinr"].max() == pytest.approx(target, rel=1e-4)
    outage = 1 - math.exp(-target / SNR)
    assert np.mean(report["bob/sinr"] < 0.999 * target) == pytest.approx(outage, abs=0.012)


@pytest.mark.parametrize("duty_cycle", [0.1, 0.5])
def test_scheduling_sends_in_bobs_best_blocks(send, duty_cycle):
    frame, _, report = send("scheduled", **{"defences.scheduled.duty_cycle": duty_cycle})
    assert 1 / np.mean(1 + report["idle"]) == pytest.approx(duty_cycle, rel=0.05)
    power = abs(frame.beam[:, 0, 0]) ** 2
    assert (report["bob/sinr"] / power / SNR).min() == pytest.approx(
        -math.log(duty_cycle), rel=0.02
    )
    assert (report["eve/sinr"] / power).mean() == pytest.approx(EVE_SNR, rel=0.05)


@pytest.mark.parametrize("angle_deg", [0, 20])
def test_under_line_of_sight_the_beam_is_the_arrays_pattern(send, angle_deg):
    frame, heard, _ = send(
        "artificial-noise", **{"channel.fading": "awgn", "eves.eve.angle_deg": angle_deg}
    )
    phase = math.pi * math.sin(math.radians(angle_deg)) / 2
    pattern = math.sin(4 * phase) ** 2 / (4 * math.sin(phase) ** 2) if angle_deg else 4
    expected = EVE_SNR * pattern * (abs(frame.beam[:, 0]) ** 2).sum(1)
    np.testing.assert_allclose(abs(heard["eve"].gain[:, 0, 0]) ** 2, expected, rtol=1e-3)
