"""`deepssc check --load`: one step of each phase, to try out a scenario's plug-ins."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ...shared.errors import InputError, RunError
from ...shared.scenario.loading import apply_changes, dump_table, validate_table
from ...shared.scenario.points import list_points
from ...shared.scenario.schema import Scenario
from ..validation.allowlist import PluginAllowlist, list_scenario_plugin_files


def run_smoke_test(scenario: Scenario) -> list[str]:
    """Run the first sweep point with one step per phase and two samples, and return its notes."""
    from . import lifecycle

    small = apply_changes(
        validate_table(
            _limit_steps(dump_table(list_points(scenario)[0].scenario))
            | {"conditions": {}, "bridge": None}
        ),
        {
            "compute.chains": 1,
            "training.batch": 2,
            "evaluation.sentences": 2,
            "attacks.distinguisher.options.frames": 8,
            "evaluation.snr_db": [12],
        },
    )
    if small.corpus.source == "europarl":
        small = apply_changes(small, {"corpus.source": "sotu"})
    if small.images.source == "cifar10":
        small = apply_changes(small, {"images.source": "photos"})
    options = lifecycle.RunOptions(load=list_scenario_plugin_files(small))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            run = lifecycle.create_run(small, Path(scratch), options, lambda _: None)
            allowlist = PluginAllowlist(options.load)
            unseen = nullcontext(lambda _: None)
            lifecycle.execute_run(run, small, options.placement, allowlist, unseen)
        except RunError as error:
            raise InputError(str(error)) from None
        return run.read_record().notes


def _limit_steps(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: min(value, 1)
        if key == "steps"
        else _limit_steps(value)
        if isinstance(value, dict) and key != "options"
        else value
        for key, value in table.items()
    }
