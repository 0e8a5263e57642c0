"""Compiled walks along the language model's automaton."""

import numpy as np

from .....shared.arrays import Array
from .....shared.compiled import compile_kernel
from .ngrams import ROOT, Automaton


@compile_kernel
def find_arc(model: Automaton, state: int, token: int) -> int:
    """Return the arc of `state` for `token`, or -1 if there is none."""
    low = model.first_arc[state]
    stop = model.first_arc[state + 1]
    high = stop
    while low < high:
        middle = (low + high) >> 1
        if model.token[middle] < token:
            low = middle + 1
        else:
            high = middle
    return int(low) if low < stop and model.token[low] == token else -1


@compile_kernel
def advance_state(model: Automaton, state: int, token: int) -> tuple[float, int]:
    """Return the token's probability, and the next state."""
    probability = 0.0
    scale = 1.0
    target = -1
    while True:
        arc = find_arc(model, state, token)
        if arc >= 0:
            probability += scale * model.weight[arc]
            target = model.target[arc] if target < 0 else target
        if state == ROOT:
            return probability, target
        scale *= model.backoff[state]
        state = model.parent[state]


@compile_kernel
def add_arcs(model: Automaton, state: int, scale: float, totals: Array) -> None:
    """Add the weights of the arcs of `state`, times `scale`, to `totals` [vocabulary]."""
    first = model.first_arc[state]
    stop = model.first_arc[state + 1]
    weights = model.weight[first:stop]
    tokens = model.token[first:stop]
    factor = np.float32(scale)
    if len(weights) == len(totals):
        for i in range(len(weights)):
            totals[i] += factor * weights[i]
    else:
        for i in range(len(weights)):
            totals[tokens[i]] += factor * weights[i]


@compile_kernel
def sum_weighted_arcs(model: Automaton, state: int, values: Array) -> float:
    """Return the sum of `values` [vocabulary], weighted by the arcs of `state`."""
    first = model.first_arc[state]
    stop = model.first_arc[state + 1]
    weights = model.weight[first:stop]
    tokens = model.token[first:stop]
    total = np.float32(0)
    if len(weights) == len(values):
        for i in range(len(weights)):
            total += weights[i] * values[i]
    else:
        for i in range(len(weights)):
            total += weights[i] * values[tokens[i]]
    return float(total)


@compile_kernel
def compute_frame_nats(model: Automaton, frames: Array) -> Array:
    """Return [n] -ln P of each of `frames` [n, length], with the end token after it."""
    nats = np.zeros(len(frames))
    for row in range(len(frames)):
        state = model.start
        for token in frames[row]:
            probability, state = advance_state(model, state, token)
            nats[row] -= np.log(probability)
        nats[row] -= np.log(advance_state(model, state, model.end)[0])
    return nats


@compile_kernel
def compute_next_probabilities(model: Automaton, paths: Array, tokens: Array) -> Array:
    """Return [n, K] of each of `tokens` [n, K], after its row of `paths` [n, length]."""
    result = np.empty(tokens.shape)
    for row in range(len(paths)):
        state = model.start
        for token in paths[row]:
            state = advance_state(model, state, token)[1]
        for k in range(tokens.shape[1]):
            result[row, k] = advance_state(model, state, tokens[row, k])[0]
    return result
