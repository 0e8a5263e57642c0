"""Arithmetic coding under the language model.

Probabilities are integers, and the coder is exact, so every processor gives the same bits.
"""

import numpy as np

from .....shared.arrays import Array
from .....shared.compiled import compile_kernel
from .model import LanguageModel
from .ngrams import ROOT, Automaton
from .traversal import advance_state

_PRECISION = 30


@compile_kernel
def _sum_frequencies_below(model: Automaton, sums: Array, state: int, token: int) -> int:
    """Return the total frequency of the tokens under `token`. Each has at least 1."""
    total = 0
    scale = 1 << _PRECISION
    while True:
        first = model.first_arc[state]
        stop = model.first_arc[state + 1]
        at = first + np.searchsorted(model.token[first:stop], token)
        total += scale * (sums[at] - sums[first])
        if state == ROOT:
            return int((total >> _PRECISION) + token)
        scale = scale * int(np.float64(model.backoff[state]) * (1 << _PRECISION)) >> _PRECISION
        state = model.parent[state]


@compile_kernel
def _compute_interval(
    model: Automaton, sums: Array, state: int, token: int, barred: int
) -> tuple[int, int, int]:
    """Return a token's start and size, and the total, excluding the `barred` token (or -1)."""
    gap = 0
    if barred >= 0:
        gap = _sum_frequencies_below(model, sums, state, barred + 1) - _sum_frequencies_below(
            model, sums, state, barred
        )
    start = _sum_frequencies_below(model, sums, state, token) - (gap if token > barred else 0)
    stop = _sum_frequencies_below(model, sums, state, token + 1) - (
        gap if token + 1 > barred else 0
    )
    return (
        start,
        stop - start,
        _sum_frequencies_below(model, sums, state, len(model.class_of)) - gap,
    )


@compile_kernel
def _compute_intervals(model: Automaton, sums: Array, frame: Array, barred: int) -> Array:
    result = np.empty((len(frame), 3), np.int64)
    state = model.start
    for t in range(len(frame)):
        result[t, 0], result[t, 1], result[t, 2] = _compute_interval(
            model, sums, state, frame[t], barred
        )
        state = advance_state(model, state, frame[t])[1]
    return result


@compile_kernel
def _locate_token(
    model: Automaton, sums: Array, state: int, share: int, barred: int
) -> tuple[int, int, int, int, int]:
    """Return the token at about `share` / 2^32 of the total, its interval, and the next state."""
    low = model.first_arc[0]
    high = len(model.class_of) - 1
    point = share * _compute_interval(model, sums, state, low, barred)[2] >> 32
    while low < high:
        middle = (low + high + 1) >> 1
        if _compute_interval(model, sums, state, middle, barred)[0] <= point:
            low = middle
        else:
            high = middle - 1
    start, size, total = _compute_interval(model, sums, state, low, barred)
    return low, start, size, total, advance_state(model, state, low)[1]


def _convert_to_integer(bits: Array) -> int:
    return int.from_bytes(np.packbits(bits).tobytes()) >> -len(bits) % 8


class ArithmeticCode:
    """A code of frames. No code word is a prefix of another."""

    def __init__(self, model: LanguageModel, is_terminated: bool = False) -> None:
        """If `is_terminated`, frames stop at an end token. Otherwise their length is known."""
        self._stop_token = model.automaton.end if is_terminated else -1
        self._model = model.automaton
        self._barred = -1 if model.padded or is_terminated else model.automaton.end
        weights = (self._model.weight * np.float32(1 << _PRECISION)).astype(np.int32)
        self._sums = np.concatenate([[0], np.cumsum(weights, dtype=np.int64)])

    def encode(self, frame: Array) -> Array:
        """Return the bits of `frame` [length]."""
        low = 0
        width = 1
        scale = 1
        for start, size, total in _compute_intervals(
            self._model, self._sums, frame.astype(np.int64), self._barred
        ).tolist():
            low = low * total + width * start
            width = width * size
            scale = scale * total
        number, count = _find_shortest_code(low, width, scale)
        return np.unpackbits(np.frombuffer(number.to_bytes(count // 8 + 1), np.uint8))[
            8 - count % 8 :
        ]

    def decode(self, bits: Array, length: int) -> tuple[list[int], int]:
        """Return the frame at the start of any bits, and how many it took."""
        bits = bits[: 32 * length + 2]
        # The value's place in the current interval is numerator / denominator.
        numerator = _convert_to_integer(bits)
        denominator = 1 << len(bits)
        tokens = []
        state = self._model.start
        low = 0
        width = 1
        scale = 1
        for _ in range(length):
            share = (numerator << 32) // denominator
            token, start, size, total, after = _locate_token(
                self._model, self._sums, state, share, self._barred
            )
            if numerator * total >= (start + size) * denominator:  # Rounding fell one token short.
                token += 2 if token + 1 == self._barred else 1
                start, size, total = _compute_interval(
                    self._model, self._sums, state, token, self._barred
                )
                after = advance_state(self._model, state, token)[1]
            numerator = numerator * total - start * denominator
            denominator = size * denominator
            low = low * total + width * start
            width = width * size
            scale = scale * total
            state = after
            tokens.append(token)
            if token == self._stop_token:
                break
        return tokens, _find_shortest_code(low, width, scale)[1]


def _find_shortest_code(low: int, width: int, scale: int) -> tuple[int, int]:
    """Return the value and size of the shortest bit prefix within [low, low + width) / scale."""
    count = max(scale.bit_length() - width.bit_length() - 1, 0)
    while ((number := -(-(low << count) // scale)) + 1) * scale > (low + width) << count:
        count += 1
    return number, count
