"""SigMF recordings of what Alice sent and each receiver heard, in the frames that were scored."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from ....shared.arrays import Array, Arrays
from ....shared.roles import ALICE
from ....shared.runs.storage import write_atomically
from ....shared.wire.messages import RECORDED
from ..jobs.run_context import RunContext
from ..jobs.transmission import Transmission
from ..planning.stages import Trial
from ..results.score_store import Cells, ScoreStore

_MAX_BYTES = 1 << 28  # In one run directory.


class Recorder:
    """A collector of one trial's baseband samples."""

    def __init__(self, context: RunContext, trial: Trial, store: ScoreStore, frames: int) -> None:
        """Record the first `frames` at each SNR."""
        self._context = context
        self._trial = trial
        self._store = store
        self._remaining_frames = Counter(dict.fromkeys(range(len(trial.evaluation.snr_db)), frames))
        self._frames: dict[str, list[tuple[str, str, Array]]] = defaultdict(list)
        """By role: each frame's label, its sentence, and its samples [antennas, n]."""

    def mark_frames(self, batch: Transmission, cells: Cells) -> Transmission:
        """Return the batch, with any of its frames that are still wanted marked for recording."""
        if not self._remaining_frames.total():
            return batch
        rows = []
        for row, snr_index in enumerate(cells[0].tolist()):
            if self._remaining_frames[snr_index]:
                self._remaining_frames[snr_index] -= 1
                rows.append(row)
        return replace(batch, recorded_rows=tuple(rows))

    def extract_samples(self, batch: Transmission, cells: Cells, air: Arrays) -> None:
        """Move the samples out of the channel's report."""
        dataset = self._context.get_dataset(self._trial.setting)
        for name in [name for name in air if name.startswith(RECORDED)]:
            for row, samples in zip(batch.recorded_rows, air.pop(name), strict=False):
                blocks = batch.turn is not None
                text = (
                    "a block of the conversation"
                    if blocks
                    else f"tile {cells[1][row]} of the test images"
                    if self._trial.setting.is_image
                    else dataset.format_sample(self._store.sentences[cells[1][row]])
                )
                label = f"{batch.snr_db[row]:g} dB"
                self._frames[name.removeprefix(RECORDED)].append((label, text, samples))

    def save_recordings(self) -> None:
        directory = self._context.run.recordings
        paths = {
            role: directory / f"{self._trial.scores_name}.{role}.sigmf-data"
            for role in self._frames
        }
        used = sum(p.stat().st_size for p in directory.glob("*") if p not in paths.values())
        size = sum(samples.nbytes for frame in self._frames.values() for *_, samples in frame)
        if size and used + size > _MAX_BYTES:
            self._context.record_notes(
                [f"Recordings stop at {_MAX_BYTES >> 20} MiB, so some are missing."]
            )
            return
        for role, path in paths.items():
            samples = np.concatenate([samples for *_, samples in self._frames[role]], 1)
            write_atomically(path, samples.T.astype("<c8").tobytes())
            metadata = self._build_metadata(role, len(samples), path.read_bytes())
            write_atomically(path.with_suffix(".sigmf-meta"), metadata.encode())

    def _build_metadata(self, role: str, antennas: int, data: bytes) -> str:
        from sigmf import SigMFFile  # Slow to import.

        trial = self._trial
        radio = self._trial.setting.radio
        scale = "sent, over the power limit" if role == ALICE else "heard, over the noise"
        recording = SigMFFile(
            global_info={
                "core:datatype": "cf32_le",
                "core:sample_rate": radio.bandwidth_hz,
                "core:num_channels": antennas,
                "core:sha512": hashlib.sha512(data).hexdigest(),
                "core:recorder": f"deepssc {version('deepssc')}",
                "core:description": f"{trial.scheme}, {trial.condition}: what {role} {scale}",
            }
        )
        recording.add_capture(0, {"core:frequency": min(radio.carrier_hz, 1e12)})
        start = 0
        for label, text, samples in self._frames[role]:
            note = {"core:label": label, "core:comment": text}
            recording.add_annotation(start, samples.shape[1], note)
            start += samples.shape[1]
        return str(recording.dumps())
