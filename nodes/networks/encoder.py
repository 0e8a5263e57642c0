"""Alice's network: the semantic encoder and the channel encoder of eq. 1."""

import torch
from torch import Tensor, nn

from ...shared.scenario.config import ModelConfig
from .layers import FeedForward, SelfAttention, create_dense, create_sinusoids, reserve_features
from .vocabulary import Vocabulary

SECRET_REALS = 8
# Embeddings are stored this much smaller than they are used, so that Adam moves them faster.
_EMBEDDING_GAIN = 8.0
# The code starts this much larger than what is added to it, or the first steps would blur it.
_CODE_GAIN = 3.0


class Encoder(nn.Module):
    """The Transformer encoder, from tokens to complex symbols."""

    def __init__(self, model: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        reals = 2 * model.symbols_per_token
        embedding = torch.randn(len(vocabulary.counts), model.width)
        self.embedding = nn.Parameter(embedding / _EMBEDDING_GAIN)
        self.positions = nn.Parameter(create_sinusoids(model.width))
        self.private = nn.Linear(SECRET_REALS, model.width, bias=False)
        self.layers = nn.Sequential(
            *(kind(model) for _ in range(model.layers) for kind in (SelfAttention, FeedForward))
        )
        self.norm = nn.LayerNorm(model.width)
        self.direct = nn.Linear(model.width, reals, bias=False)
        self.dense = create_dense(model.width, model.dense, reals)

    @torch.no_grad()
    def init_from_codebook(self, codebook: Tensor) -> None:
        """Set a new network to send each token as its row of `codebook` [vocabulary, reals]."""
        reals = codebook.shape[1]
        reserve_features(self.embedding, reals, codebook * _CODE_GAIN / _EMBEDDING_GAIN)
        reserve_features(self.positions, reals)
        # Small, so that Phase II can turn the whole code, which costs Bob less than blurring it.
        self.direct.weight.copy_(0.8 * torch.eye(reals, self.direct.in_features))

    def forward(self, tokens: Tensor, secret: Tensor | None = None) -> Tensor:
        """Map tokens [batch, length] to complex symbols [batch, length × symbols per token].

        Each sentence has unit mean energy per complex symbol. `secret` is private randomness
        [batch, length, SECRET_REALS].
        """
        x = nn.functional.embedding(tokens, self.embedding) * _EMBEDDING_GAIN
        if secret is not None:
            x = x + self.private(secret)
        meaning = self.norm(self.layers(x + self.positions[: tokens.shape[1]])).flatten(0, 1)
        pairs = (self.direct(meaning) + self.dense(meaning)).float().view(len(tokens), -1, 2)
        energy = 2 * pairs.square().mean((1, 2), keepdim=True)
        return torch.view_as_complex(pairs * energy.rsqrt())
