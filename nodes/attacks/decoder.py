"""An Eve who runs the system's own decoder: Bob's, her own or a new one, trained further or not."""

from typing import TYPE_CHECKING

from . import Attack

if TYPE_CHECKING:
    from torch import Tensor

    from ..networks.decoder import Heard


class DecoderAttack(Attack):
    """An attack that runs, and may train, a copy of the system's decoder."""

    knows = ("decoder", "frames")
    start = "eve"
    mixed_precision = True

    def setup(self) -> None:
        self.network = self.decoder

    def decode(self, heard: Heard) -> Tensor:
        return self.decoder.decode(heard) if self.is_bob else self.decoder.decode_or_abstain(heard)

    def classify(self, heard: Heard) -> dict[int, Tensor]:
        return self.decoder.classify(heard)

    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        total, nats = self.decoder(heard, tokens, weights)
        return total, nats
