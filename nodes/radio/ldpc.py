"""Coded modulation: 5G LDPC with segmentation, scrambling and Gray-coded QAM."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ...shared.arrays import Array
from ...shared.errors import InputError
from .belief import ITERATIONS
from .ldpc_code import MAX_BLOCK_BITS, CodeBlock, select_base_graph

# By bits per symbol: the spectral efficiency above which the next constellation needs less SNR
# for a block error rate of 10% over 64 to 160 symbols. The last two are a code rate of 0.9.
_MAX_EFFICIENCY = {2: 1.5, 4: 3.25, 6: 5.4, 8: 7.2}

# The SNR in dB at which about 97% of blocks of 160 symbols decode, by their information bits.
_THRESHOLDS_DB = {72: -1.5, 112: 0.4, 160: 2.2, 216: 4.3, 280: 6.1, 352: 8.0, 432: 10.0, 512: 11.9}
_THRESHOLDS_DB |= {600: 14.0, 696: 15.8, 792: 17.7, 888: 20.0, 984: 22.4, 1080: 25.1, 1168: 27.9}


def estimate_efficiency(snr_db: float) -> float:
    """Return the information bits a symbol that about 97% of blocks carry at `snr_db`."""
    thresholds_db = list(_THRESHOLDS_DB.values())
    efficiency = float(np.interp(snr_db, thresholds_db, list(_THRESHOLDS_DB))) / 160
    # Below the lowest rate, repetition trades rate for SNR in proportion.
    return min(efficiency * 10 ** (min(snr_db - thresholds_db[0], 0) / 10), _MAX_EFFICIENCY[8])


def select_modulation(information_bits: int, symbol_count: int) -> int:
    """Return the bits per symbol of the QAM that needs the lowest SNR for this payload."""
    for bits_per_symbol, max_efficiency in _MAX_EFFICIENCY.items():
        if information_bits <= max_efficiency * symbol_count:
            return bits_per_symbol
    raise InputError(
        f"a frame of {information_bits:,} bits does not fit in {symbol_count:,} symbols under "
        "LDPC; raise model.symbols_per_token"
    )


def _compute_pam_levels(labels: Array, stretch: float) -> Array:
    """Return the amplitudes of `labels` [levels, bits] on one axis of QAM (TS 38.211, 5.1).

    `stretch` moves the outermost level out by that share, and the others by its square law.
    """
    signs = 1 - 2 * labels
    levels = signs[:, -1]
    for depth in range(1, labels.shape[1]):
        levels = signs[:, -1 - depth] * (2**depth - levels)
    levels = levels * (1 + stretch * np.square(levels / levels.max()))
    return np.asarray(levels / np.sqrt(2 * np.square(levels).mean()), np.float32)


class CodedModulation:
    """A transmitter and receiver for `information_bits` in `symbol_count` complex symbols."""

    def __init__(
        self,
        information_bits: int,
        symbol_count: int,
        bits_per_symbol: int | None = None,
        stretch: float = 0.0,
    ) -> None:
        bits_per_symbol = bits_per_symbol or select_modulation(information_bits, symbol_count)
        coded_bits = bits_per_symbol * symbol_count
        base_graph = select_base_graph(information_bits, coded_bits)
        block_count = -(-information_bits // MAX_BLOCK_BITS[base_graph])
        self._blocks = [
            CodeBlock(
                information_bits=(information_bits + index) // block_count,
                coded_bits=(symbol_count + index) // block_count * bits_per_symbol,
                bits_per_symbol=bits_per_symbol,
                base_graph=base_graph,
            )
            for index in range(block_count)
        ]
        # Scrambling keeps the padding's zeros from changing the mean energy.
        self._scrambler = np.random.default_rng(0).integers(2, size=coded_bits)
        # A symbol's even bits set its real part, and its odd bits its imaginary part.
        self._axis_bits = bits_per_symbol // 2
        labels = np.arange(1 << self._axis_bits)[:, None] >> np.arange(self._axis_bits) & 1
        self._levels = torch.from_numpy(_compute_pam_levels(labels, stretch))
        self._labels = torch.from_numpy(np.concatenate([labels, 1 - labels], 1)).float()

    def encode(self, bits: Array) -> Tensor:
        """Return complex symbols [batch, symbol_count] for `bits` [batch, information_bits]."""
        edges = np.cumsum([block.information_bits for block in self._blocks[:-1]], dtype=int)
        segments = zip(self._blocks, np.split(bits, edges, 1), strict=True)
        coded = np.concatenate([block.encode(segment) for block, segment in segments], 1)
        by_axis = (coded ^ self._scrambler).reshape(len(bits), -1, self._axis_bits, 2)
        level_indices = (1 << np.arange(self._axis_bits)) @ by_axis
        return torch.view_as_complex(self._levels[level_indices].contiguous())

    def decode(self, estimates: Tensor, sinr: Tensor, iterations: int = ITERATIONS) -> Tensor:
        """Return logits [batch, information_bits], positive for a 1.

        `estimates` and `sinr` [batch, symbol_count] are each symbol's MMSE estimate and SINR.
        """
        sinr = sinr.clamp(1e-12, 1e6)
        components = torch.view_as_real(estimates * (1 + 1 / sinr))
        with torch.autocast("cpu", enabled=False):
            distances = (components[..., None] - self._levels).square()
            probabilities = (-sinr[..., None, None] * distances).softmax(3)
            ones, zeros = (probabilities @ self._labels).clamp(min=1e-30).log().chunk(2, 3)
        llrs = (zeros - ones).mT.flatten(1).numpy() * (1 - 2 * self._scrambler).astype(np.float32)
        edges = np.cumsum([block.coded_bits for block in self._blocks[:-1]], dtype=int)
        segments = zip(self._blocks, np.split(llrs, edges, 1), strict=True)
        decoded = [block.decode(segment, iterations) for block, segment in segments]
        return -torch.from_numpy(np.concatenate(decoded, 1))


get_coded_modulation = lru_cache(256)(CodedModulation)
