"""The attacks that must fail before a scheme's status can be `unproven` or `proven`."""

from functools import cache

from ....shared import plugins
from ....shared.scenario.built_in import IMAGE_ATTACKS, get_built_in_tables
from ....shared.scenario.config import AttackConfig
from ....shared.wire.specs import PluginSpec
from ...attacks import Attack
from .stages import Setting


@cache
def get_default_attack(name: str, modality: str) -> AttackConfig:
    """Return the settings that the built-in attack `name` has unless a scenario changes them."""
    return AttackConfig.model_validate(get_built_in_tables(modality)["attacks"][name])


def get_required_attacks(setting: Setting) -> dict[str, AttackConfig]:
    """Return the default settings of each attack that is required wherever it applies."""
    names = ["stolen", "retrained", "bayes", "classifier", "candidates", "distinguisher"]
    if setting.is_image:
        names = [name for name in IMAGE_ATTACKS if name != "frozen"]
    names += list_companion_attacks(setting)
    return {name: get_default_attack(name, setting.modality_kind) for name in names}


def is_as_strong(actual: AttackConfig, required: AttackConfig) -> bool:
    """Return whether `actual`, under any name, is the `required` attack with no handicap.

    The number of training steps is free, since the verdict checks the learning curve.
    """
    if actual.kind != required.kind or actual.known_sentences or actual.weights:
        return False
    kind = plugins.resolve_class(PluginSpec(kind=actual.kind), Attack)
    defaults = kind.read_options({}).model_dump()
    for name, value in kind.read_options(actual.options).model_dump().items():
        if (
            value in ("order", True)
            if isinstance(value, str | bool | None)
            else value < defaults[name]
        ):
            return False
    if required.steps:
        return actual.steps > 0 and actual.start != "fresh"
    return actual.kind != "decoder" or (actual.start == required.start and actual.steps == 0)


def has_searchable_key(setting: Setting) -> bool:
    """Return whether a key of the user's own design is the only secret of a frame's symbols."""
    if setting.cipher_code:
        return plugins.is_custom(setting.cipher_code.kind)
    return setting.system.key_size > 0


def list_companion_attacks(setting: Setting) -> list[str]:
    """Return the attacks that run with `bayes` or `regression`, by what is known of the scheme."""
    system = setting.system
    cipher = setting.cipher
    is_key_reused = (
        cipher.reuse_keystream if cipher else system.key_size and not system.key_per_frame
    )
    is_searchable = has_searchable_key(setting)
    conditions = {
        "key-search": is_searchable,
        "known-plaintext": is_key_reused and is_searchable,
        "reused-keystream": is_key_reused and not is_searchable,
        "stolen-bayes": system.is_entangled and not cipher,
        "soft-decoder": "source code" in system.offers and not cipher,
    }
    return [name for name, is_applicable in conditions.items() if is_applicable]
