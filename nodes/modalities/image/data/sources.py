"""The images that a source names, with their labels: a folder, an `.npz` or one file."""

import math
import os
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from .....shared.arrays import Array, Arrays
from .....shared.errors import InputError
from .....shared.line_reader import read_lines, sample_lines
from .....shared.scenario.config import NAMED_IMAGE_SOURCES, ImagesConfig, normalise_attribute
from .....shared.table_reader import iter_delimited_cells
from ...labels import normalise_label
from .files import IMAGE_SUFFIXES, MAX_PIXELS, read_image, read_image_size

CLASS = "class"
MAX_TOTAL_PIXELS = 1 << 29
_FILE_HEADINGS = (
    "file",
    "filename",
    "file name",
    "file_name",
    "image",
    "image_id",
    "path",
    "name",
    "id",
)
_TEST_DIRECTORIES = ("test", "val", "valid", "validation")


@dataclass
class ImageRecord:
    """One image, which is read on demand."""

    name: str
    read_pixels: Callable[[], Array]
    labels: dict[str, str | None] = field(default_factory=dict)


@dataclass
class ImageSource:
    """The images of a source, which may have its own test set."""

    images: list[ImageRecord]
    test_images: list[ImageRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def list_source_files(source: Path) -> list[Path]:
    """Return the files in `source`, through links and without hidden ones, in a fixed order."""
    if not source.exists():
        raise InputError(
            f"there is no file or folder {source}; give a path, or one of: "
            f"{', '.join(NAMED_IMAGE_SOURCES)}"
        )
    paths = []
    visited = set()
    for directory, subdirectories, names in os.walk(source, followlinks=True):
        visited.add(os.path.realpath(directory))
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not name.startswith((".", "__MACOSX"))
            and os.path.realpath(Path(directory, name)) not in visited
        )
        paths += [Path(directory, name) for name in sorted(names) if not name.startswith(".")]
    return paths if source.is_dir() else [source]


def list_image_files(source: Path) -> list[Path]:
    """Return `source` if it is a file, and otherwise the images below it."""
    if not source.exists():
        raise InputError(f"there is no file or folder {source}")
    return [
        path
        for path in list_source_files(source)
        if path == source or path.suffix.lower() in IMAGE_SUFFIXES
    ]


def read_source(source: Path, config: ImagesConfig) -> ImageSource:
    """Return the images of a folder, an `.npz` or one image file."""
    paths = list_source_files(source)
    if source.suffix.lower() == ".npz" and source.is_file():
        return _read_arrays(source, config.attributes)
    root = source if source.is_dir() else source.parent
    files = {path.relative_to(root).as_posix(): path for path in paths}
    images = {
        name: ImageRecord(name, partial(read_image, path))
        for name, path in files.items()
        if path.suffix.lower() in IMAGE_SUFFIXES
    }
    if not images:
        raise InputError(f"{source} has no PNG, JPEG or WebP files")
    require_total_pixels(source, sum(math.prod(read_image_size(files[name])) for name in images))
    tables = [path for path in paths if path.suffix.lower() in (".csv", ".tsv")]
    result = _split_by_directory(images)
    if attributes := [
        name
        for name in config.attributes
        if name != CLASS or not any(CLASS in i.labels for i in images.values())
    ]:
        tables = [Path(config.labels)] if config.labels else tables
        if not tables:
            raise InputError(f"images.attributes needs a CSV file in {source}, or images.labels")
        for table in tables:
            _apply_label_table(table, attributes, images, root)
    if strays := [
        name for name, path in files.items() if name not in images and path not in tables
    ]:
        more = f" and {len(strays) - 5:,} more" if len(strays) > 5 else ""
        result.notes.append(f"Skipped {', '.join(strays[:5])}{more}: not PNG, JPEG or WebP")
    return result


def require_total_pixels(source: object, pixel_count: int) -> None:
    """Raise InputError if a source is too large to be held in memory."""
    if pixel_count > MAX_TOTAL_PIXELS:
        raise InputError(
            f"{source} has {pixel_count:,} pixels, and the limit is {MAX_TOTAL_PIXELS:,}; use "
            "fewer or smaller images"
        )


def _split_by_directory(images: dict[str, ImageRecord]) -> ImageSource:
    """Label each image with its subfolder. The folders `train` and `test` are splits instead."""
    directories = {name: name.casefold().split("/")[:-1] for name in images}
    roots = {parts[0] for parts in directories.values() if parts}
    test_root = next((root for root in _TEST_DIRECTORIES if root in roots), None)
    has_splits = "train" in roots and roots <= {"train", *_TEST_DIRECTORIES}
    result = ImageSource([])
    for name, parts in directories.items():
        is_test = has_splits and parts[:1] == [test_root]
        (result.test_images if is_test else result.images).append(images[name])
        if class_parts := parts[1:] if has_splits else parts:
            images[name].labels[CLASS] = normalise_label(class_parts[0])
    return result


def _list_name_forms(name: str) -> list[str]:
    """Return how a table may name a file, from the most to the least exact."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).strip().casefold().replace("\\", "/"))
    stem = path.stem if path.suffix in IMAGE_SUFFIXES else path.name
    tails = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
    # A spreadsheet drops the leading zeros of a name that has no suffix.
    return [
        *tails,
        *(str(PurePosixPath(tail).with_name(stem)) for tail in tails if stem),
        f"#{normalise_label(stem)}",
    ]


def _apply_label_table(
    table: Path, attributes: list[str], images: dict[str, ImageRecord], root: Path
) -> None:
    """Add the table's labels to the images below its folder, or to all if it lies elsewhere."""
    prefix = table.parent.relative_to(root).as_posix() if table.is_relative_to(root) else "."
    below = [name for name in images if name.startswith(f"{prefix}/")] or images
    by_form: dict[str, dict[str, ImageRecord]] = defaultdict(dict)
    for name in below:
        for form in _list_name_forms(name):
            by_form[form][name] = images[name]
    match_count = 0
    rows = iter_delimited_cells(
        str(table), *sample_lines(read_lines(table)), _FILE_HEADINGS, attributes
    )
    for cell, values in rows:
        forms = _list_name_forms(cell) if cell.strip() else []
        if not (matches := next((by_form[form] for form in forms if form in by_form), None)):
            continue
        if len(matches) > 1:
            raise InputError(
                f"{table}: {cell!r} could be {' or '.join(list(matches)[:2])}; give its path"
            )
        (image,) = matches.values()
        match_count += 1
        for attribute, label in zip(attributes, map(normalise_label, values), strict=True):
            if label is not None and image.labels.setdefault(attribute, label) != label:
                raise InputError(f"{table} gives {image.name} two values of {attribute}")
    if not match_count:
        raise InputError(f"{table} names none of the images, such as {next(iter(below))}")


def _read_arrays(path: Path, attributes: list[str]) -> ImageSource:
    """Read `images` and `labels`, or Keras's `x_train`, `y_train`, `x_test` and `y_test`."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_total_pixels(path, sum(member.file_size for member in archive.infolist()) // 3)
        with np.load(path) as stored:
            arrays = {normalise_attribute(name): np.asarray(stored[name]) for name in stored}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as arrays of numbers or text: {error}") from None
    stacks = [name for name, array in arrays.items() if array.ndim in (3, 4)]
    test_names = [name for name in stacks if "test" in name.split("_")]
    training_names = [name for name in stacks if name not in test_names]
    if len(training_names) != 1 or len(test_names) > 1:
        raise InputError(
            f"{path} must have one array of images, and at most one more with `test` in its name; "
            f"it has {stacks}"
        )
    test = _list_array_images(path, arrays, test_names[0], attributes) if test_names else []
    return ImageSource(_list_array_images(path, arrays, training_names[0], attributes), test)


def _list_array_images(
    path: Path, arrays: Arrays, name: str, attributes: list[str]
) -> list[ImageRecord]:
    pixels = convert_pixels(
        arrays[name][..., None] if arrays[name].ndim == 3 else arrays[name], f"{path}: {name}"
    )
    require_total_pixels(path, pixels.size // 3)
    images = [
        ImageRecord(f"{name}[{i}]", partial(pixels.__getitem__, i)) for i in range(len(pixels))
    ]
    split = "test" if "test" in name.split("_") else "train"
    for attribute in dict.fromkeys([CLASS, *attributes]):
        stems = (CLASS, "labels", "label", "y") if attribute == CLASS else (attribute,)
        keys = [key for stem in stems for key in (f"{stem}_{split}", f"{split}_{stem}")]
        keys += stems if split == "train" else ()
        if (values := next((arrays[key] for key in keys if key in arrays), None)) is None:
            if attribute in attributes:
                raise InputError(f"{path} has no array {keys[-1]} to label {name}")
            continue
        if values.ndim == 2 and values.shape[1] > 1 and (values.sum(1) == 1).all():
            values = values.argmax(1)  # One-hot rows.
        if values.size != len(images):
            raise InputError(
                f"{path} has {values.size:,} labels of {attribute} for {len(images):,} images"
            )
        for image, value in zip(images, values.ravel().astype(str), strict=True):
            image.labels[attribute] = normalise_label(value)
    return images


def convert_pixels(array: Array, name: str) -> Array:
    """Return [n, height, width, 3] uint8, from grey or colour, channels first or last."""
    channel_axes = [axis for axis in (3, 1) if array.ndim == 4 and array.shape[axis] in (1, 3)]
    if not array.size or not channel_axes or array.dtype.kind not in "uif":
        raise InputError(
            f"{name} must be numbers [n, height, width, 1 or 3], not {array.dtype} "
            f"{list(array.shape)}"
        )
    array = np.moveaxis(array, channel_axes[0], 3)
    if array.shape[1] * array.shape[2] > MAX_PIXELS:
        raise InputError(f"{name} has images of over {MAX_PIXELS:,} pixels, which is the limit")
    if array.dtype != np.uint8:
        maximum = 1 if array.dtype.kind == "f" else 65535 if array.dtype == np.uint16 else 255
        if not (array.min() >= 0 and array.max() <= maximum):
            raise InputError(
                f"{name} is {array.dtype} from {array.min():g} to {array.max():g}, and must lie in "
                f"[0, {maximum}]"
            )
        array = np.rint(array * np.float32(255 / maximum)).astype(np.uint8)
    return np.broadcast_to(array, (*array.shape[:3], 3))
