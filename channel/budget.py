"""The link budget of the paper's Section IV, in decibels."""

import numpy as np

from ..shared.arrays import Array
from ..shared.radio.statistics import LIGHT_M_PER_S
from ..shared.scenario.config import ChannelConfig

THERMAL_NOISE_DBM_PER_HZ = -174.0


def compute_path_gain_db(radio: ChannelConfig, distance_m: Array | float) -> Array:
    """Return the mean power gain μ·d^-exponent, where μ = (c / 4πf)² is the gain at one metre."""
    reference_db = 20 * np.log10(LIGHT_M_PER_S / (4 * np.pi * radio.carrier_hz))
    return np.asarray(reference_db - 10 * radio.path_loss_exponent * np.log10(distance_m))


def compute_noise_dbm(radio: ChannelConfig) -> float:
    return (
        THERMAL_NOISE_DBM_PER_HZ + 10 * float(np.log10(radio.bandwidth_hz)) + radio.noise_figure_db
    )


def compute_transmit_power_dbm(radio: ChannelConfig, bob_distance_m: float, snr_db: Array) -> Array:
    """Return the power P that gives Bob the mean SNR γ_T."""
    return snr_db + compute_noise_dbm(radio) - compute_path_gain_db(radio, bob_distance_m)


def compute_mean_snr(radio: ChannelConfig, power_dbm: Array, distances_m: Array) -> Array:
    """Return [batch, antennas] plain ratios, from powers [batch] and distances [antennas]."""
    snr_db = (
        power_dbm[:, None] + compute_path_gain_db(radio, distances_m) - compute_noise_dbm(radio)
    )
    return np.asarray(10 ** (snr_db / 10))
