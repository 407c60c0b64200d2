"""The modules that a source imports, and which of them are the user's own."""

import ast
import hashlib
import os
import pathlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.metadata import distributions
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

# A file cannot stand in for these, and they are never frozen.
RESERVED = frozenset({"__main__", "semdyn", *sys.stdlib_module_names})
_INSTALLED = {"site-packages", "dist-packages"}
_IMPORTERS = ("import_module", "__import__")
# Conditions that are false whenever semdyn runs a file, as `ast.unparse` spells them.
_NEVER = (
    "__name__ == '__main__'",
    "'__main__' == __name__",
    "TYPE_CHECKING",
    "typing.TYPE_CHECKING",
)


def is_own(spec: ModuleSpec) -> bool:
    """Whether a top-level module is not installed. One that is installed as editable is own."""
    if spec.name in RESERVED:
        return False
    folders = list(spec.submodule_search_locations or ())
    paths = folders or ([spec.origin] if spec.has_location and spec.origin else [])
    return bool(paths) and not any(is_installed(Path(path).absolute()) for path in paths)


def is_installed(path: Path) -> bool:
    """Whether a path belongs to Python or to an installed package."""
    if _INSTALLED.intersection(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return True
    return path.name in _recorded(path.parent)


@cache
def _recorded(folder: Path) -> set[str]:
    """The entries of a folder that `pip install --target` has put there."""
    installed = (each for each in distributions(path=[str(folder)]) if each.read_text("RECORD"))
    return {file.parts[0] for each in installed for file in each.files or ()}


def checksum(file: str | Path) -> bytes:
    """The SHA-256 of a file, in hexadecimal digits."""
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest().encode()


def imported_own() -> set[str]:
    """The top-level names of the own modules that this process has imported."""
    tops = [(name, module) for name, module in list(sys.modules.items()) if "." not in name]
    specs = ((name, getattr(module, "__dict__", {}).get("__spec__")) for name, module in tops)
    return {name for name, spec in specs if spec and spec.name == name and is_own(spec)}


def find_spec(name: str, path: Sequence[str] | None, besides: type) -> ModuleSpec | None:
    """The spec that Python would import, without the finders of one type."""
    finders = [finder for finder in sys.meta_path if not isinstance(finder, besides)]
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


def imports(tree: ast.AST, package: str) -> Iterator[str]:
    """The absolute names that a source may import, wherever the statement stands.

    A name that is computed ends in `*`, after the package that its fixed beginning names.
    """
    for node in _reached(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (f"{node.module}." if node.module else "")
            names = [base + alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and node.args and _called(node).endswith(_IMPORTERS):
            names = [_name_in(node.args[0])]
        for name in names:
            with suppress(ImportError):  # it reaches beyond the package, and fails when it runs
                yield resolve_name(name, package)


def _reached(tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a tree, but for the blocks that only a script or a type checker enters."""
    nodes = [tree]
    for node in nodes:
        yield node
        if isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER:
            nodes.extend(node.orelse)
        else:
            nodes.extend(ast.iter_child_nodes(node))


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func)


def _name_in(argument: ast.expr) -> str:
    if isinstance(argument, ast.Constant):
        return str(argument.value)
    head = argument.values[0] if isinstance(argument, ast.JoinedStr) else argument
    head = head.left if isinstance(head, ast.BinOp) else head
    package, dot, _ = str(head.value if isinstance(head, ast.Constant) else "").rpartition(".")
    return f"{package}{dot}*"


def search_path(tree: ast.AST, variables: Mapping[str, Any]) -> list[str]:
    """`sys.path` with the folders that a source adds, as far as its global variables tell."""
    path = list(sys.path)
    known = {"os": os, "sys": sys, "pathlib": pathlib, "Path": Path, **variables}
    for node in _reached(tree):
        if isinstance(node, ast.Call) and _called(node) in ("sys.path.insert", "sys.path.append"):
            with suppress(Exception):
                *index, folder = (eval(ast.unparse(argument), known) for argument in node.args)
                path.insert(index[0] if index else len(path), os.fspath(folder))
    return path


def relative_reach(tree: ast.AST) -> int:
    """The most dots with which one of a source's imports begins."""
    levels = (node.level for node in _reached(tree) if isinstance(node, ast.ImportFrom))
    return max(levels, default=0)
