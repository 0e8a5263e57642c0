"""The user's cache directory."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from .errors import InputError


def get_cache_directory() -> Path:
    """Return the directory for prepared corpora and other files that can be made again."""
    return Path(os.environ.get("DEEPSSC_CACHE") or platformdirs.user_cache_dir("deepssc"))


def create_staging_directory(parent: Path) -> tempfile.TemporaryDirectory[str]:
    """Return a temporary directory in the cache directory `parent`, which is created if missing."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=parent)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache directory {parent} ({error.strerror}); "
            "set DEEPSSC_CACHE to a writable directory"
        ) from None


def build_cached_directory(
    name: str, build: Callable[[Path], None], is_damaged: Callable[[Path], bool]
) -> Path:
    """Return the cache's directory `name`, which `build` fills unless it exists undamaged."""
    directory = get_cache_directory() / name
    if directory.exists() and is_damaged(directory):
        shutil.rmtree(directory, ignore_errors=True)
    if not directory.exists():
        with create_staging_directory(directory.parent) as scratch:
            draft = Path(scratch, name)
            draft.mkdir(mode=0o700)
            build(draft)
            try:
                draft.rename(directory)
            except OSError:
                if not directory.exists():  # Otherwise another run got there first.
                    raise
    return directory
