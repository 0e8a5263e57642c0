"""The image modality's metrics and dataset."""

from typing import override

from ....shared.errors import InputError
from ..base import DataSource, Modality
from .data.dataset import ImageDataset, find_damaged_image_file
from .metrics import PSNR, SSIM


class ImageModality(Modality):
    """RGB images, sent as tiles and scored whole."""

    metrics = (PSNR, SSIM)
    columns = (
        "ms_ssim",
        "ms_ssim_low",
        "ms_ssim_high",
        "pooled_psnr_db",
        "uses_per_pixel",
        "bandwidth_ratio",
    )
    unit = "pixel"

    @override
    def load_dataset(self, source: DataSource) -> ImageDataset:
        if damaged := find_damaged_image_file(source.directory):
            raise InputError(
                f"{damaged} is damaged; `deepssc resume` restores it if the run's images are "
                "unchanged"
            )
        return ImageDataset(source.directory)
