"""Gated residual convolutions over a tile's 4×4 patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...networks.schema import ImageSchema
from .components import compute_components

PATCH_SIZE = 4
PATCH_VALUES = 3 * PATCH_SIZE**2
_VARIANCE_FLOOR = 1e-4


def create_zero_convolution(input_channels: int, output_channels: int) -> nn.Conv2d:
    """Return a 1×1 convolution that starts at zero, for a correction to a good first estimate."""
    layer = nn.Conv2d(input_channels, output_channels, 1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def compute_noise_feature(noise_variance: Tensor) -> Tensor:
    """Return a bounded input for the gates, near zero at 10 dB."""
    return (noise_variance.log() / 2 + 1.5).clamp(-2, 4)


class _Block(nn.Module):
    """A gated convolution, whose channels are scaled by the tile's mean and the noise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(width, 2 * width, 3, padding=1)
        self.project = nn.Conv2d(width, width, 1)
        self.gate = nn.Linear(width + 1, width)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        gains = 2 * self.gate(torch.cat([features.mean((2, 3)), condition], 1)).sigmoid()
        values, factors = self.expand(features).chunk(2, 1)
        update: Tensor = self.project(F.silu(values) * factors * gains[..., None, None])
        return features + update


class PatchNetwork(nn.Module):
    """A network from pixels, less the mean tile, to features [batch, width, rows, columns]."""

    whitening: Tensor
    colouring: Tensor

    def __init__(self, schema: ImageSchema, width: int, block_count: int) -> None:
        super().__init__()
        variances, axes = compute_components(schema, PATCH_SIZE)
        variances = variances + _VARIANCE_FLOOR
        self.register_buffer("whitening", (axes * variances**-0.3).T[..., None, None].contiguous())
        self.register_buffer(
            "colouring", (0.2 * axes * variances**0.2)[..., None, None].contiguous()
        )
        self.stem = nn.Conv2d(PATCH_VALUES, width, 1)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(block_count))

    def forward(self, pixels: Tensor, condition: Tensor, extra: Tensor | float = 0.0) -> Tensor:
        """Return the features. `condition` is [batch, 1], and `extra` joins the first ones."""
        patches = F.pixel_unshuffle(pixels, PATCH_SIZE).contiguous(
            memory_format=torch.channels_last
        )
        features: Tensor = self.stem(F.conv2d(patches, self.whitening)) + extra
        for block in self.blocks:
            features = block(features, condition)
        return features

    def convert_to_pixels(self, components: Tensor) -> Tensor:
        """Return pixels from the partly whitened `components` [batch, 48, rows, columns]."""
        return F.pixel_shuffle(F.conv2d(components, self.colouring), PATCH_SIZE).float()


class PooledHead(nn.Module):
    """Logits from features [batch, width, rows, columns], through two wider, coarser layers."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(width, 2 * width, 3, 2, 1),
            nn.GroupNorm(1, 2 * width),
            nn.GELU(),
            nn.Conv2d(2 * width, 4 * width, 3, 2, 1),
            nn.GELU(),
        )
        self.output = nn.Linear(5 * width, class_count)

    def forward(self, features: Tensor) -> Tensor:
        """Return [batch, classes]."""
        pooled = torch.cat([self.layers(features).mean((2, 3)), features.mean((2, 3))], 1)
        logits: Tensor = self.output(pooled)
        return logits
