"""Reconstruction: each receiver decodes the sample, and the dataset scores the answer."""

import time
from functools import cached_property

import numpy as np

from ....shared import plugins
from ....shared.arrays import Array, Arrays
from ....shared.errors import RunError
from ....shared.roles import ALICE, BLIND, BOB
from ....shared.runs.results import Row, build_interval_columns
from ....shared.runs.storage import load_arrays, load_pictures, save_arrays
from ....shared.statistics.intervals import (
    compute_mean_interval,
    compute_metric_interval,
    compute_share_interval,
)
from ...modalities.base import ScoredBatch
from ..cluster.worker_group import Job, Reports
from ..jobs.decoding import DecodedSamples, build_decoding_job
from ..jobs.transmission import Transmission
from ..planning.stages import ReceiverSpec, Trial
from ..results.score_store import DECOY, Cells
from .base import Receivers, Record, Task

_SAMPLE_S = 1.0
_PICTURES = 4


class Reconstruct(Task):
    """The task of decoding the sent sample."""

    _next_sample = 0.0

    @classmethod
    def get_array_name(cls, trial: Trial, receiver: ReceiverSpec) -> str:
        return trial.setting.metric.name

    def build_job(
        self, batch: Transmission, cells: Cells, receivers: Receivers, record: Record
    ) -> Job:
        def score_answers(read: DecodedSamples, reports: Reports) -> None:
            sample_cells, last_frames, completed = self._assembler.add_frames(cells, read)
            rows = sample_cells[1]
            if not len(rows):
                record(sample_cells, {}, reports)
                return
            scored = ScoredBatch(
                self.store.sentences, rows, np.full(len(rows), batch.tokens.shape[1])
            )
            answers: DecodedSamples = {
                name: list(map(self.dataset.join_frames, scored.sent, frames, strict=True))
                for name, frames in completed.items()
            }
            if time.monotonic() >= self._next_sample:
                self._next_sample = time.monotonic() + _SAMPLE_S
                self.context.show_sample(
                    reports,
                    sent=self.dataset.format_sample(scored.sent[-1]),
                    read={
                        name: self.dataset.format_sample(texts[-1])
                        for name, texts in answers.items()
                    },
                    snr_db=batch.snr_db[-1],
                    scheme=self.trial.scheme,
                    condition=self.trial.condition,
                )
            self._save_pictures(sample_cells, answers)
            self._score_decoys(sample_cells[0], scored, answers)
            diagnostics = {
                name: values
                for owner, receiver in receivers.items()
                for name, values in reports[receiver.role].items()
                if name.startswith(f"{owner}/key_")
            }
            if self.trial.setting.system.key_source == "csi":
                alice_bits = batch.draw_key(ALICE) < 0.5
                for name, receiver in receivers.items():
                    bits = batch.draw_key(receiver.role, receiver.network.knows_key) < 0.5
                    diagnostics[f"{name}/key_disagreement"] = (bits != alice_bits).mean(1)
            marks = {name: values[last_frames] for name, values in diagnostics.items()}
            record(sample_cells, marks | self._compute_scores(scored, answers), reports)

        search = self.trial.evaluation.search
        return build_decoding_job(batch, receivers, self.dataset, score_answers, search)

    def _save_pictures(self, cells: Cells, answers: DecodedSamples) -> None:
        """Store the first samples as each receiver decoded them at the headline SNR."""
        evaluation = self.trial.evaluation
        is_shown = (cells[0] == evaluation.snr_db.index(evaluation.headline_db)) & (
            cells[1] < _PICTURES
        )
        pictures = {}
        for index in np.flatnonzero(is_shown).tolist():
            row = cells[1][index]
            samples = {name: values[index] for name, values in answers.items()} | {
                "~sent": self.store.sentences[row]
            }
            for name, sample in samples.items():
                if (picture := self.dataset.build_picture(sample)) is not None:
                    pictures[f"{name}/{row}"] = picture
        if pictures:
            path = self.context.run.get_pictures_path(self.trial.scores_name)
            save_arrays(path, load_pictures(path) | pictures)

    def _score_decoys(
        self, snr_indices: Array, batch: ScoredBatch, answers: DecodedSamples
    ) -> None:
        for name, samples in answers.items():
            if name != BOB and (decoys := self.dataset.get_decoy_answers(batch, samples)):
                rows, fitted = decoys
                scores = self.dataset.compute_scores([batch.samples[row] for row in rows], fitted)
                for metric, values in scores.items():
                    self.store.fill_cells(f"{name}/{DECOY}{metric}", (snr_indices, rows), values)

    def _compute_scores(self, batch: ScoredBatch, read: DecodedSamples) -> Arrays:
        rows = batch.rows
        with plugins.wrap_plugin_errors([self.trial.setting.modality_kind]):
            scores = self.dataset.score_receivers(batch, read, self.trial.evaluation)
        for name, measures in scores.items():
            for metric in self.trial.setting.modality.metrics:
                values = np.asarray(measures.get(metric.name, np.nan))
                if values.shape != rows.shape or not np.isfinite(values).all():
                    raise RunError(
                        f"compute_scores() must give {metric.name} as {len(rows)} finite values"
                    )
            if name in self._training_gains:
                measures["training_gain"] = np.full(len(rows), self._training_gains[name])
        return {
            f"{name}/{metric}": values
            for name, measures in scores.items()
            for metric, values in measures.items()
        }

    def list_receivers(self) -> list[str]:
        return [*self.trial.receivers, BLIND]

    def summarise_scores(self, name: str, snr_index: int) -> Row:
        store = self.store
        row: Row = {}
        for metric in self.trial.setting.modality.metrics:
            scores = store[f"{name}/{metric.name}"][snr_index]
            row |= build_interval_columns(metric.name, compute_metric_interval(metric, scores))
            if metric.complete_threshold is not None:
                row["read_share"] = float(metric.is_complete(scores).mean())
        for column in ("sbleu1", "sbleu3"):
            if f"{name}/{column}" in store:
                row |= build_interval_columns(
                    column, compute_share_interval(store[f"{name}/{column}"][snr_index])
                )
        if f"{name}/similarity" in store:
            row |= build_interval_columns(
                "similarity", compute_mean_interval(store[f"{name}/similarity"][snr_index])
            )
            row["similarity_floor"] = float(store[f"{name}/similarity_floor"][snr_index].mean())
        if store.is_complete(f"{name}/uninformed_bleu1"):
            row["uninformed_bleu1"] = float(store[f"{name}/uninformed_bleu1"][snr_index].mean())
        if f"{name}/key_disagreement" in store:
            row["key_disagreement"] = float(store[f"{name}/key_disagreement"][snr_index].mean())
        if name in self._training_gains:
            row["still_improving"] = self._training_gains[name] > 0
        return row

    @cached_property
    def _training_gains(self) -> dict[str, float]:
        """Each learner's gain over the second half of training, or 0 if it is noise."""
        gains = {}
        for name, curve in self._curves.items():
            if curve:
                change = curve[-1][1] - curve[(len(curve) - 1) // 2][1]
                gain = compute_mean_interval(self.trial.setting.metric.sign * change)
                gains[name] = gain.value if gain.low > 0 else 0.0
        return gains

    def show_progress(self) -> None:
        metric = self.trial.setting.metric
        so_far = {
            name: [
                (snr_db, round(float(np.nanmean(scores)), 3))
                for snr_db, scores in sorted(
                    zip(
                        self.trial.evaluation.snr_db,
                        self.store[f"{name}/{metric.name}"],
                        strict=True,
                    )
                )
                if not np.isnan(scores).all()
            ]
            for name in self.list_receivers()
        }
        self.context.emit("scores", scheme=self.trial.scheme, label=metric.label, bleu1=so_far)

    def finish_trial(self) -> None:
        """Write each trained attack's score by training step, unless this is a named condition."""
        if self.trial.is_named_condition:
            return
        metric = self.trial.setting.metric
        rows = [
            self.trial.build_row_key(name, self.trial.evaluation.headline_db)
            | {"steps": steps, "sentences": len(scores)}
            | build_interval_columns(metric.name, compute_metric_interval(metric, scores))
            for name, curve in self._curves.items()
            for steps, scores in curve
        ]
        table = self.context.learning
        table.add_rows([row for row in rows if not table.has_cell(row, metric.name)])

    @cached_property
    def _curves(self) -> dict[str, list[tuple[int, Array]]]:
        curves = {}
        for name, receiver in self.trial.receivers.items():
            if receiver.learned_in:
                points = load_arrays(self.context.run.path / receiver.learned_in, "curve/")
                curves[name] = [(int(steps), points[steps]) for steps in sorted(points, key=int)]
        return curves
