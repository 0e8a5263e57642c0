"""Commands for nodes on several machines."""

from pathlib import Path
from typing import Annotated

import typer

from ..terminal import print_line
from .options import CodeFiles, Plain

Machine = Annotated[str, typer.Option(metavar="HOST", help="Where the others reach this role.")]


def init_cluster(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the bundles.")],
    coordinator: Machine = "127.0.0.1",
    channel: Machine = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The coordinator's; the channel's is the next.")] = 7470,
    scenario: Annotated[
        str, typer.Option(help="Make bundles for this one's roles.")
    ] = "quickstart",
    chains: Annotated[int, typer.Option(help="Copies of each role, started by torchrun.")] = 1,
    side_by_side: Annotated[
        bool,
        typer.Option("--side-by-side", help="Chains take whole stages, not shares of a batch."),
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Listen here instead, as behind NAT.")
    ] = None,
) -> None:
    """Write one private bundle of keys and addresses for each role."""
    from ...shared.scenario.loading import load_scenario
    from ..cluster.bundle_files import write_cluster

    layout = {
        "coordinator": {"host": coordinator, "port": port},
        "channel": {"host": channel, "port": port + 1},
        "chains": chains,
        "side_by_side": side_by_side,
        "listen": listen,
    }
    names = ", ".join(
        path.name for path in write_cluster(directory, load_scenario(scenario), layout)
    )
    print_line(f"Wrote {names} in {directory}. Copy each, and only that, to its role's machine.")


def start_node(
    role: Annotated[str, typer.Argument(help="alice, channel, bob, jammer, or an Eve's name.")],
    cluster: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder with its bundle; - is standard input.")
    ],
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")] = None,
    load: CodeFiles = None,
    plain: Plain = False,
) -> None:
    """Serve one role, for one run after another."""
    from ..cluster.node import run_node

    raise typer.Exit(run_node(role.lower(), cluster, device, load or [], plain))
