"""Loading a scheme's evidence from its run, and finding what is missing or inconsistent."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ....shared.errors import InputError, RunError
from ....shared.plugins import is_custom
from ....shared.roles import BLIND, BOB
from ....shared.runs.directory import RunDirectory
from ....shared.runs.results import RESULTS, Row
from ....shared.scenario.schema import Scenario
from ..planning.catalogue import Catalogue
from ..planning.plan import build_plan
from ..planning.stages import ReceiverSpec, Trial
from ..results.known_leak import is_game_redundant
from ..results.modes import get_transmission_mode
from ..results.score_store import WINS, StoredScores
from ..results.verdict_model import Gap
from ..tasks import TASKS
from ..tasks.attributes import TRUTH, list_inferred_attributes
from .commands import CommandBuilder

_TABLE_PRECISION = 1e-5


@dataclass
class SeedEvidence:
    """What is stored for one scheme, condition and seed."""

    trials: list[Trial] = field(default_factory=list)
    """One for each task, of which reconstruction is the first."""
    scores: StoredScores | None = None
    """None if the score file cannot be parsed."""
    rows: list[Row] = field(default_factory=list)

    @property
    def trial(self) -> Trial:
        """The reconstruction trial."""
        return self.trials[0]

    @property
    def receivers(self) -> dict[str, ReceiverSpec]:
        """The attacks of all tasks, by their name in the results."""
        pairs = (pair for trial in self.trials for pair in trial.receivers.items())
        return {name: receiver for name, receiver in pairs if name != BOB}

    def get_candidate_count(self, attack: str) -> int:
        """Return the number of sentences among which `attack` picks, or 0 if it does not pick."""
        receivers = (trial.receivers.get(attack) for trial in self.trials)
        return max(receiver.candidates if receiver else 0 for receiver in receivers)


def load_evidence(run: RunDirectory, scenario: Scenario) -> list[list[SeedEvidence]]:
    """Return the evidence of each seed, for each condition and scheme that `scenario` scores."""
    by_seed: dict[tuple[str, str, int], SeedEvidence] = defaultdict(SeedEvidence)
    for stage in build_plan(scenario, Catalogue(run.read_record().traits)):
        if isinstance(stage, Trial):
            by_seed[stage.condition, stage.scheme, stage.setting.seed].trials.append(stage)
    try:
        rows = RESULTS.add_metrics(run).read(run.results)
    except InputError:
        rows = []
    for row in rows:
        if evidence := by_seed.get((row["condition"], row["scheme"], row["seed"])):
            evidence.rows.append(row)
    by_scheme = defaultdict(list)
    for key, evidence in by_seed.items():
        evidence.scores = _load_scores(run, evidence.trial)
        by_scheme[key[:2]].append(evidence)
    conditions = list(dict.fromkeys(condition for condition, _ in by_scheme))
    return [by_scheme[key] for key in sorted(by_scheme, key=lambda key: conditions.index(key[0]))]


def _load_scores(run: RunDirectory, trial: Trial) -> StoredScores | None:
    try:
        scores = StoredScores(run, trial)
    except RunError:
        return None
    shapes = {array.shape for array in scores.arrays.values()}
    sample_shapes = {a.shape for name, a in scores.arrays.items() if not name.endswith(f"/{WINS}")}
    snr_count = len(trial.evaluation.snr_db)
    is_regular = all(len(shape) == 2 and shape[0] == snr_count for shape in shapes)
    return scores if is_regular and (scores.is_verified or len(sample_shapes) <= 1) else None


def find_evidence_gap(evidence: SeedEvidence, commands: CommandBuilder) -> Gap | None:
    """Return the first way in which the stored evidence falls short of the plan, if any."""
    trial = evidence.trial
    scores = evidence.scores
    if any(
        is_custom(code.kind) and not code.digest
        for t in evidence.trials
        for code in t.iter_plugins()
    ):
        description = "The run has no record of the user's code that produced its scores."
        return Gap(description=description, commands=(commands.build_evaluate(),))
    if scores is None or not scores.is_verified:
        description = "Its scores are damaged, or come from an earlier release."
        return Gap(description=description, commands=(commands.build_evaluate(),))
    resume = (commands.build_resume(),)
    for task_trial in evidence.trials:
        if is_game_redundant(task_trial, scores):
            continue
        for name, receiver in task_trial.receivers.items():
            if not scores.is_complete(
                f"{name}/{TASKS[task_trial.task].get_array_name(task_trial, receiver)}"
            ):
                return Gap(description=f"`{name}` has not been scored in full.", commands=resume)
    for eve in trial.eves:
        if not scores.is_complete(get_transmission_mode(trial).get_link_array_name(eve)):
            return Gap(description=f"The link of Eve `{eve}` is not measured.", commands=resume)
    if not all(map(scores.is_complete, _list_expected_arrays(evidence))):
        description = "Some of its measurements are missing."
        return Gap(description=description, commands=(commands.build_evaluate(),))
    rows = {(row["receiver"], row["snr_db"]): row for row in evidence.rows}
    for name in (BOB, BLIND, *evidence.receivers):
        for measure in (trial.setting.metric.name, "accuracy", WINS):
            if f"{name}/{measure}" not in scores:
                continue
            column = "accuracy" if measure == WINS else measure
            means = scores[f"{name}/{measure}"].mean(1, dtype=np.float64)
            for snr_db, mean in zip(trial.evaluation.snr_db, means, strict=True):
                value = rows.get((name, snr_db), {}).get(column)
                if value is None:
                    return Gap(description="results.csv has lost rows.", commands=resume)
                if not abs(value - mean) <= _TABLE_PRECISION * max(abs(mean), 1):
                    description = f"results.csv disagrees with the scores of `{name}`."
                    return Gap(description=description, commands=(commands.build_evaluate(),))
    return None


def _list_expected_arrays(evidence: SeedEvidence) -> Iterator[str]:
    """Yield the names of the arrays that are measured together with each receiver's answers."""
    metrics = [metric.name for metric in evidence.trial.setting.modality.metrics]
    yield from ("link/words", f"blind/uninformed_{metrics[0]}", *(f"blind/{m}" for m in metrics))
    for name, receiver in evidence.trial.receivers.items():
        yield from (f"{name}/{metric}" for metric in metrics)
        if receiver.learned_in:
            yield f"{name}/training_gain"
    for trial in evidence.trials:
        for name, receiver in trial.receivers.items():
            if trial.task == "classify":
                for attribute in list_inferred_attributes(trial, receiver):
                    yield from (
                        f"{name}/{attribute}_class",
                        f"{TRUTH}/{attribute}_class",
                        f"{TRUTH}/strata",
                    )
            if "score" in receiver.methods:
                yield f"{name}/contrast_nats"
