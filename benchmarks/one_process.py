"""Our own networks and kernels on one autograd graph. Prints tokens a second as JSON."""

import json
import sys
import time
from pathlib import Path

import torch

from deepssc.nodes.coordinator.execution.trainer import SAMPLED_FROM
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.modalities.text.data.corpus import Corpus
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.nodes.networks.output import enable_approximation
from deepssc.nodes.radio.combining import combine_antennas
from deepssc.nodes.runtime.device import Compute
from deepssc.nodes.runtime.model_factory import build_reader, build_transmitter
from deepssc.nodes.runtime.optimizer import Optimizer
from deepssc.shared.draws import create_generator
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.wire.specs import Network


def main(scenario_file: str) -> None:
    scenario = load_scenario(Path(scenario_file))
    corpus = Corpus(prepare_corpus(scenario.corpus), scenario.corpus)
    compute = Compute(scenario.compute)
    size = scenario.training.batch
    rates = {}
    compute.allocate_cores(1)
    vocabulary = corpus.build_schema(scenario.model.shortlist > 0)
    for phase in build_plan(scenario)[:2]:
        networks = {
            role: Network(design=p.network.design) for role, p in phase.participants.items()
        }
        alice = build_transmitter(networks.pop("alice"), vocabulary, compute.device)
        nets = {
            role: build_reader(network, vocabulary, compute.device).requires_grad_(role == "bob")
            for role, network in networks.items()
        }
        learners = [Optimizer(item, phase.training, {}) for item in (alice.module, nets["bob"])]
        noise = torch.ones(size, 1, 1, 1, dtype=torch.cdouble, device=compute.device)
        for step in range(phase.steps):
            rng = create_generator(scenario.seed, "batch", phase.kind, step)
            tokens = compute.to_tensor(corpus.draw_batch(rng, size))
            loss = 0
            with (
                compute.enable_autocast(),
                enable_approximation("sampled softmax", len(corpus.tokenizer) >= SAMPLED_FROM),
            ):
                sent = alice(tokens)[:, None]
                for role in phase.setting.sites:
                    gain = 3 * torch.randn_like(sent[:, :, 0])
                    heard = combine_antennas(
                        gain[..., None] * sent + torch.randn_like(sent), gain[:, None], noise
                    )
                    weights = (
                        torch.ones_like(tokens) * phase.participants[role].weight / tokens.numel()
                    )
                    loss += nets[role](heard, tokens, weights)[0]
            loss.backward()
            for optimizer in learners:
                optimizer.update_weights(1e-4)
            if step == 0:
                started = time.perf_counter()
                count = 0
            else:
                count += tokens.numel()
        rates[phase.kind] = count / (time.perf_counter() - started)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(sys.argv[1])
