"""Refusing, before any training, a run that could not finish, and sizing one that can."""

from ...nodes.attacks import Attack
from ...nodes.coordinator.planning.dependencies import count_max_parallel_stages
from ...nodes.coordinator.planning.stages import Phase, Stage, Trial
from ...nodes.modalities.text.data.corpus import TRAINING, Corpus
from ...nodes.systems import System
from ...shared import machine, plugins
from ...shared.errors import InputError
from ...shared.extras import require_extra
from ...shared.roles import ALICE
from ...shared.runs.directory import RunDirectory
from ...shared.scenario.built_in import TEXT
from ...shared.scenario.config import CorpusConfig
from ...shared.scenario.schema import Scenario
from ...shared.wire.codec import MAX_TENSOR_BYTES
from ...shared.wire.specs import PluginSpec

_BASE_BYTES = 600_000_000
_MEMORY_SHARE = 0.6
_MAX_LOCAL_CHAINS = 16  # One coordinator marks all of their answers.
_LANGUAGE_MODEL_GROWTH = 60  # Its peak memory, over the size of the training frames.
_LEARNER_COPIES = 6  # Weights, gradients, Adam's two moments, and a checkpoint on its way.


def require_feasible(
    stages: list[Stage], local: bool, prepared: tuple[CorpusConfig, Corpus] | None = None
) -> None:
    """Raise InputError for a stage that exceeds the memory, the wire's limits or the packages.

    `local` says that all nodes share this machine. A prepared corpus makes the check exact.
    """
    checked: set[str] = set()
    for stage in stages:
        config = stage.setting.corpus
        corpus = prepared[1] if prepared else None
        if prepared and prepared[0] != config:
            continue
        if isinstance(stage, Trial):
            design = stage.transmitters[ALICE].design.system
            if stage.evaluation.similarity:
                require_extra("similarity", "Sentence similarity")
            if local:
                _require_extras(stage)
            if corpus and not plugins.is_custom(design.code.kind) and repr(design) not in checked:
                checked.add(repr(design))
                kind = plugins.resolve_class(design.code, System)
                kind(design, corpus.build_schema(), corpus.get_known_frames(0)).require_fit(corpus)
        elif "transformer" in stage.setting.system.offers:
            length = config.frame_tokens if config.frame == "fixed" else config.max_words
            _require_memory(stage, max(corpus.training) if corpus else length, local)


def estimate_memory_bytes(phase: Phase, length: int) -> int:
    """Return what all nodes need at the peak of a training step on frames of `length` tokens."""
    total = _BASE_BYTES
    tokens = phase.training.batch * length
    for participant in phase.participants.values():
        model = participant.network.design.system.model
        copies = _LEARNER_COPIES if participant.learns else 2
        attention = (2 if participant.network.decodes else 1) * (
            7 * model.width + 2 * model.heads * length
        )
        layer = attention + 2 * model.width + model.feedforward
        kept = model.layers if participant.passes > 1 else 1
        total += 4 * copies * participant.network.estimate_parameter_count(phase.setting.corpus)
        total += 4 * tokens * (kept * layer + model.dense)
    return total


def choose_chain_count(run: RunDirectory, scenario: Scenario, stages: list[Stage]) -> int:
    """Return how many stages to run at once on this machine."""
    compute = scenario.compute
    if compute.chains:
        return compute.chains
    files = run.path.glob(f"corpus*/{TRAINING}") if scenario.modality == TEXT else ()
    text = max((path.stat().st_size for path in files), default=0)
    phases = (
        s for s in stages if isinstance(s, Phase) and "transformer" in s.setting.system.offers
    )
    step = max(
        (estimate_memory_bytes(p, p.setting.corpus.max_words) for p in phases), default=_BASE_BYTES
    )
    capacity = machine.get_memory_bytes() * _MEMORY_SHARE // (step + _LANGUAGE_MODEL_GROWTH * text)
    limits = [
        compute.threads or machine.count_cores(),
        count_max_parallel_stages(stages),
        int(capacity),
        _MAX_LOCAL_CHAINS,
    ]
    if compute.device != "cpu" and (
        gpus := machine.count_gpus()
    ):  # Each process reserves GPU memory.
        limits.append(gpus if compute.device == "auto" else 1)
    return max(min(limits), 1)


def _require_extras(trial: Trial) -> None:
    designs = [receiver.network.design for receiver in trial.receivers.values()]
    system = trial.transmitters[ALICE].design.system.code
    used: list[tuple[PluginSpec, type[plugins.Plugin]]] = [(system, System)]
    used += [(design.attack, Attack) for design in designs if design.attack]
    for code, base in used:
        if not plugins.is_custom(code.kind) and (extra := plugins.resolve_class(code, base).extra):
            require_extra(extra, code.kind)


def _require_memory(phase: Phase, length: int, local: bool) -> None:
    smaller = "lower training.batch or the model's sizes"
    setting = phase.setting
    model = phase.participants[ALICE].network.design.system.model
    antennas = max(
        setting.defence.antennas if setting.defence else 1,
        *(len(site.distances_m) for site in setting.sites.values()),
    )
    signal = 8 * phase.training.batch * antennas * length * model.symbols_per_token
    interferes = setting.jammer or (setting.defence and setting.defence.antennas > 1)
    if interferes and setting.radio.multipath:  # Each symbol then has its own covariance.
        signal *= 2 * antennas
    if signal > MAX_TENSOR_BYTES:
        raise InputError(
            f"{phase.title} would send {signal >> 20:,} MiB in one message, and the limit is "
            f"{MAX_TENSOR_BYTES >> 20} MiB; {smaller}"
        )
    needed = estimate_memory_bytes(phase, length)
    capacity = machine.get_memory_bytes()
    if local and needed > capacity and setting.compute.device != "cpu":
        import torch  # Slow, so only when the host's memory is not enough.

        if torch.cuda.is_available():
            capacity += torch.cuda.get_device_properties(0).total_memory
    if local and needed > capacity:
        raise InputError(
            f"{phase.title} would need about {needed / 1e9:,.0f} GB of memory, and this machine "
            f"has {capacity / 1e9:,.0f} GB; {smaller}, or run it on a cluster"
        )
