"""Scattered paths as Gaussian fields over time and frequency, and the direct path's phases.

Paths are [..., receiving, sending, paths] unit Gaussians, one for each delay in the profile.
"""

import math

import numpy as np

from ..shared.arrays import Array
from ..shared.draws import Draws
from ..shared.radio.layout import compute_frequencies_hz
from ..shared.radio.statistics import compute_doppler_hz, get_profile
from ..shared.scenario.config import ChannelConfig


def compute_steering(angles_deg: Array | float, antennas: int) -> Array:
    """Return [angles, antennas] a half-wavelength array's direct paths, by angle off broadside."""
    sines = np.sin(np.radians(np.atleast_1d(angles_deg)))
    return np.asarray(np.exp(-1j * np.pi * sines[:, None] * np.arange(antennas)))


def compute_frequency_response(radio: ChannelConfig, paths: Array) -> Array:
    """Return [..., subcarriers, receiving, sending] with unit variance."""
    if not radio.multipath:
        return np.moveaxis(paths, -1, -3)
    _, delays_s, powers = get_profile(radio)
    phases = np.exp(-2j * np.pi * delays_s[:, None] * compute_frequencies_hz(radio))
    weights = (np.sqrt(powers)[:, None] * phases).astype(np.complex64)
    return np.moveaxis(np.tensordot(paths, weights, 1), -1, -3)


def apply_doppler(
    radio: ChannelConfig, paths: Array, times_s: Array, draws: Draws, name: str
) -> Array:
    """Return [batch, times, ...]: what `paths` [batch, ...] become at each of `times_s` from now.

    Each is a sum of sinusoids with Gaussian weights. Their Doppler shifts are the nodes of a
    Gauss–Chebyshev quadrature, which makes the autocorrelation Jakes' J₀ to within rounding.
    """
    phases = 2 * np.pi * compute_doppler_hz(radio) * times_s
    count = math.ceil(0.6 * phases.max()) + 6
    weights = draws.normal(name, *paths.shape[1:], count, paired=True) * count**-0.5
    weights += (paths[..., None] - weights.sum(-1, keepdims=True)) / count  # Given their sum now.
    shifts = np.cos((np.arange(count) + 0.5) * np.pi / count)
    sinusoids = np.exp(1j * shifts[:, None] * phases).astype(np.complex64)
    return np.moveaxis(np.tensordot(weights, sinusoids, 1), -1, 1)
