"""Showing verdicts in a terminal, and the colours that mark a status everywhere."""

from collections import Counter

from rich.text import Text

from ...nodes.coordinator.results.verdict_model import Status, Verdict
from ...shared.scenario.points import DEFAULT
from ..terminal import console, escape_control_characters, print_line

STATUS_COLOURS = {
    Status.LEAKS: "#b3261e",
    Status.DISTINGUISHABLE: "#b45309",
    Status.INCONCLUSIVE: "#5a6372",
    Status.UNPROVEN: "#1d5fa8",
    Status.PROVEN: "#1b7a3d",
}


def format_label(scheme: str, condition: str) -> str:
    """Return the scheme's name, with its condition unless that is the default one."""
    return scheme if condition == DEFAULT else f"{scheme}, {condition}"


def print_verdicts(verdicts: list[Verdict]) -> None:
    """Print each verdict: its status, its evidence, and what would change it."""
    for verdict in verdicts:
        status = Text(verdict.status.upper(), f"bold reverse {STATUS_COLOURS[verdict.status]}")
        label = Text(
            escape_control_characters(format_label(verdict.scheme, verdict.condition)), "bold"
        )
        console.print(Text.assemble("\n", status, " ", label), soft_wrap=True)
        _print_indented(verdict.evidence)
        if any(gap.commands for gap in verdict.gaps) and verdict.status != Status.LEAKS:
            print_line(f"  {verdict.remedy}")  # On one line, so that the command can be copied.
        else:
            _print_indented(verdict.remedy)


def print_status_counts(verdicts: list[Verdict]) -> None:
    """Print how many verdicts have each status, for a run with too many to list."""
    counts = Counter(verdict.status for verdict in verdicts)
    summary = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    print_line(f"\nVerdicts: {summary}. `deepssc verdict` lists them.")


def _print_indented(text: str) -> None:
    for line in Text(escape_control_characters(text)).wrap(console, max(console.width - 2, 20)):
        print_line(f"  {line.plain.rstrip()}")
