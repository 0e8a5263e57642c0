"""Measure the SNR at which each of `wiretap`'s rates loses 1.4% of its blocks, in Gaussian noise.

At that loss, a decibel more power costs as much credit as it saves.
"""

import numpy as np
import torch

from deepssc.nodes.radio import blocks

_TARGET_LOSS = 0.014
_ROUND_BLOCKS = 150


def measure_threshold_db(rate: blocks.Rate, round_count: int = 20) -> float:
    """Return the threshold by stochastic approximation, starting from that of `rate`."""
    generator = np.random.default_rng(0)
    torch.manual_seed(0)
    snr_db = rate.threshold_db
    for index in range(round_count):
        payloads = generator.integers(2, size=(_ROUND_BLOCKS, rate.payload_bits), dtype=np.uint8)
        sent = blocks.encode_payloads(payloads, rate)
        snr = 10 ** (snr_db / 10)
        estimates = (sent + torch.randn_like(sent) / snr**0.5) * snr / (1 + snr)
        _, passed = blocks.decode_payloads(estimates, torch.full(sent.shape, snr), rate)
        excess = min((1 - passed.mean()) / _TARGET_LOSS - 1, 3)
        snr_db += 0.4 * excess / (index + 2)
    return float(snr_db)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for rate in blocks.RATES[1:]:
        print(rate._replace(threshold_db=round(measure_threshold_db(rate), 2)))
