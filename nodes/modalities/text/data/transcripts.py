"""Reading the files that `deepssc score` compares: a sentence a line."""

import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .....shared.errors import InputError
from .....shared.line_reader import read_lines, sample_lines
from ..formats import detect_column_separator, require_plain_text
from ..tokens.words import UNKNOWN, Normaliser, require_word_boundaries
from .markup import strip_markup, truncate_at_end_token

MAX_SENTENCE_CHARACTERS = 100_000
_normalise = Normaliser()


def normalise_line(line: str) -> str:
    """Normalise `line` as a corpus is normalised, but keep the unknown word."""
    parts = strip_markup(truncate_at_end_token(line)).split(UNKNOWN)
    return f" {UNKNOWN} ".join(map(_normalise, parts)).replace("  ", " ").strip()


def read_transcripts(paths: list[Path]) -> list[list[str]]:
    """Return the sentences of each file, as words, lined up with those of the first."""
    sent, *answers = map(_read_sentences, paths)
    while sent and sent[-1] is None:
        sent.pop()
    texts = [[line for line in sent if line is not None]]
    if not sent:
        raise InputError(f"{paths[0]} has no sentences")
    for path, lines in zip(paths[1:], answers, strict=True):
        filled = [line for line in lines if line is not None]
        if len(lines) >= len(sent) and all(line is None for line in lines[len(sent) :]):
            pairs = zip(sent, lines, strict=False)
            texts.append([answer or "" for line, answer in pairs if line is not None])
        elif len(filled) == len(texts[0]):
            texts.append(filled)
        else:
            raise InputError(
                f"{path} has {len(filled)} sentences and {paths[0]} has {len(texts[0])}; "
                "give one line for each sentence sent, blank where nothing was read"
            )
    return texts


def _read_sentences(path: Path) -> list[str | None]:
    """Return each line's words, or None for a blank line."""
    sample, lines = sample_lines(read_lines(path, MAX_SENTENCE_CHARACTERS))
    require_plain_text(str(path), sample)
    if detect_column_separator(sample):
        raise InputError(f"{path} has several columns; give a file with the sentences alone")
    require_word_boundaries(str(path), sample)
    return [None if line.isspace() else normalise_line(line) for line in lines]


def normalise_sentences(parameter: str, sentences: Any) -> list[str]:
    """Return the words of one sentence, or of several that are each a string or a list of tokens.

    Raises InputError, naming `parameter`, for any other value.
    """
    if isinstance(sentences, str) or not isinstance(sentences, Iterable):
        sentences = [sentences]
    texts = []
    sentence: Any
    for index, sentence in enumerate(sentences):
        is_token_list = isinstance(sentence, Iterable) and not isinstance(sentence, str)
        tokens: list[Any] = list(sentence) if is_token_list else [sentence]
        if not all(isinstance(token, str) for token in tokens):
            raise InputError(
                f"{parameter}[{index}] must be a string or a list of strings, "
                f"not {reprlib.repr(sentence)}"
            )
        texts.append(" ".join(tokens))
    require_word_boundaries(parameter, texts)
    return list(map(normalise_line, texts))
