"""A run's CSV tables, whose rows are added to and never lost."""

import csv
import io
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..line_reader import read_lines
from ..scenario.points import get_swept_values
from ..scenario.tables import Table
from .directory import RunDirectory
from .storage import write_atomically

Row = dict[str, Any]
RowGroup = tuple[object, ...]
"""A condition, a seed and a scheme."""

SHARES = ("bleu1", "bleu3", "sbleu1", "sbleu3", "accuracy")
"""Means of a score in [0, 1] for each sentence."""
ESTIMATES = (*SHARES, "leak_bits", "similarity", "leak_lower_bits", "leak_bound_bits")
"""Columns that have an interval."""
_WRITING_SHARE = 0.05  # Of the coordinator's time, at most.
_KEY = ("condition", "seed", "scheme", "receiver", "snr_db")
_TYPES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("condition", "scheme", "receiver", "not_applicable", "guarantee"), str),
    **dict.fromkeys(("seed", "seeds", "sentences", "steps"), int),
    **dict.fromkeys(
        ("still_improving", "bound_says_nothing", "estimate_out_of_bounds"),
        lambda text: text.lower() == "true",
    ),
}


def format_cell(value: object) -> object:
    """Return a number, or text that no spreadsheet takes for a formula."""
    if isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def build_interval_columns(column: str, interval: tuple[float | None, ...]) -> Row:
    return dict(zip((column, f"{column}_low", f"{column}_high"), interval, strict=True))


@dataclass(frozen=True)
class CsvTable:
    """The key and value columns of a CSV file, with its reading and writing."""

    key: tuple[str, ...]
    values: tuple[str, ...]

    def add_metrics(self, run: RunDirectory) -> CsvTable:
        """Return this table with columns for the modality and the attributes of `run`."""
        added: list[str] = []
        for modality in run.read_record().traits.values():
            names = (*(metric.name for metric in modality.metrics), *modality.attribute_columns)
            added += [name + suffix for name in names for suffix in ("", "_low", "_high")]
            added += modality.columns
        return CsvTable(self.key, tuple(dict.fromkeys((*self.values, *added))))

    def read(self, path: Path, at_least: int = 0) -> list[Row]:
        """Return rows with numbers as numbers, and None where a column does not apply."""
        if not path.exists():
            return []
        try:
            lines = [line for line in read_lines(path) if line.strip(", \n")]
            records = list(csv.DictReader(lines))
            # With no line end, a last cell that is not empty may have lost digits.
            unfinished = not lines[-1].endswith("\n") and [*records[-1].values()][-1] != ""
            if unfinished or len(records) < at_least:
                raise ValueError("rows are missing")
            return [
                {name: _TYPES.get(name, float)(row[name]) for name in self.key}
                | {n: _TYPES.get(n, float)(row[n]) if row.get(n) else None for n in self.values}
                for row in records
            ]
        except LookupError, ValueError, TypeError, csv.Error, InputError:
            raise InputError(
                f"{path} has been cut short or altered; `deepssc resume` restores it"
            ) from None

    def read_verified(self, run: RunDirectory, path: Path) -> list[Row]:
        """Refuse a table that has lost rows, one of which could be the strongest attacker's."""
        return self.add_metrics(run).read(path, run.read_record().rows.get(path.name, 0))

    def store_rows(self, run: RunDirectory, path: Path, rows: list[Row]) -> None:
        """Replace a run's table. The record never counts more rows than the table has."""
        with run.update_record() as record:
            record.rows[path.name] = min(record.rows.get(path.name, 0), len(rows))
        self.write(path, rows, get_swept_values(run.read_scenario()))
        with run.update_record() as record:
            record.rows[path.name] = len(rows)

    def merge_rows(
        self, run: RunDirectory, path: Path, rows: list[Row], order: list[RowGroup]
    ) -> None:
        """Add rows, or adds their columns to the rows with the same key."""
        merged: dict[tuple[object, ...], Row] = {}
        for row in [*self.read(path), *rows]:
            merged.setdefault(tuple(row[name] for name in self.key), {}).update(row)
        rank = {index: number for number, index in enumerate(order)}
        keys = sorted(merged, key=lambda key: rank.get(key[:3], len(rank)))
        self.store_rows(run, path, [merged[key] for key in keys])

    def write(self, path: Path, rows: list[Row], swept: dict[str, Table]) -> None:
        """Write `rows`, with a column for each swept key, whose values `swept` has by condition."""
        text = io.StringIO()
        keys = tuple(next(iter(swept.values())))
        writer = csv.DictWriter(
            text, self.key + self.values + keys, extrasaction="ignore", lineterminator="\n"
        )
        writer.writeheader()
        for row in rows:
            floats = (name for name in self.values if isinstance(row.get(name), float))
            writer.writerow(
                row
                | {name: round(row[name], 6) for name in floats if name != "failure_probability"}
                | {key: format_cell(v) for key, v in swept.get(row["condition"], {}).items()}
            )
        write_atomically(path, text.getvalue().encode())


class TableWriter:
    """Updates a table at once while it is small, and less often as rewriting it gets slow."""

    def __init__(self, table: CsvTable, run: RunDirectory, path: Path) -> None:
        self._table = table
        self._run = run
        self._path = path
        self.order: list[RowGroup] = []
        """Of the rows, so that the table does not show which stage finished first."""
        self._rows: list[Row] = []
        self._due = 0.0
        self._before = {tuple(row[n] for n in table.key): row for row in table.read(path)}

    def has_cell(self, key: Row, column: str) -> bool:
        """Return whether the table had this cell when the run was taken up."""
        return self._before.get(tuple(key[n] for n in self._table.key), {}).get(column) is not None

    def add_rows(self, rows: list[Row]) -> None:
        self._rows += rows
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        started = time.process_time()
        self._table.merge_rows(self._run, self._path, self._rows, self.order)
        self._rows = []
        self._due = time.monotonic() + (time.process_time() - started) / _WRITING_SHARE


RESULTS = CsvTable(
    _KEY,
    (
        *("sentences", "bleu1", "bleu3", "sbleu1", "sbleu3", "read_share", "accuracy", "chance"),
        *("uses_per_word", "symbols_per_word", "duty_cycle", "power_dbm"),
        *("leak_bits", "no_signal_bits", "attacker_bits", "leak_bound_bits", "bound_says_nothing"),
        *("secrecy_outage", "secrecy_capacity_bits", "still_improving"),
        *("similarity", "similarity_floor", "leak_lower_bits", "estimate_out_of_bounds"),
        *(f"{metric}_{end}" for metric in ESTIMATES for end in ("low", "high")),
        *("not_applicable", "guarantee", "failure_probability"),
        *("key_uses_per_word", "key_bits_per_use", "delay_uses", "papr_db", "uninformed_bleu1"),
        "key_disagreement",
    ),
)
SUMMARY = CsvTable(("condition", "scheme", "receiver", "snr_db"), ("seeds", *RESULTS.values))
LEARNING = CsvTable((*_KEY, "steps"), ("sentences", "bleu1", "bleu1_low", "bleu1_high"))
MEASURES = tuple(n for n in RESULTS.values if n not in _TYPES and not n.endswith(("_low", "_high")))
"""The columns that can be plotted."""
