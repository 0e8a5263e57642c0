"""Finding a finished scheme in a run."""

from dataclasses import replace

from ...nodes.coordinator.planning.catalogue import Catalogue
from ...nodes.coordinator.planning.plan import build_plan
from ...nodes.coordinator.planning.stages import Trial
from ...shared.errors import InputError, find_nearest
from ...shared.plugins import is_custom
from ...shared.roles import BOB
from ...shared.runs.directory import RunDirectory
from ...shared.runs.results import RESULTS
from ...shared.scenario.loading import apply_changes
from ...shared.scenario.schema import Scenario
from ...shared.scenario.tables import Table, expand_dotted_keys

_UNSCORED = "as asked"


class TrainedRun:
    """A run's finished trials."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.scenario = run.read_scenario()
        if is_custom(self.scenario.modality):
            raise InputError(
                f"{run.path} carries neither text nor images: its modality is "
                f"{self.scenario.modality}"
            )
        self.catalogue = Catalogue(run.read_record().traits)
        rows = RESULTS.read_verified(run, run.results)
        self._scored = {tuple(row[name] for name in RESULTS.key[:4]) for row in rows}

    def get_trial(self, scheme: str | None, changes: Table | None = None) -> Trial:
        """Return the scheme's reconstruction trial, with the receivers that have been scored.

        By default, that of the run's last scheme. Of a sweep, that of the first point that has it.
        `changes` are any that a condition may make.
        """
        scenario = self.scenario.model_copy(update={"conditions": {}})
        trials = {}
        for trial in self._list_trials(scenario):
            row_group = trial.condition, trial.setting.seed, trial.scheme
            scored = {n: x for n, x in trial.receivers.items() if (*row_group, n) in self._scored}
            if BOB in scored and trial.scheme not in trials:
                trials[trial.scheme] = replace(trial, receivers=scored)
        if not trials:
            raise InputError(f"{self.run.path} has no finished scheme yet; see `deepssc resume`")
        scheme = scheme.lower() if scheme else list(trials)[-1]
        if scheme not in trials:
            raise InputError(
                f"the run has no finished {scheme!r}; "
                f"did you mean {find_nearest(scheme, trials)!r}?"
            )
        result = trials[scheme]
        if not changes:
            return result
        condition = expand_dotted_keys(changes | {"evaluation.schemes": [scheme]})
        changed = self._list_trials(apply_changes(scenario, {"conditions": {_UNSCORED: condition}}))
        trial = next(
            trial for trial in changed if trial.scores_name == f"{result.scores_name}.condition1"
        )
        return replace(
            trial, receivers={n: x for n, x in trial.receivers.items() if n in result.receivers}
        )

    def _list_trials(self, scenario: Scenario) -> list[Trial]:
        stages = build_plan(scenario, self.catalogue)
        return [phase for phase in stages if isinstance(phase, Trial) and phase.task == "read"]
