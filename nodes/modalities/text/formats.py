"""Telling plain text from tables, and from formats that must be converted first."""

import re
from pathlib import PurePath

from ....shared.errors import InputError

COMPRESSED = (".gz", ".bz2", ".xz")
TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
TARS = (".tar", ".tgz", ".tbz2", ".txz")
_OTHER_FORMATS = {
    "a subtitle file": "srt vtt ass ssa",
    "a JSON file": "json ipynb",
    "an HTML or XML file": "html htm xhtml xml sgm sgml tmx",
    "a formatted document": "pdf rtf doc docx odt epub tex ppt pptx",
    "a spreadsheet": "xls xlsx ods",
    "an annotated corpus": "conll conllu",
    "an archive": "zip 7z rar zst tar tgz tbz2 txz",
    "a data file": "parquet arrow pkl pickle npy npz pt pth bin db sqlite safetensors model",
    "a media file": "png jpg jpeg gif bmp tif tiff svg ico webp mp3 mp4 wav flac ogg avi mov",
    "a program or its settings": "py pyc sh bat perl js css c h cpp java exe so yaml yml toml ini",
}
_FORMAT_BY_SUFFIX = {f".{s}": name for name, known in _OTHER_FORMATS.items() for s in known.split()}
_FORMAT_BY_START = {
    "a subtitle file": r"WEBVTT|\d+\s+[\d:,.]+ --> ",
    "a JSON file": r'\[?\s*\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,',
    "an HTML or XML file": r"(?i)<(!doctype|html|\?xml)",
    "a formatted document": r"\{\\rtf|%PDF-",
}
_SEPARATORS = ("\t", " ||| ")


def get_format_suffix(name: str) -> str:
    """Return the suffix that a name has under any compression."""
    path = PurePath(name.lower())
    return path.with_suffix("").suffix if path.suffix in COMPRESSED else path.suffix


def detect_unsupported_format(name: str) -> str | None:
    """Return what a file is, if its name shows that it is neither plain text nor a table."""
    return _FORMAT_BY_SUFFIX.get(get_format_suffix(name))


def require_plain_text(name: str, sample: list[str]) -> None:
    """Refuse a format whose markup would be read as words. `sample` has the first lines."""
    start = "".join(line[:200] for line in sample[:20]).lstrip()
    by_start = (kind for kind, pattern in _FORMAT_BY_START.items() if re.match(pattern, start))
    if kind := detect_unsupported_format(name) or next(by_start, None):
        raise InputError(
            f"{name} is {kind}, which deepssc does not read; save its sentences as plain text "
            "or, for a corpus, as .csv or .jsonl"
        )


def detect_column_separator(sample: list[str]) -> str | None:
    """Return what divides most of these lines into columns, if anything does."""
    lines = [line.strip() for line in sample if not line.isspace()]
    return next((s for s in _SEPARATORS if 2 * sum(s in line for line in lines) > len(lines)), None)
