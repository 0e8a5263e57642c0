"""A system of a user's own: a GRU at each end."""

import torch
from torch import Tensor, nn

from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.systems import System


class Encoder(nn.Module):
    def __init__(self, tokens: int, width: int, symbols: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, 2 * symbols)
        self.gru = nn.GRU(2 * symbols, width, batch_first=True)
        self.context = nn.Linear(width, 2 * symbols)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        x = x + self.context(self.gru(x)[0])  # [batch, length, 2 × symbols]
        return x / (2 * x.square().mean((1, 2), keepdim=True)).sqrt()


class Decoder(nn.Module):
    def __init__(self, tokens: int, width: int, symbols: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, 2 * symbols)
        self.gru = nn.GRU(4 * symbols, width, batch_first=True)
        self.output = nn.Linear(2 * symbols + width, tokens)

    def forward(self, heard: Heard, previous: Tensor) -> Tensor:
        signal = torch.view_as_real(heard.symbols).reshape(len(previous), heard.length, -1)
        signal = signal[:, : previous.shape[1]]
        states, _ = self.gru(torch.cat([signal, self.embedding(previous)], 2))
        return self.output(torch.cat([3 * signal, 0.3 * states], 2))


class Gru(System):
    class Options(System.Options):
        width: int = 32
        symbols: int = 8

    def encoder(self) -> nn.Module:
        return Encoder(len(self.vocabulary), self.options.width, self.options.symbols)

    def decoder(self) -> nn.Module:
        return Decoder(len(self.vocabulary), self.options.width, self.options.symbols)
