"""Starting and continuing runs: what the commands that train or score have in common."""

import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...nodes.coordinator.execution.evaluator import find_unscored_receivers
from ...nodes.coordinator.execution.trainer import read_completed_steps
from ...nodes.coordinator.planning.catalogue import Catalogue
from ...nodes.coordinator.planning.plan import build_plan
from ...nodes.coordinator.planning.stages import Phase, ReceiverSpec, Stage
from ...nodes.coordinator.verdict.decision import TRAINING_FACTOR, compute_verdicts, store_verdicts
from ...nodes.modalities.text.data.corpus import Corpus, read_summary
from ...shared.errors import InputError, RunError
from ...shared.roles import BOB, COORDINATOR
from ...shared.runs.directory import FORMAT, RunDirectory
from ...shared.runs.events import Event
from ...shared.runs.migrations import read_migrated_scenario
from ...shared.runs.storage import write_atomically
from ...shared.scenario.built_in import TEXT
from ...shared.scenario.config import CorpusConfig
from ...shared.scenario.loading import apply_changes
from ...shared.scenario.points import list_data_configs
from ...shared.scenario.schema import Scenario
from ...shared.wire.sockets import format_peer_name
from ..cluster.placement import Placement
from ..cluster.ssh import RemoteProcess
from ..dashboard.live import open_view
from ..processes.managed import LocalProcess, ManagedProcess, start_fork_server
from ..processes.supervisor import Supervisor
from ..terminal import print_line
from ..validation.allowlist import PluginAllowlist
from ..validation.feasibility import choose_chain_count, require_feasible
from ..validation.ineffective_settings import list_ineffective_settings
from ..validation.plugin_inspector import PluginInspector
from .amendments import plan_longer_attacks
from .datasets import describe_modality, prepare_dataset
from .repairs import repair_run
from .revisions import StaleWork, archive_stale_work, find_stale_work


@dataclass(frozen=True)
class RunOptions:
    """How to carry out a run, as opposed to what it is."""

    placement: Placement = field(default_factory=Placement)
    load: list[Path] = field(default_factory=list)
    plain: bool = False


@dataclass(frozen=True)
class Amendment:
    """A change to a stored run's scenario."""

    apply: Callable[[Scenario], Scenario] = lambda scenario: scenario
    may_replace: bool = False
    """It may undo attackers' work."""
    redo: Callable[[ReceiverSpec], bool] = lambda _: False
    """Picks attackers to run again even if nothing about them has changed."""


def create_run(
    scenario: Scenario, out: Path, options: RunOptions, tell: Callable[[str], None]
) -> RunDirectory:
    """Check all that can be checked, prepares the corpora and makes the directory."""
    RunDirectory.require_unused(out)
    options.placement.build_bundles(scenario)  # Refuses a cluster that cannot run it.
    require_feasible(stages := build_plan(scenario), options.placement.is_local)
    start_fork_server(stages)
    inspector = PluginInspector(PluginAllowlist(options.load))
    prepared = {}
    inspector.inspect_classes(scenario)
    for config in list_data_configs(scenario):
        name, unit = ("corpus", "sentences") if scenario.modality == TEXT else ("images", "images")
        tell(f"Preparing the {name}: {config.source}")
        prepared[config] = prepare_dataset(config)
        summary = read_summary(prepared[config])
        tell(f"{summary['training']:,} {unit} to train on, {summary['test']:,} to test")
        for line in summary["skipped"]:
            tell(line)
    if modality := describe_modality(scenario, list(prepared.values())):
        inspector.catalogue.recorded[scenario.modality] = modality
    inspector.inspect_systems(scenario, prepared.__getitem__)
    stages = build_plan(scenario, inspector.catalogue)
    for config, directory in prepared.items():
        if isinstance(config, CorpusConfig):
            require_feasible(
                stages, options.placement.is_local, (config, Corpus(directory, config))
            )
    run = RunDirectory.create_new(
        out, scenario, list(prepared.values()), inspector.catalogue.recorded, inspector.imported
    )
    with run.update_record() as record:
        record.notes = list(dict.fromkeys(inspector.notes))
    return run


def resume_run(
    run: RunDirectory,
    options: RunOptions,
    amendment: Amendment | None = None,
    rescore: bool = False,
) -> None:
    """Do whatever the run's scenario, once amended, asks for and its directory lacks."""
    with run.acquire_lock():
        old = read_migrated_scenario(run)
        allowlist = PluginAllowlist(options.load)
        scenario = _apply_amendment(
            run, old, amendment or Amendment(), allowlist, options.placement, rescore
        )
        for note in (*list_ineffective_settings(scenario), *run.read_record().notes):
            print_line(note)
        work = run.list_saved_files()
        try:
            execute_run(run, scenario, options.placement, allowlist, open_view(run, options.plain))
            _extend_training(run, scenario, allowlist, options)
        except KeyboardInterrupt:
            print_line(f"Stopped. To go on: deepssc resume {shlex.quote(str(run.path))}")
            raise
        except RunError, InputError:
            # Left in, an addition that cannot run would fail every later command too.
            if amendment and not amendment.may_replace and run.list_saved_files() == work:
                run.write_scenario(old)
                store_verdicts(run, compute_verdicts(run))
            raise
        from ..report.page import write_report  # Slow to import.

        write_report([run], run.path)


def _extend_training(
    run: RunDirectory, scenario: Scenario, allowlist: PluginAllowlist, options: RunOptions
) -> None:
    """Add a longer version of each attack that could change a status by training on, and run it."""
    changes = plan_longer_attacks(scenario, compute_verdicts(run))
    if not changes:
        return
    amendment = Amendment(lambda old: apply_changes(old, changes), may_replace=True)
    try:
        extended = _apply_amendment(
            run, scenario, amendment, allowlist, options.placement, rescore=False
        )
    except InputError as error:  # The verdict then names the command that trains it.
        print_line(f"An attack that was still improving cannot be trained further: {error}")
        return
    print_line(
        f"An attack was still improving, so it runs again with {TRAINING_FACTOR} times the steps."
    )
    execute_run(run, extended, options.placement, allowlist, open_view(run, options.plain))


def execute_run(
    run: RunDirectory,
    scenario: Scenario,
    placement: Placement,
    allowlist: PluginAllowlist,
    viewer: AbstractContextManager[Callable[[list[Event]], None]],
) -> None:
    stages = build_plan(scenario, Catalogue(run.read_record().traits))
    bundles, remotes = placement.build_bundles(scenario, choose_chain_count(run, scenario, stages))
    members: dict[str, ManagedProcess] = {
        format_peer_name(role, chain): RemoteProcess(run, bundle, remotes[role])
        if role in remotes
        else LocalProcess(run, bundle, allowlist.files, chain)
        for role, bundle in bundles.items()
        for chain in range(1 if role == COORDINATOR else bundle.chains)
    }
    with viewer as show:
        Supervisor(run, members, scenario.recovery.restarts).run_processes(show)


def _apply_amendment(
    run: RunDirectory,
    old: Scenario,
    amendment: Amendment,
    allowlist: PluginAllowlist,
    placement: Placement,
    rescore: bool,
) -> Scenario:
    """Store the amended scenario and the plug-ins' capabilities, and archive stale work."""
    scenario = amendment.apply(old)
    recorded = run.read_record().traits
    placement.build_bundles(scenario)
    start_fork_server(build_plan(scenario, Catalogue(recorded)))
    repair_run(run, old)
    inspector = PluginInspector(allowlist, recorded, run.imported)
    inspector.inspect_classes(scenario)
    inspector.inspect_systems(
        old, lambda config: run.get_corpus_path(list_data_configs(old).index(config))
    )
    stages = build_plan(scenario, inspector.catalogue)
    # A run of format 1 has no record of its code, which is then taken to be unchanged.
    before = build_plan(old, Catalogue(inspector.catalogue.recorded | recorded))
    if scenario != old:
        require_feasible(stages, placement.is_local)
        undone = find_stale_work(build_plan(old, inspector.catalogue), stages)
        if undone.list_titles() and not (amendment.may_replace and undone.only_attackers):
            hint = "add --replace, " if undone.only_attackers else ""
            raise InputError(
                f"that would change work that the run has already done "
                f"({undone.list_titles()[0]}); "
                f"{hint}give the attack or the Eve a new name, or start a new run"
            )
    stale = find_stale_work(before, stages, amendment.redo)
    pending = _iter_pending_stages(run, stages, stale, rescore)
    allowlist.require_allowed(plugin for stage in pending for plugin in stage.iter_plugins())
    run.verdict.unlink(missing_ok=True)  # It would outlive its evidence if the run were cut short.
    if directory := archive_stale_work(run, stale):
        print_line(f"The work that this replaces is kept in {directory}")
    if rescore:
        shutil.rmtree(run.scores, ignore_errors=True)
    for name, data in inspector.imported.items():
        write_atomically(run.imported / name, data)
    if scenario != run.read_scenario():
        run.write_scenario(scenario)
    with run.update_record() as record:
        record.format = FORMAT
        record.traits = inspector.catalogue.recorded
    return scenario


def _iter_pending_stages(
    run: RunDirectory, stages: list[Stage], stale: StaleWork, rescore: bool
) -> Iterator[Stage]:
    """Yield the stages that will run, with only the receivers that will."""
    for stage in stages:
        if isinstance(stage, Phase):
            if stage.name in stale.phases or read_completed_steps(run, stage) < stage.steps:
                yield stage
        elif rescore or BOB in (names := stale.receivers.get(stage.scores_name, set())):
            yield stage
        elif missing := {*find_unscored_receivers(run, stage), *names} & stage.receivers.keys():
            yield replace(stage, receivers={name: stage.receivers[name] for name in missing})
