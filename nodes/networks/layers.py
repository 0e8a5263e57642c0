"""Pre-norm Transformer layers for batches of one length, which need no padding masks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...shared.scenario.config import MAX_FRAME_TOKENS, ModelConfig


def create_zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Return a zeroed layer, so that a residual branch that ends in it starts as the identity."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def create_dense(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(True), create_zero_linear(hidden, outputs)
    )


def create_sinusoids(width: int) -> Tensor:
    """Return position features [MAX_FRAME_TOKENS, width]."""
    feature = torch.arange(width)
    angles = torch.arange(MAX_FRAME_TOKENS)[:, None] * 1000 ** -(feature // 2 * 2 / width)
    return torch.sin(angles + feature % 2 * torch.pi / 2)


def reserve_features(table: Tensor, features: int, values: Tensor | float = 0.0) -> None:
    """Set each row's first `features`, and centre the row so that layer norm preserves them."""
    table[:, :features] = values
    table[:, features:] -= table.sum(1, keepdim=True) / (table.shape[1] - features)


def compute_attention(query: Tensor, key: Tensor, value: Tensor, causal: bool = False) -> Tensor:
    """Return the attention [batch, length, heads × size] of inputs [batch, heads, length, size]."""
    if query.is_cuda:
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=causal)
    else:  # On a CPU, at these lengths, plain products beat the fused kernel.
        # With the keys' positions first, softmax runs on whole vectors and not on short rows.
        scores = (key @ (query * query.shape[-1] ** -0.5).mT).permute(2, 0, 1, 3)
        if causal:
            scores = scores + torch.full_like(scores[:, 0, 0], -torch.inf).tril(-1)[:, None, None]
        mixed = (value.mT @ scores.softmax(0).permute(1, 2, 0, 3)).mT
    return mixed.transpose(1, 2).flatten(2).contiguous()


class Heads(nn.Linear):
    """Projects [batch, length, width] to `parts` tensors [batch, heads, length, size]."""

    def __init__(self, model: ModelConfig, parts: int) -> None:
        super().__init__(model.width, parts * model.width, bias=False)
        self.split = (parts, model.heads, model.width // model.heads)

    def split_heads(self, x: Tensor) -> list[Tensor]:
        return [part.transpose(1, 2) for part in self(x).unflatten(2, self.split).unbind(2)]


class Cache:
    """Keys and values, for a decoder that attends from one position at a time.

    The batch is the last axis, so that each product is of long vectors.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._filled = 0

    def append_positions(self, key: Tensor, value: Tensor) -> Cache:
        """Add positions [batch, heads, positions, size]."""
        batch, heads, count, size = key.shape
        if not self._filled:
            self._store = key.new_empty(2, self._length, size, batch, heads, dtype=torch.float32)
        for store, part in zip(self._store, (key, value), strict=True):
            store[self._filled : self._filled + count] = part.permute(2, 3, 0, 1)
        self._filled += count
        return self

    def compute_attention(self, query: Tensor) -> Tensor:
        """Return the attention [batch, 1, heads × size] of `query` [batch, heads, 1, size]."""
        keys, values = self._store[:, : self._filled]
        query = query.permute(2, 3, 0, 1).contiguous().float() * query.shape[3] ** -0.5
        weights = (keys * query).sum(1, keepdim=True).softmax(0)
        mixed: Tensor = (weights * values).sum(0)
        return mixed.permute(1, 2, 0).flatten(1).contiguous()[:, None]


class SelfAttention(nn.Module):
    """A residual self-attention sublayer."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(model.width)
        self.heads = Heads(model, 3)
        self.out = create_zero_linear(model.width, model.width)

    def forward(self, x: Tensor, causal: bool = False, cache: Cache | None = None) -> Tensor:
        query, key, value = self.heads.split_heads(self.norm(x))
        mixed = (
            cache.append_positions(key, value).compute_attention(query)
            if cache
            else compute_attention(query, key, value, causal)
        )
        update: Tensor = self.out(mixed)
        return x + update


class CrossAttention(nn.Module):
    """A residual sublayer that attends over the received signal."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(model.width)
        self.query = Heads(model, 1)
        self.memory = Heads(model, 2)
        self.out = create_zero_linear(model.width, model.width)

    def forward(self, x: Tensor, memory: list[Tensor] | Cache) -> Tensor:
        """Add the attention of `x` over `memory`, which holds the signal's keys and values."""
        (query,) = self.query.split_heads(self.norm(x))
        update: Tensor = self.out(
            memory.compute_attention(query)
            if isinstance(memory, Cache)
            else compute_attention(query, memory[0], memory[1])
        )
        return x + update


class FeedForward(nn.Module):
    """A residual feed-forward sublayer."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(model.width)
        self.dense = create_dense(model.width, model.feedforward, model.width)

    def forward(self, x: Tensor) -> Tensor:
        # On a matrix, the in-place ReLU acts on a tensor and not on a view, which is cheaper.
        update: Tensor = self.dense(self.norm(x).flatten(0, 1))
        return x + update.view(x.shape)


class DecoderLayer(nn.Module):
    """Self-attention, attention over the signal, and a feed-forward sublayer."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(model)
        self.cross = CrossAttention(model)
        self.feedforward = FeedForward(model)

    def forward(
        self, x: Tensor, memory: list[Tensor] | Cache, causal: bool, cache: Cache | None = None
    ) -> Tensor:
        out: Tensor = self.feedforward(self.cross(self.attention(x, causal, cache), memory))
        return out
