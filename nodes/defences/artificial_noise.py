"""Power control, with the spare power sent as noise in every direction that Bob cannot hear."""

from typing import TYPE_CHECKING

from . import Emission
from .power_control import PowerControl

if TYPE_CHECKING:
    from torch import Tensor


class ArtificialNoise(PowerControl):
    """Power control, with the remaining power as noise in Bob's null space."""

    def shape(self, link: Tensor) -> Emission:
        beam = super().shape(link).beam
        antennas = link.shape[1]
        toward = link / link.norm(dim=1, keepdim=True)
        null_space = link.new_ones(antennas).diag() - toward.conj()[:, :, None] * toward[:, None, :]
        spare = (1 - beam.norm(dim=1).square()).clamp(min=0) / (antennas - 1)
        return Emission(beam, spare.sqrt()[:, None, None] * null_space)
