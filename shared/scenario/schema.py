"""A whole scenario, and the checks that span its tables."""

from collections.abc import Collection
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from ..errors import find_nearest
from ..roles import ALICE, BLIND, BOB, CHANNEL, COORDINATOR, JAMMER
from .built_in import (
    DEFAULT_IMAGE_SYSTEM,
    DEFAULT_SYSTEM,
    IMAGE,
    IMAGE_DEFAULTS,
    TEXT,
    get_built_in_tables,
)
from .config import (
    PLUGIN,
    TRAINED_DECODER,
    AttackConfig,
    BobConfig,
    BridgeConfig,
    CaseInsensitiveName,
    ChannelConfig,
    ComputeConfig,
    CorpusConfig,
    DataConfig,
    DefenceConfig,
    EvaluationConfig,
    EveConfig,
    ImagesConfig,
    IntegratedConfig,
    JammerConfig,
    LossConfig,
    ModalityName,
    ModelConfig,
    Name,
    Phase2Config,
    PhaseConfig,
    Prerequisites,
    PrivacyConfig,
    RecoveryConfig,
    Section,
    SystemConfig,
    TrainingConfig,
    define_key,
    reject_duplicates,
)
from .tables import flatten_table

TRAININGS = ("no-phase2", "deepssc", "integrated", "adversarial", "private")
_MODIFIERS = ("hardened", "uncapped")
_RESERVED = (ALICE, BOB, CHANNEL, COORDINATOR, JAMMER, BLIND, "link", *_MODIFIERS, *TRAININGS[:-1])

# It starts with a letter, so that no spreadsheet takes it for a formula.
Condition = Annotated[str, Field(pattern=r"^[A-Za-z][^\x00-\x1f]{0,299}$")]


class Scheme(NamedTuple):
    """What a name such as `gru+deepssc+power-control` stands for."""

    system: str
    training: str
    defence: DefenceConfig | None
    hardened: bool
    """Alice and Bob also train with the jammer present."""
    uncapped: bool
    """Eve's term in the loss has no cap, as in the paper."""
    losses: list[LossConfig]

    @property
    def opposes_eve(self) -> bool:
        return self.training != TRAININGS[0]


def format_attacker_name(eve: str, attack: str) -> str:
    """Return the name in the results of `attack` when `eve` runs it."""
    return attack if eve == "eve" else f"{eve}:{attack}"


class Scenario(Section):
    """The complete, validated settings of a run."""

    prerequisites: ClassVar[Prerequisites] = {
        "corpus": ["text"],
        "images": ["image"],
        "private": ["private is used"],
        "tuning": ["defence"],
        "phase2": ["deepssc is used"],
        "integrated": ["integrated is used"],
        "adversarial": ["adversarial is used"],
        "hardening": ["hardened is used"],
        "defences": ["{name} is used"],
        "attacks": ["{name} is run"],
    }

    description: str = define_key("", "One line, shown by `deepssc scenarios`.")
    seed: int = define_key(0, "Every random draw derives from it.", ge=0, lt=2**63)
    schemes: list[CaseInsensitiveName] = define_key(
        ["no-phase2", "deepssc"], "The schemes to compare.", min_length=1
    )
    modality: ModalityName = define_key(
        TEXT, "The kind of data: `text`, `image`, or your own `FILE.py:CLASS`."
    )
    corpus: CorpusConfig = Field(default_factory=CorpusConfig)
    images: ImagesConfig = Field(default_factory=ImagesConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    compute: ComputeConfig = Field(default_factory=ComputeConfig)
    recovery: RecoveryConfig = Field(default_factory=RecoveryConfig)
    channel: ChannelConfig = Field(default_factory=ChannelConfig)
    bob: BobConfig = Field(default_factory=BobConfig)
    eves: dict[Name, EveConfig] = Field(min_length=1, max_length=32)
    systems: dict[Name, SystemConfig]
    losses: dict[Name, LossConfig]
    attacks: dict[Name, AttackConfig]
    defences: dict[Name, DefenceConfig]
    jammer: JammerConfig | None = None
    bridge: BridgeConfig | None = None
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    phase1: PhaseConfig = Field(default_factory=PhaseConfig)
    transfer: PhaseConfig = Field(default_factory=PhaseConfig)
    phase2: Phase2Config = Field(default_factory=Phase2Config)
    integrated: IntegratedConfig = Field(default_factory=IntegratedConfig)
    adversarial: Phase2Config = Field(default_factory=Phase2Config)
    private: PrivacyConfig = Field(default_factory=PrivacyConfig)
    tuning: PhaseConfig = Field(default_factory=PhaseConfig)
    hardening: PhaseConfig = Field(default_factory=PhaseConfig)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = define_key(
        {}, "Lists of values for any other keys. Every combination is run."
    )
    conditions: dict[Condition, dict[str, Any]] = define_key(
        {}, "Further test channels, each a table of keys to change when scoring."
    )

    @field_validator("sweep", mode="before")
    @classmethod
    def _flatten_sweep(cls, sweep: Any) -> Any:
        return flatten_table(sweep) if isinstance(sweep, dict) else sweep

    def scheme(self, name: str) -> Scheme:
        parts = name.split("+")
        known = (*TRAININGS, *self.systems, *self.defences, *self.losses, *_MODIFIERS)
        _reject_unknown("schemes", parts, known)
        default_system = DEFAULT_IMAGE_SYSTEM if self.modality == IMAGE else DEFAULT_SYSTEM
        systems = [part for part in parts if part in self.systems] or [default_system]
        tables = (*self.systems, *self.defences, *self.losses)
        trainings = [p for p in parts if p in TRAININGS and p not in tables] or [TRAININGS[0]]
        defences = [self.defences[part] for part in parts if part in self.defences]
        if max(len(systems), len(trainings), len(defences)) > 1:
            raise ValueError(
                f"schemes: {name!r} may join only one system, one training and one defence"
            )
        return Scheme(
            system=systems[0],
            training=trainings[0],
            defence=defences[0] if defences else None,
            hardened="hardened" in parts,
            uncapped="uncapped" in parts,
            losses=[self.losses[part] for part in parts if part in self.losses],
        )

    @property
    def data_config(self) -> DataConfig:
        """The keys that determine the run's stored copy of its data."""
        if self.modality != IMAGE:
            return self.corpus
        return self.images.model_copy(update={"bandwidth_ratio": ImagesConfig().bandwidth_ratio})

    def get_model_config(self, system: str) -> ModelConfig:
        if (symbols := self.systems[system].symbols_per_token) is None:
            return self.model
        return ModelConfig.model_validate(self.model.model_dump() | {"symbols_per_token": symbols})

    @model_validator(mode="after")
    def _validate_schemes(self) -> Self:
        reject_duplicates("schemes", self.schemes)
        for name in self.schemes:
            scheme = self.scheme(name)
            self._validate_system(name, self.systems[scheme.system])
            conflict = self.get_model_config(scheme.system).find_transformer_conflict()
            if conflict and self.systems[scheme.system].kind == DEFAULT_SYSTEM:
                raise ValueError(f"schemes: {name!r} is a Transformer, and {conflict}")
            defence = scheme.defence
            opposes_eve = scheme.opposes_eve
            scored = name in (self.evaluation.schemes or self.schemes)
            if scored and defence and defence.duty_cycle < 1 and self.channel.fading == "awgn":
                raise ValueError(
                    f"schemes: {name!r} waits for good fading blocks, and channel.fading is "
                    "'awgn'; use 'rayleigh' or 'rician'"
                )
            if scheme.hardened and self.jammer is None:
                raise ValueError(f"schemes: {name!r} needs a [jammer] table")
            if scheme.uncapped and not opposes_eve:
                raise ValueError(f"schemes: {name!r} does not train against Eve, so it has no cap")
            if opposes_eve and not any(eve.targeted for eve in self.eves.values()):
                raise ValueError(f"schemes: {name!r} needs an Eve with targeted = true")
        return self

    def _validate_system(self, scheme: str, system: SystemConfig) -> None:
        if system.goal and (
            self.modality != IMAGE
            or not (system.kind == DEFAULT_IMAGE_SYSTEM or PLUGIN.fullmatch(system.kind))
        ):
            raise ValueError(
                f"schemes: {scheme!r} has a goal, which needs `deep-jscc` or an image system of "
                "your own"
            )
        if PLUGIN.fullmatch(system.kind) or (system.kind == "wiretap" and self.modality == IMAGE):
            return
        if system.kind in IMAGE_DEFAULTS["systems"] and self.modality != IMAGE:
            raise ValueError(f'schemes: {scheme!r} carries only images; set modality = "image"')
        if system.kind not in IMAGE_DEFAULTS["systems"] and self.modality != TEXT:
            raise ValueError(f"schemes: {scheme!r} carries only text; name a system of your own")

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        for name, eve in self.eves.items():
            _reject_unknown(f"eves.{name}.attacks", eve.attacks, self.attacks)
        run = [name for eve in self.eves.values() for name in eve.attacks]
        _reject_unknown("evaluation.attacks", self.evaluation.attacks or [], run)
        _reject_unknown("bob.receiver", [self.bob.receiver], [TRAINED_DECODER, *self.attacks])
        _reject_unknown("evaluation.schemes", self.evaluation.schemes or [], self.schemes)
        if self.evaluation.split == "benchmark" and not self.corpus.benchmark_source:
            raise ValueError('evaluation.split: "benchmark" needs a corpus.benchmark_source')
        parts = [part for name in self.schemes for part in name.split("+")]
        built_in = get_built_in_tables(self.modality)
        tables: list[tuple[str, Collection[str], Collection[str]]] = [
            ("eves", self.eves, self.eves),
            ("attacks", self.attacks, [*built_in["attacks"], *run, self.bob.receiver]),
            *(
                (t, getattr(self, t), [*built_in[t], *parts])
                for t in ("systems", "defences", "losses")
            ),
        ]
        reject_duplicates(
            "systems, defences and losses", [*self.systems, *self.defences, *self.losses]
        )
        for table, names, used in tables:
            for name in names:
                if name in _RESERVED:
                    raise ValueError(f"{table}.{name}: that name is taken; choose another")
                if name not in used:
                    raise ValueError(
                        f"{table}.{name} is never used; "
                        f"did you mean {table}.{find_nearest(name, used)}?"
                    )
        for name, attack in self.attacks.items():
            if attack.width and attack.width % self.model.heads:
                raise ValueError(
                    f"attacks.{name}.width must be a multiple of model.heads ({self.model.heads})"
                )
        return self


def _reject_unknown(where: str, names: list[str], valid: Collection[str]) -> None:
    reject_duplicates(where, names)
    for name in names:
        if name not in valid:
            raise ValueError(
                f"{where}: {name!r} is unknown; did you mean {find_nearest(name, valid)!r}?"
            )
