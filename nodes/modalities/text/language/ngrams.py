"""An interpolated, modified Kneser–Ney model (Chen and Goodman, 1998), laid out as an automaton."""

from typing import NamedTuple

import numpy as np

from .....shared.arrays import Array
from .counting import count_keys, count_ngrams

ROOT = 0
_COMMON_TOKENS = 40
_RARE_CLASSES = 16
_CLASS_SMOOTHING = 0.002


class Automaton(NamedTuple):
    """A state is a history. P(token | state) = arc's weight + backoff × P(token | parent).

    A parent is its state's history less the oldest token, and has a lower number. The last states
    are *classes*: histories of which only the kind of the last token is known. A search moves the
    histories that it prunes there, and so loses none of their probability.
    """

    first_arc: Array
    """[states + 1]. A state's arcs are in order of token. The root and each class have them all."""
    parent: Array
    backoff: Array
    token: Array
    weight: Array
    target: Array
    """[arcs] the next state, or -1 where it is that of the parent's arc."""
    class_of: Array
    """[vocabulary]"""
    first_class: int
    start: int
    """The state before the first token."""
    end: int
    """The token after the last."""


def _compute_discounts(counts: Array) -> Array:
    """Return each count's discount, from the numbers of n-grams seen one to four times."""
    seen = np.bincount(np.minimum(counts, 5), minlength=6)[1:5] + 1.0
    times = np.arange(1, 4)
    ratio = seen[0] / (seen[0] + 2 * seen[1])
    by_count = np.clip(times - (times + 1) * ratio * seen[1:] / seen[:3], 0.1, times - 0.05)
    return np.asarray(by_count.astype(np.float32)[np.minimum(counts, 3) - 1])


def _lookup_states(known: Array, queries: Array, first: int) -> Array:
    """Return `first` plus the index of each of `queries` in the sorted `known`, or -1."""
    indices = np.searchsorted(known[:-1], queries)
    return np.where(known[indices] == queries, first + indices, -1).astype(np.int32)


def build_automaton(text: list[Array], size: int, end: int, order: int) -> Automaton:
    """Build the model of `order` ≥ 2 from frames [n, length] of tokens below `size`."""
    base = size + 1  # The extra digit is the start of a frame.
    levels = [count_ngrams(text, order, base, size, end)]
    for length in range(order - 1, 0, -1):  # A shorter n-gram counts the tokens that precede it.
        levels.insert(0, count_keys(levels[0][0] % base**length))
    starts = [np.flatnonzero(np.diff(grams // base, prepend=-1)) for grams, _ in levels]
    histories = [grams[at] // base for (grams, _), at in zip(levels, starts, strict=True)]
    firsts = np.cumsum([0, *map(len, histories)]).tolist()

    parts: list[tuple[Array, ...]] = []
    weight: Array
    token: Array
    for n, ((grams, counts), at) in enumerate(zip(levels, starts, strict=True)):
        sizes = np.diff(at, append=len(grams))
        discounts = _compute_discounts(counts)
        totals = np.add.reduceat(counts, at)
        backoff = np.add.reduceat(discounts, at, dtype=np.float64) / totals
        weight = (counts - discounts).astype(np.float32) / np.repeat(
            totals.astype(np.float32), sizes
        )
        token = (grams % base).astype(np.uint16)
        target = np.full(len(grams), -1, np.int32)
        if n:
            parent = _lookup_states(histories[n - 1], histories[n] % base ** (n - 1), firsts[n - 1])
            if n + 1 < order:
                target = _lookup_states(histories[n + 1], grams, firsts[n + 1])
        else:  # The root backs off to the uniform distribution, which goes into its own arcs.
            weight = np.bincount(token, weight.astype(np.float64), size) + backoff / size
            sizes = np.array([size])
            parent = np.zeros(1)
            backoff = np.zeros(1)
            token = np.arange(size)
            target = _lookup_states(histories[1], token, firsts[1]).clip(ROOT)
        parts.append((sizes, parent, backoff, token, weight, target))

    class_of, followers, common = _build_classes(*levels[-1], size)
    count = len(followers)
    targets = np.full(followers.shape, -1, np.int32)
    targets[:, common] = firsts[-1] + class_of[common]
    if order > 2:  # After a common token, the next one makes a history of two.
        longer = _lookup_states(histories[2], common[:, None] * base + np.arange(size), firsts[2])
        targets[class_of[common]] = np.where(longer < 0, targets[class_of[common]], longer)
    totals = followers.sum(1, keepdims=True)
    backoff = np.where(totals[:, 0], _CLASS_SMOOTHING, 1.0)
    weight = (1 - backoff[:, None]) * followers / np.maximum(totals, 1)
    tokens = np.tile(np.arange(size), count)
    parts.append(
        (np.full(count, size), np.zeros(count), backoff, tokens, weight.ravel(), targets.ravel())
    )

    types = (np.int64, np.int32, np.float32, np.uint16, np.float32, np.int32)
    sizes, parent, backoff, token, weight, target = (
        np.concatenate(column, dtype=kind, casting="unsafe")
        for column, kind in zip(zip(*parts, strict=True), types, strict=True)
    )
    first_arc = np.concatenate([[0], np.cumsum(sizes)])
    # The history of start tokens alone has the highest digits, and so is the last.
    return Automaton(
        first_arc, parent, backoff, token, weight, target, class_of, firsts[-1], firsts[-1] - 1, end
    )


def _build_classes(grams: Array, counts: Array, size: int) -> tuple[Array, Array, Array]:
    """Return each token's class, successor counts [classes, vocabulary], and the common tokens.

    A common token is a class of its own. The others are grouped by how often a common one follows.
    """
    before = grams // (size + 1) % (size + 1)
    token = grams % (size + 1)
    frequency = np.bincount(token, counts, size)
    common = np.argsort(-frequency, kind="stable")[:_COMMON_TOKENS]
    is_common = np.isin(np.arange(size), common)
    share = np.bincount(before, counts * is_common[token], size + 1)[:size] / (frequency + 1)
    by_share = np.argsort(share, kind="stable")
    mass = np.cumsum((frequency * ~is_common)[by_share])
    class_of = np.empty(size + 1, np.int32)
    class_of[by_share] = len(common) + mass * _RARE_CLASSES // (mass[-1] + 1)
    class_of[common] = np.arange(len(common))
    class_of[size] = len(common) + _RARE_CLASSES
    followers = np.bincount(class_of[before] * size + token, counts, (class_of[size] + 1) * size)
    return class_of[:size], followers.reshape(-1, size)[:-1], common
