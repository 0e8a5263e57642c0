"""Running a finished scheme on the real nodes, with this process as the coordinator."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from ...nodes.coordinator.cluster.node_pool import NodeFaultError, NodePool
from ...nodes.coordinator.cluster.worker_group import Job, Reports
from ...nodes.coordinator.jobs.conversation import run_key_agreement, sum_conversation
from ...nodes.coordinator.jobs.decoding import DecodedSamples, build_decoding_job
from ...nodes.coordinator.jobs.run_context import RunContext
from ...nodes.coordinator.jobs.transmission import DrawKey, Transmission
from ...nodes.coordinator.planning.plan import list_roles
from ...nodes.coordinator.planning.stages import Trial
from ...nodes.coordinator.results.modes import get_transmission_mode
from ...nodes.modalities.base import Samples
from ...shared.arrays import Array
from ...shared.errors import InputError, RunError
from ...shared.roles import ALICE, COORDINATOR
from ...shared.runs.directory import RunDirectory
from ...shared.scenario.loading import apply_changes
from ...shared.scenario.points import describe_values
from ...shared.wire.bundles import make_local_bundles
from ...shared.wire.messages import Report
from ..processes.managed import LocalProcess
from ..report.highlighting import LEGEND
from ..terminal import print_line
from ..validation.allowlist import PluginAllowlist
from ..validation.plugin_inspector import PluginInspector
from .prompt import SendConfig
from .trained import TrainedRun


def prepare_trial(trained: TrainedRun, choice: SendConfig, allowlist: PluginAllowlist) -> Trial:
    """Return the chosen trial, with only the attacks whose code is allowed to run."""
    trial = trained.get_trial(choice.scheme, choice.changes)
    if (bridge := trial.setting.bridge) and choice.snr_db > bridge.snr_db:
        raise InputError(f"the SNR is above bridge.snr_db, which is {bridge.snr_db:g} dB")
    ready = {
        name: receiver
        for name, receiver in trial.receivers.items()
        if not (attack := receiver.network.design.attack) or allowlist.is_allowed(attack.kind)
    }
    if absent := trial.receivers.keys() - ready:
        print_line(
            f"Left out, since their files were not given with --load: {', '.join(sorted(absent))}"
        )
    trial = replace(trial, receivers=ready)
    allowlist.require_unchanged(trial.iter_plugins())
    return trial


def load_trial(context: RunContext, trial: Trial, choice: SendConfig) -> None:
    context.load_receivers(trial.setting, trial.transmitters, trial.receivers)
    if trial.setting.cipher and trial.setting.cipher.key == "channel":
        run_key_agreement(context.workers, trial.setting, choice.snr_db)
    changes = f" with {describe_values(choice.changes)}" if choice.changes else ""
    legend = "" if trial.setting.is_image else f"; {LEGEND}"
    print_line(f"{trial.scheme} at {choice.snr_db:g} dB{changes}{legend}")


@contextmanager
def start_nodes(run: RunDirectory, allowlist: PluginAllowlist) -> Iterator[RunContext]:
    """Start the nodes, with their logs in a temporary directory so that the run is not written."""
    scenario = run.read_scenario()
    bundles = make_local_bundles(list_roles(scenario))
    with ExitStack() as stack:
        scratch = RunDirectory(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        node_pool = NodePool(bundles.pop(COORDINATOR), list_roles(scenario))
        stack.callback(node_pool.close)
        node_pool.on_metadata = _print_notes
        members = {
            role: LocalProcess(scratch, bundle, allowlist.files) for role, bundle in bundles.items()
        }
        for member in members.values():
            member.start_process()
            stack.callback(member.stop_process)
        for missing in node_pool.wait_for_nodes():
            for role in missing:
                if ended := members[role].poll_exit():
                    raise RunError(f"{role} {ended.cause}")
        try:
            yield RunContext(run, node_pool)
        except NodeFaultError as fault:
            raise RunError(str(fault)) from None


def _print_notes(peer: str, report: Report) -> None:
    for note in report.notes:
        print_line(f"Note: {note}")


def _describe_conversation(reports: Reports, trial: Trial) -> str:
    totals = sum_conversation(reports, trial)
    size = reports[ALICE]["size"][0]
    if totals["key_bits"] < size:
        return (
            f"Alice gave up after {totals['uses']:,.0f} channel uses, with "
            f"{totals['key_bits']:,.0f} of {size:,} bits delivered: the link earns too little "
            "credit."
        )
    return (
        f"{size:,} padded bits in {totals['uses']:,.0f} channel uses; delay "
        f"{totals['delay_uses']:,.0f} uses; credit left {reports[ALICE]['balance'][0]:,} bits."
    )


def send_samples(
    context: RunContext,
    trial: Trial,
    samples: Samples,
    snr_db: float,
    get_draw_key: Callable[[Array, Array], DrawKey],
    turn: int = 0,
) -> list[dict[str, Any]]:
    """Return each receiver's decoding of each frame of `samples`.

    `get_draw_key` maps a batch's rows and frames to its key. That should depend on their content,
    so that each input meets fading and keys of its own. A `turn` above 0 continues the last
    conversation, with its credit.
    """
    dataset = context.get_dataset(trial.setting)
    mode = get_transmission_mode(trial)
    read: list[dict[str, Any]] = [{} for _ in dataset.count_frame_units(samples)[0]]

    def record_answers(rows: Array, texts: DecodedSamples, reports: Reports) -> None:
        for name, answers in texts.items():
            for row, answer in zip(rows, answers, strict=True):
                read[row][name] = answer
        if trial.setting.system.interactive:
            print_line(_describe_conversation(reports, trial))

    def build_job(rows: Array, tokens: Array) -> Job:
        batch = Transmission(
            trial.setting,
            get_draw_key(rows, tokens),
            tokens,
            np.full(len(rows), snr_db),
            turn=None if mode.first_turn is None else turn,
        )
        return build_decoding_job(
            batch, trial.receivers, dataset, partial(record_answers, rows), trial.evaluation.search
        )

    buckets = dataset.build_frames(samples)
    context.workers.run_jobs(starmap(build_job, mode.group_frames(buckets)))
    return read


def open_trial(
    run: RunDirectory, choice: SendConfig, load: list[Path]
) -> tuple[TrainedRun, PluginAllowlist, Trial]:
    """Return the run's finished trials, the files that may be loaded, and the chosen trial."""
    trained = TrainedRun(run)
    allowlist = PluginAllowlist(load)
    inspector = PluginInspector(allowlist, trained.catalogue.recorded)
    if "channel.fading" in choice.changes:
        inspector.inspect_channel(apply_changes(trained.scenario, choice.changes).channel)
        trained.catalogue = inspector.catalogue
    return trained, allowlist, prepare_trial(trained, choice, allowlist)
