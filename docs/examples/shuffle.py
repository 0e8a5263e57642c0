"""A keyed system: each token has a codeword, and a key shuffles the words' positions."""

import torch
from torch import Tensor, nn

from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.systems import System


class Encoder(nn.Embedding):
    def forward(self, tokens: Tensor, key: Tensor | None = None) -> Tensor:
        if key is not None:
            tokens = tokens.gather(1, key[:, : tokens.shape[1]].argsort(1))
        return 8**0.5 * nn.functional.normalize(super().forward(tokens), dim=2)


class Decoder(nn.Linear):
    def forward(self, heard: Heard, previous: Tensor) -> Tensor:
        signal = torch.view_as_real(heard.symbols).reshape(len(previous), heard.length, -1)
        if heard.key is not None:
            places = heard.key[:, : heard.length].argsort(1).argsort(1)
            signal = signal.take_along_dim(places[..., None], 1)
        return super().forward(3 * signal)  # Logits for every position at once.


class InOrder(System):
    def encoder(self) -> nn.Module:
        return Encoder(len(self.vocabulary), 16)

    def decoder(self) -> nn.Module:
        return Decoder(16, len(self.vocabulary))


class Shuffled(InOrder):
    key_size = 256  # One number for each position of the longest frame.
