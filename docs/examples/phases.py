"""A cipher that turns each symbol by a secret phase. It leaves the magnitudes in the clear."""

import torch
from torch import Tensor

from deepssc.nodes.defences.cipher import Cipher, FrameKeys


class RandomPhases(Cipher):
    def encrypt_symbols(self, symbols: Tensor, key: FrameKeys) -> Tensor:
        return symbols * torch.exp(2j * torch.pi * key.draw_uniform(symbols.shape[1]))

    def decrypt_symbols(self, symbols: Tensor, key: FrameKeys) -> Tensor:
        return symbols * torch.exp(-2j * torch.pi * key.draw_uniform(symbols.shape[1]))
