"""Upper bounds on what a link can leak, and the measurements that would contradict them."""

import math

import numpy as np

from ....shared.arrays import Array
from ....shared.roles import BLIND
from ....shared.statistics.intervals import Interval, compute_mean_interval, compute_share_interval
from ....shared.statistics.metric import Metric
from ..planning.stages import Trial
from .certificate import has_trusted_pad
from .modes import get_transmission_mode
from .score_store import StoredScores

_ESTIMATE_TOLERANCE_BITS = 0.05  # For each word: the error of a pruned posterior search.


def compute_leak_bound(
    trial: Trial, scores: StoredScores, eve: str, snr_index: int
) -> Interval | None:
    """Return the most that any decoder can learn, in mean bits a word, or None if unknown."""
    link_name = get_transmission_mode(trial).get_link_array_name(eve)
    is_measured = scores.is_complete(link_name) and scores.is_complete("link/words")
    if not (scores.is_verified and trial.setting.has_capacity and is_measured):
        return None
    if not has_trusted_pad(trial):
        capacity = get_transmission_mode(trial).compute_frame_capacity(scores, eve, snr_index)
        return None if capacity is None else compute_mean_interval(capacity, scores.words)
    # Rounded up to the table's precision, since it must not read as zero.
    bits_per_word = scores[link_name][snr_index].sum(dtype=np.float64) / scores.words.sum()
    bits_per_word = max(math.ceil(1e6 * bits_per_word), 1) / 1e6
    return Interval(bits_per_word, bits_per_word, bits_per_word)


def compute_exposed_share(
    trial: Trial, scores: StoredScores, eve: str, snr_index: int
) -> float | None:
    """Return the share of sentences whose code under the language model fits into their frame."""
    capacity = get_transmission_mode(trial).compute_frame_capacity(scores, eve, snr_index)
    if capacity is None or not scores.is_complete("link/model_nats"):
        return None
    return float(np.mean(capacity >= scores["link/model_nats"][snr_index] / math.log(2)))


def is_bound_exceeded(
    scores: StoredScores,
    metric: Metric,
    attack: str,
    snr_index: int,
    bound: Interval,
    candidate_count: int,
) -> bool:
    """Return whether `attack` is shown to learn more than `bound`, in bits a word, allows."""

    def get_scores(measure: str, owner: str = attack) -> Array | None:
        name = f"{owner}/{measure}"
        return scores[name][snr_index] if scores.is_complete(name) else None

    mean_words = float(scores.words.mean())
    shown_bits = [0.0]  # For each sentence.
    if (contrast := get_scores("contrast_nats")) is not None:
        shown_bits.append(compute_mean_interval(contrast).low / math.log(2))
        nats = get_scores("nats")
        model_nats = get_scores("model_nats", owner="link")
        if nats is not None and model_nats is not None:
            estimate = compute_mean_interval(model_nats - nats).low / math.log(2)
            shown_bits.append(estimate - _ESTIMATE_TOLERANCE_BITS * mean_words)
    if (correct := get_scores("accuracy")) is not None:
        shown_bits.append(_apply_fano(compute_share_interval(correct).low, candidate_count))
    attack_scores = get_scores(metric.name)
    blind_scores = get_scores(metric.name, owner=BLIND)
    if metric.is_share and attack_scores is not None and blind_scores is not None:
        gain = compute_mean_interval(metric.sign * (attack_scores - blind_scores))
        advantage = max(gain.low - metric.leak_margin, 0)
        shown_bits.append(2 * advantage**2 / math.log(2))  # Pinsker's inequality.
    # The allowance covers the error rate of many 95% intervals where the bound is near zero.
    return max(shown_bits) > bound.high * mean_words + 0.02


def _apply_fano(accuracy: float, candidate_count: int) -> float:
    """Return the bits needed to pick one of `candidate_count` with `accuracy`."""
    chance = 1 / candidate_count
    if accuracy <= chance:
        return 0.0
    error = 1 - accuracy
    return accuracy * math.log2(accuracy / chance) + error * math.log2(error / (1 - chance))
