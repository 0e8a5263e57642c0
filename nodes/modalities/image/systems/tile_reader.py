"""The loss and the answers of an image decoder that is a plain module."""

from typing import override

import torch
from torch import Tensor, nn

from .....shared.errors import RunError
from ....networks.attribute_loss import compute_attribute_loss
from ....networks.decoder import Heard
from ....networks.reader import ModuleReader
from ....systems import System
from ..metrics import LOSS_ERROR_SCALE


def compute_pixel_loss(estimates: Tensor, tiles: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return ln(1 + each tile's scaled squared error): summed with `weights`, and in their shape.

    The logarithm keeps the frames at a low SNR from outweighing those at a high one.
    """
    errors = (estimates.float() - tiles).square().mean((1, 2, 3))
    losses = (errors / LOSS_ERROR_SCALE).log1p()[:, None].expand_as(weights)
    return (losses * weights).sum(), losses


class TileReader(ModuleReader):
    """An adapter for a module from `heard` to tiles or, if the system has a goal, to its logits."""

    def __init__(self, module: nn.Module, system: System) -> None:
        super().__init__(module)
        self._system = system

    @override
    def logits(self, heard: Heard, tokens: Tensor | None = None) -> Tensor:
        """Return the module's output: tiles [batch, 3, size, size], or logits [batch, classes]."""
        system = self._system
        device = heard.sinr.device.type
        mixed = system.mixed_precision and torch.is_autocast_enabled(device)
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            output = self.module(heard)
        goal = system.design.goal
        shape = (
            system.images.mean_tile.shape
            if goal is None
            else system.images.list_class_counts()[goal].shape
        )
        expected = [len(heard.sinr), *shape]
        if not isinstance(output, Tensor) or list(output.shape) != expected:
            actual = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise RunError(f"{type(system).__name__}'s decoder must give {expected}, not {actual}")
        return output.float()

    @override
    def decode(self, heard: Heard) -> Tensor:
        """Return tiles. A decoder with a goal has no pixels, and gives the blind guess."""
        if self._system.design.goal is None:
            return self.logits(heard)
        return heard.sinr.new_tensor(self._system.images.mean_tile).expand(
            len(heard.sinr), -1, -1, -1
        )

    @override
    def classify(self, heard: Heard) -> dict[int, Tensor]:
        assert self._system.design.goal is not None
        return {self._system.design.goal: self.logits(heard)}

    def forward(self, heard: Heard, tiles: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss summed with `weights` [batch, 3], and each tile's in that shape."""
        if self._system.design.goal is None:
            return compute_pixel_loss(self.logits(heard), tiles, weights)
        return compute_attribute_loss(
            self.classify(heard), heard.labels, weights, self._system.schema
        )
