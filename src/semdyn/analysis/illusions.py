"""Features that the network will credit to an item that lacks them, for a while."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from semdyn.analysis.learning import Learning
from semdyn.arrays import Array

LEAST = 0.05  # an illusion's least size, as a share of the table's largest absolute entry
MAX_PAIRS = 4_000_000  # that are searched
WEAKEST = 1e-3  # a mode below this share of the first is not waited for
_COARSE, _FINE, _CANDIDATES = 80, 2000, 300


@dataclass(frozen=True, eq=False)
class Illusion:
    """A prediction whose `peak` lies `size` above both the `truth` and its start at 0.

    `duration` is the time that it spends above half that size, and NaN if it stays there.
    """

    item: str
    feature: str
    truth: float
    peak: float
    size: float
    time: float
    duration: float
    course: tuple[Array, Array] = field(repr=False)  # times, and the prediction at each


def find_illusions(
    learning: Learning, values: Array, items: Sequence[str], features: Sequence[str], count: int
) -> list[Illusion]:
    """Illusions by size, among pairs whose item has less of the feature than the mean item.

    The features take turns, so that the list is not one common feature over and over.
    """
    first = np.nanmin(learning.times.t_half) / 2
    last = learning.end(int(np.sum(learning.s > WEAKEST * learning.s[0])))
    rows, columns = _candidates(learning, values, np.geomspace(first, last, _COARSE), count)
    time = np.append(0, np.geomspace(first / 4, 1.5 * last, _FINE))
    traces = (learning.v[rows] * learning.u[columns]) @ learning.strength(time).T
    truths, unit = values[rows, columns], max(values.max(), -values.min())
    sizes = traces.max(axis=1) - np.maximum(truths, 0)
    # Rounded, so that pairs which are equal by symmetry come in the table's order.
    order = np.lexsort((columns, rows, -(sizes / unit).round(9)))
    order = order[sizes[order] >= LEAST * unit]
    found = []
    for at in order[np.sort(_in_turns(columns[order])[:count])]:
        trace, size = traces[at], float(sizes[at])
        top, pair = int(trace.argmax()), (items[rows[at]], features[columns[at]])
        truth, peak, when = float(truths[at]), float(trace[top]), float(time[top])
        duration = _width(time, trace - (peak - size / 2), top)
        found.append(Illusion(*pair, truth, peak, size, when, duration, (time, trace.copy())))
    return found


def _candidates(learning: Learning, values: Array, time: Array, count: int) -> tuple[Array, Array]:
    """The items and features of the pairs that rise furthest on a coarse grid of times."""
    n_items, n_features = values.shape
    room = max(int(MAX_PAIRS**0.5), MAX_PAIRS // n_features)
    rows = _heaviest(learning.v * learning.s, room)
    columns = _heaviest(learning.u * learning.s, MAX_PAIRS // min(room, n_items))
    u, v, truth = learning.u[columns], learning.v[rows], values[np.ix_(rows, columns)]

    predicted, peak = np.zeros(truth.shape), np.zeros(truth.shape)
    held = np.zeros(len(learning.s))
    for strength in learning.strength(time):
        moved = np.abs(strength - held) > 1e-3 * learning.final  # few modes rise at any one time
        predicted += (v[:, moved] * (strength - held)[moved]) @ u[:, moved].T
        held[moved] = strength[moved]
        np.maximum(peak, predicted, out=peak)
    lacking = truth < values.mean(axis=0)[columns] - 1e-9 * np.abs(truth).max()
    sizes = np.where(lacking, peak - np.maximum(truth, 0), 0).ravel()
    # The coarse grid can miss a little of a peak.
    best = np.flatnonzero(sizes >= LEAST / 2 * max(values.max(), -values.min()))
    i, j = np.unravel_index(best[np.argsort(-sizes[best], kind="stable")], truth.shape)
    # The largest of all, in case a feature's first falls short, and the first few of each feature.
    most = _CANDIDATES + 2 * count
    chosen = np.union1d(np.arange(len(j))[:most], _in_turns(j)[:most])
    return rows[i[chosen]], columns[j[chosen]]


def _in_turns(features: Array) -> Array:
    """The positions of each feature's first entry, then of each one's second, and so on."""
    order = np.argsort(features, kind="stable")
    turns = np.empty(len(features), int)
    turns[order] = np.arange(len(order)) - np.searchsorted(features[order], features[order])
    return np.argsort(turns, kind="stable")


def _heaviest(loadings: Array, count: int) -> Array:
    return np.sort(np.argsort(-np.linalg.norm(loadings, axis=1), kind="stable")[:count])


def _width(time: Array, height: Array, top: int) -> float:
    """How long `height` is positive around the position `top`."""
    below = np.flatnonzero(height < 0)
    if not len(below) or not below[0] < top < below[-1]:
        return np.nan
    before, after = below[below < top][-1], below[below > top][0]
    rise, fall = [before, before + 1], [after, after - 1]
    return float(np.interp(0, height[fall], time[fall]) - np.interp(0, height[rise], time[rise]))
