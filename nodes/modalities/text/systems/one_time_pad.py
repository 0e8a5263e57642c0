"""The two ends of `wiretap` for text: joining sentences into a padded stream, and splitting it."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .....shared.arrays import Array
from ....networks.decoder import Heard
from ....networks.output import split_rows
from ....networks.reader import Reader
from ....networks.vocabulary import Vocabulary
from ..language.arithmetic_coding import ArithmeticCode
from ..language.model import get_language_model

_MAX_SAMPLES = 20_000
_GROWTH = 0.25
_CODE_WORD_OVERHEAD_BITS = 1.1  # The mean excess of a code word over its cross-entropy.


class TextCode:
    """An arithmetic code of sentences with end tokens. An empty sentence ends the stream."""

    def __init__(self, text: list[Array], vocabulary: Vocabulary) -> None:
        self.end = vocabulary.end
        text = [part for frames in text for part in _remove_padding(frames, self.end)]
        stride = max(10, sum(map(len, text)) // _MAX_SAMPLES)
        counted = [np.delete(frames, np.s_[stride // 2 :: stride], 0) for frames in text]
        self._sample = [frames[stride // 2 :: stride] for frames in text]
        if not any(map(len, self._sample)):
            self._sample = text
        self._model = get_language_model(counted, len(vocabulary), self.end)
        self.arithmetic = ArithmeticCode(self._model, is_terminated=True)

    def encode_sentence(self, frame: Array) -> Array:
        """Return the bits of the tokens in `frame`, whatever its padding."""
        return self.arithmetic.encode(np.append(frame[frame != self.end], self.end))

    def estimate_size(self, sentence_count: int) -> tuple[float, float]:
        """Return the mean and the standard deviation of the bits of so many sentences."""
        sizes = self._sample_sizes
        spread = sizes.std() * math.sqrt(sentence_count * (1 + sentence_count / len(sizes)))
        return float(sentence_count * sizes.mean()), float(spread)

    @cached_property
    def _sample_sizes(self) -> Array:
        """The bits of each sentence that was kept from the model, to show what new text costs."""
        nats = np.concatenate(list(map(self._model.compute_joint_nats, self._sample)))
        return np.asarray(nats / math.log(2) + _CODE_WORD_OVERHEAD_BITS)


def _remove_padding(frames: Array, end: int) -> list[Array]:
    if not (frames[:, -1] == end).any():
        return [frames]
    lengths = (frames != end).sum(1)
    return [frames[lengths == length, :length] for length in np.unique(lengths)]


class Padder(nn.Module):
    """The encoder of `wiretap`, which compresses and pads to a public size."""

    def __init__(self, code: TextCode) -> None:
        super().__init__()
        self._code = code

    def compress_frames(self, frames: Array) -> tuple[Array, int]:
        """Return the padded stream of `frames`, and the size of the first one's part of it."""
        code_words = list(map(self._code.encode_sentence, [*frames, frames[0, :0]]))
        bits = np.concatenate(code_words)
        mean, spread = self._code.estimate_size(len(frames))
        # An overflow says more of each sentence the fewer they are, so it must then be rarer.
        size = math.ceil(mean + (2 + 2 / len(frames) ** 0.5) * spread) + len(code_words[-1])
        step = math.ceil(3 * spread)
        while size < len(bits):
            size += step
            step = math.ceil(_GROWTH * size)
        return np.pad(bits, (0, size - len(bits))), len(code_words[0])


class Unpadder(Reader):
    """The decoder of `wiretap`, which splits the stream into sentences."""

    def __init__(self, code: TextCode) -> None:
        super().__init__()
        self._code = code

    def decode(self, heard: Heard) -> Tensor:
        """Return tokens [batch, length] of the sentences whose bits were all checked."""
        return self._split_stream(heard, heard.transcript.get_prefix())

    def compute_likelihood(self, heard: Heard, sentences: Tensor) -> Tensor:
        """Return [batch, K] how many tokens each of `sentences` shares with the best decoding."""
        decoded = self._split_stream(heard, heard.transcript.get_prefix(only_if_sure=False))
        count = int((decoded[:, 0] != self._code.end).sum())
        scores = torch.zeros(len(decoded), len(sentences))
        for rows in split_rows(count, 64):
            scores[:count][rows] = (decoded[:count][rows, None] == sentences.cpu()).sum(2).float()
        return scores.to(sentences.device)

    def _split_stream(self, heard: Heard, bits: Array) -> Tensor:
        frames = np.full((len(heard.sinr), heard.length), self._code.end)
        for frame in frames:
            tokens, size = self._code.arithmetic.decode(bits, heard.length + 1)
            # A stream that is cut short may decode to a neighbour of the true sentence.
            code_word = self._code.encode_sentence(np.array(tokens))
            if len(tokens) == 1 or not np.array_equal(code_word, bits[:size]):
                break
            frame[: len(tokens) - 1] = tokens[:-1]
            bits = bits[size:]
        return torch.from_numpy(frames)
