"""The two transmission modes: one frame for each sample, or a conversation for many.

A mode decides how samples are batched, what is stored of each link, and what that can leak.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, override

import numpy as np

from ....shared import plugins
from ....shared.arrays import Array, Arrays
from ....shared.roles import ALICE, BOB, CHANNEL
from ....shared.secrecy.capacity import compute_capacity_bits, compute_secrecy_capacity_bits
from ...modalities.base import Bucket
from ...networks.output import split_rows
from ...systems import System
from ..cluster.worker_group import Reports
from ..jobs.conversation import sum_conversation
from ..jobs.transmission import Transmission
from ..planning.stages import Setting, Trial
from .link_checks import has_variable_size
from .score_store import Cells, StoredScores

_BATCH_SENTENCES = 512
_BATCH_TOKENS = 12_000
_BATCH_VALUES = 128 * 3072

BatchFactory = Callable[..., Transmission]


class TransmissionMode:
    """The interface of both modes."""

    first_turn: ClassVar[int | None] = None
    """The `turn` of a transmission that continues no earlier one."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def group_frames(self, buckets: dict[int, Bucket]) -> Iterator[tuple[Array, Array]]:
        """Yield the rows and the frames of samples that may be sent together."""
        raise NotImplementedError

    def iter_batches(
        self, create_batch: BatchFactory, buckets: dict[int, Bucket], scores: StoredScores
    ) -> Iterator[tuple[Transmission, Cells]]:
        """Yield the batches at every SNR. All schemes of a mode meet the same fading and noise."""
        raise NotImplementedError

    def collect_link_arrays(self, reports: Reports, frame_count: int) -> Arrays:
        """Return the link's measurements [frame_count] in one batch, by their stored name."""
        raise NotImplementedError

    def get_link_array_name(self, eve: str) -> str:
        """Return the name of the array that is complete once `eve`'s link has been measured."""
        raise NotImplementedError

    def compute_frame_capacity(
        self, scores: StoredScores, eve: str, snr_index: int
    ) -> Array | None:
        """Return the bits [samples] that each frame can carry to `eve`, or None if unknown."""
        return None

    def compute_secrecy(
        self, scores: StoredScores, eve: str, snr_index: int
    ) -> tuple[float, float]:
        """Return the secrecy outage probability and the mean secrecy capacity against `eve`."""
        raise NotImplementedError


class FrameMode(TransmissionMode):
    """Each sample is one frame, which meets one fading block."""

    @override
    def group_frames(self, buckets: dict[int, Bucket]) -> Iterator[tuple[Array, Array]]:
        for bucket in buckets.values():
            size = _limit_frame_count(len(bucket.rows), bucket.tokens)
            for rows in split_rows(len(bucket.rows), size):
                yield bucket.rows[rows], bucket.tokens[rows]

    @override
    def iter_batches(
        self, create_batch: BatchFactory, buckets: dict[int, Bucket], scores: StoredScores
    ) -> Iterator[tuple[Transmission, Cells]]:
        snr_db = np.array(self._trial.evaluation.snr_db)
        divisor = _get_batch_divisor(self._trial.setting)
        for offset, bucket in _split_by_size(buckets, scores):
            batch_size = get_batch_size(self._trial.setting, bucket.tokens)
            for start in range(0, len(bucket.rows), batch_size):
                rows = bucket.rows[start : start + batch_size]
                tokens = bucket.tokens[start : start + batch_size]
                key = ("test", tokens.shape[1], offset + start)
                copy_count = max(1, _BATCH_TOKENS // divisor // tokens.size)
                if self._trial.setting.is_image:  # A code's rate follows the batch's SNR.
                    copy_count = 1
                for first in range(0, len(snr_db), copy_count):
                    snr_indices = np.arange(len(snr_db))[first : first + copy_count]
                    cells = np.repeat(snr_indices, len(rows)), np.tile(rows, len(snr_indices))
                    yield create_batch(key, tokens, snr_db[cells[0]], first), cells

    @override
    def collect_link_arrays(self, reports: Reports, frame_count: int) -> Arrays:
        return {f"link/{name}": v for name, v in (reports[CHANNEL] | reports[ALICE]).items()}

    @override
    def get_link_array_name(self, eve: str) -> str:
        return f"link/{eve}/sinr"

    @override
    def compute_frame_capacity(
        self, scores: StoredScores, eve: str, snr_index: int
    ) -> Array | None:
        setting = self._trial.setting
        required = [f"link/{n}" for n in ("symbols", "tokens", "symbol_energy", f"{eve}/sinr")]
        prefix_name = f"link/{eve}/prefix_bits"
        if setting.radio.multipath:
            required.append(prefix_name)
        if not all(map(scores.is_complete, required)) or has_variable_size(scores):
            return None
        symbol_counts, lengths, energies, sinr = (scores[name][snr_index] for name in required[:4])
        # A frame's own energy is part of its message, so the mean over its length is what counts.
        _, groups = np.unique(lengths, return_inverse=True)
        mean_energies = (np.bincount(groups, energies) / np.bincount(groups))[groups]
        bits = symbol_counts * compute_capacity_bits(sinr * np.maximum(mean_energies.round(4), 1))
        if setting.radio.multipath:
            bits += scores[prefix_name][snr_index]
        # A header reaches Eve free of errors, so all of it counts.
        return np.asarray(bits + setting.system.header_bits)

    @override
    def compute_secrecy(
        self, scores: StoredScores, eve: str, snr_index: int
    ) -> tuple[float, float]:
        bits = compute_secrecy_capacity_bits(
            *(scores[f"link/{r}/sinr"][snr_index] for r in (BOB, eve))
        )
        outage = float(np.mean(bits < self._trial.evaluation.secrecy_rate_bits))
        return outage, float(bits.sum() / scores.count_blocks(snr_index).sum())


class ConversationMode(TransmissionMode):
    """Samples are joined into one stream, which goes in blocks that Bob acknowledges."""

    first_turn = 0

    @override
    def group_frames(self, buckets: dict[int, Bucket]) -> Iterator[tuple[Array, Array]]:
        code = self._trial.system_code
        batch_size = (
            plugins.resolve_class(code, System).read_options(code.options).sentences_per_key
        )
        for bucket in buckets.values():
            size = min(batch_size, 4 * _limit_frame_count(batch_size, bucket.tokens))
            for rows in np.array_split(np.arange(len(bucket.rows)), -(-len(bucket.rows) // size)):
                yield bucket.rows[rows], bucket.tokens[rows]

    @override
    def iter_batches(
        self, create_batch: BatchFactory, buckets: dict[int, Bucket], scores: StoredScores
    ) -> Iterator[tuple[Transmission, Cells]]:
        for rows, tokens in self.group_frames(buckets):
            for snr_index, snr_db in enumerate(map(float, self._trial.evaluation.snr_db)):
                key = ("test", int(rows[0]), snr_db)
                batch = create_batch(key, tokens, np.full(len(rows), snr_db), turn=0)
                yield batch, (np.full(len(rows), snr_index), rows)

    @override
    def collect_link_arrays(self, reports: Reports, frame_count: int) -> Arrays:
        sums = sum_conversation(reports, self._trial).items()
        return {f"talk/{name}": np.full(frame_count, total / frame_count) for name, total in sums}

    @override
    def get_link_array_name(self, eve: str) -> str:
        return f"talk/{eve}/leak_bits"

    @override
    def compute_secrecy(
        self, scores: StoredScores, eve: str, snr_index: int
    ) -> tuple[float, float]:
        total = partial(scores.sum_conversations, snr_index=snr_index)
        outage = total(f"{eve}/outages") / total("blocks")
        return outage, total(f"{eve}/secrecy_bits") / total("fading_blocks")


def get_transmission_mode(trial: Trial) -> TransmissionMode:
    """Return the mode of the trial's system."""
    return (ConversationMode if trial.setting.system.interactive else FrameMode)(trial)


def get_batch_size(setting: Setting, frames: Array) -> int:
    """Return the maximum number of distinct `frames` in a batch that is scored."""
    return max(1, _limit_frame_count(_BATCH_SENTENCES, frames) // _get_batch_divisor(setting))


def _limit_frame_count(count: int, frames: Array) -> int:
    """Return `count`, or fewer for frames that are large arrays."""
    return max(min(count, _BATCH_VALUES // frames[0].size), 1) if frames.ndim > 2 else count


def _get_batch_divisor(setting: Setting) -> int:
    # Under multipath every symbol has its own matrices, which large arrays make bulky.
    antennas = max(len(site.distances_m) for site in setting.sites.values())
    antennas = max(antennas, setting.defence.antennas if setting.defence else 1)
    return 1 + antennas**2 // 32 if setting.radio.multipath else 1


def _split_by_size(
    buckets: dict[int, Bucket], scores: StoredScores
) -> Iterator[tuple[int, Bucket]]:
    """Yield groups of frames with one size, each with its first index within its length.

    A batch has one size, so mixing sizes in it would hide them from Eve.
    """
    for bucket in buckets.values():
        if "link/solo_symbols" not in scores:
            yield 0, bucket
            continue
        sizes = scores["link/solo_symbols"][0, bucket.rows]
        for size in np.unique(sizes):
            selected = sizes == size
            yield int((sizes < size).sum()), Bucket(bucket.rows[selected], bucket.tokens[selected])
