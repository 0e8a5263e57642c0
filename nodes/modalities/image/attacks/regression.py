"""Closed-form attacks, which need only the covariance of the encoder's symbols."""

from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar, override

from ....attacks import Attack

if TYPE_CHECKING:
    from torch import Tensor

    from ....networks.decoder import Heard


class Regression(Attack):
    """The linear estimate of the pixels with the least squared error at each frame's SINR."""

    knows: ClassVar[Collection[str]] = ("encoder", "text")
    needs: ClassVar[Collection[str]] = ("image", "analog")
    uses_system_scale = False

    @override
    def setup(self) -> None:
        from .gaussian_model import GaussianModel

        self.model = GaussianModel.fit_encoder(self.encoder, self.text[0], self.device)

    @override
    def decode(self, heard: Heard) -> Tensor:
        return self.model.estimate_tiles(heard)
