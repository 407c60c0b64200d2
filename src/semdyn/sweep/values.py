"""Reads what a sweep gives for one key: a value, an axis, or a vector of either."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass
from functools import cache
from operator import ge, gt, le, lt
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from pydantic import TypeAdapter, ValidationError

from semdyn.arrays import Array
from semdyn.data.sizes import rounded
from semdyn.errors import suggest

MAX_AXIS = 200_000
_BOUNDS = {"gt": (gt, ">"), "ge": (ge, "≥"), "lt": (lt, "<"), "le": (le, "≤")}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_RANGES, _DRAWS = ("linspace", "geomspace"), ("uniform", "loguniform")
_INFINITE = ("inf", ".inf", "+.inf", "infinity")


class Axis(tuple[Any, ...]):
    """The values of a key that is swept."""


class Draw(Axis):
    """A key to be drawn along `sample`: its distribution, the two ends, and whether it is whole."""

    def at(self, shares: Array) -> Axis:
        """The values at some quantiles."""
        kind, low, high, whole = self
        top = high + whole  # so that the last whole number is as likely as the others
        values = low + (top - low) * shares if kind == "uniform" else low * (top / low) ** shares
        return Axis(min(math.floor(x), high) if whole else rounded(x) for x in values.tolist())


def plain(value: Any) -> Any:
    """What was read, as a sweep file would give it."""
    if isinstance(value, Draw):
        return {value[0]: value[1:3]}
    return {name: plain(v) for name, v in value.items()} if isinstance(value, Mapping) else value


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@dataclass(frozen=True)
class Reader:
    """Files are read as text, and each key's own type decides what the text means.

    So `1e-3` is a number, and a column called `TRUE` or `001` keeps its name. Methods raise
    `ValueError` with a message for the user.
    """

    annotation: Any
    bounds: Mapping[str, float]

    @classmethod
    def of(cls, entry: Field[Any]) -> "Reader":
        """The reader of a declared key."""
        return cls(entry.type, entry.metadata["bounds"])

    @property
    def kinds(self) -> list[Any]:
        """The types that a value may have, in the order in which they are tried."""
        union = get_origin(self.annotation) in (Union, UnionType)
        kinds = get_args(self.annotation) if union else (self.annotation,)
        return [kind for kind in kinds if kind is not NoneType]

    def read(self, raw: Any) -> Any:
        """A value, an `Axis`, or for a vector key a dict of those."""
        raw = raw.tolist() if isinstance(raw, np.ndarray | np.generic) else raw
        origins = {get_origin(kind): kind for kind in self.kinds}
        if tuple in origins:
            entries = raw if isinstance(raw, list | tuple) else [raw]
            return tuple(Reader(get_args(origins[tuple])[0], self.bounds).one(e) for e in entries)
        if dict in origins and isinstance(raw, Mapping) and not {*_RANGES, *_DRAWS} & {*raw}:
            if not raw:
                raise ValueError("is empty. Give entries such as {1: 0.5}.")
            index, entry = Reader(int, {"ge": 0}), Reader(float, self.bounds)
            return {index.one(name): entry.read(value) for name, value in raw.items()}
        if isinstance(raw, Mapping) and len(raw) == 1 and {*raw} <= {*_DRAWS}:
            return self._draw(*next(iter(raw.items())))
        if isinstance(raw, Mapping):
            return self._axis(self._spaced(raw))
        if isinstance(raw, list | tuple | range):
            return self._axis(raw)
        return self.one(raw)

    def one(self, raw: Any) -> Any:
        """A single value. Floats are rounded to 12 significant digits."""
        raw = raw.item() if isinstance(raw, np.generic) else raw
        if raw is None or raw == "":
            raise ValueError("has no value. Give one, or remove the key.")
        for kind in self.kinds:
            if (value := _convert(kind, raw)) is not None:
                return self._bounded(value)
        words = [word for k in self.kinds if get_origin(k) is Literal for word in get_args(k)]
        if len(words) > 1:
            raise ValueError(f"{raw!r} is not known. {suggest(str(raw), words)}")
        wanted = [_NOUNS[kind] for kind in self.kinds if kind in _NOUNS] + words
        mend = "Use " + (" or ".join(wanted) or "a mapping such as {1: 0.5}")
        if isinstance(raw, str) and "," in raw:
            mend += "; write decimals with a point, and a list in [brackets]"
        raise ValueError(f"cannot read {raw!r}. {mend}.")

    def _bounded(self, value: Any) -> Any:
        if isinstance(value, int | float):
            for name, bound in self.bounds.items():
                holds, sign = _BOUNDS[name]
                if not holds(value, bound):
                    raise ValueError(f"{value:g} is out of range. Use a value {sign} {bound:g}.")
        return value

    def _axis(self, raw: Any) -> Axis:
        if not 0 < len(raw) <= MAX_AXIS:
            raise ValueError(f"the axis has {len(raw):,} values. Give 1 to {MAX_AXIS:,}.")
        values = Axis(self.one(entry) for entry in raw)
        if "auto" in values:
            raise ValueError("auto cannot be part of a list. Give numbers, or auto alone.")
        return values

    def _draw(self, kind: str, ends: Any) -> Draw:
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise ValueError(f"{kind} takes [low, high]. `sample` says how many to draw.")
        low, high = (self.one(end) for end in ends)
        if any(isinstance(end, str | bool) for end in (low, high)) or not low < high:
            raise ValueError(f"{kind} takes two numbers, the lower first.")
        if kind == "loguniform" and low <= 0:
            raise ValueError("loguniform needs ends above 0. Use uniform.")
        return Draw((kind, low, high, self.whole))

    @property
    def whole(self) -> bool:
        """Whether its numbers must be whole."""
        return int in self.kinds and float not in self.kinds

    def _spaced(self, raw: Mapping[str, Any]) -> list[Any]:
        (name, ends), *others = raw.items() or [("", None)]
        if others or name not in _RANGES:
            raise ValueError(
                "a range is {linspace: [first, last, count]} or {geomspace: [first, last, count]}, "
                "and a draw is {uniform: [low, high]} or {loguniform: [low, high]}."
            )
        if not isinstance(ends, list | tuple) or len(ends) != 3:
            raise ValueError(f"{name} takes [first, last, count].")
        first, last = (Reader(float, {}).one(end) for end in ends[:2])
        count = Reader(int, {}).one(ends[2])
        if not 0 < count <= MAX_AXIS:
            raise ValueError(f"the axis has {count:,} values. Use a count from 1 to {MAX_AXIS:,}.")
        if name == "geomspace" and np.sign(first) * np.sign(last) <= 0:
            raise ValueError("geomspace cannot start at, end at or cross 0. Use linspace.")
        values = getattr(np, name)(first, last, count)
        if name == "linspace":  # a value that should be 0 comes out as a rounding of the ends
            values[np.abs(values) < 1e-14 * max(abs(first), abs(last)) * (first * last < 0)] = 0
        return [round(value) if self.whole else value for value in values.tolist()]


def _convert(kind: Any, raw: Any) -> Any:
    """`raw` as one type, or None."""
    if isinstance(raw, Mapping | list | tuple) or (isinstance(raw, bool) and kind is not bool):
        return None
    if get_origin(kind) is Literal:
        word = "inf" if str(raw).lower() in _INFINITE else raw
        return word if word in get_args(kind) else None
    if kind is str:
        return str(raw)
    try:
        if kind is int and isinstance(raw, str) and "e" in raw.lower():
            raw = _adapter(float).validate_python(raw)
        value = _adapter(kind).validate_python(raw)
    except ValidationError:
        return None
    if kind is float:
        return rounded(value) if math.isfinite(value) else None
    return None if kind is int and abs(value) >= 2**63 else value
