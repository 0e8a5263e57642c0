"""Leakage: how many bits of each sentence an attacker learns from the signal.

The *estimate* is the language model's cross-entropy less the attack's. The *lower bound* is
contrastive (InfoNCE; Poole et al., 2019): how well it finds the sample among others of its length.
"""

import math
from functools import cached_property

import numpy as np

from ....shared.arrays import Array
from ....shared.draws import create_generator
from ....shared.runs.results import Row, build_interval_columns
from ....shared.statistics.intervals import compute_mean_interval
from ....shared.wire.messages import Measure
from ..cluster.worker_group import Job, Reports
from ..jobs.transmission import Transmission, group_by_role
from ..planning.stages import ReceiverSpec, Trial
from ..results.bounds import compute_leak_bound
from ..results.score_store import Cells
from .base import Receivers, Record, Task

_POOL = 256
_UNIFORM_WEIGHT = 1e-3  # Limits the effect of one confident, wrong answer on the bound.


class Leakage(Task):
    """The task of measuring the information that an attack gains."""

    def get_column(self, name: str) -> str:
        return "bound_says_nothing"

    @classmethod
    def get_array_name(cls, trial: Trial, receiver: ReceiverSpec) -> str:
        return "nats" if "loss" in receiver.methods else "contrast_nats"

    def build_job(
        self, batch: Transmission, cells: Cells, receivers: Receivers, record: Record
    ) -> Job:
        pool, truth = self._draw_pool(batch)
        orders = {
            role: Measure(
                batch_context=batch.build_batch_context(role, networks),
                sentences=pool,
                tokens=batch.tokens,
                methods={name: list(receivers[name].methods) for name in networks},
            )
            for role, networks in group_by_role(receivers).items()
        }

        def score_reports(reports: Reports) -> None:
            prior_nats = self._no_signal_nats
            marks = {} if prior_nats is None else {"link/model_nats": prior_nats[cells[1]]}
            for name, receiver in receivers.items():
                if "loss" in receiver.methods:
                    marks[f"{name}/nats"] = reports[receiver.role][f"{name}/loss"]
                if "score" in receiver.methods:
                    scores = reports[receiver.role][f"{name}/score"].astype(float)
                    odds = np.exp(scores - scores.max(1, keepdims=True))
                    belief = odds[np.arange(len(odds)), np.resize(truth, len(odds))] / odds.sum(1)
                    marks[f"{name}/contrast_nats"] = np.log(
                        (1 - _UNIFORM_WEIGHT) * len(pool) * belief + _UNIFORM_WEIGHT
                    )
            record(cells, marks, reports)

        return score_reports, [batch.build_commands(orders) | orders]

    def _draw_pool(self, batch: Transmission) -> tuple[Array, Array]:
        """Return the batch mixed with held-out samples, and each batch sample's index."""
        rng = create_generator(self.trial.setting.seed, "pool", *batch.key)
        held_out = self.dataset.held_out_frames[batch.tokens.shape[1]]
        frames = np.concatenate([batch.tokens, held_out[rng.permutation(len(held_out))[:_POOL]]])
        # Sorted, so that the order says nothing. As bytes, large frames sort quickly.
        records = (
            frames.astype(frames.dtype.newbyteorder(">"))
            .reshape(len(frames), -1)
            .view(f"V{frames[0].nbytes}")
        )
        _, first_rows, index = np.unique(records[:, 0], return_index=True, return_inverse=True)
        return frames[first_rows], index[: len(batch.tokens)]

    @cached_property
    def _no_signal_nats(self) -> Array | None:
        """[samples] the cross-entropy of the dataset's prior, if it has one."""
        return self.dataset.compute_prior_nats(self.store.sentences)

    def summarise_scores(self, name: str, snr_index: int) -> Row:
        store = self.store
        receiver = self.trial.receivers[name]
        bit = math.log(2)
        bound = compute_leak_bound(self.trial, store, receiver.role, snr_index)
        row: Row = {"bound_says_nothing": bound is None}
        if (prior_nats := self._no_signal_nats) is not None:
            row["no_signal_bits"] = compute_mean_interval(prior_nats / bit, store.words).value
            row["bound_says_nothing"] = bound is None or bound.value >= row["no_signal_bits"]
        if "score" in receiver.methods:
            lower = compute_mean_interval(
                store[f"{name}/contrast_nats"][snr_index] / bit, store.words
            )
            row |= build_interval_columns("leak_lower_bits", lower)
        if "loss" in receiver.methods and prior_nats is not None:
            attack_nats = store[f"{name}/nats"][snr_index]
            estimate = compute_mean_interval((prior_nats - attack_nats) / bit, store.words)
            row |= build_interval_columns("leak_bits", estimate)
            row["attacker_bits"] = compute_mean_interval(attack_nats / bit, store.words).value
            minimum = row.get("leak_lower_bits_low", -math.inf)
            exceeds_bound = bound is not None and estimate.low > bound.high
            row["estimate_out_of_bounds"] = exceeds_bound or estimate.high < minimum
        return row
