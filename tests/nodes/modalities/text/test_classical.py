"""The classical baseline against information theory and against Sionna alone."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deepssc.nodes.modalities.text.systems.huffman import Huffman
from deepssc.nodes.modalities.text.systems.huffman_ldpc import HuffmanLdpc
from deepssc.nodes.networks.vocabulary import Vocabulary
from deepssc.nodes.radio.combining import combine_antennas
from deepssc.nodes.radio.ldpc import CodedModulation
from deepssc.nodes.systems.transmitter import Transmitter
from deepssc.shared.errors import RunError
from deepssc.shared.scenario.config import ModelConfig
from deepssc.shared.wire.specs import PluginSpec, SystemSpec


def add_noise(symbols, snr_db):
    gain = 10 ** (snr_db / 20) * torch.exp(7j * torch.rand(len(symbols), 1))
    signal = gain * symbols + torch.randn_like(symbols)
    return combine_antennas(
        signal[:, None], gain[:, None], torch.ones(len(symbols), 1, 1, 1, dtype=torch.cdouble)
    )


@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=60))
def test_huffman_is_lossless_and_within_a_bit_of_the_entropy(counts):
    code = Huffman(np.array(counts))
    tokens = list(range(len(counts)))
    assert code.decode(code.encode(np.array(tokens)), len(tokens)) == (tokens, code.lengths.sum())
    shares = (np.array(counts) + 1) / (np.array(counts) + 1).sum()
    assert -1e-9 <= shares @ code.lengths + shares @ np.log2(shares) < 1


@pytest.mark.parametrize(("bits", "order", "snr_db"), [(120, 2, 3.0), (190, 4, 6.0)])
def test_frame_error_rate_is_that_of_sionna_alone(bits, order, snr_db):
    from sionna.phy.channel import AWGN
    from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
    from sionna.phy.mapping import Demapper, Mapper

    torch.manual_seed(0)
    sent = torch.randint(2, (1500, bits)).float()
    noise = 10 ** (-snr_db / 10)
    encoder = LDPC5GEncoder(bits, 96 * order, order)
    received = AWGN()(Mapper("qam", order)(encoder(sent)), noise)
    alone = LDPC5GDecoder(encoder)(Demapper("app", "qam", order)(received, noise))
    link = CodedModulation(bits, 96)
    heard = add_noise(link.encode(sent.byte().numpy()), snr_db)
    actual = link.decode(heard.symbols, heard.sinrs) > 0
    expected, measured = ((read != sent).any(1).float().mean().item() for read in (alone, actual))
    assert 0.1 < expected < 0.9
    assert measured == pytest.approx(expected, abs=0.055)


@pytest.mark.parametrize("length", [1, 4, 30])
def test_it_is_perfect_at_high_snr_even_on_the_rarest_tokens(length):
    torch.manual_seed(0)
    counts = 10**7 // np.arange(1, 5001) ** 2
    vocabulary = Vocabulary(counts=counts, starts_word=counts >= 0, ends_word=np.ones(5000))
    system = HuffmanLdpc(SystemSpec(code=PluginSpec(kind=""), model=ModelConfig()), vocabulary)
    encoder = system.encoder()
    decoder = system.decoder()
    tokens = torch.cat([torch.randint(top, (4, length)) for top in (2, 50, 5000)])
    symbols = encoder(tokens)
    heard = add_noise(symbols, 40)._replace(header=system.header(encoder, tokens))
    assert symbols.shape == (12, 8 * length)
    assert symbols.abs().square().mean().item() == pytest.approx(1, abs=0.15)
    assert torch.equal(decoder.decode(heard), tokens)


@pytest.mark.parametrize(
    ("information_bits", "symbol_count", "bits_per_symbol"),
    [(12, 30, 2), (193, 80, 4), (300, 56, 6), (561, 900, 2), (1168, 160, 8), (8448, 3000, 4)],
)
def test_symbols_equal_those_of_sionna(information_bits, symbol_count, bits_per_symbol):
    from sionna.phy.fec.ldpc import LDPC5GEncoder
    from sionna.phy.mapping import Mapper

    bits = np.random.default_rng(0).integers(2, size=(3, information_bits), dtype=np.uint8)
    modulation = CodedModulation(information_bits, symbol_count, bits_per_symbol)
    encoder = LDPC5GEncoder(information_bits, symbol_count * bits_per_symbol, bits_per_symbol)
    scrambled = (encoder(torch.tensor(bits).float()) + torch.tensor(modulation._scrambler)) % 2
    torch.testing.assert_close(modulation.encode(bits), Mapper("qam", bits_per_symbol)(scrambled))


@given(st.integers(1, 20_000), st.floats(0.02, 7.2))
def test_every_size_has_a_code(information_bits, efficiency):
    symbol_count = min(math.ceil(information_bits / efficiency) + 2, 40_000)
    modulation = CodedModulation(information_bits, symbol_count)
    bits = np.random.default_rng(0).integers(2, size=(1, information_bits), dtype=np.uint8)
    symbols = modulation.encode(bits)
    assert symbols.shape == (1, symbol_count)
    decoded = modulation.decode(symbols, torch.full(symbols.shape, 1e5)) > 0
    np.testing.assert_array_equal(decoded, bits)


def measure_block_error_rate(information_bits, symbol_count, snr_db):
    torch.manual_seed(0)
    bits = np.random.default_rng(0).integers(2, size=(600, information_bits), dtype=np.uint8)
    modulation = CodedModulation(information_bits, symbol_count)
    heard = add_noise(modulation.encode(bits), snr_db)
    return ((modulation.decode(heard.symbols, heard.sinrs) > 0).numpy() != bits).any(1).mean()


def test_a_dense_frame_uses_the_constellation_that_needs_less_snr():
    assert measure_block_error_rate(288, 160, 6.5) < 0.04


def test_four_times_the_symbols_gain_what_repetition_gains():
    """Maximum-ratio combining of four copies is worth 10·log10(4) dB."""
    reference = measure_block_error_rate(60, 80, 0.5)
    assert 0.1 < reference < 0.7
    wider = [measure_block_error_rate(60, 80 * 4**n, 0.5 - 6.02 * n) for n in (1, 2)]
    assert max(wider) < reference


def test_a_wider_system_decodes_at_a_proportionally_lower_snr():
    torch.manual_seed(0)
    counts = 10**6 // np.arange(1, 201)
    vocabulary = Vocabulary(counts=counts, starts_word=counts >= 0, ends_word=np.ones(200))
    tokens = torch.multinomial(torch.tensor(counts).float(), 2000, True).view(200, 10)

    def measure_success_rate(symbols_per_token, snr_db):
        model = ModelConfig(symbols_per_token=symbols_per_token)
        system = HuffmanLdpc(SystemSpec(code=PluginSpec(kind=""), model=model), vocabulary)
        codec = system.encoder()
        heard = add_noise(codec(tokens), snr_db)._replace(header=system.header(codec, tokens))
        return (codec.decode(heard) == tokens).all(1).float().mean()

    assert measure_success_rate(32, -5.02) >= measure_success_rate(8, 1) > 0.4


def test_the_mean_power_limit_binds_distinct_frames_and_not_repeats_of_a_chosen_message():
    system = SimpleNamespace(
        design=SimpleNamespace(amplitude=1.0, pads_itself=False),
        encode=lambda module, tokens, *_: torch.full((len(tokens), 64), 1.1 + 0j),
        mean_power=True,
        mixed_precision=False,
        constellation="none",
    )
    transmitter = Transmitter(torch.nn.Identity(), system)
    assert transmitter(torch.arange(200)[:, None] % 5).shape == (200, 64)
    with pytest.raises(RunError, match=r"mean energy of 1\.21"):
        transmitter(torch.arange(200)[:, None])
