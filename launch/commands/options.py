"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A shipped scenario's name, or a TOML file.")
]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a scenario key.")
]
Plain = Annotated[bool, typer.Option("--plain", help="Print lines instead of the live view.")]
CodeFiles = Annotated[
    list[Path] | None,
    typer.Option("--load", metavar="FILE", help="A file of your own classes, which may then run."),
]
Cluster = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Use nodes that were started by hand.")
]
Hosts = Annotated[Path | None, typer.Option(metavar="FILE", help="Start nodes through ssh.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
