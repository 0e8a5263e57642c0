"""`report.html`."""

import base64
import os
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from ...nodes.coordinator.verdict.decision import compute_verdicts, store_verdicts
from ...shared.runs.directory import RunDirectory, choose_unused_directory
from ...shared.runs.events import Event, EventReader
from ...shared.runs.results import LEARNING, SUMMARY
from ...shared.runs.storage import write_atomically
from ...shared.scenario.built_in import IMAGE, TEXT
from ...shared.scenario.loading import dump_toml
from ...shared.scenario.points import get_swept_values
from ..terminal import escape_control_characters, print_line
from .closing import list_run_notes, print_closing
from .findings import (
    aggregate_seeds,
    build_findings,
    concatenate_runs,
    group_curves,
    list_run_names,
    load_all_rows,
    select_headlines,
)
from .glossary import build_glossary
from .highlighting import match_words
from .tables import LEAKAGE_TITLE, build_attacker_table, build_overview_table, iter_tables
from .verdict import STATUS_COLOURS, format_label

if TYPE_CHECKING:
    from .figures import Chart


def rewrite_report(runs: list[RunDirectory], out: Path | None) -> Path:
    """Write the report in a new directory or, for one run with no `out`, in the run's."""
    if out or len(runs) > 1:
        RunDirectory.require_unused(out := out or choose_unused_directory("comparison"))
        write_report(runs, out)
    else:
        with runs[0].acquire_lock():
            write_report(runs, out := runs[0].path)
    return out / "report.html"


def write_report(runs: list[RunDirectory], directory: Path) -> None:
    """Write the report of one or several runs in `directory`, and print the closing tables."""
    by_run = list(map(compute_verdicts, runs))
    results = load_all_rows(runs, by_run)
    scenarios = [run.read_scenario() for run in runs]
    findings = build_findings(results)
    names = list_run_names(runs)
    verdicts = by_run[0]
    if len(runs) > 1:
        verdicts = [
            verdict.model_copy(update={"scheme": f"{name}: {verdict.scheme}"})
            for name, item in zip(names, by_run, strict=True)
            for verdict in item
        ]
    notes = list(dict.fromkeys(note for run in runs for note in list_run_notes(run)))
    print_closing(findings, verdicts, notes)
    directory.mkdir(parents=True, exist_ok=True)
    store_verdicts(RunDirectory(directory), verdicts)
    if len(runs) == 1 and len({row["seed"] for row in results}) > 1:
        SUMMARY.add_metrics(runs[0]).write(
            directory / "summary.csv", aggregate_seeds(results), get_swept_values(scenarios[0])
        )
    images = []
    omissions = []
    grids = []
    if not os.environ.get("DEEPSSC_NO_FIGURES"):
        from .figures import Gallery  # Slow to import.

        learning = concatenate_runs(
            runs, [LEARNING.read_verified(run, run.learning) for run in runs]
        )
        gallery = Gallery(findings, learning)
        images = [
            (chart.caption, _save_chart(chart, directory / "figures")) for chart in gallery.charts
        ]
        grids = [
            (chart.caption, _save_chart(chart, directory / "figures"))
            for chart in _iter_grid_charts(runs, names)
        ]
        for omission in (omissions := gallery.omissions):
            print_line(f"\nFigures: {omission}")
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True, finalize=_sanitize_value).from_string(template)
    html = page.render(
        title=" and ".join(names),
        verdicts=verdicts,
        format_label=format_label,
        status_colours=STATUS_COLOURS,
        glossary=build_glossary(scenarios, findings),
        attackers=map(build_attacker_table, group_curves(findings).values()),
        tables=reversed(list(iter_tables(select_headlines(findings)))),
        images=images,
        grids=grids,
        is_image=scenarios[0].modality == IMAGE,
        omissions=omissions,
        overview=build_overview_table(select_headlines(findings)),
        leakage=LEAKAGE_TITLE.format(unit=findings[0].modality.unit),
        modality=findings[0].modality,
        is_text=scenarios[0].modality == TEXT,
        notes=notes,
        runs=[
            (name, scenario, dump_toml(scenario), _iter_samples(run), run.read_record())
            for name, scenario, run in zip(names, scenarios, runs, strict=True)
        ],
        matches=match_words,
    )
    write_atomically(directory / "report.html", html.encode())
    print_line(f"\nThe report is {directory / 'report.html'}")


def _iter_grid_charts(runs: list[RunDirectory], names: list[str]) -> Iterator[Chart]:
    from .figures import Chart
    from .pictures import draw_picture_grid, iter_picture_grids

    for index, run in enumerate(runs):
        prefix, label = (f"run{index + 1}.", f"{names[index]}: ") if len(runs) > 1 else ("", "")
        for name, title, rows in iter_picture_grids(run):
            caption = f"{label}{title}, with each image's PSNR."
            yield Chart(
                f"pictures-{prefix}{name}", caption, partial(draw_picture_grid, rows, label + title)
            )


def _save_chart(chart: Chart, directory: Path) -> str:
    """Write `chart` as PNG and PDF, and return the PNG in base64."""
    from .style import apply_paper_style

    with apply_paper_style():
        figure = chart.make()
    write_atomically(directory / f"{chart.name}.png", picture := figure.encode_image("png"))
    figure.set_layout_engine("none")  # It has been laid out, which is half of the work.
    write_atomically(directory / f"{chart.name}.pdf", figure.encode_image("pdf"))
    return base64.b64encode(picture).decode()


def _sanitize_value(value: object) -> object:
    """Escape control characters, unless `value` is a macro's output."""
    return value if hasattr(value, "__html__") else escape_control_characters(value)


def _iter_samples(run: RunDirectory) -> Iterator[Event]:
    """Yield up to two test samples for each scheme, at the highest SNR that was sampled."""
    by_scheme: dict[tuple[str, str], dict[str, Event]] = {}
    for event in EventReader(run.events).read():
        if event["event"] == "sample" and "scheme" in event:
            by_scheme.setdefault((event["condition"], event["scheme"]), {})[event["sent"]] = event
    for samples in list(by_scheme.values())[:12]:
        ranked = sorted(samples.values(), key=lambda e: (-e["snr_db"], abs(len(e["sent"]) - 80)))
        yield from ranked[:2]
