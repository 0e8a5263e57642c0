"""Reading one image file as 8-bit RGB pixels, as a viewer shows it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from .....shared.arrays import Array
from .....shared.errors import InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp")
MAX_PIXELS = 1 << 24
_FORMATS = ("PNG", "JPEG", "WEBP")
_PNG_DEPTH_OFFSET = 24


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Yield the image once its header is read and its size is checked."""
    too_large = f"{path} has over {MAX_PIXELS:,} pixels, which is the limit; reduce it"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a valid PNG, JPEG or WebP file") from None
    except (OSError, SyntaxError, ValueError, ImageCms.PyCMSError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the stored width and height, without decoding the pixels."""
    with _open_image(path) as image:
        return image.size


def read_image(path: Path) -> Array:
    """Return [height, width, 3] uint8, upright, with any transparency over white."""
    with _open_image(path) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
            srgb = ImageCms.createProfile("sRGB")
            return np.asarray(
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            )
        if image.mode.startswith("I"):  # Converting 16 bits would clip them, not scale them.
            values = np.asarray(image)
            grey = np.where(values == image.info.get("transparency"), 255, np.rint(values / 257))
            return np.repeat(grey.astype(np.uint8)[..., None], 3, 2)
        if not image.has_transparency_data:
            return np.asarray(image.convert("RGB"))
        if image.format == "PNG" and image.mode == "RGB" and _read_png_depth(path) == 16:
            # Pillow reduces the pixels to 8 bits, and not the transparent colour.
            image.info["transparency"] = tuple(value >> 8 for value in image.info["transparency"])
        background = Image.new("RGBA", image.size, "white")
        return np.asarray(Image.alpha_composite(background, image.convert("RGBA")).convert("RGB"))


def _read_png_depth(path: Path) -> int:
    with path.open("rb") as stream:
        return stream.read(_PNG_DEPTH_OFFSET + 1)[-1]
