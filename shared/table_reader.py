"""Some columns of a table: CSV, tab-separated text or JSON Lines."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .errors import InputError
from .line_reader import MAX_LINE_CHARACTERS
from .scenario.config import normalise_attribute

Column = str | int | tuple[str, ...] | None
"""A heading, a position counted from 1, any of several headings, or None for the usual ones."""

_USUAL = ("text", "sentence")
_HEADER_LINES = 20
_DELIMITERS = ",;\t|"
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


class _Layout(NamedTuple):
    delimiter: str
    column_index: int
    width: int
    header_lines: int
    headings: Sequence[str] = ()


def _find_column(columns: Iterable[str], column: Column) -> int | None:
    names = [name.strip().casefold() for name in columns]
    if isinstance(column, int):
        return column - 1 if column <= len(names) else None
    headings = [column.strip().casefold()] if isinstance(column, str) else column or _USUAL
    return next((names.index(name) for name in headings if name in names), None)


def _create_column_error(name: str, columns: list[str], column: Column) -> InputError:
    if isinstance(column, tuple):
        return InputError(f"{name} needs a column headed one of: {', '.join(column)}")
    problem = f"has no column {column!r}" if column else "needs a column to be named"
    result = ", ".join(repr(column[:40]) for column in columns[:20])
    return InputError(
        f"{name} {problem}; set corpus.column to one of: {result}; "
        f"or to its number, from 1 to {len(columns)}"
    )


def _find_attribute(name: str, headings: Sequence[str], attribute: str) -> int:
    names = list(map(normalise_attribute, headings))
    if names.count(attribute) != 1:
        problem = "several columns" if attribute in names else "no column"
        known = (
            f"its headings are {', '.join(map(repr, headings[:20]))}"
            if headings
            else "name the text's column by its heading"
        )
        raise InputError(f"{name} has {problem} for the attribute {attribute!r}; {known}")
    return names.index(attribute)


def iter_delimited_cells(
    name: str,
    sample: list[str],
    lines: Iterator[str],
    column: Column,
    attributes: Sequence[str] = (),
) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield each row's cell of `column`, and those of `attributes`. `sample` starts `lines`."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    if not (first := sample[:_HEADER_LINES]):
        raise InputError(f"{name} is empty")
    layout = (
        _detect_layout_by_number(name, first, column)
        if isinstance(column, int)
        else _detect_layout_by_name(name, first, column)
    )
    delimiter, index, width, number, headings = layout
    indices = [_find_attribute(name, headings, attribute) for attribute in attributes]
    body = itertools.islice(lines, layout.header_lines, None)
    rows = (
        _iter_tab_rows(body, width) if delimiter == "\t" else _iter_csv_rows(body, delimiter, width)
    )
    try:
        for row in rows:
            if width == 1:  # Spreadsheets do not always quote a lone column.
                yield delimiter.join(row), [None] * len(indices)
            elif any(row[width:]):
                raise csv.Error(f"it has {len(row)} cells under {width} headings")
            elif index < len(row):
                yield row[index], [row[i] if i < len(row) else None for i in indices]
            number += 1
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}: {error}; check its quotation marks") from None


def _split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == "\t":
        return _split_tab_cells(line)
    return next(csv.reader([line], delimiter=delimiter), [])


def _detect_layout_by_name(name: str, first: list[str], column: Column) -> _Layout:
    """Return the layout of the first line that has `column` and is not a title."""
    splits = [(n, d, _split_line(line, d)) for n, line in enumerate(first, 1) for d in _DELIMITERS]
    headers = [(n, d, cells) for n, d, cells in splits if _find_column(cells, column) is not None]

    def count_filled(cells: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in cells)

    def is_title(number: int, delimiter: str, cells: list[str]) -> bool:
        if count_filled(cells) > 1 or not cells[0].strip():
            return False
        # A spreadsheet pads a title to the table's width. An unpadded one may head a lone column.
        below = [(n, d, c) for n, d, c in (splits if len(cells) > 1 else headers) if n > number]
        return any(count_filled(c) > 1 for _, d, c in below if len(cells) == 1 or d == delimiter)

    for number, delimiter, cells in sorted(headers, key=lambda h: (h[0], -len(h[2]))):
        if not is_title(number, delimiter, cells):
            if len(cells) == 1 and name.lower().endswith(".tsv"):
                delimiter = "\t"
            return _Layout(delimiter, _find_column(cells, column) or 0, len(cells), number, cells)
    raise _create_column_error(
        name, max((cells for *_, cells in splits), key=count_filled, default=[]), column
    )


def _detect_layout_by_number(name: str, first: list[str], column: int) -> _Layout:
    """Return the layout whose delimiter gives most lines the same number of cells."""
    lines = [line for line in first if not line.isspace()] or [""]
    agreement = {}
    for delimiter in "\t;|,":  # On a tie, the one least likely to be part of the text.
        width, count = Counter(len(_split_line(line, delimiter)) for line in lines).most_common(1)[
            0
        ]
        agreement[delimiter, width] = count if width > 1 else 0
    delimiter, width = max(agreement, key=agreement.__getitem__)
    if column > width:
        raise _create_column_error(name, _split_line(lines[0], delimiter), column)
    return _Layout(delimiter, column - 1, width, 0)


def _iter_csv_rows(lines: Iterator[str], delimiter: str, width: int) -> Iterator[list[str]]:
    numbered_row = re.compile(rf"\n\d+{re.escape(delimiter)}(?!\d\d\d\b| )")
    for row in csv.reader(lines, delimiter=delimiter, strict=True):
        if width > 1 and row and row[0].isdigit() and any(map(numbered_row.search, row)):
            raise csv.Error("a quoted cell runs on through later rows")
        yield row


def _split_tab_cells(record: str) -> list[str]:
    """Split `record` at tabs. A quotation mark is text unless it quotes a whole cell."""
    cells = record.rstrip("\n").split("\t")
    return [q[1].replace('""', '"') if (q := _QUOTED_CELL.fullmatch(c)) else c for c in cells]


def _iter_tab_rows(lines: Iterator[str], width: int) -> Iterator[list[str]]:
    """Yield the rows. Text is often unquoted, so a cell spans lines only in an incomplete row."""
    record: list[str] = []
    tabs = 0
    quoting = False
    for line in lines:
        if record and not (quoting and tabs + line.count("\t") < width):
            yield _split_tab_cells("".join(record))
            record = []
            tabs = 0
            quoting = False
        record.append(line)
        tabs += line.count("\t")
        _, tab, last = line.rpartition("\t")
        odd = last.count('"') % 2 == 1
        quoting = not odd if quoting and not tab else odd and last.startswith('"')
    yield _split_tab_cells("".join(record))


def iter_json_cells(
    name: str, lines: Iterator[str], column: Column, attributes: Sequence[str] = ()
) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield each line's value of `column`, and those of `attributes`."""
    for number, line in enumerate(lines, 1):
        try:
            record = None if line.isspace() else json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, line {number}, is not JSON: {error}") from None
        fields = {}
        if isinstance(record, dict):
            fields = {normalise_attribute(key): value for key, value in record.items()}
            if (index := _find_column(record, column)) is None:
                raise _create_column_error(f"{name}, line {number},", list(record), column)
            record = list(record.values())[index]
        if isinstance(record, str):
            text = record.encode(errors="ignore").decode()  # Drops half of an emoji cut in two.
            yield text, list(map(fields.get, attributes))
        elif record is not None:
            raise InputError(f"{name}, line {number}, has {type(record).__name__} in place of text")
