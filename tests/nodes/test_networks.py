import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from deepssc.nodes.networks.decoder import Decoder, Heard
from deepssc.nodes.networks.encoder import Encoder
from deepssc.nodes.networks.layers import compute_attention
from deepssc.nodes.networks.output import Hints, Projection
from deepssc.nodes.networks.vocabulary import Vocabulary
from deepssc.nodes.runtime.optimizer import Optimizer
from deepssc.shared.scenario.config import ModelConfig, TrainingConfig

VOCABULARY = Vocabulary(
    counts=np.ones(50, np.int64),
    starts_word=np.ones(50, bool),
    ends_word=np.ones(50),
    pairs=np.stack([np.arange(0, 2500, 7), np.arange(358) % 5 + 2]),
)


def create_random_network(kind, **keys):
    """Return a network with no zero weights, so that every path carries signal."""
    torch.manual_seed(0)
    network = kind(ModelConfig(width=32, heads=4, layers=2, **keys), VOCABULARY)
    for weight in network.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return network


def test_each_sentence_has_unit_energy_per_complex_symbol():
    symbols = create_random_network(Encoder, symbols_per_token=5)(torch.randint(50, (6, 9)))
    assert symbols.shape == (6, 45)
    torch.testing.assert_close(symbols.abs().square().mean(1), torch.ones(6))


@pytest.mark.parametrize("keys", [{}, {"aligned": False}, {"shortlist": 5}])
@torch.no_grad()
def test_cached_decoding_equals_recomputing_every_prefix(keys):
    decoder = create_random_network(Decoder, **keys)
    heard = Heard(torch.randn(7, 8 * 9, dtype=torch.cfloat), 9 * torch.rand(7))
    tokens = torch.zeros(7, 9, dtype=torch.long)
    for position in range(9):
        tokens[:, position] = decoder.logits(heard, tokens)[:, position].argmax(1)
    assert len(tokens.unique()) > 3
    assert torch.equal(decoder.decode(heard), tokens)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 3e-2)])
@pytest.mark.parametrize("size", [70, 20003])
def test_the_chunked_output_layer_equals_the_plain_one(bf16, tolerance, size):
    torch.manual_seed(0)
    shapes = (40, 17, 8), (size, 8), (size,), (40, 17, 2)
    inputs = [torch.randn(shape).mul(0.5).requires_grad_() for shape in shapes]
    tokens = torch.randint(size, (40, 17))
    weights = torch.rand(40, 17)
    hints = Hints(torch.stack([tokens, (tokens + 9) % size], 2), inputs[3])
    logits = F.linear(*inputs[:3]).scatter_add(2, *hints)
    plain = F.cross_entropy(logits.mT, tokens, reduction="none")
    with torch.autocast("cpu", enabled=bf16):
        total, nats = Projection(*inputs[1:3]).compute_cross_entropy(
            inputs[0], hints, tokens, weights
        )
        with torch.no_grad():
            best = [
                Projection(*inputs[1:3]).find_best_tokens(
                    inputs[0][0], hints.select_positions(0), k
                )
                for k in (1, 9)
            ]
    actual = [nats, *(logits[0].gather(1, item).sort().values for item in best)]
    reference = [plain, *(logits[0].sort().values[:, -k:] for k in (1, 9))]
    actual += torch.autograd.grad(3 * total, inputs)
    reference += torch.autograd.grad(3 * (plain * weights).sum(), inputs)
    for mine, expected in zip(actual, reference, strict=True):
        assert (mine - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("causal", [True, False])
def test_plain_attention_equals_the_fused_kernel(causal):
    inputs = torch.randn(3, 2, 4, 9, 8, generator=torch.Generator().manual_seed(0))
    fused = F.scaled_dot_product_attention(*inputs, is_causal=causal)
    torch.testing.assert_close(
        compute_attention(*inputs, causal=causal), fused.transpose(1, 2).flatten(2)
    )


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_learner_restored_at_each_step_follows_torchs_optimiser(optimizer):
    torch.manual_seed(0)
    actual = torch.nn.Linear(4, 3)
    remote = copy.deepcopy(actual)
    reference = {
        "adamw": torch.optim.AdamW(remote.parameters(), 0.1, (0.9, 0.98), weight_decay=0.1),
        "sgd": torch.optim.SGD(remote.parameters(), 0.1),
    }[optimizer]
    state = {}
    for scale in (10, 0.01, 1, 5):
        x = scale * torch.randn(5, 4)
        learner = Optimizer(actual, TrainingConfig(optimizer=optimizer, weight_decay=0.1), state)
        for network in (actual, remote):
            network.zero_grad()
            network(x).square().mean().backward()
        learner.update_weights(0.1)
        state = learner.export_state(optimizer=True)
        torch.nn.utils.clip_grad_norm_(remote.parameters(), 1)
        reference.step()
    torch.testing.assert_close(actual.state_dict(), remote.state_dict())
