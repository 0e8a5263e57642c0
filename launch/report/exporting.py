"""A selection as a table in LaTeX, Markdown or CSV."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator

from ...shared.errors import InputError, find_nearest
from ...shared.runs.results import SHARES, format_cell
from ..terminal import escape_control_characters
from .notation import format_key, format_plain_key, format_value, remove_mathematics
from .selection import DataPoint, Selection

SUFFIXES = {".tex": "latex", ".md": "markdown", ".csv": "csv"}
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a row's end, it would start an optional argument.
    "*": "{*}",
}


def format_table(selection: Selection, form: str, intervals: bool = True) -> str:
    writers = {"latex": _format_latex, "markdown": _format_markdown, "csv": _format_csv}
    if form.lower() not in writers:
        raise InputError(
            f"--format: there is no {form!r}; did you mean {find_nearest(form, writers)}?"
        )
    return writers[form.lower()](selection, intervals)


def _format_csv(selection: Selection, intervals: bool) -> str:
    """Return a row for each point, at full precision."""
    text = io.StringIO()
    metric = selection.metric
    axes = [selection.x, selection.y]
    axes = axes if selection.y else axes[:1]
    writer = csv.writer(text, lineterminator="\n")
    ends = 2 if intervals else 0
    writer.writerow(
        ["scheme", "receiver", *axes, metric, *[f"{metric}_low", f"{metric}_high"][:ends], "status"]
    )
    for (group, receiver), points in selection.series.items():
        for point in points:
            names = map(format_cell, (group, selection.get_label(receiver), *point[: len(axes)]))
            writer.writerow([*names, *point[2 : 3 + ends], point.finding.verdict.status])
    return text.getvalue()


def _iter_rows(
    selection: Selection, cell: Callable[[DataPoint], str]
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each row's names, as plain text, and its cells."""
    xs = selection.list_values()
    for (group, receiver), points in selection.series.items():
        for y in selection.list_values(1):
            if here := {point.x: point for point in points if point.y == y}:
                names = [
                    group,
                    selection.get_label(receiver),
                    *([format_value(y)] if selection.y else []),
                ]
                yield names, [cell(here[x]) if x in here else "–" for x in xs]


def _format_numbers(selection: Selection, point: DataPoint, intervals: bool) -> list[str]:
    """Return the value, and any interval's ends."""
    digits = 3 if selection.metric in SHARES or abs(point.value) < 1 else 2
    ends = [end for end in (point.low, point.high) if end is not None and math.isfinite(end)]
    numbers = [point.value, *(ends if intervals and len(set(ends)) == 2 else [])]
    # A bound of 1e-06 must not read as zero.
    return [
        f"{n:.1g}" if 0 < n < 1e-3 and selection.metric not in SHARES else f"{n:.{digits}f}"
        for n in numbers
    ]


def _format_title(selection: Selection, intervals: bool) -> str:
    at = "" if selection.snr_db is None else f" at {selection.snr_db:g} dB"
    has_ends = any(
        point.low is not None for points in selection.series.values() for point in points
    )
    title = remove_mathematics(selection.format_key(selection.metric)) + at
    return f"{title}, with 95% intervals" if intervals and has_ends else title


def _format_markdown(selection: Selection, intervals: bool) -> str:
    def escape_text(words: str) -> str:
        return re.sub(
            r"([\\`*_\[\]<>|&$~])", r"\\\1", escape_control_characters(words).replace("\n", " ")
        )

    def format_cell(point: DataPoint) -> str:
        value, *ends = _format_numbers(selection, point, intervals)
        return f"{value} ({', '.join(ends)})" if ends else value

    names = ["Scheme", "Receiver", *([format_plain_key(selection.y)] if selection.y else [])]
    xs = list(map(format_value, selection.list_values()))
    lines = [
        [*map(escape_text, names + xs), "Status"],
        ["---"] * len(names) + ["---:"] * len(xs) + ["---"],
    ]
    lines += [
        [*map(escape_text, row), *cells, selection.format_status(row[0])]
        for row, cells in _iter_rows(selection, format_cell)
    ]
    title = escape_text(
        f"{_format_title(selection, intervals)}. Columns: {format_plain_key(selection.x)}."
    )
    return f"{title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _format_latex(selection: Selection, intervals: bool) -> str:
    """Return a `tabular` that needs only booktabs, without a `table` environment or caption."""

    def escape_text(words: str) -> str:
        return escape_control_characters(words).replace("\n", " ").translate(str.maketrans(_LATEX))

    def format_cell(point: DataPoint) -> str:
        value, *ends = _format_numbers(selection, point, intervals)
        if not ends:
            return f"${value}$" if "e" not in value else value
        low, high = (re.sub(r"^(-?)0\.", r"\1.", end) for end in ends)
        return f"${value}_{{{low}}}^{{{high}}}$"

    names = ["Receiver", *([format_key(selection.y)] if selection.y else [])]
    xs = [escape_text(format_value(x)) for x in selection.list_values()]
    first = len(names) + 1
    lines = [
        f"% {_format_title(selection, intervals)}. Needs \\usepackage{{booktabs}}.",
        r"{\setlength{\tabcolsep}{2.5pt}\renewcommand{\arraystretch}{1.4}%",
        rf"\begin{{tabular}}{{@{{}}{'l' * len(names)}{'c' * len(xs)}@{{}}}}",
        r"\toprule",
        "& " * len(names) + rf"\multicolumn{{{len(xs)}}}{{c}}{{{format_key(selection.x)}}} \\",
        rf"\cmidrule(l){{{first}-{first + len(xs) - 1}}}",
        " & ".join(names + xs) + r" \\",
    ]
    last = None
    for (group, *rest), cells in _iter_rows(selection, format_cell):
        if group != last:  # A row of its own keeps the table one column wide.
            heading = rf"{escape_text(group)} (\emph{{{selection.format_status(group)}}})"
            column_count = len(names) + len(xs)
            lines += [r"\midrule", rf"\multicolumn{{{column_count}}}{{@{{}}l}}{{{heading}}} \\"]
        row = [*map(escape_text, rest), *cells]
        lines.append(" & ".join(row).replace("–", "--") + r" \\")
        last = group
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", ""])
