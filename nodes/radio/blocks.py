"""Blocks of bits with a CRC, each at the LDPC rate that its fading block allows."""

import binascii
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...shared.arrays import Array
from ...shared.secrecy.accounting import BLOCK_SYMBOLS
from .ldpc import CodedModulation, get_coded_modulation

IDLE = 0
_CRC_BITS = 8
_MAX_RESIDUAL = 1.6
"""Of a decoded block's squared distance from the signal, over the noise. It backs up the CRC."""
_ITERATIONS = 60
_SCALES = (1.0, 0.975, 1.025, 0.95, 1.05)
"""The receiver's guesses, in turn, of the factor that brought a codeword to unit energy."""


class Rate(NamedTuple):
    """A block's code and constellation."""

    payload_bits: int
    bits_per_symbol: int
    stretch: float
    """Of the constellation's outer levels."""
    threshold_db: float
    """The SNR at which 1.4% of blocks are lost, from `benchmarks/block_thresholds.py`."""


RATES = (
    Rate(0, 0, 0.0, -np.inf),
    Rate(64, 2, 0.0, -1.6),
    Rate(136, 2, 0.0, 1.65),
    Rate(216, 2, 0.0, 4.5),
    Rate(312, 4, 0.05, 7.0),
    Rate(408, 4, 0.1, 9.2),
    Rate(512, 6, 0.5, 11.65),
    Rate(608, 6, 0.4, 13.55),
    Rate(712, 6, 0.25, 15.75),
    Rate(816, 8, 0.6, 17.8),
    Rate(920, 8, 0.5, 19.75),
    Rate(1024, 8, 0.3, 21.8),
    Rate(1112, 8, 0.2, 23.8),
)
PAYLOAD_BITS = np.array([rate.payload_bits for rate in RATES])
THRESHOLDS = 10 ** (np.array([rate.threshold_db for rate in RATES]) / 10)


def append_crc(payloads: Array, size: int = 16) -> Array:
    """Return `payloads` [n, bits], each followed by `size` bits of its 16-bit CRC."""
    sums = np.array(
        [binascii.crc_hqx(row.tobytes(), 0xFFFF) for row in np.packbits(payloads, 1)], ">u2"
    )
    return np.concatenate(
        [payloads, np.unpackbits(sums.view(np.uint8)).reshape(-1, 16)[:, :size]], 1
    )


def _get_payload_indices(rates: Array, rows: Array) -> Array:
    """Return [rows, bits] the indices of the blocks `rows`, of one rate, in the joined payloads."""
    sizes = PAYLOAD_BITS[rates]
    return np.asarray((np.cumsum(sizes) - sizes)[rows, None] + np.arange(sizes[rows[0]]))


def _get_modulation(rate: Rate) -> CodedModulation:
    return get_coded_modulation(
        rate.payload_bits + _CRC_BITS, BLOCK_SYMBOLS, rate.bits_per_symbol, rate.stretch
    )


def encode_payloads(payloads: Array, rate: Rate) -> Tensor:
    """Return [blocks, symbols] of unit mean energy each, on which the secrecy proof relies."""
    symbols = _get_modulation(rate).encode(append_crc(payloads, _CRC_BITS))
    return symbols * symbols.abs().square().mean(1, keepdim=True).rsqrt()


def decode_payloads(estimates: Tensor, sinr: Tensor, rate: Rate) -> tuple[Array, Array]:
    """Return the payloads [blocks, bits], and [blocks] whether each passed its checks."""
    payloads = np.zeros((len(sinr), rate.payload_bits), np.uint8)
    passed = np.zeros(len(sinr), bool)
    equalised = estimates * (1 + 1 / sinr.clamp(min=1e-12))
    capacity_bits = np.log2(1 + sinr.numpy()).sum(1)
    # No block is decoded far beyond the capacity, and none is rescued by its scale near it.
    rows = np.flatnonzero(capacity_bits > 0.9 * rate.payload_bits)
    for scale in _SCALES if rate.bits_per_symbol > 2 else _SCALES[:1]:
        if len(rows):
            logits = _get_modulation(rate).decode(estimates[rows] / scale, sinr[rows], _ITERATIONS)
            bits = (logits > 0).numpy().astype(np.uint8)
            errors = equalised[rows] - encode_payloads(bits[:, :-_CRC_BITS], rate)
            is_near = (sinr[rows] * errors.abs().square()).mean(1).numpy() < _MAX_RESIDUAL
            passed[rows] = is_near & (append_crc(bits[:, :-_CRC_BITS], _CRC_BITS) == bits).all(1)
            is_kept = passed[rows] | (scale == 1)
            payloads[rows[is_kept]] = bits[is_kept, :-_CRC_BITS]
        rows = np.flatnonzero(~passed & (capacity_bits > 1.03 * rate.payload_bits))
    return payloads, passed


def encode_blocks(bits: Array, rates: Array) -> Tensor:
    """Return [blocks, symbols] for the joined payloads `bits`, at the indices `rates`."""
    sent = torch.zeros(len(rates), BLOCK_SYMBOLS, dtype=torch.cfloat)
    for index in np.unique(rates[rates != IDLE]).tolist():
        rows = np.flatnonzero(rates == index)
        sent[rows] = encode_payloads(bits[_get_payload_indices(rates, rows)], RATES[index])
    return sent


def decode_blocks(estimates: Tensor, sinr: Tensor, rates: Array) -> tuple[Array, Array]:
    """Return the joined payloads, and [blocks] whether each passed its CRC.

    `estimates` and `sinr` are [blocks, symbols].
    """
    bits = np.zeros(PAYLOAD_BITS[rates].sum(), np.uint8)
    passed = np.zeros(len(rates), bool)
    for index in np.unique(rates[rates != IDLE]).tolist():
        rows = np.flatnonzero(rates == index)
        payloads, passed[rows] = decode_payloads(estimates[rows], sinr[rows], RATES[index])
        bits[_get_payload_indices(rates, rows)] = payloads
    return bits, passed
