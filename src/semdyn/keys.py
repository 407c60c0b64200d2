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
    """Return the fields that were declared with `key`, for a dataclass or an instance of one."""
    return _declared(section if isinstance(section, type) else type(section))


@cache
def _declared(kind: Any) -> Mapping[str, Field[Any]]:
    return {entry.name: entry for entry in fields(kind) if "doc" in entry.metadata}


def given(section: Any) -> dict[str, Any]:
    """Return the keys of an instance whose values differ from the defaults."""
    kind: Any = type(section)
    values, defaults = vars(section), _defaults(kind)
    return {name: values[name] for name, default in defaults if values[name] != default}


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(name, entry.default) for name, entry in _declared(kind).items()]


def rounded(value: float) -> float:
    """Round to the 12 significant digits that enter a point's id, and turn −0 into 0."""
    return float(f"{value:.12g}") + 0.0
