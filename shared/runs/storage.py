"""Writes that never leave half a file, and reads that name a damaged one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..arrays import Arrays
from ..errors import RunError


@contextmanager
def _replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a new, empty file, which takes the place of `path` once it is safely written."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(exist_ok=True)
        draft.unlink(missing_ok=True)
        draft.touch(exist_ok=False)
        mode = draft.stat().st_mode
        yield draft
        draft.chmod(mode)  # safetensors would keep it from those with whom the directory is shared.
        with draft.open("rb") as stream:
            os.fsync(stream.fileno())
        draft.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        draft.unlink(missing_ok=True)
        raise RunError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def write_atomically(path: Path, data: bytes) -> None:
    with _replace_atomically(path) as draft:
        draft.write_bytes(data)


def copy_atomically(source: Path, path: Path) -> None:
    with _replace_atomically(path) as draft:
        shutil.copyfile(source, draft)


def save_arrays(path: Path, arrays: Arrays) -> None:
    # Safetensors writes an array's memory as it lies, whatever its strides.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with _replace_atomically(path) as draft:  # Going through bytes would hold two more copies.
        safetensors.numpy.save_file(contiguous, draft)


def load_arrays(path: Path, prefix: str = "") -> Arrays:
    """Return the arrays whose names start with `prefix`, without it. A missing file has none."""
    if not path.exists():
        return {}
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            names = (name for name in stored.keys() if name.startswith(prefix))  # noqa: SIM118
            return {name.removeprefix(prefix): stored.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise RunError(
            f"{path} is damaged ({error}); delete it, and `deepssc resume` makes it again"
        ) from None


def load_pictures(path: Path) -> Arrays:
    """Return the images in `path`, or none if it is damaged, since no result depends on them."""
    try:
        return {
            name: a
            for name, a in load_arrays(path).items()
            if a.dtype == "uint8" and a.shape[2:] == (3,)
        }
    except RunError:
        return {}
