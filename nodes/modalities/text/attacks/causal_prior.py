"""A pretrained causal language model, as a prior over another tokenizer's tokens.

The two split words differently. So a hypothesis is scored by its finished words, and by the
probability that the next word starts as its unfinished one does.
"""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .pretrained import PretrainedModel

_LAST_CHARACTER = chr(0x10FFFF)
_FLOOR = 1e-9
_PROMPT = "This is what was said."


class Hypotheses(NamedTuple):
    """Tensors are [hypotheses, ...]. A *tally* is a cumulative sum over the sorted pieces."""

    cache: Any
    finished: Tensor
    """Marks the cache's entries of finished words."""
    unfinished: Tensor
    words: list[str]
    """Each one's unfinished word, with its space."""
    before: Tensor
    after: Tensor
    """Tallies of the next piece: before that word, and after it."""
    as_whole: Tensor
    as_prefix: Tensor
    """The probability of that word's exact pieces, and of a word that starts so."""

    def select_rows(self, index: Tensor) -> Hypotheses:
        self.cache.batch_select_indices(index)
        words = [self.words[i] for i in index.tolist()]
        return Hypotheses(
            self.cache,
            self.finished[index],
            self.unfinished[index],
            words,
            self.before[index],
            self.after[index],
            self.as_whole[index],
            self.as_prefix[index],
        )


class CausalPrior:
    """A pretrained model's next-token probabilities in the run's vocabulary."""

    def __init__(
        self, pretrained: PretrainedModel, spellings: list[str], device: torch.device
    ) -> None:
        """Index the model's pieces. In `spellings`, a word's first token has a leading space."""
        self._tokenizer = pretrained.tokenizer
        self._model = pretrained.model
        self._spellings = spellings
        self.device = device
        # Decoded after a letter, since some tokenizers drop a text's first space.
        letter = self._tokenizer.encode("a", add_special_tokens=False)
        pairs = [[*letter, piece] for piece in range(len(self._tokenizer))]
        texts = [text[1:] for text in self._tokenizer.batch_decode(pairs)]
        cased = any(not spelling.islower() and spelling.strip().isalpha() for spelling in spellings)
        alphabet = set("".join(spellings))
        folded = [(text if cased else text.lower(), piece) for piece, text in enumerate(texts)]
        # The rest, such as punctuation that the corpus lacks, is taken out of the distribution.
        usable = sorted(pair for pair in folded if pair[0].strip() and alphabet.issuperset(pair[0]))
        self._texts = [text for text, _ in usable]
        self._pieces = torch.tensor([piece for _, piece in usable], device=device)
        self._letter = letter

    def create_hypotheses(self, count: int) -> Hypotheses:
        prompt = torch.tensor([self._tokenizer.encode(_PROMPT)] * count, device=self.device)
        output = self._model(prompt, use_cache=True, logits_to_keep=1)
        tally = self._compute_cumulative(output.logits[:, -1])
        ones = torch.ones(count, device=self.device).double()
        seen = torch.ones_like(prompt, dtype=torch.bool)
        return Hypotheses(output.cache, seen, ~seen, [""] * count, tally, tally, ones, ones)

    def predict_tokens(self, state: Hypotheses, tokens: Tensor) -> Tensor:
        """Return [hypotheses, K] the probability that each of `tokens` [hypotheses, K] is next."""
        spelt = [[self._spellings[token] for token in row] for row in tokens.tolist()]
        longer = [
            [None if text[0] == " " else word + text for text in row]
            for word, row in zip(state.words, spelt, strict=True)
        ]
        onward = state.as_whole[:, None] * (self._sum_probability(state.after, spelt) + _FLOOR)
        return (onward + self._sum_probability(state.before, longer)) / state.as_prefix[:, None]

    def append_tokens(self, state: Hypotheses, tokens: Tensor) -> tuple[Hypotheses, Tensor]:
        """Append `tokens` [hypotheses], and return the state and their exact probabilities."""
        spelt = [self._spellings[token] for token in tokens.tolist()]
        new_word = torch.tensor([text[0] == " " for text in spelt], device=self.device)
        words = [t if t[0] == " " else w + t for w, t in zip(state.words, spelt, strict=True)]
        finished = state.finished | (state.unfinished & new_word[:, None])
        before = torch.where(new_word[:, None], state.after, state.before)
        pieces = [self._split_word(word, tally) for word, tally in zip(words, before, strict=True)]

        width = max(map(len, pieces))
        padded = torch.tensor([[0] * (width - len(p)) + p for p in pieces], device=self.device)
        real = torch.tensor(
            [[False] * (width - len(p)) + [True] * len(p) for p in pieces], device=self.device
        )
        logits = self._model(
            padded,
            attention_mask=torch.cat([finished, real], 1).long(),
            position_ids=finished.sum(1, keepdim=True) + (real.cumsum(1) - 1).clamp(min=0),
            cache=state.cache,
            use_cache=True,
        ).logits[real]
        lasts = real.sum(1).cumsum(0) - 1
        after = self._compute_cumulative(logits[lasts])

        steps = torch.zeros(padded.shape, device=self.device)
        steps[real] = logits.log_softmax(1).gather(1, padded.roll(-1, 1)[real][:, None])[:, 0]
        firsts = [[self._tokenizer.decode([*self._letter, p[0]])[1:]] for p in pieces]
        firsts = [[word[: len(first)]] for word, (first,) in zip(words, firsts, strict=True)]
        as_whole = (self._sum_probability(before, firsts, exact=True)[:, 0] + _FLOOR) * steps[
            :, :-1
        ].sum(1).double().exp()
        longer = self._sum_probability(before, [[w] for w in words]) - self._sum_probability(
            before, [[w] for w in words], exact=True
        )
        as_prefix = as_whole + longer[:, 0].clamp(min=0)
        chance = as_prefix * torch.where(new_word, state.as_whole, 1.0) / state.as_prefix
        finished, unfinished = F.pad(finished, (0, width)), F.pad(real, (finished.shape[1], 0))
        return Hypotheses(
            state.cache, finished, unfinished, words, before, after, as_whole, as_prefix
        ), chance

    def estimate_token_frequencies(self, samples: int = 32, length: int = 24) -> Tensor:
        """Return [vocabulary] each token's expected frequency in text sampled from the model."""
        state = self.create_hypotheses(samples)
        cache = state.cache
        tally = state.after
        total = torch.zeros(len(self._texts), device=self.device)
        for _ in range(length):
            probabilities = tally.diff(dim=1).float().clamp(min=0)
            total += probabilities.sum(0)
            drawn = self._pieces[torch.multinomial(probabilities, 1)]
            tally = self._compute_cumulative(
                self._model(drawn, cache=cache, use_cache=True).logits[:, -1]
            )
        number = {spelling: token for token, spelling in enumerate(self._spellings)}
        frequencies = np.zeros(len(self._spellings))
        for text, weight in zip(self._texts, total.tolist(), strict=True):
            while size := next((n for n in range(len(text), 0, -1) if text[:n] in number), 0):
                frequencies[number[text[:size]]] += weight
                text = text[size:]
        return torch.from_numpy(frequencies / frequencies.sum())

    def _compute_cumulative(self, logits: Tensor) -> Tensor:
        return F.pad(logits[:, self._pieces].softmax(1).double().cumsum(1), (1, 0))

    def _find_span(self, text: str | None, exact: bool) -> tuple[int, int]:
        """Return the sorted pieces that start with a text or, if `exact`, equal it."""
        if text is None:
            return 0, 0
        last = text if exact else text + _LAST_CHARACTER
        return bisect.bisect_left(self._texts, text), bisect.bisect_right(self._texts, last)

    def _sum_probability(
        self, tallies: Tensor, texts: Sequence[Sequence[str | None]], exact: bool = False
    ) -> Tensor:
        spans = torch.tensor(
            [[self._find_span(t, exact) for t in row] for row in texts], device=self.device
        )
        return tallies.gather(1, spans[..., 1]) - tallies.gather(1, spans[..., 0])

    def _split_word(self, word: str, tally: Tensor) -> list[int]:
        """Return a word's pieces: one, in its likeliest case, if any spells it."""
        low, high = self._find_span(word, exact=True)
        if high > low:
            return [int(self._pieces[low + int(tally[low : high + 1].diff().argmax())])]
        pieces: list[int] = self._tokenizer.encode(word, add_special_tokens=False)
        return pieces or self._letter
