"""Writes reference/surface.md, the list of all that is public. Run it with `make docs`.

A name is public if its package's `__all__` has it. A member of a class is public if it is a
parameter of the constructor, or if the docstring of the class or of a base lists it under
`Attributes:` or `Methods:`.
"""

import argparse
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import semdyn
from semdyn.cli.parser import build_parser
from semdyn.data import MODELS, Model
from semdyn.data.reading import Options
from semdyn.keys import declared

PAGE = Path(__file__).parent / "reference" / "surface.md"
SUBPACKAGES = [name for name in dir(semdyn) if name not in semdyn.__all__]
PACKAGES = ["semdyn", *sorted(f"semdyn.{name}" for name in [*SUBPACKAGES, "data.reading"])]
GUIDES = {
    "semdyn": "[results](../guide/results.md#in-python)",
    "semdyn.analysis": "[`analyze`](../guide/analyze.md#in-python)",
    "semdyn.data": "[models](models.md)",
    "semdyn.data.reading": "[tables](../guide/tables.md#in-python)",
    "semdyn.estimates": "[estimates](../guide/estimates.md)",
    "semdyn.figures": "[drawing](drawing.md#your-own-figure-in-the-same-style)",
    "semdyn.measures": "[measures](measures.md)",
    "semdyn.studies": "[studies](../guide/estimates.md#studies)",
    "semdyn.theory": "[theory](theory.md)",
}
LITERALS = str | int | float | tuple | None
TABLE_OPTIONS = {f"--{name.replace('_', '-')}" for name in declared(MODELS["table"])}
# Several commands take all of these, so the page lists them once.
JOB_OPTIONS = {
    "--results",
    "--device",
    "--job-minutes",
    "--runs-per-job",
    "--checkpoint-seconds",
    "--memory-gb",
    "--cores",
}
INTRODUCTION = """\
# The public surface

```python
import semdyn

semdyn.theory.deep_strength(5.0, 1.0, 1e-4)  # a subpackage loads when it is first used
help(semdyn.theory.deep_strength)  # its arguments, its result and an example
```

This page lists every name, command and flag that programs may rely on. Later releases keep them,
with the [keys and variables](keys.md) and a sweep's [stored folder](datasets.md#the-folder).
**Everything else is internal**, whether or not its name begins with `_`. `make docs` writes this
page from the code."""


class Omitted:
    """Stands in a signature for a default that has no short literal."""

    def __repr__(self) -> str:
        return "…"


def parameters(function: Any) -> str:
    """Format the parameters of a function or a constructor, without `self` or annotations."""
    if inspect.isclass(function) and issubclass(function, Model | Options):
        return "(**keys)"  # keys.md lists them
    bare = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, LITERALS):
            default = Omitted()
        if parameter.name != "self":
            bare.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(bare))


def documented_members(kind: type) -> list[str]:
    """Return the names under `Attributes:` and `Methods:` in the docstring of one class."""
    doc = inspect.cleandoc(vars(kind).get("__doc__") or "")
    sections = re.findall(r"^(?:Attributes|Methods):\n((?: {4}.*\n?)+)", doc, re.MULTILINE)
    # An entry is `name: text` or `name(arguments): text`, and may name several members.
    heads = re.findall(r"^ {4}(\w[^:\n]*):", "\n".join(sections), re.MULTILINE)
    return [name for head in heads for name in re.findall(r"\w+", re.sub(r"\(.*?\)", "", head))]


def members(kind: type) -> list[str]:
    """Return a class's public members, apart from the parameters of its constructor."""
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("semdyn")]
    names = dict.fromkeys(name for base in bases for name in documented_members(base))
    return [name for name in names if name not in inspect.signature(kind).parameters]


def member_text(kind: type, name: str) -> str:
    member = getattr(kind, name, None)
    if inspect.isfunction(member) or inspect.ismethod(member):
        return f"`.{name}{parameters(member)}`"
    return f"`.{name}`"


def class_entry(name: str, kind: type, public: list[Any]) -> str:
    """Format a class. What it inherits from another public class is listed only there."""
    if issubclass(kind, Warning):
        return f"- class `{name}`"
    base = next((base for base in kind.__mro__[1:] if base in public), None)
    heading, own = f"- class `{name}{parameters(kind)}`", members(kind)
    if base:
        heading += f", a `{base.__name__}`"
        own = [member for member in own if member not in members(base)]
    if own:
        heading += ", with " + ", ".join(member_text(kind, member) for member in own)
    return heading


def entries(package: Any) -> Iterator[str]:
    public = {name: getattr(package, name) for name in sorted(package.__all__)}
    classes = [thing for thing in public.values() if inspect.isclass(thing)]
    for name, thing in public.items():
        if isinstance(thing, dict):
            yield f"- `{name}`: a dict with the keys {', '.join(f'`{key}`' for key in thing)}."
        elif inspect.isclass(thing):
            yield class_entry(name, thing, classes)
        elif not callable(thing):
            yield f"- `{name}`: a {type(thing).__name__}."
        else:
            yield f"- `{name}{parameters(thing)}`"


def commands() -> Iterator[tuple[str, argparse.ArgumentParser]]:
    def subparsers(*arguments: str) -> Any:
        return build_parser(arguments)._actions[-1].choices

    # Some commands declare their options only when they are named.
    return ((name, subparsers(name)[name]) for name in subparsers())


def options_text(parser: argparse.ArgumentParser) -> str:
    """List a command's flags, with one phrase for the job options and one for the table's keys."""
    actions = [each for each in parser._actions if each.option_strings and each.dest != "help"]
    flags = [action.option_strings[0] for action in actions]
    groups = []
    if set(flags) >= JOB_OPTIONS:
        flags = [flag for flag in flags if flag not in JOB_OPTIONS]
        groups.append("the job options")
    if "--item-column" in flags:
        flags = [flag for flag in flags if flag not in TABLE_OPTIONS]
        groups.append("the [table keys](keys.md#data) that apply")
    return ", ".join([*(f"`{flag}`" for flag in flags), *groups])


def command_row(name: str, parser: argparse.ArgumentParser) -> str:
    words = [name]
    for action in parser._actions:
        if not action.option_strings:
            word = str(action.metavar or action.dest.upper())
            words.append(f"{word}…" if action.nargs in ("+", "*") else word)
    return f"| `{' '.join(words)}` | {options_text(parser)} |"


def parts() -> Iterator[str]:
    yield INTRODUCTION
    for package in map(import_module, PACKAGES):
        yield f"## `{package.__name__}`"
        yield f"See {GUIDES[package.__name__]}."
        yield "\n".join(entries(package))
    yield "## Commands"
    yield (
        "`semdyn COMMAND --help` explains each, and `semdyn --version` prints the version. "
        f"The **job options** are {', '.join(f'`{flag}`' for flag in sorted(JOB_OPTIONS))}."
    )
    rows = [command_row(name, parser) for name, parser in commands()]
    yield "\n".join(["| `semdyn` | options |", "|---|---|", *rows])


def render() -> str:
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
