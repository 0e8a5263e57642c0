"""The source `photos`: crops of the CC0 and public-domain photographs that scikit-image ships."""

import itertools
from collections.abc import Iterator
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image

from .....shared.arrays import Array
from .....shared.draws import create_generator
from .....shared.errors import InputError
from .....shared.scenario.config import ImagesConfig
from .files import read_image
from .sources import ImageRecord, ImageSource

ATTRIBUTES = ("tone", "texture")
_TRAINING_FILES = (
    "astronaut.png",
    "rocket.jpg",
    "ihc.png",
    "retina.jpg",
    "camera.png",
    "coins.png",
    "brick.png",
    "grass.png",
)
_TEST_FILES = ("chelsea.png", "coffee.png")
_TRAINING_SIDES = (128, 192, 288)  # Each photograph's shorter side, at each scale.
_TEST_SIDE = 192
_MIN_CROP = 32
_TONE_THRESHOLD = 105
_TEXTURE_THRESHOLD = 5.0


def load_photos(config: ImagesConfig) -> ImageSource:
    """Return crops for training, and two other photographs whole and in crops for the test."""
    if unknown := set(config.attributes) - set(ATTRIBUTES):
        raise InputError(
            f"images.attributes: `photos` has {' and '.join(ATTRIBUTES)}, not {min(unknown)}"
        )
    crop = max(config.tile_size, _MIN_CROP)
    source = ImageSource([])
    rng = create_generator("photos")
    for file, side in itertools.product(_TRAINING_FILES, _TRAINING_SIDES):
        for name, pixels in _iter_crops(file, side * crop // _MIN_CROP, crop, crop // 2):
            # So few photographs have too few colours and orientations by themselves.
            gains = rng.uniform(0.6, 1.15) * rng.uniform(0.75, 1.1, 3)
            varied = np.rot90(pixels[..., rng.permutation(3)], rng.integers(4)) * gains
            source.images.append(_label_crop(name, varied.clip(0, 255).astype(np.uint8)))
    for file in _TEST_FILES:
        source.test_images.append(_label_crop(file, _read_resized(file, 2 * crop)))
    for file in _TEST_FILES:
        source.test_images += itertools.starmap(
            _label_crop, _iter_crops(file, max(_TEST_SIDE, crop), crop, crop)
        )
    return source


def _read_resized(file: str, shorter_side: int) -> Array:
    path = Path(str(distribution("scikit-image").locate_file(f"skimage/data/{file}")))
    image = Image.fromarray(read_image(path))
    scale = shorter_side / min(image.size)
    size = round(image.width * scale), round(image.height * scale)
    return np.asarray(image.resize(size, Image.Resampling.LANCZOS))


def _iter_crops(
    file: str, shorter_side: int, size: int, stride: int
) -> Iterator[tuple[str, Array]]:
    pixels = _read_resized(file, shorter_side)
    tops, lefts = (range(0, side - size + 1, stride) for side in pixels.shape[:2])
    for top, left in itertools.product(tops, lefts):
        yield f"{file} at {left}, {top}", pixels[top : top + size, left : left + size]


def _label_crop(name: str, pixels: Array) -> ImageRecord:
    """Return the crop, with attributes that are computed from its mean and its mean gradient."""
    grey = pixels.mean(2)
    gradient = (np.abs(np.diff(grey, axis=0)).mean() + np.abs(np.diff(grey, axis=1)).mean()) / 2
    labels: dict[str, str | None] = {
        "tone": "light" if grey.mean() > _TONE_THRESHOLD else "dark",
        "texture": "detailed" if gradient > _TEXTURE_THRESHOLD else "smooth",
    }
    return ImageRecord(name, partial(np.asarray, pixels), labels)
