"""A soft demapper that knows which tokens follow which in the training text.

A Transformer is slow to learn what counting gives at once. With this beside it, it starts from a
good reading of a weak signal and learns only the corrections.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .output import Hints, Projection
from .vocabulary import Vocabulary

# Past this SINR the limit is how well Alice's code and ours agree, and not the noise.
_MAX_SINR = 7.0
_GAIN = 2.0  # Keeps the weights small, so that they can follow a code that turns.
_PSEUDO_COUNT = 0.3
_MISS_PROBABILITY = (
    0.03  # The chance that a neighbour is not on its shortlist, and so says nothing.
)


class Demapper(nn.Module):
    """A module that adds channel likelihoods and token-pair statistics to the logits."""

    prior: Tensor
    counts: Tensor
    pairs: Tensor

    def __init__(self, reals: int, shortlist: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        assert vocabulary.pairs is not None
        self.end = vocabulary.end
        self.shortlist = min(shortlist, len(vocabulary.counts))
        counts = torch.tensor(vocabulary.counts) + 1.0
        (keys, times) = vocabulary.pairs
        self.register_buffer("prior", counts.log(), persistent=False)
        # Variable frames hold no end token, yet every frame's edge counts as one.
        counts[self.end] += float(times[keys // len(counts) == self.end].sum())
        self.register_buffer("counts", counts, persistent=False)
        self.register_buffer("pairs", torch.from_numpy(vocabulary.pairs), persistent=False)
        # The feature after the code's is for each token's energy, which starts out equal.
        self.match = nn.Parameter(torch.eye(reals + 1) * 2**0.5 / _GAIN)
        self.trust = nn.Parameter(torch.ones(()))

    def compute_evidence(self, reals: Tensor, sinr: Tensor) -> Tensor:
        """Return [batch, length, reals + 1]: times an embedding's first features, a log-likelihood.

        `sinr` is [batch, length, symbols a token].
        """
        sinr = sinr.clamp(max=_MAX_SINR).repeat_interleave(2, 2)
        features = torch.cat([reals * (1 + sinr), sinr.mean(2, keepdim=True)], 2)
        with torch.autocast(reals.device.type, enabled=False):
            return _GAIN * features @ self.match

    def forward(self, evidence: Tensor, embedding: Tensor) -> Hints:
        """Return each position's likeliest tokens, and what the rest of the frame says of each."""
        code = embedding[:, : len(self.match)]
        with torch.autocast(evidence.device.type, enabled=False):
            rows = evidence.detach().flatten(0, 1)
            alone = Projection(code.detach(), self.prior)
            tokens = alone.find_best_tokens(rows, Hints.create_empty(rows), self.shortlist)
            tokens = tokens.unflatten(0, evidence.shape[:2])
            scores = (F.embedding(tokens, code) @ evidence[..., None])[..., 0]
            probabilities = (scores + self.prior[tokens]).softmax(2)
            return Hints(
                tokens,
                self.trust * compute_context(probabilities, self.compute_pair_ratios(tokens)),
            )

    def compute_pair_ratios(self, tokens: Tensor) -> Tensor:
        """Return [batch, length + 1, K, K] each neighbouring pair's frequency over chance.

        The first and the last pair each have an end token, for the edge of the frame.
        """
        edged = F.pad(tokens, (0, 0, 1, 1), value=self.end)
        first = edged[:, :-1, :, None]
        second = edged[:, 1:, None, :]
        keys = first * len(self.counts) + second
        (known, times) = self.pairs
        at = torch.searchsorted(known[:-1], keys)
        seen = times[at] * (known[at] == keys)
        expected = self.counts[first] / self.counts.sum() * self.counts[second]
        ratio: Tensor = (seen + _PSEUDO_COUNT) / (expected + _PSEUDO_COUNT)
        return (1 - _MISS_PROBABILITY) * ratio + _MISS_PROBABILITY


def compute_context(probabilities: Tensor, pair_ratios: Tensor) -> Tensor:
    """Run the forward-backward algorithm on shortlists' `probabilities` [batch, length, K].

    Gives the log of the factor by which the other positions change each token's chance.
    """
    probabilities = torch.cat([probabilities, probabilities.flip(1)])  # Both directions at once.
    pair_ratios = torch.cat([pair_ratios, pair_ratios.flip(1).mT])
    belief = torch.full_like(probabilities[:, :1], 1 / probabilities.shape[2])
    factors = []
    for chance, ratio in zip(probabilities.split(1, 1), pair_ratios.unbind(1), strict=False):
        factors.append(belief @ ratio)
        belief = F.normalize(factors[-1] * chance, 1, 2)
    forward, backward = torch.cat(factors, 1).log().chunk(2)
    return forward + backward.flip(1)
