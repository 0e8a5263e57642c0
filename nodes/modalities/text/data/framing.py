"""Fitting any text into frames that a trained model can carry."""

import math
import unicodedata
from collections.abc import Iterator

from .....shared.scenario.config import CorpusConfig
from ..tokens.words import Normaliser
from .corpus import Corpus
from .sentences import split_sentences


class Framer:
    """A splitter of text into pieces that fit a trained model's frames."""

    def __init__(self, corpus: Corpus, config: CorpusConfig) -> None:
        self._tokenizer = corpus.tokenizer
        self._config = config
        self._normalise = Normaliser(config.lowercase, config.punctuation)
        self._max_tokens = max(corpus.training)

    def split_text(self, text: str) -> list[str]:
        """Return all of the text's words, in order, in pieces no longer than those of training."""
        sentences = (
            s for line in text.splitlines() for s in split_sentences(line, self._config.language)
        )
        return [piece for s in sentences for piece in self._split_words(self._normalise(s).split())]

    def list_unsupported_units(self, text: str) -> list[str]:
        """Return the characters or, if tokens are words, the words that no frame can hold."""
        characters = dict.fromkeys("".join(unicodedata.normalize("NFC", text).split()))
        lost = [character for character in characters if not self._normalise(character)]
        units = self._normalise(text if self._tokenizer.starts_word.all() else " ".join(characters))
        distinct = list(dict.fromkeys(units.split()))
        spelt = zip(distinct, self._tokenizer.tokenize_words(distinct), strict=True)
        return lost + [unit for unit, tokens in spelt if self._tokenizer.unknown in tokens]

    def _split_words(self, words: list[str]) -> Iterator[str]:
        if not words:
            return
        tokens = sum(map(len, self._tokenizer.tokenize_words(words)))
        parts = math.ceil(max(len(words) / self._config.max_words, tokens / self._max_tokens))
        if parts == 1 or (len(words), len(words[0])) == (1, 1):
            yield " ".join(words)
        elif len(words) == 1:
            middle = len(words[0]) // 2
            yield from self._split_words([words[0][:middle]])
            yield from self._split_words([words[0][middle:]])
        else:
            size = math.ceil(len(words) / parts)
            for start in range(0, len(words), size):
                yield from self._split_words(words[start : start + size])
