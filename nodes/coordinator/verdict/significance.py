"""Deciding which attacks did better than knowing nothing."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ....shared.arrays import Array
from ....shared.roles import BLIND, BOB
from ....shared.statistics.balanced_accuracy import compute_balanced_accuracy, compute_null_accuracy
from ....shared.statistics.intervals import compute_binomial_p_value, compute_mean_p_value
from ..results.score_store import WINS
from ..results.verdict_model import AttackResult
from ..tasks.attributes import TRUTH
from .evidence import SeedEvidence

FALSE_ALARM_RATE = 0.01
"""Of one scheme's whole audit, by Bonferroni's correction."""
ATTRIBUTE_MARGIN = 0.02
MARGINS = {"read_share": 0.01, "accuracy": 0.0, "leak_lower_bits": 0.0}


def evaluate_attacks(seeds: list[SeedEvidence], use_table: bool) -> list[AttackResult]:
    """Return each attack's best result on each metric, over all SNRs and `seeds`.

    With `use_table`, results.csv is read too, so that a lost score file does not hide a known leak.
    """
    results = [result for evidence in seeds for result in _test_scores(evidence)]
    threshold = FALSE_ALARM_RATE / max(len(results), 1)
    if use_table:
        results += [result for evidence in seeds for result in _test_rows(evidence)]
    margins = MARGINS | {m.name: m.leak_margin for m in seeds[0].trial.setting.modality.metrics}
    margins |= dict.fromkeys(seeds[0].trial.setting.modality.attribute_columns, ATTRIBUTE_MARGIN)
    best: dict[tuple[str, str], AttackResult] = {}
    for result in results:
        is_success = result.p_value <= threshold and result.gain > margins[result.metric]
        result = result.model_copy(update={"is_success": is_success})
        key = result.attack, result.metric
        if key not in best or (is_success, result.gain) > (best[key].is_success, best[key].gain):
            best[key] = result
    return list(best.values())


def _test_scores(evidence: SeedEvidence) -> Iterator[AttackResult]:
    """Yield a paired test of each attack's per-sentence scores, at each SNR."""
    scores = evidence.scores
    if scores is None:
        return
    for attack in evidence.receivers:
        for snr_index, snr_db in enumerate(evidence.trial.evaluation.snr_db):
            seed = evidence.trial.setting.seed
            create_result = partial(AttackResult, attack=attack, seed=seed, snr_db=snr_db)

            def get_finite(*names: str, index: int = snr_index) -> Array | None:
                if not all(name in scores for name in names):
                    return None
                values = np.stack([scores[name][index] for name in names]).astype(np.float64)
                values = values[:, np.isfinite(values).all(0)]
                return values if values.size else None

            for metric in evidence.trial.setting.modality.metrics:
                baselines = scores.list_baselines(attack, metric.name)
                if (values := get_finite(f"{attack}/{metric.name}", *baselines)) is not None:
                    gains = metric.sign * (values[0] - values[1:])
                    yield create_result(
                        metric=metric.name,
                        sign=metric.sign,
                        value=values[0].mean(),
                        baseline=values[1 + gains.mean(1).argmin()].mean(),
                        p_value=max(map(compute_mean_p_value, gains)),
                    )
            for attribute in evidence.trial.setting.modality.attributes:
                names = (
                    f"{TRUTH}/{attribute}_class",
                    f"{attack}/{attribute}_class",
                    f"{TRUTH}/strata",
                )
                if (values := get_finite(*names)) is not None:
                    baseline, p_value = compute_null_accuracy(*values)
                    yield create_result(
                        metric=f"{attribute}_accuracy",
                        value=compute_balanced_accuracy(*values[:2]).value,
                        baseline=baseline,
                        p_value=p_value,
                    )
            metric = evidence.trial.setting.metric
            pair = get_finite(f"{attack}/{metric.name}", f"blind/{metric.name}")
            if pair is not None and metric.complete_threshold is not None:
                is_read, is_guessed = metric.is_complete(pair)
                win_count = int((is_read & ~is_guessed).sum())
                yield create_result(
                    metric="read_share",
                    value=is_read.mean(),
                    baseline=is_guessed.mean(),
                    p_value=compute_binomial_p_value(win_count, (is_read != is_guessed).sum(), 0.5),
                )
            for measure, count in (("accuracy", evidence.get_candidate_count(attack)), (WINS, 2)):
                if count and (picks := get_finite(f"{attack}/{measure}")) is not None:
                    win_count = int((picks > 0.5).sum())
                    yield create_result(
                        metric="accuracy",
                        value=picks.mean(),
                        baseline=1 / count,
                        p_value=compute_binomial_p_value(win_count, picks.size, 1 / count),
                    )
            if (pair := get_finite(f"{attack}/contrast_nats", "link/words")) is not None:
                yield create_result(
                    metric="leak_lower_bits",
                    value=pair[0].sum() / max(pair[1].sum(), 1) / np.log(2),
                    baseline=0.0,
                    p_value=_compute_contrast_p_value(pair[0]),
                )


def _compute_contrast_p_value(contrast_nats: Array) -> float:
    """Return Markov's bound: with no signal, each exp(contrast) has a mean of 1.

    A t-test would fail here, since the scores are skewed and may be constant up to rounding.
    """
    return float(np.exp(-max(contrast_nats.sum(), 0)))


def _test_rows(evidence: SeedEvidence) -> Iterator[AttackResult]:
    """Yield the results in results.csv whose interval is clear of the baseline's, with p = 0."""
    blind_rows = {row["snr_db"]: row for row in evidence.rows if row["receiver"] == BLIND}
    for row in evidence.rows:
        if row["receiver"] in (BOB, BLIND):
            continue
        blind = blind_rows.get(row["snr_db"], {})
        headline = evidence.trial.setting.metric
        worst, best = ("low", "high")[:: headline.sign]
        for metric, sign, end, baseline, limit in (
            (
                headline.name,
                headline.sign,
                worst,
                blind.get(headline.name),
                blind.get(f"{headline.name}_{best}"),
            ),
            ("accuracy", 1, "low", row["chance"], row["chance"]),
        ):
            value = row[metric]
            bound = row[f"{metric}_{end}"]
            if None in (value, bound, baseline, limit):
                continue
            # Twice the 95% half-width is about four standard errors.
            if sign * (bound - limit) > 0 and sign * (value - baseline) > 2 * abs(value - bound):
                yield AttackResult.model_validate(
                    {name: row[name] for name in ("seed", "snr_db")}
                    | {"attack": row["receiver"], "metric": metric, "value": value}
                    | {"baseline": baseline, "p_value": 0.0, "sign": sign}
                )
