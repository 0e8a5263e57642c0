"""The capabilities of every class that a scenario names, without running any of the user's code."""

import hashlib
from collections.abc import Mapping
from typing import Any, cast

from ....shared import plugins
from ....shared.errors import InputError, find_nearest
from ....shared.runs.capabilities import PluginCapabilities
from ....shared.scenario.built_in import IMAGE
from ....shared.scenario.config import AttackConfig, DefenceConfig, LossConfig, SystemConfig
from ....shared.scenario.schema import Scenario
from ....shared.wire.specs import PluginSpec
from ...attacks import KNOWLEDGE, METHODS, Attack
from ...attacks.distinguisher import Distinguisher
from ...defences.cipher import Cipher, CipherOptions
from ...modalities.image.modality import ImageModality
from ...modalities.text.modality import TextModality
from ...systems import PROPERTIES, System

BARE_MODULE = PluginCapabilities(
    knows=("decoder", "frames"), needs=("transformer",), methods=("decode", "loss"), start="eve"
)
"""Of an attacker who is a plain module. Every attacker in a run directory of format 1 is."""
_UNSEEN_SYSTEM = PluginCapabilities(offers=("trainable", "aligned", "analog"))


def compute_system_entry(config: SystemConfig, scenario: Scenario) -> str:
    """Return the key of a system's measured capabilities, which depend on its settings."""
    dumped = [
        config.model_dump(exclude={"phase1"}, exclude_defaults=True),
        *(table.model_dump(exclude_defaults=True) for table in (scenario.corpus, scenario.model)),
    ]
    if scenario.modality == IMAGE:
        dumped.append(scenario.images.model_dump(exclude_defaults=True))
    return f"{config.kind} {hashlib.sha256(repr(dumped).encode()).hexdigest()[:16]}"


def compute_weights_entry(config: AttackConfig) -> str:
    """Return the key under which a run records its copy of an attack's imported weights."""
    digest = hashlib.sha256(repr((config.weights, config.prefixes)).encode())
    return f"weights {digest.hexdigest()[:16]}"


def get_system_capabilities(system: System | type[System]) -> PluginCapabilities:
    flags = {"trainable": system.trainable, "keyed": system.key_size}
    return PluginCapabilities(
        offers=(*system.offers, *(name for name, flag in flags.items() if flag)),
        key_size=system.key_size,
        key_per_frame=system.key_per_frame,
        knows_text=system.knows_text,
        interactive=system.interactive,
        header_bits=system.header_bits,
        standard_attacks=system.standard_attacks,
    )


def list_overridden_methods(kind: type, base: type, methods: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in methods if getattr(kind, name) is not getattr(base, name))


def get_attack_capabilities(attack: type[Attack]) -> PluginCapabilities:
    declared: dict[str, Any] = {}
    for field, valid in (("knows", KNOWLEDGE), ("needs", PROPERTIES)):
        names = getattr(attack, field)
        declared[field] = tuple(sorted([names] if isinstance(names, str) else names))
        for name in set(declared[field]) - set(valid):
            raise InputError(
                f"{attack.__name__}.{field}: {name!r} is unknown; did you mean "
                f"{find_nearest(name, valid)!r}?"
            )
    methods = list_overridden_methods(attack, Attack, METHODS)
    if not ({"decode", "pick", "classify"} & set(methods) or attack is Distinguisher):
        raise InputError(f"{attack.__name__} must define decode(), pick() or classify()")
    if "frames" in declared["knows"] and "loss" not in methods:
        raise InputError(f"{attack.__name__} knows labelled frames, so must define loss()")
    return PluginCapabilities(**declared, methods=methods, start=attack.start)


class Catalogue:
    """The capabilities of built-in classes and of recorded plug-ins."""

    def __init__(self, recorded: Mapping[str, PluginCapabilities] | None = None) -> None:
        """Use the `recorded` plug-ins: systems by `compute_system_entry`, others by kind."""
        self.recorded = dict(recorded or {})

    def get_system(self, config: SystemConfig, scenario: Scenario) -> PluginCapabilities:
        if plugin_capabilities := self.recorded.get(compute_system_entry(config, scenario)):
            return plugin_capabilities
        if plugins.is_custom(config.kind):
            return _UNSEEN_SYSTEM
        return get_system_capabilities(plugins.resolve_class(PluginSpec(kind=config.kind), System))

    def get_attack(self, config: AttackConfig) -> PluginCapabilities:
        if plugins.is_custom(config.kind):
            return self.recorded.get(config.kind, BARE_MODULE)
        return get_attack_capabilities(plugins.resolve_class(PluginSpec(kind=config.kind), Attack))

    def get_attack_weights(self, config: AttackConfig) -> str | None:
        """Return the name of the imported file with the attack's first weights, if it has one."""
        if not config.weights:
            return None
        return self.recorded.get(compute_weights_entry(config), PluginCapabilities()).weights

    def get_cipher_options(self, config: DefenceConfig) -> CipherOptions | None:
        """Return the options of a cipher, or None for a defence that shapes the beam."""
        if config.kind != "keyed" and "encipher" not in self.get_capabilities(config).methods:
            return None
        options = {
            name: v for name, v in config.options.items() if name in CipherOptions.model_fields
        }
        return cast("CipherOptions", Cipher.read_options(options))

    def get_modality(self, scenario: Scenario) -> PluginCapabilities:
        """Return the metrics, unit and attributes of the scenario's modality.

        Until they are recorded, a user's modality stands as text, and attributes have no classes.
        """
        if recorded := self.recorded.get(scenario.modality):
            return recorded
        modality = ImageModality if scenario.modality == IMAGE else TextModality
        return PluginCapabilities(
            metrics=modality.metrics,
            unit=modality.unit,
            columns=modality.columns,
            attributes=dict.fromkeys(scenario.data_config.attributes, ()),
        )

    def get_capabilities(
        self, config: AttackConfig | DefenceConfig | LossConfig
    ) -> PluginCapabilities:
        return self.recorded.get(config.kind, PluginCapabilities())

    def build_plugin_spec(self, config: AttackConfig | DefenceConfig | LossConfig) -> PluginSpec:
        return PluginSpec(
            kind=config.kind, options=config.options, digest=self.get_capabilities(config).digest
        )
