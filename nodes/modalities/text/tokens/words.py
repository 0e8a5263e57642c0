"""What counts as a word."""

import re
import unicodedata
from collections.abc import Sequence

from .....shared.errors import InputError

UNKNOWN = "<unk>"
_UNSPACED_SCRIPTS = ("CJK UNIFIED", "HIRAGANA LETTER", "KATAKANA LETTER")
_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling in Persian and Indic scripts.
_ZERO_WIDTH_SPACE = "\u200b"
# Thai and Lao, Myanmar, and Khmer. Their characters are not words, and a word averages about five.
_UNSEGMENTED_RUN = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+")
_MAX_MEAN_WORD_CHARACTERS = 10
_SEGMENTATION_SAMPLE_SIZE = 2000
_NOT_LETTERS = dict.fromkeys([*b" 0123456789", *range(0x300, 0x370)])


def extract_letters(sentence: str) -> str:
    """Return `sentence` without spaces, digits or accents, which other tools may have changed."""
    return unicodedata.normalize("NFD", sentence).translate(_NOT_LETTERS)


def require_word_boundaries(source_name: str, sentences: Sequence[str]) -> None:
    """Raise InputError if `sentences` are mostly in a script whose words are not separated."""
    sample = " ".join(sentences[:_SEGMENTATION_SAMPLE_SIZE])
    runs = _UNSEGMENTED_RUN.findall(sample)
    character_count = sum(map(len, runs))
    is_main_script = 3 * character_count > len(sample)
    if is_main_script and character_count > _MAX_MEAN_WORD_CHARACTERS * len(runs):
        raise InputError(
            f"{source_name} has no spaces between its words, as in {max(runs, key=len)[:40]!r}; "
            "separate them with spaces or U+200B, using a word segmenter for its language"
        )


class Normaliser:
    """Rewrites text as words with single spaces between them."""

    def __init__(self, lowercase: bool = True, punctuation: bool = False) -> None:
        self._lowercase = lowercase
        self._table = _Replacements(punctuation)

    def __call__(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text.lower() if self._lowercase else text)
        return " ".join(text.translate(self._table).split())


class _Replacements(dict[int, str]):
    """A table for `str.translate` that fills itself as characters appear."""

    def __init__(self, punctuation: bool) -> None:
        self._punctuation = punctuation

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
            replacement = f" {character} "
        elif category[0] in "LMN" or character in _JOINERS:
            replacement = character
        elif category == "Cf" and character != _ZERO_WIDTH_SPACE:  # Such as soft hyphens.
            replacement = ""
        elif self._punctuation and category[0] in "PS" and character != "▁":
            replacement = f" {character} "
        else:
            replacement = " "
        self[code] = replacement
        return replacement
