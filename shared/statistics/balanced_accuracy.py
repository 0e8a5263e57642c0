"""Balanced accuracy: the mean over classes of the share of each that is named right."""

import math

import numpy as np

from ..arrays import Array
from .intervals import Interval, compute_share_interval

_TILTS = np.geomspace(0.01, 30, 60)


def compute_balanced_accuracy(labels: Array, predictions: Array) -> Interval:
    """Return the score on the samples whose label is not -1, over the classes that occur.

    The interval adds the classes' Clopper–Pearson half-widths in quadrature.
    """
    classes = np.unique(labels[labels >= 0])
    if not len(classes):
        return Interval(0.0, 0.0, 1.0)
    recalls, lows, highs = np.array(
        [compute_share_interval(predictions[labels == c] == c) for c in classes]
    ).T
    mean = float(recalls.mean())
    return Interval(
        mean,
        mean - math.hypot(*(recalls - lows)) / len(classes),
        mean + math.hypot(*(highs - recalls)) / len(classes),
    )


def compute_null_accuracy(labels: Array, predictions: Array, strata: Array) -> tuple[float, float]:
    """Return the mean score of `predictions` shuffled within `strata`, and the score's p-value.

    Samples with the same public information share a stratum, so what that reveals does not count.
    The p-value is Chernoff's bound, which unlike a normal approximation holds for rare classes.
    """
    is_labelled = labels >= 0
    labels, predictions, strata = (
        values[is_labelled].astype(np.int64) for values in (labels, predictions, strata)
    )
    if not len(labels):
        return 0.0, 1.0
    _, strata = np.unique(strata, return_inverse=True)
    counts = np.zeros((strata.max() + 1, max(labels.max(), predictions.max()) + 1))
    np.add.at(counts, (strata, predictions), 1)
    probabilities = (counts / counts.sum(1, keepdims=True))[strata, labels]
    class_sizes = np.bincount(labels)
    weights = 1 / (class_sizes[labels] * np.count_nonzero(class_sizes))
    tilts = _TILTS / weights.max()
    with np.errstate(divide="ignore"):
        cumulants = np.logaddexp(
            np.log1p(-probabilities), np.log(probabilities) + tilts[:, None] * weights
        ).sum(1)
    log_bound = (cumulants - tilts * (weights @ (predictions == labels))).min()
    return float(weights @ probabilities), math.exp(min(log_bound, 0))
