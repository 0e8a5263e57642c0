"""The language model and its search, against a plain implementation and against brute force."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

from deepssc.nodes.modalities.text.language import traversal
from deepssc.nodes.modalities.text.language.model import LanguageModel
from deepssc.nodes.modalities.text.language.ngrams import _compute_discounts
from deepssc.nodes.modalities.text.language.search import Beam

END = 1
SIZE = 6
WORDS = [0, 2, 3, 4, 5]


def generate_markov_text(size, rows, seed=0):
    rng = np.random.default_rng(seed)
    words = np.delete(np.arange(size), END)
    following = rng.dirichlet(np.full(len(words), 2 / len(words)), size).cumsum(1)
    text = []
    for length in (3, 4, 5, 6):
        frames = np.full((rows, length + 1), END)
        for t in range(length):
            drawn = (following[frames[:, t]] < rng.random((rows, 1))).sum(1)
            frames[:, t + 1] = words[drawn.clip(max=len(words) - 1)]
        text.append(frames[:, 1:].astype(np.uint16))
    return text


@pytest.fixture(scope="module")
def model():
    return LanguageModel(generate_markov_text(SIZE, 40), SIZE, END)


def test_it_is_interpolated_kneser_ney(model):
    """Chen and Goodman's recursion, on dictionaries."""
    rows = [
        [-1] * 3 + row + [END]
        for frames in generate_markov_text(SIZE, 40)
        for row in frames.tolist()
    ]
    counts = {4: Counter(tuple(r[i : i + 4]) for r in rows for i in range(len(r) - 3))}
    for n in (3, 2, 1):
        counts[n] = Counter(gram[1:] for gram in counts[n + 1])
    cuts = {
        n: dict(zip(c, _compute_discounts(np.array(list(c.values()))), strict=True))
        for n, c in counts.items()
    }

    def compute_probability(gram):
        if not gram:
            return 1 / SIZE
        peers = [g for g in counts[len(gram)] if g[:-1] == gram[:-1]]
        if not peers:
            return compute_probability(gram[1:])
        custom = counts[len(gram)][gram] - cuts[len(gram)].get(gram, 0)
        spare = sum(cuts[len(gram)][g] for g in peers)
        return (custom + spare * compute_probability(gram[1:])) / sum(
            counts[len(gram)][g] for g in peers
        )

    for frame in np.random.default_rng(1).choice(WORDS, (20, 5)):
        edged = (-1, -1, -1, *frame.tolist(), END)
        nats = -sum(math.log(compute_probability(edged[i : i + 4])) for i in range(6))
        assert model.compute_joint_nats(frame[None])[0] == pytest.approx(nats, rel=1e-5)


def test_every_states_probabilities_sum_to_one(model):
    for state in range(len(model.automaton.parent)):
        total = sum(
            traversal.advance_state(model.automaton, state, token)[0] for token in range(SIZE)
        )
        assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("sharpness", [0, 1, 5])
@pytest.mark.parametrize(("beam", "error"), [(Beam(6, 400, 1e-30), 1e-5), (Beam(), 2e-3)])
def test_the_posterior_and_the_evidence_match_brute_force(model, sharpness, beam, error):
    logs = sharpness * np.random.default_rng(sharpness).standard_normal((3, 5, SIZE))
    likelihoods = np.exp(logs - logs.max(2, keepdims=True)).astype(np.float32)
    every = np.array(list(itertools.product(WORDS, repeat=5)))
    joint = np.exp(-model.compute_joint_nats(every)) * likelihoods[:, range(5), every].prod(2)
    exact = np.einsum("ns,stv->ntv", joint / joint.sum(1, keepdims=True), np.eye(SIZE)[every])
    marginals, evidence = model.compute_posteriors(likelihoods, beam)
    np.testing.assert_allclose(marginals, exact, atol=error)
    np.testing.assert_allclose(evidence, np.log(joint.sum(1)), atol=error)
    assert np.exp(-model.compute_nats(every)).sum() == pytest.approx(1, abs=2e-3)


def test_a_narrow_beam_keeps_the_probability_that_it_prunes():
    text = generate_markov_text(300, 3000)
    model = LanguageModel(text, 300, END)
    flat = np.ones((1, 4, 300), np.float32)
    marginals, evidence = model.compute_posteriors(flat, Beam(8, 8))
    seen = np.bincount(
        np.concatenate([frames[:, :4].ravel() for frames in text[1:]]), minlength=300
    )
    np.testing.assert_allclose(marginals.sum(2), 1, atol=1e-3)
    assert np.abs(marginals[0].mean(0) - seen / seen.sum()).sum() / 2 < 0.15
    assert math.exp(evidence[0]) == pytest.approx(0.25, rel=0.4)
