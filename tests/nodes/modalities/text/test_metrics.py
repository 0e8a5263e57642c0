import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from scipy import stats

from deepssc.nodes.modalities.text.metrics.bleu import compute_mean_scores, score_sentences
from deepssc.nodes.modalities.text.metrics.blind import find_trigram_guess, find_word_guess
from deepssc.shared.statistics.intervals import (
    Interval,
    compute_mean_interval,
    compute_seed_interval,
    compute_share_interval,
)

sentence = st.lists(st.sampled_from("abcd"), max_size=9).map(" ".join)
triples = st.lists(st.tuples(sentence, sentence, sentence), min_size=1, max_size=6)


def test_the_papers_example():
    scores = compute_mean_scores(
        ["weather is good today"], ["weather is nice today"], ["weather good"]
    )
    assert (scores["bleu1"], scores["sbleu1"]) == (3 / 4, 1 / 2)


@given(triples)
def test_bleu_agrees_with_sacrebleu(rows):
    sent, bob, _ = zip(*rows, strict=True)
    (actual,) = score_sentences(sent, bob)
    metric = BLEU(tokenize="none", smooth_method="none", effective_order=True)
    for row, (reference, hypothesis, _) in enumerate(rows):
        remote = metric.sentence_score(hypothesis, [reference])
        for n in (1, 3):
            expected = remote.bp * remote.precisions[n - 1] / 100
            assert actual[f"bleu{n}"][row] == pytest.approx(expected)


@given(triples)
def test_sbleu_is_equations_6_and_7(rows):
    _, actual = score_sentences(*zip(*rows, strict=True))
    for (row, texts), n in itertools.product(enumerate(rows), (1, 3)):
        words = [text.split() for text in texts]
        sent, bob, eve = (
            Counter(tuple(w[i : i + n]) for i in range(len(w) - n + 1)) for w in words
        )
        expected = 0
        if bob:
            penalty = math.exp(min(1 - len(words[0]) / len(words[1]), 0))
            expected = penalty * ((bob - eve) & sent).total() / bob.total()
        assert actual[f"sbleu{n}"][row] == pytest.approx(expected)


def test_an_unknown_word_never_matches():
    scores = compute_mean_scores(["a <unk> c d e"], ["a <unk> c d e"])
    assert (scores["bleu1"], scores["bleu3"]) == pytest.approx((4 / 5, 1 / 3))


def test_intervals_cover_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    shares = [compute_share_interval(rng.beta(2, 6, 300)) for _ in range(2000)]
    words = rng.integers(4, 30, (2000, 300))
    ratios = [compute_mean_interval(rng.poisson(3 * per), per) for per in words]
    # Like Clopper and Pearson's, this one errs on the safe side.
    assert 0.95 <= np.mean([low <= 0.25 <= high for _, low, high in shares]) < 0.975
    rare = [compute_share_interval(rng.random(300) < 0.004) for _ in range(500)]
    assert np.mean([low <= 0.004 <= high for _, low, high in rare]) >= 0.95
    assert np.mean([low <= 3 <= high for _, low, high in ratios]) == pytest.approx(0.95, abs=0.015)


@given(st.lists(st.lists(st.sampled_from("abc"), min_size=4, max_size=4).map(" ".join), min_size=1))
def test_no_constant_guess_beats_the_blind_ones(sentences):
    guesses = [" ".join(g) for n in range(1, 5) for g in itertools.product("abc", repeat=n)]
    for metric, guess in (("bleu1", find_word_guess), ("bleu3", find_trigram_guess)):
        tried = [text for text in [guess(sentences), *guesses] for _ in sentences]
        (scores,) = score_sentences(sentences * (len(guesses) + 1), tried)
        actual, *others = scores[metric].reshape(-1, len(sentences)).mean(1)
        # The 3-gram guess comes from a beam search, so it need only come close.
        assert actual >= max(others) * (1 if metric == "bleu1" else 0.75) - 1e-9


@pytest.mark.parametrize("right", [0, 1, 37, 99, 100])
def test_an_interval_for_successes_is_clopper_and_pearsons(right):
    exact = stats.binomtest(right, 100).proportion_ci(method="exact")
    assert compute_share_interval(np.arange(100) < right)[1:] == pytest.approx(tuple(exact))


@pytest.mark.parametrize("count", [2, 5, 40])
def test_an_interval_over_seeds_is_students_plus_the_test_sets_error(count):
    values = np.arange(count) ** 0.5
    expected = stats.t.interval(0.95, count - 1, values.mean(), stats.sem(values))
    assert compute_seed_interval([Interval(v, v, v) for v in values])[1:] == pytest.approx(expected)
    assert compute_seed_interval([Interval(0.5, 0.4, 0.7)] * count) == pytest.approx(
        (0.5, 0.4, 0.7)
    )
