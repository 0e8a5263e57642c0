"""Compiling the few loops that arrays cannot express."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

from .cache import create_staging_directory, get_cache_directory
from .errors import InputError


@cache
def _find_machine_code_directory(package_directory: Path) -> Path | None:
    """Return a writable cache directory that is specific to the package's sources, if any.

    Numba checks only a function's own file, although it inlines the functions that it calls.
    """
    sources = [Path(__file__), *sorted(package_directory.glob("*.py"))]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    for parent in (package_directory / "__pycache__", get_cache_directory()):
        directory = parent / f"numba-{digest}"
        with suppress(InputError), create_staging_directory(directory):
            return directory
    return None


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use. It may call compiled functions of its own package only.

    Sums may be reordered, so that they use vector instructions.
    """
    directory = _find_machine_code_directory(Path(inspect.getfile(function)).parent)
    previous_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(directory or "")
    try:
        decorator = numba.njit(
            cache=directory is not None,
            nogil=True,
            fastmath={"reassoc", "contract"},
            error_model="numpy",
        )
        return cast(F, decorator(function))
    finally:
        numba.config.CACHE_DIR = previous_directory
