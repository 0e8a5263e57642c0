"""The one language model: the attacker's prior, and the reference for measuring leaks."""

import hashlib
from functools import cache

import numpy as np

from .....shared.arrays import Array
from . import traversal
from .ngrams import build_automaton
from .search import Beam, search_lattice

_ORDER = 4
_TILT_PSEUDO_COUNT = 30.0
_built: dict[bytes, LanguageModel] = {}


class LanguageModel:
    """An n-gram model of token frames."""

    def __init__(self, text: list[Array], size: int, end: int, order: int = _ORDER) -> None:
        """Count the model from frames [n, length] of tokens below `size`."""
        while (size + 1) ** order >= 2**63:
            order -= 1
        self.automaton = build_automaton(text, size, end, order)
        self.size = size
        self.padded = any((frames[:, -1] == end).any() for frames in text)
        """Frames are padded with end tokens. Otherwise none holds one."""
        self._counts = {f.shape[1]: np.bincount(f.ravel(), minlength=size) for f in text}
        self._no_signal = cache(self._search_no_signal)

    def compute_posteriors(
        self, likelihoods: Array, beam: Beam, smooth: bool = True
    ) -> tuple[Array, Array]:
        """Return each token's posterior and each frame's log evidence [n], given its length.

        `likelihoods` [n, length, vocabulary] are positive float32, and are altered.
        """
        if not self.padded:
            likelihoods[..., self.automaton.end] = 0
        posteriors = np.empty_like(likelihoods)
        return posteriors, search_lattice(self.automaton, likelihoods, posteriors, beam, smooth)

    def compute_joint_nats(self, frames: Array) -> Array:
        """Return [n] -ln P(sentence), which includes the cost of its length."""
        return traversal.compute_frame_nats(self.automaton, frames.astype(np.int64))

    def compute_nats(self, frames: Array) -> Array:
        """Return [n] -ln P(sentence | its length): what there is to learn from the signal."""
        return np.asarray(
            self.compute_joint_nats(frames) + self.compute_length_log_probability(frames.shape[1])
        )

    def compute_length_log_probability(self, length: int) -> float:
        """Return ln P(a sentence has `length` tokens)."""
        return self._no_signal(length)[1]

    def compute_length_tilt(self, length: int) -> Array:
        """Return [vocabulary] each token's frequency at `length`, over the n-grams' prediction.

        The longest frames, for one, are mostly pieces of rare words.
        """
        seen = sum(
            self._counts.get(near, np.zeros(self.size)) for near in range(length - 1, length + 2)
        )
        expected = self._no_signal(length)[0] * np.sum(seen)
        return np.asarray((seen + _TILT_PSEUDO_COUNT) / (expected + _TILT_PSEUDO_COUNT), np.float32)

    def _search_no_signal(self, length: int) -> tuple[Array, float]:
        """Return each token's share of a frame, and ln P(length)."""
        marginals, evidence = self.compute_posteriors(
            np.ones((1, length, self.size), np.float32), Beam()
        )
        return marginals[0].mean(0), float(evidence[0])


def get_language_model(text: list[Array], size: int, end: int) -> LanguageModel:
    """Keep the last two, since a run asks for the same one at every stage."""
    digest = hashlib.sha256(repr((size, end, [frames.shape for frames in text])).encode())
    for frames in text:
        digest.update(np.ascontiguousarray(frames).data)
    key = digest.digest()
    _built[key] = _built.pop(key) if key in _built else LanguageModel(text, size, end)
    for old in list(_built)[:-2]:
        del _built[old]
    return _built[key]
