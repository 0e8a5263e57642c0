"""95% confidence intervals, and one-sided tests."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .metric import Metric

_TAIL = 0.025


class Interval(NamedTuple):
    """An estimate with the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float


def compute_mean_interval(values: Array, per: Array | None = None) -> Interval:
    """Return the mean over sentences, or the total divided by the total of `per`.

    By Student's t, since each sentence meets its own fading block and noise.
    """
    per = np.ones(len(values)) if per is None else per
    mean = float(values.sum(dtype=np.float64) / per.sum())
    if len(values) < 2:
        return Interval(mean, -np.inf, np.inf)
    half = _compute_half_width((values - mean * per) / per.mean())
    return Interval(mean, mean - half, mean + half)


def compute_share_interval(values: Array) -> Interval:
    """Return the mean of scores that lie in [0, 1]. For scores of 0 or 1 it is Clopper–Pearson's.

    Each end is a quantile of the Bayesian bootstrap's mean, with one more score at that extreme,
    so the interval does not vanish when all scores are equal. A beta law stands in for that mean's.
    """
    from scipy.special import betaincinv

    def compute_end(extreme: float, level: float) -> float:
        scores = np.append(values.astype(np.float64).clip(0, 1), extreme)
        mean = scores.mean()
        variance = scores.var() / (len(scores) + 1)
        if variance == 0:
            return extreme
        weight = mean * (1 - mean) / variance - 1
        return float(betaincinv(mean * weight, (1 - mean) * weight, level))

    return Interval(
        float(values.mean(dtype=np.float64)), compute_end(0.0, _TAIL), compute_end(1.0, 1 - _TAIL)
    )


def compute_seed_interval(runs: list[Interval]) -> Interval:
    """Return the mean of two or more runs.

    All are scored on the same sentences, so more seeds do not shrink that sampling error. It is
    added in quadrature to Student's interval over the seeds.
    """
    values = np.array(runs)
    (mean, low, high) = values.mean(0).tolist()
    half = _compute_half_width(values[:, 0])
    return Interval(mean, mean - math.hypot(half, mean - low), mean + math.hypot(half, high - mean))


def compute_mean_p_value(values: Array) -> float:
    """Return the p-value of Student's test that the mean of `values` is above zero."""
    from scipy.special import stdtr  # Slow to import.

    if len(values) < 2 or values.mean() <= 0:
        return 1.0
    if np.ptp(values) == 0:  # The variance is unknown, so only the signs count.
        return float(0.5 ** len(values))
    statistic = values.mean() / values.std(ddof=1) * len(values) ** 0.5
    return float(stdtr(len(values) - 1, -statistic))


def compute_binomial_p_value(success_count: int, trial_count: int, probability: float) -> float:
    """Return the exact probability of at least `success_count` successes."""
    from scipy.special import bdtrc  # Slow to import.

    return float(bdtrc(success_count - 1, trial_count, probability)) if success_count else 1.0


def _compute_half_width(values: Array) -> float:
    from scipy.special import stdtrit  # Slow to import.

    return float(stdtrit(len(values) - 1, 1 - _TAIL) * values.std(ddof=1) / len(values) ** 0.5)


def compute_metric_interval(metric: Metric, scores: Array) -> Interval:
    """Return the mean of `scores` [samples], with an interval within the bounds of `metric`."""
    if metric.is_share:
        return compute_share_interval(scores)
    return Interval(*map(metric.clamp_value, compute_mean_interval(scores)))
