"""A corpus as a system sees it that joins sentences into one stream, and so shows no length."""

from functools import cached_property
from itertools import chain
from typing import override

import numpy as np

from .....shared.arrays import Array
from ...base import Bucket, Samples
from .corpus import Corpus
from .guesses import compute_blind_guesses


class StreamCorpus(Corpus):
    """Every frame that is sent or guessed is padded to one length. Training frames are not."""

    @cached_property
    def _frame_length(self) -> int:
        return max(chain(self.training, super().build_frames(self.list_held_out())))

    @override
    def build_frames(self, samples: Samples) -> dict[int, Bucket]:
        buckets = super().build_frames(samples).values()
        if not buckets:
            return {}
        length = max(self._frame_length, *(bucket.tokens.shape[1] for bucket in buckets))
        rows = np.concatenate([bucket.rows for bucket in buckets])
        frames = np.concatenate([self.pad_to_length(bucket.tokens, length) for bucket in buckets])
        return {length: Bucket(np.sort(rows), frames[rows.argsort()])}

    @override
    def list_chosen_messages(self) -> list[Array]:
        """Return one set, with both short and long messages."""
        message_sets = super().list_chosen_messages()
        parts = (message_sets[0][:2], message_sets[-1][-3:])
        padded = [self.pad_to_length(part, self._frame_length) for part in parts]
        return [np.unique(np.concatenate(padded), axis=0)]

    @override
    def get_blind_guesses(self, length: int) -> tuple[str, str]:
        """Return the best constant guesses of someone who knows no length."""
        return self._blind_guesses

    @cached_property
    def _blind_guesses(self) -> tuple[str, str]:
        parts = [self.pad_to_length(f, self._frame_length) for f in self.sample_training_frames()]
        return compute_blind_guesses(self.tokenizer, np.concatenate(parts))
