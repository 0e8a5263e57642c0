"""Counting the n-grams of a text, as sorted arrays."""

from collections.abc import Iterable

import numpy as np

from .....shared.arrays import Array


def count_keys(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys, rising, and how often each occurs. It sorts `keys` in place."""
    keys.sort()
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], np.diff(starts, append=len(keys))


def count_ngrams(
    text: Iterable[Array], order: int, base: int, start: int, end: int
) -> tuple[Array, Array]:
    """Count the n-grams in frames [n, length], each as a number with a digit in `base` per token.

    `start` tokens stand before each frame, and one `end` token after it.
    """
    keys = []
    for frames in text:
        edged = np.pad(
            frames.astype(np.int32), ((0, 0), (order - 1, 1)), constant_values=(start, end)
        )
        grams = np.zeros((len(frames), frames.shape[1] + 1), np.int64)
        for offset in range(order):
            grams *= base
            grams += edged[:, offset : offset + grams.shape[1]]
        keys.append(grams.ravel())
    return count_keys(np.concatenate(keys))
