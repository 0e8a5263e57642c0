"""Putting Alice's symbols on her antennas under a defence, within the power limit."""

import math

import numpy as np
import torch
from torch import Tensor

from ...shared import plugins
from ...shared.arrays import Array
from ...shared.draws import Draws
from ...shared.errors import RunError
from ...shared.radio.layout import fit_layout
from ...shared.scenario.config import ChannelConfig, DefenceConfig
from ...shared.wire.messages import Frame, Sound, Sounding
from ..defences import Defence, Emission

# Probability that no sounded block passes the threshold; Alice then sends in the last one.
_NO_GOOD_BLOCK = 1e-6


class Shaper:
    """Under a defence or, without one, at full power from one antenna."""

    def __init__(self, defence: Defence | None, config: DefenceConfig | None) -> None:
        self._defence = defence
        self._config = config or DefenceConfig()

    @property
    def has_defence(self) -> bool:
        """Whether a defence sets the beam and its power."""
        return self._defence is not None

    def build_request(self) -> Sound:
        duty_cycle = self._config.duty_cycle
        blocks = math.ceil(math.log(_NO_GOOD_BLOCK, 1 - duty_cycle)) if duty_cycle < 1 else 1
        return Sound(antennas=self._config.antennas, blocks=blocks)

    def shape(self, sounding: Sounding) -> tuple[Tensor, Emission, Array]:
        """Return Bob's link, the emission and the blocks skipped, for the first acceptable block.

        Under OFDM, the link and the emission have a row for each subcarrier of each frame.
        """
        good = sounding.ranks >= 1 - self._config.duty_cycle
        good[:, -1] = True
        idle = good.argmax(1)
        link = torch.from_numpy(sounding.gains[np.arange(len(idle)), idle])
        link = link.flatten(0, 1).to(torch.cdouble)
        if self._defence is None:
            return link, Emission(torch.ones_like(link)), idle
        with plugins.wrap_plugin_errors([self._config.kind]):
            return link, _validate_emission(self._defence, link), idle


def _validate_emission(defence: Defence, link: Tensor) -> Emission:
    beam, noise = Emission(*defence.shape(link))
    if beam.shape != link.shape or not (noise is None or noise.shape[:-1] == link.shape):
        raise RunError(f"the defence must give tensors that start [batch, {link.shape[1]}]")
    parts = [part.to(torch.cdouble) for part in (beam, noise) if part is not None]
    power = torch.cat([part.flatten(1) for part in parts], 1).norm(dim=1).max() ** 2
    if not power <= 1 + 1e-5:
        raise RunError(f"the defence would radiate {power:.3g} times the power limit")
    return Emission(*parts)


def build_frame(
    symbols: Tensor, emission: Emission, draws: Draws, radio: ChannelConfig
) -> tuple[Frame, Tensor]:
    """Return the frame, and the part of its signal [batch, antennas, size] that has a gradient.

    Pilots go through the beam and under the noise, as the data do.
    """
    batch = len(symbols)
    layout = fit_layout(radio, symbols.shape[1])
    if len(layout.pilots):
        pilots = torch.from_numpy(layout.pilots).to(symbols.device).expand(batch, -1)
        order = np.concatenate([layout.data_indices, layout.pilot_indices]).argsort()
        symbols = torch.cat([symbols, pilots], 1)[:, order]
    beam = emission.beam.to(torch.cfloat).unflatten(0, (batch, -1)).numpy(force=True)
    signal = (
        torch.from_numpy(layout.expand_to_symbols(beam)).to(symbols.device).mT * symbols[:, None]
    )
    radiated = signal.numpy(force=True)
    covariance = None
    if emission.noise is not None:
        noise = emission.noise.unflatten(0, (batch, -1))
        secret = draws.normal("artificial noise", noise.shape[3], layout.size)
        shape = layout.expand_to_symbols(noise.to(torch.cfloat).numpy(force=True))
        if shape.shape[1] == 1:
            radiated = radiated + shape[:, 0] @ secret
        else:
            radiated = radiated + np.einsum("bsmn,bns->bms", shape, secret)
        covariance = (noise @ noise.mH).to(torch.cdouble).numpy(force=True)
    return Frame(signal=radiated, beam=beam, noise=covariance), signal
