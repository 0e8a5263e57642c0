"""A scheme's score file: every measure of every sentence at every SNR."""

import hashlib
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ....shared.arrays import Array, Arrays
from ....shared.roles import BLIND
from ....shared.runs.directory import RunDirectory
from ....shared.runs.storage import load_arrays, save_arrays
from ...modalities.base import Dataset, Samples
from ..planning.stages import Trial

Cells = tuple[Array, Array]
"""The SNR and the sentence of each frame in a batch."""

WINS = "wins"
"""The measure of the chosen-plaintext game, whose arrays are [SNRs, test frames]."""
DECOY = "decoy_"
"""Before a metric: the score on each sample of the answer to another sample."""
_CHECKSUM = "~checksum"
_EVIDENCE_VERSION = 1  # Raise this when a verdict needs arrays that earlier score files lack.
_CONVERSATION_VERSION = 2  # Raise this when the protocol of a conversation changes.


class StoredScores:
    """The arrays [SNRs, sentences] of a trial's score file, named `owner/measure`."""

    def __init__(self, run: RunDirectory, trial: Trial) -> None:
        """Load the score file, if it exists. Raises RunError if its file cannot be parsed."""
        self._path = run.get_scores_path(trial.scores_name)
        system = trial.setting.system
        self._identity = (
            f"{_EVIDENCE_VERSION} {trial.scores_name} {trial.condition} {trial.setting.seed} "
            f"{system.digest} {system.key_size} {system.interactive} {sorted(system.offers)}"
        )
        if trial.setting.has_conversations:
            self._identity += f" {_CONVERSATION_VERSION}"
        self.arrays: Arrays = load_arrays(self._path)
        checksum = self.arrays.pop(_CHECKSUM, None)
        self.is_verified = not self._path.exists() or (
            checksum is not None and checksum.tobytes() == self._compute_checksum()
        )
        """All arrays were measured for this trial under today's rules, and are unaltered."""

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @cached_property
    def words(self) -> Array:
        """[sentences] the number of words in each."""
        return np.asarray(self.arrays["link/words"][0], np.int64)

    def is_complete(self, name: str) -> bool:
        """Return whether the array `name` exists and has a value in every cell."""
        return name in self.arrays and not np.isnan(self.arrays[name]).any()

    def list_baselines(self, attack: str, metric: str) -> list[str]:
        """Return the arrays that `attack` must beat: the blind guess, and any decoy control."""
        decoy_name = f"{attack}/{DECOY}{metric}"
        return [f"{BLIND}/{metric}", *([decoy_name] if decoy_name in self else [])]

    def sum_conversations(self, name: str, snr_index: int) -> float:
        """Return the total `name` of all conversations at one SNR, or 0 if there were none."""
        name = f"talk/{name}"
        return float(self[name][snr_index].sum(dtype=float)) if name in self else 0.0

    def count_blocks(self, snr_index: int) -> Array:
        """Return [samples] the fading blocks that each frame waited for or used."""
        return np.asarray(self["link/idle"][snr_index].astype(float) + 1)

    def remove_arrays(self, predicate: Callable[[str], bool]) -> None:
        """Remove each array whose name satisfies `predicate`."""
        self.arrays = {name: array for name, array in self.arrays.items() if not predicate(name)}

    def save_arrays(self) -> None:
        """Write the score file. One that was not verified stays unverified."""
        checksum = {_CHECKSUM: np.frombuffer(self._compute_checksum(), np.uint8)}
        save_arrays(self._path, self.arrays | checksum if self.is_verified else self.arrays)

    def _compute_checksum(self) -> bytes:
        digest = hashlib.sha256(self._identity.encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        return digest.digest()


class ScoreStore(StoredScores):
    """A score file that is being filled. NaN marks what is still to be measured.

    An array has a column for each frame or, if it scores whole samples, for each sample.
    """

    def __init__(
        self, run: RunDirectory, trial: Trial, sentences: Samples, dataset: Dataset
    ) -> None:
        super().__init__(run, trial)
        self.sentences = sentences
        self.sample_indices, units = dataset.count_frame_units(sentences)
        """[frames] the sample that each frame is a part of."""
        self._snr_count = len(trial.evaluation.snr_db)
        self._scores_samples = trial.task in ("read", "classify")
        self["link/words"][:] = units

    def __getitem__(self, name: str) -> Array:
        if name not in self.arrays:
            count = len(self.sentences if self._is_by_sample(name) else self.sample_indices)
            self.arrays[name] = np.full((self._snr_count, count), np.nan, np.float32)
        return self.arrays[name]

    def find_missing_frames(self, name: str) -> Array:
        """Return [SNRs, frames] whether each frame must be sent to complete the array `name`."""
        is_missing = np.isnan(self[name])
        return is_missing[:, self.sample_indices] if self._is_by_sample(name) else is_missing

    def fill_cells(self, name: str, cells: Cells, values: Array) -> None:
        """Write `values` to the empty `cells`, so that adding an attack changes no other rows."""
        before = self[name][cells]
        self[name][cells] = np.where(np.isnan(before), values, before)

    def _is_by_sample(self, name: str) -> bool:
        return self._scores_samples and not name.startswith(("link/", "talk/"))
