"""A hash of the source code behind one of a user's classes.

It ignores comments, layout and the file's other classes, so that editing an attacker does not
invalidate the training of a system in the same file.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from .errors import InputError, find_nearest


def compute_code_digest(file: Path, name: str) -> str:
    """Hash the class `name`, what it uses in `file`, and the local modules that it imports."""
    statements = _list_used_statements(file, name)
    texts = [ast.unparse(statement) for statement in statements]
    seen = {file}
    pending = [(file, statement) for statement in statements]
    while pending:
        for module in _iter_local_imports(*pending.pop(), file.parent):
            if module not in seen:
                seen.add(module)
                texts.append(ast.unparse(tree := _parse_file(module)))
                pending += [(module, statement) for statement in tree.body]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


def _parse_file(file: Path) -> ast.Module:
    try:
        return _parse_source(file.read_bytes())
    except (SyntaxError, ValueError) as error:
        where = f", line {error.lineno}," if isinstance(error, SyntaxError) else ""
        raise InputError(f"{file}{where} is not valid Python: {error.args[0]}") from None


@lru_cache(64)
def _parse_source(source: bytes) -> ast.Module:
    return ast.parse(source)


def _list_bound_names(statement: ast.stmt) -> set[str]:
    """Return the names that a top-level statement defines, if that is all it does."""
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(name.asname or name.name).partition(".")[0] for name in statement.names} - {"*"}
    if isinstance(statement, ast.Assign) and all(type(t) is ast.Name for t in statement.targets):
        return {ast.unparse(target) for target in statement.targets}
    return set()


def _list_used_statements(file: Path, name: str) -> list[ast.stmt]:
    tree = _parse_file(file)
    classes = [node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    if name not in classes:
        hint = f"; did you mean {find_nearest(name, classes)}?" if classes else ""
        raise InputError(f"{file} defines no class {name}{hint}")
    body = tree.body[1:] if ast.get_docstring(tree) else tree.body
    names: set[str] = {name}
    while True:
        used = [
            statement
            for statement in body
            if not _list_bound_names(statement) or _list_bound_names(statement) & names
        ]
        result = {
            n.id for statement in used for n in ast.walk(statement) if isinstance(n, ast.Name)
        }
        if result <= names:
            return used
        names |= result


def _iter_local_imports(file: Path, statement: ast.stmt, root: Path) -> Iterator[Path]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            directory = root
            modules = [name.name for name in node.names]
        elif isinstance(node, ast.ImportFrom):
            directory = file.parents[node.level - 1] if node.level else root
            base = node.module or ""
            modules = [base, *(f"{base}.{name.name}" for name in node.names)]
        else:
            continue
        for module in modules:
            path = directory.joinpath(*module.split("."))
            yield from filter(Path.is_file, (Path(f"{path}.py"), path / "__init__.py"))
