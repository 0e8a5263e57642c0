"""The tutorial's system: a table of codewords, and a receiver that correlates with its own."""

import torch
from torch import Tensor, nn

from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.systems import System

REALS = 16  # For each token: 8 complex symbols.


class Encoder(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.table = nn.Embedding(tokens, REALS)

    def forward(self, tokens: Tensor) -> Tensor:
        codewords = nn.functional.normalize(self.table(tokens), dim=2)
        return codewords * (REALS / 2) ** 0.5  # Unit energy for each complex symbol.


class Decoder(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.output = nn.Linear(REALS, tokens)

    def forward(self, heard: Heard, previous: Tensor) -> Tensor:
        reals = torch.view_as_real(heard.symbols).reshape(len(previous), heard.length, REALS)
        return self.output(3 * reals)  # Logits for every position at once.


class Lookup(System):
    def encoder(self) -> nn.Module:
        return Encoder(len(self.vocabulary))

    def decoder(self) -> nn.Module:
        return Decoder(len(self.vocabulary))
