"""Finding a class by its `kind`, built in or the user's own.

A message or a run directory can name a class, but never a file to load.
"""

import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError

from .code_digest import compute_code_digest
from .errors import InputError, RunError, find_nearest
from .scenario.built_in import BUILT_IN_CLASSES
from .scenario.config import PLUGIN
from .wire.specs import PluginSpec


class Plugin:
    """What systems, attacks, defences and loss terms have in common."""

    class Options(BaseModel):
        """Subclass this to declare the keys of the scenario's `options` table."""

        model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    table: ClassVar[str]
    """The scenario table in which its kinds are named."""
    extra: ClassVar[str | None] = None
    """The optional package that it needs."""
    options: Any

    @classmethod
    def read_options(cls, options: dict[str, Any]) -> Any:
        try:
            return cls.Options.model_validate(options)
        except ValidationError as error:
            problem = error.errors()[0]
            declared = cls.Options.model_fields
            name = ".".join(map(str, problem["loc"]))
            cause = problem["msg"]
            if problem["type"] == "extra_forbidden":
                hint = (
                    f"did you mean {find_nearest(name, declared)}?" if declared else "it has none"
                )
                cause = f"no such option; {hint}"
            raise InputError(f"{cls.__name__}, options.{name}: {cause}") from None


_allowed: dict[str, Path] = {}
_loaded: dict[Path, tuple[bytes, ModuleType]] = {}


def register_allowed_files(files: Iterable[Path]) -> None:
    """Let this process load files that its machine's user has named."""
    _allowed.update({file.name: file for file in files})


def is_custom(kind: str) -> bool:
    return bool(PLUGIN.fullmatch(kind))


def _locate_plugin(kind: str) -> tuple[Path, str]:
    file, _, name = kind.rpartition(":")
    if (file := Path(file).name) not in _allowed:
        raise RunError(f"{file} was not named on this machine; start the node with --load {file}")
    return _allowed[file], name


def compute_plugin_digest(kind: str) -> str:
    return compute_code_digest(*_locate_plugin(kind))


def load_custom_class(code: PluginSpec) -> type:
    file, name = _locate_plugin(code.kind)
    if code.digest and code.digest != compute_code_digest(file, name):
        raise RunError(f"{name} in {file} is not the code that the run was given")
    result = getattr(_load_module(file), name, None)
    if not isinstance(result, type):
        raise RunError(f"{file} has no class called {name}")
    return result


def resolve_class[P: Plugin](code: PluginSpec, base: type[P]) -> type[P]:
    """Return the subclass of `base` that `code` names."""
    if is_custom(code.kind):
        if not issubclass(result := load_custom_class(code), base):
            raise RunError(f"{result.__name__} is not a subclass of {base.__name__}")
        return result
    if not (path := BUILT_IN_CLASSES[base.table].get(code.kind)):
        raise RunError(f"no {base.__name__.lower()} is called {code.kind[:80]}")
    return cast("type[P]", pkgutil.resolve_name(f"deepssc.{path}"))


def _load_module(file: Path) -> ModuleType:
    """Execute `file` as a module, again after each edit, since a node serves many runs."""
    source = file.read_bytes()
    if file not in _loaded or _loaded[file][0] != source:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # So that it can import its neighbours.
        module = sys.modules[f"deepssc_plugin_{file.stem}"] = ModuleType(
            f"deepssc_plugin_{file.stem}"
        )
        module.__file__ = str(file)
        with wrap_plugin_errors():
            exec(compile(source, file, "exec"), vars(module))
        _loaded[file] = source, module
    return _loaded[file][1]


@contextmanager
def wrap_plugin_errors(suspects: Iterable[str] = ()) -> Iterator[None]:
    """Make an error in the user's code a RunError, which is not retried, with its file and line.

    An error with none of their lines behind it, as in a backward pass, is put down to `suspects`.
    """
    try:
        yield
    except InputError, RunError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        files = set(map(str, _allowed.values()))
        lines = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
        if lines:
            raise RunError(f"{lines[-1].filename}, line {lines[-1].lineno}: {cause}") from error
        if kinds := [kind for kind in suspects if is_custom(kind)]:
            raise RunError(f"while running {', '.join(kinds)}: {cause}") from error
        raise
