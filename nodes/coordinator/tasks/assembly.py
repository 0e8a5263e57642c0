"""Collecting each sample's frames, which may arrive in several batches."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....shared.arrays import Array
from ..results.score_store import Cells


class SampleAssembler:
    """A buffer of the receivers' answers to the frames of unfinished samples."""

    def __init__(self, sample_indices: Array) -> None:
        """`sample_indices` [frames] gives each frame's sample."""
        self._sample_indices = sample_indices
        self._frame_counts = np.bincount(sample_indices)
        self._pending: dict[tuple[int, int], dict[int, list[Any]]] = defaultdict(dict)

    def add_frames(
        self, cells: Cells, answers: Mapping[str, Sequence[Any] | Array]
    ) -> tuple[Cells, Array, dict[str, list[list[Any]]]]:
        """Return the samples that these frames complete.

        The results are their cells, the index in this batch of each one's last frame, and by name
        each one's answers in the order of its frames.
        """
        finished = []
        completed: dict[str, list[list[Any]]] = {name: [] for name in answers}
        for index, (snr_index, frame) in enumerate(
            zip(*(part.tolist() for part in cells), strict=True)
        ):
            key = snr_index, int(self._sample_indices[frame])
            self._pending[key][frame] = [values[index] for values in answers.values()]
            if len(self._pending[key]) == self._frame_counts[key[1]]:
                by_frame = (values for _, values in sorted(self._pending.pop(key).items()))
                for name, values in zip(answers, zip(*by_frame, strict=True), strict=True):
                    completed[name].append(list(values))
                finished.append((*key, index))
        snr_indices, rows, last_frames = np.array(finished, np.int64).reshape(-1, 3).T
        return (snr_indices, rows), last_frames, completed
