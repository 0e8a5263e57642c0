"""The tasks as the plan sees them: their order, and the attacks that each one selects."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ....shared.runs.capabilities import PluginCapabilities
from ....shared.scenario.built_in import TEXT
from ....shared.scenario.config import AttackConfig
from .stages import ReceiverSpec, Setting


class TaskSpec(NamedTuple):
    """A task's title, and how it turns an attack into one of its receivers."""

    title: str
    select_receiver: Callable[
        [ReceiverSpec, AttackConfig, PluginCapabilities, Setting], ReceiverSpec | None
    ]


def _select_decoder(
    receiver: ReceiverSpec, config: AttackConfig, attack: PluginCapabilities, setting: Setting
) -> ReceiverSpec | None:
    return receiver if "decode" in attack.methods else None


def _select_picker(
    receiver: ReceiverSpec, config: AttackConfig, attack: PluginCapabilities, setting: Setting
) -> ReceiverSpec | None:
    if "pick" not in attack.methods:
        return None
    return replace(receiver, learned_in=None, candidates=config.candidates)


def _select_estimator(
    receiver: ReceiverSpec, config: AttackConfig, attack: PluginCapabilities, setting: Setting
) -> ReceiverSpec | None:
    # An estimate from `loss` needs the language model as its reference.
    usable = ("loss", "score") if setting.modality_kind == TEXT else ("score",)
    methods = tuple(method for method in usable if method in attack.methods)
    # A fixed algorithm's decoder has no cross-entropy, and a conversation is bounded by its blocks.
    is_measurable = "decoder" not in attack.knows or "trainable" in setting.system.offers
    if "classify" in attack.methods and not {"decode", "pick"} & set(attack.methods):
        return None  # Its loss is that of the attributes.
    if not (config.estimate_leak and methods and is_measurable) or setting.system.interactive:
        return None
    return replace(receiver, learned_in=None, methods=methods)


def _select_classifier(
    receiver: ReceiverSpec, config: AttackConfig, attack: PluginCapabilities, setting: Setting
) -> ReceiverSpec | None:
    is_decoder = config.kind in ("decoder", "word-bag")
    if "classify" not in attack.methods or not setting.modality.attributes:
        return None
    if is_decoder and receiver.network.design.system.goal is None:
        return None
    return replace(receiver, learned_in=None)


def _select_player(
    receiver: ReceiverSpec, config: AttackConfig, attack: PluginCapabilities, setting: Setting
) -> ReceiverSpec | None:
    return receiver if config.kind == "distinguisher" else None


TASK_SPECS = {
    "read": TaskSpec("scoring", _select_decoder),
    "classify": TaskSpec("inferring attributes", _select_classifier),
    "pick": TaskSpec("picking candidates", _select_picker),
    "measure": TaskSpec("measuring the leak", _select_estimator),
    "distinguish": TaskSpec("telling two messages apart", _select_player),
}
"""In the order in which they run: each shows a receiver more of the test samples."""
