"""What the links themselves allow, whoever is decoding. Arrays are [sentences]."""

import numpy as np

from ..arrays import Array


def compute_capacity_bits(sinr: Array) -> Array:
    """Return the capacity per complex symbol."""
    return np.asarray(np.log2(1 + sinr.astype(np.float64)))


def compute_secrecy_capacity_bits(bob_sinr: Array, eve_sinr: Array) -> Array:
    """Return the secrecy capacity (eq. 11) of each fading block."""
    return np.asarray(
        np.maximum(compute_capacity_bits(bob_sinr) - compute_capacity_bits(eve_sinr), 0)
    )
