"""Alice's record of one message, from which the coordinator computes its cost and its leak."""

import math
from collections import defaultdict

import numpy as np

from ...shared.arrays import Array, Arrays


class AdaptiveCode:
    """The length of an arithmetic code under the Krichevsky–Trofimov estimator."""

    def __init__(self, symbol_count: int) -> None:
        self._counts = np.full(symbol_count, 0.5)

    def count_bits(self, symbols: Array) -> int:
        """Return the bits of a code word for `symbols`, and adapt to them."""
        nats = self._compute_total_nats()
        self._counts += np.bincount(symbols, minlength=len(self._counts))
        return math.ceil((self._compute_total_nats() - nats) / math.log(2)) + 1

    def _compute_total_nats(self) -> float:
        return math.lgamma(self._counts.sum()) - sum(map(math.lgamma, self._counts))


class Ledger:
    """Named arrays that grow with each round. `docs/protocol.md` lists them."""

    def __init__(self) -> None:
        self.block_count = 0
        self.control_bits = 0
        self._parts: dict[str, list[Array]] = defaultdict(list)

    def append_values(self, **values: Array | int) -> None:
        """Extend each named array."""
        for name, value in values.items():
            self._parts[name].append(np.atleast_1d(value).astype(np.int64))

    def build_arrays(self) -> Arrays:
        """Return the arrays by name."""
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}
