"""Turning a scenario's validation errors into messages that name the key and the fix."""

import re
from collections.abc import Iterator
from types import UnionType
from typing import get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ..errors import find_nearest
from .config import Section
from .schema import Scenario


def iter_declared_keys(
    section: type[Section] = Scenario, prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Yield each dotted key, with NAME where the user chooses a table's name."""
    for name, field in section.model_fields.items():
        kind = field.annotation
        path = prefix + name
        if get_origin(kind) is dict and get_origin(get_args(kind)[1]) is None:
            kind = get_args(kind)[1]
            path = f"{path}.NAME"
        if get_origin(kind) is UnionType:
            kind = get_args(kind)[0]
        if isinstance(kind, type) and issubclass(kind, Section):
            yield from iter_declared_keys(kind, f"{path}.")
        else:
            yield prefix + name, field


def find_nearest_key(key: str) -> str:
    parts = key.split(".")
    name = parts[1] if len(parts) > 2 else "eve"
    valid = [known.replace("NAME", name) for known, _ in iter_declared_keys()] + ["extends"]
    misplaced = [known for known in valid if known.split(".")[-1] == parts[-1].lower()]
    return find_nearest(key, misplaced or valid)


def describe_validation_error(error: ValidationError) -> str:
    lines = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"] if isinstance(part, str))
        value = problem["input"]
        kind = problem["type"]
        if kind == "extra_forbidden":
            while isinstance(value, dict) and value:
                inner, value = next(iter(value.items()))
                key += f".{inner}"
            lines.append(f"{key} is not a key; did you mean {find_nearest_key(key)}?")
        elif kind == "missing":
            lines.append(f"{key} must be given")
        elif kind == "literal_error":
            choices = re.findall("'(.*?)'", problem["ctx"]["expected"])
            lines.append(
                f"{key} cannot be {value!r}; did you mean {find_nearest(str(value), choices)!r}? "
                f"The choices are {', '.join(choices)}"
            )
        elif kind == "value_error":
            # A table's own check starts its message with the key at fault.
            joint = "" if not key else "." if isinstance(value, dict) else ": "
            lines.append(f"{key}{joint}{problem['ctx']['error']}")
        elif kind in ("model_type", "dict_type"):
            lines.append(f"{key} is a table; did you mean {find_nearest_key(key + '.')}?")
        elif key.endswith(".[key]"):
            lines.append(f"{key[:-6]}: a name is lower-case letters, digits and hyphens")
        else:
            lines.append(f"{key} cannot be {value!r}: {problem['msg'].replace('Input', 'it')}")
    return "\n".join(dict.fromkeys(lines))
