"""Scoring a user's own images, which no run produced."""

import math
from pathlib import Path

import numpy as np

from ....shared.arrays import Array
from ....shared.errors import InputError
from .data.files import IMAGE_SUFFIXES, read_image, read_image_size
from .data.sources import convert_pixels, list_image_files, require_total_pixels
from .metrics import compute_mean_image_scores

Images = str | Path | Array
"""A file, a folder, or pixels [height, width, 3] or [n, height, width, 3]."""


def is_image_input(value: object) -> bool:
    """Return whether `value` is an array of pixels, or the `Path` of an image file or a folder."""
    if isinstance(value, Path):
        return value.is_dir() or value.suffix.lower() in IMAGE_SUFFIXES
    return getattr(value, "ndim", 0) >= 3


def load_pixels(images: Images, name: str) -> dict[str, Array]:
    """Return uint8 [height, width, 3] by a name that ignores the letter case and the suffix."""
    if not isinstance(images, str | Path):
        array = np.asarray(images)
        return {
            str(index): pixels
            for index, pixels in enumerate(
                convert_pixels(array[None] if array.ndim == 3 else array, name)
            )
        }
    source = Path(images)
    paths = list_image_files(source)
    require_total_pixels(source, sum(math.prod(read_image_size(path)) for path in paths))
    names = [
        path.relative_to(source).with_suffix("").as_posix().casefold() if source.is_dir() else "0"
        for path in paths
    ]
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"{source} must have images, whose names differ by more than their suffix or case"
        )
    return dict(zip(names, map(read_image, paths), strict=True))


def score_images(sent: Images, bob: Images, eve: Images | None = None) -> dict[str, float]:
    """Return Bob's mean scores, and any Eve's with `eve_` before each name."""
    originals = load_pixels(sent, "sent")
    scores: dict[str, float] = {}
    for name, images in (("bob", bob), ("eve", eve)):
        if images is None:
            continue
        decoded = load_pixels(images, name)
        for key in sorted(originals.keys() | decoded.keys()):
            expected, actual = (
                list(side[key].shape[:2]) if key in side else "missing"
                for side in (originals, decoded)
            )
            if expected != actual:
                raise InputError(f"image {key} is {expected} as sent, and {actual} for {name}")
        means = compute_mean_image_scores(
            list(originals.values()), [decoded[key] for key in originals]
        )
        scores |= {
            metric if name == "bob" else f"eve_{metric}": value for metric, value in means.items()
        }
    return scores
