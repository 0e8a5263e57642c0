"""Model inversion: by a trained network, and by gradient descent through the known encoder."""

from functools import partial
from typing import override

import torch
from pydantic import Field
from torch import Tensor

from ....attacks import Attack
from ....attacks.frame_statistics import compute_energy
from ....networks.decoder import Heard
from ....networks.output import split_rows
from ..components import compute_components
from ..patch_network import (
    PATCH_VALUES,
    PatchNetwork,
    compute_noise_feature,
    create_zero_convolution,
)
from ..systems.tile_reader import compute_pixel_loss
from .regression import Regression
from .regression_decoder import RegressionDecoder

_WIDTH = 32
_BLOCKS = 3
_CHUNK_PIXELS = 1 << 17
_MODEL_ERROR = 2e-3  # The variance of a symbol that the search does not try to explain.


class Inversion(Regression):
    """A network that learns from labelled frames to correct the linear estimate."""

    knows = ("encoder", "frames", "text")
    mixed_precision = True

    @override
    def setup(self) -> None:
        super().setup()
        self.patches = PatchNetwork(self.system.images, _WIDTH, _BLOCKS)
        self.output = create_zero_convolution(_WIDTH, PATCH_VALUES)
        self.gain = torch.nn.ParameterList([torch.ones(())])

    @override
    def decode(self, heard: Heard) -> Tensor:
        mean_tile = heard.sinr.new_tensor(self.system.images.mean_tile)
        pixels: Tensor = self.gain[0] * (self.model.estimate_tiles(heard) - mean_tile)
        features = self.patches(pixels, compute_noise_feature(0.5 / heard.sinr[:, None]))
        return mean_tile + pixels + self.patches.convert_to_pixels(self.output(features))

    @override
    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return compute_pixel_loss(self.decode(heard), tokens, weights)


class GradientInversion(RegressionDecoder):
    """The most probable tile under the encoder and a Gaussian around `regression-decoder`'s."""

    class Options(Attack.Options):
        """The settings in the scenario's `options` table."""

        iterations: int = Field(12, ge=1, le=10_000)

    @override
    def setup(self) -> None:
        super().setup()
        images = self.system.images
        self._patch_size = int((len(images.patch_covariance) // 3) ** 0.5)
        variances, axes = compute_components(images, self._patch_size)
        self._axes = axes.to(self.device)
        self._variances = variances.to(self.device)

    @override
    def decode(self, heard: Heard) -> Tensor:
        size = max(_CHUNK_PIXELS // self.system.images.tile_size**2, 1)
        return torch.cat(
            [
                self._search_tiles(heard.select_rows(rows))
                for rows in split_rows(len(heard.sinr), size)
            ]
        )

    def _search_tiles(self, heard: Heard) -> Tensor:
        """Descend with a step size for each tile, and keep only the steps that lower its cost."""
        patches = torch.pixel_unshuffle(super().decode(heard) - self._mean_tile, self._patch_size)
        start = components = patches.movedim(1, 3) @ self._axes
        # The error of the best linear code stands for that of the first estimate.
        deviations = self._variances.sqrt()
        sinr = heard.sinr.clamp(max=1 / _MODEL_ERROR)[:, None, None, None]
        variances = self._variances / (1 + sinr * deviations / deviations.mean())
        differentiate_cost = partial(self._differentiate_cost, heard, start, variances)
        costs, gradients = differentiate_cost(components)
        steps = torch.full_like(sinr, 0.3)
        for _ in range(self.options.iterations):
            proposal = components - steps * variances * gradients
            new_costs, new_gradients = differentiate_cost(proposal)
            is_better = (new_costs < costs)[:, None, None, None]
            components = torch.where(is_better, proposal, components)
            gradients = torch.where(is_better, new_gradients, gradients)
            costs = torch.fmin(costs, new_costs)
            steps = steps * torch.where(is_better, 1.5, 0.3)
        return self._synthesise_tiles(components)

    def _synthesise_tiles(self, components: Tensor) -> Tensor:
        patches = (components @ self._axes.T).movedim(3, 1)
        return self._mean_tile + torch.pixel_shuffle(patches, self._patch_size)

    def _differentiate_cost(
        self, heard: Heard, start: Tensor, variances: Tensor, components: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each tile's negative log-posterior, and its gradient."""
        with torch.enable_grad():
            components = components.detach().requires_grad_()
            symbols = self.encoder(self._synthesise_tiles(components), heard.key)
            if not symbols.requires_grad or symbols.shape != heard.symbols.shape:
                return torch.zeros_like(heard.sinr), torch.zeros_like(components)
            precisions = heard.sinrs / (1 + _MODEL_ERROR * heard.sinrs)
            costs = (precisions * compute_energy(heard.equalised - symbols)).sum(1)
            costs = costs + ((components - start).square() / variances).sum((1, 2, 3))
            (gradients,) = torch.autograd.grad(costs.sum(), components)
        return costs.detach(), gradients
