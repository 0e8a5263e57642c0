"""Finding a user's settings that can have no effect, or that handicap an attacker."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ...nodes.coordinator.planning.catalogue import Catalogue
from ...shared.plugins import is_custom
from ...shared.radio.statistics import get_profile
from ...shared.runs.migrations import FORMAT_1_DEFAULTS
from ...shared.scenario.built_in import IMAGE, TEXT
from ...shared.scenario.config import Section
from ...shared.scenario.error_messages import iter_declared_keys
from ...shared.scenario.loading import dump_table, list_shipped_scenarios, read_toml, validate_table
from ...shared.scenario.points import list_variants
from ...shared.scenario.schema import TRAININGS, Scenario, Scheme
from ...shared.scenario.tables import flatten_table

# Scenarios inherit these tables from shipped ones, whether or not they use them.
_INHERITED = re.compile(
    r"(phase2|integrated|adversarial|private|tuning|hardening|attacks|defences|systems)\."
)
_NAMED = re.compile(r"^(eves|attacks|defences|systems|losses)\.[^.]+")
_NEAR_DB = 6.0


def list_ineffective_settings(scenario: Scenario) -> list[str]:
    """Return a note for each key that is idle wherever the scenario moves it from its default."""
    reasons: dict[str, str | None] = {}
    for variant in list_variants(scenario):
        unmet = _find_unmet_prerequisites(variant)
        for key, value in flatten_table(dump_table(variant)).items():
            if _is_chosen(key, value) or key in scenario.sweep:
                matches = (
                    unmet[name] for name in _list_prerequisites(variant, key) if name in unmet
                )
                reasons[key] = next(matches, None) if reasons.get(key, True) else None
    idle_keys = [f"{key} {reason}." for key, reason in reasons.items() if reason]
    return [
        *idle_keys,
        *dict.fromkeys(n for v in list_variants(scenario) for n in _find_snr_mismatches(v)),
    ]


def _find_snr_mismatches(scenario: Scenario) -> Iterator[str]:
    """Yield attackers who are scored far from the SNRs that they train at, and so look weak."""
    scored = scenario.evaluation
    for name in dict.fromkeys(name for eve in scenario.eves.values() for name in eve.attacks):
        config = scenario.attacks[name]
        low, high = config.snr_db or scenario.training.snr_db
        far = [f"{db:g}" for db in scored.snr_db if not low - _NEAR_DB <= db <= high + _NEAR_DB]
        if far and config.steps and (scored.attacks is None or name in scored.attacks):
            yield (
                f"{name} trains at {low:g} to {high:g} dB and is scored at {', '.join(far)} dB, "
                f"which may understate it; set attacks.{name}.snr_db."
            )


@cache
def _collect_default_values() -> dict[str, list[object]]:
    """Return each key's default and, for inherited tables, its values in the shipped scenarios."""
    usual: dict[str, list[object]] = {key: [field.default] for key, field in iter_declared_keys()}
    for key, value in FORMAT_1_DEFAULTS.items():
        usual[key].append(value)
    for table in (
        dump_table(validate_table({})),
        dump_table(validate_table({"modality": IMAGE})),
        *map(read_toml, list_shipped_scenarios().values()),
    ):
        for key, value in flatten_table(table).items():
            if _INHERITED.match(key):
                usual.setdefault(key, []).append(value)
    return usual


def _is_chosen(key: str, value: object) -> bool:
    usual = _collect_default_values()
    return value not in [*usual.get(key, []), *usual.get(_NAMED.sub(r"\1.NAME", key), [])]


def _uses_sounding(scenario: Scenario, scheme: Scheme) -> bool:
    shapes_beam = scheme.defence is not None and not Catalogue().get_cipher_options(scheme.defence)
    return shapes_beam or _uses_key_agreement(scenario, scheme)


def _uses_key_agreement(scenario: Scenario, scheme: Scheme) -> bool:
    if scheme.defence and (cipher := Catalogue().get_cipher_options(scheme.defence)):
        return cipher.key == "channel"
    return Catalogue().get_system(scenario.systems[scheme.system], scenario).interactive


def _list_prerequisites(scenario: Scenario, key: str) -> list[str]:
    """Return the prerequisites that the sections on the path to the dotted `key` declare."""
    prerequisites = []
    name = ""
    table: Any = scenario
    for part in key.split("."):
        if part == "options":
            break
        if isinstance(table, Section):
            prerequisites += table.prerequisites.get(part, [])
            table = getattr(table, part)
        elif isinstance(table, dict):
            name = part
            table = table.get(part)
    return [prerequisite.format(name=name) for prerequisite in prerequisites]


def _find_unmet_prerequisites(scenario: Scenario) -> dict[str, str]:
    """Return a note for each prerequisite that does not hold in `scenario`."""
    schemes = [scenario.scheme(name) for name in scenario.evaluation.schemes or scenario.schemes]
    defences = [scheme.defence for scheme in schemes if scheme.defence]
    parts = {part for name in scenario.schemes for part in name.split("+")}
    systems = [
        Catalogue().get_system(scenario.systems[scheme.system], scenario) for scheme in schemes
    ]
    attacks = [name for eve in scenario.eves.values() for name in eve.attacks]
    radio = scenario.channel
    fading = "Rayleigh fading" if radio.fading == "rayleigh" else radio.fading
    conditions: dict[str, tuple[object, str]] = {
        "text": (scenario.modality == TEXT, "modality is not 'text'"),
        "image": (scenario.modality == IMAGE, "modality is not 'image'"),
        "sounding": (
            any(_uses_sounding(scenario, s) for s in schemes),
            "no scheme scored sounds the channel",
        ),
        "key agreement": (
            any(_uses_key_agreement(scenario, s) for s in schemes),
            "no scheme scored agrees a key",
        ),
        "defence": (defences, "no scheme scored has a defence"),
        "motion": (radio.speed_m_s, "channel.speed_m_s is 0"),
        "fading": (radio.fading != "awgn", "nothing fades under 'awgn'"),
        "pilots": (radio.csi == "pilots", "channel.csi is not 'pilots'"),
        "multipath": (radio.multipath, "channel.fading is not a TDL profile"),
        "line of sight": (
            is_custom(fading) or get_profile(radio).line_of_sight_share,
            f"{fading} has no line of sight",
        ),
        "array": (
            any(defence_config.antennas > 1 for defence_config in defences),
            "Alice has one antenna",
        ),
        "rician": (radio.fading == "rician", "channel.fading is not 'rician'"),
        "trained encoder": (
            any("trainable" in s.offers for s in systems),
            "no scheme scored has a trained encoder",
        ),
        "path loss": (radio.path_loss_exponent, "channel.path_loss_exponent is 0"),
        "fixed frames": (scenario.corpus.frame == "fixed", "corpus.frame is 'variable'"),
        "adamw": (scenario.training.optimizer != "sgd", "training.optimizer is 'sgd'"),
        "learned jammer": (
            scenario.jammer and scenario.jammer.kind == "learned",
            "a noise jammer does not learn",
        ),
    }
    for name in (*TRAININGS, "hardened", *scenario.defences):
        conditions[f"{name} is used"] = (name in parts, f"no scheme has {name!r} in its name")
    for name, defence in scenario.defences.items():
        conditions[f"{name} has a beam"] = (
            not Catalogue().get_cipher_options(defence),
            "it is a cipher",
        )
    for name, attack in scenario.attacks.items():
        conditions[f"{name} is run"] = (
            name in (*attacks, scenario.bob.receiver),
            f"no Eve runs {name!r}",
        )
        conditions[f"{name} trains"] = (attack.steps, "the attack does not train")
    unmet = {
        name: f"has no effect, because {reason}"
        for name, (holds, reason) in conditions.items()
        if not holds
    }
    only_power = "changes only power_dbm, because Alice's power is set to give Bob each SNR"
    unmet["fixed power"] = only_power
    if not radio.speed_m_s:
        unmet["doppler"] = only_power
    if not (radio.speed_m_s or radio.multipath):
        unmet["doppler or multipath"] = only_power
    return unmet
