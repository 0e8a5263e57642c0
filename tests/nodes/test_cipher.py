"""The `keyed` defence's cipher."""

import numpy as np
import pytest
import torch
from scipy import stats

from deepssc.nodes.defences.cipher import generate_keystream
from deepssc.nodes.defences.unitary_cipher import decrypt_unitary, encrypt_unitary
from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.networks.quantiser import quantise_symbols

KEY = bytes(range(32))


def draw_nonces(count):
    return np.random.default_rng(0).integers(256, size=(count, 12), dtype=np.uint8)


def test_the_keystream_is_chacha20():
    """The first test vector of RFC 8439, appendix A.1."""
    assert (
        generate_keystream(bytes(32), bytes(12), 4).tobytes().hex()
        == "76b8e0ada0f13d90405d6ae55386bd28"
    )


@pytest.mark.parametrize("size", [1, 24, 700])
def test_bob_gets_the_symbols_and_the_header_back_with_his_noise_unchanged(size):
    torch.manual_seed(0)
    plain = torch.nn.functional.normalize(torch.randn(6, size, dtype=torch.cfloat)) * size**0.5
    plain = plain * torch.rand(6, 1)
    header = torch.arange(6)
    sent, masked = encrypt_unitary(plain, header, 7, [KEY] * 6, draw_nonces(6))
    torch.testing.assert_close(sent.abs().square().mean(1), torch.ones(6), atol=1e-4, rtol=0)
    assert (masked != header).sum() >= 5
    noise = 0.1 * torch.randn_like(sent)
    clean, noisy = (
        decrypt_unitary(Heard(x, torch.ones(6), masked), 7, [KEY] * 6, draw_nonces(6))
        for x in (sent, sent + noise)
    )
    torch.testing.assert_close(clean.symbols, plain, atol=1e-4, rtol=0)
    assert torch.equal(clean.header, header)
    assert ((noisy.symbols - plain).norm(dim=1) <= noise.norm(dim=1) + 1e-4).all()


@pytest.mark.parametrize("frame", [[0, 0, 0], [3**0.5, 0, 0], [1, 1j, -1]])
def test_every_frame_becomes_uniform_on_the_sphere(frame):
    plain = torch.tensor([frame] * 4000, dtype=torch.cfloat)
    sent, _ = encrypt_unitary(plain, None, 0, [KEY] * 4000, draw_nonces(4000))
    for direction in torch.nn.functional.normalize(
        torch.tensor([[1, 0, 0, 0], [0, 0, 0, 1], [1, 1j, -1, 1]])
    ):
        along = sent @ direction / 2
        assert stats.kstest(along.abs().square(), stats.beta(1, 3).cdf).pvalue > 0.001
        assert stats.kstest(along.angle(), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001


@pytest.mark.parametrize("constellation", ["qam4", "qam16"])
def test_bob_knows_the_distortion_of_quantised_ciphertext(constellation):
    torch.manual_seed(0)
    plain = torch.nn.functional.normalize(torch.randn(200, 100, dtype=torch.cfloat)) * 10
    sent = quantise_symbols(
        encrypt_unitary(plain, None, 0, [KEY] * 200, draw_nonces(200))[0], constellation
    )
    received = Heard((sent + torch.randn_like(sent) / 10) * 100 / 101, torch.full((200,), 100.0))
    heard = decrypt_unitary(received, 0, [KEY] * 200, draw_nonces(200), constellation)
    error = (heard.symbols - plain).abs().square().mean().item()
    assert error == pytest.approx(1 / (1 + heard.sinr[0].item()), rel=0.06)
