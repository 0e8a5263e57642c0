"""The sampled softmax: training against a weighted sample of the vocabulary."""

from typing import NamedTuple

import torch
from torch import Tensor

_NEGATIVES = 1280
_ROUNDING = 256  # Few distinct sizes mean few matrix kernels to build.
# Flatter than the frequencies, since any token's codeword may lie near the signal.
_FLATTENING = 0.6


class Sample(NamedTuple):
    """A weighted subset of the vocabulary."""

    tokens: Tensor
    log_weights: Tensor
    """Added to their logits, these make the softmax's denominator unbiased."""
    targets: Tensor
    """Where each target is among `tokens`."""


def sample_vocabulary(counts: Tensor, targets: Tensor) -> Sample:
    """Return every target, and others by priority sampling (Duffield, Lund and Thorup, 2007)."""
    weights = ((counts + 1.0) ** _FLATTENING).index_fill(0, targets.flatten(), torch.inf)
    size = -(-int(weights.isinf().sum()) // _ROUNDING) * _ROUNDING + _NEGATIVES
    # One more, of priority 0, sets the threshold when the whole vocabulary is taken.
    priorities = torch.cat([weights / (1 - torch.rand_like(weights)), weights.new_zeros(1)])
    priorities, tokens = priorities.topk(min(size, len(counts)) + 1)
    tokens = tokens[:-1]
    indices = torch.empty_like(counts).index_copy_(0, tokens, torch.arange(len(tokens)).to(counts))
    return Sample(tokens, (priorities[-1] / weights[tokens]).clamp(min=1).log(), indices[targets])
