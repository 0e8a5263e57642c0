"""The attackers who combine the channel's likelihood with a language model, in one process."""

import itertools
import string

import numpy as np
import pytest
import torch

from deepssc.nodes.modalities.text.attacks.bayes import Bayes
from deepssc.nodes.modalities.text.attacks.causal_prior import CausalPrior
from deepssc.nodes.modalities.text.attacks.posterior import iter_posteriors
from deepssc.nodes.modalities.text.attacks.pretrained import load_language_model
from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.networks.vocabulary import Vocabulary
from deepssc.nodes.runtime.model_factory import CPU
from deepssc.nodes.systems import System
from deepssc.nodes.systems.transmitter import Transmitter
from deepssc.shared.scenario.config import ModelConfig
from deepssc.shared.wire.specs import PluginSpec, SystemSpec

WORDS = [0, 2, 3, 4]
LENGTH = 4


class Lookup(torch.nn.Embedding):
    """Two symbols of unit energy for each token, after those of a start token."""

    def forward(self, tokens):
        padded = torch.nn.functional.pad(tokens, (1, 0), value=1)
        return 2**0.5 * torch.nn.functional.normalize(super().forward(padded), dim=2)


@pytest.mark.parametrize("snr_db", [-60, -5, 5])
@torch.no_grad()
def test_her_posterior_and_the_leak_match_brute_force(snr_db):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    text = [
        np.sort(rng.choice(WORDS, (200, n), p=[0.1, 0.5, 0.3, 0.1])).astype(np.uint16)
        for n in (3, 4, 5)
    ]
    ones = np.ones(5)
    vocabulary = Vocabulary(counts=ones.astype(np.int64), starts_word=ones > 0, ends_word=ones)
    system = System(SystemSpec(code=PluginSpec(kind=""), model=ModelConfig()), vocabulary)
    encoder = Transmitter(Lookup(5, 4), system)
    eve = Bayes(system, {}, CPU, {"encoder": encoder, "text": text})

    every = torch.tensor(list(itertools.product(WORDS, repeat=LENGTH)))
    prior = torch.tensor(-eve.model.compute_joint_nats(every.numpy())).log_softmax(0)
    truth = prior.exp().multinomial(300, replacement=True)
    snr = 10 ** (snr_db / 10)
    frames = encoder(every)
    received = snr**0.5 * frames[truth] + torch.randn_like(frames[truth])
    exact = (prior - (received[:, None] - snr**0.5 * frames).abs().square().sum(2)).log_softmax(1)
    heard = Heard(received * snr**0.5 / (1 + snr), torch.full((300,), snr), length=LENGTH)

    (part,) = iter_posteriors(eve.likelihood, eve.model, heard, eve.beam, decoding=False)
    marginals, _ = eve.model.compute_posteriors(part.log_likelihoods.exp().numpy(), eve.beam)
    expected = torch.einsum("ns,stv->ntv", exact.exp(), torch.eye(5).double()[every])
    np.testing.assert_allclose(marginals, expected, atol=5e-3)
    nats = eve.loss(heard, every[truth], torch.ones(300, LENGTH))[1].sum(1).numpy()
    leak = (eve.model.compute_nats(every[truth].numpy()) - nats).mean()
    assert leak == pytest.approx((exact[range(300), truth] - prior[truth]).mean().item(), abs=5e-3)
    assert leak < LENGTH * 2 * np.log1p(snr) + 5e-3


@torch.no_grad()
def test_a_pretrained_prior_scores_our_tokens_as_the_model_scores_the_text():
    spellings = [
        " the",
        " go",
        "vern",
        "ment",
        " has",
        " zo",
        "ltar",
        " spoken",
        " banana",
        string.ascii_lowercase + string.digits + string.punctuation,
    ]
    prior = CausalPrior(load_language_model("distilbert/distilgpt2", "main", CPU), spellings, CPU)

    def compute_nats(*paths):
        state = prior.create_hypotheses(len(paths))
        total = 0
        for tokens in torch.tensor(paths).T:
            state, probabilities = prior.append_tokens(state, tokens)
            total -= probabilities.log()
        return total

    fluent = [0, 1, 2, 3, 4, 7]
    odd = [7, 8, 4, 0, 0, 8]
    rare = [0, 5, 6, 4, 7, 0]
    together = compute_nats(fluent, odd, rare)
    assert together[0] + 10 < together[1]
    torch.testing.assert_close(together[2:], compute_nats(rare), atol=1e-3, rtol=0)
    # Against the model alone, which tells capitals apart and takes the last word as finished.
    context = prior._tokenizer.encode("This is what was said.")
    pieces = torch.tensor([context + prior._tokenizer.encode(" The government has spoken")])
    plain = torch.nn.functional.cross_entropy(
        prior._model(pieces).logits[0, :-1], pieces[0, 1:], reduction="none"
    )
    assert 0 < plain[len(context) - 1 :].sum() - together[0] < 5
