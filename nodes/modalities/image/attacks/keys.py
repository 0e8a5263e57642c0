"""The attacks on a key, for images."""

from typing import override

import torch
from pydantic import Field
from torch import Tensor

from ....attacks import Attack
from ....attacks.frame_statistics import compute_energy
from ....attacks.key_diagnostics import sample_keys
from ....attacks.secret_encoder import SecretEncoder, draw_stratified_keys, simulate_reception
from ....defences.cipher import load_cipher
from ....networks.decoder import Heard
from ..components import compute_components
from ..patch_network import PATCH_SIZE
from .gaussian_model import GaussianModel, Moments, get_reals
from .regression import Regression

_SEARCH_DIVISOR = 4  # A key space that cannot be listed gets this many times fewer keys.
_DIAGNOSTIC_TILES = 32
_DIAGNOSTIC_SINR = 60.0


class KeySearch(Regression):
    """Bob's decoder under the key that makes each frame most like the encoder's usual output."""

    knows = ("decoder", "encoder", "text")
    needs = ("image", "analog", "searchable key")

    class Options(Attack.Options):
        """The settings in the scenario's `options` table."""

        keys: int = Field(64, ge=8, le=1 << 16)

    @override
    @torch.no_grad()
    def setup(self) -> None:
        self._encoder = SecretEncoder(
            self.encoder, load_cipher(self.cipher_code) if self.cipher_code else None
        )
        tiles = torch.from_numpy(self.text[0][:_DIAGNOSTIC_TILES]).to(self.device) / 255
        keys, self.diagnostics = sample_keys(self._encoder, tiles[0])
        self.diagnostics["key_wrong_share"] = self._measure_wrong_key_share(tiles)
        count = self.options.keys
        self._keys = (
            draw_stratified_keys(count // _SEARCH_DIVISOR, self._encoder.key_size)
            if keys is None
            else keys[:count]
        )

    @override
    def decode(self, heard: Heard) -> Tensor:
        best_tiles = heard.sinr.new_tensor(self.system.images.mean_tile).repeat(
            len(heard.sinr), 1, 1, 1
        )
        best_fits = torch.full_like(heard.sinr, -torch.inf)
        for key in self._keys.split(1):
            tiles = (
                self.decoder.decode(self._encoder.apply_key(heard, key)).to(best_tiles).clamp(0, 1)
            )
            symbols = self._encoder(tiles, key)
            symbols = torch.nn.functional.pad(
                symbols, (0, heard.symbols.shape[1] - symbols.shape[1])
            )
            # A wrong key leaves the signal unexplained, or gives a tile that is not like an image.
            fits = -(heard.sinrs * compute_energy(heard.equalised - symbols)).sum(
                1
            ) - self._compute_prior_nats(tiles)
            is_better = fits > best_fits
            best_tiles[is_better] = tiles[is_better]
            best_fits = torch.fmax(best_fits, fits)
        return best_tiles

    def _compute_prior_nats(self, tiles: Tensor) -> Tensor:
        """Return [batch] the cost of each tile under a Gaussian model of its patches."""
        variances, axes = (
            part.to(tiles) for part in compute_components(self.system.images, PATCH_SIZE)
        )
        patches = torch.pixel_unshuffle(
            tiles - tiles.new_tensor(self.system.images.mean_tile), PATCH_SIZE
        )
        return ((patches.movedim(1, 3) @ axes).square() / variances).sum((1, 2, 3)) / 2

    def _measure_wrong_key_share(self, tiles: Tensor) -> float:
        """Return the fall in squared error that a wrong key gives, over that of the right one."""
        right, wrong = torch.rand(2, len(tiles), self._encoder.key_size)
        heard = simulate_reception(self._encoder(tiles, right), tiles.shape[1], _DIAGNOSTIC_SINR)
        heard = heard._replace(header=self.encoder.header(tiles))
        blind_error = (tiles - tiles.new_tensor(self.system.images.mean_tile)).square().mean()
        right_gain, wrong_gain = (
            float(
                1
                - (self.decoder.decode(self._encoder.apply_key(heard, key)).to(tiles) - tiles)
                .square()
                .mean()
                / blind_error
            )
            for key in (right, wrong)
        )
        return max(wrong_gain, 0) / right_gain if right_gain >= 0.2 else 0.0


class KnownPlaintext(Attack):
    """The attack `regression`, fitted to frames that were sent under the true key."""

    knows = ("encoder", "frames")
    needs = ("image", "analog", "keyed")
    uses_system_scale = False

    @override
    def setup(self) -> None:
        mean_tile = torch.tensor(self.system.images.mean_tile).to(self.device)
        reals = get_reals(SecretEncoder(self.encoder)(mean_tile[None]))
        self.moments = Moments(reals.shape[1], mean_tile.numel())
        self._model: GaussianModel | None = None

    @override
    def decode(self, heard: Heard) -> Tensor:
        self._model = self._model or GaussianModel(self.moments, self.system.images.mean_tile.shape)
        return self._model.estimate_tiles(heard)

    @override
    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        self.moments.add_frames(get_reals(heard.equalised), tokens, heard.sinr)
        self._model = None
        return weights.new_zeros(()), torch.zeros_like(weights)
