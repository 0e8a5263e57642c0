"""The description of a per-sample score."""

import math

import numpy as np
from pydantic import BaseModel, Field

from ..arrays import Array


class Metric(BaseModel, frozen=True):
    """A score of one reconstructed sample, whose mean is a column of the results."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")
    label: str = Field(max_length=80)
    leak_margin: float = Field(ge=0)
    """An attack must beat the blind guess by more than this to count as recovering content."""
    decode_margin: float = Field(ge=0)
    """Bob must beat the blind guess by this much, or the audit is inconclusive."""
    is_higher_better: bool = True
    bounds: tuple[float | None, float | None] = (None, None)
    complete_threshold: float | None = None
    """A sample that scores at least this counts in `read_share`."""
    subject: str = ""
    """For a score in [0, 1], what it is a share of, such as `words`."""

    @property
    def sign(self) -> int:
        """The factor that turns a difference of scores into a gain."""
        return 1 if self.is_higher_better else -1

    @property
    def is_share(self) -> bool:
        """Whether every score lies in [0, 1]."""
        return self.bounds == (0, 1)

    def is_complete(self, scores: Array) -> Array:
        """Return whether each of `scores` reaches `complete_threshold`."""
        assert self.complete_threshold is not None
        return np.asarray(self.sign * scores > self.sign * self.complete_threshold - 1e-6)

    def clamp_value(self, value: float) -> float:
        """Return `value` limited to the metric's bounds."""
        low, high = self.bounds
        return min(
            max(value, -math.inf if low is None else low), math.inf if high is None else high
        )
