"""Finding the sentences in a document's lines."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial

import langcodes
import sentencex

from .....shared.errors import InputError
from .....shared.scenario.config import CorpusConfig
from .hyphenation import find_compounds, join_soft_hyphenated, unwrap_lines
from .markup import strip_markup

_PARAGRAPH_BREAK = re.compile(r"<(?:CHAPTER|SPEAKER) [^<>]*>|<P>")  # Of Europarl's source release.
_WINDOW = 1 << 16  # Characters split at once, which bounds memory however long a paragraph is.
_WIDEST_MARGIN = 160


@cache
def parse_language_code(tag: str) -> str:
    """Return the code that the splitter knows: `de` for `de-DE`, `DE` or `deu`."""
    with suppress(ValueError):
        language = langcodes.Language.get(tag.strip().partition(".")[0])
        if language.language and language.is_valid():
            return language.language
    raise InputError(f"corpus.language: {tag!r} is not a language code, such as en or de")


def iter_sentences(sample: list[str], lines: Iterator[str], config: CorpusConfig) -> Iterator[str]:
    """Yield the sentences of `lines`, whose first lines are in `sample`."""
    if config.layout == "wrapped" or (
        config.layout == "auto" and _is_wrapped(sample, config.language)
    ):
        compounds = find_compounds(sample)
        for blank, paragraph in itertools.groupby(lines, str.isspace):
            if not blank:
                yield from _split_in_windows(unwrap_lines(paragraph, compounds), config.language)
    else:
        for line in join_soft_hyphenated(lines):
            yield from split_passage(line, config.language)


def split_passage(passage: str, language: str) -> Iterable[str]:
    """Return the sentences of a line or cell, without its markup."""
    if len(passage) > _WINDOW:
        return _split_in_windows([passage], language)
    return _split_without_markup(passage, language)


def split_sentences(text: str, language: str) -> list[str]:
    # Abbreviations are listed composed, and the splitter must see them so.
    text = unicodedata.normalize("NFC", text)
    inner_stop, _ = _compile_stop_patterns(language)
    return (
        sentencex.segment(parse_language_code(language), text)
        if inner_stop.search(text)
        else [text]
    )


def _split_without_markup(passage: str, language: str) -> list[str]:
    if "<" not in passage:
        return split_sentences(strip_markup(passage), language)
    parts = _PARAGRAPH_BREAK.split(passage)
    return [
        sentence for part in parts for sentence in split_sentences(strip_markup(part), language)
    ]


def _split_in_windows(pieces: Iterable[str], language: str) -> Iterator[str]:
    """Yield the sentences of the joined `pieces`. A window's last sentence starts the next."""
    pending = ""
    for piece in pieces:
        for start in range(0, len(piece), _WINDOW):
            pending += piece[start : start + _WINDOW]
            if len(pending) >= _WINDOW:
                window, space, rest = pending.rpartition(" ")  # So that no escape is cut in two.
                if not space or len(rest) > _WINDOW // 4:
                    window = pending
                    space = ""
                    rest = ""
                *complete, last = _split_without_markup(window, language) or [""]
                yield from complete
                # What is cut off here belongs to a sentence far too long to be kept.
                pending = last[-_WINDOW // 4 :] + space + rest
    yield from _split_without_markup(pending, language)


@cache
def _compile_stop_patterns(language: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns for the splitter's sentence-ending marks: inside a line, and at its end."""
    marks = (c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "P")
    segment = partial(sentencex.segment, parse_language_code(language))
    stops = re.escape("".join(c for c in marks if len(segment(f"Word word{c} Word")) > 1))
    return re.compile(rf"[{stops}][^\w{stops}]*\w"), re.compile(rf"[{stops}]\W*$")


def _is_wrapped(sample: list[str], language: str) -> bool:
    """Return whether the lines fill a margin, with more sentence ends inside than at line ends."""
    lines = [line.rstrip() for line in sample if not line.isspace()]
    if not lines or (margin := sorted(map(len, lines))[len(lines) * 9 // 10]) > _WIDEST_MARGIN:
        return False
    full = [line for line in lines if len(line) >= 0.75 * margin]
    inner_stop, final_stop = _compile_stop_patterns(language)
    inside = sum(bool(inner_stop.search(line)) for line in full)
    at_end = sum(bool(final_stop.search(line[-8:])) for line in full)
    return 2 * len(full) >= len(lines) and inside > max(at_end, len(full) / 10)
