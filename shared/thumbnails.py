"""Small images as text, so that they fit in the event log."""

import base64
import re

import numpy as np

from .arrays import Array

_MAX_SIDE = 16
_PATTERN = re.compile(r"thumbnail:(\d\d?)x(\d\d?):([A-Za-z0-9+/=]+)")


def encode_thumbnail(pixels: Array) -> str:
    """Return the text of `pixels` [height, width, 3] uint8, reduced to at most 16 a side."""
    from PIL import Image

    image = Image.fromarray(np.ascontiguousarray(pixels))
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return f"thumbnail:{image.height}x{image.width}:{base64.b64encode(image.tobytes()).decode()}"


def decode_thumbnail(text: str) -> Array | None:
    """Return the pixels that `encode_thumbnail` gave `text` for, or None for any other text."""
    if not (match := _PATTERN.fullmatch(text)):
        return None
    try:
        return np.frombuffer(base64.b64decode(match[3]), np.uint8).reshape(
            int(match[1]), int(match[2]), 3
        )
    except ValueError:
        return None
