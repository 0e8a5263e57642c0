"""Where a frame's symbols go: among the pilots, and on the OFDM grid."""

import math
from functools import cached_property, lru_cache

import numpy as np

from ..arrays import Array
from ..draws import create_generator
from ..scenario.config import ChannelConfig
from .statistics import get_profile


def count_subcarriers(radio: ChannelConfig) -> int:
    """Return the number of subcarriers, which is 1 under flat fading."""
    return radio.subcarriers if radio.multipath else 1


def compute_frequencies_hz(radio: ChannelConfig) -> Array:
    """Return [subcarriers] offsets from the carrier, in the FFT's order."""
    return np.fft.fftfreq(count_subcarriers(radio), 1 / radio.bandwidth_hz)


def compute_channel_memory(radio: ChannelConfig) -> int:
    """Return the last path's delay, in samples."""
    return math.ceil(float(get_profile(radio).delays_s.max()) * radio.bandwidth_hz - 1e-9)


def get_cyclic_prefix(radio: ChannelConfig) -> int:
    given = radio.cyclic_prefix if radio.multipath else None
    return compute_channel_memory(radio) if given is None else given


def compute_symbol_period_s(radio: ChannelConfig) -> float:
    """Return the duration of an OFDM symbol with its prefix, or of one single-carrier symbol."""
    return (count_subcarriers(radio) + get_cyclic_prefix(radio)) / radio.bandwidth_hz


def generate_known_symbols(name: str, count: int) -> Array:
    """Return [count] QPSK symbols that everyone knows."""
    quadrants = create_generator("known symbols", name).integers(4, size=count)
    return np.asarray(np.exp(0.5j * np.pi * (quadrants + 0.5)), np.complex64)


def _count_pilots(radio: ChannelConfig, size: int) -> int:
    return max(1, int(size * radio.pilot_share + 1e-9)) if radio.csi == "pilots" else 0


def _build_interleaver(count: int) -> Array:
    """Return a permutation in which neighbours are far apart, by the golden ratio."""
    stride = round(0.382 * count)
    while math.gcd(stride, count) > 1:
        stride += 1
    return np.arange(count) * stride % count


class Layout:
    """Of a frame of `size` symbols, pilots included. Signals are [batch, antennas, size]."""

    def __init__(self, radio: ChannelConfig, size: int) -> None:
        self.radio = radio
        self.size = size
        count = _count_pilots(radio, size)
        self._carriers = count_subcarriers(radio)
        # Neighbours go far apart in frequency, so that a token's symbols do not fade together.
        self.period, rank = np.divmod(np.arange(size), self._carriers)
        """[size] the OFDM symbol, or on a single carrier the instant, that holds each symbol."""
        self.subcarrier = _build_interleaver(self._carriers)[rank]
        self.pilots = generate_known_symbols("pilots", count)
        self.pilot_indices = self._choose_pilot_indices(count)
        self.data_indices = np.delete(np.arange(size), self.pilot_indices)

    def _choose_pilot_indices(self, count: int) -> Array:
        """Return indices that are evenly spaced in time and, under OFDM, in frequency."""
        indices = ((np.arange(count) + 0.5) * self.size / max(count, 1)).astype(np.int64)
        if self._carriers > 1 and count:
            targets = ((_build_interleaver(count) + 0.5) / count - 0.5) * self._carriers
            offsets = np.fft.fftfreq(self._carriers)[self.subcarrier]
            free = np.ones(self.size, bool)
            for pilot, target in enumerate(targets):
                near = np.flatnonzero(free & (abs(self.period - self.period[indices[pilot]]) <= 1))
                indices[pilot] = near[np.abs(offsets[near] * self._carriers - target).argmin()]
                free[indices[pilot]] = False
        return np.sort(indices)

    @cached_property
    def uses(self) -> int:
        """Channel uses: whole OFDM symbols with their prefixes, or the symbols of one carrier."""
        return len(self.times_s) * (self._carriers + get_cyclic_prefix(self.radio))

    @cached_property
    def occupied_uses(self) -> float:
        """The share of `uses` that belongs to data and pilots, and not to empty subcarriers."""
        return self.size * (1 + get_cyclic_prefix(self.radio) / self._carriers)

    @cached_property
    def times_s(self) -> Array:
        """[periods] from the start of the frame."""
        return np.arange(self.period[-1] + 1) * compute_symbol_period_s(self.radio)

    def expand_to_symbols(self, values: Array) -> Array:
        """Expand [batch, subcarriers, ...] to [batch, size, ...], unless subcarriers is 1."""
        return values if values.shape[1] == 1 else values[:, self.subcarrier]

    def to_baseband(self, signal: Array) -> Array:
        """Return the complex baseband, at one sample a channel use."""
        periods = self._modulate_periods(signal)
        prefix = get_cyclic_prefix(self.radio)
        extended = periods[..., np.arange(-prefix, self._carriers) % self._carriers]
        return extended.reshape(*signal.shape[:2], -1)

    def sample_reception(self, signal: Array, noise: Array, spare_noise: Array) -> Array:
        """Return the baseband of a noise-free `signal` plus white noise of unit variance.

        `noise` is what each symbol met. `spare_noise` [batch, antennas, uses] is independent of
        it, and fills the prefixes and the empty subcarriers.
        """
        prefix = get_cyclic_prefix(self.radio)
        samples = spare_noise.reshape(*signal.shape[:2], len(self.times_s), -1).copy()
        grid = samples[..., prefix:]
        grid[..., self.period, self.subcarrier] = noise
        samples[..., prefix:] = np.fft.ifft(grid, norm="ortho")
        return np.asarray(self.to_baseband(signal) + samples.reshape(spare_noise.shape))

    def compute_papr_db(self, signal: Array) -> Array:
        """Return [batch] the peak-to-average power ratio at the worst antenna and OFDM symbol."""
        parts = self._modulate_periods(signal) if self._carriers > 1 else signal[:, :, None]
        power = np.square(np.abs(parts))
        ratios = power.max(3) / np.maximum(power.mean(3), 1e-30)
        return np.asarray(10 * np.log10(np.maximum(ratios.max((1, 2)), 1)))

    def _modulate_periods(self, signal: Array) -> Array:
        """Return [batch, antennas, periods, subcarriers] samples, without the prefix."""
        grid = np.zeros((*signal.shape[:2], len(self.times_s), self._carriers), np.complex64)
        grid[..., self.period, self.subcarrier] = signal
        return np.fft.ifft(grid, norm="ortho")


get_layout = lru_cache(256)(Layout)


def fit_layout(radio: ChannelConfig, data_symbols: int) -> Layout:
    size = data_symbols
    while (needed := data_symbols + _count_pilots(radio, size)) > size:
        size = needed
    return get_layout(radio, size)
