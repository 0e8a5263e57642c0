"""The variants that one scenario stands for: the points of its sweep, and its test conditions."""

import itertools
import json
import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from ..errors import InputError, find_nearest
from .built_in import BUILT_IN
from .config import PLUGIN, DataConfig
from .loading import apply_changes
from .schema import Scenario
from .tables import Table, flatten_table

MAX_POINTS = 1000
DEFAULT = "default"
_UNSWEEPABLE = re.compile(r"(sweep|conditions|description|recovery)\b")
_TESTABLE = re.compile(
    r"(channel|bob|evaluation)\.|bridge\b|jammer\.(power_db|angle_deg|.*distance_m)|defences\..*\.(?!kind)"
    r"|eves\..*\.(distance_m|angle_deg|antennas|colluders|correlation|csi|spoofing_db|coherence)"
)


def describe_values(values: Table) -> str:
    texts = {
        k: v if isinstance(v, str) and v.isprintable() else json.dumps(v) for k, v in values.items()
    }
    return ", ".join(f"{key}={text}" for key, text in texts.items())


@dataclass(frozen=True)
class SweepPoint:
    """One combination of a sweep's values."""

    index: int
    values: Table
    scenario: Scenario

    @property
    def label(self) -> str:
        return describe_values(self.values)

    @property
    def condition(self) -> str:
        """Seeds are repeats of one condition."""
        return describe_values({k: v for k, v in self.values.items() if k != "seed"}) or DEFAULT

    @cached_property
    def tests(self) -> dict[str, Scenario]:
        """By condition: the scenario as it was trained, then as each further test changes it."""
        tests = {self.condition: self.scenario}
        scored = self.scenario.evaluation
        if scored.schemes is not None or scored.attacks is not None:
            raise InputError(
                "evaluation.schemes and evaluation.attacks belong in a condition; "
                "to run less, change schemes or eves.NAME.attacks"
            )
        for name, table in self.scenario.conditions.items():
            test = apply_changes(self.scenario, table)
            same_eves = test.eves.keys() == self.scenario.eves.keys()
            same_nodes = same_eves and bool(test.jammer) == bool(self.scenario.jammer)
            for key in flatten_table(table):
                if not (_TESTABLE.match(key) and same_nodes):
                    raise InputError(
                        f"{key} cannot change once a run is trained; a test may change the "
                        "channel, the evaluation, a defence's settings, and where its nodes are"
                    )
            if name == DEFAULT:
                raise InputError(f"conditions.{name}: that name is taken; choose another")
            full_name = name if self.condition == DEFAULT else f"{self.condition}, {name}"
            tests[full_name] = test
        return tests


def list_points(scenario: Scenario) -> list[SweepPoint]:
    return _expand_sweep(scenario.model_dump_json())


@lru_cache(4)  # A large sweep takes seconds to expand, and most commands need it several times.
def _expand_sweep(dumped: str) -> list[SweepPoint]:
    scenario = Scenario.model_validate(json.loads(dumped))
    sweep = scenario.sweep
    if (count := math.prod(map(len, sweep.values()))) > MAX_POINTS:
        raise InputError(f"sweep has {count:,} points, and the limit is {MAX_POINTS:,}")
    for key, values in sweep.items():
        if _UNSWEEPABLE.match(key):
            raise InputError(f"sweep: {key} has no effect on results, so it cannot be swept")
        if key == "modality":
            raise InputError("sweep: a run has one modality; start a run for each")
        if any(values.count(value) > 1 for value in values):
            raise InputError(f"sweep: {key} lists a value twice")
    base = scenario.model_copy(update={"sweep": {}})
    grid = [dict(zip(sweep, row, strict=True)) for row in itertools.product(*sweep.values())]
    expanded = [
        SweepPoint(index, values, apply_changes(base, values)) for index, values in enumerate(grid)
    ]
    schemes = {name for point in expanded for name in point.scenario.schemes}
    for attack, config in scenario.attacks.items():
        for name in set(config.schemes or ()) - schemes:
            raise InputError(
                f"attacks.{attack}.schemes: {name!r} is not in schemes; "
                f"did you mean {find_nearest(name, schemes)!r}?"
            )
    return expanded


def get_swept_values(scenario: Scenario) -> dict[str, Table]:
    """Return the value of each swept key except `seed`, by condition."""
    return {
        condition: {key: value for key, value in point.values.items() if key != "seed"}
        for point in list_points(scenario)
        for condition in point.tests
    }


def get_value(scenario: Scenario, key: str) -> object:
    """Return the value of the dotted `key`, or raise LookupError."""
    result: Any = scenario
    for part in key.split("."):
        result = (result if isinstance(result, dict) else getattr(result, "__dict__", {}))[part]
    return result


def list_variants(scenario: Scenario) -> list[Scenario]:
    return [test for point in list_points(scenario) for test in point.tests.values()]


def list_data_configs(scenario: Scenario) -> list[DataConfig]:
    """Return the settings of each dataset that the run stores. A user's modality has none."""
    if PLUGIN.fullmatch(scenario.modality):
        return []
    return list(dict.fromkeys(point.scenario.data_config for point in list_points(scenario)))


def list_custom_kinds(scenario: Scenario) -> list[str]:
    """Return the user's classes, as `FILE.py:CLASS`."""
    tables = (getattr(variant, name) for variant in list_variants(scenario) for name in BUILT_IN)
    kinds = dict.fromkeys(keys.kind for table in tables for keys in table.values())
    kinds |= dict.fromkeys(variant.channel.fading for variant in list_variants(scenario))
    return [kind for kind in (*kinds, scenario.modality) if PLUGIN.fullmatch(kind)]
