"""Sweep keys, declared on plain dataclasses so that the science needs no validation library.

The pydantic types that validate a sweep, the command-line options and the reference of keys all
follow from these declarations. A key's type is its annotation. `None` means "not given", a `dict`
is a vector whose entries can each be swept, and a tuple is a list that is never an axis.
"""

from collections.abc import Mapping
from dataclasses import Field, field, fields
from functools import cache
from typing import Any


def key(default: Any, doc: str, *, units: str = "1", **bounds: float) -> Any:
    """Declare a key. `bounds` are `gt`, `ge`, `lt` and `le`; they apply to numeric values.

    A default never changes once released: keys at their default are left out of a point's id.
    """
    return field(default=default, metadata={"doc": doc, "units": units, "bounds": bounds})


def declared(section: Any) -> Mapping[str, Field[Any]]:
    """The keys of a dataclass or of one of its instances."""
    return _declared(section if isinstance(section, type) else type(section))


@cache
def _declared(kind: Any) -> Mapping[str, Field[Any]]:
    return {entry.name: entry for entry in fields(kind) if "doc" in entry.metadata}


def given(section: Any) -> dict[str, Any]:
    """The keys of an instance that differ from their defaults."""
    kind: Any = type(section)
    values, defaults = vars(section), _defaults(kind)
    return {name: values[name] for name, default in defaults if values[name] != default}


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(name, entry.default) for name, entry in _declared(kind).items()]


def rounded(value: float) -> float:
    """`value` at the 12 significant digits that a point's id sees, and never −0."""
    return float(f"{value:.12g}") + 0.0
