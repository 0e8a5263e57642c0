"""The blind guess: the best constant answer of someone who knows the training text."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..tokens.tokenizer import Lexicon
from .bleu import count_sentence_ngrams

Gram = tuple[str, ...]
_BEAM = 12
_KEPT = 1000


def find_word_guess(sentences: Sequence[str]) -> str:
    """Return the guess with the highest mean BLEU-1 on `sentences`.

    A word's k-th copy matches in the sentences that hold it k times or more, so the best guess
    of any size is a prefix of the copies in that order.
    """
    copies = _count_copies(sentences, 1)
    lengths = _count_lengths(sentences)
    best = copies.most_common(max(lengths))
    matches = np.cumsum([count for _, count in best])
    means = [
        total / size * _sum_brevity_penalties(size, lengths)
        for size, total in enumerate(matches, 1)
    ]
    return " ".join(gram[0] for (gram, _), _ in best[: int(np.argmax(means)) + 1]) if best else ""


def find_trigram_guess(sentences: Sequence[str]) -> str:
    """Return a guess with a high mean BLEU-3: a beam search for the chain of commonest 3-grams."""
    copies = _count_copies(sentences, 3)
    ranked = [gram for (gram, copy), _ in copies.most_common() if copy == 0]
    following = defaultdict(list)
    for gram in ranked:
        following[gram[:2]].append(gram[2:])

    def count_matches(chain: Gram) -> int:
        return sum(map(copies.__getitem__, _enumerate_ngrams(chain, 3)))

    lengths = _count_lengths(sentences)
    beams: dict[int, set[Gram]] = defaultdict(set, {3: set(ranked[:_BEAM])})
    best = ""
    best_mean = 0.0
    for size in range(3, max(lengths) + 1):
        chains = heapq.nlargest(_BEAM, sorted(beams.pop(size, ())), key=count_matches)
        if (
            chains
            and (
                mean := count_matches(chains[0])
                / (size - 2)
                * _sum_brevity_penalties(size, lengths)
            )
            > best_mean
        ):
            best = " ".join(chains[0])
            best_mean = mean
        for chain in chains:
            for ending in following[chain[-2:]][:4] + ranked[:8]:
                beams[size + len(ending)].add(chain + ending)
    return best


def _enumerate_ngrams(words: Sequence[str], n: int) -> Iterator[tuple[Gram, int]]:
    """Yield each n-gram, with the number of copies of it that came before."""
    seen: dict[Gram, int] = {}
    for gram in zip(*(words[offset:] for offset in range(n)), strict=False):
        seen[gram] = copy = seen.get(gram, -1) + 1
        yield gram, copy


def _count_copies(sentences: Sequence[str], n: int) -> Counter[tuple[Gram, int]]:
    """Return the number of sentences that each copy of the commonest n-grams would match."""
    lexicon = Lexicon.index_sentences(sentences)
    _, starts, (counts,) = count_sentence_ngrams(lexicon, len(sentences), 1, n)
    grams = np.stack([lexicon.indices[starts + offset] for offset in range(n)])
    _, first, gram = np.unique(np.ravel_multi_index(grams, [len(lexicon.words)] * n), True, True)
    copies: Counter[tuple[Gram, int]] = Counter()
    for copy in range(counts.max(initial=0)):
        holders = np.bincount(gram[counts > copy])
        for index in np.argsort(-holders, kind="stable")[: min(_KEPT, np.count_nonzero(holders))]:
            words = tuple(lexicon.words[word] for word in grams[:, first[index]])
            copies[words, copy] = int(holders[index])
    return copies


def _count_lengths(sentences: Sequence[str]) -> Counter[int]:
    return Counter(sentence.count(" ") + 1 for sentence in sentences)


def _sum_brevity_penalties(size: int, lengths: Counter[int]) -> float:
    return float(sum(count * np.exp(min(1 - n / size, 0)) for n, count in lengths.items()))
