"""The distinguisher's classifier on weak and sound ciphers, with no network."""

import pytest
import torch

from deepssc.nodes.attacks.pair_classifier import Observations, PairClassifier

LENGTH = 6
BLOCK = 8
SINR = 6.0


def draw_phasors(*shape, turns=1.0):
    return torch.exp(2j * torch.pi * turns * torch.rand(shape))


def draw_unitary(count, size):
    q, r = torch.linalg.qr(torch.randn(count, size, size, dtype=torch.cfloat))
    return q * r.diagonal(0, 1, 2).sgn()[:, None]


def mix_with_small_key(x):
    with torch.random.fork_rng([]):
        torch.manual_seed(1)
        matrices = draw_unitary(256, LENGTH * BLOCK)
    return x.flatten(1)[:, None] @ matrices[torch.randint(256, (len(x),))]


WEAK = {
    "symbol phases": lambda x: x * draw_phasors(*x.shape),
    "repeated keystream": lambda x: x.sgn() * draw_phasors(len(x), 16).repeat(1, 3).view(x.shape),
    "biased keystream": lambda x: x.sgn() * draw_phasors(*x.shape, turns=0.85),
    "sign flips": lambda x: x.sgn() * (2 * torch.randint(2, x.shape) - 1),
    "one unitary map for all blocks": lambda x: x @ draw_unitary(len(x), BLOCK),
    "mixed blocks": lambda x: draw_unitary(len(x), LENGTH) @ x,
    "permutation": lambda x: x.flatten(1).gather(1, torch.rand(len(x), x[0].numel()).argsort()),
    "small key": mix_with_small_key,
}
SOUND = {
    "pad": lambda x: x.sgn() * draw_phasors(*x.shape),
    "haar": lambda x: x.flatten(1)[:, None] @ draw_unitary(len(x), LENGTH * BLOCK),
}


def play_game(encrypt, seed):
    torch.manual_seed(seed)
    codewords = BLOCK**0.5 * torch.nn.functional.normalize(
        torch.randn(12, BLOCK, dtype=torch.cfloat)
    )
    messages = codewords[torch.tensor([range(6), range(6, 12), [0] * 6])]

    def observe_frames(labels):
        sent = encrypt(messages[labels]).flatten(1)
        symbols = (SINR**0.5 * sent + torch.randn_like(sent)) / (1 + SINR) ** 0.5
        zeros = torch.zeros(len(labels), len(messages))
        return Observations(symbols, zeros, zeros, torch.ones(len(labels)))

    labels = torch.randint(len(messages), (1800,))
    classifier = PairClassifier(observe_frames(labels), labels, LENGTH)
    coins = torch.randint(2, (1000,))
    guesses = classifier.classify_frames(observe_frames(torch.tensor(classifier.pair)[coins]))
    return (guesses == coins).float().mean().item()


@pytest.mark.parametrize("name", WEAK)
def test_a_weak_cipher_is_told_apart(name):
    assert play_game(WEAK[name], seed=0) > 0.7


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_cipher_stays_at_chance(name):
    accuracies = [play_game(SOUND[name], seed) for seed in range(3)]
    assert accuracies == pytest.approx([0.5] * 3, abs=0.055)  # 3.5 standard errors.
