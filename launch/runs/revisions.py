"""Finding the stored work that a changed scenario or edited code no longer describes."""

import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ...nodes.coordinator.planning.stages import Phase, ReceiverSpec, Stage, Trial
from ...nodes.coordinator.results.score_store import StoredScores
from ...shared.roles import BOB
from ...shared.runs.directory import RunDirectory
from ...shared.runs.migrations import get_array_owner
from ...shared.runs.results import LEARNING, RESULTS


@dataclass
class StaleWork:
    """The stored phases and scores that a change has invalidated."""

    phases: dict[str, Phase] = field(default_factory=dict)
    receivers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By score file. With Bob, all of the score file is stale."""
    links: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By score file: the Eves who have been moved or removed."""
    trials: dict[str, Trial] = field(default_factory=dict)
    """One of each of those score files."""

    def list_titles(self) -> list[str]:
        stages: list[Stage] = [*self.phases.values(), *self.trials.values()]
        return [stage.title for stage in stages]

    @property
    def only_attackers(self) -> bool:
        """Whether Alice and Bob's training and scores still hold."""
        phases = all(phase.kind in ("attack", "transfer") for phase in self.phases.values())
        return phases and not any(BOB in names for names in self.receivers.values())


def find_stale_work(
    old: list[Stage], new: list[Stage], redo: Callable[[ReceiverSpec], bool] = lambda _: False
) -> StaleWork:
    """Return the work in `old` that `new` lacks or changes, and that of receivers to `redo`."""
    stale = StaleWork()
    after = {stage.name: stage for stage in new}
    trials = [stage for stage in old if isinstance(stage, Trial)]
    redone = [
        receiver.network.saved
        for t in trials
        for receiver in t.receivers.values()
        if redo(receiver)
    ]
    files = {Path(saved.file).stem for saved in redone if saved}
    for stage in old:
        if isinstance(stage, Phase) and (after.get(stage.name) != stage or stage.name in files):
            stale.phases[stage.name] = stage
    for trial in trials:
        now = after.get(trial.name)
        names = _find_changed_receivers(trial, now if isinstance(now, Trial) else None)
        for name, receiver in trial.receivers.items():
            saved = receiver.network.saved
            if redo(receiver) or (saved and Path(saved.file).stem in stale.phases):
                names.add(name)
        moved = set()
        if isinstance(now, Trial):
            sites = trial.setting.sites
            moved = {eve for eve in trial.eves if now.setting.sites.get(eve) != sites[eve]}
        if names or moved:
            stale.links[trial.scores_name] |= moved
            stale.receivers[trial.scores_name] |= names
            stale.trials.setdefault(trial.scores_name, trial)
    return stale


def _find_changed_receivers(old: Trial, new: Trial | None) -> set[str]:
    def get_shared_inputs(trial: Trial) -> object:
        evaluation = trial.evaluation.model_copy(update={"attacks": None})
        return trial.condition, trial.transmitters, evaluation, replace(trial.setting, sites={})

    def get_receiver_inputs(trial: Trial, name: str) -> object:
        receiver = trial.receivers.get(name)
        return (
            receiver,
            receiver and trial.setting.sites[receiver.role],
            trial.inapplicable.get(name),
        )

    names = {*old.receivers, *old.inapplicable}
    if new is None or get_shared_inputs(old) != get_shared_inputs(new):
        return names
    return {
        name for name in names if get_receiver_inputs(old, name) != get_receiver_inputs(new, name)
    }


def archive_stale_work(run: RunDirectory, stale: StaleWork) -> Path | None:
    """Move stale work into a new directory under `replaced`, which it gives, if there is any."""
    files = [
        *map(run.get_checkpoint_path, stale.phases),
        *map(run.get_scores_path, stale.receivers),
    ]
    if not any(path.exists() for path in files):
        return None
    (run.path / "replaced").mkdir(exist_ok=True)
    directory = Path(
        tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=run.path / "replaced")
    )
    for path in filter(Path.exists, (run.path / "scenario.toml", run.results, run.learning)):
        shutil.copy(path, directory)
    rows = {
        (trial.condition, trial.setting.seed, trial.scheme): stale.receivers[scores_name]
        for scores_name, trial in stale.trials.items()
    }
    for table, path in ((RESULTS, run.results), (LEARNING, run.learning)):
        table = table.add_metrics(run)
        stored = table.read(path)
        kept = [
            row
            for row in stored
            if not {BOB, row["receiver"]}
            & rows.get((row["condition"], row["seed"], row["scheme"]), set())
        ]
        if not kept:
            path.unlink(missing_ok=True)
        elif len(kept) < len(stored):
            table.store_rows(run, path, kept)
    for scores_name, names in stale.receivers.items():
        if (path := run.get_scores_path(scores_name)).exists():
            shutil.copy(path, directory)
            if BOB in names:
                path.unlink()
            else:
                scores = StoredScores(run, stale.trials[scores_name])
                scores.remove_arrays(partial(_is_stale_array, names, stale.links[scores_name]))
                scores.save_arrays()
    for path in filter(Path.exists, map(run.get_checkpoint_path, stale.phases)):
        path.rename(directory / path.name)
    return directory


def _is_stale_array(receivers: set[str], moved_eves: set[str], name: str) -> bool:
    owner, _, measure = name.partition("/")
    if owner in ("link", "talk"):
        return "/" in measure and measure.partition("/")[0] in moved_eves
    return get_array_owner(name) in receivers
