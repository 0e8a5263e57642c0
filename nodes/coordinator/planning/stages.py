"""A run as data: phases that train networks, and trials that score them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from ....shared.plugins import is_custom
from ....shared.roles import ALICE, BOB
from ....shared.runs.capabilities import PluginCapabilities
from ....shared.scenario.built_in import IMAGE
from ....shared.scenario.config import (
    BridgeConfig,
    ChannelConfig,
    ComputeConfig,
    CorpusConfig,
    DataConfig,
    DefenceConfig,
    EvaluationConfig,
    JammerConfig,
    PositionConfig,
    TrainingConfig,
)
from ....shared.statistics.metric import Metric
from ....shared.wire.messages import LossTerm, Site
from ....shared.wire.specs import ModelSpec, PluginSpec
from ...defences.cipher import CipherOptions


def _list_values(value: object) -> object:
    """Return the values that determine a stage's result, as JSON with no class or field names."""
    if is_dataclass(value):
        declared = (item for item in fields(value) if item.metadata.get("identifies", item.compare))
        return [_list_values(getattr(value, item.name)) for item in declared]
    if isinstance(value, BaseModel):
        return list(map(_list_values, vars(value).values()))
    if isinstance(value, dict):
        return {key: _list_values(item) for key, item in value.items()}
    return list(map(_list_values, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class CheckpointReference:
    """Where a network's weights are."""

    file: str = field(metadata={"identifies": False})
    """In the run directory. Its name is no part of any identity."""
    role: str
    identity: str
    """Changes whenever anything that went into the weights does."""


@dataclass(frozen=True)
class Snapshot:
    """A network at one point in its training."""

    design: ModelSpec
    saved: CheckpointReference | None = None
    """None while it is new."""
    granted: dict[Literal["encoder", "decoder"], Snapshot] = field(default_factory=dict)
    known_sentences: int | None = None
    """How much training text an attacker is given: 0 is all, and None is none."""
    knows_key: bool = False

    @property
    def decodes(self) -> bool:
        return "decoder" in self.granted if self.design.attack else self.design.part == "decoder"

    @property
    def relative_cost(self) -> int:
        """A search with the encoder in hand is the work of several decoders."""
        return 6 if "encoder" in self.granted else 1

    def estimate_parameter_count(self, corpus: CorpusConfig) -> int:
        """Return the approximate number of parameters, as for a Transformer."""
        model = self.design.system.model
        layer = model.width * (2 * model.feedforward + (8 if self.decodes else 4) * model.width)
        return model.layers * layer + model.width * (corpus.vocabulary + model.dense)

    def iter_plugins(self) -> Iterator[PluginSpec]:
        yield from filter(None, (self.design.system.code, self.design.attack))


@dataclass(frozen=True)
class Setting:
    """What a stage sends, and over what."""

    seed: int
    corpus: CorpusConfig
    compute: ComputeConfig
    system: PluginCapabilities
    radio: ChannelConfig
    bob: PositionConfig
    sites: dict[str, Site]
    """The receivers that take part, by role."""
    modality_kind: str
    modality: PluginCapabilities
    data: DataConfig
    defence: DefenceConfig | None = None
    defence_digest: str = ""
    randomised: bool = False
    jammer: JammerConfig | None = None
    cipher: CipherOptions | None = None
    cipher_code: PluginSpec | None = None
    cipher_salt: str = ""
    """Differs between encoders, so that no two put different frames under one keystream."""
    channel: PluginCapabilities = field(default_factory=PluginCapabilities)
    """Of a user's own channel model."""
    spoofers: dict[str, Site] = field(default_factory=dict)
    bridge: BridgeConfig | None = None

    @property
    def metric(self) -> Metric:
        """The modality's headline metric."""
        return self.modality.metrics[0]

    @property
    def modality_code(self) -> PluginSpec:
        """The modality's class."""
        return PluginSpec(kind=self.modality_kind, digest=self.modality.digest)

    @property
    def is_image(self) -> bool:
        """Whether the samples are images, which are sent as tiles."""
        return self.modality_kind == IMAGE

    @property
    def has_fixed_frames(self) -> bool:
        """Whether frames are padded to one length, so that no receiver is told a sentence's."""
        return self.corpus.frame == "fixed" or self.system.frame_tokens > 0

    @property
    def has_capacity(self) -> bool:
        """Whether each link is its gains and Gaussian noise, and nothing else."""
        return "apply" not in self.channel.methods

    @property
    def has_conversations(self) -> bool:
        """Whether the samples, or a cipher's key, go under pads that are drawn from the channel."""
        return self.system.interactive or (self.cipher is not None and self.cipher.key == "channel")

    @property
    def sounds(self) -> bool:
        """Whether Alice sounds Bob's link."""
        return self.defence is not None or self.has_conversations

    def iter_plugins(self) -> Iterator[PluginSpec]:
        yield from filter(None, (self.modality_code, self.cipher_code))
        if is_custom(self.radio.fading):
            yield PluginSpec(kind=self.radio.fading, digest=self.channel.digest)
        if config := self.defence:
            yield PluginSpec(kind=config.kind, options=config.options, digest=self.defence_digest)


@dataclass(frozen=True)
class Participant:
    """What one role does in a phase."""

    network: Snapshot
    learns: bool = False
    weight: float = 0.0
    """Of a receiver's cross-entropy in the transmitter's loss."""
    cap: float = 0.0
    """On each sentence's cross-entropy in that loss, in multiples of ln(vocabulary); 0 is none."""
    losses: tuple[LossTerm, ...] = ()
    learning_rate: float | None = None
    """Replaces the phase's peak rate."""

    @property
    def passes(self) -> int:
        """Its work in a step: forward, back to the input, and back to the weights."""
        return 3 if self.learns else 2 if self.weight else 1


@dataclass(frozen=True)
class Phase:
    """Equal phases give equal weights, so a plan holds each once."""

    name: str = field(compare=False)
    title: str = field(compare=False)
    caption: str = field(compare=False)
    """The title that nodes see. It omits the sweep's values, which may include the seed."""
    kind: str
    """Keys the random draws."""
    steps: int
    training: TrainingConfig
    setting: Setting
    participants: dict[str, Participant]
    known_sentences: int = 0
    """How many training sentences it may use; 0 means all."""
    validation_db: float | None = None
    """The SNR at which an attack's score is recorded during training."""

    @cached_property
    def identity(self) -> str:
        return hashlib.sha256(json.dumps(_list_values(self)).encode()).hexdigest()[:16]

    def iter_plugins(self) -> Iterator[PluginSpec]:
        yield from self.setting.iter_plugins()
        for participant in self.participants.values():
            yield from (
                *participant.network.iter_plugins(),
                *(term.code for term in participant.losses),
            )


@dataclass(frozen=True)
class ReceiverSpec:
    """A network to be scored, and the receiver that runs it."""

    role: str
    network: Snapshot
    attack: str | None = None
    learned_in: str | None = None
    """The file that holds its learning curve."""
    candidates: int = 0
    methods: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    """One pass of the held-out sentences through a scheme."""

    scores_name: str
    """Names the scores, which a scheme's passes share."""
    task: str
    title: str = field(compare=False)
    caption: str = field(compare=False)
    """The title that nodes see. It omits the sweep's values, which may include the seed."""
    condition: str
    scheme: str
    evaluation: EvaluationConfig
    setting: Setting
    transmitters: dict[str, Snapshot]
    receivers: dict[str, ReceiverSpec]
    """By their name in the results."""
    inapplicable: dict[str, str] = field(default_factory=dict)
    """Why each other attacker cannot be run."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    is_named_condition: bool = False
    """The networks were trained on another channel than this trial's."""
    missing_attacks: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """By Eve: the default attacks that this system calls for, and that she does not run in full."""

    @property
    def eves(self) -> list[str]:
        """Every Eve of the scenario, whether or not she runs an attack in this trial."""
        return [role for role in self.setting.sites if role != BOB]

    @property
    def system_code(self) -> PluginSpec:
        """The class and options of the system under test."""
        return self.transmitters[ALICE].design.system.code

    @property
    def goal(self) -> str | None:
        """The attribute that Bob decodes in place of the sample, if any."""
        index = self.transmitters[ALICE].design.system.goal
        return None if index is None else [*self.setting.modality.attributes, ""][index]

    @property
    def has_custom_frames(self) -> bool:
        """Whether a user's code decides the size of each sentence's frame."""
        return is_custom(self.system_code.kind) and not self.setting.system.interactive

    @property
    def name(self) -> str:
        return f"{self.scores_name}.{self.task}"

    def build_row_key(self, receiver: str, snr_db: float) -> dict[str, object]:
        return {
            "condition": self.condition,
            "seed": self.setting.seed,
            "scheme": self.scheme,
            "receiver": receiver,
            "snr_db": snr_db,
        }

    def iter_plugins(self) -> Iterator[PluginSpec]:
        yield from self.setting.iter_plugins()
        for snapshot in (
            *self.transmitters.values(),
            *(x.network for x in self.receivers.values()),
        ):
            yield from snapshot.iter_plugins()


Stage = Phase | Trial
