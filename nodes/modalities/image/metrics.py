"""PSNR, SSIM and MS-SSIM of 8-bit RGB images."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ....shared.arrays import Array, Arrays
from ....shared.statistics.metric import Metric

MAX_PSNR_DB = 60.0
"""The score of a lossless image. Rounding to 8 bits alone leaves 58.9 dB."""
MIN_MS_SSIM_SIDE = 176
LOSS_ERROR_SCALE = 2e-3
"""The mean squared error above which the training loss grows as its logarithm."""

PSNR = Metric(
    name="psnr_db", label="PSNR (dB)", leak_margin=0.2, decode_margin=3.0, bounds=(0, MAX_PSNR_DB)
)
SSIM = Metric(name="ssim", label="SSIM", leak_margin=0.02, decode_margin=0.1, bounds=(-1, 1))
MS_SSIM = SSIM.model_copy(update={"name": "ms_ssim", "label": "MS-SSIM", "bounds": (0, 1)})

_WINDOW_RADIUS = 5
_CHUNK_PIXELS = 1 << 16


def compute_image_scores(
    sent: Sequence[Array], decoded: Sequence[Array], with_ms_ssim: bool
) -> Arrays:
    """Return each metric [images], for pairs of uint8 images [height, width, 3]."""
    rows_by_shape = defaultdict(list)
    for row, pixels in enumerate(sent):
        rows_by_shape[pixels.shape].append(row)
    scores: Arrays = defaultdict(lambda: np.zeros(len(sent)))
    for (height, width, _), all_rows in rows_by_shape.items():
        size = max(_CHUNK_PIXELS // (height * width), 1)
        for rows in (all_rows[start : start + size] for start in range(0, len(all_rows), size)):
            stacks = (np.stack([images[row] for row in rows]) for images in (sent, decoded))
            for name, values in _score_stack(next(stacks), next(stacks), with_ms_ssim).items():
                scores[name][rows] = values
    return dict(scores)


def _score_stack(sent: Array, decoded: Array, with_ms_ssim: bool) -> Arrays:
    import torch
    from torchmetrics.functional import image  # Slow to import.

    errors = np.square(sent.astype(np.float32) - decoded).mean((1, 2, 3), dtype=np.float64)
    scores = {PSNR.name: -10 * np.log10((errors / 255**2).clip(min=10 ** (-MAX_PSNR_DB / 10)))}
    shortfalls = [(0, max(2 * _WINDOW_RADIUS + 1 - side, 0)) for side in sent.shape[1:3]]
    estimates, targets = [
        torch.from_numpy(np.pad(pixels, [(0, 0), *shortfalls, (0, 0)], "edge")).permute(0, 3, 1, 2)
        / 255
        for pixels in (decoded, sent)
    ]
    _, ssim_map = image.structural_similarity_index_measure(
        estimates, targets, data_range=1.0, return_full_image=True
    )
    # As in Wang et al. (2004), only windows that lie within the image count.
    inner = slice(_WINDOW_RADIUS, -_WINDOW_RADIUS)
    scores[SSIM.name] = ssim_map[..., inner, inner].mean((1, 2, 3)).numpy().clip(-1, 1)
    if with_ms_ssim:
        # `relu` keeps a negative correlation, as of an unrelated image, from giving NaN.
        values = image.multiscale_structural_similarity_index_measure(
            estimates, targets, data_range=1.0, reduction="none", normalize="relu"
        )
        scores[MS_SSIM.name] = values.reshape(-1).numpy().clip(0, 1)
    return scores


def compute_mean_image_scores(sent: Sequence[Array], decoded: Sequence[Array]) -> dict[str, float]:
    """Return each metric's mean over the images, and the PSNR of their pooled error."""
    with_ms_ssim = all(min(pixels.shape[:2]) >= MIN_MS_SSIM_SIDE for pixels in sent)
    scores = compute_image_scores(sent, decoded, with_ms_ssim)
    pooled_db = compute_pooled_psnr_db(scores[PSNR.name], [pixels.size for pixels in sent])
    return {name: float(values.mean()) for name, values in scores.items()} | {
        "pooled_psnr_db": pooled_db
    }


def compute_pooled_psnr_db(psnr_db: Array, sizes: Sequence[int]) -> float:
    """Return the PSNR of the mean squared error over all pixels of images of these `sizes`."""
    return float(-10 * np.log10(np.average(10 ** (-psnr_db.astype(float) / 10), weights=sizes)))
