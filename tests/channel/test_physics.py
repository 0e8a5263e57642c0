"""The channel against closed forms."""

import gc
import math
import socket
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from air import Air
from deepssc.channel import budget, propagation
from deepssc.channel.bridge import Bridge
from deepssc.shared.scenario.config import BridgeConfig, ChannelConfig
from deepssc.shared.wire.bundles import find_free_port

BLOCKS = 60_000


def send_qpsk(snr_db, **radio):
    bits = np.random.default_rng(1).choice([-1, 1], (BLOCKS, 8, 2))
    symbols = (bits[..., 0] + 1j * bits[..., 1]) / 2**0.5
    air = Air(symbols, snr_db, radio)
    return air.frame.signal, air.heard, air.report


def test_link_budget_has_the_papers_values():
    radio = ChannelConfig()
    assert budget.compute_path_gain_db(radio, 1.0) == pytest.approx(-32.45, abs=0.005)
    assert budget.compute_noise_dbm(radio) == pytest.approx(-90.99, abs=0.005)
    assert budget.compute_transmit_power_dbm(radio, 1000, 18) == pytest.approx(18 + 1.46, abs=0.005)
    gap = budget.compute_path_gain_db(radio, 1000) - budget.compute_path_gain_db(radio, 3000)
    assert gap == pytest.approx(9.54, abs=0.005)


@pytest.mark.parametrize("fading", ["awgn", "rayleigh", "rician"])
@pytest.mark.parametrize("exponent", [2.0, 3.5])
def test_measured_snr(fading, exponent):
    signal, delivered, report = send_qpsk(12, fading=fading, path_loss_exponent=exponent)
    for receiver, loss_db in (("bob", 0), ("eve", 10 * exponent * math.log10(3))):
        expected = delivered[receiver].gain * signal
        noise = delivered[receiver].signal - expected
        measured_db = 10 * np.log10(np.mean(abs(expected) ** 2) / np.mean(abs(noise) ** 2))
        assert measured_db == pytest.approx(12 - loss_db, abs=0.06)
    power_dbm = 12 + 1.46 + 30 * (exponent - 2)
    assert 10 * np.log10(report["power_mw"].mean()) == pytest.approx(power_dbm, abs=0.01)


def test_rayleigh_power_is_exponential_and_links_are_independent():
    _, delivered, _ = send_qpsk(0)
    bob, eve = (delivered[name].gain[:, 0, 0] for name in ("bob", "eve"))
    for level in (0.1, 1, 3):
        assert np.mean(abs(bob) ** 2 > level) == pytest.approx(math.exp(-level), abs=0.007)
    assert abs(np.mean(bob**2)) < 0.02
    assert abs(np.corrcoef(bob, eve)[0, 1]) < 0.02
    assert abs(np.corrcoef(bob[1:], bob[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("k_db", [0.0, 10.0])
def test_rician_moments(k_db):
    gain = send_qpsk(0, fading="rician", rician_k_db=k_db)[1]["bob"].gain
    k = 10 ** (k_db / 10)
    assert abs(gain.mean()) ** 2 / gain.var() == pytest.approx(k, rel=0.03)
    assert np.mean(abs(gain) ** 4) == pytest.approx((k**2 + 4 * k + 2) / (k + 1) ** 2, rel=0.03)


@pytest.mark.parametrize("snr_db", [0, 6])
@pytest.mark.parametrize("fading", ["awgn", "rayleigh"])
def test_uncoded_qpsk_bit_error_rate(fading, snr_db):
    signal, delivered, _ = send_qpsk(snr_db, fading=fading)
    matched = delivered["bob"].signal * delivered["bob"].gain.conj()
    measured = np.mean([matched.real * signal.real < 0, matched.imag * signal.imag < 0])
    per_bit = 10 ** (snr_db / 10) / 2
    expected = {
        "awgn": math.erfc(per_bit**0.5) / 2,
        "rayleigh": (1 - (per_bit / (1 + per_bit)) ** 0.5) / 2,
    }
    assert measured == pytest.approx(expected[fading], rel=0.025)


@pytest.mark.parametrize(("receiving", "sending"), [(1, 1), (3, 1), (1, 4), (2, 3)])
@pytest.mark.parametrize("steps", [1, 7])
def test_adjoint_is_autograds(receiving, sending, steps):
    torch.manual_seed(0)
    gains = torch.randn(5, steps, receiving, sending, dtype=torch.cfloat)
    sent = torch.randn(5, sending, 7, dtype=torch.cfloat, requires_grad=True)
    upstream = torch.randn(5, receiving, 7, dtype=torch.cfloat)
    torch.einsum("bsrm,bms->brs", gains.expand(-1, 7, -1, -1), sent).backward(upstream)
    actual = propagation.adjoint(gains.numpy(), upstream.numpy())
    np.testing.assert_allclose(actual, sent.grad, atol=1e-5)


def test_a_bridge_in_a_reference_cycle_releases_its_port():
    port = find_free_port(2)
    node = SimpleNamespace()
    node.bridge = Bridge(BridgeConfig(send_port=port, receive_port=port + 1), node)
    del node
    gc.collect()
    with socket.create_server(("127.0.0.1", port)) as server:
        assert server.getsockname()[1] == port
