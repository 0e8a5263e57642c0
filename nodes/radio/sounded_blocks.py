"""The next fading blocks as Alice has sounded them, and the assumed Eve's law in each."""

from typing import NamedTuple

import torch

from ...shared.arrays import Array
from ...shared.scenario.config import ChannelConfig
from ...shared.secrecy.accounting import EveLaw
from ...shared.wire.messages import Sounding
from ..defences import Emission
from .shaping import Shaper


class SoundedBlocks(NamedTuple):
    """What Alice would radiate in each block at full power, and what she expects of it."""

    emission: Emission
    idle: Array
    """[blocks] those that a defence lets pass before each."""
    sinr: Array
    """[blocks] Bob's."""
    sounding: Sounding

    @classmethod
    def create_from(cls, sounding: Sounding, shaper: Shaper) -> SoundedBlocks:
        """Apply any defence to the `sounding`."""
        link, emission, idle = shaper.shape(sounding)
        sinr = (link * emission.beam).sum(1).abs().square()
        if emission.noise is not None:
            sinr /= 1 + (link[:, None] @ emission.noise).abs().square().sum((1, 2))
        return cls(emission, idle, sinr.numpy(), sounding)

    def scale_emission(self, rows: Array, powers: Array) -> Emission:
        """Return the emission of `rows`, with the beams at `powers`. At 0 nothing is radiated."""
        beam, noise = self.emission
        amplitudes = torch.from_numpy(powers).sqrt()[:, None]
        if noise is not None:
            noise = noise[rows] * (amplitudes[..., None] > 0)
        return Emission(beam[rows] * amplitudes, noise)

    def build_eve_law(self, emission: Emission, antennas: int, radio: ChannelConfig) -> EveLaw:
        """Return the law of the SINR of an Eve with `antennas`, under each row of `emission`."""
        beam, noise = emission
        sending = beam.shape[1]
        power = beam.abs().square().sum(1).clamp(min=1e-30)
        ratio = torch.zeros_like(power)
        if noise is not None and sending > 1:
            # Noise counts only where it is even over all the directions orthogonal to the beam.
            covariance = noise @ noise.mH
            level = covariance.diagonal(0, 1, 2).sum(1).real / (sending - 1)
            along = beam[:, :, None] * beam.conj()[:, None] / power[:, None, None]
            error = covariance - level[:, None, None] * (torch.eye(sending) - along)
            ratio = level * (error.abs().amax((1, 2)) <= 1e-6 * level) / power
        # Noise that reaches Bob affects his public answers, so its direction does not count.
        streams = max(sending - 1 - bool(radio.sounding_error or radio.speed_m_s), 0)
        share = self.sounding.line_of_sight_share
        snr = self.sounding.assumed_snr * power.numpy()
        return EveLaw(antennas, (1 - share) * snr, share * sending * snr, streams, ratio.numpy())
