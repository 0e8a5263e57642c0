"""The fading's public statistics: its direct path, its delay profile and its Doppler shift."""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..scenario.config import ChannelConfig

LIGHT_M_PER_S = 299_792_458.0
_DIRECT_PATH_DOPPLER_RATIO = 0.7  # Of the maximum shift: 3GPP TR 38.901, section 7.7.2.


class Profile(NamedTuple):
    """A power delay profile."""

    line_of_sight_share: float
    """The share of the mean power that arrives by the direct path, which has no delay."""
    delays_s: Array
    powers: Array
    """Both [paths], of the scattered paths. The powers sum to 1."""


def get_profile(radio: ChannelConfig) -> Profile:
    if radio.multipath:
        share, delays, powers = _load_tdl_profile(radio.fading)
        return Profile(share, delays * radio.delay_spread_s, powers)
    k_factor = 10 ** (radio.rician_k_db / 10)
    share = {"awgn": 1.0, "rician": k_factor / (k_factor + 1)}.get(radio.fading, 0.0)
    return Profile(share, np.zeros(1), np.ones(1))


@cache
def compute_fading_margin_db(radio: ChannelConfig) -> float:
    """Return how far below its mean a flat fade is in 15% of frames.

    About that outage maximises the mean PSNR of a fixed-rate code under Rayleigh fading.
    """
    from scipy.special import chndtrix  # Slow to import.

    if (share := get_profile(radio).line_of_sight_share) == 1:
        return 0.0
    power = (1 - share) / 2 * chndtrix(0.15, 2, 2 * share / (1 - share))
    return float(-10 * np.log10(power))


def compute_doppler_hz(radio: ChannelConfig) -> float:
    """Return the largest Doppler shift at Bob."""
    return radio.speed_m_s * radio.carrier_hz / LIGHT_M_PER_S


def compute_direct_path_rotation(radio: ChannelConfig, times_s: Array) -> Array:
    """Return the phasor by which Bob's motion has turned the direct path at each of `times_s`."""
    shift_hz = (
        0.0 if radio.fading == "awgn" else _DIRECT_PATH_DOPPLER_RATIO * compute_doppler_hz(radio)
    )
    return np.asarray(np.exp(2j * np.pi * shift_hz * times_s))


def compute_correlation(radio: ChannelConfig, lag_s: Array, offset_hz: Array) -> Array:
    """Return E[h(t + lag, f + offset) · h*(t, f)] for unit mean power, under Jakes' model."""
    from scipy.special import j0  # Slow to import.

    share, delays_s, powers = get_profile(radio)
    offsets, index = np.unique(offset_hz, return_inverse=True)
    in_frequency = (np.exp(-2j * np.pi * offsets[:, None] * delays_s) @ powers)[index]
    in_time = j0(2 * np.pi * compute_doppler_hz(radio) * lag_s)
    direct = compute_direct_path_rotation(radio, lag_s)
    return np.asarray(share * direct + (1 - share) * in_time * in_frequency)


@cache
def _load_tdl_profile(name: str) -> Profile:
    """Read a 3GPP TR 38.901 profile, in delay spreads, from Sionna's data files."""
    models = Path(str(files("sionna")), "phy/channel/tr38901/models")
    table = json.loads(max(models.rglob(f"{name.upper()}.json")).read_bytes())
    powers = 10 ** (np.array(table["powers"]) / 10)
    direct = table["los"]
    scattered = powers[direct:]
    share = float(powers[:direct].sum() / powers.sum())
    return Profile(share, np.array(table["delays"][direct:]), scattered / scattered.sum())
