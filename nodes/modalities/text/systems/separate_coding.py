"""Separate source and channel coding, in as many symbols as DeepSSC sends.

The frame's length fixes the symbols, so the code rate and the modulation follow the sentence's
bits. As in a real system, a header tells receivers that size.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .....shared.arrays import Array
from ....networks.decoder import Heard
from ....networks.reader import Reader
from ....radio.ldpc import get_coded_modulation, select_modulation
from ..data.corpus import Corpus

# The expected share of wrong bits past which a frame's words score less than a blind guess.
_USELESS_ERROR_RATE = 0.05


class SourceCode(Protocol):
    """The interface of a lossless code for token frames."""

    def encode(self, frame: Array) -> Array:
        """Return the bits of `frame` [length]."""

    def decode(self, bits: Array, length: int) -> tuple[list[int], int]:
        """Return at most `length` tokens from the start of `bits`, and the number of bits used."""


class SeparateCodec(Reader):
    """The encoder and decoder of a source code followed by coded modulation."""

    def __init__(self, code: SourceCode, symbols_per_token: int, end: int) -> None:
        super().__init__()
        self.source_code = code
        self._symbols_per_token = symbols_per_token
        self._end = end

    def compress_frames(self, frames: Array) -> tuple[list[Array], Array]:
        """Return each frame's bits and size class, in steps of half a bit per token."""
        coded = list(map(self.source_code.encode, frames))
        step_bits = max(frames.shape[1] // 2, 1)
        return coded, -(-np.array(list(map(len, coded))) // step_bits)

    def require_fit(self, corpus: Corpus) -> None:
        for length, frames in corpus.held_out_frames.items():
            select_modulation(
                *self._compute_code_size(int(self.compress_frames(frames[:512])[1].max()), length)
            )

    def _compute_code_size(self, size_class: int, length: int) -> tuple[int, int]:
        """Return the numbers of bits and of symbols."""
        return max(size_class, 1) * max(length // 2, 1), length * self._symbols_per_token

    def forward(self, tokens: Tensor) -> Tensor:
        (coded, classes) = self.compress_frames(tokens.numpy(force=True))
        length = tokens.shape[1]
        sent = torch.empty(len(coded), length * self._symbols_per_token, dtype=torch.cfloat)
        for size_class in np.unique(classes).tolist():
            rows = np.flatnonzero(classes == size_class)
            size, symbols = self._compute_code_size(size_class, length)
            bits = np.stack([np.pad(coded[row], (0, size - len(coded[row]))) for row in rows])
            sent[rows] = get_coded_modulation(size, symbols).encode(bits)
        return sent.to(tokens.device)

    def decode(self, heard: Heard) -> Tensor:
        """Decode every frame, including those with bit errors."""
        return self._decode_frames(heard, 1.0)

    def decode_or_abstain(self, heard: Heard) -> Tensor:
        return self._decode_frames(heard, _USELESS_ERROR_RATE)

    def iter_bit_logits(self, heard: Heard) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the rows of each size class, and their bits' logits, which are positive for a 1."""
        estimates = heard.symbols.cpu()
        sinr = heard.sinrs.cpu()
        length = estimates.shape[1] // self._symbols_per_token
        # An Eve who lacks the key to an enciphered header tries the lowest rate.
        classes = (
            torch.zeros(len(sinr), dtype=torch.long) if heard.header is None else heard.header.cpu()
        )
        for size_class in classes.unique().tolist():
            rows = (classes == size_class).nonzero()[:, 0]
            modulation = get_coded_modulation(*self._compute_code_size(size_class, length))
            yield rows, modulation.decode(estimates[rows], sinr[rows])

    def _decode_frames(self, heard: Heard, max_error_rate: float) -> Tensor:
        length = heard.symbols.shape[1] // self._symbols_per_token
        tokens = torch.full((len(heard.sinr), length), self._end)
        for rows, logits in self.iter_bit_logits(heard):
            usable = (-logits.abs()).sigmoid().mean(1) <= max_error_rate
            for row, bits in zip(rows[usable].tolist(), (logits[usable] > 0).numpy(), strict=True):
                read, _ = self.source_code.decode(bits, length)
                tokens[row, : len(read)] = torch.tensor(read, dtype=torch.long)
        return tokens
