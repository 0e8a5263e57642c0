"""Gradients that cross the real processes, against autograd on one graph in one process."""

import math

import pytest
import torch
import torch.nn.functional as F

from deepssc.channel.links import Links
from deepssc.nodes.coordinator.execution.trainer import Trainer
from deepssc.nodes.coordinator.jobs.artifact_store import ArtifactStore
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.planning.stages import Phase
from deepssc.nodes.modalities.text.tokens.tokenizer import END_TOKEN
from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.radio.combining import equalise_signal
from deepssc.nodes.runtime.model_factory import build_attack, build_pattern, build_transmitter
from deepssc.shared import plugins
from deepssc.shared.radio.layout import get_layout
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.wire.messages import Fetch, Frame, Reception, Sound
from harness import EXAMPLES, read_received, start_recording_nodes

# Low enough that some of Eve's sentences are over it and some under.
CAPS = {"phase2.cap": 0.3, "integrated.cap": 0.3, "integrated.w1": 0.5, "integrated.w2": 2}
CASES = {
    "capped": CAPS,
    "demapper": CAPS | {"model.shortlist": 4},
    "paper": {
        "corpus.frame": "fixed",
        "corpus.frame_tokens": 9,
        "corpus.tokens": "word",
        "model.aligned": False,
        "model.codebook": False,
        "phase2.cap": 0,
        "integrated.cap": 0,
    },
    "antennas, Eves and a jammer": CAPS
    | {
        "schemes": ["deepssc+artificial-noise+hardened", "adversarial+scheduled"],
        "eves.eve": {"antennas": 2, "attacks": ["frozen", "word-bag"]},
        "eves.pool": {"distance_m": 500, "colluders": [{}, {"antennas": 2}], "attacks": ["frozen"]},
        "jammer": {"kind": "learned", "steps": 2},
        **{f"{phase}.steps": 2 for phase in ("hardening", "adversarial", "attacks.word-bag")},
        **{f"{phase}.cap": 0.9 for phase in ("phase2", "adversarial")},
    },
    "pilots, motion, multipath and QAM": {
        "schemes": ["deepssc+artificial-noise+hardened", "adversarial"],
        "channel": {"fading": "tdl-d", "csi": "pilots", "speed_m_s": 900, "sounding_age_s": 1e-5},
        "model.constellation": "qam16",
        "eves.eve": {
            "antennas": 2,
            "correlation": 0.5,
            "spoofing_db": -3,
            "attacks": ["retrained"],
        },
        "jammer": {"kind": "learned", "steps": 2},
        **{f"{phase}.steps": 2 for phase in ("hardening", "adversarial")},
        **{f"{phase}.cap": 0 for phase in ("phase2", "adversarial")},
    },
    "a user's channel": CAPS
    | {"channel.fading": f"{EXAMPLES}/channels.py:PhaseNoise", "channel.speed_m_s": 3000},
}


def build_network(session, setting, snapshot):
    """Return what runs, and the module that holds its weights."""
    network = session.load_network(snapshot, setting)
    vocabulary = session.build_schema(setting, [snapshot])
    if network.design.part == "pattern":
        return (pattern := build_pattern(network)), pattern
    if network.design.part == "encoder":
        return (transmitter := build_transmitter(network, vocabulary)), transmitter.module
    return (receiver := build_attack(network, vocabulary)), receiver.network


def compute_sentence_losses(receiver, heard, tokens):
    def logits(heard, tokens):
        if type(receiver).__name__ == "WordBag":
            return torch.cat(list(receiver.decoder.iter_marginals(heard))).log()
        return receiver.decoder.logits(heard, tokens)

    nats = F.cross_entropy(logits(heard, tokens).mT, tokens, reduction="none")
    counted = [row.index(END_TOKEN) + 1 if END_TOKEN in row else None for row in tokens.tolist()]
    return torch.stack([row[:n].mean() for row, n in zip(nats, counted, strict=True)])


def get_received(session, role, kind):
    return [e.message for e in read_received(session, role) if isinstance(e.message, kind)]


def simulate_reception(session, role, air, alice, sent, jamming):
    """Apply eq. 2 and the MMSE combiner on one graph, with the draws of the last step."""
    frame = [f for f in get_received(session, "channel", Frame) if f.beam.any()][-1]
    layout = get_layout(air.radio, frame.signal.shape[2])
    links = Links(air)
    if air.radio.speed_m_s:
        return simulate_varying_reception(session, role, air, frame, sent, jamming)
    h = torch.tensor(links.draw_alice_link(role, layout, frame.beam.shape[2], 0).gains[:, 0])
    if role == "bob" and frame.idle is not None and frame.idle.any():  # Alice waited.
        h = torch.tensor(get_received(session, role, Reception)[-1].gain / frame.beam)
    g = h @ torch.tensor(frame.beam).mT
    y = g * sent[:, None] + torch.tensor(
        air.draws.normal(f"noise/{role}", h.shape[1], sent.shape[1])
    )
    covariance = torch.eye(h.shape[1], dtype=torch.cdouble) + g.cdouble() @ g.cdouble().mH
    if frame.noise is not None:
        # The noise is a projector times a gain, so its square root is itself over that gain.
        q = torch.tensor(frame.noise[:, 0])
        gain = (q.diagonal(0, 1, 2).sum(1).real / (q.shape[1] - 1)).sqrt().clamp(min=1e-20)
        secret = torch.tensor(alice.draws.normal("artificial noise", q.shape[1], sent.shape[1]))
        y = y + h @ ((q / gain[:, None, None]).cfloat() @ secret)
        covariance = covariance + h.cdouble() @ q @ h.cdouble().mH
    if jamming is not None:
        j = torch.tensor(links.draw_jammer_link(role, layout).gains[:, 0])
        y = y + j * jamming
        covariance = covariance + j.cdouble() @ j.cdouble().mH
    wiener = g.cdouble().mH @ covariance.inverse()
    share = (wiener @ g.cdouble()).real[:, 0, 0]
    return Heard((wiener.cfloat() @ y)[:, 0], (share / (1 - share)).float())


def simulate_varying_reception(session, role, air, frame, sent, jamming):
    """Return the link on one graph. Whatever has no gradient is taken from what was received."""
    layout = get_layout(air.radio, frame.signal.shape[2])
    reception = get_received(session, role, Reception)
    links = Links(air, Sound(antennas=frame.beam.shape[2], blocks=1))
    link = links.draw_alice_link(role, layout, frame.beam.shape[2], 0)
    x = torch.zeros(len(sent), layout.size, dtype=torch.cfloat)
    x[:, layout.data_indices] = sent
    x[:, layout.pilot_indices] = torch.tensor(layout.pilots)
    beam = frame.beam[:, layout.subcarrier % frame.beam.shape[1], None]
    y = (torch.tensor(link.gains * beam).sum(3) * x[..., None]).mT
    if jamming is not None:
        y = y + torch.tensor(links.draw_jammer_link(role, layout).gains[..., 0]).mT * jamming
    if plugins.is_custom(air.radio.fading):
        y = y * torch.tensor(links.model._wander(link, layout.size), dtype=torch.cfloat)
    return equalise_signal(torch.tensor(reception[-1].signal) + (y - y.detach()), reception[-1])


def compute_reference_gradients(session, phase, commands):
    """Return each learner's gradient, and whether a cap cut some sentences and spared others."""
    air = commands["channel"]
    nets = {}
    modules = {}
    for role, item in phase.participants.items():
        nets[role], modules[role] = build_network(session, phase.setting, item.network)
    tokens = torch.tensor(commands["alice"].tokens).long()
    alice = commands["alice"]
    secret = None
    if alice.randomised:
        secret = torch.tensor(alice.draws.normal("secret", tokens.shape[1], 4).view("float32"))
    sent = nets["alice"](tokens, None, secret)
    jamming = (
        nets["jammer"](get_received(session, "channel", Frame)[-1].signal.shape[2])
        if "jammer" in nets
        else None
    )
    custom = {}
    joint = 0
    cut = False
    for role in phase.setting.sites:
        heard = simulate_reception(session, role, air, alice, sent, jamming)
        losses = compute_sentence_losses(nets[role], heard, tokens)
        part = phase.participants[role]
        cap = part.cap * math.log(len(session.get_dataset(phase.setting).tokenizer)) or math.inf
        custom[role] = losses.mean()
        joint = joint + part.weight * losses.clamp(max=cap).mean()
        cut |= losses.min() < cap < losses.max()
    gradients = {}
    for role, part in phase.participants.items():
        if part.learns:
            names, weights = zip(*modules[role].named_parameters(), strict=True)
            loss = custom.get(role, -joint if role == "jammer" else joint)
            result = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
            gradients[role] = dict(zip(names, result, strict=True))
    return gradients, cut


def patch_initial_weights(session, setting):
    """Randomise new networks, since zero weights could hide a wrong gradient."""
    saved = session.load_weights
    plain = ArtifactStore(session.run)

    def load_weights(net):
        if net.saved:
            return saved(net)
        if net.granted:
            return {}
        tensors = build_network(plain, setting, net)[1].state_dict().items()
        torch.manual_seed(0)
        return {f"weights/{n}": (w + 0.02 * torch.randn_like(w)).numpy() for n, w in tensors}

    session.load_weights = load_weights


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_phase(minimal_scenario, tmp_path, case):
    scenario = load_scenario(minimal_scenario, CASES[case] | {"training.clip": 0})
    phases = [stage for stage in build_plan(scenario) if isinstance(stage, Phase)]
    kinds = {"tuning", "adversarial", "jamming", "hardening"} if scenario.jammer else {"integrated"}
    assert {phase.kind for phase in phases} == {"phase1", "transfer", "phase2", "attack"} | kinds
    with start_recording_nodes(scenario, tmp_path / "run") as session:
        patch_initial_weights(session, phases[0].setting)
        for phase in phases:
            training = Trainer(session, phase)
            training.load_networks()
            (commands,) = training.build_step_commands(0, *training.draw_batch(0))
            session.workers.run_job(commands)
            states = session.workers.run_job(
                dict.fromkeys(training.learners, Fetch(optimizer=True))
            )
            expected, cut = compute_reference_gradients(session, phase, commands)
            assert cut == any(part.cap for part in phase.participants.values())
            for role, gradients in expected.items():
                # After one step, Adam's running mean is a tenth of the gradient.
                actual = torch.cat(
                    [torch.tensor(states[role][f"mean/{n}"]).ravel() for n in gradients]
                )
                reference = torch.cat([gradient.ravel() for gradient in gradients.values()])
                assert (10 * actual - reference).norm() < 1e-5 * reference.norm(), (
                    phase.name,
                    role,
                )
            training.run()
