"""Choosing the model of Alice's symbols that best predicts frames under secrets it has not seen."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .....shared.arrays import Array
from ....attacks.secret_encoder import SecretEncoder, simulate_reception
from ....networks.decoder import Heard
from .codebook import Codebook, Likelihood, find_token_blocks, select_frames
from .key_mixtures import list_mixtures

_SELECTION_FRAMES = 48
_SELECTION_SINR = 8.0
_EXPONENTS = (1.0, 0.5, 0.25, 0.1)  # An overconfident model may still hold information.
_MIN_GAIN_NATS = 0.01  # For each token. A smaller gain over the prior is sampling noise.


class Tempered:
    """A likelihood raised to a power. With 0, the signal is ignored."""

    def __init__(self, model: Likelihood, exponent: float) -> None:
        self.model = model
        self.exponent = exponent

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], up to a constant at each position."""
        return self.model.compute_log_likelihoods(heard).mul_(self.exponent)


class ByEncipherment:
    """One model for the frames whose cipher key the receiver has agreed, and one for the others."""

    def __init__(self, deciphered: Likelihood, enciphered: Likelihood) -> None:
        self._deciphered = deciphered
        self._enciphered = enciphered

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], up to a constant at each position."""
        assert heard.enciphered is not None
        result = self._enciphered.compute_log_likelihoods(heard)
        if len(rows := (~heard.enciphered).nonzero()[:, 0]):
            result[rows] = self._deciphered.compute_log_likelihoods(heard.select_rows(rows))
        return result


@torch.no_grad()
def select_likelihood(
    encoder: SecretEncoder, text: list[Array], device: torch.device
) -> Likelihood:
    """Return the likelihood of each token, with any key and private randomness marginalised."""
    codebook = Codebook(SecretEncoder(encoder.encoder), text, device)
    tokens = select_frames(text, _SELECTION_FRAMES, device)
    if not encoder.is_random(tokens):
        return codebook
    models: list[Likelihood] = [codebook]
    if encoder.cipher is not None:
        models.append(Codebook(encoder, text, device))
    if find_token_blocks(encoder, text, device):
        models += list_mixtures(encoder, codebook, text, device)
    best = _select_by_evidence(models, encoder, tokens)
    if encoder.cipher is None:
        return best
    return ByEncipherment(
        select_likelihood(SecretEncoder(encoder.encoder), text, device)
        if encoder.system.key_size
        else codebook,
        best,
    )


def _select_by_evidence(
    models: list[Likelihood], encoder: SecretEncoder, tokens: Tensor
) -> Tempered:
    heard = simulate_reception(encoder(tokens), tokens.shape[1], _SELECTION_SINR)
    log_prior = (
        torch.from_numpy(encoder.system.vocabulary.counts + 0.5).log().float().to(tokens.device)
    )

    def compute_nats(logits: Tensor) -> float:
        return float(F.cross_entropy(logits + log_prior, tokens.flatten()))

    prior_nats = compute_nats(log_prior.new_zeros(tokens.numel(), 1))
    candidates = [(prior_nats - _MIN_GAIN_NATS, Tempered(models[0], 0.0))]
    for model in models:
        logits = model.compute_log_likelihoods(heard).flatten(0, 1)
        candidates += [(compute_nats(e * logits), Tempered(model, e)) for e in _EXPONENTS]
    return min(candidates, key=lambda candidate: candidate[0])[1]
