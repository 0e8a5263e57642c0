"""Private attributes: from the cells of a user's table to class indices."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ...shared.arrays import Array
from ...shared.errors import InputError

MAX_CLASSES = 1000
_MISSING = ("", "n/a", "#n/a", "nan", "null")


def normalise_label(cell: object) -> str | None:
    """Return the class that a cell names, however a spreadsheet wrote it; None if blank."""
    text = " ".join(
        unicodedata.normalize("NFC", "" if cell is None else str(cell)).casefold().split()
    )
    if text in _MISSING:
        return None
    with suppress(ValueError, OverflowError):
        if (
            number := float(text.replace(",0", ".0") if text.endswith((",0", ",00")) else text)
        ) == int(number) and abs(number) < 2**53:
            return str(int(number))
    return text


def index_classes(
    key: str,
    names: Sequence[str],
    training: Sequence[Sequence[str | None]],
    test: Sequence[Sequence[str | None]],
) -> dict[str, list[str]]:
    """Return each attribute's classes in `training`, whose rows are in the order of `names`."""
    classes = {}
    for index, name in enumerate(names):
        classes[name] = sorted({label for row in training if (label := row[index]) is not None})
        if not 2 <= len(classes[name]) <= MAX_CLASSES:
            raise InputError(
                f"{key}: {name} has {len(classes[name]):,} classes in the training data, and needs "
                "2 to "
                f"{MAX_CLASSES:,}"
            )
        if len({row[index] for row in test} & set(classes[name])) < 2:
            raise InputError(
                f"{key}: the {len(test)} test samples have fewer than two classes of {name}; hold "
                "out more, or give a test_source"
            )
    return classes


def encode_labels(rows: Sequence[Sequence[str | None]], classes: dict[str, list[str]]) -> Array:
    """Return [rows, attributes] int64, with -1 for a label that is blank or not in `classes`."""
    indices = [{label: index for index, label in enumerate(labels)} for labels in classes.values()]
    encoded = [
        [known.get(label or "", -1) for known, label in zip(indices, row, strict=True)]
        for row in rows
    ]
    return np.array(encoded, np.int64).reshape(len(rows), len(classes))
