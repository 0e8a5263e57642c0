"""The forward–backward algorithm over the language model's likeliest histories.

What is pruned moves to the automaton's classes and is not discarded. The search therefore stays
calibrated on a weak link, where the likeliest histories hold little of the probability. On a strong
link few pass the threshold, and it is fast.
"""

from typing import NamedTuple

import numpy as np

from .....shared.arrays import Array
from .....shared.compiled import compile_kernel
from .ngrams import ROOT, Automaton
from .traversal import add_arcs, advance_state, find_arc, sum_weighted_arcs

_NEGLIGIBLE = 1e-7


class Beam(NamedTuple):
    """The limits on the tokens and histories that the search keeps at each position."""

    tokens: int = 64
    histories: int = 96
    threshold: float = 2e-5
    """The least posterior of either that is followed on its own."""


class Lattice(NamedTuple):
    """By position. A *slot* is a place among the position's states, which include their parents."""

    slots: Array
    state: Array
    parent: Array
    forward: Array
    shortlisted: Array
    shortlist: Array
    flow: Array
    """[positions, slots, shortlist] P(token | state) × likelihood, over the position's evidence."""
    owner: Array
    """The same shape: the slot whose arc gives the next state."""
    successor: Array
    """The same shape, for an owner: the slot at the next position, or -1."""
    class_slot: Array
    evidence: Array


@compile_kernel
def _create_lattice(model: Automaton, length: int, beam: Beam) -> Lattice:
    classes = len(model.parent) - model.first_class
    rows = length + 1
    slots = 4 * beam.histories + classes + 4
    return Lattice(
        np.zeros(rows, np.int64),
        np.empty((rows, slots), np.int32),
        np.empty((rows, slots), np.int32),
        np.empty((rows, slots), np.float64),
        np.zeros(rows, np.int64),
        np.empty((rows, beam.tokens), np.int32),
        np.empty((rows, slots, beam.tokens), np.float32),
        np.empty((rows, slots, beam.tokens), np.int32),
        np.empty((rows, slots, beam.tokens), np.int32),
        np.empty((rows, classes), np.int32),
        np.empty(rows, np.float64),
    )


@compile_kernel
def _find_slot(states: Array, count: int, state: int) -> int:
    """Return where a state is, or belongs, among the first `count` of the sorted `states`."""
    low = 0
    high = count
    while low < high:
        middle = (low + high) >> 1
        if states[middle] < state:
            low = middle + 1
        else:
            high = middle
    return low


@compile_kernel
def _insert_state(model: Automaton, lattice: Lattice, t: int, state: int) -> None:
    """Insert `state` and its ancestors into the sorted slots at position `t`."""
    states = lattice.state[t]
    while True:
        count = lattice.slots[t]
        at = _find_slot(states, count, state)
        if at < count and states[at] == state:
            return
        for slot in range(count, at, -1):
            states[slot] = states[slot - 1]
        states[at] = state
        lattice.slots[t] = count + 1
        state = model.parent[state]


@compile_kernel
def _assign_parents(model: Automaton, lattice: Lattice, t: int) -> None:
    for slot in range(lattice.slots[t]):
        parent = model.parent[lattice.state[t, slot]]
        lattice.parent[t, slot] = _find_slot(lattice.state[t], lattice.slots[t], parent)
        lattice.forward[t, slot] = 0.0


@compile_kernel
def _find_cutoff(values: Array, maximum: int, minimum: float) -> float:
    """Return a level, no lower than `least`, that at most `most` of the values exceed."""
    above = np.empty(len(values), values.dtype)
    count = 0
    for value in values:
        above[count] = value
        count += value > minimum
    if count <= maximum:
        return minimum
    # Bisecting on the logarithm counts with vector instructions, and so beats a partial sort.
    low = minimum
    high = 1.0
    for _ in range(12):
        middle = np.float32(np.sqrt(low * high))
        exceeding = 0
        for i in range(count):
            exceeding += above[i] > middle
        if exceeding > maximum:
            low = float(middle)
        else:
            high = float(middle)
    return high


@compile_kernel
def _filter_position(
    model: Automaton, lattice: Lattice, t: int, likelihood: Array, posterior: Array
) -> None:
    """Fill `posterior` [vocabulary], given the signal up to this position."""
    reaching = lattice.forward[t, : lattice.slots[t]].copy()
    posterior[:] = 0
    for slot in range(len(reaching) - 1, -1, -1):
        state = lattice.state[t, slot]
        add_arcs(model, state, reaching[slot], posterior)
        reaching[lattice.parent[t, slot]] += reaching[slot] * model.backoff[state]
    total = np.float32(0)
    for token in range(len(posterior)):
        posterior[token] *= likelihood[token]
        total += posterior[token]
    scale = np.float32(1) / total
    for token in range(len(posterior)):
        posterior[token] *= scale
    lattice.evidence[t] = total


@compile_kernel
def _expand_arcs(
    model: Automaton, lattice: Lattice, t: int, likelihood: Array, rank: Array
) -> tuple[Array, Array]:
    """Fill the flows, and return each owner's arc's probability [slots, shortlist], and its target.

    `rank` [vocabulary] is each token's place in the shortlist, or -1.
    """
    slots = lattice.slots[t]
    count = lattice.shortlisted[t]
    tokens = lattice.shortlist[t]
    flow = lattice.flow[t]
    owner = lattice.owner[t]
    mass = np.zeros((slots, count), np.float32)
    target = np.empty((slots, count), np.int32)
    scales = np.empty(count, np.float32)
    arcs = np.empty(count, np.int64)
    for k in range(count):
        scales[k] = likelihood[tokens[k]] / lattice.evidence[t]
    for slot in range(slots):
        state = lattice.state[t, slot]
        parent = lattice.parent[t, slot]
        first = model.first_arc[state]
        stop = model.first_arc[state + 1]
        if stop - first == len(rank):
            for k in range(count):
                arcs[k] = first + tokens[k]
        elif stop - first > 16 * count:
            for k in range(count):
                arcs[k] = find_arc(model, state, tokens[k])
        else:
            arcs[:] = -1
            for arc in range(first, stop):
                if rank[model.token[arc]] >= 0:
                    arcs[rank[model.token[arc]]] = arc
        backoff = model.backoff[state]
        forward = np.float32(lattice.forward[t, slot])
        for k in range(count):
            value = np.float32(0)
            source = slot
            if state != ROOT:
                value = backoff * flow[parent, k]
                source = owner[parent, k]
            if arcs[k] >= 0:
                value += model.weight[arcs[k]] * scales[k]
                if model.target[arcs[k]] >= 0:
                    source = slot
                    target[slot, k] = model.target[arcs[k]]
            flow[slot, k] = value
            owner[slot, k] = source
            mass[source, k] += forward * value
    return mass, target


@compile_kernel
def _advance_position(
    model: Automaton, lattice: Lattice, t: int, likelihood: Array, posterior: Array, beam: Beam
) -> None:
    """Compute the states at position `t` + 1 from the posterior at `t`."""
    pooled = np.zeros(lattice.class_slot.shape[1])
    rank = np.full(len(posterior), -1, np.int32)
    level = _find_cutoff(posterior, beam.tokens, beam.threshold)
    count = 0
    for token in range(len(posterior)):
        if posterior[token] > level and count < beam.tokens:
            lattice.shortlist[t, count] = token
            rank[token] = count
            count += 1
        elif posterior[token] > 1e-3 * _NEGLIGIBLE:
            pooled[model.class_of[token]] += posterior[token]
    lattice.shortlisted[t] = count
    mass, target = _expand_arcs(model, lattice, t, likelihood, rank)

    level = _find_cutoff(mass.ravel(), beam.histories, beam.threshold)
    lattice.slots[t + 1] = 0
    classes = model.class_of[lattice.shortlist[t, :count]]
    for slot in range(len(mass)):
        for k in range(count):
            if mass[slot, k] > level:
                _insert_state(model, lattice, t + 1, target[slot, k])
            else:
                pooled[classes[k]] += mass[slot, k]
    for kind in range(len(pooled)):
        if pooled[kind] > _NEGLIGIBLE:
            _insert_state(model, lattice, t + 1, model.first_class + kind)
    _assign_parents(model, lattice, t + 1)

    states = lattice.state[t + 1]
    forward = lattice.forward[t + 1]
    for kind in range(len(pooled)):
        lattice.class_slot[t, kind] = -1
        if pooled[kind] > _NEGLIGIBLE:
            at = _find_slot(states, lattice.slots[t + 1], model.first_class + kind)
            lattice.class_slot[t, kind] = at
            forward[at] = pooled[kind]
    for slot in range(len(mass)):
        for k in range(count):
            at = lattice.class_slot[t, classes[k]]
            if mass[slot, k] > level:
                at = _find_slot(states, lattice.slots[t + 1], target[slot, k])
                forward[at] += mass[slot, k]
            lattice.successor[t, slot, k] = at


@compile_kernel
def _run_backward_step(
    model: Automaton, lattice: Lattice, t: int, likelihood: Array, posterior: Array, later: Array
) -> Array:
    """Add what follows to `posterior`. `later` and the result are backward values by slot.

    Each ends in a zero, for the slot -1.
    """
    slots = lattice.slots[t]
    count = lattice.shortlisted[t]
    by_class = later[lattice.class_slot[t]].astype(np.float32)
    pooled = np.empty(len(posterior), np.float32)
    scale = np.float32(1 / lattice.evidence[t])
    for token in range(len(posterior)):
        onward = by_class[model.class_of[token]]
        pooled[token] = likelihood[token] * onward * scale
        posterior[token] = posterior[token] * onward
    for token in lattice.shortlist[t, :count]:
        pooled[token] = posterior[token] = 0
    through_classes = np.zeros(slots)
    backward = np.zeros(slots + 1)
    for slot in range(slots):
        state = lattice.state[t, slot]
        forward = lattice.forward[t, slot]
        inherited = model.backoff[state] * through_classes[lattice.parent[t, slot]]
        backward[slot] = through_classes[slot] = sum_weighted_arcs(model, state, pooled) + inherited
        for k in range(count if forward > 0 else 0):
            value = (
                lattice.flow[t, slot, k] * later[lattice.successor[t, lattice.owner[t, slot, k], k]]
            )
            backward[slot] += value
            posterior[lattice.shortlist[t, k]] += forward * value
    return backward


@compile_kernel
def search_lattice(
    model: Automaton, likelihoods: Array, posteriors: Array, beam: Beam, smooth: bool
) -> Array:
    """Return [n] the logarithm of Σ P(sentence) × likelihood, over sentences of the frames' length.

    Both arrays are [n, length, vocabulary]. With `smooth`, `posteriors` gets each token's.
    """
    frames, length, _ = likelihoods.shape
    lattice = _create_lattice(model, length, beam)
    evidence = np.zeros(frames)
    first = lattice.slots[0]
    start = model.parent.dtype.type(model.start)  # Typed as the others.
    for row in range(frames):
        lattice.slots[0] = 0
        _insert_state(model, lattice, first, start)
        _assign_parents(model, lattice, first)
        lattice.forward[0, lattice.slots[0] - 1] = 1.0
        for t in range(length):
            _filter_position(model, lattice, t, likelihoods[row, t], posteriors[row, t])
            _advance_position(model, lattice, t, likelihoods[row, t], posteriors[row, t], beam)
            evidence[row] += np.log(lattice.evidence[t])
        backward = np.zeros(lattice.slots[length] + 1)
        ending = 0.0
        for slot in range(lattice.slots[length]):
            backward[slot] = advance_state(model, lattice.state[length, slot], model.end)[0]
            ending += lattice.forward[length, slot] * backward[slot]
        evidence[row] += np.log(ending)
        backward /= ending
        for t in range(length - 1 if smooth else -1, -1, -1):
            backward = _run_backward_step(
                model, lattice, t, likelihoods[row, t], posteriors[row, t], backward
            )
    return evidence
