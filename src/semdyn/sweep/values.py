"""Reads what a sweep gives for one key: a value, an axis, or a vector of either."""

import json
import math
import re
import reprlib
import unicodedata
from collections.abc import Mapping, Sized
from dataclasses import Field, dataclass, field
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, FiniteFloat, TypeAdapter, ValidationError

from semdyn.arrays import Array
from semdyn.data.reading.options import SideFile, SideKeys
from semdyn.errors import InputError, suggest
from semdyn.keys import declared, rounded

MAX_AXIS = 200_000
_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_RANGES, _DRAWS = ("linspace", "geomspace"), ("uniform", "loguniform")
_NO_RANGE = (
    "a range is {linspace: [first, last, count]} or {geomspace: [first, last, count]}, "
    "and a draw is {uniform: [low, high]} or {loguniform: [low, high]}."
)
# The keys that users try to give by layer, each with what to do instead.
_BY_LAYER = {
    **dict.fromkeys(("learning_rate", "relative_rate"), "Scale it with rate_factor: {1: 0.1}."),
    **dict.fromkeys(("init", "eps0", "init_std"), "Write a start, init: file.py:name."),
    **dict.fromkeys(("activation", "bias"), "Write a module, module: file.py:Name."),
    **dict.fromkeys(
        ("lesion_units", "lesion_weights", "weight_noise"),
        "To damage several, give each lesion_layer a phase with t_max: 0.",
    ),
    **dict.fromkeys(("weight_decay", "momentum", "optimizer"), "Give one, or a list to sweep."),
}
_YAML_WORDS = {"true": True, "false": False, "null": None, "~": None}
# Numbers in a row, or a range as other programs write it.
_SEVERAL = re.compile(r"\d(\s+|[-–:;]|\.\.+)\d|^range\(")


class Axis(tuple[Any, ...]):
    """The values of a key that is swept."""


class Draw(Axis):
    """A key whose values are drawn along `sample`, as (distribution, low, high, whole)."""

    def at(self, shares: Array) -> Axis:
        """Return the values at some quantiles."""
        kind, low, high, whole = self
        top = high + 1 if whole else high  # the last whole number is as likely as the others
        values = low + (top - low) * shares if kind == "uniform" else low * (top / low) ** shares
        return Axis(min(math.floor(x), high) if whole else rounded(x) for x in values.tolist())


class Structured(str):
    """A list, a mapping or null that is one value of a user's parameter.

    It is the text that spells the value, so that it can label an axis.
    """

    value: Any


def _label_of(value: Any) -> Any:
    """Return a value of a user's parameter as a scalar, which is `Structured` if need be."""
    if not isinstance(value, list | dict | None):
        return value
    label = Structured(json.dumps(value, ensure_ascii=False).replace('"', ""))
    label.value = value
    return label


def plain(value: Any) -> Any:
    """Return a value that has been read in the form in which a sweep file would give it."""
    if isinstance(value, Draw):
        return {value[0]: value[1:3]}
    if isinstance(value, SideFile):
        return value.entries
    if isinstance(value, Structured):
        return value.value
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return {name: plain(v) for name, v in value.items()} if isinstance(value, Mapping) else value


def _parse_number(raw: Any) -> Any:
    """Parse text as a number. Pydantic alone would refuse 1e4 as whole, and take 0-3 for −3."""
    if not isinstance(raw, str):
        return raw
    return int(raw) if raw.lstrip("+-").isdigit() else float(raw)


def _are_shares(raw: Any) -> bool:
    """Return whether a key that takes names or a share is given a share, or an axis of them."""
    if isinstance(raw, Mapping):
        return True
    entries = raw if isinstance(raw, list | tuple) else [raw]
    try:
        return bool(entries) and all(float(entry) < 1 for entry in entries)  # positions start at 1
    except (TypeError, ValueError):
        return False


def _spell_infinity(raw: Any) -> Any:
    return "inf" if str(raw).lower() in ("inf", ".inf", "+.inf", "infinity") else raw


@cache
def _validator(kinds: tuple[Any, ...], **bounds: Any) -> TypeAdapter[Any]:
    """Return a validator that takes the first of `kinds` that a value fits, within `bounds`."""
    int64: dict[str, Any] = {"gt": -(2**63), "lt": 2**63}
    types: dict[Any, Any] = {
        int: Annotated[int, pydantic.Field(**int64 | bounds), BeforeValidator(_parse_number)],
        float: Annotated[FiniteFloat, AfterValidator(rounded), pydantic.Field(**bounds)],
        str: Annotated[str, BeforeValidator(str)],
    }
    members = tuple(
        types.get(kind, Annotated[kind, BeforeValidator(_spell_infinity)]) for kind in kinds
    )
    in_order = pydantic.Field(union_mode="left_to_right") if len(members) > 1 else None
    union: Any = Annotated[Union[members], in_order]  # noqa: UP007
    return TypeAdapter(union)


@dataclass(frozen=True)
class Reader:
    """The validator of one key, in every form that a sweep may give it.

    Files are read as text, and the key's own type decides what the text means. So `1e-3` is a
    number, and a column called `TRUE` or `001` keeps its name. Methods raise `ValueError` with a
    message for the user.
    """

    annotation: Any
    bounds: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Field[Any]) -> Self:
        """Return the reader of a declared key."""
        return cls(entry.type, entry.metadata["bounds"])

    @cached_property
    def kinds(self) -> tuple[Any, ...]:
        """The types that a value may have, in the order in which they are tried."""
        union = get_origin(self.annotation) in (Union, UnionType)
        kinds = get_args(self.annotation) if union else (self.annotation,)
        return tuple(kind for kind in kinds if kind is not NoneType)

    @property
    def whole(self) -> bool:
        """Whether its numbers must be whole."""
        return int in self.kinds and float not in self.kinds

    def read(self, raw: Any) -> Any:
        """Read a value or an `Axis`. A vector key may give a dict of those, a list key a tuple."""
        raw = raw.tolist() if isinstance(raw, np.ndarray | np.generic) else raw
        entry, vector = self._type_arguments(tuple), self._type_arguments(dict)
        if entry and not (float in self.kinds and _are_shares(raw)):
            entries = raw if isinstance(raw, list | tuple) else [raw]
            if any(isinstance(each, list | tuple) for each in entries):
                raise ValueError("takes one list, and is no axis. Write a sweep for each list.")
            return tuple(map(Reader(entry[0], self.bounds).one, entries))
        if isinstance(raw, list | tuple | range):
            return self._axis(raw)
        if not isinstance(raw, Mapping) or SideFile in self.kinds:
            return self.one(raw)
        if vector and raw.keys().isdisjoint(_RANGES + _DRAWS):
            return self._vector(raw, *vector)
        form = next(iter(raw), None)
        if len(raw) != 1 or form not in _RANGES + _DRAWS:
            raise ValueError(_NO_RANGE)
        if form in _DRAWS:
            return self._draw(str(form), raw[form])
        return self._range(str(form), raw[form])

    def one(self, raw: Any) -> Any:
        """Read a single value. Floats are rounded to 12 significant digits."""
        raw = raw.item() if isinstance(raw, np.generic) else raw
        if SideFile in self.kinds:
            return _side_file(raw) if isinstance(raw, Mapping) else Reader(str).one(raw)
        if raw is None or raw == "":
            raise ValueError("has no value. Give one, or remove the key.")
        # Pydantic would take True for 1, and `str` would take anything.
        unwanted_flag = isinstance(raw, bool) and bool not in self.kinds
        if not (unwanted_flag or isinstance(raw, Mapping | list | tuple)):
            try:
                return _validator(self.kinds, **self.bounds).validate_python(raw)
            except ValidationError as failure:
                broken = [pair for e in failure.errors() for pair in e.get("ctx", {}).items()]
            for name, bound in broken:
                if name in _SIGNS:
                    fix = f"Use a value {_SIGNS[name]} {bound:g}."
                    shown = f"{raw:.12g}" if isinstance(raw, float) else raw
                    raise ValueError(f"{shown} is out of range. {fix}")
        raise ValueError(self._why_unreadable(raw))

    def _why_unreadable(self, raw: Any) -> str:
        shown = reprlib.repr(raw)
        if isinstance(raw, str) and not raw.isascii():
            odd = next(letter for letter in raw if not letter.isascii())
            name = unicodedata.name(odd, "unknown character").lower()
            return f"{shown} has a {name} in it. Type the value again in plain ASCII."
        words = self._type_arguments(Literal)
        if len(words) > 1:
            return f"{shown} is not known. {suggest(str(raw)[:100], words)}"
        wanted = [*(_NOUNS[kind] for kind in self.kinds if kind in _NOUNS), *words]
        fix = f"Use {' or '.join(wanted)}" if wanted else "Use a mapping such as {1: 0.5}"
        if isinstance(raw, str) and "," in raw:
            fix += "; write decimals with a point, and a list in [brackets]"
        elif isinstance(raw, str) and _SEVERAL.search(raw):
            fix += "; write several as a list, [2, 3, 4], or as {linspace: [first, last, count]}"
        return f"cannot read {shown}. {fix}."

    def _vector(self, raw: Mapping[Any, Any], index_type: Any, value_type: Any) -> dict[Any, Any]:
        if not raw:
            raise ValueError("is empty. Give entries such as {1: 0.5}.")
        for name, entry in raw.items():
            if str(entry) in ("", "None"):
                raise ValueError(
                    f"its entry {reprlib.repr(name)} has no value. Write entries as "
                    "{name: 0.5}, with a space after the colon and a decimal point."
                )
        index, value = Reader(index_type, {"ge": 0}), Reader(value_type, self.bounds)
        return {index.one(name): value.read(entry) for name, entry in raw.items()}

    def _type_arguments(self, origin: Any) -> list[Any]:
        """Return the arguments of `origin[…]`, if that is among its types."""
        return [arg for kind in self.kinds if get_origin(kind) is origin for arg in get_args(kind)]

    def _axis(self, raw: Any) -> Axis:
        _check_length(raw)
        values = Axis(map(self.one, raw))
        if "auto" in values:
            raise ValueError("auto cannot be part of a list. Give numbers, or auto alone.")
        return values

    def _draw(self, form: str, ends: Any) -> Draw:
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise ValueError(f"{form} takes [low, high]. `sample` says how many to draw.")
        low, high = map(self.one, ends)
        if any(isinstance(end, str | bool) for end in (low, high)) or not low < high:
            raise ValueError(f"{form} takes two numbers, the lower first.")
        if form == "loguniform" and low <= 0:
            raise ValueError("loguniform needs ends above 0. Use uniform.")
        return Draw((form, low, high, self.whole))

    def _range(self, form: str, ends: Any) -> Axis:
        if not isinstance(ends, list | tuple) or len(ends) != 3:
            raise ValueError(f"{form} takes [first, last, count].")
        first, last, count = *map(Reader(float).one, ends[:2]), Reader(int).one(ends[2])
        if not 0 < count <= MAX_AXIS:
            raise ValueError(f"the axis has {count:,} values. Use a count from 1 to {MAX_AXIS:,}.")
        if form == "geomspace" and np.sign(first) * np.sign(last) <= 0:
            raise ValueError("geomspace cannot start at, end at or cross 0. Use linspace.")
        values = getattr(np, form)(first, last, count)
        if first * last < 0:  # a value that should be 0 comes out as a rounding error of the ends
            values[np.abs(values) < 1e-14 * max(abs(first), abs(last))] = 0
        return self._axis([round(value) if self.whole else value for value in values.tolist()])


@dataclass(frozen=True)
class AnyReader(Reader):
    """The reader of a user's parameter whose type is not known, which takes whatever YAML gives.

    A list is an axis, as for any key, and so a list of lists is an axis of lists. If `listed`, the
    parameter takes a list, and a flat one is a single value.
    """

    annotation: Any = int | float | str
    listed: bool = False

    def read(self, raw: Any) -> Any:
        raw = raw.tolist() if isinstance(raw, np.ndarray | np.generic) else raw
        if isinstance(raw, Mapping) and raw.keys().isdisjoint(_RANGES + _DRAWS):
            return self.one(raw)
        flat = isinstance(raw, list | tuple) and not any(isinstance(e, list | tuple) for e in raw)
        return self.one(raw) if self.listed and flat else super().read(raw)

    def one(self, raw: Any) -> Any:
        return _label_of(self._typed(raw))

    def _typed(self, raw: Any) -> Any:
        if isinstance(raw, Mapping):
            return {Reader(int | str).one(name): self._typed(entry) for name, entry in raw.items()}
        if isinstance(raw, list | tuple):
            return list(map(self._typed, raw))
        if raw is None or isinstance(raw, bool):
            return raw
        if isinstance(raw, str) and raw.lower() in _YAML_WORDS:
            return _YAML_WORDS[raw.lower()]
        return super().one(raw)

    def _axis(self, raw: Any) -> Axis:
        _check_length(raw)
        return Axis(map(self.one, raw))


def _check_length(axis: Sized) -> None:
    if not 0 < len(axis) <= MAX_AXIS:
        raise ValueError(f"the axis has {len(axis):,} values. Give 1 to {MAX_AXIS:,}.")


def _side_file(raw: Mapping[str, Any]) -> str:
    """Read a file's path with its reading keys. Without such keys, return the bare path."""
    keys = read_keys(raw, readers_of(declared(SideKeys)), "")
    if "path" not in keys:
        raise ValueError("needs the file as well, as in {path: words.txt, encoding: cp1252}.")
    for name, value in keys.items():
        if isinstance(value, Axis):
            raise ValueError(f"{name} takes one value. For an axis, list a mapping for each.")
    path: str = keys.pop("path")
    return SideFile({"path": path} | dict(sorted(keys.items()))) if keys else path


def read_keys(
    raw: Mapping[str, Any],
    readers: Mapping[str, Reader],
    prefix: str,
    *,
    axes: bool = True,
) -> dict[str, Any]:
    """Read each key of a section. An `InputError` has `prefix` in front of its key."""
    values = {}
    for name, value in raw.items():
        try:
            if name not in readers:
                raise ValueError(f"there is no such key. {suggest(str(name), readers)}")
            values[name] = readers[name].read(value) if axes else readers[name].one(value)
        except ValueError as error:
            message = str(error)
            if name in _BY_LAYER and isinstance(value, Mapping) and message == _NO_RANGE:
                advice = f"takes no value for each layer. {_BY_LAYER[name]}"
                numbered = any(str(entry)[-1:].isdigit() for entry in value)
                message = advice if numbered else f"{message} It {advice}"
            raise InputError(message, key=f"{prefix}{name}") from None
    return values


def readers_of(entries: Mapping[str, Field[Any]]) -> dict[str, Reader]:
    return {name: Reader.of(entry) for name, entry in entries.items()}


def axis_named(name: str, keys: Mapping[str, Any], *, key: str) -> Axis:
    """Return the axis `name`. If there is none, raise an `InputError` that blames `key`."""
    axis = keys.get(name)
    if not isinstance(axis, Axis):
        axes = [other for other, value in keys.items() if isinstance(value, Axis)]
        fix = suggest(name, axes) if axes else "Give it a list of values."
        raise InputError(f"{name} is not an axis of this sweep. {fix}", key=key)
    return axis
