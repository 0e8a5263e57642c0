"""The linear code of least squared error for Gaussian patches, with each tile normalised.

It sends the strongest principal components, with gains of variance^(-1/4). One real of each frame
is a constant, from which the receiver estimates the scale that the normalisation applied.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....networks.decoder import Heard
from ....networks.schema import ImageSchema
from ..components import compute_components

_PILOT_SHARE = 1 / 32  # Of a typical frame's energy.
_SCALE_MEAN = 1.1
_SCALE_VARIANCE = 0.1
_MIN_SCALE = 0.3


class LinearEstimate(NamedTuple):
    """What the MMSE decoder makes of a batch."""

    code: Tensor
    """[batch, channels, rows, columns] the estimate of the code before normalisation."""
    pixels: Tensor
    """[batch, 3, size, size] less the mean tile."""
    noise_variance: Tensor
    """[batch, 1] of each received real, at the code's scale."""


class LinearCode(nn.Module):
    """The transform of one patch size, at both ends of the link."""

    mean_tile: Tensor
    analysis: Tensor
    synthesis: Tensor
    code_variances: Tensor

    def __init__(self, schema: ImageSchema, symbol_count: int, patch_size: int) -> None:
        super().__init__()
        self._patch_size = patch_size
        self._real_count = 2 * symbol_count - 1
        self._pilot = (_PILOT_SHARE * symbol_count) ** 0.5
        self._side = schema.tile_size // patch_size
        self.channel_count = -(-self._real_count // self._side**2)
        variances, axes = compute_components(schema, patch_size)
        variances = variances[: self.channel_count]
        axes = axes[:, : self.channel_count]
        gains = variances**-0.25 / (2 * variances.sqrt().mean()).sqrt()
        self.register_buffer("mean_tile", torch.tensor(schema.mean_tile))
        self.register_buffer("analysis", (axes * gains).T[..., None, None].contiguous())
        self.register_buffer("synthesis", (axes / gains)[..., None, None].contiguous())
        self.register_buffer("code_variances", (gains.square() * variances)[:, None, None])

    def transform_tiles(self, tiles: Tensor) -> Tensor:
        """Return the code [batch, channels, rows, columns] of `tiles`, in float32."""
        with torch.autocast(tiles.device.type, enabled=False):
            return F.conv2d(
                F.pixel_unshuffle(tiles - self.mean_tile, self._patch_size), self.analysis
            )

    def build_frames(self, code: Tensor) -> Tensor:
        """Return reals [batch, 2 × symbols] of unit energy a symbol, with the pilot last."""
        reals = F.pad(code.flatten(1)[:, : self._real_count], (0, 1), value=self._pilot)
        return reals * (2 * reals.square().mean(1, keepdim=True)).rsqrt()

    def estimate_tiles(self, heard: Heard) -> LinearEstimate:
        """Return the MMSE estimates, given the scale that the pilot shows."""
        sinrs = heard.sinrs.clamp(1e-9, 1e6).repeat_interleave(2, 1)
        weighted = 2 * (1 + sinrs) * torch.view_as_real(heard.symbols).flatten(1)  # Over the noise.
        scale = self._pilot * weighted[:, -1:] + _SCALE_MEAN / _SCALE_VARIANCE
        scale = (scale / (2 * self._pilot**2 * sinrs[:, -1:] + 1 / _SCALE_VARIANCE)).clamp(
            min=_MIN_SCALE
        )
        shape = (-1, self.channel_count, self._side, self._side)
        padding = (0, self.channel_count * self._side**2 - self._real_count)
        precisions = F.pad(2 * sinrs[:, :-1] * scale.square(), padding).view(shape)
        code = F.pad(weighted[:, :-1] * scale, padding).view(shape) / (
            precisions + 1 / self.code_variances
        )
        with torch.autocast(code.device.type, enabled=False):
            pixels = F.pixel_shuffle(F.conv2d(code, self.synthesis), self._patch_size)
        return LinearEstimate(
            code, pixels, 0.5 / (heard.sinr.clamp(1e-9, 1e6)[:, None] * scale.square())
        )


class LinearEncoder(LinearCode):
    """The encoder of `linear-jscc`, on the largest patches whose covariance is known."""

    def __init__(self, schema: ImageSchema, symbol_count: int) -> None:
        super().__init__(schema, symbol_count, int((len(schema.patch_covariance) // 3) ** 0.5))

    def forward(self, tiles: Tensor) -> Tensor:
        """Return the reals [batch, 2 × symbols]."""
        return self.build_frames(self.transform_tiles(tiles))


class LinearDecoder(nn.Module):
    """The decoder of `linear-jscc`."""

    def __init__(self, schema: ImageSchema, symbol_count: int) -> None:
        super().__init__()
        self.code = LinearEncoder(schema, symbol_count)

    def forward(self, heard: Heard) -> Tensor:
        """Return the tiles [batch, 3, size, size]."""
        return self.code.estimate_tiles(heard).pixels + self.code.mean_tile
