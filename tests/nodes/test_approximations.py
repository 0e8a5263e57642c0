"""The sampled softmax and the shortlist, against the exact loss and search."""

import numpy as np
import pytest
import torch

from deepssc.nodes.networks.decoder import Decoder, Heard
from deepssc.nodes.networks.output import Hints, Projection, enable_approximation
from deepssc.nodes.networks.sampling import sample_vocabulary
from deepssc.nodes.networks.vocabulary import Vocabulary
from deepssc.shared.scenario.config import ModelConfig

SIZE = 12_000
COUNTS = (1e6 / np.arange(1, SIZE + 1)).astype(np.int64)


def simulate_link(codebook):
    """Return a decoder, sentences, and how it hears them at 9 dB."""
    torch.manual_seed(0)
    vocabulary = Vocabulary(counts=COUNTS, starts_word=np.ones(SIZE, bool), ends_word=np.ones(SIZE))
    decoder = Decoder(ModelConfig(), vocabulary)
    code = torch.randn(SIZE, 16) / 2**0.5
    if codebook:
        decoder.init_from_codebook(code)
    tokens = torch.multinomial(torch.tensor(COUNTS) ** 0.7, 600, True).view(60, 10)
    sent = torch.view_as_complex(code[tokens].view(60, -1, 2))
    return decoder, tokens, Heard(sent + torch.randn_like(sent) / 8**0.5, torch.full((60,), 8.0))


def test_the_sampled_denominator_is_unbiased():
    torch.manual_seed(0)
    odds = torch.randn(SIZE).exp()
    targets = torch.randint(SIZE, (4, 9))
    sums = []
    for _ in range(300):
        sample = sample_vocabulary(torch.tensor(COUNTS), targets)
        assert torch.equal(sample.tokens[sample.targets], targets)
        assert len(sample.tokens) < SIZE / 5
        sums.append((odds[sample.tokens] * sample.log_weights.exp()).sum())
    assert float(torch.stack(sums).mean()) == pytest.approx(float(odds.sum()), rel=0.01)


def test_a_small_vocabulary_is_sampled_whole():
    sample = sample_vocabulary(torch.arange(40), torch.tensor([[3, 7]]))
    assert sorted(sample.tokens.tolist()) == list(range(40))
    assert not sample.log_weights.any()


def test_the_sampled_gradients_average_to_the_exact_one():
    (decoder, tokens, heard) = simulate_link(codebook=False)
    gradients = []
    for sampled in (False, True):
        decoder.zero_grad()
        with enable_approximation("sampled softmax", sampled):
            for _ in range(16 if sampled else 1):
                decoder(heard, tokens, torch.ones(tokens.shape))[0].backward()
        gradients.append(torch.cat([p.grad.flatten() for p in decoder.parameters()]))
    assert 0.995 < torch.cosine_similarity(*gradients, dim=0) < 1


@pytest.mark.parametrize("codebook", [True, False])
@torch.no_grad()
def test_the_shortlist_finds_the_full_searchs_tokens_or_stands_aside(codebook):
    decoder, _, heard = simulate_link(codebook)
    exact = decoder.decode(heard)
    with enable_approximation("shortlist"):
        assert (decoder.decode(heard) == exact).float().mean() >= 0.995
    assert len(exact.unique()) > 100
    assert (decoder._shortlist is not None) == codebook  # Random weights have no low rank.


@torch.no_grad()
def test_an_attacker_who_takes_a_loss_while_reading_gets_the_exact_one():
    decoder, tokens, heard = simulate_link(codebook=True)
    exact = decoder(heard, tokens, torch.ones(tokens.shape))[1]
    with enable_approximation("shortlist"):
        assert torch.equal(decoder(heard, tokens, torch.ones(tokens.shape))[1], exact)


@pytest.mark.parametrize("offset", [-50.0, 0.0, 50.0])
def test_the_best_tokens_are_found_whatever_the_sign_of_their_logits(offset):
    torch.manual_seed(0)
    matrix = torch.randn(900, 8)
    bias = torch.randn(900) + offset
    states = torch.randn(30, 8)
    result = Projection(matrix, bias).find_best_tokens(states, Hints.create_empty(states), 4)
    assert torch.equal(
        result.sort().values, (states @ matrix.T + bias).topk(4).indices.sort().values
    )
