"""Finds the modules that a source imports, and tells the user's own from installed ones."""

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

# These modules are never frozen, and a user's file of the same name cannot shadow them.
RESERVED = frozenset({"__main__", "semdyn", *sys.stdlib_module_names})
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_IMPORT_FUNCTIONS = ("import_module", "__import__")
# Conditions that are false whenever semdyn runs a file, as `ast.unparse` spells them.
_FALSE_CONDITIONS = (
    "__name__ == '__main__'",
    "'__main__' == __name__",
    "TYPE_CHECKING",
    "typing.TYPE_CHECKING",
)


def is_own(spec: ModuleSpec) -> bool:
    """Return whether a top-level module is the user's own: not installed, or only as editable."""
    if spec.name in RESERVED:
        return False
    paths = list(spec.submodule_search_locations or ())
    if not paths and spec.has_location and spec.origin:
        paths = [spec.origin]
    return bool(paths) and not any(is_installed(Path(path).absolute()) for path in paths)


def is_installed(path: Path) -> bool:
    """Return whether a path belongs to Python or to an installed package."""
    if _PACKAGE_FOLDERS.intersection(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    ):
        return True
    return path.name in _installed_names(path.parent)


@cache
def _installed_names(folder: Path) -> set[str]:
    """Return the names in a folder that `pip install --target` has put there."""
    installed = (each for each in distributions(path=[str(folder)]) if each.read_text("RECORD"))
    return {file.parts[0] for each in installed for file in each.files or ()}


def checksum(file: str | Path) -> bytes:
    """Return the SHA-256 of a file, in hexadecimal digits."""
    with Path(file).open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest().encode()


def imported_own_modules() -> set[str]:
    """Return the top-level names of the own modules that this process has imported."""
    tops = [(name, module) for name, module in list(sys.modules.items()) if "." not in name]
    specs = ((name, getattr(module, "__dict__", {}).get("__spec__")) for name, module in tops)
    return {name for name, spec in specs if spec and spec.name == name and is_own(spec)}


def find_spec(name: str, path: Sequence[str] | None, ignoring: type) -> ModuleSpec | None:
    """Return the spec that Python would import if the finders of one type were absent."""
    finders = [finder for finder in sys.meta_path if not isinstance(finder, ignoring)]
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


def imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield the absolute names that a source may import, also inside functions.

    For a name that is computed, as in `import_module(f"kinds.{kind}")`, this yields `kinds.*`.
    """
    for node in _reachable_nodes(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (f"{node.module}." if node.module else "")
            names = [base + alias.name for alias in node.names]
        elif (
            isinstance(node, ast.Call)
            and node.args
            and _function_name(node).endswith(_IMPORT_FUNCTIONS)
        ):
            names = [_imported_name(node.args[0])]
        for name in names:
            with suppress(ImportError):  # it reaches beyond the package, and fails when it runs
                yield resolve_name(name, package)


def _reachable_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield a tree's nodes, skipping the blocks that only a script or a type checker enters."""
    nodes = [tree]
    for node in nodes:
        yield node
        if isinstance(node, ast.If) and ast.unparse(node.test) in _FALSE_CONDITIONS:
            nodes.extend(node.orelse)
        else:
            nodes.extend(ast.iter_child_nodes(node))


def _function_name(call: ast.Call) -> str:
    return ast.unparse(call.func)


def _imported_name(argument: ast.expr) -> str:
    """Return the module that an `import_module` call names, with `*` for a computed part."""
    if isinstance(argument, ast.Constant):
        return str(argument.value)
    head = argument
    if isinstance(head, ast.JoinedStr):  # f"kinds.{kind}"
        head = head.values[0]
    if isinstance(head, ast.BinOp):  # "kinds." + kind
        head = head.left
    if not isinstance(head, ast.Constant):
        return "*"
    package, dot, _ = str(head.value).rpartition(".")
    return f"{package}{dot}*"


def search_path(tree: ast.AST, variables: Mapping[str, Any]) -> list[str]:
    """Return `sys.path` with the folders that a source adds to it, also inside functions.

    A folder is found only if its expression can be evaluated from the module's global `variables`.
    """
    path = list(sys.path)
    known = {"os": os, "sys": sys, "pathlib": pathlib, "Path": Path, **variables}
    for node in _reachable_nodes(tree):
        if isinstance(node, ast.Call) and _function_name(node) in (
            "sys.path.insert",
            "sys.path.append",
        ):
            with suppress(Exception):
                *index, folder = (eval(ast.unparse(argument), known) for argument in node.args)
                path.insert(index[0] if index else len(path), os.fspath(folder))
    return path


def relative_import_depth(tree: ast.AST) -> int:
    """Return how many levels a source's relative imports reach up, or 0 if it has none."""
    levels = (node.level for node in _reachable_nodes(tree) if isinstance(node, ast.ImportFrom))
    return max(levels, default=0)
