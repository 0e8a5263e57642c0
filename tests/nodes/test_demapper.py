import itertools
import random
from collections import Counter

import pytest
import torch

from deepssc.nodes.modalities.text.data.corpus import Corpus
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.nodes.modalities.text.tokens.tokenizer import END_TOKEN, Lexicon
from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.networks.demapper import compute_context
from deepssc.shared.scenario.config import CorpusConfig, ModelConfig
from harness import create_network


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Made-up sentences, in which only three of 200 words can follow each."""
    rng = random.Random(0)
    path = tmp_path_factory.mktemp("chain") / "text.txt"
    words = ["".join(letters) for letters in itertools.product("bdklv", "aeiou", "mnprstxz")]
    following = {word: rng.sample(words, 3) for word in words}
    walks = (
        itertools.accumulate(range(7), lambda word, _: rng.choice(following[word]), initial=first)
        for first in rng.choices(words, k=1000)
    )
    path.write_text("".join(" ".join(walk) + ".\n" for walk in walks))
    config = CorpusConfig(source=str(path), tokens="word")
    return Corpus(prepare_corpus(config), config)


def create_decoder(corpus, kind, shortlist):
    part = "encoder" if kind == "encoder" else "decoder"
    model = ModelConfig(shortlist=shortlist)
    return create_network(part, model, corpus.build_schema(True), kind)


@pytest.mark.parametrize("length", [1, 2, 4])
def test_context_gives_the_marginals_of_summing_over_every_path(length):
    torch.manual_seed(length)
    probabilities = torch.rand(2, length, 3)
    pair_ratios = torch.rand(2, length + 1, 3, 3)
    exact = torch.zeros_like(probabilities)
    for path in itertools.product(range(3), repeat=length + 2):
        weight = pair_ratios[:, range(length + 1), path[:-1], path[1:]].prod(1)
        weight *= probabilities[:, range(length), path[1:-1]].prod(1)
        exact[:, range(length), path[1:-1]] += weight[:, None]
    actual = (probabilities.log() + compute_context(probabilities, pair_ratios)).softmax(2)
    torch.testing.assert_close(actual, exact / exact.sum(2, keepdim=True))


def test_pairs_are_those_that_occur_twice_or_more(corpus):
    rows = (row for frames in corpus.training.values() for row in frames.tolist())
    seen = Counter(p for row in rows for p in itertools.pairwise([END_TOKEN, *row, END_TOKEN]))
    result = [(divmod(key, len(corpus.tokenizer)), n) for key, n in corpus.pairs.T.tolist()]
    assert result == sorted((pair, n) for pair, n in seen.items() if n > 1)


@pytest.mark.parametrize("kind", ["decoder", "word-bag"])
@pytest.mark.parametrize("bf16", [False, True])
@torch.no_grad()
def test_it_reads_more_of_a_weak_signal(corpus, kind, bf16):
    buckets = corpus.tokenizer.build_frames(
        Lexicon.index_sentences(corpus.held_out["test"])
    ).values()
    tokens = torch.tensor(max(buckets, key=lambda b: b.tokens.size).tokens).long()
    torch.manual_seed(0)
    sent = create_decoder(corpus, "encoder", 0)(tokens)
    heard = Heard((sent + torch.randn_like(sent)) / 2, torch.ones(len(sent)))

    def measure_accuracy(shortlist):
        with torch.autocast("cpu", enabled=bf16):
            read = create_decoder(corpus, kind, shortlist).decode(heard)
        pairs = zip(read.tolist(), tokens.tolist(), strict=True)
        return sum((Counter(a) & Counter(b)).total() for a, b in pairs) / tokens.numel()

    assert measure_accuracy(16) > measure_accuracy(0) + 0.15
