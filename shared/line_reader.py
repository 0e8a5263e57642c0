"""Reading the lines of users' files, plain or compressed, in bounded memory."""

import bz2
import gzip
import io
import itertools
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

from .errors import InputError

MAX_LINE_CHARACTERS = 1 << 26
_MAX_EXPANSION = 100  # Real text expands about fourfold.
_EXPANSION_ALLOWANCE = 1 << 24
_SAMPLE_LINES = 2000
_SAMPLE_CHARACTERS = 1 << 20
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, tarfile.TarError, zipfile.BadZipFile)


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Turn a failure to read a file into a message that names it."""
    try:
        yield
    except UnicodeError:
        raise InputError(f"{name} is not UTF-8 text; save it again as UTF-8") from None
    except _DAMAGE as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from None


class ExpansionLimit:
    """Refuses a small compressed file that would take hours to read."""

    def __init__(self, name: str, stored_bytes: Callable[[], int]) -> None:
        """Limit the expansion relative to `stored_bytes()`, the compressed bytes read so far."""
        self._name = name
        self._stored_bytes = stored_bytes
        self._room = _EXPANSION_ALLOWANCE
        self._expanded = 0

    def add_bytes(self, size: int) -> None:
        self._expanded += size
        if self._expanded > self._room:
            self._room = _EXPANSION_ALLOWANCE + _MAX_EXPANSION * self._stored_bytes()
            if self._expanded > self._room:
                raise InputError(
                    f"{self._name} expands more than {_MAX_EXPANSION} times, which is the limit; "
                    "if it really is your text, unpack it first"
                )


def stream_lines(
    name: str,
    stream: IO[bytes],
    limit: ExpansionLimit | None = None,
    longest: int = MAX_LINE_CHARACTERS,
) -> Iterator[str]:
    """Yield lines that end in LF, CRLF or CR, whichever is commonest. Any other CR is a space."""
    with translate_read_errors(name):
        if decompress := _DECOMPRESSORS.get(PurePath(name).suffix.lower()):
            stream = decompress(stream)
        buffered = io.BufferedReader(stream, 1 << 16)  # type: ignore[type-var]
        start = buffered.peek()
        ends_in_cr = start.count(b"\r") - start.count(b"\r\n") > start.count(b"\n")
        with io.TextIOWrapper(buffered, "utf-8-sig", newline=None if ends_in_cr else "\n") as text:
            while line := text.readline(longest):
                if "\0" in line:  # UTF-16 with no byte-order mark is valid UTF-8, full of NULs.
                    raise UnicodeError
                if len(line) == longest:
                    raise InputError(f"{name} has a line of over {longest:,} characters")
                if limit:
                    limit.add_bytes(len(line))
                yield line.replace("\r\n", "\n").replace("\r", " ") if "\r" in line else line


def read_lines(path: Path, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    with translate_read_errors(str(path)), path.open("rb") as stream:
        limit = ExpansionLimit(str(path), stream.tell) if stream.seekable() else None
        yield from stream_lines(str(path), stream, limit, longest)


def sample_lines(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """Return the first lines, to tell the layout from, and then all the lines again."""
    sample = []
    size = 0
    for line in itertools.islice(lines, _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break
    return sample, itertools.chain(sample, lines)
