"""Soft decoding of a Huffman code, against enumeration."""

import itertools

import numpy as np
import pytest

from deepssc.nodes.modalities.text.attacks.bit_likelihood import HuffmanTrellis
from deepssc.nodes.modalities.text.systems.huffman import Huffman


@pytest.mark.parametrize("seed", range(4))
def test_the_trellis_gives_each_positions_exact_posterior(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 100, 6) ** 2
    prior = counts / counts.sum()
    code = Huffman(counts)
    llrs = rng.normal(0, 2, 10)
    expected = np.zeros((4, 6))
    for frame in itertools.product(range(6), repeat=4):
        bits = code.encode(np.array(frame))
        if len(llrs) - 2 < len(bits) <= len(llrs):
            expected[range(4), frame] += prior[list(frame)].prod() * np.exp(
                llrs[: len(bits)] @ bits
            )
    posterior = HuffmanTrellis(code, prior).compute_likelihoods(llrs, 4, 2) * prior
    np.testing.assert_allclose(
        posterior / posterior.sum(1, keepdims=True),
        expected / expected.sum(1, keepdims=True),
        atol=1e-9,
    )
