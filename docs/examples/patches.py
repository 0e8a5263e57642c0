"""The tutorial's image system: one strided convolution at each end."""

import torch
from torch import Tensor, nn

from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.systems import System

CHANNELS = 16  # Reals for each 4×4 patch of 48 values: a bandwidth ratio of 1/6.


class Encoder(nn.Conv2d):
    def forward(self, tiles: Tensor) -> Tensor:
        reals = super().forward(tiles - 0.5).flatten(1)
        return reals / (2 * reals.square().mean(1, keepdim=True)).sqrt()


class Decoder(nn.ConvTranspose2d):
    def forward(self, heard: Heard) -> Tensor:
        reals = torch.view_as_real(heard.symbols).reshape(-1, CHANNELS, 4, 4)
        return 0.5 + 0.2 * super().forward(reals)


class Patches(System):
    def encoder(self) -> nn.Module:
        return Encoder(3, CHANNELS, 4, 4)

    def decoder(self) -> nn.Module:
        return Decoder(CHANNELS, 3, 4, 4)
