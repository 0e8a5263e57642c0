"""The `deepssc` command."""

import io
import os
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import typer
from typer.core import TyperCommand

from ..shared.errors import CAUSE_FILE_VARIABLE, InputError, RunError
from .commands import cluster, inspecting, publishing, running
from .terminal import errors, escape_control_characters


class StrictCommand(TyperCommand):
    """A command that rejects a repeated single-valued option, where Typer would keep the last."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, parameters = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, count in Counter(parameters).items():
            if count > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                raise InputError(f"{parameter.opts[0]} takes one value, and is given {count} times")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Emulate secure semantic communication, and measure how much really leaks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "run": running.run_scenario,
    "resume": running.resume_run,
    "evaluate": running.evaluate_run,
    "attack": running.run_attacks,
    "send": running.send_text,
    "watch": inspecting.show_run,
    "verdict": inspecting.show_verdicts,
    "report": inspecting.rebuild_report,
    "plot": publishing.plot_results,
    "table": publishing.export_table,
    "scenarios": inspecting.list_scenarios,
    "check": inspecting.validate_scenario,
    "corpus": inspecting.inspect_corpus,
    "score": inspecting.score_files,
    "node": cluster.start_node,
}
for name, command in COMMANDS.items():
    app.command(name, cls=StrictCommand)(command)
cluster_app = typer.Typer(help="Set up nodes on several machines.", no_args_is_help=True)
cluster_app.command("init", cls=StrictCommand)(cluster.init_cluster)
app.add_typer(cluster_app, name="cluster")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack some of a text's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, RunError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        if cause_file := os.environ.get(CAUSE_FILE_VARIABLE):
            Path(cause_file).write_text(escape_control_characters(cause), "utf-8")
        else:
            errors.print(escape_control_characters(f"deepssc: {cause}"))
        sys.exit(1 if isinstance(error, RunError) else 2)
