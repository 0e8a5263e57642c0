"""Estimating the channel from pilots: linear MMSE interpolation over time and frequency."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ...shared.radio.layout import Layout, compute_frequencies_hz
from ...shared.radio.statistics import compute_correlation

_NEGLIGIBLE = 1e-7  # Of the largest eigenvalue.
_MIN_SNR = 0.05
# A beam on each subcarrier flattens Bob's channel, so he takes the share that fits his pilots best.
_FLAT_SHARES = (0.0, 0.9, 0.99)


def estimate_channel(signal: Tensor, covariance: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
    """Return gains and error variances [batch, n, antennas], where n is 1 under block fading.

    The receiver knows the shape of the fading's correlation, and takes its power from the frame.
    """
    noise = covariance[:, 0].diagonal(0, 1, 2).real.float()[..., None]
    energy = torch.view_as_real(signal).square().sum(3).mean(2, keepdim=True)
    power = torch.maximum(energy - noise, _MIN_SNR * noise)
    pilots = signal[..., torch.from_numpy(layout.pilot_indices).to(signal.device)]
    gains = []
    errors = []
    fits = []
    for flat_share in _FLAT_SHARES if layout.radio.multipath else _FLAT_SHARES[:1]:
        basis, eigenvalues, spread = (
            p.to(signal.device) for p in _compute_fading_modes(layout, flat_share)
        )
        modes = pilots @ basis
        variances = power * eigenvalues + noise
        gains.append((modes * (power / variances)) @ spread)
        errors.append(power * (1 - (power / variances) @ spread.abs().square()).clamp(min=0))
        # The pilots' log-likelihood, less that of noise alone.
        explained = torch.view_as_real(modes).square().sum(3) * (1 / noise - 1 / variances)
        fits.append((explained - (variances / noise).log()).sum((1, 2)))
    best = torch.stack(fits).argmax(0)
    rows = torch.arange(len(signal), device=signal.device)
    return torch.stack(gains)[best, rows].mT, torch.stack(errors)[best, rows].mT


@lru_cache(256)
def _compute_fading_modes(layout: Layout, flat_share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the Karhunen–Loève modes of the fading at the pilots.

    They are given as the map [pilots, modes] from received pilots to modes, the modes' variances,
    and their covariances [modes, n] with the fading at each symbol.
    """
    radio = layout.radio
    pilots = layout.pilot_indices
    times_s = layout.times_s[layout.period]
    offsets_hz = compute_frequencies_hz(radio)[layout.subcarrier]
    lags_s, gaps_hz = (axis[:, None] - axis[pilots] for axis in (times_s, offsets_hz))
    with_pilots = (1 - flat_share) * compute_correlation(radio, lags_s, gaps_hz)
    with_pilots += flat_share * compute_correlation(radio, lags_s, 0 * gaps_hz)
    eigenvalues, vectors = np.linalg.eigh(with_pilots[pilots])
    kept = eigenvalues > _NEGLIGIBLE * eigenvalues[-1]
    varies = radio.multipath or radio.speed_m_s
    spread = (with_pilots if varies else with_pilots[:1]) @ vectors[:, kept]
    return (
        torch.tensor((layout.pilots[:, None] * vectors[:, kept]).conj(), dtype=torch.cfloat),
        torch.tensor(eigenvalues[kept], dtype=torch.float),
        torch.tensor(spread.T, dtype=torch.cfloat),
    )
