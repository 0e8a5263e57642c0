"""What links do to frames and to gradients.

Gains are [batch, symbols, receiving antennas, sending antennas], with one entry for all symbols
under block fading. They are scaled so that the noise has unit variance per complex symbol: a gain's
squared magnitude is an SNR. Signals are [batch, antennas, symbols].
"""

import numpy as np

from ..shared.arrays import Array


def _compute_hermitian(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


def propagate_signal(gains: Array, signal: Array) -> Array:
    """Return the received signal of eq. 2, before the noise."""
    if gains.shape[3] == 1:
        return np.asarray(gains[..., 0].mT * signal)
    if gains.shape[1] == 1:
        return np.asarray(gains[:, 0] @ signal)
    return np.asarray(np.einsum("bsrm,bms->brs", gains, signal))


def adjoint(gains: Array, gradient: Array) -> Array:
    """Return the gradient with respect to the sent signal, given that of the received one."""
    return propagate_signal(_compute_hermitian(gains), gradient)


def compute_received_covariance(gains: Array, covariance: Array) -> Array:
    """Return the covariance at the receiving antennas of noise radiated with `covariance`."""
    wide = gains.astype(np.complex128)
    return np.asarray(wide @ covariance @ _compute_hermitian(wide))


def compute_sinr(gain: Array, covariance: Array) -> Array:
    """Return the best linear combiner's SINR [batch, symbols], for `gain` [batch, symbols, n]."""
    if gain.shape[2] == 1:
        combiner = gain / covariance[..., 0]
    elif covariance.shape[1] == 1:
        combiner = np.linalg.solve(covariance[:, 0], gain.mT).mT
    else:
        combiner = np.linalg.solve(covariance, gain[..., None])[..., 0]
    return np.asarray((combiner.conj() * gain).sum(-1).real)


def compute_equivalent_sinr(sinr: Array) -> Array:
    """Return [batch] the one SINR that has the same capacity as these [batch, symbols]."""
    return np.asarray(np.expm1(np.log1p(sinr).mean(1)))
