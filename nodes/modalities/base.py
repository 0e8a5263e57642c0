"""The interfaces of a kind of data: `Modality`, and the `Dataset` that it loads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...shared import plugins
from ...shared.arrays import Array, Arrays
from ...shared.errors import RunError
from ...shared.plugins import Plugin
from ...shared.roles import BLIND
from ...shared.scenario.config import DataConfig, EvaluationConfig
from ...shared.statistics.metric import Metric
from ...shared.wire.specs import PluginSpec
from ..networks.schema import SampleSchema

Samples = Sequence[Any]
"""Samples as they are scored, such as sentences or arrays."""


@dataclass(frozen=True)
class Bucket:
    """Frames of one length."""

    rows: Array
    """[n] each frame's index among the frames of all samples, which by default have one each."""
    tokens: Array
    """[n, length, ...] what the encoder takes."""


class ScoredBatch(NamedTuple):
    """The held-out samples that one batch carried."""

    samples: Samples
    """All of the trial's samples."""
    rows: Array
    """[n] the index of each sample that is scored."""
    lengths: Array
    """[n] the length of its frames."""

    @property
    def sent(self) -> Samples:
        """The samples that are scored."""
        return [self.samples[row] for row in self.rows]


class Dataset:
    """Training and held-out samples, with their scores and the blind guess at them.

    The defaults are for real arrays of one shape, for which a subclass defines `compute_scores`.
    """

    vocabulary_size = 0
    training_labels: dict[int, Array] | None = None
    """Labels [n, attributes] by length, in the order of `training`; -1 is an unknown class."""
    no_signal_loss = 0.0
    """A receiver's loss with no signal, of which `phase2.cap` is a multiple; 0 means no cap."""

    def __init__(self, training: Array, held_out: Mapping[str, Array]) -> None:
        """Store `training` and the `test` and `validation` splits, each [n, length, ...]."""
        self.training = {training.shape[1]: training.astype(np.float32)}
        """Frames [n, length, ...] by length."""
        self.held_out: dict[str, Samples] = {
            split: list(samples.astype(np.float32)) for split, samples in held_out.items()
        }

    def compute_scores(self, sent: Samples, decoded: Samples) -> Arrays:
        """Return each of the modality's metrics [samples], by name."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_scores()")

    @cached_property
    def blind_guess(self) -> Array:
        """The best answer without the signal: by default, the mean training sample."""
        return np.asarray(np.concatenate(list(self.training.values())).mean(0))

    def score_receivers(
        self, batch: ScoredBatch, decoded: dict[str, Samples], config: EvaluationConfig
    ) -> dict[str, Arrays]:
        """Return the metrics of each receiver in `decoded`, and of `blind`."""
        answers = decoded | {BLIND: [self.blind_guess] * len(batch.rows)}
        for name, samples in answers.items():
            if (shape := samples[0].shape) != (expected := batch.sent[0].shape):
                raise RunError(f"{name} must decode to {list(expected)}, not {list(shape)}")
        scores = {name: self.compute_scores(batch.sent, item) for name, item in answers.items()}
        # All frames have one length, so the length is of no help to a guess.
        scores[BLIND] |= {f"uninformed_{name}": v for name, v in scores[BLIND].items()}
        return scores

    def compute_prior_nats(self, samples: Samples) -> Array | None:
        """Return each sample's -ln P(sample | its length), or None if there is no such model."""
        return None

    def build_schema(self, with_pairs: bool = False) -> SampleSchema:
        """Return what nodes know of the samples; `with_pairs` adds what a demapper needs."""
        return SampleSchema(class_counts=self.count_classes())

    def count_classes(self) -> Array | None:
        """Return [attributes, classes] the training frames of each class, if there are labels."""
        if self.training_labels is None:
            return None
        labels = np.concatenate(list(self.training_labels.values()))
        return np.stack([np.bincount(c[c >= 0], minlength=labels.max() + 1) for c in labels.T])

    def get_labels(self, samples: Samples) -> Array:
        """Return [samples, attributes] the classes of held-out `samples`."""
        raise NotImplementedError

    def count_frame_units(self, samples: Samples) -> tuple[Array, Array]:
        """Return the index of each frame's sample, and the frame's size in the modality's unit."""
        return np.arange(len(samples)), np.array(list(map(self.count_units, samples)))

    def join_frames(self, sample: Any, decoded: Samples) -> Any:
        """Return the answer to `sample`, from the `decoded` frames that carried it."""
        return decoded[0]

    def get_decoy_answers(
        self, batch: ScoredBatch, answers: Samples
    ) -> tuple[Array, Samples] | None:
        """Return other samples' indices, and `answers` fitted to those, if it has this control.

        An answer that scores as well on another sample has learned nothing of its own.
        """
        return None

    def derive_columns(
        self, samples: Samples, scores: Arrays, row: dict[str, Any]
    ) -> dict[str, float]:
        """Return a receiver's further columns, from its `scores` [samples] and the `row` so far."""
        return {}

    def build_picture(self, answer: Any) -> Array | None:
        """Return a sample or an answer as uint8 [height, width, 3] for the report, if it is one."""
        return None

    def build_frames(self, samples: Samples) -> dict[int, Bucket]:
        """Return `samples` as the encoder takes them, by length."""
        return {len(samples[0]): Bucket(np.arange(len(samples)), np.stack(samples))}

    def decode_frames(self, frames: Array) -> Samples:
        """Return the sample that each of a receiver's `frames` stands for."""
        return list(frames)

    def count_units(self, sample: Any) -> int:
        """Return the size of `sample` in the modality's unit."""
        return int(sample.size)

    def format_sample(self, sample: Any) -> str:
        """Return `sample` as text, for the dashboard and the report."""
        return SampleSchema().format_sample(sample)

    def list_chosen_messages(self) -> list[Array]:
        """Return sets of frames [n, length, ...], each with one public shape, to be told apart.

        By default they are typical and extreme training samples, one of them also reversed.
        """
        frames = max(self.training.values(), key=len)
        values = frames[:4096].reshape(-1, frames[0].size)
        deviations = values.std(1)
        indices = np.array(
            [0, -1, values.mean(1).argmax(), deviations.argmin(), deviations.argmax()]
        )
        return [np.unique(np.concatenate([frames[indices], frames[:1, ::-1]]), axis=0)]

    def list_held_out(self) -> Samples:
        """Return the samples of all held-out splits."""
        return [sample for split in self.held_out.values() for sample in split]

    @cached_property
    def held_out_frames(self) -> dict[int, Array]:
        """The frames of all held-out splits, by length."""
        return {n: bucket.tokens for n, bucket in self.build_frames(self.list_held_out()).items()}

    def get_nearest_frames(self, length: int) -> Array:
        """Return the training frames of this length or, if there are none, of the nearest."""
        return self.training[min(self.training, key=lambda known: abs(known - length))]

    def collect_decoys(self, length: int, count: int) -> Array:
        """Return held-out frames of `length`, with resized others to reach `count`."""
        result: list[Array] = []
        for near in sorted(self.held_out_frames, key=lambda near: (abs(near - length), -near)):
            if sum(map(len, result)) < count:
                result.append(self.held_out_frames[near][:, np.arange(length) % near])
        return np.concatenate(result)

    def _count_known_frames(self, known: int) -> Array:
        """Return how many frames of each length are among `known` sentences; 0 means all."""
        sizes = np.array([len(frames) for frames in self.training.values()])
        if 0 < known < sizes.sum():
            sizes = np.diff(np.cumsum(sizes) * known // sizes.sum(), prepend=0)
        return sizes

    def get_known_frames(self, known: int) -> list[Array]:
        """Return the frames that `draw_batch` draws from, by length."""
        pairs = zip(self.training.values(), self._count_known_frames(known).tolist(), strict=True)
        return [f if n == len(f) else f[np.arange(n) * len(f) // n] for f, n in pairs if n]

    def draw_batch(self, rng: np.random.Generator, size: int, known: int = 0) -> Array:
        """Return frames [size, length] of one length, so that nothing is padded or masked.

        With `known`, they come from that many training sentences, always the same ones.
        """
        return self.draw_labelled_batch(rng, size, known)[0]

    def draw_labelled_batch(
        self, rng: np.random.Generator, size: int, known: int = 0
    ) -> tuple[Array, Array | None]:
        """Return the frames that `draw_batch` does, with any labels [size, attributes]."""
        sizes = self._count_known_frames(known)
        bucket = int(rng.choice(len(sizes), p=sizes / sizes.sum()))
        length, frames = list(self.training.items())[bucket]
        count = int(sizes[bucket])
        rows = rng.choice(count, size, replace=count < size) * len(frames) // count
        labels = None if self.training_labels is None else self.training_labels[length][rows]
        return frames[rows], labels


class DataSource(NamedTuple):
    """The files that a run stores for a dataset."""

    config: DataConfig
    directory: Path
    vocabulary: Path | None = None
    """A system's own word list or tokenizer."""
    frame_tokens: int = 0
    """The length that frames are padded to, for a system whose own frames hide their length."""
    is_stream: bool = False
    """The samples are joined into one stream, which shows no length."""


class Modality(Plugin):
    """A kind of data, with the metrics that it is scored by."""

    table = "modalities"
    metrics: ClassVar[tuple[Metric, ...]] = ()
    """Each can show a leak. The first is the headline of tables and figures."""
    columns: ClassVar[tuple[str, ...]] = ()
    """Further columns of the results, which its dataset derives."""
    unit: ClassVar[str] = "value"
    """What costs and leaks are counted per."""

    def load_dataset(self, source: DataSource) -> Dataset:
        """Return the dataset, which must be the same at every call."""
        raise NotImplementedError(f"{type(self).__name__} must define load_dataset()")


def load_dataset(modality: PluginSpec, source: DataSource) -> Dataset:
    """Return the dataset of the class that `modality` names."""
    with plugins.wrap_plugin_errors([modality.kind]):
        return plugins.resolve_class(modality, Modality)().load_dataset(source)
