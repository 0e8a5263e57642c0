"""Quantising an encoder's symbols to square QAM, within the power limit."""

from functools import cache

import torch
from torch import Tensor


def quantise_symbols(symbols: Tensor, constellation: str) -> Tensor:
    """Round frames [batch, symbols] to unit-energy QAM, with a straight-through gradient.

    Each frame is rounded after the largest gain that keeps its mean energy at most 1.
    """
    if constellation == "none":
        return symbols
    points = int(constellation.removeprefix("qam"))
    reals = torch.view_as_real(symbols.detach()).flatten(1)
    # Levels are the odd numbers. As the gain rises, a value steps up at each even one.
    edges = torch.arange(2, round(points**0.5), 2, device=reals.device)
    order = (edges / reals.abs()[..., None]).flatten(1).argsort(dim=1, stable=True)
    energies = (4 * edges).repeat(reals.shape[1])[order].cumsum(1) + reals.shape[1]
    taken = 3 * energies <= (points - 1) * reals.shape[1]
    steps = torch.zeros_like(taken).scatter_(1, order, taken).view(*reals.shape, len(edges)).sum(2)
    levels = (2 * steps + 1) * torch.where(reals < 0, -1, 1) * (1.5 / (points - 1)) ** 0.5
    return torch.view_as_complex(levels.view(len(reals), -1, 2)) + (symbols - symbols.detach())


@cache
def measure_quantiser_gain(constellation: str) -> float:
    """Return the correlation of unit Gaussian symbols with their quantised values (Bussgang)."""
    generator = torch.Generator().manual_seed(0)
    symbols = torch.randn(1, 1 << 14, dtype=torch.cfloat, generator=generator)
    symbols /= symbols.abs().square().mean().sqrt()
    return float((quantise_symbols(symbols, constellation) * symbols.conj()).real.mean())
