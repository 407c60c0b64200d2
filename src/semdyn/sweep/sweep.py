"""A whole sweep: its grid, its distinct points and its seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from semdyn.errors import InputError
from semdyn.measures import Variable
from semdyn.sweep.builder import Builder
from semdyn.sweep.document import overridden, read_yaml
from semdyn.sweep.grid import Grid, exclusion, flatten, unflatten
from semdyn.sweep.point import Inputs, Point
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES
from semdyn.sweep.sections import Sections
from semdyn.sweep.values import Axis

SKIPPED = -1
MAX_SUMMARY_BYTES = 8e9


@dataclass(frozen=True, eq=False)
class Sweep:
    """Cells whose runs come out identical share one point."""

    name: str
    document: Mapping[str, Any]  # the sweep file as it was understood
    dimensions: Sequence[Mapping[str, Sequence[Any]]]  # each one's keys; the first names it
    fixed: Mapping[str, Any]  # the keys that were given one value
    seeds: Sequence[int]
    cells: Sequence[int]  # each cell's index into `points`, or `SKIPPED`, in C order
    points: Sequence[Point] = field(repr=False)
    variables: Mapping[str, Variable] = field(repr=False)
    sizes: Mapping[str, int]  # the largest length of each dimension of the variables

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the axes."""
        return tuple(next(iter(keys)) for keys in self.dimensions)

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes."""
        return tuple(len(next(iter(keys.values()))) for keys in self.dimensions)

    @property
    def n_runs(self) -> int:
        """The number of distinct runs."""
        return len(self.points) * len(self.seeds)

    def to_json(self) -> dict[str, Any]:
        """All but the content of the input files, as plain data."""
        return vars(self) | {
            "points": [point.spec for point in self.points],
            "variables": {name: asdict(variable) for name, variable in self.variables.items()},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], inputs: Inputs) -> Self:
        """The inverse of `to_json`."""
        points = [Point(spec, inputs) for spec in data["points"]]
        variables = {name: variable_from_json(v) for name, v in data["variables"].items()}
        return cls(**{**data, "points": points, "variables": variables})


def variable_from_json(data: Mapping[str, Any]) -> Variable:
    """The inverse of `asdict`."""
    return Variable(**{**data, "dims": tuple(data["dims"])})


def load(path: Path, settings: Sequence[str] = ()) -> Sweep:
    """Read and check a sweep file. `settings` are `key=value` overrides."""
    document = overridden({"name": path.stem} | read_yaml(path), settings)
    try:
        return expand(document, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def expand(document: Mapping[str, Any], folder: Path) -> Sweep:
    """Check every cell of a sweep. Paths in it are relative to `folder`."""
    registry, homes = Registry(folder), dict(HOMES)
    try:
        sections = Sections.read(document, registry)
        homes |= {key: name for name, keys in sections.keys.items() for key in flatten(keys)}
        return _expand(sections, registry)
    except InputError as error:
        key = f"{homes[error.key]}.{error.key}" if error.key in homes else error.key
        raise InputError(error.message, key=key) from None


def _expand(sections: Sections, registry: Registry) -> Sweep:
    file, data = sections.file, sections.keys["data"]
    others = sections.keys["network"] | sections.keys["train"] | sections.keys["record"]
    builder = Builder(registry)
    keys = flatten(data | others) | sections.swept_options
    grid = Grid.of(keys, file.zip, len(file.seeds))
    excluded = exclusion(file.exclude, keys)

    points: list[Point] = []
    places: dict[str, int] = {}
    cells = []
    for cell in grid.cells():
        if excluded(cell):
            cells.append(SKIPPED)
            continue
        extras = {
            name: {key: cell[key] if isinstance(v, Axis) else v for key, v in options.items()}
            for name, options in sections.extras.items()
        }
        try:
            point = builder.point(unflatten(data, cell), unflatten(others, cell), extras)
        except InputError as error:
            offer = "" if error.key in _NO_CORNER else grid.corner(cell, error.key)
            raise InputError(error.message + offer, key=error.key) from None
        cells.append(places.setdefault(point.id, len(points)))
        if len(places) > len(points):
            points.append(point)
    if not points:
        raise InputError("skips every point. Narrow its rules.", key="exclude")
    builder.check_all_used(data | others, sections.extras)

    sizes, variables = builder.sizes, builder.variables.values()
    numbers = sum(math.prod(sizes[dim] for dim in v.dims) for v in variables if v.in_summary)
    if (size := 8 * numbers * len(cells) * len(file.seeds)) > MAX_SUMMARY_BYTES:
        raise InputError(
            f"the summary would take {size / 1e9:.0f} GB, and the limit is "
            f"{MAX_SUMMARY_BYTES / 1e9:.0f} GB. Split the sweep, or record fewer modes or measures."
        )
    return Sweep(
        name=file.name,
        document=sections.understood(),
        dimensions=grid.dimensions,
        fixed=grid.fixed,
        seeds=file.seeds,
        cells=cells,
        points=points,
        variables=builder.variables,
        sizes=sizes,
    )


# A fault in these keys is no fault of one corner of the grid.
_NO_CORNER = (None, "model", "path", "extra")
