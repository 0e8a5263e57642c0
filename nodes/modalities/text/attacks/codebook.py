"""An encoder seen as a lookup table: each token's mean codeword, and the spread around it."""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from .....shared.arrays import Array
from .....shared.draws import create_generator
from .....shared.errors import RunError
from ....attacks.secret_encoder import SecretEncoder
from ....networks.decoder import Heard
from ....systems.transmitter import infer_symbol_layout, probe_symbol_layout

_QUERIES_PER_TOKEN = 4
_MIN_QUERIES = 8192
_QUERY_BATCHES = 12
_INSERTED_SHARE = 1 / 3
_MIN_VARIANCE = 1e-4


class Likelihood(Protocol):
    """A model of the received symbols, given each token."""

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], up to a constant at each position."""


def select_frames(text: list[Array], count: int, device: torch.device) -> Tensor:
    """Return up to `count` training frames [n, length] of the commonest length."""
    return torch.from_numpy(max(text, key=len)[:count].astype("int64")).to(device)


def find_token_blocks(
    encoder: SecretEncoder, text: list[Array], device: torch.device
) -> tuple[int, int] | None:
    """Return the size and offset of each token's block of symbols under one key, if it has one."""
    vocabulary = encoder.system.vocabulary
    frames = select_frames(text, 2048, device)
    least_padded = (frames == vocabulary.end).sum(1).argsort(stable=True)[:16]
    return probe_symbol_layout(encoder, frames[least_padded], len(vocabulary))


class _View:
    """The codewords along axes on which the residual is taken to be uncorrelated."""

    def __init__(self, axes: Tensor, variances: Tensor, codewords: Tensor) -> None:
        self.axes = axes
        self.variances = variances.clamp(min=_MIN_VARIANCE)
        self.table = torch.cat([codewords @ axes, (codewords @ axes).square()], 1).T.contiguous()


class Codebook:
    """A Gaussian model of each token's symbols, fitted to queries that contain every token."""

    def __init__(self, encoder: SecretEncoder, text: list[Array], device: torch.device) -> None:
        self._size = len(encoder.system.vocabulary)
        queries = [torch.from_numpy(batch).long().to(device) for batch in self._build_queries(text)]
        sent = list(map(encoder, queries))
        sizes = {q.shape[1]: x.shape[1] for q, x in zip(queries, sent, strict=True)}
        layout = infer_symbol_layout(sizes)
        # The sizes show nothing if they are constant, or if all frames have one length.
        probed = None
        if layout is None or len(sizes) == 1:
            probed = find_token_blocks(SecretEncoder(encoder.encoder), text, device)
        if (layout := probed or layout) is None:
            raise RunError("the encoder's symbols do not line up with its tokens")
        self._per_token, extra = layout
        tokens = torch.cat([query.flatten() for query in queries])
        positions = torch.cat(
            [torch.arange(q.shape[1], device=device).repeat(len(q)) for q in queries]
        )

        def fit_offset(offset: int) -> tuple[Tensor, Tensor, Tensor]:
            blocks = [
                self.extract_blocks(x, q.shape[1], offset)
                for q, x in zip(queries, sent, strict=True)
            ]
            return self._fit_codewords(
                tokens, positions, torch.cat([block.flatten(0, 1) for block in blocks])
            )

        # An encoder may send tokens of its own first, such as a start token.
        offsets = {extra} if probed else {0, extra, *range(0, extra, self._per_token)}
        fits = {offset: fit_offset(offset) for offset in sorted(offsets)}
        self._offset = min(fits, key=lambda offset: float(fits[offset][2].trace()))
        codewords, self._shifts, covariance = fits[self._offset]
        variances, axes = torch.linalg.eigh(covariance)
        self.context_share = float(covariance.trace() / self._per_token)
        """How much of the power limit depends on more than the token and its position."""
        self._rotated = _View(axes, variances, codewords)
        self._plain = _View(
            torch.eye(len(covariance), device=device), covariance.diagonal(), codewords
        )

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], less a constant at each position."""
        view = self._rotated
        sinr = heard.sinr[:, None, None]
        if heard.symbol_sinr is not None:  # Only the symbols' own axes keep noise apart.
            view = self._plain
            pairs = torch.complex(heard.symbol_sinr, heard.symbol_sinr)
            sinr = self.extract_blocks(pairs, heard.length)
        shifts = self._shifts[torch.arange(heard.length).clamp(max=len(self._shifts) - 1)]
        # The equalised signal times the SINR, which stays finite when there is no signal.
        scaled = self.extract_blocks(heard.symbols, heard.length) * (1 + sinr) - sinr * shifts
        precision = 1 / (0.5 + sinr * view.variances)
        energy = (-0.5 * sinr * precision).expand_as(scaled)
        terms = torch.cat([scaled @ view.axes * precision, energy], 2)
        return terms @ view.table

    def extract_blocks(self, symbols: Tensor, length: int, offset: int | None = None) -> Tensor:
        """Return the reals [batch, length, reals] of each token; `offset` overrides the fit."""
        offset = self._offset if offset is None else offset
        token_symbols = symbols[:, offset : offset + length * self._per_token]
        if missing := length * self._per_token - token_symbols.shape[1]:  # The encoder truncates.
            token_symbols = F.pad(token_symbols, (0, missing))
        return torch.view_as_real(token_symbols).reshape(len(symbols), length, -1)

    def _build_queries(self, text: list[Array]) -> list[Array]:
        rng = create_generator("codebook")
        count = max(_QUERIES_PER_TOKEN * self._size, _MIN_QUERIES)
        inserted = rng.permutation(count) % self._size
        sizes = [frames.size for frames in text]
        batches = []
        for part in range(_QUERY_BATCHES):
            frames = text[rng.choice(len(text), p=[size / sum(sizes) for size in sizes])]
            tokens = inserted[part::_QUERY_BATCHES]
            batch = frames[
                rng.integers(
                    len(frames), size=int(len(tokens) / _INSERTED_SHARE / frames.shape[1]) + 1
                )
            ]
            batch.flat[rng.choice(batch.size, len(tokens), replace=False)] = tokens
            batches.append(batch)
        return batches

    def _fit_codewords(
        self, tokens: Tensor, positions: Tensor, blocks: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each token's codeword, each position's shift, and the residual covariance."""

        def average_groups(groups: Tensor, values: Tensor) -> Tensor:
            counts = groups.bincount().clamp(min=1)[:, None]
            return (
                values.new_zeros(len(counts), values.shape[1]).index_add_(0, groups, values)
                / counts
            )

        shifts = average_groups(positions, blocks - average_groups(tokens, blocks)[tokens])
        codewords = average_groups(tokens, blocks - shifts[positions])
        residuals = blocks - codewords[tokens] - shifts[positions]
        # A rare token's codeword is itself uncertain, by its residual over its number of queries.
        inflation = (1 + 1 / _QUERIES_PER_TOKEN) / (len(blocks) - self._size)
        return codewords, shifts, residuals.T @ residuals * inflation
