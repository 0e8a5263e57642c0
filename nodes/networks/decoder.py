"""A receiver's network: the channel decoder and the semantic decoder of eq. 3."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...shared.scenario.config import ModelConfig
from .demapper import Demapper
from .layers import Cache, DecoderLayer, create_dense, create_sinusoids, reserve_features
from .output import Hints, Projection, shortcut, split_rows
from .reader import CHUNK_LOGITS, Reader
from .sampling import sample_vocabulary
from .shortlist import Shortlist
from .vocabulary import Vocabulary

_SIGNAL_GAIN = 3.0  # Keeps the direct weights small, so that they can follow a code that turns.
_CALIBRATION = (64, 16)  # Frames of noise, and their tokens, to which a shortlist is fitted.


@contextmanager
def cache_weight_casts(network: torch.nn.Module) -> Iterator[None]:
    """Make autocast cache the casts of frozen weights, by marking them as needing a gradient."""
    frozen = [
        weight.requires_grad_() for weight in network.parameters() if not weight.requires_grad
    ]
    try:
        yield
    finally:
        for weight in frozen:
            weight.requires_grad_(False)


class Heard(NamedTuple):
    """A batch of frames after the receiver's antennas are combined."""

    symbols: Tensor
    """[batch, symbols] complex: the MMSE estimate of what Alice's encoder gave."""
    sinr: Tensor
    """[batch] signal over interference plus noise, as a plain ratio.

    Where it varies within a frame, this is the one value that gives the same mean squared error.
    """
    header: Tensor | None = None
    """[batch] the system's side information, if it has any."""
    length: int = 0
    """Tokens in each frame."""
    key: Tensor | None = None
    """[batch, key size] the system's key, or a random guess for one who does not know it."""
    transcript: Any = None
    """Under an interactive system it replaces the symbols, and `length` is the longest allowed."""
    enciphered: Tensor | None = None
    """[batch] under the defence `keyed`, whether the receiver lacks the frame's key."""
    symbol_sinr: Tensor | None = None
    """[batch, symbols] each symbol's SINR, where it varies within a frame."""
    size_varies: bool = False
    """Sentences of one length have frames of different sizes, so the size is evidence."""
    labels: Tensor | None = None
    """[batch, attributes] in training only: each frame's classes, or -1 where one is unknown."""

    @property
    def sinrs(self) -> Tensor:
        """[batch, symbols] each symbol's SINR, on any channel."""
        if self.symbol_sinr is None:
            return self.sinr[:, None].expand(self.symbols.shape)
        return self.symbol_sinr

    @property
    def equalised(self) -> Tensor:
        """The zero-forcing estimate: what was sent, plus noise of variance 1/SINR."""
        return self.symbols * (1 + 1 / self.sinrs.clamp(min=1e-12))

    def select_rows(self, index: slice | Tensor) -> Heard:
        return Heard(*(part[index] if isinstance(part, Tensor) else part for part in self))  # type: ignore[arg-type]


class Decoder(Reader):
    """The Transformer decoder, from equalised symbols to tokens."""

    def __init__(self, model: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        size = len(vocabulary.counts)
        self.aligned = model.aligned
        self.reals = 2 * model.symbols_per_token
        self.direct = nn.Linear(self.reals, model.width, bias=False)
        self.dense = create_dense(self.reals + 1, model.dense, model.width)
        self.embedding = nn.Parameter(torch.randn(size, model.width) * model.width**-0.5)
        self.previous = nn.Linear(model.width, model.width, bias=False)
        self.positions = nn.Parameter(create_sinusoids(model.width))
        self.remaining = nn.Parameter(torch.zeros_like(self.positions))
        self.layers = nn.ModuleList(DecoderLayer(model) for _ in range(model.layers))
        self.norm = nn.LayerNorm(model.width)
        self.bias = nn.Parameter(torch.zeros(size))
        self.scale = model.width**0.5
        self.demapper = (
            Demapper(self.reals, model.shortlist, vocabulary) if model.shortlist else None
        )

    @torch.no_grad()
    def init_from_codebook(self, codebook: Tensor) -> None:
        """Set a new network to pick the likeliest row of `codebook` [vocabulary, reals].

        The first features carry the signal to the output untouched, so a logit is a token's
        correlation with the signal plus its log frequency. Gains put the two on one scale.
        """
        self.embedding.mul_(0.3)
        self.embedding[:, : self.reals] = codebook
        self.previous.weight[: self.reals] = 0
        self.previous.weight[:, : self.reals] *= 0.05
        reserve_features(self.positions, self.reals)
        self.direct.weight.copy_(torch.eye(self.direct.out_features, self.reals) * 2 / _SIGNAL_GAIN)
        self.norm.weight[: self.reals] = 0.0 if self.demapper else 2.0  # It adds its own.
        self.bias.copy_(torch.tensor(self.vocabulary.counts).log1p())

    def _reshape_by_token(self, heard: Heard) -> Tensor:
        return torch.view_as_real(heard.symbols).reshape(len(heard.sinr), -1, self.reals)

    def encode_signal(self, heard: Heard) -> tuple[Tensor, list[list[Tensor]]]:
        """Return the inputs [batch, length, width], and each layer's keys and values."""
        reals = self._reshape_by_token(heard)
        batch, length, _ = reals.shape
        quality = heard.sinrs.log1p().view(batch, length, -1).mean(2, keepdim=True)
        features = torch.cat([reals, quality], 2).flatten(0, 1)
        signal = self.direct(_SIGNAL_GAIN * reals) + self.dense(features).view(batch, length, -1)
        index = self.positions[:length] + self.remaining[:length].flip(0)
        memory = signal + index
        inputs = memory if self.aligned else index.expand(batch, -1, -1)
        return inputs, [
            layer.cross.memory.split_heads(memory)
            for layer in cast(list[DecoderLayer], self.layers)
        ]

    def run_demapper(self, heard: Heard) -> tuple[Tensor, Hints]:
        """Return what the demapper, if any, adds to each position's state and to its logits."""
        reals = self._reshape_by_token(heard)
        if self.demapper is None:
            return torch.zeros_like(reals[..., :1]), Hints.create_empty(reals)
        evidence = self.demapper.compute_evidence(
            reals, heard.sinrs.unflatten(1, (reals.shape[1], -1))
        )
        widened = F.pad(evidence, (0, self.embedding.shape[1] - evidence.shape[2]))
        return widened, self.demapper(evidence, self.embedding)

    def lookup_embeddings(self, tokens: Tensor) -> Tensor:
        embedded: Tensor = self.previous(F.embedding(tokens, self.embedding) * self.scale)
        return embedded

    def compute_states(self, heard: Heard, tokens: Tensor) -> Tensor:
        """Return [batch, length, width]: each position's state, given the true tokens before it."""
        return self._run_layers(
            heard, F.pad(tokens[:, :-1], (1, 0), value=self.vocabulary.start), True
        )

    def _compute_marginal_states(self, heard: Heard) -> Tensor:
        start = torch.full((1, 1), self.vocabulary.start, device=heard.sinr.device)
        return self._run_layers(heard, start, causal=False)

    def _run_layers(self, heard: Heard, previous: Tensor, causal: bool) -> Tensor:
        x, memories = self.encode_signal(heard)
        x = x + self.lookup_embeddings(previous)
        for layer, memory in zip(self.layers, memories, strict=True):
            x = layer(x, memory, causal=causal)
        return cast(Tensor, self.norm(x))

    def forward(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cross-entropy in nats: summed with `weights`, and [batch, length]."""
        return self._compute_loss(heard, self.compute_states(heard, tokens), tokens, weights)

    def compute_marginal_loss(
        self, heard: Heard, tokens: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._compute_loss(heard, self._compute_marginal_states(heard), tokens, weights)

    def _compute_loss(
        self, heard: Heard, states: Tensor, tokens: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        evidence, hints = self.run_demapper(heard)
        matrix: Tensor = self.embedding
        bias: Tensor = self.bias
        if shortcut.get() == "sampled softmax" and self.demapper is None:
            counts = torch.from_numpy(self.vocabulary.counts).to(tokens.device)
            chosen, log_weights, tokens = sample_vocabulary(counts, tokens)
            matrix = F.embedding(chosen, self.embedding)
            bias = self.bias[chosen] + log_weights
        return Projection(matrix, bias).compute_cross_entropy(
            states + evidence, hints, tokens, weights
        )

    def logits(self, heard: Heard, tokens: Tensor) -> Tensor:
        evidence, hints = self.run_demapper(heard)
        return self._compute_logits(self.compute_states(heard, tokens) + evidence, hints)

    def iter_marginals(self, heard: Heard) -> Iterator[Tensor]:
        states = self._compute_marginal_states(heard)
        (evidence, hints) = self.run_demapper(heard)
        size = max(1, CHUNK_LOGITS // (states.shape[1] * len(self.bias)))
        for rows in split_rows(len(states), size):
            yield self._compute_logits(
                states[rows] + evidence[rows], hints.select_positions(rows)
            ).softmax(2)

    def _compute_logits(self, states: Tensor, hints: Hints) -> Tensor:
        return hints.add_to(F.linear(states, self.embedding, self.bias).float())

    def decode(self, heard: Heard) -> Tensor:
        """Return tokens [batch, length], greedy and free-running."""
        with torch.no_grad(), cache_weight_casts(self):
            return self._search_greedily(heard)

    def _search_greedily(self, heard: Heard) -> Tensor:
        inputs, memories = self.encode_signal(heard)
        batch, length, _ = inputs.shape
        shortlists = shortcut.get() == "shortlist" and self.demapper is None
        shortlist = self._shortlist if shortlists else None
        output = shortlist or Projection(self.embedding, self.bias)
        evidence, hints = self.run_demapper(heard)
        signals = [Cache(length).append_positions(*memory) for memory in memories]
        caches = [Cache(length) for _ in self.layers]
        tokens = [torch.full((batch, 1), self.vocabulary.start, device=inputs.device)]
        for position in range(length):
            x = inputs[:, position, None] + self.lookup_embeddings(tokens[-1])
            for layer, memory, cache in zip(self.layers, signals, caches, strict=True):
                x = layer(x, memory, causal=False, cache=cache)
            state = self.norm(x[:, 0]) + evidence[:, position]
            tokens.append(
                output.find_best_tokens(state, hints.select_positions(slice(None), position))
            )
        return torch.cat(tokens[1:], 1)

    @cached_property
    def _shortlist(self) -> Shortlist | None:
        """For weights that no longer change. None if it misses tokens that a full search finds."""
        draws = torch.Generator().manual_seed(0)
        device = self.bias.device
        counts = torch.from_numpy(self.vocabulary.counts)
        (frames, length) = _CALIBRATION
        tokens = torch.multinomial(counts + 1.0, frames * length, True, generator=draws)
        sinr = torch.logspace(-0.5, 2, frames)
        symbols = torch.randn(frames, length * self.reals // 2, dtype=torch.cfloat, generator=draws)
        heard = Heard((symbols * (sinr / (1 + sinr)).sqrt()[:, None]).to(device), sinr.to(device))
        states = self.compute_states(heard, tokens.view(frames, length).to(device)).float()
        fitted = states[:, 1::2].flatten(0, 1)
        held_out = states[:, ::2].flatten(0, 1)
        shortlist = Shortlist(self.embedding, self.bias, counts.to(device), fitted)
        return shortlist if shortlist.is_accurate(held_out) else None
