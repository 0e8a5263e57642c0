"""A system's own vocabulary: whole words, under the numbers that its weights expect."""

import json
from pathlib import Path

from .....shared.errors import InputError
from .....shared.line_reader import read_lines
from .....shared.scenario.config import CorpusConfig
from ..formats import get_format_suffix
from .tokenizer import Tokenizer
from .words import UNKNOWN

MAX_WORDS = 1 << 16
_UNKNOWN = ("<unk>", "[unk]")
_PADDING = ("<pad>", "[pad]", "<blank>")
_END = ("<end>", "<eos>", "</s>", "[sep]", "<|endoftext|>", *_PADDING)
_START = ("<start>", "<sos>", "<bos>", "<s>", "[cls]", *_END)


def read_words(path: Path) -> list[str]:
    """Read a vocabulary: one word per line, a JSON list, or a JSON map from word to index."""
    lines = list(read_lines(path))
    if get_format_suffix(path.name) != ".json":
        words = [line.strip() for line in lines]
        while words and not words[-1]:
            words.pop()
        if "" in words:
            raise InputError(
                f"{path}, line {words.index('') + 1}, is blank, so numbers are unclear"
            )
    else:
        try:
            words = _parse_word_list(json.loads("".join(lines)))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is not a vocabulary: {error}") from None
    if len(words) > MAX_WORDS:
        raise InputError(f"{path} has {len(words):,} words, and the limit is {MAX_WORDS:,}")
    for role, names in (("unknown words", _UNKNOWN), ("the end of a sentence", _END)):
        if _find_special_token(words, names) is None:
            raise InputError(f"{path} has no token for {role}, such as {names[0].upper()}")
    return words


def _parse_word_list(stored: object) -> list[str]:
    if isinstance(stored, dict):
        if "model" in stored and isinstance(stored["model"], dict):
            raise ValueError("it is a tokenizer.json, so give it as `tokenizer`")
        numbers = stored.get("token_to_idx", stored)
        if sorted(numbers.values()) != list(range(len(numbers))):
            raise ValueError("its words must be numbered 0, 1, 2 and so on")
        stored = sorted(numbers, key=numbers.__getitem__)
    if not (isinstance(stored, list) and all(isinstance(word, str) for word in stored)):
        raise ValueError("it must be a list of words, or a map from word to number")
    return stored


def find_special_tokens(words: list[str]) -> list[int | None]:
    """Return the indices of the unknown, end and start tokens, by their usual names."""
    return [_find_special_token(words, names) for names in (_UNKNOWN, _END, _START)]


def _find_special_token(words: list[str], names: tuple[str, ...]) -> int | None:
    folded = [word.lower() for word in words]
    return next((folded.index(name) for name in names if name in folded), None)


class WordList(Tokenizer):
    """A tokenizer with one token for each word of a given list."""

    def __init__(self, words: list[str], config: CorpusConfig) -> None:
        self.config = config
        self.unknown, self.end, self.start = (token or 0 for token in find_special_tokens(words))
        # Under corpus.lowercase, "Europe" stands for "europe" unless the list has both.
        shown = [word.lower() if config.lowercase else word for word in words]
        self._numbers = {word: n for n, word in enumerate(shown)}
        self._numbers |= {word: n for n, word in enumerate(words)}
        self.spellings = [" " if word.lower() in _START else f" {word}" for word in shown]
        self.spellings[self.unknown] = f" {UNKNOWN}"

    def tokenize_words(self, words: list[str]) -> list[list[int]]:
        return [[self._numbers.get(word, self.unknown)] for word in words]
