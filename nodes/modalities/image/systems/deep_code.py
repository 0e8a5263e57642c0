"""The networks of `deep-jscc`: corrections to a linear code of 4×4 patches, which start at zero."""

import torch
from torch import Tensor, nn

from ....networks.decoder import Heard
from ....networks.schema import ImageSchema
from ..patch_network import (
    PATCH_SIZE,
    PATCH_VALUES,
    PatchNetwork,
    PooledHead,
    compute_noise_feature,
    create_zero_convolution,
)
from .linear_code import LinearCode


class DeepEncoder(nn.Module):
    """The encoder, which does not know the SNR."""

    def __init__(
        self, schema: ImageSchema, symbol_count: int, width: int, block_count: int
    ) -> None:
        super().__init__()
        self.code = LinearCode(schema, symbol_count, PATCH_SIZE)
        self.network = PatchNetwork(schema, width, block_count)
        self.output = create_zero_convolution(width, self.code.channel_count)

    def forward(self, tiles: Tensor) -> Tensor:
        """Return the reals [batch, 2 × symbols] of `tiles` [batch, 3, size, size]."""
        features = self.network(tiles - self.code.mean_tile, tiles.new_zeros(len(tiles), 1))
        return self.code.build_frames(
            self.code.transform_tiles(tiles) + 0.5 * self.output(features).float()
        )


class DeepDecoder(nn.Module):
    """The decoder, whose blocks are gated by the noise."""

    def __init__(
        self, schema: ImageSchema, symbol_count: int, width: int, block_count: int, class_count: int
    ) -> None:
        """Give pixels or, with a `class_count`, the logits of the system's goal."""
        super().__init__()
        self.code = LinearCode(schema, symbol_count, PATCH_SIZE)
        self.code_input = nn.Conv2d(self.code.channel_count, width, 1)
        self.network = PatchNetwork(schema, width, block_count)
        self.output = (
            PooledHead(width, class_count)
            if class_count
            else create_zero_convolution(width, PATCH_VALUES)
        )

    def forward(self, heard: Heard) -> Tensor:
        """Return the tiles [batch, 3, size, size], or the logits [batch, classes]."""
        code, pixels, noise_variance = self.code.estimate_tiles(heard)
        code_features = self.code_input(code.contiguous(memory_format=torch.channels_last))
        output: Tensor = self.output(
            self.network(pixels, compute_noise_feature(noise_variance), code_features)
        )
        if isinstance(self.output, PooledHead):
            return output
        return self.code.mean_tile + pixels + self.network.convert_to_pixels(output)
