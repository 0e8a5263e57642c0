"""From a receiver's antennas to what its decoder is given."""

import torch
from torch import Tensor

from ...shared.radio.layout import get_layout
from ...shared.wire.messages import Reception
from ..networks.decoder import Heard
from .estimation import estimate_channel


def equalise_signal(signal: Tensor, reception: Reception) -> Heard:
    """Estimate the channel if necessary, and combine the antennas of the received `signal`."""
    covariance = torch.from_numpy(reception.covariance).to(signal.device)
    gain = None if reception.gain is None else torch.from_numpy(reception.gain).to(signal.device)
    if reception.radio is None:
        assert gain is not None
        return combine_antennas(signal, gain, covariance)
    layout = get_layout(reception.radio, signal.shape[2])
    if gain is None:
        gain, error = estimate_channel(signal, covariance, layout)
        covariance = covariance + error.diag_embed()  # The estimation error acts as more noise.
    data = torch.from_numpy(layout.data_indices).to(signal.device)
    state = (part if part.shape[1] == 1 else part[:, data] for part in (gain, covariance))
    return combine_antennas(signal[..., data], *state)


def combine_antennas(signal: Tensor, gain: Tensor, covariance: Tensor) -> Heard:
    """Apply the linear MMSE combiner, which has the highest SINR of any.

    Shapes are [batch, antennas, symbols], [batch, n, antennas] and [batch, n, antennas, antennas],
    where n is the symbols or 1.
    """
    wide = gain.to(covariance.dtype)
    if gain.shape[2] == 1:
        combiner = wide / covariance[..., 0]
    elif covariance.shape[1] == 1:
        combiner = torch.linalg.solve_ex(covariance[:, 0], wide.mT)[0].mT
    else:
        combiner = torch.linalg.solve_ex(covariance, wide[..., None])[0][..., 0]
    sinr = (combiner.conj() * gain).sum(2).real
    weights = (combiner.conj() / (1 + sinr[..., None])).to(signal.dtype)
    symbols = (weights.mT * signal).sum(1)
    if sinr.shape[1] == 1:
        return Heard(symbols, sinr[:, 0].float())
    error = (1 / (1 + sinr)).mean(1)
    return Heard(symbols, ((sinr / (1 + sinr)).mean(1) / error).float(), symbol_sinr=sinr.float())
