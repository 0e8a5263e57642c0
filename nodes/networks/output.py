"""The output projection and its loss, which is most of a receiver's work.

A batch's logits are never held whole: they are made, used and overwritten a chunk at a time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_CHUNK_BYTES = 24_000_000
_GROUP = 32
_MIN_NATS = -40.0  # Smaller chances change no sum, and underflow is ten times slower.

Shortcut = Literal["sampled softmax", "shortlist"]
shortcut: ContextVar[Shortcut | None] = ContextVar("shortcut", default=None)


@contextmanager
def enable_approximation(by: Shortcut, on: bool = True) -> Iterator[None]:
    """Make each `Decoder` use the approximation `by`, and no other, within the context."""
    token = shortcut.set(by if on else None)
    try:
        yield
    finally:
        shortcut.reset(token)


def _count_chunk_rows(table: Tensor) -> int:
    """Return the rows per chunk. Each chunk reads the whole `table`, so there is a minimum."""
    return max(_CHUNK_BYTES // (len(table) * table.element_size()), 256)


def split_rows(rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, rows, size)]


class Hints(NamedTuple):
    """Amounts [..., K] to add to the logits of a few distinct tokens [..., K] at each position."""

    tokens: Tensor
    logits: Tensor

    @classmethod
    def create_empty(cls, states: Tensor) -> Hints:
        empty = states.new_empty(*states.shape[:-1], 0)
        return cls(empty.long(), empty)

    def select_positions(self, *index: int | slice) -> Hints:
        return Hints(self.tokens[index], self.logits[index])

    def add_to(self, logits: Tensor) -> Tensor:
        return logits.scatter_add_(-1, self.tokens, self.logits.to(logits.dtype))


class Projection:
    """Logits = states · matrixᵀ + bias, with the bias as a column: adding it costs a whole pass."""

    def __init__(self, matrix: Tensor, bias: Tensor) -> None:
        device = matrix.device.type
        autocast = torch.is_autocast_enabled(device)
        self._dtype = torch.get_autocast_dtype(device) if autocast else torch.float32
        self._extra = 8 if autocast else 1  # bf16 kernels want rows of whole vectors.
        columns = F.pad(bias[:, None], (0, self._extra - 1))
        self._table = torch.cat([matrix, columns], 1)
        self._padded: Tensor | None = None

    def _append_bias_column(self, states: Tensor) -> Tensor:
        return F.pad(states, (0, self._extra), value=1.0)

    def compute_cross_entropy(
        self, states: Tensor, hints: Hints, tokens: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Compute the cross-entropy in nats of `states` [batch, length, width] against `tokens`.

        Gives the sum under `weights`, which has a gradient, and each token's own.
        """
        states = self._append_bias_column(states.flatten(0, 1))
        hinted, amounts = (part.flatten(0, 1) for part in hints)
        total, nats = _CrossEntropy.apply(
            states, self._table, amounts, hinted, tokens.flatten(), weights.flatten(), self._dtype
        )
        return total, nats.view(tokens.shape)

    def find_best_tokens(self, states: Tensor, hints: Hints, count: int = 1) -> Tensor:
        """Return the likeliest `count` tokens [rows, count] for each of `states` [rows, width].

        A maximum is far cheaper than its position, so this finds the best groups of tokens first.
        """
        if self._padded is None:
            filler = self._table.new_zeros(-len(self._table) % _GROUP, self._table.shape[1])
            filler[:, -self._extra] = -1e30
            self._padded = torch.cat([self._table, filler]).to(self._dtype)
        result = []
        for rows in split_rows(len(states), _count_chunk_rows(self._padded)):
            logits = hints.select_positions(rows).add_to(
                self._append_bias_column(states[rows]) @ self._padded.T
            )
            logits = logits.view(len(logits), _GROUP, -1)
            groups = _find_best_groups(logits, min(count, logits.shape[2]))
            members = logits.gather(2, groups[:, None].expand(-1, _GROUP, -1)).flatten(1)
            at = members.topk(count, sorted=False).indices
            member = at // groups.shape[1]
            group = groups.gather(1, at % groups.shape[1])
            result.append(member * logits.shape[2] + group)
        return torch.cat(result)


def _find_best_groups(logits: Tensor, count: int) -> Tensor:
    """Return [rows, count] the groups with the highest `logits` [rows, members, groups]."""
    # Positive floats sort as their bits do, and an integer maximum is several times faster.
    bits = logits.view(torch.int16 if logits.element_size() == 2 else torch.int32)
    best = bits.amax(1).topk(count, sorted=False)
    return (best if best.values.min() > 0 else logits.amax(1).topk(count, sorted=False)).indices


class _CrossEntropy(torch.autograd.Function):
    """Takes each chunk's gradients in the forward pass, while its logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        table: Tensor,
        amounts: Tensor,
        hinted: Tensor,
        tokens: Tensor,
        weights: Tensor,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        grad_states = torch.empty_like(states) if ctx.needs_input_grad[0] else None
        grad_table = torch.zeros_like(table) if ctx.needs_input_grad[1] else None
        grad_amounts = torch.empty_like(amounts) if ctx.needs_input_grad[2] else None
        states = states.to(dtype)
        table = table.to(dtype)
        nats = torch.empty_like(weights)
        size = min(_count_chunk_rows(table), len(states))
        buffer = states.new_empty(size, len(table))
        for rows in split_rows(len(states), size):
            chunk = states[rows]
            target = tokens[rows, None]
            weight = weights[rows, None]
            scores = torch.mm(chunk, table.T, out=buffer[: len(chunk)])
            Hints(hinted[rows], amounts[rows]).add_to(scores)
            torch.log_softmax(scores, 1, out=scores)
            target_scores = scores.gather(1, target).float()
            nats[rows] = -target_scores[:, 0]
            if grad_states is not None:
                scores.clamp_(min=_MIN_NATS).exp_().scatter_(
                    1, target, target_scores.expm1().to(dtype)
                )
                grad_states[rows] = (scores @ table) * weight
            if grad_amounts is not None:
                grad_amounts[rows] = scores.gather(1, hinted[rows]) * weight
            if grad_table is not None and dtype == torch.float32:
                grad_table.addmm_(scores.T, chunk * weight)
            elif grad_table is not None:
                grad_table += scores.T @ (chunk * weight).to(dtype)
        ctx.gradients = grad_states, grad_table, grad_amounts
        ctx.mark_non_differentiable(nats)
        return (nats * weights).sum(), nats

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        scaled = [None if grad is None else grad.mul_(upstream[0]) for grad in ctx.gradients]
        del ctx.gradients
        return *scaled, None, None, None, None
