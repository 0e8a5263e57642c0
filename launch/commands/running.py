"""Commands that train or score."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...shared.errors import InputError
from ...shared.scenario.built_in import IMAGE
from .options import Cluster, CodeFiles, Hosts, Json, Plain, Run, ScenarioName, Settings

if TYPE_CHECKING:
    from ..runs.lifecycle import RunOptions


def _build_options(
    cluster: Path | None, hosts: Path | None, load: list[Path] | None, plain: bool
) -> RunOptions:
    from ..cluster.placement import Placement
    from ..runs.lifecycle import RunOptions

    return RunOptions(Placement(cluster, hosts), load or [], plain)


def run_scenario(
    scenario: ScenarioName = "quickstart",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the run.")
    ] = None,
    settings: Settings = None,
    record: Annotated[
        bool, typer.Option("--record", help="Save some of each node's samples as SigMF.")
    ] = False,
    cluster: Cluster = None,
    hosts: Hosts = None,
    plain: Plain = False,
) -> None:
    """Train a scenario's schemes, attack them and score them."""
    from ...shared.runs.directory import choose_unused_directory
    from ...shared.scenario.loading import apply_changes, load_scenario, parse_settings
    from ..runs import lifecycle
    from ..terminal import print_line
    from ..validation.allowlist import list_scenario_plugin_files

    loaded = load_scenario(scenario, parse_settings(settings or []))
    if record and not loaded.evaluation.record_frames:
        loaded = apply_changes(loaded, {"evaluation.record_frames": 8})
    options = _build_options(cluster, hosts, list_scenario_plugin_files(loaded), plain)
    lifecycle.resume_run(
        lifecycle.create_run(loaded, out or choose_unused_directory(scenario), options, print_line),
        options,
    )


def resume_run(
    run: Run,
    cluster: Cluster = None,
    hosts: Hosts = None,
    load: CodeFiles = None,
    plain: Plain = False,
) -> None:
    """Continue a run that was stopped or that crashed."""
    from ...shared.runs.directory import RunDirectory
    from ..runs import lifecycle

    lifecycle.resume_run(
        RunDirectory.open_existing(run), _build_options(cluster, hosts, load, plain)
    )


def evaluate_run(
    run: Run,
    settings: Settings = None,
    name: Annotated[str | None, typer.Option(help="What to call the new condition.")] = None,
    cluster: Cluster = None,
    hosts: Hosts = None,
    load: CodeFiles = None,
    plain: Plain = False,
) -> None:
    """Score a trained run again or, with --set, on another channel or geometry."""
    from ...shared.runs.directory import RunDirectory
    from ...shared.scenario.loading import parse_settings
    from ..runs import lifecycle
    from ..runs.amendments import add_condition
    from ..validation.allowlist import find_plugin_files

    changes = parse_settings(settings or [])
    options = _build_options(
        cluster, hosts, [*(load or []), *find_plugin_files(changes.values())], plain
    )
    amend = lifecycle.Amendment(lambda old: add_condition(old, name, changes)) if changes else None
    lifecycle.resume_run(RunDirectory.open_existing(run), options, amend, rescore=not changes)


def run_attacks(
    run: Run,
    added: Annotated[
        list[str] | None,
        typer.Option(
            "--with", metavar="NAME", help="An attack's name, or FILE.py:CLASS; may be repeated."
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Run it again, in place of the one of that name.")
    ] = False,
    removed: Annotated[
        list[str] | None,
        typer.Option("--remove", metavar="NAME", help="Take this attack out; may be repeated."),
    ] = None,
    eves: Annotated[
        list[str] | None,
        typer.Option("--eve", help="An Eve who runs it, old or new. By default, every Eve."),
    ] = None,
    settings: Settings = None,
    cluster: Cluster = None,
    hosts: Hosts = None,
    load: CodeFiles = None,
    plain: Plain = False,
) -> None:
    """Attack a finished run without retraining it, and add to its results."""
    from ...shared.runs.directory import RunDirectory
    from ...shared.scenario.loading import parse_settings
    from ..runs import lifecycle
    from ..runs.amendments import add_attacks, derive_attack_name, remove_attacks
    from ..validation.allowlist import find_plugin_files

    if bool(added) == bool(removed) or (removed and (replace or settings)):
        raise InputError("give either --with NAME, or --remove NAME alone")
    changes = parse_settings(settings or [])
    opened = RunDirectory.open_existing(run)
    load = [*(load or []), *find_plugin_files([*(added or []), *changes.values()])]
    if added:
        # With no record of the code that ran, there is no telling whether it has been edited.
        recorded = [Path(kind).name for kind in opened.read_record().traits]
        repeated = [
            derive_attack_name(name)
            for name in added
            if replace or (find_plugin_files([name]) and Path(name).name not in recorded)
        ]
        amendment = lifecycle.Amendment(
            apply=lambda old: add_attacks(old, added, eves, changes),
            may_replace=replace,
            redo=lambda receiver: (
                receiver.attack in repeated and (not eves or receiver.role in eves)
            ),
        )
    else:
        amendment = lifecycle.Amendment(
            apply=lambda old: remove_attacks(old, removed or [], eves), may_replace=True
        )
    lifecycle.resume_run(opened, _build_options(cluster, hosts, load, plain), amendment)


def send_text(
    run: Run,
    text: Annotated[
        str | None, typer.Argument(help="Or an image file. By default, standard input or a prompt.")
    ] = None,
    scheme: Annotated[str | None, typer.Option(help="By default, the run's last.")] = None,
    snr: Annotated[float, typer.Option(metavar="DB", help="Mean SNR at Bob.")] = 18.0,
    settings: Settings = None,
    load: CodeFiles = None,
    as_json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new PNG file for the pictures.")
    ] = None,
) -> None:
    """Send your own text or image through a trained run, and see what each receiver reads."""
    from ...shared.runs.directory import RunDirectory
    from ...shared.scenario.loading import parse_settings
    from ..inference.prompt import SendConfig
    from ..inference.sending import run_send_command
    from ..validation.allowlist import find_plugin_files

    changes = parse_settings(settings or [])
    files = [*(load or []), *find_plugin_files(changes.values())]
    opened = RunDirectory.open_existing(run)
    choice = SendConfig(scheme, snr, changes)
    if opened.read_scenario().modality == IMAGE:
        from ..inference.sending_images import send_images

        send_images(opened, text, choice, files, as_json, out)
    elif out:
        raise InputError(f"--out is for pictures, and {run} does not carry images")
    else:
        run_send_command(opened, text, choice, files, as_json)
