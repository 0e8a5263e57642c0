"""The public functions of a conversation: its pads, its dither and its tags."""

import hashlib

import numpy as np

from ..arrays import Array
from ..draws import create_generator

TAG_BITS = 32


def compute_toeplitz_hash(bits: Array, diagonals: Array) -> Array:
    """Return T·bits mod 2 by FFT, where T[i, j] = diagonals[i − j + len(bits) − 1]."""
    from scipy import fft

    size = fft.next_fast_len(len(diagonals), real=True)
    spectrum = fft.rfft(diagonals.astype(float), size) * fft.rfft(bits.astype(float), size)
    sums = fft.irfft(spectrum, size)[len(bits) - 1 : len(diagonals)]
    return np.asarray(np.rint(sums).astype(np.int64) & 1, np.uint8)


class PadSource:
    """One end's record of a conversation's accepted payloads and of Bob's answers."""

    def __init__(self, public_seed: int) -> None:
        self._public_seed = public_seed
        self._accepted = np.zeros(0, np.uint8)
        self._answers = hashlib.sha256()
        self._round = 0

    def draw_dither(self, size: int) -> Array:
        """Return this round's public dither."""
        return self._draw_public_bits("dither", size)

    def compute_pad(self, size: int) -> Array:
        """Return this round's pad: a fresh public Toeplitz hash of the accepted payloads."""
        if not (size and len(self._accepted)):
            return np.zeros(size, np.uint8)
        diagonals = self._draw_public_bits("matrix", len(self._accepted) + size - 1)
        return compute_toeplitz_hash(self._accepted, diagonals)

    def compute_tag(self, passed: Array, payloads: Array) -> Array:
        """Return the tag of a round whose blocks `passed`, with their joined `payloads`.

        The proof needs it not to depend on an earlier round's payloads.
        """
        digest = self._answers.copy()
        digest.update(passed.tobytes() + payloads.tobytes())
        return np.frombuffer(digest.digest()[: TAG_BITS // 8], np.uint8)

    def finish_round(self, accepted: Array, payloads: Array) -> None:
        """Record which blocks Bob `accepted`, and their joined `payloads`."""
        self._answers.update(accepted.tobytes() + b"\2")
        self._accepted = np.concatenate([self._accepted, payloads])
        self._round += 1

    def _draw_public_bits(self, purpose: str, size: int) -> Array:
        generator = create_generator(self._public_seed, purpose, self._round)
        return generator.integers(2, size=size, dtype=np.uint8)
