"""Reading a run directory of an earlier format as the current one."""

from ..scenario.loading import apply_changes
from ..scenario.schema import Scenario
from .directory import RunDirectory


def read_migrated_scenario(run: RunDirectory) -> Scenario:
    """Return the scenario that describes the stored work in today's terms."""
    scenario = run.read_scenario()
    if run.read_record().format > 1:
        return scenario
    # This kind never had its leak measured, whatever its table said.
    names = [name for name, config in scenario.attacks.items() if config.kind == "candidates"]
    return apply_changes(scenario, {f"attacks.{name}.estimate_leak": False for name in names})


FORMAT_1_DEFAULTS = {"attacks.NAME.start": "eve", "attacks.NAME.estimate_leak": False}
"""Values that format 1 stored although no user chose them."""


def has_implicit_inapplicable_rows(run: RunDirectory) -> bool:
    """Return whether the results have no row for an attack that did not apply, as in format 1."""
    return run.read_record().format == 1


def get_array_owner(name: str) -> str:
    """Return the receiver of a stored array. Format 1 also has arrays of `attacker~twin`."""
    return name.partition("/")[0].partition("~")[0]
