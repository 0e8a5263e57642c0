"""Each token's likelihood, from the log-likelihood ratios of its frame's compressed bits."""

import numpy as np
import torch
from torch import Tensor

from .....shared.arrays import Array
from ....networks.decoder import Heard
from ....networks.vocabulary import Vocabulary
from ..systems.huffman import Huffman
from ..systems.separate_coding import SeparateCodec

_MAX_LLR = 12.0
_CERTAIN_ERRORS = 1e-3  # A frame with fewer expected bit errors is taken as decoded.
_MIN_LIKELIHOOD = 1e-30


class BitLikelihood:
    """A soft-input decoder of a `SeparateCodec`."""

    def __init__(self, codec: SeparateCodec, vocabulary: Vocabulary) -> None:
        self._codec = codec
        self._prior = (vocabulary.counts + 1) / (vocabulary.counts + 1).sum()
        code = codec.source_code
        self._trellis = HuffmanTrellis(code, self._prior) if isinstance(code, Huffman) else None

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], up to a constant at each position."""
        length = heard.length
        result = np.empty((len(heard.sinr), length, len(self._prior)), np.float32)
        for rows, logits in self._codec.iter_bit_logits(heard):
            for row, llrs in zip(rows.tolist(), logits.double().numpy(), strict=True):
                error_probabilities = 1 / (1 + np.exp(np.abs(llrs).clip(max=30)))
                if self._trellis and error_probabilities.sum() > _CERTAIN_ERRORS:
                    padding_limit = max(length // 2, 1)
                    result[row] = self._trellis.compute_likelihoods(llrs, length, padding_limit)
                else:
                    result[row] = self._weigh_prefixes(llrs, error_probabilities, length)
        return torch.from_numpy(result).clamp_(min=_MIN_LIKELIHOOD).log_()

    def _weigh_prefixes(self, llrs: Array, error_probabilities: Array, length: int) -> Array:
        """Return [length, vocabulary]: a decoded token is right if all bits so far are."""
        tokens, bit_count = self._codec.source_code.decode(llrs > 0, length)
        positions = np.arange(len(tokens))
        last_bits = np.minimum((positions + 1) * bit_count // length + 2, len(llrs) - 1)
        confidences = np.cumprod(1 - error_probabilities)[last_bits]
        likelihoods = np.ones((length, len(self._prior)))
        likelihoods[positions] *= 1 - confidences[:, None]
        likelihoods[positions, tokens] += confidences / self._prior[tokens]
        return likelihoods


class HuffmanTrellis:
    """The forward-backward algorithm over the bit offset at which each token starts."""

    def __init__(self, code: Huffman, prior: Array) -> None:
        self._lengths = np.unique(code.lengths)
        self._codes = np.zeros((len(prior), int(self._lengths[-1])))
        for token, size in enumerate(code.lengths.tolist()):
            self._codes[token, :size] = 2.0 * code.encode(np.array([token])) - 1
        self._groups = [np.flatnonzero(code.lengths == size) for size in self._lengths]
        self._prior = prior

    def compute_likelihoods(self, llrs: Array, length: int, padding_limit: int) -> Array:
        """Return [length, vocabulary], each with the other tokens summed out under the prior.

        `llrs` [bits] are positive for a 1. Fewer than `padding_limit` zeros follow the last token.
        """
        size = len(llrs)
        halves = np.pad(llrs.clip(-_MAX_LLR, _MAX_LLR) / 2, (0, self._codes.shape[1]))
        windows = np.lib.stride_tricks.sliding_window_view(halves, self._codes.shape[1])[: size + 1]
        # Each bit is weighed against its likelier value, so a path's weight is at most 1.
        matches = np.exp(windows @ self._codes.T - np.abs(windows) @ np.abs(self._codes).T)
        transitions = np.zeros((size + 1, size + 1))
        for code_length, tokens in zip(self._lengths.tolist(), self._groups, strict=True):
            starts = np.arange(max(size + 1 - code_length, 0))
            transitions[starts, starts + code_length] = (matches[:, tokens] @ self._prior[tokens])[
                starts
            ]
        padding_nats = np.append(np.cumsum(2 * halves[:size].clip(min=0)[::-1])[::-1], 0)
        forward = [np.eye(1, size + 1)[0]]
        backward = [np.exp(-padding_nats) * (np.arange(size + 1) > size - padding_limit)]
        for _ in range(length - 1):
            forward.append(_normalise(forward[-1] @ transitions))
            backward.append(_normalise(transitions @ backward[-1]))
        before = np.array(forward)
        after = np.pad(backward[::-1], ((0, 0), (0, self._codes.shape[1])))
        likelihoods = np.empty((length, len(self._prior)))
        for code_length, tokens in zip(self._lengths.tolist(), self._groups, strict=True):
            likelihoods[:, tokens] = (
                before * after[:, code_length : code_length + size + 1] @ matches[:, tokens]
            )
        return _normalise(likelihoods)


def _normalise(values: Array) -> Array:
    return np.asarray(values / values.max(-1, keepdims=True).clip(min=1e-300))
