"""Frames as a sampled waveform, and their recovery under an unknown delay, frequency and gain.

A burst is a preamble, and then frames with a midamble before and after each. Its pulses are
root-raised-cosine. The receiver assumes flat fading. It corrects DC offsets and clock drift.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .layout import generate_known_symbols

SAMPLES_PER_SYMBOL = 4
PREAMBLE_SYMBOLS = 256
MIDAMBLE_SYMBOLS = 32
BURST_SYMBOLS = 4096
"""About how many a burst holds: few enough that clocks 100 ppm apart drift under half a symbol."""
FULL_SCALE_RMS = 0.25
"""The samples' RMS amplitude for symbols of unit energy, which leaves 12 dB for peaks."""
_GUARD_SYMBOLS = 16
_ROLL_OFF = 0.35
_DETECTION = 0.33  # Noise gives about 1/16, and a preamble at 0 dB gives 1/2.


def count_frames_per_burst(symbols: int) -> int:
    return max(1, BURST_SYMBOLS // (symbols + MIDAMBLE_SYMBOLS))


def count_overhead_symbols(symbols: int) -> float:
    """Return each frame's share of the rest of a full burst."""
    shared = PREAMBLE_SYMBOLS + MIDAMBLE_SYMBOLS + 2 * _GUARD_SYMBOLS
    return MIDAMBLE_SYMBOLS + shared / count_frames_per_burst(symbols)


def _apply_pulse_filter(samples: Array) -> Array:
    """Return `samples` filtered by the pulse, which has unit energy."""
    cycles = np.fft.fftfreq(len(samples))
    edge = (np.abs(cycles) * SAMPLES_PER_SYMBOL - (1 - _ROLL_OFF) / 2) / _ROLL_OFF
    response = SAMPLES_PER_SYMBOL**0.5 * np.cos(np.pi / 2 * edge.clip(0, 1))
    return np.fft.ifft(np.fft.fft(samples) * response)


class Recovered(NamedTuple):
    """The frames, gains and noise variance that were estimated from a burst."""

    frames: Array
    """[frames, symbols], with the carrier's phase removed."""
    gains: Array
    """[frames] real."""
    noise: float
    """The variance in each symbol."""


class Burst:
    """The waveform of several frames, and the receiver for it."""

    def __init__(self, name: str, frames: Array) -> None:
        """Build the waveform. Its preamble depends on `name`, so no earlier burst matches it."""
        count, self._size = frames.shape
        self._preamble = generate_known_symbols(name, PREAMBLE_SYMBOLS)
        self._midamble = generate_known_symbols("midamble", MIDAMBLE_SYMBOLS)
        body = np.concatenate([np.tile(self._midamble, (count, 1)), frames], 1).ravel()
        symbols = np.pad(np.concatenate([self._preamble, body, self._midamble]), _GUARD_SYMBOLS)
        impulses = np.zeros(len(symbols) * SAMPLES_PER_SYMBOL, complex)
        impulses[::SAMPLES_PER_SYMBOL] = symbols
        samples = _apply_pulse_filter(impulses) * FULL_SCALE_RMS * SAMPLES_PER_SYMBOL**0.5
        self.samples = (samples / max(np.abs(samples).max(), 1)).astype(np.complex64)
        """Of magnitude at most 1. A burst with a higher peak is attenuated whole."""
        midamble_starts = PREAMBLE_SYMBOLS + np.arange(count + 1) * (MIDAMBLE_SYMBOLS + self._size)
        starts = np.r_[0:PREAMBLE_SYMBOLS:MIDAMBLE_SYMBOLS, midamble_starts]
        self._known_indices = starts[:, None] + np.arange(MIDAMBLE_SYMBOLS)
        """[groups, symbols] the known symbols, in groups over which the gain is constant."""
        self._known_symbols = symbols[_GUARD_SYMBOLS + self._known_indices]

    def find_start(self, stream: Array) -> int | None:
        """Return where it starts, once the stream has its preamble.

        Products of neighbouring symbols are correlated, since a frequency offset only turns those.
        """
        from scipy.signal import correlate  # Slow to import.

        step = SAMPLES_PER_SYMBOL
        lead = _GUARD_SYMBOLS * SAMPLES_PER_SYMBOL
        pattern = np.zeros((PREAMBLE_SYMBOLS - 1) * step, complex)
        pattern[::step] = self._preamble[1:] * self._preamble[:-1].conj()
        if len(stream) < len(pattern) + 3 * lead:
            return None
        filtered = _apply_pulse_filter(stream - stream.mean())[lead:]
        products = filtered[step:] * filtered[:-step].conj()
        energy = correlate(np.square(np.abs(products)), np.abs(pattern), "valid", "fft")
        energy = np.maximum(energy, 1e-9 * energy.max() + 1e-30) * (PREAMBLE_SYMBOLS - 1)
        match = np.abs(correlate(products, pattern, "valid", "fft")) / np.sqrt(energy)
        start = int(match.argmax())
        return start if match[start] > _DETECTION and start < len(match) - 2 * step else None

    def recover_frames(self, samples: Array) -> Recovered:
        """Recover the frames from the sent number of `samples`, starting at `find_start`."""
        samples = samples - samples.mean()
        carrier_cycles = 0.0
        for _ in range(2):  # The second time, the filter is centred on the signal.
            spectrum = np.fft.fft(self._extract_preamble(samples) * self._preamble.conj(), 1 << 15)
            cycles = np.fft.fftfreq(len(spectrum), SAMPLES_PER_SYMBOL)[np.abs(spectrum).argmax()]
            samples = samples * np.exp(-2j * np.pi * cycles * np.arange(len(samples)))
            carrier_cycles += cycles
        body = self._interpolate_symbols(_apply_pulse_filter(samples), carrier_cycles)[
            PREAMBLE_SYMBOLS:
        ]
        slots = np.pad(body, (0, self._size)).reshape(-1, MIDAMBLE_SYMBOLS + self._size)
        heard = slots[:, :MIDAMBLE_SYMBOLS] * self._midamble.conj()
        gains = heard.mean(1)
        phases = np.unwrap(np.angle(gains))
        along = (np.arange(self._size) + (MIDAMBLE_SYMBOLS + 1) / 2) / slots.shape[1]
        carrier = np.exp(1j * (phases[:-1, None] + np.diff(phases)[:, None] * along))
        return Recovered(
            slots[:-1, MIDAMBLE_SYMBOLS:] / carrier,
            (np.abs(gains[:-1]) + np.abs(gains[1:])) / 2,
            float(heard.var(1, ddof=1).mean()),
        )

    def _interpolate_symbols(self, filtered: Array, carrier_cycles: float) -> Array:
        """Return the symbols from the preamble on, without timing errors or DC offsets.

        Symbol times are linear in the symbol's index, which covers a fractional delay and an offset
        between the sample clocks. They and the DC offsets are fitted to the known symbols jointly.
        The transmitter's offset follows the carrier's residual phase, and the receiver's has been
        turned by `carrier_cycles` a sample.
        """
        from scipy.interpolate import CubicSpline  # Slow to import.
        from scipy.optimize import minimize

        waveform = CubicSpline(np.arange(len(filtered)), filtered)
        indices = np.arange(self._known_indices.max() + 1)
        nominal_times = (indices + _GUARD_SYMBOLS) * SAMPLES_PER_SYMBOL
        gains = (waveform(nominal_times[self._known_indices]) * self._known_symbols.conj()).mean(1)
        phases = np.interp(indices, self._known_indices.mean(1), np.unwrap(np.angle(gains)))
        offsets = np.exp(1j * np.stack([phases, -2 * np.pi * carrier_cycles * nominal_times]))
        basis = self._subtract_known(offsets[:, self._known_indices]).reshape(2, -1).T
        pseudoinverse = np.linalg.pinv(basis, rcond=1e-3)

        def sample_symbols(delays: Array, selected: Array) -> Array:
            drift = (delays[1] - delays[0]) * selected / len(indices)
            return np.asarray(waveform(nominal_times[selected] + delays[0] + drift))

        def compute_residual(delays: Array) -> Array:
            return self._subtract_known(sample_symbols(delays, self._known_indices)).ravel()

        def compute_error(delays: Array) -> float:
            residual = compute_residual(delays)
            return float(np.linalg.norm(residual - basis @ (pseudoinverse @ residual)))

        simplex = np.array([[-0.5, -0.5], [0.5, 0.0], [0.0, 1.0]])
        options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf}
        delays = minimize(compute_error, simplex[0], method="Nelder-Mead", options=options).x
        dc_offsets = pseudoinverse @ compute_residual(delays) @ offsets
        return np.asarray(sample_symbols(delays, indices) - dc_offsets)

    def _subtract_known(self, values: Array) -> Array:
        """Return `values` [..., groups, symbols] less the best multiple of each known group."""
        gains = (values * self._known_symbols.conj()).mean(-1, keepdims=True)
        return np.asarray(values - gains * self._known_symbols)

    def _extract_preamble(self, samples: Array) -> Array:
        """Return the preamble's symbols, as they were heard."""
        head = samples[: (PREAMBLE_SYMBOLS + 4 * _GUARD_SYMBOLS) * SAMPLES_PER_SYMBOL]
        return _apply_pulse_filter(head)[::SAMPLES_PER_SYMBOL][_GUARD_SYMBOLS:][:PREAMBLE_SYMBOLS]
