"""What a learning jammer sends."""

import torch
from torch import Tensor, nn

from ...shared.scenario.config import MAX_FRAME_TOKENS, ModelConfig


class Pattern(nn.Module):
    """One sequence for every sentence, since she cannot know what Alice is about to say."""

    def __init__(self, model: ModelConfig) -> None:
        super().__init__()
        self.pairs = nn.Parameter(torch.randn(MAX_FRAME_TOKENS * model.symbols_per_token, 2))

    def forward(self, symbols: int) -> Tensor:
        """Return [symbols] complex, with unit mean energy."""
        pairs = self.pairs.repeat(-(-symbols // len(self.pairs)), 1)[:symbols]
        return torch.view_as_complex(pairs * (2 * pairs.square().mean()).rsqrt())
