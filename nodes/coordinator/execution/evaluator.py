"""Running a trial: held-out sentences go over the air at each SNR, and a task marks the answers."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, takewhile

import numpy as np

from ....shared.arrays import Arrays
from ....shared.draws import derive_seed
from ....shared.roles import ALICE, BLIND, BOB, CHANNEL
from ....shared.runs.directory import RunDirectory
from ....shared.runs.results import Row
from ....shared.wire.messages import MeasureSizes
from ...modalities.base import Bucket
from ..cluster.worker_group import Commands, Job, Reports
from ..jobs.conversation import run_key_agreement
from ..jobs.run_context import RunContext
from ..jobs.transmission import Transmission
from ..planning.stages import ReceiverSpec, Trial
from ..results.known_leak import is_game_redundant
from ..results.link_checks import has_variable_size, require_same_link
from ..results.link_columns import compute_cost_columns, compute_secrecy_columns, describe_masking
from ..results.modes import ConversationMode, get_transmission_mode
from ..results.score_store import Cells, ScoreStore, StoredScores
from ..tasks import TASKS
from .progress import Progress
from .recording import Recorder

_REFERENCE_FRAMES = 8  # Training frames of each length whose sizes are measured too.


def find_unscored_receivers(run: RunDirectory, trial: Trial) -> dict[str, ReceiverSpec]:
    """Return the receivers whose answers the trial's score file lacks, in whole or in part.

    Bob is among them if an Eve's link has yet to be measured.
    """
    stored = StoredScores(run, trial)
    if is_game_redundant(trial, stored):
        return {}
    return {
        name: receiver
        for name, receiver in trial.receivers.items()
        if not all(map(stored.is_complete, _list_required_arrays(trial, stored, name)))
    }


def _list_required_arrays(trial: Trial, stored: StoredScores, receiver_name: str) -> list[str]:
    names = [
        f"{receiver_name}/{TASKS[trial.task].get_array_name(trial, trial.receivers[receiver_name])}"
    ]
    if receiver_name == BOB and stored.is_verified:
        names += [get_transmission_mode(trial).get_link_array_name(eve) for eve in trial.eves]
    return names


class Evaluator:
    """The executor of one trial."""

    def __init__(self, context: RunContext, trial: Trial) -> None:
        self.context = context
        self.trial = trial
        config = trial.evaluation
        self.dataset = context.get_dataset(trial.setting)
        sentences = self.dataset.held_out[config.split][: config.sentences or None]
        self.store = ScoreStore(context.run, trial, sentences, self.dataset)
        self._mode = get_transmission_mode(trial)
        self.task = TASKS[trial.task](context, trial, self.store)

    def run(self) -> None:
        """Measure what the score file lacks, and write the rows that the results lack."""
        self.context.record_notes(self.trial.notes)
        if missing := find_unscored_receivers(self.context.run, self.trial):
            self._score_receivers(missing)
        self.context.record_notes(describe_masking(self.store, self.trial.scheme))
        fresh = [*missing, *([BLIND] if BOB in missing else [])]
        self.context.results.add_rows(list(self._iter_rows(fresh)))
        self.task.finish_trial()

    def _score_receivers(self, missing: dict[str, ReceiverSpec]) -> None:
        trial = self.trial
        context = self.context
        # S-BLEU needs Bob's answers beside each Eve's.
        receivers = {
            n: receiver for n, receiver in trial.receivers.items() if n in missing or n == BOB
        }
        required = [_list_required_arrays(trial, self.store, name) for name in missing]
        is_missing = np.any(list(map(self.store.find_missing_frames, chain(*required))), axis=0)
        buckets = self.dataset.build_frames(self.store.sentences)
        for length, bucket in buckets.items():
            self.store["link/tokens"][:, bucket.rows] = length
        if trial.has_custom_frames and "link/solo_symbols" not in self.store:
            self._measure_frame_sizes(buckets)
        recorded = trial.evaluation.record_frames if BOB in missing else 0
        self._recorder = Recorder(context, trial, self.store, recorded)
        create_batch = partial(
            Transmission,
            trial.setting,
            measures_all_links=True,
            size_varies=has_variable_size(self.store),
        )
        batches = (
            (self._recorder.mark_frames(batch, cells), cells)
            for batch, cells in self._mode.iter_batches(create_batch, buckets, self.store)
        )
        left = [(b, cells) for b, cells in batches if b.recorded_rows or is_missing[cells].any()]
        self._done = is_missing.size - sum(len(batch.snr_db) for batch, _ in left)
        self._progress = Progress(context, trial, self._done, is_missing.size)
        context.load_receivers(trial.setting, trial.transmitters, receivers)
        if trial.setting.cipher and trial.setting.cipher.key == "channel":
            rows = np.arange(len(self.store.sample_indices))
            for snr_index, snr_db in enumerate(trial.evaluation.snr_db):
                reports = run_key_agreement(context.workers, trial.setting, snr_db)
                arrays = ConversationMode(trial).collect_link_arrays(reports, len(rows))
                self._record_links((np.full(len(rows), snr_index), rows), arrays)
        jobs = (self._build_job(turn, *item, receivers) for turn, item in enumerate(left))
        context.workers.run_jobs(takewhile(lambda _: not context.stopping, jobs))
        self._recorder.save_recordings()
        self._save_scores()
        self._progress.finish_stage()

    def _measure_frame_sizes(self, buckets: dict[int, Bucket]) -> None:
        """Record the size of each sentence's frame, and whether its length determines that."""
        self.context.load_receivers(self.trial.setting, self.trial.transmitters, {})
        for length, bucket in buckets.items():
            references = self.dataset.training.get(length, bucket.tokens)[:_REFERENCE_FRAMES]
            command = MeasureSizes(
                tokens=np.concatenate([bucket.tokens, references]),
                seed=derive_seed(self.trial.setting.seed, "frame sizes", length),
            )
            sizes = self.context.workers.run_job({ALICE: command})[ALICE]["symbol_counts"]
            self.store["link/solo_symbols"][:, bucket.rows] = sizes[: len(bucket.rows)]
            self.store["link/size_varies"][:, bucket.rows] = np.ptp(sizes) > 0

    def _build_job(
        self, turn: int, batch: Transmission, cells: Cells, receivers: dict[str, ReceiverSpec]
    ) -> Job:
        """Return the job for `batch`. Chains take turns, unless they share a flowgraph."""
        turn = 0 if self.trial.setting.bridge else turn
        handle, commands = self.task.build_job(
            batch, cells, receivers, partial(self._record_batch, batch, cells)
        )
        others: list[Commands] = [{}] * (turn % self.context.workers.chains)
        return handle, [*others, *commands]

    def _record_batch(
        self,
        batch: Transmission,
        cells: Cells,
        marked_cells: Cells,
        marks: Arrays,
        reports: Reports,
    ) -> None:
        self._recorder.extract_samples(batch, cells, reports[CHANNEL])
        self._record_links(cells, self._mode.collect_link_arrays(reports, len(cells[0])))
        for name, values in marks.items():
            self.store.fill_cells(name, marked_cells, values)
        self._done += len(batch.snr_db)
        if self._progress.record_batch(self._done, len(batch.snr_db), batch.tokens.shape[1]):
            self.task.show_progress()
        if self.context.is_checkpoint_due():
            self._save_scores()

    def _record_links(self, cells: Cells, arrays: Arrays) -> None:
        for name, values in arrays.items():
            if self.store.is_verified:
                require_same_link(self.trial, name, self.store[name][cells], values)
            self.store.fill_cells(name, cells, values)

    def _save_scores(self) -> None:
        self.store.save_arrays()
        self.context.emit("saved", stage=self.trial.name)

    def _iter_rows(self, fresh: list[str]) -> Iterator[Row]:
        """Yield the rows that the table lacks, and those of the receivers in `fresh`."""
        trial = self.trial
        table = self.context.results
        for name in self.task.list_receivers():
            eve = None if name == BOB else trial.receivers.get(name)
            for snr_index, snr_db in enumerate(trial.evaluation.snr_db):
                row: Row = trial.build_row_key(name, snr_db)
                columns = (self.task.get_column(name), "not_applicable")
                if name in fresh or not any(table.has_cell(row, column) for column in columns):
                    row |= compute_cost_columns(
                        trial.setting, self.store, snr_index
                    ) | self.task.summarise_scores(name, snr_index)
                    if trial.task == "read":
                        row |= self._derive_columns(name, snr_index, row)
                    yield row | (
                        compute_secrecy_columns(trial, self.store, eve, snr_index) if eve else {}
                    )
        for name, reason in trial.inapplicable.items():
            for snr_db in trial.evaluation.snr_db:
                if not table.has_cell(row := trial.build_row_key(name, snr_db), "not_applicable"):
                    yield row | {"not_applicable": reason}

    def _derive_columns(self, name: str, snr_index: int, row: Row) -> Row:
        metrics = self.trial.setting.modality.metrics
        scores = {metric.name: self.store[f"{name}/{metric.name}"][snr_index] for metric in metrics}
        return self.dataset.derive_columns(self.store.sentences, scores, row)
