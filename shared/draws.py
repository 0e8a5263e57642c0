"""Random draws that depend on a key and a purpose, and on nothing that happened before.

So a run repeats exactly, a resumed run equals an unbroken one, and a batch may be split.
"""

import hashlib
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from .arrays import Array

Count = Annotated[int, Field(ge=0, le=1 << 16)]


def derive_seed(*key: str | int) -> int:
    """Return a 63-bit seed for the key."""
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest()) >> 1


def create_generator(*key: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*key))


class Draws(BaseModel):
    """Draws for a batch of `size` sentences, of which the holder has rows `start` to `stop`.

    The batch is sent `repeats` times, once at each SNR, and those copies are numbered from
    `first_copy`. Each copy has its own draws, except for those that are `paired`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    seed: int
    size: Count
    start: Count
    stop: Count
    repeats: Count = 1
    first_copy: Count = 0

    @property
    def rows(self) -> int:
        return (self.stop - self.start) * self.repeats

    def _draw_rows(
        self, purpose: str, paired: bool, draw: Callable[[np.random.Generator], Array]
    ) -> Array:
        def draw_copy(copy: int) -> Array:
            rng = (
                create_generator(self.seed, purpose, copy)
                if copy
                else create_generator(self.seed, purpose)
            )
            return draw(rng)[self.start : self.stop]

        copies = range(self.first_copy, self.first_copy + self.repeats)
        return np.concatenate(
            [draw_copy(0)] * self.repeats if paired else list(map(draw_copy, copies))
        )

    def uniform(self, purpose: str, *shape: int) -> Array:
        """Return [rows, *shape] in [0, 1)."""
        return self._draw_rows(purpose, False, lambda rng: rng.random((self.size, *shape)))

    def normal(self, purpose: str, *shape: int, paired: bool = False) -> Array:
        """Return [rows, *shape] complex64, circular, with unit variance.

        Fading is `paired`, so that SNRs compare pair by pair. Noise never is: subtracting two
        copies would cancel it.
        """
        whole = (self.size, *shape, 2)
        pairs = self._draw_rows(purpose, paired, lambda rng: rng.standard_normal(whole, np.float32))
        return (pairs * np.float32(0.5**0.5)).view(np.complex64)[..., 0]
