"""The scores of the chosen-plaintext game: whether Eve named the message in each frame."""

from ....shared.runs.results import Row, build_interval_columns
from ....shared.statistics.intervals import compute_share_interval
from ..planning.stages import ReceiverSpec, Trial
from ..results.score_store import WINS
from .base import Task


class Distinguish(Task):
    """The task of telling two chosen messages apart. `GameEvaluator` sends its frames."""

    @classmethod
    def get_array_name(cls, trial: Trial, receiver: ReceiverSpec) -> str:
        return WINS

    def get_column(self, name: str) -> str:
        return "accuracy"

    def summarise_scores(self, name: str, snr_index: int) -> Row:
        if f"{name}/{WINS}" not in self.store:
            return {"not_applicable": "the scheme is already shown to leak"}
        wins = self.store[f"{name}/{WINS}"][snr_index]
        return build_interval_columns("accuracy", compute_share_interval(wins)) | {
            "chance": 0.5,
            "sentences": len(wins),
            "not_applicable": None,
        }
