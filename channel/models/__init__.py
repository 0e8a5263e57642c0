"""The interface of a channel model. Its defaults are the built-in laws of fading."""

from typing import NamedTuple

from ...shared import plugins
from ...shared.arrays import Array
from ...shared.draws import Draws
from ...shared.plugins import Plugin
from ...shared.radio.statistics import get_profile
from ...shared.scenario.config import ChannelConfig
from ...shared.wire.specs import PluginSpec
from .. import propagation


class Link(NamedTuple):
    """From one transmitter to one receiver, for one batch."""

    gains: Array
    """[batch, symbols or 1, receiving, sending], over noise of unit variance."""
    draws: Draws
    """For further randomness. Equal calls give equal numbers, so the adjoint can repeat them."""


class ChannelModel(Plugin):
    """A law of fading and propagation, with its adjoint."""

    def __init__(self, config: ChannelConfig) -> None:
        self.options = self.read_options(config.options)
        self.config = config

    def draw(self, scatter: Array, direct: Array) -> Array:
        """Return coefficients of unit mean power, shaped as `scatter` [..., receiving, sending].

        `scatter` has unit Gaussians, which already vary with motion and frequency. `direct`
        has the phases of the line of sight, and broadcasts against `scatter`.
        """
        share = get_profile(self.config).line_of_sight_share
        coefficients: Array = share**0.5 * direct + (1 - share) ** 0.5 * scatter
        return coefficients

    def apply(self, link: Link, signal: Array) -> Array:
        """Map `signal` [batch, sending, symbols] to noise-free [batch, receiving, symbols]."""
        return propagation.propagate_signal(link.gains, signal)

    def adjoint(self, link: Link, signal: Array, gradient: Array) -> Array:
        """Return the gradient with respect to `signal`, given that of `apply`'s output."""
        return propagation.adjoint(link.gains, gradient)


def create_channel_model(config: ChannelConfig, digest: str = "") -> ChannelModel:
    """Return the built-in model, or the user's class that `keys.fading` names."""
    if not plugins.is_custom(config.fading):
        return ChannelModel(config)
    return plugins.resolve_class(PluginSpec(kind=config.fading, digest=digest), ChannelModel)(
        config
    )
