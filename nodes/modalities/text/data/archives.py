"""Choosing and opening the files of a directory or an archive that make up a corpus."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from .....shared.errors import InputError
from .....shared.line_reader import ExpansionLimit, read_lines, stream_lines, translate_read_errors
from .....shared.scenario.config import CorpusConfig
from ..formats import COMPRESSED, TABLES, TARS, detect_unsupported_format, get_format_suffix
from .sentences import parse_language_code

# One side of a parallel release, or one sitting of the source release.
_EUROPARL = re.compile(
    r"(?:^|/)(?:europarl-v\d+\.\w\w-\w\w\.(\w\w)|(\w\w)/ep-[\d-]+\.txt)(?:\.gz|\.bz2|\.xz)?$"
)


class FileSelection(NamedTuple):
    """The files of a source to read, and those to skip."""

    selected: list[str]
    skipped: dict[str, str]
    """Why each other file is left out."""


def select_files(source: Path, names: list[str], config: CorpusConfig) -> FileSelection:
    """Select the files to read by their names alone, so that every machine selects the same."""
    language = parse_language_code(config.language)
    present = set(names)
    europarl = {n: result[1] or result[2] for n in names if (result := _EUROPARL.search(n.lower()))}
    if europarl and language not in europarl.values():
        raise InputError(
            f"{source} has no Europarl text in the language {language!r}; "
            f"set corpus.language to one of: {', '.join(sorted(set(europarl.values())))}"
        )

    def find_skip_reason(name: str) -> str | None:
        if any(part.startswith((".", "__MACOSX")) for part in PurePath(name).parts):
            return "hidden"
        if europarl:
            return None if europarl.get(name) == language else f"not Europarl's {language!r} text"
        if get_format_suffix(name) in TABLES:
            return None if config.column is not None else "a table, and corpus.column is not set"
        if config.column is not None:
            return "not a table, and corpus.column is set"
        translated_name = re.sub(
            rf"\.[a-z]{{2}}(?=(\.txt)?({'|'.join(COMPRESSED)})?$)", f".{language}", name
        )
        if translated_name != name and translated_name in present:
            return f"a translation, and corpus.language is {language!r}"
        return detect_unsupported_format(name)

    skipped = {name: reason for name in names if (reason := find_skip_reason(name))}
    if len(skipped) == len(names):
        raise InputError(f"{source} has no text files; for CSV or JSON Lines, set corpus.column")
    return FileSelection([name for name in names if name not in skipped], skipped)


def select_directory_files(directory: Path, config: CorpusConfig) -> FileSelection:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return select_files(
        directory, [path.relative_to(directory).as_posix() for path in paths], config
    )


def iter_documents(
    path: Path, config: CorpusConfig, skipped: dict[str, str]
) -> Iterator[tuple[str, Iterator[str]]]:
    """Yield the name and lines of a file, or of each file chosen from an archive.

    Adds the archive's other files to `skipped`.
    """
    with translate_read_errors(str(path)):
        if path.suffix.lower() == ".zip":
            yield from _iter_zip_members(path, config, skipped)
        elif get_format_suffix(path.name) in TARS:
            yield from _iter_tar_members(path, config, skipped)
        else:
            yield str(path), read_lines(path)


def _iter_zip_members(
    path: Path, config: CorpusConfig, skipped: dict[str, str]
) -> Iterator[tuple[str, Iterator[str]]]:
    with zipfile.ZipFile(path) as archive:
        files = {info.filename: info for info in archive.infolist() if not info.is_dir()}
        selected, others = select_files(path, sorted(files), config)
        skipped |= others
        ExpansionLimit(str(path), lambda: path.stat().st_size).add_bytes(
            sum(files[name].file_size for name in selected)
        )
        limit = ExpansionLimit(str(path), lambda: path.stat().st_size)  # For files packed twice.
        for name in selected:
            if files[name].flag_bits & 1:
                raise InputError(f"{path} needs a password; unpack it first")
            yield f"{path}/{name}", stream_lines(f"{path}/{name}", archive.open(name), limit)


def _iter_tar_members(
    path: Path, config: CorpusConfig, skipped: dict[str, str]
) -> Iterator[tuple[str, Iterator[str]]]:
    with path.open("rb") as stored, tarfile.open(fileobj=stored) as archive:
        files = {}
        listed = ExpansionLimit(str(path), lambda: path.stat().st_size)
        for member in archive:
            listed.add_bytes(member.size)  # Reaching the next member means unpacking this one.
            if member.isfile():
                files[member.name] = member
        selected, others = select_files(path, list(files), config)
        skipped |= others
        limit = ExpansionLimit(str(path), stored.tell)
        for name in selected:
            stream = archive.extractfile(files[name])
            assert stream is not None
            yield f"{path}/{name}", stream_lines(f"{path}/{name}", stream, limit)
