"""Words to tokens and back, and sentences to frames."""

import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import sentencepiece

from .....shared.arrays import Array
from .....shared.errors import InputError
from .....shared.scenario.config import MAX_FRAME_TOKENS, CorpusConfig
from ...base import Bucket
from .words import UNKNOWN

UNKNOWN_TOKEN = 0
END_TOKEN = 1
_SPACE = "▁"
_CHUNK = 50_000
_MAX_TRAINING_WORDS = 300_000


@dataclass(frozen=True)
class Lexicon:
    """Sentences as indices into their distinct words, so that each word is tokenised once."""

    words: list[str]
    indices: Array
    """[total words] int32, sentence after sentence."""
    lengths: Array
    """[sentences] words in each."""

    @classmethod
    def index_sentences(cls, sentences: Sequence[str]) -> Self:
        index: dict[str, int] = defaultdict(itertools.count().__next__)
        chunks = [np.zeros(0, np.int32)]
        for start in range(0, len(sentences), _CHUNK):
            words = " ".join(sentences[start : start + _CHUNK]).split()
            chunks.append(np.fromiter(map(index.__getitem__, words), np.int32, len(words)))
        lengths = np.fromiter((text.count(" ") + 1 if text else 0 for text in sentences), np.int64)
        return cls(list(index), np.concatenate(chunks), lengths)


class Tokenizer:
    """The corpus's own: a SentencePiece model."""

    unknown = UNKNOWN_TOKEN
    end = END_TOKEN
    start = END_TOKEN
    """What a decoder is given as the token before the first."""

    def __init__(self, model: bytes, config: CorpusConfig) -> None:
        self.model = model
        self.config = config
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        pieces[UNKNOWN_TOKEN] = UNKNOWN if config.tokens == "subword" else _SPACE + UNKNOWN
        pieces[END_TOKEN] = _SPACE
        self.spellings: list[str] = [piece.replace(_SPACE, " ") for piece in pieces]
        """Each token's text, with a space first if it starts a word."""

    @cached_property
    def starts_word(self) -> Array:
        return np.array([spelling[0] == " " for spelling in self.spellings])

    def __len__(self) -> int:
        return len(self.spellings)

    @classmethod
    def train_model(cls, lexicon: Lexicon, config: CorpusConfig) -> Self:
        counts = np.bincount(lexicon.indices)
        commonest = np.argsort(-counts, kind="stable")[:_MAX_TRAINING_WORDS]
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(f"{lexicon.words[i]}\t{counts[i]}" for i in commonest),
                input_format="tsv",
                model_writer=model,
                model_type="bpe" if config.tokens == "subword" else "word",
                vocab_size=config.vocabulary,
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",
                max_sentencepiece_length=32,
                unk_id=UNKNOWN_TOKEN,
                eos_id=END_TOKEN,
                bos_id=-1,
                num_threads=1,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            characters = len(set("".join(lexicon.words))) + 3
            if characters <= config.vocabulary:
                raise InputError(f"corpus.source: no tokenizer fits this text: {error}") from None
            raise InputError(
                f"corpus.vocabulary must be at least {characters} to spell this text"
            ) from None
        return cls(model.getvalue(), config)

    @property
    def longest_frame(self) -> int:
        return self.config.frame_tokens if self.config.frame == "fixed" else MAX_FRAME_TOKENS

    def tokenize_words(self, words: list[str]) -> list[list[int]]:
        """Return the tokens of each word."""
        spelt: list[list[int]] = self._processor.encode(words, num_threads=1)
        return spelt

    def build_frames(self, lexicon: Lexicon) -> dict[int, Bucket]:
        """Return frames by length. Sentences that fit no frame are left out."""
        spelt = self.tokenize_words(lexicon.words)
        spellings = np.fromiter(itertools.chain.from_iterable(spelt), np.uint16)
        sizes = np.fromiter(map(len, spelt), np.int64)
        offsets = np.cumsum(sizes) - sizes
        bounds = np.concatenate([[0], np.cumsum(lexicon.lengths)])
        runs = [np.zeros(0, np.uint16)]
        counts = [np.zeros(0, np.int64)]
        for first in range(0, len(lexicon.lengths), _CHUNK):
            edges = bounds[first : first + _CHUNK + 1]
            words = lexicon.indices[edges[0] : edges[-1]]
            ends = np.concatenate([[0], np.cumsum(sizes[words])])
            shifts = np.repeat(offsets[words] - ends[:-1], sizes[words])
            runs.append(spellings[shifts + np.arange(ends[-1])])
            counts.append(np.diff(ends[edges - edges[0]]))
        return self._group_by_length(np.concatenate(runs), np.concatenate(counts))

    def _group_by_length(self, tokens: Array, lengths: Array) -> dict[int, Bucket]:
        starts = np.cumsum(lengths) - lengths
        fits = (lengths > 0) & (lengths <= self.longest_frame)
        buckets = {}
        for length in np.unique(lengths[fits]).tolist():
            rows = np.flatnonzero(lengths == length)
            windows = np.lib.stride_tricks.sliding_window_view(tokens, length)
            buckets[length] = Bucket(rows, windows[starts[rows]])
        if self.config.frame == "variable" or not buckets:
            return buckets
        padded = [
            np.pad(bucket.tokens, ((0, 0), (0, self.longest_frame - n)), constant_values=self.end)
            for n, bucket in buckets.items()
        ]
        rows = np.concatenate([bucket.rows for bucket in buckets.values()])
        order = np.argsort(rows)
        return {self.longest_frame: Bucket(rows[order], np.concatenate(padded)[order])}

    def decode(self, frames: Array) -> list[str]:
        """Return the sentence in each row of tokens, up to its first end token."""
        return [self._decode_sentence(row) for row in frames.tolist()]

    def _decode_sentence(self, tokens: Iterable[int]) -> str:
        before_end = itertools.takewhile(self.end.__ne__, tokens)
        return " ".join("".join(map(self.spellings.__getitem__, before_end)).split())
