"""Separate source and channel coding of tiles, in as many symbols as `deep-jscc` sends."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from ....networks.decoder import Heard
from ....networks.reader import Reader
from ....networks.schema import ImageSchema
from ....radio.blocks import append_crc
from ....radio.ldpc import estimate_efficiency, get_coded_modulation
from ....systems import reliable_snr_db
from .webp import compress_tiles, decompress_tiles

_MIN_BYTES = 4
_CRC_BITS = 16


class WebpCodec(Reader):
    """The encoder and decoder. Both take the code rate from the public `reliable_snr_db`."""

    def __init__(self, schema: ImageSchema, symbol_count: int) -> None:
        super().__init__()
        self._mean_tile = schema.mean_tile
        self._symbol_count = symbol_count

    def _count_bytes(self) -> int:
        bit_count = estimate_efficiency(reliable_snr_db.get()) * self._symbol_count
        return max(int(bit_count - _CRC_BITS) // 8, _MIN_BYTES)

    def forward(self, tiles: Tensor) -> Tensor:
        """Return complex symbols [batch, symbols] for `tiles` [batch, 3, size, size] in [0, 1]."""
        pixels = (255 * tiles).round().byte().numpy(force=True)
        bits = append_crc(compress_tiles(pixels, self._count_bytes()))
        return get_coded_modulation(bits.shape[1], self._symbol_count).encode(bits).to(tiles.device)

    @override
    def decode(self, heard: Heard) -> Tensor:
        """Return the tiles, with the mean tile for each that fails its CRC."""
        modulation = get_coded_modulation(8 * self._count_bytes() + _CRC_BITS, self._symbol_count)
        bits = (
            (modulation.decode(heard.symbols.cpu(), heard.sinrs.cpu()) > 0).numpy().astype(np.uint8)
        )
        payloads = bits[:, :-_CRC_BITS]
        is_valid = (append_crc(payloads) == bits).all(1)
        return torch.from_numpy(decompress_tiles(payloads, is_valid, self._mean_tile))
