"""One attacker and one defence of a user's own."""

import torch

from deepssc.nodes.defences import Defence, Emission
from deepssc.nodes.networks.decoder import Decoder, Heard


class Overconfident(Decoder):
    """Decodes as if the signal were twice as strong as it is."""

    def decode(self, heard: Heard) -> torch.Tensor:
        return super().decode(Heard(2 * heard.symbols, 4 * heard.sinr))


class BestAntenna(Defence):
    """Sends from the one antenna that Bob hears best, at a quarter of the power."""

    def shape(self, link: torch.Tensor) -> Emission:
        best = torch.nn.functional.one_hot(link.abs().argmax(1), link.shape[1])
        return Emission(beam=0.5 * best)
