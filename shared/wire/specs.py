"""What a node is told in order to build a network."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ..scenario.config import ModelConfig, Options
from .fields import Fields, Frames, WireArray


class PluginSpec(Fields):
    """A class, and its settings."""

    kind: str
    options: Options = {}
    digest: str = ""
    """Of a user's source code, so that every machine runs the same."""


class SystemSpec(Fields):
    """The class, sizes and scale of a system."""

    code: PluginSpec
    model: ModelConfig
    codebook_seed: int | None = None
    amplitude: float = Field(1.0, gt=0)
    """Of brought weights that are over the power limit: Alice divides by it, receivers multiply."""
    bandwidth_ratio: float = Field(1 / 6, gt=0)
    goal: int | None = None
    """Of images: complex symbols over real values, and any attribute that replaces the pixels."""
    pads_itself: bool = False
    """The encoder gives frames of one size, so it gets each sentence without its end tokens."""


class ModelSpec(Fields):
    """The specification from which a node builds one network."""

    part: Literal["encoder", "decoder", "attack", "pattern"]
    system: SystemSpec
    seed: int
    attack: PluginSpec | None = None
    """With the part `decoder`, an attack that Bob uses as his receiver."""
    randomised: bool = False
    """Of an encoder that an attacker holds: Alice gives hers private random numbers."""
    cipher: PluginSpec | None = None
    """Of an attack: the scheme's cipher, unless it is given the key."""
    is_imported: bool = False
    """Of an attack: its first weights come from a checkpoint that may hold other networks."""


class Network(Fields):
    """A network's specification, weights and granted knowledge."""

    design: ModelSpec
    state: dict[str, WireArray] = {}
    """Weights and any optimiser state; empty for a new network."""
    granted: dict[Literal["encoder", "decoder"], Network] = {}
    """The system's networks that an attacker knows."""
    text: list[Frames] = []
    """The training frames that an attacker knows, by length."""


class AssumedEve(BaseModel):
    """The strongest Eve that Alice plans for. She never learns of the actual ones."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    eve_distance_m: float = Field(3000.0, ge=1, le=1e8)
    eve_antennas: int = Field(1, ge=1, le=64)
    eve_coherence_blocks: int = Field(1, ge=1, le=1 << 20)
    """The maximum number of consecutive blocks for which Eve's fading keeps one value."""
    failure_probability: float = Field(1e-6, ge=1e-30, le=0.5)
    """The probability that Eve's fading exceeds the bound, for each conversation."""

    @classmethod
    def extract_from(cls, options: BaseModel) -> Self:
        return cls(**options.model_dump(include=set(cls.model_fields)))
