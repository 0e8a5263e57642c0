"""Symbols and pixels as one Gaussian, whose conditional means are the best linear estimates."""

import hashlib

import torch
from torch import Tensor, nn

from .....shared.arrays import Array
from ....attacks.secret_encoder import SecretEncoder
from ....networks.decoder import Heard
from ....networks.weights import export_state
from ....systems.transmitter import Transmitter

_MAX_SYMBOLS = 2048  # A larger frame is modelled by its first symbols.
_QUERY_TILES = 256
_BANDS = 4
_VARIANCE_FACTORS = torch.logspace(-1, 0.8, 13)
_cache: dict[bytes, GaussianModel] = {}


def get_reals(symbols: Tensor) -> Tensor:
    """Return the real and imaginary parts [batch, n] of the modelled `symbols`."""
    return torch.view_as_real(symbols[:, :_MAX_SYMBOLS].contiguous()).flatten(1)


class Moments(nn.Module):
    """Weighted sums over frames of the products of [1, reals] with themselves and the pixels."""

    products: Tensor
    noise: Tensor

    def __init__(self, real_count: int, pixel_count: int) -> None:
        super().__init__()
        self.register_buffer("products", torch.zeros(1 + real_count, 1 + real_count + pixel_count))
        self.register_buffer("noise", torch.zeros(2))

    @torch.no_grad()
    def add_frames(self, reals: Tensor, tiles: Tensor, sinr: Tensor | None = None) -> None:
        """Add frames, whose `reals` hold noise of variance 1 / (2 × `sinr`) if that is given."""
        inputs = nn.functional.pad(reals, (0, len(self.products) - 1 - reals.shape[1]))
        inputs = nn.functional.pad(inputs, (1, 0), value=1.0)
        weights = torch.ones_like(reals[:, 0]) if sinr is None else sinr / (1 + sinr)
        with torch.autocast(reals.device.type, enabled=False):
            self.products.addmm_(inputs.T * weights, torch.cat([inputs, tiles.flatten(1)], 1))
        self.noise[1] += len(reals)
        if sinr is not None:
            self.noise[0] += (0.5 / (1 + sinr)).sum()


class GaussianModel:
    """The symbols' principal axes, and each one's covariance with the pixels."""

    def __init__(self, moments: Moments, tile_shape: tuple[int, ...]) -> None:
        size = len(moments.products)
        total_weight = moments.products[0, 0].clamp(min=1e-20)
        means = moments.products[0] / total_weight
        covariance = moments.products[1:, 1:] / total_weight - means[1:size, None] * means[1:]
        self._tile_shape = tile_shape
        self._symbol_mean = means[1:size]
        self._pixel_mean = means[size:]
        variances, self._axes = torch.linalg.eigh(covariance[:, : size - 1].double())
        self._axes = self._axes.float()
        noise = moments.noise[0] / total_weight
        self._variances = (variances.float() - noise).clamp(min=0)
        self._cross = self._axes.T @ covariance[:, size - 1 :]
        # A ridge for the sampling error of the covariance, which grows with dimensions over frames.
        self._ridge = 1e-5 + float(
            (size / moments.noise[1].clamp(min=1)).clamp(max=4) * (noise + 0.01)
        )

    @classmethod
    @torch.no_grad()
    def fit_encoder(cls, encoder: Transmitter, tiles: Array, device: torch.device) -> GaussianModel:
        """Return the model of `encoder` on uint8 `tiles`. The attacks of one Eve share it."""
        digest = hashlib.sha256(f"{encoder.system.design}{encoder.randomised}".encode())
        for array in (tiles, *export_state(encoder.module).values()):
            digest.update(array.tobytes())
        if (key := digest.digest()) not in _cache:
            _cache.clear()
            _cache[key] = cls(_query_encoder(encoder, tiles, device), tiles.shape[1:])
        return _cache[key]

    def filter_symbols(self, heard: Heard) -> Tensor:
        """Return the Wiener estimate [batch, symbols] of what was sent.

        Smooth and busy tiles differ, so each band of axes gets its own factor on the variances.
        """
        noise = self._ridge + 0.5 / heard.sinr.clamp(min=1e-12)[:, None]
        components = self._whiten_reals(heard) * (self._variances + noise)
        factors = _VARIANCE_FACTORS.to(noise)
        bands = []
        for band, variances in zip(
            components.chunk(_BANDS, 1), self._variances.chunk(_BANDS), strict=True
        ):
            totals = factors[:, None] * variances + noise[:, None]
            nats = (band[:, None].square() / totals + totals.log()).sum(2) + 2 * factors.log() ** 2
            variances = ((-nats / 2).softmax(1) * factors).sum(1, keepdim=True) * variances
            bands.append(band * variances / (variances + noise))
        reals = self._symbol_mean + torch.cat(bands, 1) @ self._axes.T
        modelled = torch.view_as_complex(reals.view(len(reals), -1, 2))[:, : heard.symbols.shape[1]]
        return torch.cat([modelled, heard.symbols[:, modelled.shape[1] :]], 1)

    def estimate_tiles(self, heard: Heard) -> Tensor:
        """Return the linear MMSE estimate [batch, 3, size, size]."""
        with torch.autocast(heard.sinr.device.type, enabled=False):
            return torch.addmm(self._pixel_mean, self._whiten_reals(heard), self._cross).view(
                -1, *self._tile_shape
            )

    def _whiten_reals(self, heard: Heard) -> Tensor:
        """Return the centred reals along the axes, each over its variance with the noise."""
        sinr = heard.sinr.clamp(min=1e-12)[:, None]
        reals = get_reals(heard.symbols) * (1 + 1 / sinr)
        reals = nn.functional.pad(reals, (0, len(self._axes) - reals.shape[1]))
        return torch.mm(reals - self._symbol_mean, self._axes).div_(
            self._variances + self._ridge + 0.5 / sinr
        )


def _query_encoder(encoder: Transmitter, tiles: Array, device: torch.device) -> Moments:
    moments = None
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        for batch in torch.from_numpy(tiles).split(_QUERY_TILES):
            pixels = batch.to(device) / 255
            reals = get_reals(SecretEncoder(encoder)(pixels))
            if moments is None:
                moments = Moments(reals.shape[1], pixels[0].numel()).to(device)
            moments.add_frames(reals, pixels)
    assert moments is not None
    return moments
