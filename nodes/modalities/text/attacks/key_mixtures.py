"""Likelihoods of a keyed encoder's symbols, marginalised over sampled keys."""

import torch
from torch import Tensor

from .....shared.arrays import Array
from ....attacks.secret_encoder import SecretEncoder, draw_stratified_keys
from ....networks.decoder import Heard
from ....networks.vocabulary import Vocabulary
from .codebook import Codebook, Likelihood

_MAX_CODEWORDS = 1 << 21  # Keys × vocabulary: a large vocabulary gets fewer keys.
_CHUNK_SCORES = 2_000_000
_QUERY_TOKENS = 16_384
_GRID_POINTS = 20  # On each axis of the complex plane.
_MAX_HISTOGRAM_CELLS = 1 << 26
_MIN_VARIANCE = 0.01
_MIXTURE_KEYS = 64


def limit_key_count(count: int, vocabulary: Vocabulary) -> int:
    """Return `count`, or as many keys as the budget of codewords allows."""
    return min(count, max(_MAX_CODEWORDS // int((vocabulary.counts > 0).sum()), 8))


class KeyedCodebooks:
    """The codeword of each token of the training text, under each of several keys."""

    def __init__(
        self,
        encoder: SecretEncoder,
        layout: Codebook,
        text: list[Array],
        keys: Tensor,
        device: torch.device,
    ) -> None:
        """Query `encoder` with every token once for each key, in frames of a typical length."""
        self.layout = layout
        counts = torch.from_numpy(encoder.system.vocabulary.counts).to(device)
        self._vocabulary_size = len(counts)
        self._tokens = counts.nonzero()[:, 0]
        size = len(self._tokens)
        length = max(text, key=len).shape[1]
        generator = torch.Generator().manual_seed(0)

        def query_codewords(key: Tensor) -> Tensor:
            order = torch.randperm(size, generator=generator).to(device)
            indices = order[torch.arange(-(-size // length) * length) % size].view(-1, length)
            blocks = [
                layout.extract_blocks(encoder(part, key[None]), length)
                for part in self._tokens[indices].split(max(_QUERY_TOKENS // length, 1))
            ]
            return torch.cat(blocks).flatten(0, 1)[order.argsort()]

        self.codewords = torch.stack([query_codewords(key) for key in keys])
        """[keys, tokens, reals]"""
        residual = (query_codewords(keys[0]) - self.codewords[0]).square().mean()
        self.context_variance = float(residual)
        """Half the mean squared change of a complex symbol when its token moves, under one key."""
        self.log_prior = (counts[self._tokens] / counts.sum()).log().to(self.codewords)

    def expand_to_vocabulary(self, log_likelihoods: Tensor) -> Tensor:
        """Return [..., vocabulary] from [..., tokens]; the others get the mean likelihood."""
        mean = (log_likelihoods + self.log_prior).logsumexp(-1, keepdim=True)
        expanded = mean.repeat(1, 1, self._vocabulary_size)
        return expanded.index_copy_(2, self._tokens, log_likelihoods)


def build_signal_terms(layout: Codebook, heard: Heard, variance: float) -> Tensor:
    """Return [batch, length, 2 × reals], whose product with `build_table` is a log-likelihood.

    `variance` is that of the model's error in each complex symbol.
    """
    sinrs = layout.extract_blocks(torch.complex(heard.sinrs, heard.sinrs), heard.length)
    scaled = layout.extract_blocks(heard.symbols, heard.length) * (1 + sinrs)
    return torch.cat([2 * scaled, -sinrs], 2) / (1 + variance * sinrs).repeat(1, 1, 2)


def build_table(codewords: Tensor) -> Tensor:
    """Return `codewords` [..., reals] with their squares appended."""
    return torch.cat([codewords, codewords.square()], -1)


class BlockMixture:
    """Each token's block is its codeword under one of the keys, drawn anew for each token."""

    def __init__(self, codebooks: KeyedCodebooks) -> None:
        self._codebooks = codebooks
        self._table = build_table(codebooks.codewords)

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        terms = build_signal_terms(self._codebooks.layout, heard, 4 * _MIN_VARIANCE)
        chunk_rows = max(_CHUNK_SCORES // self._table.shape[:2].numel(), 1)
        parts = [
            (rows @ self._table.mT).logsumexp(0) for rows in terms.flatten(0, 1).split(chunk_rows)
        ]
        return self._codebooks.expand_to_vocabulary(torch.cat(parts).view(*terms.shape[:2], -1))


class SymbolMixture:
    """Each symbol is drawn alone from its values under the keys, which are binned on a grid."""

    def __init__(self, codebooks: KeyedCodebooks) -> None:
        self._codebooks = codebooks
        pairs = codebooks.codewords.unflatten(2, (-1, 2)).permute(2, 0, 1, 3)
        limit = min(float(pairs.abs().max()), 3.0) + 1e-6
        step = 2 * limit / (_GRID_POINTS - 1)
        axis = torch.linspace(-limit, limit, _GRID_POINTS, device=pairs.device)
        self._table = build_table(torch.cartesian_prod(axis, axis))
        self._variance = _MIN_VARIANCE + step**2 / 6
        bins = ((pairs + limit) / step).round().long().clamp(0, _GRID_POINTS - 1)
        cells = bins[..., 0] * _GRID_POINTS + bins[..., 1]
        self._histograms = pairs.new_zeros(len(pairs), len(self._table), pairs.shape[2])
        """[symbols, cells, tokens]"""
        self._histograms.scatter_add_(1, cells, torch.ones_like(pairs[..., 0]))

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        terms = build_signal_terms(self._codebooks.layout, heard, self._variance)
        by_symbol = terms.flatten(0, 1).unflatten(1, (2, -1, 2)).permute(2, 0, 1, 3).flatten(2)
        total = terms.new_zeros(by_symbol.shape[1], self._histograms.shape[2])
        for symbol_terms, histogram in zip(by_symbol, self._histograms, strict=True):
            kernel = (symbol_terms @ self._table.T).softmax(1).clamp(min=1e-12)
            total += (kernel @ histogram).log_()
        return self._codebooks.expand_to_vocabulary(total.view(*terms.shape[:2], -1))


def list_mixtures(
    encoder: SecretEncoder, layout: Codebook, text: list[Array], device: torch.device
) -> list[Likelihood]:
    """Return the mixtures over keys that fit in memory."""
    key_count = limit_key_count(_MIXTURE_KEYS, encoder.system.vocabulary)
    keys = draw_stratified_keys(key_count, encoder.key_size)
    codebooks = KeyedCodebooks(encoder, layout, text, keys, device)
    mixtures: list[Likelihood] = [BlockMixture(codebooks)]
    if codebooks.codewords[0].numel() // 2 * _GRID_POINTS**2 <= _MAX_HISTOGRAM_CELLS:
        mixtures.append(SymbolMixture(codebooks))
    return mixtures
