"""Rejoining the words that hyphenation has split between two lines."""

import itertools
import re
from collections.abc import Iterable, Iterator

_SOFT_HYPHEN = "\u00ad"
_MAX_WORD_CHARACTERS = 64
_WORD = re.compile(r"[^\W\d_]+(?:[-\u2010][^\W\d_]+)*")
_SPLIT_WORD_START = re.compile(r"([^\W\d_]+)[-\u2010]$")
_LETTERS = re.compile(r"[^\W\d_]+")


def find_compounds(lines: Iterable[str]) -> set[tuple[str, str]]:
    """Return the lower-case word pairs that `lines` write with a hyphen and never without."""
    words = {word for line in lines for word in _WORD.findall(line.lower())}
    pairs = (pair for word in words for pair in itertools.pairwise(_LETTERS.findall(word)))
    return {pair for pair in pairs if "".join(pair) not in words}


def unwrap_lines(paragraph: Iterable[str], compounds: set[tuple[str, str]]) -> Iterator[str]:
    """Yield strings whose concatenation is `paragraph` on one line.

    A line's final hyphen is removed, unless the two parts are one of `compounds` or the second
    starts with a capital and the first is not in capitals, as in "anti-American".
    """
    for line, next_line in itertools.pairwise(itertools.chain(map(str.strip, paragraph), [""])):
        if line.endswith(_SOFT_HYPHEN) or _is_split_word(line, next_line, compounds):
            yield line[:-1]
        else:
            yield f"{line} "


def _is_split_word(line: str, next_line: str, compounds: set[tuple[str, str]]) -> bool:
    if not line.endswith(("-", "\u2010")):
        return False
    first = _SPLIT_WORD_START.search(line[-_MAX_WORD_CHARACTERS:])
    second = _LETTERS.match(next_line)
    if not first or not second or (first[1].lower(), second[0].lower()) in compounds:
        return False
    return not second[0][0].isupper() or (first[1] + second[0]).isupper()


def join_soft_hyphenated(lines: Iterable[str]) -> Iterator[str]:
    """Yield `lines`, with each one that ends in a soft hyphen joined to the next."""
    parts: list[str] = []
    for line in lines:
        if _SOFT_HYPHEN in line and line.rstrip().endswith(_SOFT_HYPHEN):
            parts.append(line.strip())
        elif parts:
            yield "".join([*parts, line.lstrip()])
            parts = []
        else:
            yield line
    if parts:
        yield "".join(parts)
