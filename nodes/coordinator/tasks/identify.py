"""Confirming a guess: each attacker picks the sentence that was sent from among K."""

import numpy as np

from ....shared.arrays import Array
from ....shared.draws import create_generator
from ....shared.runs.results import Row, build_interval_columns
from ....shared.statistics.intervals import compute_share_interval
from ....shared.wire.messages import Pick
from ..cluster.worker_group import Job, Reports
from ..jobs.transmission import Transmission, group_by_role
from ..planning.stages import ReceiverSpec, Trial
from ..results.score_store import Cells
from .base import Receivers, Record, Task


class Identify(Task):
    """The task of picking the sent sample among candidates."""

    @classmethod
    def get_array_name(cls, trial: Trial, receiver: ReceiverSpec) -> str:
        return "accuracy"

    def build_job(
        self, batch: Transmission, cells: Cells, receivers: Receivers, record: Record
    ) -> Job:
        repeats = len(batch.snr_db) // len(batch.tokens)
        challenges = {
            name: self._draw_candidates(batch, receiver.candidates)
            for name, receiver in receivers.items()
        }
        orders = {
            role: Pick(
                batch_context=batch.build_batch_context(role, networks),
                candidates={name: challenges[name][0] for name in networks},
                repeats=repeats,
            )
            for role, networks in group_by_role(receivers).items()
        }

        def score_reports(reports: Reports) -> None:
            marks = {
                f"{name}/accuracy": reports[receiver.role][name]
                == np.tile(challenges[name][1], repeats)
                for name, receiver in receivers.items()
            }
            record(cells, marks, reports)

        return score_reports, [batch.build_commands(orders) | orders]

    def _draw_candidates(self, batch: Transmission, count: int) -> tuple[Array, Array]:
        """Return each sentence among other held-out ones of its length, and where it is.

        Decoys from the training text would give the truth away to anyone who knows that text.
        """
        rng = create_generator(self.trial.setting.seed, "candidates", *batch.key)
        size, *shape = batch.tokens.shape
        candidates = np.zeros((size, count, *shape), batch.tokens.dtype)
        pool = self.dataset.collect_decoys(shape[0], count)
        # As bytes, frames are compared quickly.
        records = np.ascontiguousarray(pool).reshape(len(pool), -1).view(f"V{pool[0].nbytes}")[:, 0]
        for row, frame in enumerate(batch.tokens.astype(pool.dtype)):
            others = np.flatnonzero(records != np.void(frame.tobytes()))
            others = others if len(others) else np.arange(len(pool))
            candidates[row, 1:] = pool[
                rng.choice(others, count - 1, replace=len(others) < count - 1)
            ]
        truth = rng.integers(count, size=size)
        candidates[:, 0] = candidates[np.arange(size), truth]
        candidates[np.arange(size), truth] = batch.tokens
        return candidates.reshape(-1, *shape), truth

    def summarise_scores(self, name: str, snr_index: int) -> Row:
        accuracy = compute_share_interval(self.store[f"{name}/accuracy"][snr_index])
        return build_interval_columns("accuracy", accuracy) | {
            "chance": 1 / self.trial.receivers[name].candidates
        }
