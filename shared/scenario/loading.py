"""Reading a scenario from TOML files and `--set` options."""

import io
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from ..errors import InputError, find_nearest
from .built_in import IMAGE, IMAGE_ATTACKS, TEXT, get_built_in_tables
from .config import NAMED_IMAGE_SOURCES, NAMED_SOURCES, PLUGIN, SOURCE_KEYS, EveConfig
from .error_messages import describe_validation_error
from .schema import Scenario
from .tables import Table, expand_dotted_keys, merge_tables

MAX_FILE_BYTES = 1 << 20
_TOKENIZER_SUFFIXES = (".json", ".model", ".txt")
_PATH_KEYS = (*SOURCE_KEYS, "weights", "vocabulary", "labels")


def list_shipped_scenarios() -> dict[str, Path]:
    directory = Path(str(files("deepssc.configs")))
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def load_scenario(source: str | Path = "quickstart", changes: Table | None = None) -> Scenario:
    """Load a shipped scenario or a TOML file, and apply `changes`, which has dotted keys."""
    table = read_table(_find_scenario(str(source), Path()))
    return validate_table(
        merge_tables(table, _resolve_paths(expand_dotted_keys(changes or {}), Path()))
    )


def apply_changes(scenario: Scenario, changes: Table) -> Scenario:
    return validate_table(
        merge_tables(dump_table(scenario), _resolve_paths(expand_dotted_keys(changes), Path()))
    )


def dump_table(scenario: Scenario) -> Table:
    return scenario.model_dump(exclude_none=True)


def dump_toml(scenario: Scenario) -> str:
    return tomli_w.dumps(dump_table(scenario))


def parse_settings(settings: Sequence[str]) -> Table:
    """Parse `KEY=VALUE` texts into dotted keys and values. A value that is not TOML is a string."""
    changes = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        try:
            changes[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            changes[key.strip()] = text.strip()
    return changes


def validate_table(table: Table) -> Scenario:
    # A user's defence keeps its name when a later release gives that name to a system.
    taken = table["defences"] if isinstance(table.get("defences"), dict) else {}
    modality = str(table.get("modality", TEXT)).lower()
    built_in = get_built_in_tables(modality)
    systems = {name: keys for name, keys in built_in["systems"].items() if name not in taken}
    table = merge_tables(built_in | {"systems": systems}, {"eves": {"eve": {}}} | table)
    if isinstance(eves := table["eves"], dict):
        defaults = {name: {"attacks": _list_default_attacks(modality, table)} for name in eves}
        table["eves"] = merge_tables(defaults, eves)
    try:
        return Scenario.model_validate(table)
    except ValidationError as error:
        raise InputError(describe_validation_error(error)) from None


def _list_default_attacks(modality: str, table: Table) -> list[str]:
    if modality == IMAGE:
        return list(IMAGE_ATTACKS)
    is_labelled = isinstance(corpus := table.get("corpus"), dict) and corpus.get("attributes")
    return [*EveConfig().attacks, *(["classifier"] if is_labelled else [])]


def read_toml(path: Path) -> Table:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of 1 MiB")
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def read_table(path: Path, children: tuple[Path, ...] = ()) -> Table:
    """Return a scenario file laid over those that it extends."""
    if path.resolve() in children:
        raise InputError(f"extends: {path} extends itself")
    table: Table = _resolve_paths(read_toml(path), path.parent)
    parent = table.pop("extends", None)
    if parent is None:
        return table
    base = read_table(_find_scenario(str(parent), path.parent), (*children, path.resolve()))
    return merge_tables(base | {"description": ""}, table)


def _find_scenario(source: str, directory: Path) -> Path:
    names = list_shipped_scenarios()
    if source.lower() in names:
        return names[source.lower()]
    path = directory / Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"no scenario or file {source}; did you mean {find_nearest(source, names)!r}?"
        )
    return path


def _get_last_key(outer: str, dotted: str) -> str:
    """Return the last part of the key `dotted`, or the name of a table whose keys are free."""
    parts = (outer, *dotted.split("."))
    return next((part for part in parts if part in ("options", "prefixes")), parts[-1])


def _resolve_paths(value: Any, directory: Path, key: str = "") -> Any:
    """Make paths absolute, so that they mean the same from any directory."""
    if isinstance(value, dict):
        return {
            name: _resolve_paths(v, directory, _get_last_key(key, name))
            for name, v in value.items()
        }
    if isinstance(value, list):
        return [_resolve_paths(item, directory, key) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if key in SOURCE_KEYS and value.lower() in (*NAMED_SOURCES, *NAMED_IMAGE_SOURCES):
        return value.lower()
    if key == "tokenizer" and (value.endswith(_TOKENIZER_SUFFIXES) or (directory / value).exists()):
        return str((directory / Path(value).expanduser()).absolute())
    own_class = key in ("kind", "fading", "modality") and PLUGIN.fullmatch(value[:4096])
    if key in _PATH_KEYS or own_class or (key == "options" and value.startswith(("./", "../"))):
        return str((directory / Path(value).expanduser()).absolute())
    return value
