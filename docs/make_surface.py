"""Writes reference/surface.md, the list of all that is public. Run it with `make docs`."""

import argparse
import inspect
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import semdyn
from semdyn.cli.parser import build_parser

PAGE = Path(__file__).parent / "reference" / "surface.md"
SUBPACKAGES = [name for name in dir(semdyn) if name not in semdyn.__all__]
PACKAGES = ["semdyn", *sorted(f"semdyn.{name}" for name in [*SUBPACKAGES, "data.reading"])]
# A new figure's file loads before `semdyn.figures` has finished, so it imports from these.
MODULES = {
    "semdyn.figures.chart": ["Chart", "View"],
    "semdyn.figures.labels": ["NAMES"],
    "semdyn.figures.plot": ["Plot"],
    "semdyn.figures.registry": ["FIGURES"],
    "semdyn.figures.style": ["legend", "panels"],
}
INTRODUCTION = """\
# The public surface

This page lists every name, command and flag that programs may rely on. Later releases may add to
them, and keep all that is here. The same holds for the [keys and variables](keys.md), and for a
sweep's [stored folder](../guide/results.md#a-sweeps-folder). **Everything else is internal**, and
may move or go in any release, whether or not its name begins with `_`.

```python
import semdyn

semdyn.theory.deep_strength(5.0, 1.0, 1e-4)  # a subpackage loads when it is first used
help(semdyn.data.Table)  # says more than this page does
```

`make docs` writes this page from the code."""


def summary(thing: Any) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())


class Omitted:
    """Stands in a signature for a default that has no short literal."""

    def __repr__(self) -> str:
        return "…"


def signature(function: Any) -> str:
    """A function's parameters and defaults, without `self` or annotations."""

    def bare(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        plain = default is parameter.empty or isinstance(default, str | int | float | tuple | None)
        return parameter.replace(
            annotation=parameter.empty, default=default if plain else Omitted()
        )

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([bare(each) for each in parameters if each.name != "self"]))


def members(kind: type) -> Iterator[str]:
    """A class's public methods, and the attributes that are not parameters of its constructor."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("semdyn")]
    names = {name for base in own for name in [*vars(base), *inspect.get_annotations(base)]}
    names -= set(inspect.signature(kind).parameters)
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(kind, name, None)
        is_method = inspect.isroutine(member) and not isinstance(member, cached_property)
        yield f"`.{name}{signature(member) if is_method else ''}`"


def entry(name: str, thing: Any) -> str:
    if isinstance(thing, dict):
        return f"- `{name}`: a dict with the keys {', '.join(f'`{key}`' for key in thing)}."
    if not callable(thing):
        return f"- `{name}`: a {type(thing).__name__}."
    if not inspect.isclass(thing):
        return f"- `{name}{signature(thing)}`: {summary(thing)}"
    if issubclass(thing, Warning):
        return f"- class `{name}`: {summary(thing)}"
    heading, listed = f"- class `{name}{signature(thing)}`", ", ".join(members(thing))
    return f"{heading}: {summary(thing)}" + (f"\n  - {listed}" if listed else "")


def commands() -> Iterator[tuple[str, argparse.ArgumentParser]]:
    def subparsers(*arguments: str) -> Any:
        return build_parser(arguments)._actions[-1].choices

    # Some commands declare their options only when they are named.
    return ((name, subparsers(name)[name]) for name in subparsers())


def argument(action: argparse.Action) -> str:
    choices = action.choices and f"{{{','.join(action.choices)}}}"
    value = str(action.metavar or choices or action.dest.upper())
    value = {0: "", "?": f"[{value}]", "+": f"{value}…"}.get(action.nargs, value)
    return f"{' / '.join(action.option_strings)} {value}".strip()


def parts() -> Iterator[str]:
    yield INTRODUCTION
    for package in map(import_module, PACKAGES):
        yield f"## `{package.__name__}`"
        yield "\n".join(entry(name, getattr(package, name)) for name in sorted(package.__all__))
    yield "## Other import paths"
    yield "These serve for [adding a figure](../reference/drawing.md#adding-a-figure)."
    yield "\n".join(f"- `from {at} import {', '.join(names)}`" for at, names in MODULES.items())
    yield "## Commands"
    yield "`semdyn COMMAND --help` explains each flag, and `semdyn --version` prints the version."
    for name, parser in commands():
        words = [argument(action) for action in parser._actions if action.dest != "help"]
        flags = [f"`{word}`" for word in words if word.startswith("-")]
        yield f"### `{' '.join(['semdyn', name, *(w for w in words if not w.startswith('-'))])}`"
        yield str(parser.description)
        if flags:
            yield ", ".join(flags)


def render() -> str:
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
