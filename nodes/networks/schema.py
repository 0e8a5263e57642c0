"""What a node knows of the samples, without the dataset."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, override

import numpy as np

from ...shared.arrays import Array
from ...shared.errors import RunError
from ...shared.thumbnails import encode_thumbnail

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class SampleSchema:
    """The rules for samples that are real arrays [batch, length, ...] with no padding."""

    class_counts: Array | None = None
    """[attributes, classes] the training frames of each class, padded with zeros."""

    def list_class_counts(self) -> list[Array]:
        """Return each attribute's training frames [classes]."""
        return (
            []
            if self.class_counts is None
            else [np.trim_zeros(row, "b") for row in self.class_counts]
        )

    def count_positions(self, length: int) -> int:
        """Return how many times a typical network applies each weight to a frame of `length`."""
        return length

    def convert_answer(self, samples: Tensor) -> Tensor:
        """Return decoded `samples` in the type that they have on the wire."""
        return samples.float()

    def build_loss_mask(self, samples: Tensor) -> Tensor:
        """Return [batch, length]: 1 at each position that counts in the loss."""
        return samples.new_ones(samples.shape[:2]).float()

    def format_sample(self, sample: Array) -> str:
        """Return the first values of `sample` as text."""
        return " ".join(f"{value:.2f}" for value in np.ravel(sample)[:16])


@dataclass(frozen=True)
class ImageSchema(SampleSchema):
    """The schema of square tiles [batch, 3, size, size], whose values lie in [0, 1]."""

    mean_tile: Array
    """[3, size, size] of the training tiles."""
    patch_covariance: Array
    """Of square patches of the training tiles, in the order of `pixel_unshuffle`."""

    @property
    def tile_size(self) -> int:
        """The side of a tile."""
        return int(self.mean_tile.shape[1])

    @override
    def count_positions(self, length: int) -> int:
        return (self.tile_size // 4) ** 2

    @override
    def convert_answer(self, samples: Tensor) -> Tensor:
        if samples.shape[1:] != self.mean_tile.shape:
            raise RunError(
                f"a decoded tile must be {list(self.mean_tile.shape)}, not "
                f"{list(samples.shape[1:])}"
            )
        return (255 * samples.float().clamp(0, 1)).round().byte()

    @override
    def format_sample(self, sample: Array) -> str:
        return encode_thumbnail(sample.transpose(1, 2, 0))
