"""Finding the likeliest token without computing every logit.

Common tokens get their exact logits. The rest are ranked by a low-rank approximation, and only the
best few of them get theirs.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .output import Hints, Projection

_COMMON = 1024
_RANK = 40
_CANDIDATES = 16
_MAX_MISSES = 0.004


class Shortlist:
    """An approximate search for the highest logit."""

    def __init__(self, matrix: Tensor, bias: Tensor, counts: Tensor, states: Tensor) -> None:
        """Fit the approximation with the least mean squared error on `states` [n, width]."""
        self._matrix = matrix
        self._bias = bias
        order = counts.argsort(descending=True, stable=True)
        self._common, self._rare = order.tensor_split([min(_COMMON, len(order) // 2)])
        with torch.autocast(matrix.device.type, enabled=False):
            self._mean = states.mean(0)
            width = matrix.shape[1]
            spread = torch.linalg.cholesky(states.T.cov() + 1e-3 * torch.eye(width).to(states))
            rows = matrix[self._rare] - matrix[self._rare].mean(0)
            axes = torch.linalg.eigh(spread.T @ (rows.T @ rows) @ spread)[1][:, -_RANK:]
            self._reduce = torch.linalg.solve(spread.T, axes)
            table = rows @ (spread @ axes)
            offsets = bias[self._rare] + rows @ self._mean
        self._exact = Projection(matrix[self._common], bias[self._common])
        self._preview = Projection(table, offsets - offsets.mean())

    def is_accurate(self, states: Tensor) -> bool:
        """Return whether it nearly always finds the token that a full search does."""
        none = Hints.create_empty(states)
        full = Projection(self._matrix, self._bias).find_best_tokens(states, none)
        rival = self._compute_logits(
            states, torch.cat([self.find_best_tokens(states, none), full], 1)
        )
        return bool((rival[:, 0] < rival[:, 1]).float().mean() <= _MAX_MISSES)

    def find_best_tokens(self, states: Tensor, none: Hints) -> Tensor:
        """Return the likeliest token [rows, 1] for `states` [rows, width], without hints."""
        reduced = (states - self._mean) @ self._reduce
        rare = self._preview.find_best_tokens(reduced, none, min(_CANDIDATES, len(self._rare)))
        tokens = torch.cat(
            [self._common[self._exact.find_best_tokens(states, none)], self._rare[rare]], 1
        )
        return tokens.gather(1, self._compute_logits(states, tokens).argmax(1, keepdim=True))

    def _compute_logits(self, states: Tensor, tokens: Tensor) -> Tensor:
        return (F.embedding(tokens, self._matrix) * states[:, None]).sum(2) + self._bias[tokens]
