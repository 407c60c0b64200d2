"""The cells of a sweep: the product of its axes, less what `exclude` skips."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice, product
from typing import Any

from semdyn.errors import InputError, suggest
from semdyn.sweep.schema import bare, declaration
from semdyn.sweep.values import AnyReader, Axis, Reader, Structured, axis_named

MAX_CELLS = 200_000
MAX_RUNS = 20_000_000
MAX_AXES = 20
# The dimension of zipped keys that all repeat a value.
CONDITION = "condition"

Cell = dict[str, Any]


def flatten(keys: Mapping[str, Any]) -> Cell:
    """Give each entry of a vector a key of its own, such as `similarity_1`."""
    flat: Cell = {}
    for name, value in keys.items():
        if isinstance(value, dict):
            flat |= {f"{name}_{index}": entry for index, entry in value.items()}
        else:
            flat[name] = value
    return flat


def unflatten(keys: Mapping[str, Any], cell: Cell) -> dict[str, Any]:
    """Return `keys` with the cell's value in place of each axis."""
    return {
        name: {i: cell[f"{name}_{i}"] for i in value} if isinstance(value, dict) else cell[name]
        for name, value in keys.items()
    }


def phase_readings(name: str, phases: Collection[str]) -> list[tuple[str, str]]:
    """Return every way to split a name as `<phase>_<key>`. Both parts may have underscores."""
    cuts = [at for at, letter in enumerate(name) if letter == "_"]
    return [(name[:at], name[at + 1 :]) for at in cuts if name[:at] in phases]


@dataclass(frozen=True)
class Grid:
    """The axes of a sweep. Each dimension maps its keys to their values; the first names it."""

    fixed: Cell
    dimensions: list[dict[str, Axis]]

    @classmethod
    def of(
        cls, keys: Cell, zips: Sequence[Sequence[str]], n_seeds: int, taken: Collection[str] = ()
    ) -> "Grid":
        """Build the grid of flattened keys. A new dimension gets none of the names in `taken`."""
        axes = {name: value for name, value in keys.items() if isinstance(value, Axis)}
        groups = {name: [name] for name in axes}
        for group in zips:
            names = list(map(bare, group))
            _check_zip(names, axes, groups)
            for name in names[1:]:
                groups[names[0]] += groups.pop(name)
        dimensions: list[dict[str, Axis]] = []
        for names in groups.values():
            used = {*keys, *taken, *(name for dimension in dimensions for name in dimension)}
            dimensions.append(_zipped_dimension({name: axes[name] for name in names}, used))
        fixed = {name: value for name, value in keys.items() if name not in axes}
        grid = cls(fixed, dimensions)
        cells = grid.size
        if cells > MAX_CELLS or cells * n_seeds > MAX_RUNS or len(groups) > MAX_AXES:
            raise InputError(
                f"{len(groups)} axes make {cells:,} points and {cells * n_seeds:,} runs. The "
                f"limits are {MAX_AXES} axes, {MAX_CELLS:,} points and {MAX_RUNS:,} runs: split "
                "the sweep, or thin an axis."
            )
        return grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return tuple(len(next(iter(keys.values()))) for keys in self.dimensions)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def keys(self) -> Cell:
        """All keys, with their values or axes."""
        return self.fixed | {name: axis for keys in self.dimensions for name, axis in keys.items()}

    def cells(self, places: range) -> Iterator[Cell]:
        """Yield the keys of the cells at some positions, counted in C order."""
        axes = [(n, *axis) for n, keys in enumerate(self.dimensions) for axis in keys.items()]
        for index in islice(product(*map(range, self.shape)), places.start, places.stop):
            yield self.fixed | {name: values[index[n]] for n, name, values in axes}

    def exclusion_hint(self, cell: Cell, fault: str | None) -> str:
        """Return a sentence that offers to exclude an impossible cell, if there are others."""
        if self.size == 1:
            return ""
        names = [next(iter(keys)) for keys in self.dimensions]
        names = [n for n, size in zip(names, self.shape, strict=True) if size > 1 or n == fault]
        rule = ", ".join(f"{name}: {cell[name]}" for name in names)
        return f"\nOr skip this corner with exclude: [{{{rule}}}]."


def _zipped_dimension(axes: dict[str, Axis], taken: Collection[str]) -> dict[str, Axis]:
    """Order axes that move together, so that the first can label their dimension.

    That is the first axis whose values all differ. If there is none, a new axis numbers the
    conditions.
    """
    conditions = list(zip(*axes.values(), strict=True))
    values, times = Counter(conditions).most_common(1)[0]
    if times > 1 and len(axes) == 1:
        message = f"{values[0]} is in the axis twice, at 12 digits. Keep one of each value."
        raise InputError(message, key=next(iter(axes)))
    if times > 1:
        condition = ", ".join(f"{name}: {value}" for name, value in zip(axes, values, strict=True))
        raise InputError(f"{{{condition}}} comes twice, at 12 digits. Keep one.", key="zip")
    for name, axis in axes.items():
        if len(set(axis)) == len(axis):
            return {name: axis} | axes
    names = (f"{CONDITION}_{number}" if number > 1 else CONDITION for number in count(1))
    name = next(name for name in names if name not in taken)
    return {name: Axis(range(1, len(conditions) + 1))} | axes


def _check_zip(names: list[str], axes: Mapping[str, Axis], groups: Mapping[str, list[str]]) -> None:
    if len(set(names)) < max(len(names), 2):
        raise InputError("each group needs two or more different keys.", key="zip")
    for name in names:
        axis_named(name, axes, key="zip")
        if groups.get(name) != [name]:
            raise InputError(f"{name} is in two groups. Join them into one.", key="zip")
        if len(axes[name]) != len(axes[names[0]]):
            raise InputError(
                f"{names[0]} has {len(axes[names[0]])} values and {name} has {len(axes[name])}. "
                "Give them equally many.",
                key="zip",
            )


def exclusion(
    rules: Sequence[Mapping[str, Any]], keys: Cell, own: Collection[str]
) -> Callable[[Cell], bool]:
    """Return a function that says whether any rule of `exclude` skips a cell.

    A rule does if all of its conditions hold. Names in `own` are the user's, even if we have such a
    key.
    """
    if not all(rules):
        raise InputError("an empty rule would skip everything. Remove it.", key="exclude")
    tests = [[_condition(name, raw, keys, own) for name, raw in rule.items()] for rule in rules]
    return lambda cell: any(all(holds(cell) for holds in rule) for rule in tests)


def _condition(place: str, raw: Any, keys: Cell, own: Collection[str]) -> Callable[[Cell], bool]:
    name = bare(place)
    entry = None if name in own else declaration(name)
    if entry is None and name not in keys:
        raise InputError(f"{name} is no key of this sweep. {suggest(name, keys)}", key="exclude")
    default = entry.default if entry else None
    given = keys[name] if isinstance(keys.get(name), Axis) else [keys.get(name)]
    example = given[0]
    try:
        if isinstance(raw, Mapping):
            if not raw or not {*raw} <= {"below", "above"}:
                raise ValueError("a range is {below: x}, {above: x} or both.")
            ends = {side: Reader(float).one(end) for side, end in raw.items()}
            return lambda cell: _between(cell.get(name, default), **ends)
        kind = entry.type if entry else type(example)
        if kind is int and not entry:  # a user's axis may begin with 1 and go on with 1.5
            kind = int | float
        reader = Reader(kind)
        if not entry and any(isinstance(value, Structured) for value in given):
            reader = AnyReader(listed=isinstance(getattr(example, "value", None), list))
        read = reader.read(raw)
    except ValueError as error:
        raise InputError(f"{name}: {error}", key="exclude") from None
    values = read if isinstance(read, Axis) else (read,)
    return lambda cell: cell.get(name, default) in values


def _between(value: Any, above: float = -math.inf, below: float = math.inf) -> bool:
    if value == "inf":
        return below == math.inf
    return isinstance(value, int | float) and above < value < below
