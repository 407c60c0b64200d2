"""Expands a sweep file into a `Sweep`, and checks every cell on the way."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.data.limits import explain_memory_errors
from semdyn.errors import InputError
from semdyn.measures import Variable
from semdyn.sweep import sampling
from semdyn.sweep.candidates import FEWEST_SEEDS, RefineKeys, candidates, logarithmic
from semdyn.sweep.cell_points import cell_points, own_names
from semdyn.sweep.draws import NUMPY, of_numpy
from semdyn.sweep.figure_list import with_figures
from semdyn.sweep.grid import Grid, flatten
from semdyn.sweep.names import labels_of
from semdyn.sweep.overrides import overridden
from semdyn.sweep.point import digest
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import HOMES, RIVALS, SECTIONS, bare, declaration
from semdyn.sweep.sweep import MAX_SUMMARY_BYTES, SKIPPED, Sweep
from semdyn.sweep.sweep_file import SweepFile
from semdyn.sweep.values import Axis, Reader
from semdyn.sweep.yaml_file import read_yaml
from semdyn.usercode import forget_code


def load(path: Path, settings: Sequence[str] = (), workers: int = 1) -> Sweep:
    """Read and check a sweep file. `settings` are `key=value` overrides."""
    document = overridden({"name": path.stem} | read_yaml(path), settings, path.parent)
    try:
        sweep, source = expand(document, path.parent, workers), str(path.resolve())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if sweep.candidates:
        sweep = replace(sweep, candidates=replace(sweep.candidates, source=source))
    return replace(sweep, source=source)


def expand(document: Mapping[str, Any], folder: Path, workers: int = 1) -> Sweep:
    """Expand a sweep file's document, and check every cell.

    Paths in the document start at `folder`. A large grid is checked by `workers` processes.
    """
    forget_code()
    registry, homes = Registry(folder), dict(HOMES)
    try:
        file = SweepFile.read(document, registry)
        homes |= {key: name for name in SECTIONS for key in flatten(getattr(file, name))}
        with explain_memory_errors("planning this sweep"):
            return _expand(file, registry, workers)
    except InputError as error:
        key = error.key
        if key in homes and key not in document:
            key = f"{homes[key]}.{key}"
        raise InputError(_brackets_hint(document, key) + error.message, key=key) from None


def _brackets_hint(document: Any, path: str | None) -> str:
    """Return a hint if the key at fault seems to hold a list without its brackets."""
    for part in (path or "").split("."):
        document = document.get(part) if isinstance(document, Mapping) else None
    parts = [part.strip() for part in document.split(",")] if isinstance(document, str) else []
    if len(parts) < 2 or not all(parts) or path == "name" or parts[1].isdigit():
        return ""
    return f"to give several values, write [{', '.join(parts)}]. As one value: "


def _expand(file: SweepFile, registry: Registry, workers: int) -> Sweep:
    _check_distinct([*file.key_names, *file.own_measures])
    keys: dict[str, Any] = {}
    for part in (*file.sections.values(), file.phase_keys, file.swept_options):
        keys |= flatten(part)
    zips, refine = list(file.zip), file.refine
    draws = sampling.drawn(keys, file.sample)
    if draws:
        keys, zips = keys | draws, [tuple(draws), *zips]
    if refine is None:
        sweep = _build(file, registry, keys, zips, workers)
        size = sweep.summary_memory
        if size > MAX_SUMMARY_BYTES:
            raise InputError(
                f"the summary would take {size / 1e9:.0f} GB of memory, and the limit is "
                f"{MAX_SUMMARY_BYTES / 1e9:.0f} GB. Split the sweep, or record fewer modes or "
                "measures."
            )
        return sweep

    refine.check(file.phases)
    if any(refine.axis == bare(name) for group in zips for name in group):
        raise InputError("it moves with other keys. Refine an axis of its own.", key="refine.axis")
    whole = _is_whole(refine.axis, keys, own_names(file, registry))
    axis = candidates(keys, refine, whole=whole)
    sweep = _build(file, registry, keys | {refine.axis: axis}, zips, workers)
    refine.check_measure(sweep.variables, sweep.sizes, file.own_measures)
    return _first_round(sweep, refine, keys[refine.axis])


def _check_distinct(names: Sequence[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"two things are called {name}. Rename your parameter, function or phase.")


def _is_whole(name: str, keys: Mapping[str, Any], own: Collection[str]) -> bool:
    entry = declaration(name)
    if entry and name not in own:
        return Reader.of(entry).whole
    return isinstance(keys.get(name), Axis) and all(isinstance(value, int) for value in keys[name])


def _first_round(sweep: Sweep, refine: RefineKeys, given: Axis) -> Sweep:
    """Narrow the candidates of a refined sweep to the values that the file gives."""
    count = max(len(sweep.seeds), FEWEST_SEEDS)
    axis = sweep.dims.index(refine.axis)
    values = sweep.dimensions[axis][refine.axis]
    places = np.indices(sweep.shape)[axis].ravel()
    seeds = (count * (np.isin(values, given)[places] & (np.array(sweep.cells) != SKIPPED))).tolist()
    trained = {name: part for name, part in sweep.document.items() if name != "figures"}
    state = {
        "of": digest([trained, sweep.dims, [point.id for point in sweep.points]]),
        "logarithmic": logarithmic([*set(given)]),
        "round": 1,
        "seeds": seeds,
        "error": None,
        "outcome": None,
    }
    first = sweep.narrowed(state)
    if not first.points or not sweep.affords(seeds, refine.max_runs):
        raise InputError(
            f"the first round alone has {first.n_runs:,} runs, with {count} seeds. Raise max_runs "
            "if it is less, or else start from fewer values.",
            key="refine.max_runs",
        )
    return first


def _build(
    file: SweepFile,
    registry: Registry,
    keys: dict[str, Any],
    zips: Sequence[Sequence[str]],
    workers: int,
) -> Sweep:
    grid = Grid.of(keys, zips, len(file.seeds), taken=file.own_measures)
    if file.phases:
        _check_axes_matter(file, own_names(file, registry))
        # The phases are one more dimension, which must fit within the grid's limits too.
        Grid.of(keys | {"phase": Axis(file.phases)}, zips, len(file.seeds))
    cells, points, gathered = cell_points(file, registry, grid, workers)
    if not points:
        raise InputError("skips every point. Narrow its rules.", key="exclude")
    paths = [f"phases.{phase}.{key}" for phase, own in file.phases.items() for key in own]
    given = [name for section in file.sections.values() for name in section]
    gathered.check_all_used([*given, *paths], file.extras)
    _check_dimensions_free({*keys, *file.own_measures}, gathered.variables)

    sweep = Sweep(
        name=file.name,
        document=file.understood(),
        dimensions=[*grid.dimensions, *([{"phase": tuple(file.phases)}] if file.phases else [])],
        fixed=grid.fixed,
        seeds=file.seeds,
        cells=cells,
        points=points,
        variables=gathered.variables,
        sizes=gathered.sizes,
        draws={NUMPY: of_numpy(), **gathered.draws},
    )
    return with_figures(sweep, registry.folder)


def _check_dimensions_free(names: set[str], variables: Mapping[str, Variable]) -> None:
    """Refuse a user's name that is also a dimension of this sweep's variables."""
    for name, variable in variables.items():
        for taken in names & labels_of([variable]):
            raise InputError(
                f"{name} lies along {taken}, which is also a name in your own code. Rename that "
                "parameter or function.",
                key="extra",
            )


def _check_axes_matter(file: SweepFile, own: Collection[str]) -> None:
    """Refuse an axis that every phase overrides."""
    for name, value in (file.data | file.train).items():
        swept = any(isinstance(entry, Axis) for entry in flatten({name: value}).values())
        same = {name}.union(*(pair for pair in RIVALS if name in pair and name not in own))
        if swept and all(same & keys.keys() for keys in file.phases.values()):
            raise InputError("every phase overrides this axis. Move it into a phase.", key=name)
