"""The mathematics of `wiretap`, against matrices, enumeration and Monte Carlo."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.stats import norm

from deepssc.nodes.modalities.text.language.arithmetic_coding import ArithmeticCode
from deepssc.nodes.modalities.text.language.model import LanguageModel
from deepssc.shared.secrecy.accounting import (
    EveLaw,
    compute_guess_advantage,
    compute_hash_margin,
    compute_hidden_bits,
)
from deepssc.shared.secrecy.hashing import compute_toeplitz_hash


def build_matrix(diagonals, inputs):
    return toeplitz(diagonals[inputs - 1 :], diagonals[inputs - 1 :: -1])


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 99))
def test_the_hash_is_scipys_toeplitz_matrix(inputs, outputs, seed):
    bits, diagonals = np.split(
        np.random.default_rng(seed).integers(2, size=2 * inputs + outputs - 1), [inputs]
    )
    np.testing.assert_array_equal(
        compute_toeplitz_hash(bits, diagonals), build_matrix(diagonals, inputs) @ bits % 2
    )


def test_the_fft_is_exact_at_millions_of_bits():
    bits, diagonals = np.split(np.random.default_rng(0).integers(2, size=5_000_000), [2_000_000])
    hashed = compute_toeplitz_hash(bits, diagonals)
    for row in np.linspace(0, len(hashed) - 1, 20).astype(int):
        assert hashed[row] == diagonals[row : row + len(bits)] @ bits[::-1] % 2


@pytest.mark.parametrize("sinrs", [(0.02, 0.02, 0.02), (0.05, 0.3, 30.0), (1.0, 1.0, 1.0)])
@pytest.mark.parametrize("key_bits", [1, 3])
def test_the_bound_covers_the_exact_leak_of_a_small_code(sinrs, key_bits):
    """Three blocks of one QPSK symbol, under every hash, to an Eve with 4 levels a dimension."""
    inputs = np.array(list(itertools.product((0, 1), repeat=6)))
    joint = np.ones((1, 1)) / 64
    for sinr in np.repeat(sinrs, 2):
        edges = np.array([-np.inf, -0.7, 0, 0.7, np.inf])
        joint = np.kron(
            joint, [np.diff(norm.cdf(edges, s * (sinr / 2) ** 0.5, 0.5**0.5)) for s in (1, -1)]
        )
    leaks = []
    for diagonals in itertools.product((0, 1), repeat=5 + key_bits):
        keys = inputs @ build_matrix(np.array(diagonals), 6).T % 2 @ (1 << np.arange(key_bits))
        both = np.eye(1 << key_bits)[keys].T @ joint
        leaks.append(key_bits + (both * np.log2(both / both.sum(0) + 1e-300)).sum())
    bounds = []
    for order in (0.1, 0.3, 0.5, 0.7, 0.9):
        hidden = compute_hidden_bits(np.full(3, 2), np.array(sinrs), order, symbols=1).sum()
        exact = -np.log2((joint ** (1 + order) / joint.sum(0) ** order).sum()) / order
        assert hidden <= exact
        bounds.append(np.logaddexp2(0, order * (key_bits - hidden)) / order)
    assert np.mean(leaks) <= min(bounds)
    if max(sinrs) < 0.1:  # It is not idle: a weak link is shown to leak little.
        assert min(bounds) < 0.4


def test_at_a_small_order_eve_is_charged_her_capacity():
    sinr = np.array([0.1, 1, 10])
    np.testing.assert_allclose(
        2000 - compute_hidden_bits(2000, sinr, 1e-5), 160 * np.log2(1 + sinr), rtol=1e-4
    )


def draw_eve_sinrs(rng, count, antennas, snr, ratio, streams):
    """Draw SINRs after the MMSE combiner, with the beam along Alice's first direction."""
    shape = (count, antennas, 1 + streams)
    links = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) * (snr / 2) ** 0.5
    signal = links[..., :1]
    noise = links[..., 1:]
    covariance = np.eye(antennas) + ratio * noise @ noise.conj().mT
    return (signal.conj().mT @ np.linalg.solve(covariance, signal)).real[:, 0, 0]


@pytest.mark.parametrize(("antennas", "ratio"), [(1, 0.0), (3, 0.0), (1, 0.5), (2, 2.0), (4, 2.0)])
def test_the_assumed_eves_law(antennas, ratio):
    levels = np.array([0.2, 1, 4, 15])
    one = np.ones(1)
    law = EveLaw(antennas, 5 * one, 0 * one, 3, ratio * one)
    drawn = draw_eve_sinrs(np.random.default_rng(0), 40_000, antennas, 5, ratio, 3)
    np.testing.assert_allclose(
        law.compute_tail_probability(levels)[0], (drawn[:, None] > levels).mean(0), atol=0.008
    )


def test_her_law_with_a_direct_path():
    rng = np.random.default_rng(0)
    levels = np.array([2, 8, 14, 25])
    one = np.ones(1)
    drawn = (
        abs(2 + rng.standard_normal((40_000, 2)) + 1j * rng.standard_normal((40_000, 2))) ** 2
    ).sum(1)
    result = EveLaw(2, 2 * one, 4 * one, 0, 0 * one).compute_tail_probability(levels)[0]
    np.testing.assert_allclose(result, (drawn[:, None] > levels).mean(0), atol=0.008)
    assert EveLaw(2, 0 * one, 5 * one, 0, 0 * one).compute_tail_probability(levels)[0].tolist() == [
        1,
        1,
        0,
        0,
    ]


def compute_exact_leak(matrix, flip_probability):
    """Return the bits of `matrix`·X that are known from X's bits, each flipped independently."""
    masks = np.array(list(itertools.product((0, 1), repeat=len(matrix))))
    biases = (1 - 2 * flip_probability) ** (masks @ matrix % 2).sum(1)
    probabilities = (1 - 2 * (masks @ masks.T % 2)) @ biases / len(masks)
    return len(matrix) + probabilities @ np.log2(probabilities.clip(1e-300))


@pytest.mark.parametrize("sinr", [0.05, 0.2])
def test_the_balance_covers_the_exact_leak_of_two_rounds_whose_ciphertext_earns_credit(sinr):
    """Rounds of 24, 8 and 2 bits in QPSK. The last two start with 2 bits of ciphertext each."""
    rng = np.random.default_rng(0)
    leaks = []
    for _ in range(3000):
        matrix = np.zeros((4, 34), int)
        for row, earlier in ((0, 24), (2, 32)):
            matrix[row : row + 2, :earlier] = build_matrix(
                rng.integers(2, size=earlier + 1), earlier
            )
            matrix[row : row + 2, earlier : earlier + 2] = np.eye(2)
        leaks.append(compute_exact_leak(matrix, norm.sf(sinr**0.5)))
    orders = np.array([0.3, 0.4, 0.5])

    def is_affordable(leak_bits):
        return all(
            (
                compute_hidden_bits(size, sinr, orders, symbols=size // 2)
                - compute_hash_margin(orders, number, leak_bits)
            ).max()
            >= 2 * number
            for number, size in ((1, 24), (2, 32))
        )

    bound = next(filter(is_affordable, np.logspace(-4, 0, 41)))
    assert 0 < np.mean(leaks) < bound < 0.05


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    text = [np.sort(rng.zipf(1.6, (300, n)).clip(max=38) + 1).astype(np.uint16) for n in (3, 6, 9)]
    return LanguageModel(text, 40, 1)


@given(
    st.lists(
        st.lists(st.integers(2, 39) | st.just(0), min_size=1, max_size=30), min_size=1, max_size=4
    )
)
def test_arithmetic_coding_is_lossless_and_within_two_bits_of_the_model(model, frames):
    code = ArithmeticCode(model)
    coded = [code.encode(np.array(frame)) for frame in frames]
    stream = np.concatenate([*coded, np.ones(9, np.uint8)])
    for frame, bits in zip(frames, coded, strict=True):
        assert code.decode(stream, len(frame)) == (frame, len(bits))
        assert len(bits) <= model.compute_joint_nats(np.array([frame]))[0] / math.log(2) + 2
        stream = stream[len(bits) :]


@given(st.lists(st.integers(0, 1), max_size=200))
def test_any_bits_decode_to_some_sentence(model, bits):
    frame, _ = ArithmeticCode(model).decode(np.array(bits, np.uint8), 8)
    assert len(frame) == 8
    assert set(frame) <= set(range(40)) - {1}


@pytest.mark.parametrize("seed", range(20))
def test_the_guess_bound_covers_the_best_guess_between_two_padded_texts(seed):
    """Exactly, for a pad of 2 bits and an observation with 5 values."""
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.full(20, rng.choice([0.3, 3, 300]))).reshape(4, 5)
    divergence_bits = (joint * np.log2(4 * joint / joint.sum(0))).sum()
    best = max(np.maximum(joint, joint[np.arange(4) ^ text]).sum() / 2 for text in (1, 2, 3))
    assert best <= 0.5 + compute_guess_advantage(divergence_bits)
