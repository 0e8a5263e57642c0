"""BLEU (eqs. 4 and 5) and S-BLEU (eqs. 6 and 7) of each sentence: on words, with no smoothing."""

import itertools
from collections.abc import Sequence

import numpy as np

from .....shared.arrays import Array, Arrays
from ..tokens.tokenizer import Lexicon
from ..tokens.words import UNKNOWN

ORDERS = (1, 3)
_CHUNK_CHARACTERS = 1 << 20  # Bounds memory, and keeps the sorts in cache.


def score_sentences(sent: Sequence[str], bob: Sequence[str], *eves: Sequence[str]) -> list[Arrays]:
    """Return `bleu1` and `bleu3` [sentences] for Bob and each Eve, and each Eve's S-BLEU.

    Words are separated by single spaces. Order n uses n-grams alone, a sentence with no n-grams
    scores 0, and the unknown word matches nothing.
    """
    texts = [sent, bob, *eves]
    sizes = np.cumsum([sum(map(len, row)) for row in zip(*texts, strict=True)])
    edges = [0, *(np.flatnonzero(np.diff(sizes // _CHUNK_CHARACTERS)) + 1), len(sent)]
    chunks = [_score_chunk([text[a:b] for text in texts]) for a, b in itertools.pairwise(edges)]
    return [
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        for parts in zip(*chunks, strict=True)
    ]


def _score_chunk(texts: list[Sequence[str]]) -> list[Arrays]:
    sent = texts[0]
    lexicon = Lexicon.index_sentences([sentence for text in texts for sentence in text])
    lengths = lexicon.lengths.reshape(len(texts), len(sent))
    brevity = np.exp(np.minimum(1 - lengths[0] / np.maximum(lengths, 1), 0))
    scores: list[Arrays] = [{} for _ in texts[1:]]
    for n in ORDERS:
        rows, _, counts = count_sentence_ngrams(lexicon, len(sent), len(texts), n)
        worth = brevity / np.maximum(lengths - n + 1, 1)
        for text, text_scores in enumerate(scores, 1):
            matched = np.minimum(counts[text], counts[0])
            text_scores[f"bleu{n}"] = worth[text] * np.bincount(rows, matched, len(sent))
            if text > 1:
                secret = np.clip(counts[1] - counts[text], 0, counts[0])
                text_scores[f"sbleu{n}"] = worth[1] * np.bincount(rows, secret, len(sent))
    return scores


def compute_mean_scores(
    sent: Sequence[str], bob: Sequence[str], eve: Sequence[str] | None = None
) -> dict[str, float]:
    """Return the mean of Bob's BLEU and, given `eve`, of S-BLEU and Eve's BLEU."""
    scores, *others = score_sentences(sent, bob) if eve is None else score_sentences(sent, bob, eve)
    for other in others:
        scores |= {name if name[0] == "s" else f"eve_{name}": v for name, v in other.items()}
    return {"sentences": len(sent)} | {name: float(v.mean()) for name, v in scores.items()}


def count_sentence_ngrams(
    lexicon: Lexicon, sentences: int, texts: int, n: int
) -> tuple[Array, Array, Array]:
    """Count the n-grams in `texts` lists of `sentences` each, which `lexicon` concatenates.

    For each distinct (sentence, n-gram): its sentence [k], a word at which it starts [k], and its
    count in each text [texts, k].
    """
    owner = np.repeat(np.arange(len(lexicon.lengths)), lexicon.lengths)
    known = np.array([UNKNOWN not in word for word in lexicon.words], bool)[lexicon.indices]
    starts = np.flatnonzero(owner[: max(len(owner) - n + 1, 0)] == owner[n - 1 :])
    for offset in range(n):
        starts = starts[known[starts + offset]]
    text, row = np.divmod(owner[starts], max(sentences, 1))
    gram = row
    kinds = sentences
    for offset in range(n):
        gram = gram * len(lexicon.words) + lexicon.indices[starts + offset]
        kinds *= len(lexicon.words)
        # Renumbering sorts, so it waits until the next word would overflow the key.
        if offset == n - 1 or kinds * len(lexicon.words) >= 2**63:
            distinct, gram = np.unique(gram, return_inverse=True)
            kinds = len(distinct)
    rows, indices = np.zeros((2, kinds), np.int64)
    rows[gram] = row
    indices[gram] = starts
    counts = np.bincount(text * kinds + gram, minlength=texts * kinds)
    return rows, indices, counts.reshape(texts, kinds)
