"""Choosing each block's rate and power from Alice's sounding, within the mean power limit."""

from bisect import bisect_left

import numpy as np

from ...shared.arrays import Array
from .blocks import IDLE, THRESHOLDS

POWERS = np.logspace(-4, 1, 101)
"""Over the limit on the mean: those at which credits are tabulated. The last is the peak."""
_HISTORY_BLOCKS = 2048
_TARGET_RESERVE = 4.0
_MIN_HORIZON_BLOCKS = 128
_PRICES = np.logspace(-1, 4, 257)


class LinkAdapter:
    """Alice's policy. A block's choice depends on its own sounding and on earlier ones alone."""

    def __init__(self) -> None:
        self._margin_db = 0.0
        self._reserve = 0.0
        """Unspent energy, in blocks at the power limit."""
        self._history = np.zeros(0)

    def select_highest_rates(self, sinr: Array) -> tuple[Array, Array]:
        """Return the rates and powers [blocks] that carry the most, with no power above 1."""
        powers = self._compute_powers(sinr)
        rates = (powers <= 1).sum(1) - 1
        return rates, powers[np.arange(len(rates)), rates]

    def allocate_power(self, sinr: Array, credits: Array) -> tuple[Array, Array]:
        """Return the rates and powers [blocks] that earn the most for their energy.

        `sinr` [blocks] is Bob's at the power limit, and `credits` is [rates, POWERS].
        """
        powers = self._compute_powers(sinr)
        values = _interpolate_credits(credits, powers)
        values -= self._find_price(credits, len(sinr)) * powers
        rates = values.argmax(1)
        reserve = self._reserve
        for index, rate in enumerate(rates.tolist()):
            reserve += 1
            if powers[index, rate] > reserve:
                rates[index] = values[index, powers[index] <= reserve].argmax()
            reserve -= powers[index, rates[index]]
        return rates, powers[np.arange(len(rates)), rates]

    def record_round(self, sinr: Array, powers: Array, passed: Array) -> None:
        """Account for the blocks that were used, and adapt the margin to their losses."""
        self._reserve = max(self._reserve + float((1 - powers).sum()), 0)
        self._history = np.concatenate([self._history, sinr])[-_HISTORY_BLOCKS:]
        sent_count = np.count_nonzero(powers)
        # A margin also helps Eve, so the larger it is, the more loss is tolerated.
        excess = sent_count * (0.97 - 0.04 * self._margin_db) - passed.sum()
        self._margin_db = max(self._margin_db + 4 * excess / (sent_count + 16), 0)

    def _compute_powers(self, sinr: Array) -> Array:
        """Return [blocks, rates] the power that each rate needs, which rises with the rate."""
        return np.asarray(THRESHOLDS * 10 ** (self._margin_db / 10) / sinr.clip(1e-30)[:, None])

    def _find_price(self, credits: Array, block_count: int) -> float:
        """Return the lowest price, in bits, at which the earlier blocks would be within budget."""
        if not len(self._history):
            return 0.0
        powers = self._compute_powers(self._history)
        values = _interpolate_credits(credits, powers)
        budget = 1 + (self._reserve - _TARGET_RESERVE) / max(block_count, _MIN_HORIZON_BLOCKS)

        def is_within_budget(price: float) -> bool:
            rates = (values - price * powers).argmax(1)
            return bool(powers[np.arange(len(rates)), rates].mean() <= budget)

        return float(_PRICES[bisect_left(_PRICES[:-1], True, key=is_within_budget)])


def _interpolate_credits(credits: Array, powers: Array) -> Array:
    """Return [blocks, rates] the credit at `powers`, less the bit of an acknowledgement."""
    levels = np.log(powers.clip(POWERS[0]))
    values = np.stack(
        [
            np.interp(column, np.log(POWERS), row - 1, right=-np.inf)
            for column, row in zip(levels.T, credits, strict=True)
        ],
        1,
    )
    values[:, IDLE] = 0
    return values
