"""TOML tables, and the dotted keys that reach into them."""

from collections.abc import Mapping
from typing import Any

Table = dict[str, Any]


def expand_dotted_keys(changes: Table) -> Table:
    table: Table = {}
    for key, value in changes.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        table = merge_tables(table, value)
    return table


def merge_tables(base: Mapping[str, Any], over: Mapping[str, Any]) -> Table:
    """Merge `over` into `base`: tables key by key, and any other value by replacement."""
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_tables(base[key], value) if both_tables else value
    return merged


def flatten_table(table: Table) -> Table:
    flat: Table = {}
    for key, value in table.items():
        inner = flatten_table(value) if isinstance(value, dict) else None
        flat |= {f"{key}.{name}": v for name, v in inner.items()} if inner else {key: value}
    return flat
