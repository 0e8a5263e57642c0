"""An ordinary single-process DeepSC, to measure against. Prints sentences a second as JSON.

It uses fp32, padded batches, dropout, full logits and no decoding cache.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from deepssc.nodes.modalities.text.data.corpus import Corpus
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.nodes.modalities.text.metrics.bleu import compute_mean_scores
from deepssc.nodes.modalities.text.tokens.tokenizer import END_TOKEN
from deepssc.shared.scenario.config import ModelConfig
from deepssc.shared.scenario.loading import load_scenario

PADDING = END_TOKEN  # Also the start token.


class DeepSC(nn.Module):
    def __init__(self, model: ModelConfig, vocabulary: int) -> None:
        super().__init__()
        width = model.width
        reals = 2 * model.symbols_per_token
        self.source, self.target = (nn.Embedding(vocabulary, width) for _ in range(2))
        self.positions = nn.Parameter(torch.randn(256, width))
        shape = (width, model.heads, model.feedforward, 0.1)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(*shape, batch_first=True), model.layers, None, False
        )
        self.decoder = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(*shape, batch_first=True), model.layers
        )
        # DeepSC drops out only each sublayer's output, and more dropout would slow the baseline.
        for layer in (*self.encoder.layers, *self.decoder.layers):
            layer.dropout.p = layer.self_attn.dropout = 0.0
        for layer in self.decoder.layers:
            layer.multihead_attn.dropout = 0.0
        self.send, self.hear = (
            nn.Sequential(nn.Linear(a, model.dense), nn.ReLU(), nn.Linear(model.dense, b))
            for a, b in ((width, reals), (reals, width))
        )
        self.output = nn.Linear(width, vocabulary)

    def transmit_batch(self, tokens: Tensor) -> Tensor:
        x = self.source(tokens) + self.positions[: tokens.shape[1]]
        x = self.send(self.encoder(x, src_key_padding_mask=tokens == PADDING))
        fading = torch.randn(len(x), 1, 1, dtype=torch.cfloat).abs()
        return self.hear(x / x.square().mean().sqrt() + 0.126 * torch.randn_like(x) / fading)

    def compute_states(self, memory: Tensor, previous: Tensor) -> Tensor:
        length = previous.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        x = self.target(previous) + self.positions[:length]
        return self.decoder(x, memory, mask, tgt_is_causal=True)


def main(scenario_file: str, steps: int) -> None:
    scenario = load_scenario(Path(scenario_file))
    corpus = Corpus(prepare_corpus(scenario.corpus), scenario.corpus)
    size = scenario.training.batch
    rng = np.random.default_rng(0)
    network = DeepSC(scenario.model, len(corpus.tokenizer))
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def draw_batch() -> Tensor:
        rows = [torch.tensor(corpus.draw_batch(rng, 1)[0]).long() for _ in range(size)]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)

    def train_step(tokens: Tensor) -> None:
        previous = nn.functional.pad(tokens[:, :-1], (1, 0), value=PADDING)
        logits = network.output(
            network.compute_states(network.transmit_batch(tokens), previous)
        ).flatten(0, 1)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, tokens.flatten(), ignore_index=PADDING).backward()
        optimizer.step()

    @torch.no_grad()
    def decode(tokens: Tensor) -> None:
        memory = network.eval().transmit_batch(tokens)
        read = torch.full((size, 1), PADDING)
        for _ in range(tokens.shape[1]):
            logits = network.output(network.compute_states(memory, read)[:, -1:])
            read = torch.cat([read, logits.argmax(2)], 1)
        compute_mean_scores(
            *(corpus.tokenizer.decode(text.numpy()) for text in (tokens, read[:, 1:]))
        )

    train_step(draw_batch())
    rates = {}
    for name, work, count in (("phase1", train_step, steps), ("decode", decode, 1)):
        batches = [draw_batch() for _ in range(count)]
        started = time.perf_counter()
        for tokens in batches:
            work(tokens)
        rates[name] = count * size / (time.perf_counter() - started)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
