"""The principal components of the training tiles' patches."""

import torch
from torch import Tensor

from ...networks.schema import ImageSchema

_MIN_VARIANCE = 1e-6


def compute_components(schema: ImageSchema, patch_size: int) -> tuple[Tensor, Tensor]:
    """Return the variances [n] and axes [n, n] of patches of `patch_size`, strongest first."""
    size = int((len(schema.patch_covariance) // 3) ** 0.5)
    count = size // patch_size
    grid = (
        torch.tensor(schema.patch_covariance)
        .double()
        .view((3, count, patch_size, count, patch_size) * 2)
    )
    covariance = torch.einsum("caibjdakbl->cijdkl", grid).reshape(3 * patch_size**2, -1) / count**2
    variances, axes = torch.linalg.eigh(covariance)
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return variances.flip(0).clamp(min=_MIN_VARIANCE).float(), axes.flip(1).float()
