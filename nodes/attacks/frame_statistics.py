"""Statistics of received frames, each of which some kind of weak cipher leaves unchanged."""

from collections.abc import Iterator

import torch
from torch import Tensor

_MAX_PRODUCT_SYMBOLS = 256
_DEFAULT_BLOCK_SYMBOLS = 8


class Features:
    """Real or complex `values` [frames, features], as the input of a linear classifier."""

    def __init__(self, values: Tensor) -> None:
        self._values = values.flatten(1)

    def compute_moments(self, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return each feature's mean and mean squared magnitude over `rows`, under `weights`."""
        values = self._values[rows]
        return weights.to(values) @ values, weights @ compute_energy(values)

    def apply_weights(self, rows: Tensor, weights: Tensor) -> Tensor:
        """Return the scores [classifiers, rows] under `weights` [classifiers, features]."""
        return (weights.conj() @ self._values[rows].T).real


class ProductFeatures(Features):
    """The product of each of `left` with each of `right`, both [frames, n], formed implicitly."""

    def __init__(self, left: Tensor, right: Tensor) -> None:
        self._left = left
        self._right = right.resolve_conj()

    def compute_moments(self, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        left = self._left[rows]
        right = self._right[rows]
        mean = (left.T * weights) @ right
        square = (compute_energy(left).T * weights) @ compute_energy(right)
        return mean.flatten(), square.flatten()

    def apply_weights(self, rows: Tensor, weights: Tensor) -> Tensor:
        matrices = weights.conj().unflatten(1, (self._left.shape[1], -1))
        return torch.sum((self._left[rows] @ matrices * self._right[rows]).real, 2)


def compute_energy(values: Tensor) -> Tensor:
    """Return the squared magnitudes of real or complex `values`."""
    return values.real.square() + values.imag.square() if values.is_complex() else values.square()


def iter_symbol_features(symbols: Tensor, length: int) -> Iterator[Features]:
    """Yield the families of features of `symbols` [frames, n], which carry `length` positions."""
    size = symbols.shape[1]
    block_size = size // length if size >= 2 * length else min(_DEFAULT_BLOCK_SYMBOLS, size)
    blocks = symbols[:, : size - size % block_size].unflatten(1, (-1, block_size))
    energies = compute_energy(symbols)
    block_energies = compute_energy(blocks)
    squares = symbols.square()
    reals = torch.view_as_real(symbols).flatten(1)

    # Unchanged by a static key, by sign flips, by quarter turns, and by any phases.
    yield from map(Features, (symbols, squares, squares.square() / (1 + energies), energies))
    yield Features(block_energies.sum(2))
    yield Features(energies.sum(1, keepdim=True))
    # Unchanged by permutations of the symbols, of the blocks, or within blocks.
    for values in (energies, reals, reals.abs(), block_energies, block_energies.sum(2)):
        yield Features(values.sort().values)
    yield from map(Features, (blocks.sum(1), symbols.sum(1, keepdim=True), block_energies.sum(1)))
    yield Features(compute_energy(torch.fft.fft(symbols, norm="ortho")))  # By a cyclic shift.
    # Unchanged by one unitary map of every block, or by one that mixes the blocks.
    corner = blocks[:, :32, :32]
    across = corner @ corner.mH
    within = corner.mH @ corner
    yield from map(Features, (across, compute_energy(across), within, compute_energy(within)))
    yield Features(corner.mT @ corner)
    yield Features(torch.linalg.eigvalsh(within))
    # Unchanged by key material that is used for more than one symbol.
    half = _MAX_PRODUCT_SYMBOLS // 2
    ends = symbols if size <= 2 * half else torch.cat([symbols[:, :half], symbols[:, -half:]], 1)
    yield ProductFeatures(ends, ends.conj())
    yield ProductFeatures(ends, ends)
    yield ProductFeatures(ends.square(), ends.square().conj())
    yield ProductFeatures(compute_energy(ends) - 1, compute_energy(ends) - 1)
