"""How a network with one hidden layer learns a table, by the closed forms, and its illusions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Table
from semdyn.data.modes import ESTIMATED_MODES, estimate_modes, needs_estimate
from semdyn.errors import InputError
from semdyn.measures.illusions import THRESHOLD, largest_first, peak_duration

CUTOFF = 0.01
# The closed forms time the modes only if Σx rotates none of them by more than this tangent.
MAX_COUPLING = 0.2
LARGEST = 1e100  # squares of squares of larger values overflow
# The most pairs of an item and a feature that are searched for illusions.
MAX_PAIRS = 4_000_000
# The search does not wait for a mode below this share of the first.
WEAKEST = 1e-3
# All pairs are followed over the coarse grid of times, and about so many over the fine one.
_COARSE_TIMES, _FINE_TIMES, _CANDIDATES = 80, 2000, 300


@dataclass(frozen=True, eq=False)
class Learning:
    """The table's modes, each rising from the strength `eps0` (Eq. 6). Time is in units of τ."""

    u: Array  # (feature, mode)
    s: Array  # (mode,)
    v: Array  # (item, mode): each item's input, projected on the mode
    ties: tuple[tuple[int, int], ...]
    eps0: float
    energy: float  # the sum of all squared singular values
    complete: bool  # whether these are all of the table's modes
    coupling: float  # how far the modes are from eigenvectors of Σx, as the closed forms assume

    @classmethod
    def of(cls, table: Table, eps0: float) -> Self:
        """Decompose a table. Raises `InputError` if there is nothing in it to learn."""
        inputs = table.inputs
        if max(table.values.max(), -table.values.min()) > LARGEST:
            raise InputError(f"the table has values beyond {LARGEST:g}. Use larger units.")
        matrix = table.values.T if inputs is None else table.values.T @ inputs
        if not matrix.any():
            raise InputError(
                "the table is all zeros, as read or once centred, so it has no modes to learn."
            )
        modes = estimate_modes(matrix)
        v, coupling = modes.v, 0.0
        if inputs is not None:
            v = inputs @ modes.v
            deflection = inputs.T @ v / np.sum(v**2, axis=0) - modes.v
            coupling = float(np.linalg.norm(deflection, axis=0).max())
        complete = not needs_estimate(matrix.shape) or len(modes.s) < ESTIMATED_MODES
        energy = float(np.einsum("ij,ij->", matrix, matrix))
        learning = cls(modes.u, modes.s, v, modes.ties, eps0, energy, complete, coupling)
        if eps0 > CUTOFF * learning.final[0]:
            raise InputError(
                f"{eps0:g} is no small start for a first mode that ends at "
                f"{learning.final[0]:.3g}. Use at most {CUTOFF * learning.final[0] / 2:.0e}.",
                key="eps0",
            )
        return learning

    @property
    def exact(self) -> bool:
        """Whether the inputs leave the modes uncoupled."""
        return self.coupling < 1e-7

    @property
    def timed(self) -> bool:
        """Whether the closed forms give the modes' times and strengths. If not, those are NaN."""
        return self.coupling <= MAX_COUPLING

    @cached_property
    def gain(self) -> Array:
        """The inputs' variance along each mode: 1 for one-hot inputs."""
        return np.asarray(np.sum(self.v**2, axis=0))

    @property
    def final(self) -> Array:
        """Each mode's strength at the end."""
        return np.asarray(self.s / self.gain)

    @cached_property
    def times(self) -> theory.Transition:
        """When each mode is learned. NaN for one that is weaker than its start."""
        times = theory.transition(2, self.s, self.eps0, CUTOFF, gain=self.gain)
        rises = (self.final > 2 * self.eps0) & self.timed
        return theory.Transition(*(np.where(rises, part, np.nan) for part in times))

    def end(self, count: int) -> float:
        """Return a time by which the first `count` modes are learned."""
        return 1.1 * float(np.nanmax(self.times.t_tot[:count]))

    def strength(self, time: ArrayLike) -> Array:
        """Return every mode's strength, (…, mode)."""
        time = np.asarray(time)[..., None]
        strength = theory.deep_strength(time, self.s, self.eps0, gain=self.gain)
        return strength if self.timed else np.full_like(strength, np.nan)

    def hidden(self, time: ArrayLike) -> Array:
        """Return every item's hidden vector, up to a rotation, as (…, item, mode) (Eq. 7)."""
        return np.asarray(np.sqrt(self.strength(time))[..., None, :] * self.v)

    def predictions(self, time: ArrayLike) -> Array:
        """Return the network's output, (…, item, feature)."""
        return theory.predictions(self.v, self.strength(time), self.u)


@dataclass(frozen=True, eq=False)
class Illusion:
    """A feature that the network credits to an item for a while, although the item lacks it.

    The prediction's `peak` lies `size` above both the `truth` and its start at 0. `duration` is the
    time that it spends above half that size, and NaN if it never comes back down.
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
    """Return the largest illusions among pairs whose item has less of the feature than average.

    The features take turns, so that the list is not one common feature over and over. Unlike the
    measure `illusions`, this counts only predictions that are too high, and also those that stay
    so.
    """
    first = np.nanmin(learning.times.t_half) / 2
    last = learning.end(int(np.sum(learning.s > WEAKEST * learning.s[0])))
    rows, columns = _candidates(learning, values, np.geomspace(first, last, _COARSE_TIMES), count)
    time = np.append(0, np.geomspace(first / 4, 1.5 * last, _FINE_TIMES))
    traces = (learning.v[rows] * learning.u[columns]) @ learning.strength(time).T
    truths, unit = values[rows, columns], max(values.max(), -values.min())
    sizes = traces.max(axis=1) - np.maximum(truths, 0)
    order = largest_first(sizes / unit, rows, columns)
    order = order[sizes[order] >= THRESHOLD * unit]
    found = []
    for at in order[np.sort(_in_turns(columns[order])[:count])]:
        trace, size = traces[at], float(sizes[at])
        top, pair = int(trace.argmax()), (items[rows[at]], features[columns[at]])
        truth, peak, when = float(truths[at]), float(trace[top]), float(time[top])
        duration = peak_duration(time, trace, top, size)
        found.append(Illusion(*pair, truth, peak, size, when, duration, (time, trace.copy())))
    return found


def _candidates(learning: Learning, values: Array, time: Array, count: int) -> tuple[Array, Array]:
    """Return the items and features of the pairs that rise furthest on a coarse grid of times."""
    n_items, n_features = values.shape
    most_rows = max(int(MAX_PAIRS**0.5), MAX_PAIRS // n_features)
    rows = _heaviest(learning.v * learning.s, most_rows)
    columns = _heaviest(learning.u * learning.s, MAX_PAIRS // min(most_rows, n_items))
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
    best = np.flatnonzero(sizes >= THRESHOLD / 2 * max(values.max(), -values.min()))
    i, j = np.unravel_index(best[np.argsort(-sizes[best], kind="stable")], truth.shape)
    # The largest of all, in case a feature's first falls short, and the first few of each feature.
    most = _CANDIDATES + 2 * count
    chosen = np.union1d(np.arange(len(j))[:most], _in_turns(j)[:most])
    return rows[i[chosen]], columns[j[chosen]]


def _in_turns(features: Array) -> Array:
    """Return the positions of each feature's first entry, then of each one's second, and so on."""
    order = np.argsort(features, kind="stable")
    turns = np.empty(len(features), int)
    turns[order] = np.arange(len(order)) - np.searchsorted(features[order], features[order])
    return np.argsort(turns, kind="stable")


def _heaviest(loadings: Array, count: int) -> Array:
    """Return the `count` rows of largest norm, in their own order."""
    return np.sort(np.argsort(-np.linalg.norm(loadings, axis=1), kind="stable")[:count])
