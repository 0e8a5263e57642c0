"""Commands that turn results into a paper's figures and tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...shared.errors import InputError
from ..report.notation import COLUMN_IN
from ..terminal import errors, escape_control_characters, print_line

if TYPE_CHECKING:
    from ..report.selection import Selection

Names = list[str] | None
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="One run, or several.")]
MetricName = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="A column of results.csv; for text, bleu1 by default."),
]
XAxis = Annotated[
    str | None,
    typer.Option(
        "--x",
        metavar="KEY",
        help="snr_db, condition or a scenario key. By default, the swept key or snr_db.",
    ),
]
YAxis = Annotated[str | None, typer.Option("--y", metavar="KEY", help="A second axis, for a map.")]
Schemes = Annotated[Names, typer.Option(metavar="NAME", help="Only this one; may be repeated.")]
Receivers = Annotated[
    Names, typer.Option(metavar="NAME", help="bob, strongest, papers-eve, blind or an attacker.")
]
SnrValues = Annotated[list[float] | None, typer.Option(metavar="DB", help="Only at this SNR.")]
Where = Annotated[Names, typer.Option(metavar="KEY=VALUE", help="Only where a key has this value.")]
Labels = Annotated[
    Names, typer.Option(metavar="NAME=TEXT", help="Rename a scheme, a receiver or a condition.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]


def plot_results(
    runs: Runs,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .pdf, .svg or .png; by default METRIC.pdf."),
    ] = None,
    metric: MetricName = None,
    x: XAxis = None,
    y: YAxis = None,
    scheme: Schemes = None,
    receiver: Receivers = None,
    condition: Schemes = None,
    snr: SnrValues = None,
    where: Where = None,
    label: Labels = None,
    xlabel: Annotated[str | None, typer.Option(metavar="TEXT", help="The x axis's title.")] = None,
    ylabel: Annotated[str | None, typer.Option(metavar="TEXT", help="The y axis's title.")] = None,
    width: Annotated[
        float, typer.Option(metavar="INCHES", help="7.13 spans two columns.")
    ] = COLUMN_IN,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the plotted numbers as CSV.")
    ] = None,
    force: Force = False,
) -> None:
    """Draw a figure at the width of an IEEE column."""
    from ..report.drawing import draw_selection
    from ..report.exporting import format_table

    chosen = _select_results(runs, metric, x, y, scheme, receiver, condition, snr, where, label)
    out = out or Path(f"{chosen.metric}.pdf")
    if (form := out.suffix.lower()[1:]) not in ("pdf", "svg", "png"):
        raise InputError(f"--out must end in .pdf, .svg or .png, and {out} does not")
    files = {out: draw_selection(chosen, width, xlabel, ylabel).encode_image(form)}
    _write_outputs(
        files | ({data: format_table(chosen, "csv").encode()} if data else {}), runs, force
    )


def export_table(
    runs: Runs,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .tex, .md or .csv; by default, print it.")
    ] = None,
    form: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="latex, markdown or csv.")
    ] = None,
    metric: MetricName = None,
    x: XAxis = None,
    y: YAxis = None,
    scheme: Schemes = None,
    receiver: Receivers = None,
    condition: Schemes = None,
    snr: SnrValues = None,
    where: Where = None,
    label: Labels = None,
    intervals: Annotated[bool, typer.Option(help="Give the 95% intervals.")] = True,
    force: Force = False,
) -> None:
    """Write a table as LaTeX, Markdown or CSV."""
    from ..report.exporting import SUFFIXES, format_table

    if not (form := form or SUFFIXES.get(out.suffix.lower() if out else ".md")):
        raise InputError("give --format, or an --out that ends in .tex, .md or .csv")
    chosen = _select_results(runs, metric, x, y, scheme, receiver, condition, snr, where, label)
    text = format_table(chosen, form, intervals)
    if out:
        _write_outputs({out: text.encode()}, runs, force)
    else:
        print(text, end="")


def _select_results(
    runs: list[Path],
    metric: str | None,
    x: str | None,
    y: str | None,
    schemes: Names,
    receivers: Names,
    conditions: Names,
    snr_db: list[float] | None,
    where: Names,
    labels: Names,
) -> Selection:
    from ...shared.runs.directory import RunDirectory
    from ...shared.scenario.loading import parse_settings
    from ..report.findings import build_findings, load_all_rows
    from ..report.selection import SelectionQuery, select_series

    for option, given in (("--where", where), ("--label", labels)):
        for pair in given or []:
            if "=" not in pair:
                raise InputError(f"{option} takes a name, = and a value, not {pair!r}")
    renamed = dict(pair.split("=", 1) for pair in labels or [])
    lists = schemes or (), receivers or (), conditions or (), snr_db or ()
    choice = SelectionQuery(metric, x, y, *lists, parse_settings(where or []), renamed)
    selection = select_series(
        build_findings(load_all_rows(list(map(RunDirectory.open_existing, runs)))), choice
    )
    for note in selection.notes:
        errors.print(escape_control_characters(f"Note: {note}"))
    return selection


def _write_outputs(files: dict[Path, bytes], runs: list[Path], force: bool) -> None:
    from ...shared.runs.directory import RunDirectory

    tables = {p.resolve() for run in map(RunDirectory, runs) for p in (run.results, run.learning)}
    for path in files:
        if path.resolve() in tables:
            raise InputError(f"{path} holds the run's own results; choose another name")
        if path.exists() and not force:
            raise InputError(f"{path} already exists; add --force to replace it")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        print_line(f"Wrote {path}")
