"""How much of each block Eve cannot know, and how many bits of pad that pays for.

`docs/wiretap.md` has the proof. `order` is its s, in (0, 1/2], and `tilt` is its λ.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array

BLOCK_SYMBOLS = 160
LEAK_BITS = 2.0**-21
"""The most that one conversation leaks, unless Eve's fading beats its bound."""
_PLANNED_SIZES = 256 * 4 ** np.arange(8)
_GRID = np.expm1(np.linspace(0, 8 * math.log(2), 513))  # SINRs, up to that of 8 bits a symbol.


def compute_hidden_bits(
    bits: Array, sinr: Array, order: Array | float, symbols: int = BLOCK_SYMBOLS
) -> Array:
    """Return a lower bound on Eve's Rényi entropy of a block of uniform `bits`.

    She loses at most the Rényi divergence between her signal, for any codeword within the power
    limit, and a Gaussian of the same mean power. As the order falls, that tends to her capacity.
    """
    alpha = 1 / (1 - order)
    nats = np.log1p(sinr) + (np.log1p(sinr) - np.log1p(alpha * sinr)) / (alpha - 1)
    nats += alpha * sinr / (1 + alpha * sinr)
    return np.asarray(np.maximum(bits - symbols * nats / math.log(2), 0))


def compute_hash_margin(
    order: Array, round_number: Array | int, leak_bits: float = LEAK_BITS
) -> Array:
    """Return the hidden bits that must stay unspent after a round, for `leak_bits` over all rounds.

    `round_number` counts the rounds that carry text, from 1.
    """
    share = leak_bits / (2 * round_number * (round_number + 1))
    return np.asarray(-np.log2(share * order * math.log(2)) / order)


def compute_guess_advantage(key_leak_bits: float) -> float:
    """Return the most by which any guess between two padded texts is right more often than 1/2.

    By Pinsker's inequality, keys that leak `key_leak_bits` in all are within this total variation
    of uniform ones that Eve knows nothing of, under which every guess is right half of the time.
    """
    return min(math.sqrt(key_leak_bits * math.log(2) / 2), 0.5)


class EveLaw(NamedTuple):
    """Of the SINR of an Eve with independent antennas. The arrays are [blocks]."""

    antennas: int
    mean_snr: Array
    """At each antenna, from the scattered part of the signal."""
    direct_snr: Array
    """The most that the direct path can add at each, wherever she stands."""
    noise_streams: int
    noise_ratio: Array
    """Artificial noise in each direction orthogonal to the beam, over the beam's power."""

    def compute_tail_probability(self, sinr: Array) -> Array:
        """Return [blocks, levels] an upper bound on P(Eve's SINR > `sinr`)."""
        from scipy.special import chndtr, comb, gammaincc

        scattered = self.mean_snr[:, None]
        direct = self.direct_snr[:, None]
        if not scattered.any():
            return np.asarray(self.antennas * direct > sinr, float)
        if direct.any():  # Noise may miss the direct path, so it is not counted on.
            shift = 2 * self.antennas * direct / scattered
            return np.asarray(1 - chndtr(2 * sinr / scattered, 2 * self.antennas, shift))
        # Gao, Smith and Clark (1998): each stream that she must null costs her one antenna.
        odds = self.noise_ratio[:, None] * sinr
        streams = self.noise_streams
        return np.asarray(
            sum(
                comb(streams, nulled)
                * (odds / (1 + odds)) ** nulled
                * (1 + odds) ** (nulled - streams)
                * gammaincc(self.antennas - nulled, sinr / scattered)
                for nulled in range(min(self.antennas, streams + 1))
            )
        )


class CreditPlan(NamedTuple):
    """The pairs of an order and a tilt that Alice fixes at the start. Arrays are [pairs]."""

    sizes: Array
    """The bits of text that each pair suits."""
    orders: Array
    tilts: Array
    fading_margins: Array
    """The most by which the credits may overstate the hidden bits."""
    coherence_blocks: int

    @classmethod
    def create_for_size(
        cls, size: int, failure_probability: float, coherence_blocks: int = 1
    ) -> CreditPlan:
        """Plan a conversation whose first message has `size` bits. Any pairs are valid."""
        sizes = np.array([size, *_PLANNED_SIZES])
        shares = np.array([0.8, *np.full(len(_PLANNED_SIZES), 0.2 / len(_PLANNED_SIZES))])
        nats = np.log(coherence_blocks / (shares * failure_probability))
        # Each balances its margin against a loss in every block, on a link of about 2 bits a use.
        orders = np.sqrt(147 / (sizes + 1500))
        tilts = np.sqrt(2 * nats / (100 * coherence_blocks * (sizes + 500)))
        return cls(sizes, orders, tilts, nats / tilts, coherence_blocks)

    def compute_credits(self, payload_bits: Array, law: EveLaw) -> Array:
        """Return [pairs, payloads, blocks] -ln E[exp(-t × hidden bits)] / t, t = tilt × coherence.

        Each SINR is rounded up to a grid.
        """
        tilts = self.coherence_blocks * self.tilts[:, None, None]
        above = np.pad(law.compute_tail_probability(_GRID), ((0, 0), (1, 0)), constant_values=1)
        hidden = compute_hidden_bits(payload_bits[:, None], _GRID, self.orders[:, None, None])
        mean = np.exp(-tilts * hidden) @ -np.diff(above).T + above[:, -1]
        return np.asarray(-np.log(mean.clip(1e-300, 1)) / tilts)

    def compute_balance(self, net_credits: Array, round_number: int) -> Array:
        """Return [...] the bits that a round may spend, from credits less charges [..., pairs]."""
        margins = self.fading_margins + compute_hash_margin(self.orders, round_number)
        return np.asarray(np.floor((net_credits - margins).max(-1)))

    def compute_shortfall(
        self, accepted_bits: Array, sinr: Array, first_blocks: Array, charges: Array
    ) -> float:
        """Return the most bits by which a round overspent, against an Eve who had `sinr` [blocks].

        `accepted_bits` [blocks] is 0 for a block that Bob did not accept. For each round with
        text, `first_blocks` is its first block's index, and `charges` is the public bits before it
        and its own pad.
        """
        hidden = compute_hidden_bits(accepted_bits[:, None], sinr[:, None], self.orders)
        earlier = np.pad(hidden.cumsum(0), ((1, 0), (0, 0)))[first_blocks]
        margins = compute_hash_margin(self.orders, 1 + np.arange(len(charges))[:, None])
        return float((charges - (earlier - margins).max(1)).max(initial=0))
