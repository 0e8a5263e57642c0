"""A loss and a greedy search for a user's decoder that only gives logits."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .....shared.errors import RunError
from ....networks.decoder import Heard
from ....networks.output import split_rows
from ....networks.reader import CHUNK_LOGITS, ModuleReader
from ....systems import System


class LogitsReader(ModuleReader):
    """Adds the loss and a greedy search to a module that only gives logits."""

    def __init__(self, module: nn.Module, system: System) -> None:
        super().__init__(module)
        self._system = system

    def _predict_next(self, heard: Heard, previous: Tensor) -> Tensor:
        system = self._system
        device = previous.device.type
        mixed = system.mixed_precision and torch.is_autocast_enabled(device)
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            logits = self.module(heard, previous)
        (batch, length) = previous.shape
        size = len(system.vocabulary)
        shape = list(getattr(logits, "shape", ()))
        if len(shape) != 3 or (shape[0], shape[2]) != (batch, size) or shape[1] < length:
            raise RunError(
                f"{type(system).__name__}'s decoder must give logits {[batch, length, size]}, "
                f"not {shape or type(logits).__name__}"
            )
        return torch.as_tensor(logits).float()

    def _create_start_tokens(self, heard: Heard, length: int) -> Tensor:
        start = self._system.vocabulary.start
        return torch.full((len(heard.sinr), length), start, device=heard.sinr.device)

    def logits(self, heard: Heard, tokens: Tensor) -> Tensor:
        previous = torch.cat([self._create_start_tokens(heard, 1), tokens[:, :-1]], 1)
        return self._predict_next(heard, previous)[:, : tokens.shape[1]]

    def forward(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return _compute_cross_entropy(self.logits(heard, tokens), tokens, weights)

    def compute_marginal_loss(
        self, heard: Heard, tokens: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        return _compute_cross_entropy(
            self.logits(heard, self._create_start_tokens(heard, heard.length)), tokens, weights
        )

    def _split_batch(self, heard: Heard) -> Iterator[Heard]:
        size = max(1, 4 * CHUNK_LOGITS // (heard.length * len(self._system.vocabulary)))
        return map(heard.select_rows, split_rows(len(heard.sinr), size))

    def iter_marginals(self, heard: Heard) -> Iterator[Tensor]:
        for part in self._split_batch(heard):
            yield self.logits(part, self._create_start_tokens(part, heard.length)).softmax(2)

    def decode(self, heard: Heard) -> Tensor:
        return torch.cat([self._search_greedily(part) for part in self._split_batch(heard)])

    def _search_greedily(self, heard: Heard) -> Tensor:
        length = self._system.longest_answer(heard.length)
        tokens = self._create_start_tokens(heard, 1)
        for position in range(length):
            logits = self._predict_next(heard, tokens)
            if position == 0 and logits.shape[1] >= heard.length > 1:  # It is not autoregressive.
                return logits[:, :length].argmax(2)
            tokens = torch.cat([tokens, logits[:, position].argmax(1, keepdim=True)], 1)
        return tokens[:, 1:]


def _compute_cross_entropy(
    logits: Tensor, tokens: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    nats = F.cross_entropy(logits.flatten(0, 1), tokens.flatten(), reduction="none")
    return (nats * weights.flatten()).sum(), nats.view(tokens.shape)
