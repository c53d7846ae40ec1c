"""A hash of a module's source and of every module of its package that it imports, transitively."""

import ast
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

type ModuleName = tuple[str, ...]  # the parts of a dotted name

_TOP_LEVEL_DEFINITION = re.compile(rb"\n(?:def |class |@)")
# The fields through which an `ast` node holds statements. An expression holds none.
_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


@cache
def compute_fingerprint(source: Path, package: Path) -> str:
    """Hash `source` and its dependencies inside the top-level directory `package`."""
    digests: dict[Path, bytes] = {}
    pending = {source}
    while pending:
        path = pending.pop()
        digests[path], dependencies = _read_module(path, package)
        pending |= dependencies.difference(digests)
    ordered = (digests[path] for path in sorted(digests, key=str))
    return hashlib.sha256(b"".join(ordered)).hexdigest()[:16]


@cache
def _read_module(source: Path, package: Path) -> tuple[bytes, set[Path]]:
    """Return a file's digest, and the files of `package` that it imports directly."""
    content = source.read_bytes()
    parent = source.parts[len(package.parts) - 1 : -1]
    names = _iter_imported_names(_parse_through_last_import(content), parent)
    dependencies = {path for name in names for path in _find_module_files(name, package)}
    return hashlib.sha256(content).digest(), dependencies


def _parse_through_last_import(content: bytes) -> ast.Module:
    """Skip the definitions after the last import, since parsing them would slow every start."""
    definition = _TOP_LEVEL_DEFINITION.search(content, content.rfind(b"import") + 1)
    try:
        return ast.parse(content[: definition.start()] if definition else content)
    except SyntaxError:  # the cut was inside a string, or after a decorator
        return ast.parse(content)


def _iter_imported_names(node: ast.AST, parent: ModuleName) -> Iterator[ModuleName]:
    """Yield each absolute name imported at any depth of `node`, which is in package `parent`."""
    match node:
        case ast.Import(names=aliases):
            yield from (tuple(alias.name.split(".")) for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            base = parent[: len(parent) + 1 - level] if level else ()
            base += tuple(module.split(".")) if module else ()
            yield from ((*base, alias.name) for alias in aliases)
        case _:
            for field in _BLOCK_FIELDS:
                for child in getattr(node, field, ()):
                    yield from _iter_imported_names(child, parent)


@cache
def _find_module_files(name: ModuleName, package: Path) -> tuple[Path, ...]:
    """Return the files that importing `name` executes, including each parent's `__init__.py`."""
    if name[:1] != (package.name,):
        return ()
    parent_files = _find_module_files(name[:-1], package)
    stem = "/".join((str(package.parent), *name))
    candidates = Path(f"{stem}.py"), Path(f"{stem}/__init__.py")
    return *filter(Path.is_file, candidates), *parent_files
