"""Pilots, motion, multipath, geometry and spoofing, against closed forms and Sionna."""

import numpy as np
import pytest
import torch
from scipy.special import erfc, j0

from air import Air
from deepssc.nodes.defences.artificial_noise import ArtificialNoise
from deepssc.nodes.defences.power_control import PowerControl
from deepssc.nodes.networks.quantiser import quantise_symbols
from deepssc.nodes.radio.estimation import estimate_channel
from deepssc.shared.radio.layout import (
    compute_symbol_period_s,
    fit_layout,
    get_cyclic_prefix,
    get_layout,
)
from deepssc.shared.radio.statistics import get_profile
from deepssc.shared.scenario.config import ChannelConfig, DefenceConfig, JammerConfig
from deepssc.shared.wire.messages import RECORDED

MOVING = {"speed_m_s": 30.0, "bandwidth_hz": 1e4}
DOPPLER_HZ = 30 / 0.299792458
NOISE = ArtificialNoise(DefenceConfig(kind="artificial-noise", antennas=4, target_snr_db=6.0))


def draw_qam(frames, symbols, points=4):
    side = round(points**0.5)
    levels = np.random.default_rng(0).integers(side, size=(frames, symbols, 2)) * 2 - side + 1
    return (levels[..., 0] + 1j * levels[..., 1]) * (1.5 / (points - 1)) ** 0.5


def estimate_gains(snr_db, radio):
    """Return the mean squared error, the estimator's prediction of it, and the pilots."""
    symbols = draw_qam(4000, 144)
    radio = radio | {"csi": "pilots"}
    air = Air(symbols, snr_db, radio)
    layout = fit_layout(air.radio, 144)
    true = Air(draw_qam(4000, layout.size), snr_db, radio | {"csi": "perfect"}).heard["bob"].gain
    signal, covariance = map(torch.tensor, (air.heard["bob"].signal, air.heard["bob"].covariance))
    gain, error = estimate_channel(signal, covariance, layout)
    assert air.heard["bob"].gain is None
    return np.mean(abs(gain.numpy() - true) ** 2), float(error.mean()), len(layout.pilots)


@pytest.mark.parametrize("snr_db", [0, 6, 18])
def test_estimation_error_against_pilot_snr(snr_db):
    measured, _, pilots = estimate_gains(snr_db, {})
    snr = 10 ** (snr_db / 10)
    assert pilots == 15
    # The estimator takes the frame's own power, which can only help the textbook one.
    assert 0.75 < measured / (snr / (1 + pilots * snr)) < 1.05


@pytest.mark.parametrize(
    "radio", [MOVING, MOVING | {"fading": "rician"}, {"fading": "tdl-a"}, {"fading": "tdl-d"}]
)
def test_the_estimator_knows_its_own_error_where_the_fading_varies(radio):
    measured, claimed, _ = estimate_gains(12, radio)
    assert measured == pytest.approx(claimed, rel=0.25)
    assert measured < 1  # The noise's variance, which one pilot alone would leave.


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
def test_pilots_keep_to_their_share(share):
    radio = ChannelConfig(csi="pilots", pilot_share=share)
    for data in range(1, 300):
        layout = fit_layout(radio, data)
        assert len(layout.data_indices) == data
        assert 1 <= len(layout.pilots) <= max(1, share * layout.size + 1e-6)


def test_doppler_autocorrelation_is_j0_and_eve_stands_still():
    air = Air(draw_qam(20_000, 120), 0, MOVING)
    gain = air.heard["bob"].gain[..., 0]
    for start in (0, 40):
        measured = (gain[:, start:] * gain[:, start, None].conj()).mean(0)
        lags_s = np.arange(120 - start) / 1e4
        np.testing.assert_allclose(measured, j0(2 * np.pi * DOPPLER_HZ * lags_s), atol=0.025)
    assert air.heard["eve"].gain.shape[1] == 1


def test_a_sounding_ages_by_j0():
    air = Air(
        draw_qam(20_000, 1), 0, MOVING | {"sounding_age_s": 2e-3}, PowerControl(DefenceConfig())
    )
    now = air.heard["bob"].gain[:, 0, 0] / air.frame.beam[:, 0, 0]
    measured = np.mean(now * air.heard["alice"].gains[:, 0, 0, 0].conj())
    assert measured == pytest.approx(j0(2 * np.pi * DOPPLER_HZ * 2e-3), abs=0.025)


@pytest.mark.parametrize("model", "ABCDE")
def test_the_delay_profile_is_sionnas(model):
    from sionna.phy.channel.tr38901 import TDL

    tdl = TDL(model, 100e-9, 1e9, device="cpu")
    air = Air(draw_qam(10_000, 64), 0, {"fading": f"tdl-{model.lower()}"})
    gain = air.heard["bob"].gain[..., 0]
    carrier = get_layout(air.radio, 64).subcarrier
    offsets_hz = np.fft.fftfreq(64, 1 / 20e6)[carrier]
    phases = np.exp(-2j * np.pi * offsets_hz[:, None] * tdl.delays.numpy())
    expected = phases @ tdl.mean_powers.numpy()
    np.testing.assert_allclose((gain * gain[:, :1].conj()).mean(0), expected, atol=0.035)


@pytest.mark.parametrize("points", [4, 16])
def test_qam_error_rates_over_ofdm(points):
    symbols = draw_qam(20_000, 64, points)
    heard = Air(symbols, 12, {"fading": "tdl-c"}).equalise_reception("bob")
    unit = (1.5 / (points - 1)) ** 0.5
    side = round(points**0.5)
    decided = np.clip(np.floor(heard.equalised.real.numpy() / unit / 2) * 2 + 1, 1 - side, side - 1)
    margin = unit**2 * 10**1.2
    expected = (1 - 1 / side) * (1 - (margin / (1 + margin)) ** 0.5)
    assert np.mean(decided != np.round(symbols.real / unit)) == pytest.approx(expected, rel=0.03)
    given_sinr = (1 - 1 / side) * erfc(unit * heard.sinrs.numpy() ** 0.5).mean()
    assert given_sinr == pytest.approx(expected, rel=0.03)


def test_the_samples_through_a_delay_line_give_the_frequency_response():
    from sionna.phy.ofdm import OFDMDemodulator

    radio = ChannelConfig(fading="tdl-a")
    layout = get_layout(radio, 128)
    symbols = draw_qam(1, 128)[None]
    prefix = get_cyclic_prefix(radio)
    assert prefix == np.ceil(get_profile(radio).delays_s.max() * 20e6) == 20
    taps = np.random.default_rng(0).normal(size=prefix + 1)
    samples = layout.to_baseband(symbols)[0, 0]
    assert len(samples) == layout.uses
    heard = torch.tensor(np.convolve(samples, taps)[: len(samples)], dtype=torch.cfloat)
    grid = np.fft.ifftshift(OFDMDemodulator(64, 0, prefix, device="cpu")(heard).numpy(), -1)
    expected = symbols[0, 0] * np.fft.fft(taps, 64)[layout.subcarrier]
    np.testing.assert_allclose(grid[layout.period, layout.subcarrier], expected, atol=1e-4)


def test_peak_to_average_power():
    assert Air(draw_qam(9, 64), 0, {}).report["papr_db"] == pytest.approx(0, abs=1e-5)
    corner = Air(draw_qam(9, 4096, 16), 0, {}).report["papr_db"].mean()
    assert corner == pytest.approx(10 * np.log10(1.8), abs=0.05)
    in_phase = Air(np.ones((1, 64)), 0, {"fading": "tdl-a"}).report["papr_db"]
    assert in_phase == pytest.approx(10 * np.log10(64), abs=1e-4)


def test_artificial_noise_is_nulled_on_every_subcarrier():
    air = Air(draw_qam(500, 100), 18, {"fading": "tdl-b"}, NOISE)
    np.testing.assert_allclose(air.heard["bob"].covariance, 1, atol=1e-3)
    assert (abs(air.frame.signal) ** 2).sum(1).mean() == pytest.approx(1, abs=0.02)
    for role in ("bob", "eve"):
        heard = air.equalise_reception(role)
        error = (heard.equalised - torch.tensor(draw_qam(500, 100))).abs().square() * heard.sinrs
        assert float(error.mean()) == pytest.approx(1, abs=0.03)
        capacity = heard.sinrs.log1p().mean(1)
        np.testing.assert_allclose(np.log1p(air.report[f"{role}/sinr"]), capacity, rtol=1e-3)


@pytest.mark.parametrize("angle_deg", [0.0, 10.0, 30.0])
def test_an_array_steers_away_from_a_jammer_under_line_of_sight(angle_deg):
    eve = {"distances_m": [1000.0] * 8, "angles_deg": [0.0] * 8}
    jammer = JammerConfig(power_db=0.0, eve_distance_m=1000.0, angle_deg=angle_deg)
    air = Air(draw_qam(2, 8), 10, {"fading": "awgn"}, eve=eve, jammer=jammer)
    overlap = abs(np.exp(1j * np.pi * np.sin(np.radians(angle_deg)) * np.arange(8)).sum()) ** 2
    assert air.equalise_reception("eve").sinr.numpy() == pytest.approx(
        80 - 100 * overlap / 81, rel=1e-3
    )


def test_eves_fading_has_the_correlation_asked_for():
    air = Air(draw_qam(20_000, 1), 0, {}, eve={"correlations": [0.8]})
    bob, eve = (air.heard[role].gain.ravel() for role in ("bob", "eve"))
    assert np.corrcoef(bob, eve)[0, 1] == pytest.approx(0.8, abs=0.015)
    assert np.mean(abs(eve) ** 2) == pytest.approx(1 / 9, rel=0.03)


def test_a_spoofer_draws_the_beam_in_proportion_to_her_pilot():
    """With the estimate b + √r·e, a unit beam's mean gain at her is (M·r + 1)/(1 + r)."""
    full_power = PowerControl(DefenceConfig(antennas=4, target_snr_db=100.0))
    air = Air(draw_qam(20_000, 1), 0, {}, full_power, {"spoofing": 27.0})
    assert air.report["eve/sinr"].mean() * 9 == pytest.approx(13 / 4, rel=0.03)
    assert air.report["bob/sinr"].mean() == pytest.approx(7 / 4, rel=0.03)


@pytest.mark.parametrize("points", [4, 16, 64, 256])
def test_quantised_frames_are_on_the_grid_and_use_the_power_limit(points):
    torch.manual_seed(0)
    symbols = torch.randn(50, 80, dtype=torch.cfloat, requires_grad=True)
    sent = quantise_symbols(symbols, f"qam{points}")
    levels = torch.view_as_real(sent.detach()) / (1.5 / (points - 1)) ** 0.5
    odd = torch.arange(1 - points**0.5, points**0.5, 2)
    assert (levels[..., None] - odd).abs().amin(3).max() < 1e-4
    assert ((energy := sent.abs().square().mean(1)) <= 1 + 1e-5).all() and energy.min() > 0.98
    order = torch.view_as_real(symbols).flatten(1).argsort(1)
    assert (levels.flatten(1).gather(1, order).diff() > -1e-4).all()
    sent.backward(upstream := torch.randn_like(sent))
    assert torch.equal(symbols.grad, upstream)


@pytest.mark.parametrize("model", "DE")
def test_the_direct_paths_doppler_shift_is_sionnas(model):
    from sionna.phy import config
    from sionna.phy.channel.tr38901 import TDL

    config.seed = 0
    radio = MOVING | {"fading": f"tdl-{model.lower()}", "bandwidth_hz": 2e4, "subcarriers": 2}
    air = Air(draw_qam(4000, 80), 0, radio)
    gain = air.heard["bob"].gain[:, ::2, 0]
    tdl = TDL(model, 100e-9, 1e9, min_speed=30.0, max_speed=30.0, device="cpu")
    expected = (
        tdl(4000, 40, 1 / compute_symbol_period_s(air.radio))[0].sum(-2).reshape(4000, 40).numpy()
    )
    measured, expected = ((item * item[:, :1].conj()).mean(0) for item in (gain, expected))
    np.testing.assert_allclose(measured, expected, atol=0.05)


def test_the_rician_autocorrelation_has_a_rotating_direct_path():
    radio = MOVING | {"fading": "rician", "rician_k_db": 0.0}
    gain = Air(draw_qam(20_000, 100), 0, radio).heard["bob"].gain[..., 0]
    phases = 2 * np.pi * DOPPLER_HZ * np.arange(100) / 1e4
    expected = (np.exp(0.7j * phases) + j0(phases)) / 2
    np.testing.assert_allclose((gain * gain[:, :1].conj()).mean(0), expected, atol=0.025)


def test_recorded_ofdm_noise_is_white_with_unit_power():
    air = Air(draw_qam(2000, 70), -100, {"fading": "tdl-a"}, recorded_rows=list(range(2000)))
    samples = air.report[RECORDED + "bob"][:, 0]
    assert samples.shape[1] == get_layout(air.radio, 70).uses == 2 * (64 + 20)
    np.testing.assert_allclose(samples.T @ samples.conj() / 2000, np.eye(168), atol=0.1)
    grid = np.fft.fft(samples[:, 20:84], norm="ortho")[:, get_layout(air.radio, 70).subcarrier[:64]]
    np.testing.assert_allclose(grid, air.heard["bob"].signal[:, 0, :64], atol=1e-4)


def test_the_bound_on_eves_link_does_not_count_on_a_jammer():
    jammer = JammerConfig(power_db=20.0)
    jammed, clear = (
        Air(draw_qam(50, 8), 10, {}, jammer=jammer_config).report
        for jammer_config in (jammer, None)
    )
    np.testing.assert_allclose(jammed["eve/sinr"], clear["eve/sinr"])
    assert jammed["bob/sinr"].mean() < clear["bob/sinr"].mean() / 10


@pytest.mark.parametrize("snr_db", [-10, 10, 30])
def test_the_bound_covers_an_eve_who_uses_the_cyclic_prefix(snr_db):
    """Against log det(I + HᴴH) of the linear convolution, for Gaussian symbols."""
    air = Air(draw_qam(400, 128), snr_db, {"fading": "tdl-a"})
    layout = get_layout(air.radio, 128)
    modulator = layout.to_baseband(np.eye(128, dtype=np.complex64)[None])[0]
    _, delays_s, powers = get_profile(air.radio)
    tap_powers = np.bincount(np.rint(delays_s * 20e6).astype(int), powers) * 10 ** (snr_db / 10) / 9
    rng = np.random.default_rng(0)
    gains = []
    for _ in range(60):
        taps = rng.normal(size=(len(tap_powers), 2)) @ [1, 1j] * (tap_powers / 2) ** 0.5
        response = np.array([np.convolve(row, taps) for row in modulator])
        whole_bits = np.linalg.slogdet(np.eye(128) + response @ response.conj().T)[1] / np.log(2)
        gains.append(whole_bits / (2 * np.log2(1 + abs(np.fft.fft(taps, 64)) ** 2).sum()))
    body_bits = 128 * np.log2(1 + air.report["eve/sinr"])
    bound = 1 + air.report["eve/prefix_bits"].mean() / body_bits.mean()
    assert 1.04 < np.mean(gains) < bound < 1.7
