"""Bob's decoder after a Wiener filter, blended with the linear estimate of the pixels."""

from typing import override

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ....attacks.secret_encoder import SecretEncoder, simulate_reception
from ....networks.decoder import Heard
from .regression import Regression

_FILTERED_SINR = 10.0
_FITTED_SINR_DB = (-12, -4, 4, 12, 24)
_RIDGE = 0.1
_FITTED_PIXELS = 1 << 16


class RegressionDecoder(Regression):
    """An attack that fits a blending filter to simulated frames at several SINRs."""

    knows = ("decoder", "encoder", "text")

    @override
    @torch.no_grad()
    def setup(self) -> None:
        super().setup()
        images = self.system.images
        self._mean_tile = torch.tensor(images.mean_tile).to(self.device)
        stride = max(len(self.text[0]) * images.tile_size**2 // _FITTED_PIXELS, 1)
        tiles = torch.tensor(self.text[0][::stride]).to(self.device) / 255
        encoder = SecretEncoder(self.encoder)
        symbols = encoder(tiles)
        # As on the air, the key is a guess.
        key = torch.rand(len(tiles), encoder.key_size).to(self.device) if encoder.key_size else None
        weights = []
        for sinr_db in _FITTED_SINR_DB:
            heard = simulate_reception(symbols, tiles.shape[1], 10 ** (sinr_db / 10))
            estimates = self._estimate_twice(
                heard._replace(key=key, header=self.encoder.header(tiles))
            )
            inputs = estimates.mT.flatten(0, 1).double()
            targets = (tiles - self._mean_tile).flatten(2).mT.flatten(0, 1).double()
            gram = inputs.T @ inputs + _RIDGE * torch.eye(inputs.shape[1]).to(inputs)
            weights.append(torch.linalg.solve(gram, inputs.T @ targets).T.float())
        self._weights = torch.stack(weights)

    @override
    def decode(self, heard: Heard) -> Tensor:
        sinr_db = 10 * heard.sinr.clamp(min=1e-12).log10().numpy(force=True)
        shares = [np.interp(sinr_db, _FITTED_SINR_DB, row) for row in np.eye(len(self._weights))]
        weights = torch.tensordot(heard.sinr.new_tensor(np.array(shares).T), self._weights, 1)
        blend = weights @ self._estimate_twice(heard)
        return torch.add(self._mean_tile, blend.view(-1, *self._mean_tile.shape))

    def _estimate_twice(self, heard: Heard) -> Tensor:
        """Return [batch, 54, pixels] both estimates less the mean tile, 3×3 around each pixel."""
        # The filter has removed the noise, so the decoder is told of no more than is left.
        sinr = heard.sinr.clamp(min=_FILTERED_SINR)
        scale = self.system.design.amplitude * sinr / (1 + sinr)
        symbols = self.model.filter_symbols(heard) * scale[:, None]
        decoded = self.decoder.decode(heard._replace(symbols=symbols, sinr=sinr, symbol_sinr=None))
        estimates = torch.stack([decoded.float(), self.model.estimate_tiles(heard)])
        centred = (estimates.clamp(0, 1) - self._mean_tile).transpose(0, 1).flatten(1, 2)
        return F.unfold(F.pad(centred, (1, 1, 1, 1), "replicate"), 3)
