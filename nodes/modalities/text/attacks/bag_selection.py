"""Choosing the bag of words with the highest expected BLEU-1, from each position's posterior."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....networks.vocabulary import Vocabulary

_MAX_COPIES = 5


class _Word(NamedTuple):
    chance: float
    """That this copy of the word is in the sentence."""
    position: int
    tokens: list[int]


def select_likeliest_words(marginals: Tensor, known: Vocabulary) -> Tensor:
    """Return tokens [batch, length], from their probabilities [batch, length, vocabulary]."""
    _, length, size = marginals.shape
    starts, ends = (marginals.new_tensor(a) for a in (known.starts_word, known.ends_word))
    starting = (marginals * starts).sum(2)
    words = (starting - marginals[..., known.end]).sum(1)
    usual = float((known.counts @ known.starts_word + 1) / (known.counts.sum() + 2))
    evidence = F.pad(starting[:, 1:].logit(1e-6) - math.log(usual / (1 - usual)), (0, 1), value=30)

    def compute_end_probability(tokens: Tensor) -> Tensor:
        """Return the chance that each of `tokens` [batch, length, k], if there, ends a word."""
        return (ends[tokens].logit(1e-6) + evidence[..., None]).sigmoid()

    # Words of one token: the chance of each copy follows from the chance at each position.
    usable = starts.index_fill(0, starts.new_tensor([known.unknown, known.end]).long(), 0)
    tokens = (marginals.sum(1) * usable).topk(min(3 * length, size)).indices
    spread = tokens[:, None].expand(-1, length, -1)
    probabilities = marginals.gather(2, spread) * compute_end_probability(spread) * usable[spread]
    copies, at = _compute_tail_probabilities(probabilities).flatten(1).topk(length)
    indices = probabilities.topk(min(_MAX_COPIES, length), 1).indices.mT
    indices = F.pad(indices, (0, _MAX_COPIES - indices.shape[2])).flatten(1).gather(1, at)
    singles = zip(
        copies.tolist(), indices.tolist(), tokens.gather(1, at // _MAX_COPIES).tolist(), strict=True
    )

    # Longer words, along the likeliest token at each position.
    best, path = marginals.max(2)
    paths = zip(
        path.tolist(),
        best.tolist(),
        compute_end_probability(path[..., None])[..., 0].tolist(),
        strict=True,
    )
    answers = [
        _choose_words(
            [_Word(c, p, [t]) for c, p, t in zip(*single, strict=True)]
            + _list_compound_words(known, *row),
            count,
        )
        for single, row, count in zip(singles, paths, words.tolist(), strict=True)
    ]
    return torch.tensor([(answer + [known.end] * length)[:length] for answer in answers])


def _list_compound_words(
    known: Vocabulary, path: list[int], probabilities: list[float], complete: list[float]
) -> list[_Word]:
    edges = [t for t, token in enumerate(path) if known.starts_word[token]]
    return [
        _Word(math.prod(probabilities[start:stop]) * complete[stop - 1], start, path[start:stop])
        for start, stop in zip(edges, [*edges[1:], len(path)], strict=False)
        if stop - start > 1 and path[start] != known.end
    ]


def _compute_tail_probabilities(probabilities: Tensor) -> Tensor:
    """Return P(count ≥ k) [batch, words, copies], from `probabilities` [batch, length, words]."""
    tails = F.pad(torch.ones_like(probabilities[:, 0, :, None]), (0, _MAX_COPIES))
    for chance in probabilities.unbind(1):
        tails[..., 1:] = tails[..., 1:].lerp(tails[..., :-1], chance[..., None])
    return tails[..., 1:]


def _choose_words(words: list[_Word], expected_words: float) -> list[int]:
    """Return the tokens of the words that maximise the expected BLEU-1, in sentence order."""
    words.sort(reverse=True)
    matches = 0.0
    scores = []
    for count, word in enumerate(words, 1):
        matches += word.chance
        scores.append(matches / count * math.exp(min(1 - expected_words / count, 0)))
    chosen = words[: scores.index(max(scores)) + 1]
    return [token for word in sorted(chosen, key=lambda w: w.position) for token in word.tokens]
