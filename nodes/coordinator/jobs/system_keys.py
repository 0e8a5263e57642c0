"""Each party's copy of a system's key: shared beforehand, or estimated from the channel."""

import numpy as np

from ....shared.arrays import Array
from ....shared.draws import Draws, create_generator
from ....shared.radio.statistics import get_profile
from ....shared.roles import ALICE, BOB
from ..planning.stages import Setting

_BELOW_ONE = np.float32(1 - 2**-24)  # Rounding to float32 may give 1.


def draw_system_key(setting: Setting, draws: Draws, purpose: str) -> Array:
    """Return [rows, key_size] float32 in [0, 1): new for each frame, or one for the whole run."""
    system = setting.system
    if system.key_per_frame:
        key = draws.uniform(purpose, system.key_size)
    else:
        static_key = create_generator(setting.seed, purpose).random(system.key_size)
        key = np.tile(static_key, (draws.rows, 1))
    return np.minimum(key.astype(np.float32), _BELOW_ONE)


def estimate_channel_key(setting: Setting, draws: Draws, role: str, snr_db: Array) -> Array:
    """Return the estimate by `role` of key_size / 2 independent fades of the link of Alice and Bob.

    Each real or imaginary part is mapped to [0, 1) by its distribution function. A direct path is
    public, so only the scattered power counts. An Eve combines her antennas' estimates optimally.
    """
    from scipy.special import ndtr, ndtri  # Slow to import.

    snr = 10 ** (snr_db / 10) * (1 - get_profile(setting.radio).line_of_sight_share)
    if role not in (ALICE, BOB):
        site = setting.sites[role]
        gains = (
            setting.bob.distance_m / np.array(site.distances_m)
        ) ** setting.radio.path_loss_exponent
        antenna_snr = snr[:, None] * gains
        shared_power = np.square(site.correlations)
        snr = (shared_power * antenna_snr / (1 + (1 - shared_power) * antenna_snr)).sum(1)
    fading, noise = (
        ndtri(draw_system_key(setting, draws, purpose).clip(min=2**-24))
        for purpose in ("key", f"key noise/{role}")
    )
    estimate = (np.sqrt(snr[:, None]) * fading + noise) / np.sqrt(1 + snr[:, None])
    return np.asarray(np.minimum(ndtr(estimate).astype(np.float32), _BELOW_ONE))
