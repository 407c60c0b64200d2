"""The points of all cells of a grid, built by several processes if there are many."""

import gc
import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from semdyn.engine.dynamics.layout import Layout
from semdyn.errors import InputError
from semdyn.sweep.builder import Builder, Gathered
from semdyn.sweep.conditions import overriding
from semdyn.sweep.grid import Cell, Grid, exclusion, unflatten
from semdyn.sweep.point import Point
from semdyn.sweep.registry import Registry
from semdyn.sweep.schema import PHASE_KEYS, SECTIONS
from semdyn.sweep.sweep import SKIPPED
from semdyn.sweep.sweep_file import SweepFile

# With fewer cells than this, starting processes costs more than it saves.
MANY_CELLS, CELLS_PER_TASK = 20_000, 1000
# The seconds before a progress bar appears, and between its lines in a log.
QUIET_SECONDS, LOG_SECONDS = 2, 5
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{remaining} left]"
# A fault in these keys is no fault of one corner of the grid.
_NO_CORNER = (None, "model", "path", "groups_from", "frequency_from", "extra")

Chain = Sequence[Point]  # a cell's point for each phase; none if the cell is skipped


def cell_points(
    file: SweepFile, registry: Registry, grid: Grid, workers: int
) -> tuple[list[int], list[Point], Gathered]:
    """Each cell's index into the distinct points, those points, and what they have in common."""
    walker, count = _Walker(file, grid, Builder(registry, bool(file.phases))), grid.size
    gathered, skipped = walker.builder.gathered, [SKIPPED] * (len(file.phases) or 1)
    chains = walker.chains(range(count))
    if workers > 1 and count >= MANY_CELLS:
        chains = _side_by_side(file, registry.folder, grid, workers, gathered)
    points: dict[str, tuple[int, Point]] = {}
    cells = []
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
            cells += [points.setdefault(p.id, (len(points), p))[0] for p in chain] or skipped
    return cells, [point for _, point in points.values()], gathered


@dataclass
class _Walker:
    """Builds the points of some cells of a grid."""

    file: SweepFile
    grid: Grid
    builder: Builder
    known: dict[str, Point] = field(default_factory=dict)  # the phases that earlier cells had

    def chains(self, places: range) -> Iterator[Chain]:
        excluded = exclusion(self.file.exclude, self.grid.keys)
        for cell in self.grid.cells(places):
            try:
                yield [] if excluded(cell) else list(self._phases(cell))
            except InputError as error:
                fault = error.key and error.key.rpartition(".")[2]
                general = fault in _NO_CORNER or self._at_both_ends(error)
                offer = "" if general else self.grid.corner(cell, fault)
                raise InputError(error.message + offer, key=error.key) from None

    def _at_both_ends(self, error: InputError) -> bool:
        """Whether the grid's first and last cell both have this fault, so no axis causes it."""
        faults = []
        for place in 0, self.grid.size - 1:
            try:
                list(self._phases(*self.grid.cells(range(place, place + 1))))
            except InputError as other:
                faults.append(str(other))
        return faults == [str(error)] * 2

    def _phases(self, cell: Cell) -> Iterator[Point]:
        file, builder, used = self.file, self.builder, self.builder.gathered.used
        data, others = unflatten(file.data, cell), unflatten(file.settings, cell)
        options, previous = file.options_at(cell), None
        if not file.phases:
            yield builder.point(data, others, options)
            used |= builder.applying(data, others)
        for phase, keys in file.phases.items():
            flat = unflatten({f"{phase}_{key}": value for key, value in keys.items()}, cell)
            own = dict(zip(keys, flat.values(), strict=True))
            models = builder.registry.model_keys(own.get("model", data["model"]))
            of_data = {
                k for k in own if k in models or k in SECTIONS["data"] or k not in PHASE_KEYS
            }
            its_data = data | {key: own[key] for key in of_data}
            its_others = overriding(others, {k: v for k, v in own.items() if k not in of_data})
            label = repr((its_data, its_others, options, previous and previous.id))
            try:
                if label not in self.known:
                    self.known[label] = builder.point(its_data, its_others, options, previous)
            except InputError as error:
                if error.key is None or error.key in own:
                    path = ".".join(filter(None, ("phases", phase, error.key)))
                    raise InputError(error.message, key=path) from None
                raise InputError(f"in the phase {phase}, " + error.message, key=error.key) from None
            applying = builder.applying(its_data, its_others)
            used |= applying | (others.keys() - its_others.keys())
            used |= {f"phases.{phase}.{key}" for key in applying & own.keys()}
            yield (previous := self.known[label])


def _side_by_side(
    file: SweepFile, folder: Path, grid: Grid, workers: int, gathered: Gathered
) -> Iterator[Chain]:
    """The chains of all cells, in order, just as one process would build them."""
    tasks = [range(grid.size)[n : n + CELLS_PER_TASK] for n in range(0, grid.size, CELLS_PER_TASK)]
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, spawn, _begin_worker, (file, folder, grid))
    try:
        for chains, found, kinds in pool.map(_work, tasks):
            gathered.add(found)
            layouts: dict[int, Layout] = {}
            for point, kind in zip((p for chain in chains for p in chain), kinds, strict=True):
                layout = layouts.get(kind) or layouts.setdefault(kind, point.layout)
                vars(point).update(inputs=gathered.inputs, layout=layout)
            yield from chains
    finally:
        pool.shutdown(cancel_futures=True)


_WORKER: list[_Walker] = []  # in a worker process, its own


def _begin_worker(file: SweepFile, folder: Path, grid: Grid) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)
    _WORKER.append(_Walker(file, grid, Builder(Registry(folder), bool(file.phases))))


def _work(places: range) -> tuple[list[Chain], Gathered, list[int]]:
    """Some chains, what is new in them, and which of their points have the same layout.

    A layout holds functions, so the receiver makes its own, one of each kind.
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
