"""Balanced accuracy and its test, against scikit-learn and simulation."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from deepssc.shared.statistics.balanced_accuracy import (
    compute_balanced_accuracy,
    compute_null_accuracy,
)


def test_the_score_is_scikit_learns_on_the_labelled_samples():
    rng = np.random.default_rng(0)
    labels = rng.choice([-1, 0, 1, 2], 500, p=[0.1, 0.8, 0.07, 0.03])
    predictions = np.where(rng.random(500) < 0.6, labels.clip(0), 0)
    value, low, high = compute_balanced_accuracy(labels, predictions)
    assert value == pytest.approx(
        balanced_accuracy_score(labels[labels >= 0], predictions[labels >= 0])
    )
    assert low < value < high


@pytest.mark.parametrize(("label_rate", "guess_rate"), [(0.03, 0.03), (0.03, 0.5), (0.5, 0.5)])
def test_a_guess_from_the_stratum_alone_is_seldom_significant(label_rate, guess_rate):
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(300):
        strata = rng.integers(2, size=300)
        labels, predictions = (
            rng.random(300) < rate * (0.2 + 1.6 * strata) for rate in (label_rate, guess_rate)
        )
        p_values.append(
            compute_null_accuracy(labels.astype(int), predictions.astype(int), strata)[1]
        )
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def test_a_rare_attribute_in_the_clear_is_significant():
    labels = (np.arange(200) < 6).astype(int)
    baseline, p_value = compute_null_accuracy(labels, labels, np.zeros(200))
    assert baseline == pytest.approx(0.5)
    assert p_value < 1e-6
