"""A decoder as receivers and attackers use it: with a loss and a search."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torch import Tensor, nn

if TYPE_CHECKING:
    from .decoder import Heard

CHUNK_LOGITS = 4_000_000


class Reader(nn.Module):
    """Only `decode` is needed of one that does not train.

    One that does also has `forward(heard, tokens, weights)`, which gives the cross-entropy summed
    with `weights` [batch, length], and each token's own [batch, length], in nats.
    """

    def decode(self, heard: Heard) -> Tensor:
        """Return tokens [batch, length]."""
        raise NotImplementedError

    def decode_or_abstain(self, heard: Heard) -> Tensor:
        """Decode as `decode` does, with only end tokens where a blind guess would score more."""
        return self.decode(heard)

    def classify(self, heard: Heard) -> dict[int, Tensor]:
        """Return logits [batch, classes] for the system's goal, under that attribute's index."""
        raise NotImplementedError

    def logits(self, heard: Heard, tokens: Tensor) -> Tensor:
        """Return [batch, length, vocabulary] at each position, given the true tokens before it."""
        raise NotImplementedError

    def compute_marginal_loss(
        self, heard: Heard, tokens: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the loss as `forward` does, with each position predicted from the signal alone."""
        raise NotImplementedError

    def iter_marginals(self, heard: Heard) -> Iterator[Tensor]:
        """Yield the probabilities [rows, length, vocabulary] given only the signal, in chunks."""
        raise NotImplementedError


class ModuleReader(Reader):
    """An adapter that adds a loss to a user's plain `module`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
