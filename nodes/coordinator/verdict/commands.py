"""The shell commands that complete a run's evidence."""

import json
import shlex

from ....shared.runs.directory import RunDirectory
from ....shared.scenario.built_in import get_built_in_tables
from ....shared.scenario.points import list_custom_kinds, list_points
from ....shared.scenario.schema import Scenario
from ....shared.scenario.tables import Table, flatten_table
from ..planning.required_attacks import get_default_attack, is_as_strong


class CommandBuilder:
    """A source of commands on one run, each with the `--load` options that it needs."""

    def __init__(self, run: RunDirectory, scenario: Scenario) -> None:
        self._path = str(run.path)
        self._scenario = scenario
        files = dict.fromkeys(kind.rpartition(":")[0] for kind in list_custom_kinds(scenario))
        self._load_options = [word for file in files for word in ("--load", file)]
        names = ("", *scenario.conditions)
        self._condition_names = {
            condition: name
            for point in list_points(scenario)
            for condition, name in zip(point.tests, names, strict=True)
        }

    def build_resume(self) -> str:
        """Return the command that finishes the run."""
        return self._format_command("resume")

    def build_evaluate(self) -> str:
        """Return the command that scores the run again."""
        return self._format_command("evaluate")

    def build_longer_training(self, eve: str, attack: str, steps: int) -> str:
        """Return the command that trains `attack` again for `steps`."""
        options = ["--with", attack, "--eve", eve, "--replace"]
        return self._format_command("attack", options, {f"attacks.{attack}.steps": steps})

    def build_more_sentences(self, condition: str) -> tuple[str, ...]:
        """Return the command that scores every held-out sentence as a new condition."""
        changes = self._get_changes(condition) | {"evaluation.sentences": 0}
        return (
            self._format_command(
                "evaluate", ["--name", self._derive_copy_name(condition)], changes
            ),
        )

    def build_missing_attacks(
        self, condition: str, missing: dict[str, list[str]]
    ) -> tuple[str, ...]:
        """Return the commands that run the `missing` attacks of each Eve under `condition`."""
        commands = []
        for eve, required_names in missing.items():
            if f"eves.{eve}.attacks" in self._scenario.sweep:
                return ()  # The sweep would override the addition.
            options = []
            changes: Table = {}
            for required_name in required_names:
                name = self._choose_attack_name(required_name)
                if name != required_name:
                    table = {
                        "attacks": {
                            name: get_built_in_tables(self._scenario.modality)["attacks"][
                                required_name
                            ]
                        }
                    }
                    changes |= flatten_table(table)
                if name not in self._scenario.eves[eve].attacks:
                    options += ["--with", name]
            if options and len(self._scenario.eves) > 1:
                options += ["--eve", eve]
            if options:
                commands.append(self._format_command("attack", options, changes))
        changes = self._get_changes(condition)
        if changes.pop("evaluation.attacks", None) is not None:
            changes = changes or {"evaluation.schemes": self._scenario.schemes}
            commands.append(
                self._format_command(
                    "evaluate", ["--name", self._derive_copy_name(condition)], changes
                )
            )
        return tuple(commands)

    def _choose_attack_name(self, name: str) -> str:
        """Return `name`, or a new one if the scenario has weakened the attack of that name."""
        config = self._scenario.attacks[name]
        is_swept = any(key.startswith(f"attacks.{name}.") for key in self._scenario.sweep)
        is_usable = (
            is_as_strong(config, get_default_attack(name, self._scenario.modality))
            and config.schemes is None
        )
        return name if is_usable and not is_swept else f"default-{name}"

    def _get_changes(self, condition: str) -> Table:
        return flatten_table(self._scenario.conditions.get(self._condition_names[condition], {}))

    def _derive_copy_name(self, condition: str) -> str:
        return f"{self._condition_names[condition] or 'default'}-full"

    def _format_command(
        self, command: str, options: list[str] | None = None, changes: Table | None = None
    ) -> str:
        words = ["deepssc", command, self._path, *(options or [])]
        for key, value in (changes or {}).items():
            words += ["--set", f"{key}={json.dumps(value)}"]
        return shlex.join([*words, *self._load_options])
