"""A prepared corpus: a directory with a tokenizer, training frames and held-out sentences."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, override

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from .....shared.arrays import Array, Arrays
from .....shared.draws import create_generator
from .....shared.roles import BLIND, BOB
from .....shared.runs.directory import DATASET_FILES
from .....shared.scenario.config import CorpusConfig, EvaluationConfig
from ....networks.vocabulary import Vocabulary
from ...base import Bucket, Dataset, Samples, ScoredBatch
from ..language.counting import count_ngrams
from ..metrics import bleu, similarity
from ..metrics.blind import find_word_guess
from ..tokens.tokenizer import Lexicon, Tokenizer
from .guesses import compute_blind_guesses

TOKENIZER, TRAINING, HELD_OUT, SUMMARY = DATASET_FILES
_SAMPLE = 5000


def read_summary(directory: Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads((directory / SUMMARY).read_bytes())
    return summary


def find_damaged_file(directory: Path, config: CorpusConfig) -> Path | None:
    """Return the first of a prepared corpus's files that is missing or cut short, if any."""
    path = directory / SUMMARY
    with suppress(OSError, ValueError, LookupError, RuntimeError, SafetensorError):
        summary = read_summary(directory)
        json.loads((path := directory / HELD_OUT).read_bytes())
        with safe_open(path := directory / TRAINING, "numpy"):
            pass
        tokenizer = Tokenizer((path := directory / TOKENIZER).read_bytes(), config)
        # A model cut between two of its fields still loads, with fewer pieces or other settings.
        if len(tokenizer) == summary["vocabulary"] and b"identity" in tokenizer.model[-200:]:
            return None
    return path


def count_tokens(frames: Iterable[Array], size: int) -> Array:
    return np.asarray(sum(np.bincount(frame.ravel(), minlength=size) for frame in frames))


def _sample_frames(frames: Array) -> Array:
    return frames[:: len(frames) // _SAMPLE + 1]


class Corpus(Dataset):
    """A text dataset. Its samples are sentences, and its frames are tokens."""

    def __init__(
        self, directory: Path, config: CorpusConfig, tokenizer: Tokenizer | None = None
    ) -> None:
        """Load the corpus in `directory`, tokenised by a system's own `tokenizer` if given."""
        self.tokenizer = Tokenizer((directory / TOKENIZER).read_bytes(), config)
        self.held_out = json.loads((directory / HELD_OUT).read_bytes())
        stored = load_file(directory / TRAINING)
        self.counts: Array = stored.pop("counts")
        """[vocabulary] how often each token occurs in training."""
        labels = stored.pop("labels", None)
        held_out_labels = stored.pop("held_out_labels", ())
        self._labels = dict(zip(chain(*self.held_out.values()), held_out_labels, strict=False))
        self.training = dict(sorted((int(n), a) for n, a in stored.items()))
        self._guesses: dict[int, tuple[str, str]] = {}
        if tokenizer is not None:
            texts = [s for frames in self.training.values() for s in self.tokenizer.decode(frames)]
            self.tokenizer = tokenizer
            buckets = self.tokenizer.build_frames(Lexicon.index_sentences(texts))
            self.training = {length: bucket.tokens for length, bucket in buckets.items()}
            self.counts = count_tokens(self.training.values(), len(tokenizer))
            if labels is not None:
                labels = labels[np.concatenate([bucket.rows for bucket in buckets.values()])]
        if labels is not None:
            ends = np.cumsum(list(map(len, self.training.values())))
            self.training_labels = dict(
                zip(self.training, np.split(labels, ends[:-1]), strict=True)
            )
        self.vocabulary_size = len(self.tokenizer)
        self.no_signal_loss = math.log(len(self.tokenizer))

    def pad_to_length(self, frames: Array, length: int) -> Array:
        """Return `frames` [n, at most length], filled to `length` with end tokens."""
        padding = (0, 0), (0, length - frames.shape[1])
        return np.pad(frames, padding, constant_values=self.tokenizer.end)

    def sample_training_frames(self) -> list[Array]:
        """Return about 5,000 training frames, by length, with the lengths in proportion."""
        stride = sum(map(len, self.training.values())) // _SAMPLE + 1
        return [frames[::stride] for frames in self.training.values()]

    def pad_frames(self, frame_tokens: int) -> None:
        """Pad every frame to `frame_tokens` with end tokens, as `corpus.frame = "fixed"` does."""
        fixed = {"frame": "fixed", "frame_tokens": frame_tokens}
        self.tokenizer.config = self.tokenizer.config.model_copy(update=fixed)
        padded = [self.pad_to_length(frames, frame_tokens) for frames in self.training.values()]
        order = create_generator("padded frames").permutation(sum(map(len, padded)))
        frames = np.concatenate(padded)[order]
        self.training = {frame_tokens: frames}
        if self.training_labels is not None:
            labels = np.concatenate(list(self.training_labels.values()))
            self.training_labels = {frame_tokens: labels[order]}
        self.counts = count_tokens([frames], len(self.tokenizer))

    @override
    def build_schema(self, with_pairs: bool = False) -> Vocabulary:
        tokenizer = self.tokenizer
        return Vocabulary(
            counts=self.counts,
            starts_word=tokenizer.starts_word,
            ends_word=self.ends_word,
            pairs=self.pairs if with_pairs else None,
            spelling_bytes=np.frombuffer("\0".join(tokenizer.spellings).encode(), np.uint8),
            unknown=tokenizer.unknown,
            end=tokenizer.end,
            start=tokenizer.start,
            class_counts=self.count_classes(),
        )

    @override
    def get_labels(self, samples: Samples) -> Array:
        return np.stack([self._labels[sentence] for sentence in samples])

    @override
    def build_frames(self, samples: Samples) -> dict[int, Bucket]:
        return self.tokenizer.build_frames(Lexicon.index_sentences(samples))

    @override
    def decode_frames(self, frames: Array) -> Samples:
        return self.tokenizer.decode(frames)

    @override
    def count_units(self, sample: Any) -> int:
        return int(sample.count(" ") + 1)

    @override
    def format_sample(self, sample: Any) -> str:
        return str(sample)

    @override
    def list_chosen_messages(self) -> list[Array]:
        """Return short and long frames: sentences, one reversed, and repeats of single tokens.

        Fixed frames have one length, so their sentences are the shortest and the longest.
        """
        lengths = np.repeat(list(self.training), list(map(len, self.training.values())))
        ranked = [t for t in np.argsort(-self.counts, kind="stable") if t != self.tokenizer.end]
        message_sets = []
        for length in dict.fromkeys(np.quantile(lengths, [0.03, 0.9], method="lower").tolist()):
            frames = self.training[length]
            token_counts = (frames != self.tokenizer.end).sum(1)
            shortest = frames[token_counts.argmin()]
            longest = frames[len(frames) - 1 - token_counts[::-1].argmax()]
            repeats = (np.full(length, ranked[rank]) for rank in (0, min(len(ranked) - 1, 9)))
            messages = np.array([shortest, longest, longest[::-1], *repeats], frames.dtype)
            message_sets.append(np.unique(messages, axis=0))
        return message_sets

    @override
    def list_held_out(self) -> Samples:
        return list(dict.fromkeys(super().list_held_out()))

    @override
    def compute_scores(self, sent: Samples, decoded: Samples) -> Arrays:
        return bleu.score_sentences(sent, decoded)[0]

    @override
    def score_receivers(
        self, batch: ScoredBatch, decoded: dict[str, Samples], config: EvaluationConfig
    ) -> dict[str, Arrays]:
        """Return each receiver's BLEU, each Eve's S-BLEU, and any sentence similarity."""
        guesses = list(zip(*map(self.get_blind_guesses, batch.lengths.tolist()), strict=True))
        # An Eve with no answer can still guess.
        answers = [
            texts if name == BOB else [t or g for t, g in zip(texts, guesses[0], strict=True)]
            for name, texts in decoded.items()
        ]
        uninformed_guesses = [self.uninformed_guess] * len(batch.rows)
        *scores, for_words, for_trigrams, uninformed = bleu.score_sentences(
            batch.sent, *answers, *guesses, uninformed_guesses
        )
        blind = for_words | {name: v for name, v in for_trigrams.items() if name.endswith("3")}
        blind["uninformed_bleu1"] = uninformed["bleu1"]
        if config.similarity:
            unrelated = similarity.select_unrelated(batch.samples)
            others = [unrelated[row] for row in batch.rows]
            floor, *close = similarity.compute_similarities(
                batch.sent, others, *answers, guesses[0]
            )
            for measures, values in zip([*scores, blind], close, strict=True):
                measures |= {"similarity": values, "similarity_floor": floor}
        return dict(zip([*decoded, BLIND], [*scores, blind], strict=True))

    @override
    def compute_prior_nats(self, samples: Samples) -> Array:
        from ..language.model import get_language_model  # Slow to import.

        nats = np.zeros(len(samples))
        model = get_language_model(
            self.get_known_frames(0), len(self.tokenizer), self.tokenizer.end
        )
        for bucket in self.build_frames(samples).values():
            nats[bucket.rows] = model.compute_nats(bucket.tokens)
        return nats

    @cached_property
    def ends_word(self) -> Array:
        """[vocabulary] how often each token is the last of its word."""
        size = len(self.tokenizer)
        starts = self.tokenizer.starts_word
        seen = np.ones(size)
        ended = np.full(size, 0.5)
        for frames in map(_sample_frames, self.training.values()):
            last = np.pad(starts[frames[:, 1:]], ((0, 0), (0, 1)), constant_values=True)
            seen += np.bincount(frames.ravel(), minlength=size)
            ended += np.bincount(frames[last], minlength=size)
        return np.asarray(ended / seen)

    @cached_property
    def pairs(self) -> Array:
        """[2, n] neighbouring tokens as first × vocabulary + second, rising, and their counts.

        An end token stands before and after each frame. Pairs seen once are left out.
        """
        size = len(self.tokenizer)
        end = self.tokenizer.end
        result = np.stack(count_ngrams(self.training.values(), 2, size, end, end))
        return np.ascontiguousarray(result[:, result[1] >= min(2, result[1].max())])

    @cached_property
    def uninformed_guess(self) -> str:
        """The best constant guess for BLEU-1 of someone who does not know the frame's length."""
        samples = self.sample_training_frames()
        return find_word_guess(
            [text for sample in samples for text in self.tokenizer.decode(sample)]
        )

    def get_blind_guesses(self, length: int) -> tuple[str, str]:
        """Return the best constant guesses for BLEU-1 and BLEU-3 at a frame of `length` tokens."""
        if length not in self._guesses:
            self._guesses[length] = compute_blind_guesses(
                self.tokenizer, _sample_frames(self.get_nearest_frames(length))
            )
        return self._guesses[length]
