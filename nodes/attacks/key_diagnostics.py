"""What random keys do to one message: the size of the key space, and what survives every key."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .frame_statistics import compute_energy
from .secret_encoder import SecretEncoder

_SAMPLED_KEYS = 4096
_EQUAL_DISTANCE = 1e-4  # Squared, over the frame's energy.
_NEAR_DISTANCE = 0.1  # A key whose output is this near decodes almost as well as the true one.
_MIN_NEAR_PAIRS = 20


class KeySample(NamedTuple):
    """The measurements of one message under many random keys."""

    distinct_keys: Tensor | None
    """[n, key_size] one key for each distinct output, or None if most outputs are distinct."""
    diagnostics: dict[str, float]
    """`key_bits`, unless there are too many to estimate, and correlations between two keys."""


def sample_keys(encoder: SecretEncoder, sample: Tensor) -> KeySample:
    """Encode `sample` [length, ...] under random keys, and compare the outputs."""
    keys = torch.rand(_SAMPLED_KEYS, encoder.key_size, generator=torch.Generator().manual_seed(2))
    parts = [
        encoder(sample.expand(len(part), *sample.shape).clone(), part) for part in keys.split(512)
    ]
    size = min(part.shape[1] for part in parts)
    outputs = torch.cat([part[:, :size] for part in parts]).cpu()
    reals = torch.view_as_real(outputs).flatten(1)
    distances = torch.cdist(reals, reals).square_() / reals.square().sum(1).mean().clamp(min=1e-30)
    is_repeat = (distances < _EQUAL_DISTANCE).tril(-1).any(1)
    energies = compute_energy(outputs)
    diagnostics = {
        "key_magnitude_correlation": _correlate_rows(energies),
        "key_sorted_error": float(reals.abs().sort().values.std(0).mean() / reals.std()),
    }
    if (near_count := int((distances < _NEAR_DISTANCE).sum()) - len(keys)) >= _MIN_NEAR_PAIRS:
        # The collision entropy of the output.
        diagnostics["key_bits"] = math.log2(len(keys) * (len(keys) - 1) / near_count)
    # A continuous key of few dimensions also repeats, and an even grid serves it better.
    is_discrete = is_repeat.float().mean() > 0.4 and (
        (distances < _EQUAL_DISTANCE).sum() > 0.9 * (distances < 16 * _EQUAL_DISTANCE).sum()
    )
    return KeySample(keys[~is_repeat] if is_discrete else None, diagnostics)


def _correlate_rows(values: Tensor) -> float:
    """Return the mean correlation of neighbouring rows, or 0 if the rows are constant."""
    centred = values - values.mean(1, keepdim=True)
    variance = centred.square().mean() + 1e-4 * values.square().mean() + 1e-30
    return float((centred[1:] * centred[:-1]).mean() / variance)
