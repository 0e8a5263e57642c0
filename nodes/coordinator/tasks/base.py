"""The interface of a task: its challenge, its marking and its summary."""

from collections.abc import Callable

from ....shared.arrays import Arrays
from ....shared.runs.results import Row
from ..cluster.worker_group import Job, Reports
from ..jobs.run_context import RunContext
from ..jobs.transmission import Transmission
from ..planning.stages import ReceiverSpec, Trial
from ..results.score_store import Cells, ScoreStore
from .assembly import SampleAssembler

Receivers = dict[str, ReceiverSpec]
Record = Callable[[Cells, Arrays, Reports], None]
"""Takes the cells of some frames or whole samples, and their marks by `receiver/measure`."""


class Task:
    """A question that receivers answer for each batch, with its scoring."""

    def __init__(self, context: RunContext, trial: Trial, store: ScoreStore) -> None:
        self.context = context
        self.trial = trial
        self.store = store
        self.dataset = context.get_dataset(trial.setting)
        self._assembler = SampleAssembler(store.sample_indices)

    @classmethod
    def get_array_name(cls, trial: Trial, receiver: ReceiverSpec) -> str:
        """Return the name of the receiver's array that is complete once it has answered."""
        raise NotImplementedError

    def get_column(self, name: str) -> str:
        """Return a column of the results that this task fills for the receiver `name`."""
        return self.get_array_name(self.trial, next(iter(self.trial.receivers.values())))

    def build_job(
        self, batch: Transmission, cells: Cells, receivers: Receivers, record: Record
    ) -> Job:
        """Return the job that sends `batch` to the receivers and scores their answers."""
        raise NotImplementedError

    def list_receivers(self) -> list[str]:
        """Return the receivers that have a row in the results."""
        return list(self.trial.receivers)

    def summarise_scores(self, name: str, snr_index: int) -> Row:
        """Return a receiver's columns at one SNR."""
        raise NotImplementedError

    def show_progress(self) -> None:
        """Tell the views what has been found so far."""

    def finish_trial(self) -> None:
        """Write whatever else the task has found."""
