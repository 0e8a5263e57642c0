"""A tile as WebP in a given number of bytes, without the headers that both ends know."""

import io
import struct
from functools import lru_cache

import numpy as np
from PIL import Image

from .....shared.arrays import Array

_CONTAINER_BYTES = 20
_FRAME_HEADER_BYTES = 10
_START_CODE = b"\x9d\x01\x2a"
_PREFIX_BYTES = 2  # The reduction in 2 bits, and the size of VP8's first partition in 14.
_MAX_PARTITION_BYTES = (1 << 14) - 1
_MEAN_COLOUR = 3  # The reduction that stands for a tile of one colour.


def compress_tile(tile: Array, byte_count: int) -> bytes:
    """Return exactly `byte_count` bytes for `tile` [3, size, size] uint8, at the best quality.

    A tile that does not fit is halved in size up to twice, and then reduced to its mean colour.
    """
    return _compress_bytes(tile.transpose(1, 2, 0).tobytes(), tile.shape[1], byte_count)


@lru_cache(64)  # The chosen-plaintext game repeats a few tiles.
def _compress_bytes(pixels: bytes, size: int, byte_count: int) -> bytes:
    image = Image.frombytes("RGB", (size, size), pixels)
    colour = image.resize((1, 1), Image.Resampling.BOX).tobytes()
    candidates = [bytes([_MEAN_COLOUR << 6]) + colour]
    for reduction in range(_MEAN_COLOUR):
        reduced = image.resize((size >> reduction,) * 2, Image.Resampling.LANCZOS)
        quality, data = _search_quality(reduced, reduction, byte_count)
        candidates += [data] if data else []
        if quality >= 10:  # Below this, a smaller image of a higher quality may be better.
            break
    original = np.asarray(image, np.float32).transpose(2, 0, 1)
    padded = (data.ljust(byte_count, b"\0")[:byte_count] for data in candidates)

    def compute_error(data: bytes) -> float:
        decoded = decompress_tile(data, size)
        return np.inf if decoded is None else float(np.square(decoded - original).sum())

    return min(padded, key=compute_error)


def _search_quality(image: Image.Image, reduction: int, byte_count: int) -> tuple[int, bytes]:
    """Return the highest quality that fits, by bisection, with its bytes; none if none does."""
    low = -1
    high = 101
    best = b""
    while high - low > 1:
        quality = (low + high) // 2
        image.save(stream := io.BytesIO(), "WEBP", quality=quality, method=4)
        frame = stream.getvalue()[_CONTAINER_BYTES:]
        partition_size = int.from_bytes(frame[:3], "little") >> 5
        body = frame[_FRAME_HEADER_BYTES:].rstrip(b"\0")
        if _PREFIX_BYTES + len(body) <= byte_count and partition_size <= _MAX_PARTITION_BYTES:
            low = quality
            best = (reduction << 14 | partition_size).to_bytes(_PREFIX_BYTES) + body
        else:
            high = quality
    return low, best


def decompress_tile(data: bytes, size: int) -> Array | None:
    """Return the tile [3, size, size] uint8, or None if `data` is not one."""
    reduction, partition_size = divmod(int.from_bytes(data[:_PREFIX_BYTES]), 1 << 14)
    if len(data) < 4:
        return None
    if reduction == _MEAN_COLOUR:
        return np.broadcast_to(np.frombuffer(data[1:4], np.uint8)[:, None, None], (3, size, size))
    side = size >> reduction
    tag = (partition_size << 5 | 0b10000).to_bytes(3, "little")  # A key frame that is shown.
    frame = tag + _START_CODE + struct.pack("<HH", side, side) + data[_PREFIX_BYTES:]
    frame += bytes(8 + len(frame) % 2)
    file = struct.pack("<4sI8sI", b"RIFF", 12 + len(frame), b"WEBPVP8 ", len(frame)) + frame
    try:
        with Image.open(io.BytesIO(file), formats=["WEBP"]) as image:
            resized = image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
    except OSError:
        return None
    return np.asarray(resized).transpose(2, 0, 1)


def compress_tiles(tiles: Array, byte_count: int) -> Array:
    """Return bits [tiles, 8 × byte_count] for uint8 `tiles`."""
    data = b"".join(compress_tile(tile, byte_count) for tile in tiles)
    return np.unpackbits(np.frombuffer(data, np.uint8).reshape(len(tiles), -1), 1)


def decompress_tiles(bits: Array, is_usable: Array, mean_tile: Array) -> Array:
    """Return float tiles from `bits` [tiles, n], with `mean_tile` for each that cannot be read."""
    tiles = np.repeat(mean_tile[None], len(bits), 0)
    for row in np.flatnonzero(is_usable):
        if (
            tile := decompress_tile(np.packbits(bits[row]).tobytes(), mean_tile.shape[1])
        ) is not None:
            tiles[row] = tile / 255
    return tiles
