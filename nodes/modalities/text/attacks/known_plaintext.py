"""An attack on a key that never changes: it learns the key's effect from labelled frames."""

from collections.abc import Callable
from functools import partial
from typing import override

import torch
from torch import Tensor, nn

from .....shared.arrays import Array
from ....attacks import Attack
from ....attacks.secret_encoder import SecretEncoder
from ....networks.decoder import Heard
from ....networks.output import split_rows
from .bayes import Bayes
from .codebook import Codebook, Likelihood, find_token_blocks, select_frames
from .decoder_likelihood import DecoderLikelihood
from .key_mixtures import build_signal_terms, build_table

_RIDGE = 30.0  # Pulls each position's map towards the one that all positions share.
_MAX_WEIGHT = 10.0


class AffineMaps(nn.Module):
    """At each position, an affine map from a reference codeword to the received block."""

    moments: Tensor
    noise: Tensor

    def __init__(self, layout: Codebook, reference: Tensor, position_count: int) -> None:
        """Start with no data. `reference` [vocabulary, reals] has the codewords under one key."""
        super().__init__()
        self._layout = layout
        self._features = nn.functional.pad(reference, (0, 1), value=1.0)
        width = 2 * reference.shape[1] + 1
        self.register_buffer("moments", torch.zeros(position_count, width, width).double())
        self.register_buffer("noise", torch.zeros(()).double())

    @torch.no_grad()
    def add_frames(self, heard: Heard, tokens: Tensor) -> None:
        """Accumulate the frames' weighted second moments, and the noise's share of them."""
        blocks = self._layout.extract_blocks(heard.equalised, heard.length)
        rows = torch.cat([self._features[tokens], blocks], 2).double()
        weights = heard.sinr.double().clamp(max=_MAX_WEIGHT)
        self.moments[: heard.length] += torch.einsum("b,bti,btj->tij", weights, rows, rows)
        self.noise += (weights / heard.sinr.clamp(min=1e-12)).sum() * blocks[0].numel() / 2

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary] under the least-squares maps."""
        size = self._features.shape[1]
        gram = self.moments[:, :size, :size]
        cross = self.moments[:, :size, size:]
        ridge = _RIDGE * torch.eye(size).to(gram)
        shared = torch.linalg.solve(gram.sum(0) + ridge, cross.sum(0))
        maps = torch.linalg.solve(gram + ridge, cross + _RIDGE * shared)
        residual = self.moments[:, size:, size:] - 2 * maps.mT @ cross + maps.mT @ gram @ maps
        excess = residual.diagonal(0, 1, 2).sum() - self.noise
        variance = float(2 * excess / (gram[:, -1, -1].sum() * (size - 1) + 1e-9))
        terms = build_signal_terms(self._layout, heard, max(variance, 0.01))
        positions = torch.arange(heard.length, device=maps.device).clamp(max=len(maps) - 1)
        tables = build_table(self._features @ maps[positions].float())
        return (terms.transpose(0, 1) @ tables.mT).transpose(0, 1).contiguous()


class UnitaryMaps(nn.Module):
    """For each frame length, a unitary map of the whole frame, by orthogonal Procrustes."""

    def __init__(
        self,
        encode: Callable[[Tensor], Tensor],
        model: Likelihood,
        text: list[Array],
        device: torch.device,
    ) -> None:
        """Start with no data. The maps lead back to the output of `encode`, which `model` fits."""
        super().__init__()
        self._encode = encode
        self._model = model
        self._inverses: dict[int, Tensor] = {}
        for frames in text:
            size = encode(select_frames([frames], 1, device)).shape[1]
            self.register_buffer(f"of{frames.shape[1]}", torch.zeros(size, size, 2))

    def add_frames(self, heard: Heard, tokens: Tensor) -> None:
        """Accumulate the products of the received and the reference symbols."""
        products = torch.view_as_complex(self.get_buffer(f"of{heard.length}"))
        reference = self._encode(tokens)
        if heard.symbols.shape[1] == reference.shape[1] == len(products):
            products += heard.symbols.detach().T @ reference.conj()
            self._inverses.pop(heard.length, None)

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], after inverting the map of this length."""
        products = getattr(self, f"of{heard.length}", None)
        if products is not None and len(products) == heard.symbols.shape[1]:
            if heard.length not in self._inverses:
                left, _, right = torch.linalg.svd(torch.view_as_complex(products))
                self._inverses[heard.length] = (left @ right).conj()
            heard = heard._replace(
                symbols=heard.symbols @ self._inverses[heard.length], symbol_sinr=None
            )
        return self._model.compute_log_likelihoods(heard)


class KnownPlaintext(Bayes):
    """The attack `bayes`, with a likelihood fitted to frames that were sent under the true key."""

    knows = ("decoder", "encoder", "text", "frames")
    needs = ("keyed", "text")
    score = Attack.score
    prefers_blocks = True
    """It fits a map for each position if each token has a block of symbols under one key."""

    @override
    @torch.no_grad()
    def build_likelihood(self, text: list[Array]) -> Likelihood:
        plain_encoder = SecretEncoder(self.encoder)
        key = torch.rand(1, plain_encoder.key_size)
        encode = partial(plain_encoder, keys=key)
        maps: AffineMaps | UnitaryMaps
        if self.prefers_blocks and find_token_blocks(self.secret_encoder, text, self.device):
            # The key may act on each position differently, so every reference comes from the first.
            frames = select_frames(text[:1], 1, self.device).repeat(len(self.vocabulary), 1)
            frames[:, 0] = torch.arange(len(frames))
            layout = Codebook(plain_encoder, text, self.device)
            symbols = torch.cat(list(map(encode, frames.split(1024))))
            reference = layout.extract_blocks(symbols, frames.shape[1])[:, 0]
            maps = AffineMaps(layout, reference, text[-1].shape[1])
        else:
            model: Likelihood
            if not key.numel() and find_token_blocks(plain_encoder, text, self.device):
                model = Codebook(plain_encoder, text, self.device)
            else:
                model = DecoderLikelihood(self.decoder, self.system, key if key.numel() else None)
            maps = UnitaryMaps(encode, model, text, self.device)
        self._maps = maps
        self.network = nn.ModuleDict({"products": maps})
        return maps

    @override
    def pick(self, heard: Heard, candidates: Tensor) -> Tensor:
        choices = []
        for rows in split_rows(len(candidates), 32):
            scores = self._maps.compute_log_likelihoods(heard.select_rows(rows))
            choices.append(scores.gather(2, candidates[rows].mT).sum(1).argmax(1))
        return torch.cat(choices)

    @override
    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        if not self.network.training:
            return super().loss(heard, tokens, weights)
        self._maps.add_frames(heard, tokens)
        return weights.new_zeros(()), torch.zeros_like(weights)


class ReusedKeystream(KnownPlaintext):
    """The attack `known-plaintext`, always with one map for the whole frame."""

    prefers_blocks = False
