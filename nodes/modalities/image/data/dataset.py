"""A prepared image dataset: training tiles, and whole images to test on."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, override

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from .....shared.arrays import Array, Arrays
from .....shared.roles import BLIND
from .....shared.scenario.config import EvaluationConfig
from .....shared.thumbnails import encode_thumbnail
from ....networks.schema import ImageSchema
from ...base import Bucket, Dataset, Samples, ScoredBatch
from ..metrics import (
    LOSS_ERROR_SCALE,
    MIN_MS_SSIM_SIDE,
    PSNR,
    compute_image_scores,
    compute_pooled_psnr_db,
)
from .tiles import count_tile_pixels, join_tiles, split_into_tiles

TRAINING = "training.safetensors"
HELD_OUT = "held-out.safetensors"
SUMMARY = "summary.json"

_MAX_KNOWN_VALUES = 36 << 20
_KNOWN_TILES_PER_VALUE = 4  # An attack's regression then has 12 samples for each symbol's part.
_MAX_DECOYS = 256
_MAX_PICTURE_SIDE = 256


class LabelledImage(NamedTuple):
    """A held-out sample."""

    pixels: Array
    """[height, width, 3] uint8."""
    labels: Array | None = None
    """[attributes]"""


def find_damaged_image_file(directory: Path) -> Path | None:
    """Return the first of a prepared dataset's files that is missing or cut short, if any."""
    path = directory / SUMMARY
    with suppress(OSError, ValueError, SafetensorError):
        json.loads(path.read_bytes())
        for name in (TRAINING, HELD_OUT):
            with safe_open(path := directory / name, "numpy"):
                pass
        return None
    return path


class ImageDataset(Dataset):
    """A dataset whose samples are images of any size, and whose frames are their tiles."""

    def __init__(self, directory: Path) -> None:
        stored = load_file(directory / TRAINING)
        held_out = load_file(directory / HELD_OUT)
        self.training = {3: stored["tiles"]}
        self.training_labels = {3: stored["labels"]} if stored["labels"].size else None
        self._schema = ImageSchema(
            stored["mean_tile"], stored["patch_covariance"], class_counts=self.count_classes()
        )
        self._tile_size = self._schema.tile_size
        shapes = held_out["shapes"]
        parts = np.split(held_out["pixels"], np.cumsum(shapes.prod(1))[:-1])
        test = zip(parts, shapes, held_out["labels"], strict=True)
        self.held_out = {
            "test": [LabelledImage(part.reshape(shape), labels) for part, shape, labels in test],
            "validation": [
                LabelledImage(tile.transpose(1, 2, 0)) for tile in held_out["validation"]
            ],
        }
        self._has_ms_ssim = shapes[:, :2].min() >= MIN_MS_SSIM_SIDE
        self._blind_tile = np.rint(255 * self._schema.mean_tile).astype(np.uint8)
        blind_error = float(self._schema.patch_covariance.diagonal().mean())
        self.no_signal_loss = math.log1p(blind_error / LOSS_ERROR_SCALE)

    @override
    def build_schema(self, with_pairs: bool = False) -> ImageSchema:
        return self._schema

    @override
    def build_frames(self, samples: Samples) -> dict[int, Bucket]:
        tiles = np.concatenate(
            [split_into_tiles(image.pixels, self._tile_size) for image in samples]
        )
        return {3: Bucket(np.arange(len(tiles)), tiles)}

    @override
    def count_frame_units(self, samples: Samples) -> tuple[Array, Array]:
        counts = [
            count_tile_pixels(len(image.pixels), image.pixels.shape[1], self._tile_size)
            for image in samples
        ]
        return np.repeat(np.arange(len(samples)), list(map(len, counts))), np.concatenate(counts)

    @override
    def decode_frames(self, frames: Array) -> Samples:
        return [LabelledImage(tile.transpose(1, 2, 0)) for tile in frames]

    @override
    def join_frames(self, sample: Any, decoded: Samples) -> LabelledImage:
        tiles = np.stack([tile.pixels for tile in decoded]).transpose(0, 3, 1, 2)
        return LabelledImage(join_tiles(tiles, *sample.pixels.shape[:2]))

    @override
    def get_labels(self, samples: Samples) -> Array:
        unknown = np.full(len(self._schema.list_class_counts()), -1)
        return np.stack([unknown if image.labels is None else image.labels for image in samples])

    @override
    def compute_scores(self, sent: Samples, decoded: Samples) -> Arrays:
        with_ms_ssim = self._has_ms_ssim and all(
            min(image.pixels.shape[:2]) >= MIN_MS_SSIM_SIDE for image in sent
        )
        return compute_image_scores(
            [i.pixels for i in sent], [i.pixels for i in decoded], with_ms_ssim
        )

    def build_blind_guess(self, sample: LabelledImage) -> LabelledImage:
        """Return the mean training tile, repeated to the size of `sample`."""
        return _repeat_to_size(LabelledImage(self._blind_tile.transpose(1, 2, 0)), sample)

    @override
    def score_receivers(
        self, batch: ScoredBatch, decoded: dict[str, Samples], config: EvaluationConfig
    ) -> dict[str, Arrays]:
        answers = decoded | {BLIND: list(map(self.build_blind_guess, batch.sent))}
        scores = {name: self.compute_scores(batch.sent, images) for name, images in answers.items()}
        # An image's size is public under every scheme, and tells a guess nothing else.
        scores[BLIND] |= {f"uninformed_{name}": values for name, values in scores[BLIND].items()}
        return scores

    @override
    def get_decoy_answers(self, batch: ScoredBatch, answers: Samples) -> tuple[Array, Samples]:
        rows = (batch.rows + len(batch.samples) // 2) % len(batch.samples)
        return rows, [
            _repeat_to_size(answer, batch.samples[row])
            for answer, row in zip(answers, rows, strict=True)
        ]

    @override
    def derive_columns(
        self, samples: Samples, scores: Arrays, row: dict[str, Any]
    ) -> dict[str, float]:
        sizes = [image.pixels.size for image in samples]
        return {
            "pooled_psnr_db": compute_pooled_psnr_db(scores[PSNR.name], sizes),
            "uses_per_pixel": row["uses_per_word"],
            "bandwidth_ratio": row["symbols_per_word"] / 3,
        }

    @override
    def build_picture(self, answer: Any) -> Array:
        from PIL import Image

        image = Image.fromarray(np.ascontiguousarray(answer.pixels))
        image.thumbnail((_MAX_PICTURE_SIDE, _MAX_PICTURE_SIDE))
        return np.asarray(image)

    @override
    def format_sample(self, sample: Any) -> str:
        return encode_thumbnail(sample.pixels)

    @override
    def collect_decoys(self, length: int, count: int) -> Array:
        tiles = self.held_out_frames[length]
        return tiles[:: -(-len(tiles) // max(count, _MAX_DECOYS))]

    @override
    def get_known_frames(self, known: int) -> list[Array]:
        """Return at most 36 MiB of the training tiles, which is enough for their statistics."""
        tile_values = self._blind_tile.size
        limit = min(_KNOWN_TILES_PER_VALUE * tile_values, _MAX_KNOWN_VALUES // tile_values)
        return super().get_known_frames(min(known or limit, limit))


def _repeat_to_size(image: LabelledImage, target: LabelledImage) -> LabelledImage:
    rows, columns = (
        np.arange(target.pixels.shape[axis]) % image.pixels.shape[axis] for axis in (0, 1)
    )
    return LabelledImage(image.pixels[rows][:, columns])
