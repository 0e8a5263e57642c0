"""Turning a class from a notebook's cell into a file that the nodes can load."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from ..shared.errors import InputError
from ..shared.runs.storage import write_atomically

PLUGIN_DIRECTORY = Path("notebook_plugins")
_HEADER = "# Written by deepssc from a notebook's cells, and replaced when they change.\n"


def convert_classes(value: Any) -> Any:
    """Return `value` with each class in it replaced by its `FILE.py:CLASS`."""
    if isinstance(value, dict):
        return {key: convert_classes(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(convert_classes, value))
    return f"{locate_class(value)}:{value.__name__}" if isinstance(value, type) else value


def locate_class(kind: type) -> Path:
    """Return the file that defines `kind`, writing one if the class was defined interactively."""
    if kind.__qualname__ != kind.__name__:
        raise InputError(
            f"{kind.__qualname__} must be defined at the top level of its cell or file"
        )
    if kind.__module__ != "__main__":
        return Path(inspect.getfile(kind))
    statements: dict[str, str] = {}
    _collect_definition(
        kind.__name__, vars(sys.modules["__main__"]) | {kind.__name__: kind}, statements
    )
    path = (PLUGIN_DIRECTORY / f"{kind.__name__}.py").absolute()
    if path.exists() and not path.read_text("utf-8").startswith(_HEADER):
        raise InputError(f"{path} was not written by deepssc, so it is not replaced; move it")
    write_atomically(path, (_HEADER + "\n\n".join(statements.values()) + "\n").encode())
    return path


def _collect_definition(name: str, namespace: dict[str, Any], statements: dict[str, str]) -> None:
    """Add the statement that binds the global `name`, after those that it depends on."""
    if name in statements or name not in namespace:
        return
    value = namespace[name]
    is_definition = inspect.isclass(value) or inspect.isroutine(value)
    if isinstance(value, ModuleType):
        statements[name] = f"import {value.__name__} as {name}"
    elif is_definition and value.__module__ != "__main__":
        statements[name] = _format_import(name, value)
    elif is_definition:
        statements[name] = ""  # Ends a recursion.
        source = _find_source(value)
        for used_name in sorted(_list_global_names(symtable.symtable(source, name, "exec"))):
            _collect_definition(used_name, namespace, statements)
        del statements[name]
        statements[name] = source + (
            f"\n{name} = {value.__name__}" if name != value.__name__ else ""
        )
    else:
        with suppress(ValueError, SyntaxError):
            if ast.literal_eval(repr(value)) == value:
                statements[name] = f"{name} = {value!r}"
                return
        raise InputError(
            f"the class uses the variable {name}, a {type(value).__name__}, which cannot "
            "be written as source code; create it inside the class or in a function"
        )


def _format_import(name: str, value: Any) -> str:
    """Return the import of `value` from the module with the shortest name that exports it."""
    modules = (
        module_name
        for module_name, module in sys.modules.copy().items()
        if module_name != "__main__"
        and getattr(module, "__dict__", {}).get(value.__name__) is value
    )
    module_name = min(
        modules,
        key=lambda module: (module != value.__module__, len(module)),
        default=value.__module__,
    )
    return f"from {module_name} import {value.__name__} as {name}"


def _list_global_names(table: symtable.SymbolTable) -> set[str]:
    names = {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return names.union(*map(_list_global_names, table.get_children()))


def _find_source(value: Any) -> str:
    """Return the statement that defined a class or function, from the latest cell that has it."""
    for cell in _iter_cells(value):
        with suppress(SyntaxError):
            for node in reversed(ast.parse(cell).body):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                    return ast.unparse(node)
    raise InputError(f"the source code of {value.__name__} is not available; put it in a file")


def _iter_cells(value: Any) -> Iterator[str]:
    for member in vars(value).values() if inspect.isclass(value) else [value]:
        if (
            inspect.isfunction(member)
            and (function := inspect.unwrap(member)).__module__ == "__main__"
        ):
            with suppress(OSError):
                yield "".join(inspect.findsource(function)[0])
    main = sys.modules["__main__"]
    yield from reversed(getattr(main, "In", []))  # IPython's history.
    yield "".join(linecache.getlines(getattr(main, "__file__", "")))
