"""The interface of a defence: how Alice spends her power once she knows Bob's link, never Eve's."""

from typing import TYPE_CHECKING, NamedTuple

from ...shared.plugins import Plugin
from ...shared.scenario.config import DefenceConfig

if TYPE_CHECKING:
    from torch import Tensor


class Emission(NamedTuple):
    """Alice radiates beam·x + noise·z, for her symbols x and secret unit Gaussians z.

    For each sentence, the squared magnitudes in both together may sum to at most 1.
    """

    beam: Tensor
    """[batch, antennas] complex."""
    noise: Tensor | None = None
    """[batch, antennas, streams] complex."""


class Defence(Plugin):
    """A rule for Alice's beam and artificial noise."""

    table = "defences"

    def __init__(self, config: DefenceConfig) -> None:
        self.options = self.read_options(config.options)
        self.config = config

    def shape(self, link: Tensor) -> Emission:
        """Return the emission for Bob's gain `link` [batch, antennas]: SNR = |Σ link·beam|²."""
        raise NotImplementedError
