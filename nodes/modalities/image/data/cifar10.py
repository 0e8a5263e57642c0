"""Fetching CIFAR-10 (Krizhevsky, 2009), in its binary version."""

import logging
import tarfile
from functools import partial
from pathlib import Path

import numpy as np

from .....shared.cache import get_cache_directory
from .....shared.errors import InputError
from .sources import CLASS, ImageRecord, ImageSource

ARCHIVE = "cifar-10-binary.tar.gz"
URL = f"https://www.cs.toronto.edu/~kriz/{ARCHIVE}"
SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
_CLASSES = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
_SIDE = 32


def fetch_cifar10() -> ImageSource:
    """Return the training and test images, which are downloaded once into the cache."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    cache = get_cache_directory()
    try:
        path = Path(pooch.retrieve(URL, f"sha256:{SHA256}", ARCHIVE, cache, progressbar=True))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"cannot download CIFAR-10 ({cause}). Fetch {URL} some other way, and put it in {cache}"
        ) from None
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(".bin") and (stream := archive.extractfile(member)):
                batches[Path(member.name).stem] = np.frombuffer(stream.read(), np.uint8)
    source = ImageSource([])
    for name, data in sorted(batches.items()):
        records = data.reshape(-1, 1 + 3 * _SIDE**2)  # A class, and then three colour planes.
        pixels = records[:, 1:].reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)
        (source.test_images if name == "test_batch" else source.images).extend(
            ImageRecord(
                f"{name}[{index}]", partial(pixels.__getitem__, index), {CLASS: _CLASSES[label]}
            )
            for index, label in enumerate(records[:, 0].tolist())
        )
    return source
