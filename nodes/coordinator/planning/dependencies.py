"""Which stages must wait for which, and so how many can run side by side."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from .stages import Phase, Snapshot, Stage

_MAX_COMPARED = 2000  # A plan with more stages keeps any number of chains busy.


def estimate_work(stage: Stage) -> float:
    """Return a stage's rough cost, in multiplications for each token of a sentence."""
    config = stage.setting.corpus
    if isinstance(stage, Phase):
        passes = (
            x.network.estimate_parameter_count(config) * x.passes
            for x in stage.participants.values()
        )
        return stage.steps * stage.training.batch * sum(passes)
    test = stage.evaluation
    held_out = config.validation_sentences if test.split == "validation" else config.test_sentences
    frames = min(test.sentences or held_out, held_out) * len(test.snr_db)
    costs = (
        x.network.estimate_parameter_count(config) * x.network.relative_cost
        for x in stage.receivers.values()
    )
    return 1.2 * frames * sum(costs)


def list_prerequisites(stages: list[Stage]) -> list[set[int]]:
    """Return for each stage those whose checkpoints it loads, and the last to write its scores."""
    phases = {stage.name: n for n, stage in enumerate(stages) if isinstance(stage, Phase)}
    last_writers: dict[str, int] = {}
    result = []
    for number, stage in enumerate(stages):
        if isinstance(stage, Phase):
            networks = [participant.network for participant in stage.participants.values()]
        else:
            networks = [
                *stage.transmitters.values(),
                *(x.network for x in stage.receivers.values()),
            ]
        needs = {
            phases[name]
            for snapshot in networks
            for name in _iter_source_phases(snapshot)
            if name in phases
        }
        if not isinstance(stage, Phase):
            needs |= {last_writers.get(stage.scores_name, number)} - {number}
            last_writers[stage.scores_name] = number
        result.append(needs)
    return result


def _iter_source_phases(network: Snapshot) -> Iterator[str]:
    if network.saved:
        yield PurePath(network.saved.file).stem
    for snapshot in network.granted.values():
        yield from _iter_source_phases(snapshot)


def count_max_parallel_stages(stages: list[Stage]) -> int:
    """Return the size of the largest level in the stage dependency graph."""
    depths: list[int] = []
    for needs in list_prerequisites(stages):
        depths.append(1 + max((depths[need] for need in needs), default=0))
    return max(Counter(depths).values())


def estimate_concurrency(stages: list[Stage], chains: int) -> list[float]:
    """Return how many stages to expect at once, while each one runs.

    It sets a stage's threads, which affect rounding. So it follows from the plan, and not from what
    happens to be running.
    """
    if chains == 1 or len(stages) > _MAX_COMPARED:
        return [chains] * len(stages)
    before = np.eye(len(stages), dtype=bool)
    for number, needs in enumerate(list_prerequisites(stages)):
        before[number] |= before[list(needs)].any(0)
    works = np.array([estimate_work(stage) for stage in stages], float)
    return list(np.minimum(1 + ~(before | before.T) @ works / works, chains).tolist())
