"""The two ends of `wiretap` for images: every tile takes the same number of bits."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from .....shared.arrays import Array
from ....networks.decoder import Heard
from ....networks.reader import Reader
from ....networks.schema import ImageSchema
from .webp import compress_tiles, decompress_tiles


class TilePad(Reader):
    """The encoder and the decoder. The padded size shows only the number of tiles."""

    def __init__(self, schema: ImageSchema, bits_per_pixel: float) -> None:
        super().__init__()
        self._mean_tile = schema.mean_tile
        self._byte_count = int(bits_per_pixel * schema.tile_size**2 / 8)

    def compress_frames(self, frames: Array) -> tuple[Array, int]:
        """Return the stream of the uint8 tiles `frames`, and the size of the first one's part."""
        return compress_tiles(frames, self._byte_count).ravel(), 8 * self._byte_count

    @override
    def decode(self, heard: Heard) -> Tensor:
        return self._read_tiles(heard, only_if_sure=True)

    def compute_likelihood(self, heard: Heard, tiles: Tensor) -> Tensor:
        """Return [batch, K] minus the distance of each of `tiles` from the best decoding."""
        decoded = self._read_tiles(heard, only_if_sure=False).to(tiles.device)
        return -torch.cdist(decoded.flatten(1), tiles.flatten(1))

    def _read_tiles(self, heard: Heard, only_if_sure: bool) -> Tensor:
        known = heard.transcript.get_prefix(only_if_sure)
        count = len(heard.sinr)
        tile_bits = 8 * self._byte_count
        bits = np.pad(known, (0, count * tile_bits - len(known))).reshape(count, tile_bits)
        is_usable = np.arange(count) < len(known) // tile_bits
        return torch.from_numpy(decompress_tiles(bits, is_usable, self._mean_tile))
