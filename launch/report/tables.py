"""The headline tables, as text cells for the terminal and the report alike."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...nodes.coordinator.verdict.statements import format_rounded_up
from ...shared.roles import BLIND, BOB
from ...shared.runs.results import Row
from ...shared.scenario.points import DEFAULT
from .findings import Finding
from .notation import format_plain_key

Columns = dict[str, Callable[[Finding], str]]


def _format_cell(row: Row | None, column: str, form: str) -> str:
    return "-" if row is None or row[column] is None else format(row[column], form)


def _make_largest_formatter(column: str, form: str) -> Callable[[Finding], str]:
    return lambda finding: _format_cell(finding.get_largest_row(column), column, form)


def _format_bound(finding: Finding) -> str:
    if (bound := finding.bound) is None:
        return "-"
    says_nothing = bound.bits_per_word >= (finding.no_signal_bits or math.inf)
    return format_rounded_up(bound.bits_per_word) + ("*" if says_nothing else "")


def _format_exposed_share(finding: Finding) -> str:
    share = finding.bound.exposed_share if finding.bound else None
    return "-" if share is None else f"≥{share:.0%}"


def _make_leak_formatter(column: str) -> Callable[[Finding], str]:
    def format_leak(finding: Finding) -> str:
        """Return the leak, limited to zero from below because an attack can ignore the signal."""
        row = finding.get_largest_row(column)
        is_doubtful = column == "leak_bits" and finding.estimate_is_doubtful
        return f"{max(row[column], 0):.2f}{'?' if is_doubtful else ''}" if row else "-"

    return format_leak


def _get_scheme(finding: Finding) -> str:
    return finding.scheme


def _format_condition(finding: Finding) -> str:
    """Return the condition's name with only the last part of each key."""
    return re.sub(r"(^|, )[\w.-]+\.(?=\w+=)", r"\1", finding.condition)


def _format_score(row: Row) -> str:
    name = row["modality"].metrics[0].name
    spread = f" ±{(row[f'{name}_high'] - row[f'{name}_low']) / 2:.3f}" if row["seeds"] > 1 else ""
    return f"{row[name]:.3f}{spread}"


READING: Columns = {
    "Bob": lambda f: _format_score(f.rows[BOB]),
    "paper's Eve": lambda f: _format_cell(f.paper_eve, f.metric.name, ".3f"),
    "strongest Eve": lambda f: (
        f"{_format_score(row)} {row['receiver']}" if (row := f.get_headline_row()) else "-"
    ),
    "blind guess": lambda f: _format_cell(f.rows[BLIND], f.metric.name, ".3f"),
}
LEAKAGE: Columns = {
    "cross-entropy": lambda f: f"{f.no_signal_bits:.2f}" if f.no_signal_bits else "-",
    "lower bound": _make_leak_formatter("leak_lower_bits"),
    "estimate": _make_leak_formatter("leak_bits"),
    "upper bound": _format_bound,
    "wholly exposed": _format_exposed_share,
    "picks right": _make_largest_formatter("accuracy", ".0%"),
}
COST: Columns = {
    "channel uses/word": lambda f: _format_cell(
        f.rows[BOB], "uses_per_word", ".1f" if f.bob["uses_per_word"] >= 2 else ".2f"
    ),
    "power (dBm)": lambda f: _format_cell(f.rows[BOB], "power_dbm", ".1f"),
    "PAPR (dB)": lambda f: _format_cell(f.rows[BOB], "papr_db", ".1f"),
    "Eve reads whole": _make_largest_formatter("read_share", ".0%"),
}
LEAKAGE_TITLE = "Leakage beyond the public information (mean bits/{unit})"
_BOUND_CAVEAT = "A bound under the cross-entropy does not show that any part stays secret."
_FOOTNOTES = {
    "*": "More than the cross-entropy, so this bound says nothing.",
    "?": "Outside its bounds: no attacker's model fits this scheme.",
}
_ATTACKER_COLUMNS = {
    "picks right": ("accuracy", ".1%"),
    "leak estimate (bits/word)": ("leak_bits", ".2f"),
}
MEANING: Columns = {
    "Bob": lambda f: _format_cell(f.rows[BOB], "similarity", ".3f"),
    "strongest Eve": lambda f: _format_cell(f.get_headline_row("similarity"), "similarity", ".3f"),
    "blind guess": lambda f: _format_cell(f.rows[BLIND], "similarity", ".3f"),
    "unrelated sentences": lambda f: _format_cell(f.rows[BOB], "similarity_floor", ".3f"),
}


class TextTable(NamedTuple):
    """A table whose cells are formatted text."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    footnote: str


def _format_headings(headings: Iterable[str], finding: Finding) -> list[str]:
    return [heading.replace("/word", f"/{finding.modality.unit}") for heading in headings]


def _build_attribute_columns(column: str) -> Columns:
    def format_strongest(finding: Finding) -> str:
        row = finding.get_largest_row(column)
        return f"{row[column]:.1%} {row['receiver']}" if row else "-"

    return {
        "Bob": lambda f: _format_cell(f.bob, column, ".1%"),
        "strongest Eve": format_strongest,
        "blind guess": lambda f: _format_cell(f.rows[BLIND], column, ".1%"),
    }


def _is_applicable(columns: Columns, finding: Finding) -> bool:
    if columns is MEANING:
        return finding.rows[BOB]["similarity"] is not None
    return columns is READING or not finding.partial


def iter_tables(schemes: list[Finding]) -> Iterator[TextTable]:
    """Yield the tables of headline findings, ending with the headline metric's."""
    if not schemes:
        return
    for title, columns in (
        ("Cost", COST),
        (LEAKAGE_TITLE.format(unit=schemes[0].modality.unit), LEAKAGE),
        ("Sentence similarity", MEANING),
        *(
            (format_plain_key(c), _build_attribute_columns(c))
            for c in schemes[0].modality.attribute_columns
        ),
        (schemes[0].metric.label, READING),
    ):
        shown = [f for f in schemes if _is_applicable(columns, f)]
        for snr_db in dict.fromkeys(f.snr_db for f in shown):
            here = [f for f in shown if f.snr_db == snr_db]
            varied = any(f.condition != DEFAULT for f in here)
            cells = {
                "scheme": _get_scheme,
                **({"condition": _format_condition} if varied else {}),
                **columns,
            }
            rows = [[cell(f) for cell in cells.values()] for f in here]
            seeds = max(f.rows[BOB]["seeds"] for f in here)
            marks = {cell[-1] for row in rows for cell in row[-len(columns) :]}
            footnotes = [f"{mark} {text}" for mark, text in _FOOTNOTES.items() if mark in marks]
            if columns is LEAKAGE and any(f.bound and f.no_signal_bits for f in here):
                footnotes.append(_BOUND_CAVEAT)
            yield TextTable(
                f"{title} at {snr_db:g} dB" + (f", mean of {seeds} seeds" if seeds > 1 else ""),
                _format_headings(cells, here[0]),
                rows,
                "\n".join(footnotes),
            )


def build_overview_table(schemes: list[Finding]) -> TextTable:
    """Return the table of each scheme's status, scores and cost."""
    columns: Columns = {
        "scheme": lambda f: f.label,
        "status": lambda f: f.verdict.status,
        "SNR (dB)": lambda f: f"{f.snr_db:g}",
        "Bob": READING["Bob"],
        "strongest Eve": READING["strongest Eve"],
        "blind guess": READING["blind guess"],
        **{name: COST[name] for name in ("channel uses/word", "power (dBm)")},
    }
    rows = [[cell(finding) for cell in columns.values()] for finding in schemes]
    return TextTable("Secrecy and its cost", _format_headings(columns, schemes[0]), rows, "")


def build_attacker_table(curve: list[Finding]) -> TextTable:
    """Return every receiver of one scheme, at every SNR."""
    rows = []
    notes = []
    columns = {metric.label: (metric.name, ".3f") for metric in curve[0].modality.metrics}
    columns |= {format_plain_key(c): (c, ".1%") for c in curve[0].modality.attribute_columns}
    columns |= dict(
        zip(_format_headings(_ATTACKER_COLUMNS, curve[0]), _ATTACKER_COLUMNS.values(), strict=True)
    )
    for name, first in curve[0].rows.items():
        if first["not_applicable"]:
            notes.append(f"{name} did not apply: {first['not_applicable']}.")
        for heading, (column, form) in columns.items():
            if first[column] is not None:
                rows.append(
                    [name, heading, *(_format_cell(f.rows.get(name), column, form) for f in curve)]
                )
    rows.sort(key=lambda row: list(columns).index(row[1]))
    headings = ["receiver", "measure", *(f"{finding.snr_db:g} dB" for finding in curve)]
    return TextTable(curve[0].label, headings, rows, " ".join(notes))
