"""The step loop, on which every phase of every scheme and attack runs."""

import itertools
import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from ....shared.arrays import Array
from ....shared.draws import create_generator, derive_seed
from ....shared.roles import ALICE, BOB
from ....shared.runs.directory import RunDirectory
from ....shared.runs.storage import load_arrays, save_arrays
from ....shared.wire.messages import TRANSMITTERS, Fetch, Load, Objective, Train
from ...networks.vocabulary import serialize_schema
from ..cluster.worker_group import Commands, Job, Reports
from ..jobs.run_context import RunContext
from ..jobs.transmission import Transmission
from ..planning.stages import Phase
from .progress import Progress
from .validator import Validator

_SAMPLE_S = 5.0
SAMPLED_FROM = 6000  # Tokens in the vocabulary.
_CHECK_EVERY = 4
_CHECKED_ROWS = 16


def read_completed_steps(run: RunDirectory, phase: Phase) -> int:
    saved = load_arrays(run.get_checkpoint_path(phase.name), "progress/")
    return int(saved["steps"][0]) if saved else 0


def compute_learning_rate(phase: Phase, role: str, step: int) -> float:
    peak = phase.participants[role].learning_rate or phase.training.learning_rate
    if phase.training.schedule == "constant":
        return peak
    warm_up = math.ceil(phase.steps / 20)
    return peak * min((step + 1) / warm_up, (phase.steps - step) / (phase.steps - warm_up + 1))


class Trainer:
    """The executor of one training phase."""

    def __init__(self, context: RunContext, phase: Phase) -> None:
        self.context = context
        self.phase = phase
        self.dataset = context.get_dataset(phase.setting)
        self.receivers = list(phase.setting.sites)
        self.validator = Validator(context, phase)
        softmax = phase.training.softmax
        system = phase.participants[ALICE].network.design.system
        pays = self.dataset.vocabulary_size >= SAMPLED_FROM and softmax == "auto"
        # A term that is not linear in Eve's loss needs its exact value.
        has_eve_terms = any(
            p.losses for r, p in phase.participants.items() if r not in (ALICE, BOB)
        )
        can_sample = "transformer" in phase.setting.system.offers and not (
            system.model.shortlist or has_eve_terms
        )
        self._sampled = can_sample and (softmax == "sampled" or pays)
        self.learners = [
            role for role, participant in phase.participants.items() if participant.learns
        ]

    def run(self) -> None:
        """Train from the phase's last checkpoint to its end."""
        first = read_completed_steps(self.context.run, self.phase)
        self._progress = Progress(self.context, self.phase, first, self.phase.steps)
        self.load_networks(resuming=first > 0)
        self.context.workers.run_jobs(self._iter_jobs(first))
        self._progress.finish_stage()

    def load_networks(self, resuming: bool = False) -> None:
        context = self.context
        phase = self.phase
        commands = {}
        passes = [role for role in self.receivers for _ in range(phase.participants[role].passes)]
        for role, participant in phase.participants.items():
            network = context.load_network(participant.network, phase.setting)
            if resuming and participant.learns:
                state = load_arrays(context.run.get_checkpoint_path(phase.name), f"{role}/")
                network = network.model_copy(update={"state": state})
            commands[role] = Load(
                networks={role: network},
                sample_schema=serialize_schema(
                    context.build_schema(phase.setting, [participant.network])
                ),
                training=phase.training if participant.learns else None,
                share=context.workers.compute_core_share(role, passes),
            )
        context.workers.broadcast_commands(commands)

    def draw_batch(self, step: int) -> tuple[Array, Array | None]:
        """Return the step's frames, with any labels."""
        rng = create_generator(self.phase.setting.seed, "batch", self.phase.kind, step)
        return self.dataset.draw_labelled_batch(
            rng, self.phase.training.batch, self.phase.known_sentences
        )

    def build_step_commands(
        self, step: int, tokens: Array, labels: Array | None = None
    ) -> list[Commands]:
        """Return each chain's commands: Alice sends `tokens`, and receivers return gradients."""
        size = len(tokens)
        chains = self.context.workers.chains
        edges = [size * chain // chains for chain in range(chains + 1)]
        return [
            self._build_chain_commands(step, tokens, labels, slice(*ends))
            for ends in itertools.pairwise(edges)
        ]

    def _build_chain_commands(
        self, step: int, tokens: Array, labels: Array | None, rows: slice
    ) -> Commands:
        phase = self.phase
        key = (self.phase.kind, step)
        (low, high) = self.phase.training.snr_db
        shares = create_generator(derive_seed(phase.setting.seed, "snr", *key), "snr").random(
            len(tokens)
        )
        batch = Transmission(phase.setting, key, tokens, low + (high - low) * shares, rows=rows)
        rates = {role: compute_learning_rate(phase, role, step) for role in self.learners}
        returning = any(role in rates for role in TRANSMITTERS)
        commands = batch.build_commands(self.receivers, rates, phase.participants[ALICE].losses)
        for role in self.receivers:
            participant = phase.participants[role]
            design = participant.network.design
            is_classifier = design.attack is not None or design.system.goal is not None
            cap_nats = (
                participant.cap * (1 if is_classifier else self.dataset.no_signal_loss) or None
            )
            commands[role] = Train(
                batch_context=batch.build_batch_context(role, {role: participant.network}),
                tokens=tokens[rows],
                labels=None if labels is None else labels[rows],
                size=len(tokens),
                learning_rate=rates.get(role),
                objective=Objective(weight=participant.weight, cap_nats=cap_nats)
                if returning
                else None,
                sampled=self._sampled,
                checked_rows=0 if step % _CHECK_EVERY else _CHECKED_ROWS,
                losses=list(participant.losses),
            )
        return commands

    def _iter_jobs(self, first: int) -> Iterator[Job]:
        next_sample = 0.0
        if first == 0:
            yield from self.validator.iter_curve_jobs(0)
        for step in range(first, self.phase.steps):
            tokens, labels = self.draw_batch(step)
            yield (
                partial(self._record_step, step, tokens),
                self.build_step_commands(step, tokens, labels),
            )
            yield from self.validator.iter_curve_jobs(step + 1)
            last = step + 1 == self.phase.steps
            stopping = self.context.stopping
            if time.monotonic() >= next_sample:
                next_sample = time.monotonic() + _SAMPLE_S
                yield from self.validator.iter_sample_jobs(step)
            if self.context.is_checkpoint_due() or last or stopping:
                fetch = dict.fromkeys(self.learners, Fetch(optimizer=not last))
                yield partial(self._save_checkpoint, step + 1), [fetch]
            if stopping:
                return

    def _record_step(self, step: int, tokens: Array, reports: Reports) -> None:
        losses = {
            role: float(reports[role]["loss"].mean()) for role in self.receivers if reports[role]
        }
        sentences, length = tokens.shape[:2]
        self._progress.record_batch(step + 1, sentences, length, losses)

    def _save_checkpoint(self, steps: int, states: Reports) -> None:
        states |= {"progress": {"steps": np.array([steps])}, "curve": self.validator.curve}
        arrays = {
            f"{role}/{name}": a for role, state in states.items() for name, a in state.items()
        }
        save_arrays(self.context.run.get_checkpoint_path(self.phase.name), arrays)
        self.context.emit("saved", stage=self.phase.name)
