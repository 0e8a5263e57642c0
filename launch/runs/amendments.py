"""Adding attacks and conditions to a run's scenario, and taking attacks out."""

import re

from ...nodes.coordinator.results.verdict_model import Verdict
from ...nodes.coordinator.verdict.decision import TRAINING_FACTOR, get_long_attack_name
from ...shared.errors import InputError, find_nearest
from ...shared.scenario.config import PLUGIN
from ...shared.scenario.loading import apply_changes, dump_table, validate_table
from ...shared.scenario.points import describe_values
from ...shared.scenario.schema import Scenario
from ...shared.scenario.tables import Table, expand_dotted_keys


def derive_attack_name(attack: str) -> str:
    """From a name, or from `FILE.py:CLASS`."""
    named = PLUGIN.fullmatch(attack)
    return (re.sub("(?<=[a-z0-9])(?=[A-Z])|_", "-", named["name"]) if named else attack).lower()


def remove_attacks(scenario: Scenario, attacks: list[str], eves: list[str] | None) -> Scenario:
    """Return `scenario` without `attacks` at each of `eves`, which by default are all."""
    table = dump_table(scenario)
    for eve in eves or []:
        if eve not in scenario.eves:
            raise InputError(f"the run has no Eve {eve!r}; it has {', '.join(scenario.eves)}")
    selected = [table["eves"][eve] for eve in eves or scenario.eves]
    for name in dict.fromkeys(map(derive_attack_name, attacks)):
        listed = [key for keys in selected for key in keys["attacks"]]
        if name not in listed:
            hint = f"; did you mean {find_nearest(name, listed)!r}?" if listed else ""
            owner = ", ".join(eves) if eves else "the run"
            raise InputError(f"{owner} has no attack called {name!r}{hint}")
        for keys in selected:
            keys["attacks"] = [key for key in keys["attacks"] if key != name]
        if not any(name in keys["attacks"] for keys in table["eves"].values()):
            del table["attacks"][name]
            for condition in table["conditions"].values():
                if name in (scored := condition.get("evaluation", {}).get("attacks", [])):
                    scored.remove(name)
    return validate_table(table)


def add_attacks(
    scenario: Scenario, attacks: list[str], eves: list[str] | None, changes: Table
) -> Scenario:
    """Return `scenario` with `attacks` at each of `eves`, which by default are all."""
    additions: Table = {
        f"attacks.{derive_attack_name(attack)}.kind": attack
        for attack in attacks
        if PLUGIN.fullmatch(attack)
    }
    names = list(map(derive_attack_name, dict.fromkeys(attacks)))
    if len(set(names)) < len(names):
        raise InputError(f"two of the attacks {', '.join(attacks)} have the same name; rename one")
    for eve in eves or scenario.eves:
        existing = scenario.eves.get(eve)
        listed = existing.attacks if existing else []
        additions[f"eves.{eve}.attacks"] = list(dict.fromkeys([*listed, *names]))
        if not existing:  # Alice has finished training, and never heard of her.
            additions[f"eves.{eve}.targeted"] = False
    return apply_changes(scenario, additions | changes)


def plan_longer_attacks(scenario: Scenario, verdicts: list[Verdict]) -> Table:
    """Return the changes that repeat each undertrained attack, for longer, on its schemes."""
    changes: Table = {}
    for verdict in verdicts:
        for result_name in verdict.undertrained:
            eve, _, attack = result_name.rpartition(":")
            eve = eve or "eve"
            longer = get_long_attack_name(attack)
            if longer == attack:  # The budget is spent.
                continue
            config = scenario.attacks[attack]
            table = config.model_dump(exclude_none=True) | {"papers_eve": False, "schemes": []}
            table["steps"] = TRAINING_FACTOR * config.steps
            if longer in scenario.attacks:
                table = {"schemes": scenario.attacks[longer].schemes or scenario.schemes}
            table = changes.setdefault(f"attacks.{longer}", table)
            table["schemes"] = list(dict.fromkeys([*table["schemes"], verdict.scheme]))
            listed = changes.get(f"eves.{eve}.attacks", scenario.eves[eve].attacks)
            changes[f"eves.{eve}.attacks"] = list(dict.fromkeys([*listed, longer]))
    return changes


def add_condition(scenario: Scenario, name: str | None, changes: Table) -> Scenario:
    name = name or describe_values(changes)
    if scenario.conditions.get(name, expand_dotted_keys(changes)) != expand_dotted_keys(changes):
        raise InputError(
            f"the run already has another condition called {name}; choose a new --name"
        )
    return validate_table(
        dump_table(scenario)
        | {"conditions": scenario.conditions | {name: expand_dotted_keys(changes)}}
    )
