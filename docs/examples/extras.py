"""An attack that wraps any system, and a further term for Alice's loss."""

import torch
from torch import Tensor

from deepssc.nodes.attacks import Attack
from deepssc.nodes.losses import Loss
from deepssc.nodes.networks.decoder import Heard


class Louder(Attack):
    """Turns the signal up before Bob's decoder, and picks the candidate most like its reading."""

    knows = ("decoder",)

    class Options(Attack.Options):
        gain: float = 1.5

    def decode(self, heard: Heard) -> Tensor:
        return self.decoder.decode(heard._replace(symbols=self.options.gain * heard.symbols))

    def pick(self, heard: Heard, candidates: Tensor) -> Tensor:
        read = self.decode(heard)[:, None, : heard.length]
        return (candidates == read).sum(2).argmax(1)


class LowPeaks(Loss):
    """Penalises each frame's peak power."""

    def at_alice(self, symbols: Tensor, tokens: Tensor) -> Tensor:
        return torch.amax(symbols.abs().square(), 1)
