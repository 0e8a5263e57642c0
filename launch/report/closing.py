"""The tables that end a run."""

from rich import box
from rich.table import Table

from ...nodes.coordinator.results.verdict_model import Verdict
from ...shared.runs.directory import RunDirectory
from ..terminal import console, escape_control_characters, print_line
from ..validation.ineffective_settings import list_ineffective_settings
from .findings import Finding, select_headlines
from .tables import iter_tables
from .verdict import print_status_counts, print_verdicts

_MAX_VERDICTS = 30


def list_run_notes(run: RunDirectory) -> list[str]:
    """Return what a reader must know beside the results."""
    return [*list_ineffective_settings(run.read_scenario()), *run.read_record().notes]


def print_closing(findings: list[Finding], verdicts: list[Verdict], notes: list[str]) -> None:
    schemes = select_headlines(findings)
    for title, headings, rows, footnote in iter_tables(schemes):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading, cells in zip(headings, zip(*rows, strict=True), strict=True):
            widest = max(len(part) for part in [*cells, *heading.split()])
            # Headings give way before cells do.
            capacity = max(widest, 11 if len(headings) <= 5 else 0)
            table.add_column(heading, overflow="fold", max_width=capacity)
        for row in rows:
            table.add_row(*map(escape_control_characters, row))
        print_line(f"\n{title}")
        console.print(table)
        if footnote:
            print_line(footnote)
    if len(verdicts) > _MAX_VERDICTS:
        print_status_counts(verdicts)
    else:
        print_verdicts(verdicts)
    for note in notes:
        console.print(escape_control_characters(f"\nNote: {note}"))
