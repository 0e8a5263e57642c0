"""The channel's likelihood of whole sentences, for one who holds the encoder."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..networks.decoder import Heard
from ..networks.output import split_rows
from ..systems.transmitter import Transmitter

_CHUNK_TOKENS = 4096
_CHUNK_MATCHES = 2_000_000


def compute_pool_scores(encoder: Transmitter, heard: Heard, sentences: Tensor) -> Tensor:
    """Return [batch, K] log-likelihoods of `sentences` [K, length], up to a constant per frame."""
    if encoder.system.interactive:
        return encoder.system.compute_likelihood(heard, sentences)
    count, length = sentences.shape[:2]
    sent, size_matches = _encode_pool(encoder, heard, sentences)
    # The key is a guess. The real one may only have moved the tokens, so each may lie anywhere.
    blocks = length if heard.key is not None and sent.shape[1] % length == 0 else 1
    with torch.autocast(sent.device.type, enabled=False):
        codewords = torch.view_as_real(sent).reshape(count * blocks, -1)
        # -SINR · |equalised - codeword|², less its constant, as one product.
        table = torch.cat([codewords, codewords.square()], 1).T
        sinr = heard.sinrs.repeat_interleave(2, 1).view(len(heard.sinr), blocks, -1)
        received = torch.view_as_real(heard.symbols).reshape(sinr.shape)
        terms = torch.cat([2 * (1 + sinr) * received, -sinr], 2)
        scores = []
        for rows in split_rows(len(received), max(1, _CHUNK_MATCHES // (count * blocks**2))):
            matches = terms[rows] @ table
            scores.append(matches.unflatten(2, (count, blocks)).logsumexp(3).sum(1))
    is_possible = size_matches.expand(len(received), -1)
    if (headers := encoder.header(sentences)) is not None and heard.header is not None:
        is_possible = is_possible & (headers == heard.header[:, None])
    # Where the size or the header is random, it may rule out every sentence, and so says nothing.
    is_ruled_out = ~is_possible & is_possible.any(1, keepdim=True)
    return torch.cat(scores).masked_fill(is_ruled_out, -torch.inf)


def _encode_pool(encoder: Transmitter, heard: Heard, sentences: Tensor) -> tuple[Tensor, Tensor]:
    """Return the symbols [K, received size] of `sentences`, and [K] whether each has that size."""
    key = None if heard.key is None else heard.key[:1]
    if not heard.size_varies:
        parts = sentences.split(max(1, _CHUNK_TOKENS // sentences.shape[1]))
        frames = [
            encoder(part, None if key is None else key.expand(len(part), -1)) for part in parts
        ]
        return torch.cat(frames), sentences.new_ones(len(sentences), dtype=torch.bool)
    size = heard.symbols.shape[1]
    frames = [encoder.encode_alone(tokens, key) for tokens in sentences]
    size_matches = torch.tensor([len(frame) == size for frame in frames], device=sentences.device)
    return torch.stack([F.pad(frame, (0, size - len(frame))) for frame in frames]), size_matches


def compute_candidate_scores(encoder: Transmitter, heard: Heard, candidates: Tensor) -> Tensor:
    """Return [batch, K] the log-likelihoods of each frame's `candidates` [batch, K, length]."""
    distinct, index = candidates.flatten(0, 1).unique(dim=0, return_inverse=True)
    return compute_pool_scores(encoder, heard, distinct).gather(1, index.view(candidates.shape[:2]))
