"""Builds the points of all cells of a grid, in several processes if there are many."""

import gc
import multiprocessing
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from semdyn.engine.dynamics.layout import Layout
from semdyn.errors import InputError
from semdyn.sweep.builder import Builder, Gathered, PointKeys
from semdyn.sweep.grid import Cell, Grid, exclusion, unflatten
from semdyn.sweep.point import Point
from semdyn.sweep.registry import BOUND, OWN_CODE, Registry
from semdyn.sweep.schema import HOMES, PHASE_KEYS, SECTIONS, Keys, overriding
from semdyn.sweep.sweep import SKIPPED
from semdyn.sweep.sweep_file import SweepFile, phase_parameters

# With fewer cells than this, starting processes costs more than it saves.
MANY_CELLS, CELLS_PER_TASK = 20_000, 1000
# The seconds before a progress bar appears, and between its lines in a log.
QUIET_SECONDS, LOG_SECONDS = 2, 5
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{remaining} left]"
# Excluding a corner of the grid is no fix for a fault in these keys.
_NO_CORNER = (None, "model", "path", "groups_from", "frequency_from", "extra")

Chain = Sequence[Point]  # a cell's point for each phase; none if the cell is skipped


def cell_points(
    file: SweepFile, registry: Registry, grid: Grid, workers: int
) -> tuple[list[int], list[Point], Gathered]:
    """Return each cell's index into the distinct points, those points, and what they share."""
    walker, count = _Walker(file, grid, registry), grid.size
    gathered, skipped = walker.builder.gathered, [SKIPPED] * (len(file.phases) or 1)
    chains = walker.chains(range(count))
    if workers > 1 and count >= MANY_CELLS:
        chains = _chains_in_parallel(file, registry.folder, grid, workers, gathered)
    points: dict[str, tuple[int, Point]] = {}
    cells: list[int] = []
    on_terminal = sys.stderr.isatty()
    with tqdm(
        chains,
        f"{file.name}: checking points",
        count,
        leave=False,
        delay=QUIET_SECONDS,
        mininterval=0.2 if on_terminal else LOG_SECONDS,
        bar_format=_BAR if on_terminal else f"{_BAR}\n",
    ) as shown:
        for chain in shown:
            if not chain:
                cells += skipped
            for point in chain:
                index, _ = points.setdefault(point.id, (len(points), point))
                cells.append(index)
    return cells, [point for _, point in points.values()], gathered


def own_names(file: SweepFile, registry: Registry) -> set[str]:
    """Return the keys of the grid that are the user's, whether or not we have keys of that name."""
    names = set(file.swept_options)
    for section, keys in file.sections.items():
        names |= keys.keys() & registry.exclusive_parameters(keys, section).keys()
    return names


class _Walker:
    """Builds the points of some cells of a grid."""

    def __init__(self, file: SweepFile, grid: Grid, registry: Registry) -> None:
        self.file, self.grid, self.registry = file, grid, registry
        self.builder = Builder(registry, bool(file.phases))
        self.own = own_names(file, registry)
        self.own_in_phase = {}  # the parameters that only the user's training code has
        for phase, keys in file.phases.items():
            owners, exclusive = phase_parameters(file.sections, keys, registry)
            self.own_in_phase[phase] = exclusive.keys() - owners["model"].keys()
        self.known: dict[str, Point] = {}  # the phases that earlier cells had

    def chains(self, places: range) -> Iterator[Chain]:
        excluded = exclusion(self.file.exclude, self.grid.keys, self.own)
        for cell in self.grid.cells(places):
            try:
                yield [] if excluded(cell) else self._chain(cell)
            except InputError as error:
                message = error.message
                fault = error.key.rpartition(".")[2] if error.key else None
                if fault not in _NO_CORNER and not self._at_both_ends(error):
                    message += self.grid.exclusion_hint(cell, fault)
                raise InputError(message, key=error.key) from None

    def _at_both_ends(self, error: InputError) -> bool:
        """Return whether the first and the last cell both have a fault, so no axis causes it."""
        faults = []
        for place in 0, self.grid.size - 1:
            try:
                self._chain(*self.grid.cells(range(place, place + 1)))
            except InputError as other:
                faults.append(str(other))
        return faults == [str(error)] * 2

    def _chain(self, cell: Cell) -> Chain:
        sections = {name: unflatten(keys, cell) for name, keys in self.file.sections.items()}
        keys, used = self._cell_keys(sections, cell), self.builder.gathered.used
        if not self.file.phases:
            point = self.builder.point(keys)
            if not keys.names <= used:  # in most sweeps, the first cell uses them all
                used |= self.builder.applying(keys)
            return [point]

        chain: list[Point] = []
        for phase, given in self.file.phases.items():
            flat = unflatten({f"{phase}_{key}": value for key, value in given.items()}, cell)
            changes = dict(zip(given, flat.values(), strict=True))
            in_phase = self._with_changes(keys, sections["train"], phase, changes)
            chain.append(self._phase_point(phase, in_phase, changes, chain[-1] if chain else None))
            applying = self.builder.applying(in_phase)
            used |= applying | (keys.settings.keys() - in_phase.settings.keys())
            used |= {f"phases.{phase}.{key}" for key in applying & changes.keys()}
        return chain

    def _cell_keys(self, sections: Mapping[str, Keys], cell: Cell) -> PointKeys:
        """Return a cell's keys, with the arguments of the user's functions set apart from ours."""
        arguments = {}
        for key in OWN_CODE:
            section = sections[HOMES[key]]
            # `Registry.model` splits the keys of data, since a phase may change the model.
            if key != "model" and key in section and key not in self.own:
                arguments[key] = self._arguments(key, section[key], section)
        theirs = self.own.union(*arguments.values())
        ours = {**sections["network"], **sections["train"], **sections["record"]}
        ours = {name: value for name, value in ours.items() if name not in theirs}
        return PointKeys(sections["data"], ours, arguments, self.file.options_at(cell))

    def _arguments(self, key: str, choice: str, keys: Keys) -> dict[str, Any]:
        names = keys.keys() & self.registry.own_keys(choice, key).keys()
        return {name: keys[name] for name in sorted(names)}

    def _with_changes(self, keys: PointKeys, train: Keys, phase: str, changes: Keys) -> PointKeys:
        """Return a cell's keys in one phase. The parameters of a user's code win over our keys."""
        of_model = self.registry.model_keys(changes.get("model", keys.data["model"]))
        own = self.own_in_phase[phase]
        data, training = dict(keys.data), {}
        for name, value in changes.items():
            of_data = name in of_model or name in SECTIONS["data"] or name not in PHASE_KEYS
            if of_data and name not in own:
                data[name] = value
            else:
                training[name] = value

        arguments = {k: given for k, given in keys.arguments.items() if HOMES[k] != "train"}
        theirs: set[str] = set()
        for key in BOUND:
            choice = keys.settings.get(key)
            if key in training and key not in own:
                choice = training[key]
            if HOMES[key] == "train" and choice:
                arguments[key] = self._arguments(key, choice, {**train, **training})
                theirs.update(arguments[key])
        ours = {name: value for name, value in training.items() if name not in theirs | own}
        # A key that a function shares with a built-in choice is ours in a phase without it.
        before = {name: value for name, value in train.items() if name not in self.own}
        before |= keys.settings
        for name in theirs:
            before.pop(name, None)
        return PointKeys(data, overriding(before, ours), arguments, keys.options)

    def _phase_point(
        self, phase: str, keys: PointKeys, changes: Keys, previous: Point | None
    ) -> Point:
        label = repr((keys, previous.id if previous else None))
        if label not in self.known:
            try:
                self.known[label] = self.builder.point(keys, previous)
            except InputError as error:
                if error.key is None:
                    raise InputError(error.message, key=f"phases.{phase}") from None
                if error.key in changes:
                    raise InputError(error.message, key=f"phases.{phase}.{error.key}") from None
                raise InputError(f"in the phase {phase}, " + error.message, key=error.key) from None
        return self.known[label]


def _chains_in_parallel(
    file: SweepFile, folder: Path, grid: Grid, workers: int, gathered: Gathered
) -> Iterator[Chain]:
    """Yield the chains of all cells, in order, just as one process would build them."""
    tasks = [range(grid.size)[n : n + CELLS_PER_TASK] for n in range(0, grid.size, CELLS_PER_TASK)]
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, spawn, _begin_worker, (file, folder, grid))
    try:
        for chains, found, kinds in pool.map(_work, tasks):
            gathered.add(found)
            layouts: dict[int, Layout] = {}
            for point, kind in zip((p for chain in chains for p in chain), kinds, strict=True):
                if kind not in layouts:
                    layouts[kind] = point.layout
                vars(point).update(inputs=gathered.inputs, layout=layouts[kind])
            yield from chains
    finally:
        pool.shutdown(cancel_futures=True)


_WORKER: list[_Walker] = []  # in a worker process, its own


def _begin_worker(file: SweepFile, folder: Path, grid: Grid) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)
    _WORKER.append(_Walker(file, grid, Registry(folder)))


def _work(places: range) -> tuple[list[Chain], Gathered, list[int]]:
    """Build some cells' chains in a worker process.

    Returns the chains, what was gathered from them, and for each point a number that is the same
    where the layout is. A layout holds functions and cannot be pickled, so the receiver builds one
    for each number.
    """
    [walker] = _WORKER
    walker.builder.gathered = found = Gathered()  # so that no input file is sent twice
    walker.known.clear()
    chains = list(walker.chains(places))
    points = [point for chain in chains for point in chain]
    kinds = [id(point.layout) for point in points]
    for point in points:
        vars(point).pop("layout", None)
    return chains, found, kinds
