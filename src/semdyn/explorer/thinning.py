"""Fits the explorer's arrays into a page of limited size, and says what that has cost."""

import itertools
import math
import warnings
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from dask.base import compute

from semdyn.arrays import Array
from semdyn.explorer.tables import CLOCKS, MAIN_SERIES, PageArray
from semdyn.figures.results import Results
from semdyn.wording import names_text

MAX_SEEDS = 32  # more single curves than this would only hide their mean
_FEW_SEEDS = 4
_FEW_SNAPSHOTS = 32
# Arrays are not even read while they would have to shrink to less than this in the page.
_LEAST_BYTES_A_NUMBER = 2.5


def compressed(content: bytes) -> str:
    """Return bytes in the form that `unpackBytes` in web/data.js reads."""
    return b64encode(zlib.compress(content)).decode()


def packed(values: Array, width: int) -> str:
    """Compress numbers, of which the first `width` bytes as float64 are kept.

    Four bytes give six digits. Unlike float32 they keep the whole exponent, which a strength of
    1e-100 needs. All first bytes are stored together, then all second ones, and so on, since
    neighbouring numbers mostly differ in the last ones.
    """
    numbers = np.where(np.isfinite(values), values, np.nan).astype(np.float64).ravel()
    half_of_last_place = np.uint64(256 ** (8 - width) // 2)
    rounded = (numbers.view(np.uint64) + half_of_last_place).astype(">u8")
    return compressed(rounded.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())


@dataclass(frozen=True)
class Detail:
    """How much of its sweeps a page holds."""

    seeds: int = MAX_SEEDS  # whose single curves are kept
    rounded: bool = False  # whether the means over time have only six digits
    snapshots: float = math.inf
    side: float = math.inf  # the most values of an axis at which curves are kept
    without: tuple[str, ...] = ()  # variables

    def width(self, array: PageArray) -> int:
        """Return the bytes that are kept of each of an array's numbers."""
        is_rounded = self.rounded and array.over_time and array.variable not in CLOCKS
        return 4 if is_rounded or array.part == "seeds" else 8

    def positions(self, array: PageArray, results: Results) -> dict[str, Array]:
        """Return the positions that are kept along each of an array's dimensions."""
        kept = {}
        for dim in map(str, array.values.dims):
            order = np.arange(results.dataset.sizes[dim])
            if dim == "seed":
                order = order[: self.seeds]
            elif dim == "snapshot":
                order = _strided(order, self.snapshots)
            elif array.over_time and dim in _point_axes(results):
                order = _strided(results.order(dim), self.side)
            kept[dim] = np.sort(order)
        return kept

    def omissions(self, arrays: Sequence[PageArray], results: Results) -> list[str]:
        """Return a sentence for each thing that is left out of one sweep's full `arrays`."""
        sentences = []
        if not any(array.over_time for array in arrays):
            sentences.append("There are no learning curves, since a summary alone holds none.")
        names = dict.fromkeys(array.variable for array in arrays)
        dropped = [name for name in names if name in self.without]
        if dropped:
            sentences.append(f"These variables are left out: {names_text(dropped)}.")
        series = [a for a in arrays if a.over_time and a.variable not in self.without]
        if not series:
            return sentences
        sizes, kept = results.dataset.sizes, self.positions(series[0], results)
        if not self.seeds:
            sentences.append("The curves of single seeds are left out.")
        elif self.seeds < sizes["seed"]:
            sentences.append(
                f"Single curves are kept for {self.seeds} of the {sizes['seed']:,} seeds. "
                "Means use all seeds."
            )
        if self.rounded:
            sentences.append("Time series are rounded to six digits.")
        for dim, positions in kept.items():
            if len(positions) < sizes[dim]:
                noun = "snapshots" if dim == "snapshot" else f"values of {dim}"
                sentences.append(
                    f"Time series are kept at {len(positions):,} of the {sizes[dim]:,} {noun}."
                )
        return sentences


def _point_axes(results: Results) -> list[str]:
    return [axis for axis in results.axes if not (axis == "phase" and results.phases)]


def _strided(positions: Array, most: float) -> Array:
    """Keep the last position, and every second, fourth, … until about `most` are left.

    The strides are powers of two, so that less detail is always a subset of more.
    """
    stride = 1
    while len(positions) / stride > most:
        stride *= 2
    return np.union1d(positions[::stride], positions[-1:])


def _ever_less_detail(arrays: Sequence[PageArray], sweeps: Sequence[Results]) -> Iterator[Detail]:
    """Yield the levels of detail in the order that docs/guide/explore.md states."""
    sizes: Counter[str] = Counter()
    matrices, series = set(), set()
    means = [array for array in arrays if array.part == "mean"]
    for array in means:
        sizes[array.variable] += array.values.size
        if len({*sweeps[array.sweep].inner_dims(array.variable)} - {"snapshot"}) > 1:
            matrices.add(array.variable)
        elif array.over_time:
            series.add(array.variable)

    detail = Detail()

    def dropping(names: set[str]) -> Iterator[Detail]:
        nonlocal detail
        for name in sorted(names, key=lambda name: (-sizes[name], name)):
            detail = replace(detail, without=(*detail.without, name))
            yield detail

    for seeds in _halvings(2 * MAX_SEEDS, _FEW_SEEDS):
        detail = replace(detail, seeds=seeds)
        yield detail
    detail = replace(detail, rounded=True)
    yield detail
    yield from dropping(matrices)
    for seeds in (2, 0):
        detail = replace(detail, seeds=seeds)
        yield detail
    most_snapshots = max(results.dataset.sizes.get("snapshot", 0) for results in sweeps)
    for snapshots in _halvings(most_snapshots, _FEW_SNAPSHOTS):
        detail = replace(detail, snapshots=snapshots)
        yield detail
    yield from dropping(series - {*MAIN_SERIES})
    sides = [results.dataset.sizes[axis] for results in sweeps for axis in _point_axes(results)]
    for side in _halvings(max(sides, default=0), 2):
        detail = replace(detail, side=side)
        yield detail
    detail = replace(detail, without=(*detail.without, *series, *CLOCKS))
    remaining = [name for name in sizes if name not in detail.without]
    yield detail
    for name in reversed(remaining[1:]):  # the most telling variable is the first
        detail = replace(detail, without=(*detail.without, name))
        yield detail


def _halvings(count: int, least: int) -> Iterator[int]:
    while count >= 2 * least:
        count = math.ceil(count / 2)
        yield count


@dataclass(frozen=True)
class Fitted:
    """The arrays that fit a page, in memory, and the compressed text of each."""

    detail: Detail
    arrays: list[PageArray]
    blocks: list[str]


def fitting(
    arrays: Sequence[PageArray], sweeps: Sequence[Results], room: float
) -> Iterator[Fitted]:
    """Yield the arrays at each level of detail that takes at most `room` bytes, the richest first.

    Only compressing shows whether they fit. So the shards are read once, at the first level that
    has a chance, and the later levels are cut from what is then in memory.
    """
    blocks: dict[tuple[object, ...], str] = {}
    for detail in _ever_less_detail(arrays, sweeps):
        wanted = [array for array in arrays if array.variable not in detail.without]
        positions = [detail.positions(array, sweeps[array.sweep]) for array in wanted]
        numbers = sum(math.prod(map(len, kept.values())) for kept in positions)
        if numbers * _LEAST_BYTES_A_NUMBER > room:
            continue
        arrays = _loaded(list(map(_selected, wanted, positions)))
        texts = []
        for array in arrays:
            width = detail.width(array)
            key = array.sweep, array.variable, array.part, array.values.shape, width
            if key not in blocks:
                blocks[key] = packed(array.values.values, width)
            texts.append(blocks[key])
        if sum(map(len, texts)) <= room:
            yield Fitted(detail, arrays, texts)


def _selected(array: PageArray, positions: dict[str, Array]) -> PageArray:
    fewer = {dim: kept for dim, kept in positions.items() if len(kept) < array.values.sizes[dim]}
    return replace(array, values=array.values.sel(fewer))


def _loaded(arrays: Sequence[PageArray]) -> list[PageArray]:
    """Compute arrays, and drop those that hold nothing. The parts of a variable share one read."""
    loaded = []
    for _, group in itertools.groupby(arrays, lambda array: (array.sweep, array.variable)):
        parts = [array for array in group if array.values.size]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN")  # of points that have not been run
            computed = compute(*(array.values for array in parts), scheduler="synchronous")
        for array, values in zip(parts, computed, strict=True):
            if array.part != "theory" or values.count():
                loaded.append(replace(array, values=values))
    return loaded
