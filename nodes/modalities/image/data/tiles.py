"""Cutting an image into square tiles, and joining them again."""

import numpy as np

from .....shared.arrays import Array


def split_into_tiles(pixels: Array, size: int) -> Array:
    """Return [tiles, 3, size, size], row by row. The last pixels are repeated to fill a tile."""
    height, width, _ = pixels.shape
    if height % size or width % size:
        pixels = np.pad(pixels, ((0, -height % size), (0, -width % size), (0, 0)), "edge")
    grid = pixels.reshape(-1, size, pixels.shape[1] // size, size, 3)
    return grid.transpose(0, 2, 4, 1, 3).reshape(-1, 3, size, size)


def join_tiles(tiles: Array, height: int, width: int) -> Array:
    """Return the [height, width, 3] pixels that `split_into_tiles` gave `tiles` for."""
    size = tiles.shape[2]
    column_count = -(-width // size)
    grid = tiles.reshape(-1, column_count, 3, size, size).transpose(0, 3, 1, 4, 2)
    return grid.reshape(-1, column_count * size, 3)[:height, :width]


def count_tile_pixels(height: int, width: int, size: int) -> Array:
    """Return [tiles] the pixels of the image in each of its tiles."""
    sides = (np.minimum(side - np.arange(0, side, size), size) for side in (height, width))
    return np.asarray(np.outer(*sides).ravel())
