"""A network from a received frame of any size to the logits of its attributes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .decoder import Heard

_WIDTH = 128
_END_SYMBOLS = 32
_HEADER_BITS = 16


class SymbolClassifier(nn.Module):
    """A classifier of the frame's start and end, its header, and its blocks wherever they lie."""

    def __init__(self, class_counts: list[int], start_symbols: int, block_symbols: int) -> None:
        """Give each of the first `start_symbols` its own weights, and share those of the blocks."""
        super().__init__()
        self._class_counts = class_counts
        self._start_symbols = start_symbols
        self._block_symbols = block_symbols
        feature_count = 3 * (start_symbols + _END_SYMBOLS) + _HEADER_BITS + 3
        self.blocks = nn.Sequential(
            nn.Linear(3 * block_symbols, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.frame = nn.Linear(feature_count, _WIDTH)
        self.pooled = nn.Linear(2 * _WIDTH, _WIDTH)
        self.output = nn.Linear(_WIDTH, sum(class_counts))
        self.direct = nn.Linear(feature_count, sum(class_counts))
        for layer in (self.output, self.direct):
            nn.init.zeros_(layer.weight)

    def forward(self, heard: Heard) -> dict[int, Tensor]:
        """Return the logits [batch, classes] of each attribute, by its index."""
        reals = torch.view_as_real(heard.symbols)
        share = (heard.sinr / (1 + heard.sinr))[:, None, None]
        # The third feature is the symbol's energy, less its mean under the power limit.
        features = torch.cat([reals, (reals.square().sum(2, keepdim=True) - share) / 2], 2)
        size = features.shape[1]
        start = F.pad(features, (0, 0, 0, self._start_symbols - size))
        end = F.pad(features, (0, 0, _END_SYMBOLS - size, 0))
        header = heard.sinr.new_zeros(len(reals), _HEADER_BITS)
        if heard.header is not None:
            header = (
                2.0 * (heard.header[:, None] >> torch.arange(_HEADER_BITS).to(heard.header) & 1) - 1
            )
        summary = [
            features[..., 2].mean(1, keepdim=True),
            share[:, 0],
            torch.full_like(share[:, 0], size).log() - 5,
        ]
        inputs = torch.cat([start.flatten(1), end.flatten(1), header, *summary], 1)
        blocks = F.pad(features, (0, 0, 0, -size % self._block_symbols))
        hidden = self.blocks(blocks.reshape(len(reals), -1, 3 * self._block_symbols))
        pooled = self.pooled(torch.cat([hidden.mean(1), hidden.amax(1)], 1))
        # The scale keeps Adam's steps from swamping the logits with the noise of many inputs.
        inputs = inputs * min(1, (256 / inputs.shape[1]) ** 0.5)
        logits = self.output(F.gelu(self.frame(inputs) + pooled)) + self.direct(inputs)
        return dict(enumerate(logits.split(self._class_counts, 1)))
