"""Preparing an image dataset from its source, once: the result is cached by content."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
from PIL import Image

from .....shared.arrays import Array, Arrays
from .....shared.cache import build_cached_directory
from .....shared.errors import InputError
from .....shared.line_reader import translate_read_errors
from .....shared.runs.storage import save_arrays
from .....shared.scenario.config import NAMED_IMAGE_SOURCES, ImagesConfig
from ...labels import encode_labels, index_classes
from . import dataset
from .cifar10 import fetch_cifar10
from .files import IMAGE_SUFFIXES
from .photos import load_photos
from .sources import (
    CLASS,
    ImageRecord,
    ImageSource,
    list_source_files,
    read_source,
    require_total_pixels,
)
from .tiles import split_into_tiles

_VERSION = 2  # Raise this when the same source and keys would give another dataset.
_MIN_IMAGES = 3
_MAX_TEST_PIXELS = 1 << 25
_VALIDATION_TILES = 256
_STATISTICS_VALUES = 1 << 25
_MAX_DUPLICATE_DISTANCE = 1.0  # RMS over 8×8 thumbnails, in 8-bit levels.


def prepare_images(config: ImagesConfig) -> Path:
    """Return the directory of the prepared dataset."""
    settings = config.model_dump_json(exclude={"source", "test_source", "labels"})
    digest = hashlib.sha256(f"{_VERSION}{settings}".encode())
    for source in (config.source, config.test_source, config.labels):
        digest.update(repr(source if source in (None, *NAMED_IMAGE_SOURCES) else "files").encode())
        for path in (
            [] if source in (None, *NAMED_IMAGE_SOURCES) else list_source_files(Path(source or ""))
        ):
            digest.update(os.fsencode(path.relative_to(source or "")) + b"\0")
            if (
                path.suffix.lower() in (*IMAGE_SUFFIXES, ".npz", ".csv", ".tsv")
                or source == config.labels
            ):
                with translate_read_errors(str(path)), path.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return build_cached_directory(
        f"images-{digest.hexdigest()[:24]}",
        build=lambda draft: _build_dataset(draft, config),
        is_damaged=lambda directory: bool(dataset.find_damaged_image_file(directory)),
    )


def _load_source(source: str, config: ImagesConfig) -> ImageSource:
    if source == "photos":
        return load_photos(config)
    return fetch_cifar10() if source == "cifar10" else read_source(Path(source), config)


def _split_images(
    config: ImagesConfig,
) -> tuple[list[ImageRecord], list[ImageRecord], list[ImageRecord], list[str]]:
    """Return the training, validation and test images, and notes. No split depends on the seed."""
    source = _load_source(config.source, config)
    test = source.test_images
    if config.test_source:
        named = _load_source(config.test_source, config)
        test = named.test_images or named.images
        source.notes += named.notes
    if len(source.images) + bool(test) < _MIN_IMAGES:
        raise InputError(
            f"images.source has {len(source.images)} images, and a run needs at least {_MIN_IMAGES}"
        )
    rng = np.random.default_rng(0)
    images = [source.images[row] for row in rng.permutation(len(source.images))]
    if not test:
        count = min(config.test_images, max(len(images) // 10, 1))
        test, images = images[:count], images[count:]
    elif (config.test_source or config.source) != "photos":  # Folders are in order of class.
        test = [test[row] for row in rng.permutation(len(test))]
    count = min(max(len(images) // 20, 1), _VALIDATION_TILES)
    return images[count:], images[:count], test, source.notes


def _compute_thumbnail(pixels: Array) -> Array:
    return np.asarray(Image.fromarray(pixels).resize((8, 8), Image.Resampling.BOX)).ravel()


def _select_test_images(
    candidates: list[ImageRecord], known: Array, limit: int
) -> tuple[list[tuple[ImageRecord, Array]], int]:
    """Return test images with their pixels, and how many repeated `known` or each other."""
    known = np.pad(
        known.astype(np.float32) - 128,
        ((0, min(limit, len(candidates))), (0, 0)),
        constant_values=1e4,
    )
    energies = np.square(known).sum(1)
    selected: list[tuple[ImageRecord, Array]] = []
    duplicate_count = 0
    pixel_count = 0
    for image in candidates:
        pixels = np.ascontiguousarray(image.read_pixels())
        thumbnail = _compute_thumbnail(pixels).astype(np.float32) - 128
        distances = (energies - 2 * (known @ thumbnail) + thumbnail @ thumbnail) / len(thumbnail)
        if distances.min() <= _MAX_DUPLICATE_DISTANCE**2:
            duplicate_count += 1
            continue
        selected.append((image, pixels))
        known[-len(selected)] = thumbnail
        energies[-len(selected)] = thumbnail @ thumbnail
        pixel_count += pixels.size // 3
        if len(selected) == limit or pixel_count >= _MAX_TEST_PIXELS:
            break
    return selected, duplicate_count


def _compute_statistics(tiles: Array) -> Arrays:
    """Return the mean tile, and the covariance of patches of 16 or 8 pixels a side."""
    size = tiles.shape[2]
    patch = 8 if size % 16 else 16
    sample = tiles[:: -(-tiles.size // _STATISTICS_VALUES)] / np.float32(255)
    # A few large images would leave their own content in a mean over positions.
    mean_tile = np.broadcast_to(sample.mean((0, 2, 3))[:, None, None], sample.shape[1:])
    weight = len(sample) / (len(sample) + 100)
    mean_tile = (weight * sample.mean(0) + (1 - weight) * mean_tile).astype(np.float32)
    sample -= mean_tile
    grid = sample.reshape(-1, 3, size // patch, patch, size // patch, patch)
    patches = grid.transpose(0, 2, 4, 1, 3, 5).reshape(-1, 3 * patch**2)
    return {
        "mean_tile": mean_tile,
        "patch_covariance": patches.T @ patches / np.float32(len(patches)),
    }


def _build_dataset(directory: Path, config: ImagesConfig) -> None:
    training, validation, candidates, notes = _split_images(config)
    size = config.tile_size
    require_total_pixels("images.source, in whole tiles,", len(training) * size**2)
    tile_groups = []
    thumbnails = []
    for image in (*training, *validation):
        pixels = np.ascontiguousarray(image.read_pixels())
        tile_groups.append(split_into_tiles(pixels, size))
        thumbnails.append(_compute_thumbnail(pixels))
    test, duplicate_count = _select_test_images(
        candidates, np.stack(thumbnails), config.test_images
    )
    if not test:
        raise InputError("images: every test image is a duplicate of a training image")
    if duplicate_count:
        notes.append(f"Left {duplicate_count:,} duplicates out of the test set")

    has_classes = all(
        len({image.labels.get(CLASS) for image in images} - {None}) > 1
        for images in (training, [image for image, _ in test])
    )
    names = list(dict.fromkeys([*([CLASS] if has_classes else []), *config.attributes]))
    training_rows, test_rows = (
        [list(map(image.labels.get, names)) for image in images]
        for images in (training, [image for image, _ in test])
    )
    classes = index_classes("images.attributes", names, training_rows, test_rows)
    validation_tiles = np.concatenate(tile_groups[len(training) :])
    del tile_groups[len(training) :]
    tiles = np.concatenate(tile_groups)
    labels = np.repeat(encode_labels(training_rows, classes), list(map(len, tile_groups)), 0)
    del tile_groups
    save_arrays(
        directory / dataset.TRAINING,
        {"tiles": tiles, "labels": labels, **_compute_statistics(tiles)},
    )
    held_out = {
        "validation": validation_tiles[:: -(-len(validation_tiles) // _VALIDATION_TILES)],
        "shapes": np.array([pixels.shape for _, pixels in test]),
        "pixels": np.concatenate([pixels.ravel() for _, pixels in test]),
        "labels": encode_labels(test_rows, classes),
    }
    save_arrays(directory / dataset.HELD_OUT, held_out)
    content = hashlib.sha256()
    for name in (dataset.HELD_OUT, dataset.TRAINING):
        with (directory / name).open("rb") as stream:
            content.update(hashlib.file_digest(stream, "sha256").digest())
    summary = {
        "training": len(training),
        "test": len(test),
        "skipped": notes,
        "attributes": classes,
        "shortest_side": int(held_out["shapes"][:, :2].min()),
        "hash": content.hexdigest(),
    }
    (directory / dataset.SUMMARY).write_text(json.dumps(summary, indent=2))
