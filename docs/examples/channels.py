"""Two channel models of a user's own."""

import numpy as np

from deepssc.channel.models import ChannelModel, Link


class PhaseNoise(ChannelModel):
    """Rayleigh fading and an oscillator that wanders. It has an adjoint, so networks can train."""

    class Options(ChannelModel.Options):
        step_rad: float = 0.05

    def _wander(self, link: Link, symbols: int) -> np.ndarray:
        steps = 2**0.5 * self.options.step_rad * link.draws.normal("phase", 1, symbols).real
        return np.exp(1j * steps.cumsum(2))

    def apply(self, link: Link, signal: np.ndarray) -> np.ndarray:
        return super().apply(link, signal) * self._wander(link, signal.shape[2])

    def adjoint(self, link: Link, signal: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return super().adjoint(link, signal, gradient * self._wander(link, signal.shape[2]).conj())


class Clipping(ChannelModel):
    """An amplifier that saturates. It has no adjoint, so it is for scoring only."""

    def apply(self, link: Link, signal: np.ndarray) -> np.ndarray:
        return super().apply(link, signal / np.maximum(np.abs(signal), 1))
