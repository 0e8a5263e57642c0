"""Attribute inference: each receiver names the classes of the sample that was sent."""

from functools import cached_property

import numpy as np

from ....shared.arrays import Array
from ....shared.errors import RunError
from ....shared.roles import BLIND
from ....shared.runs.results import Row, build_interval_columns
from ....shared.statistics.balanced_accuracy import compute_balanced_accuracy
from ....shared.wire.messages import Classify
from ..cluster.worker_group import Job, Reports
from ..jobs.transmission import Transmission, group_by_role
from ..planning.stages import ReceiverSpec, Trial
from ..results.score_store import Cells
from .base import Receivers, Record, Task

TRUTH = "truth"
"""The owner of the stored labels, and of the `strata` of samples with equal public information."""


def list_inferred_attributes(trial: Trial, receiver: ReceiverSpec) -> list[str]:
    """Return the attributes that `receiver` names: a decoder has only its system's goal."""
    code = receiver.network.design.attack
    if trial.goal and (code is None or code.kind == "decoder"):
        return [trial.goal]
    return list(trial.setting.modality.attributes)


class InferAttributes(Task):
    """The task of classifying the sent sample. A sample's frames add their log-probabilities."""

    @classmethod
    def get_array_name(cls, trial: Trial, receiver: ReceiverSpec) -> str:
        return f"{list_inferred_attributes(trial, receiver)[0]}_class"

    def get_column(self, name: str) -> str:
        receiver = self.trial.receivers.get(name)
        attributes = (
            list_inferred_attributes(self.trial, receiver) if receiver else self._attributes
        )
        return f"{attributes[0]}_accuracy"

    def build_job(
        self, batch: Transmission, cells: Cells, receivers: Receivers, record: Record
    ) -> Job:
        orders = {
            role: Classify(batch_context=batch.build_batch_context(role, networks))
            for role, networks in group_by_role(receivers).items()
        }

        def score_reports(reports: Reports) -> None:
            answers = {}
            for name, receiver in receivers.items():
                for attribute in list_inferred_attributes(self.trial, receiver):
                    values = reports[receiver.role].get(
                        f"{name}/{self._attributes.index(attribute)}"
                    )
                    if values is None:
                        raise RunError(f"{name} must give logits for the attribute {attribute}")
                    answers[f"{name}/{attribute}_class"] = values
            sample_cells, _, completed = self._assembler.add_frames(cells, answers)
            marks = {
                name: np.array([np.sum(frames, 0).argmax() for frames in samples])
                for name, samples in completed.items()
            }
            rows = sample_cells[1]
            marks |= {
                f"{TRUTH}/{name}_class": self._labels[rows, i]
                for i, name in enumerate(self._attributes)
            }
            frame_counts = np.bincount(self.store.sample_indices)[rows]
            marks[f"{TRUTH}/strata"] = batch.tokens.shape[1] * frame_counts
            record(sample_cells, marks, reports)

        return score_reports, [batch.build_commands(orders) | orders]

    def list_receivers(self) -> list[str]:
        return [*self.trial.receivers, BLIND]

    def summarise_scores(self, name: str, snr_index: int) -> Row:
        row: Row = {}
        for attribute, labels in zip(self._attributes, self._labels.T, strict=True):
            if name == BLIND:  # Naming the majority class gets one class right.
                row[f"{attribute}_accuracy"] = 1 / max(len(np.unique(labels[labels >= 0])), 1)
            elif (array_name := f"{name}/{attribute}_class") in self.store:
                accuracy = compute_balanced_accuracy(labels, self.store[array_name][snr_index])
                row |= build_interval_columns(f"{attribute}_accuracy", accuracy)
        return row

    @cached_property
    def _attributes(self) -> list[str]:
        return list(self.trial.setting.modality.attributes)

    @cached_property
    def _labels(self) -> Array:
        return self.dataset.get_labels(self.store.sentences)
