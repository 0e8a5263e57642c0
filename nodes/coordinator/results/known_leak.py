"""Whether a scheme's stored scores already settle that it leaks."""

import numpy as np

from ....shared.arrays import Array
from ....shared.roles import BLIND, BOB
from ....shared.statistics.intervals import compute_mean_p_value
from ....shared.statistics.metric import Metric
from ..planning.stages import Trial
from .score_store import StoredScores

_MAX_P_VALUE = 1e-6  # Below the verdict's threshold for up to 10,000 tests.


def is_game_redundant(trial: Trial, scores: StoredScores) -> bool:
    """Return whether `trial` is a chosen-plaintext game against a scheme that is shown to leak."""
    metric = trial.setting.metric
    baseline_name = f"{BLIND}/{metric.name}"
    if trial.task != "distinguish" or not scores.is_complete(baseline_name):
        return False
    for name in scores.arrays:
        attack, _, measure = name.partition("/")
        if measure != metric.name or attack in (BOB, BLIND):
            continue
        baselines = scores.list_baselines(attack, measure)
        if all(map(scores.is_complete, (name, *baselines))):
            gains = metric.sign * np.stack(
                [scores[name].astype(float) - scores[b] for b in baselines], 1
            )
            if any(
                all(_is_decisive(values, metric) for values in by_baseline) for by_baseline in gains
            ):
                return True
    return False


def _is_decisive(gains: Array, metric: Metric) -> bool:
    return bool(gains.mean() > metric.leak_margin and compute_mean_p_value(gains) <= _MAX_P_VALUE)
