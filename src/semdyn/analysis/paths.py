"""The items' paths through the hidden layer, projected on a plane."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semdyn.analysis.learning import Learning
from semdyn.arrays import Array
from semdyn.engine.modes import decompose

MAX_ITEMS = 60
SNAPSHOTS = 120
_STAGES, _STEPS = 6, 100


@dataclass(frozen=True, eq=False)
class Paths:
    """`stress` is the relative error of the distances on the plane (Kruskal's stress)."""

    items: tuple[str, ...]  # the most typical first, if the table has too many to follow
    time: Array  # (snapshot,)
    points: Array  # (snapshot, item, 2)
    modes: int
    stress: float


def hidden_paths(learning: Learning, items: Sequence[str], modes: int) -> Paths:
    """Where the first `modes` modes take the items, until the last of those is learned."""
    chosen = _chosen(learning.v[:, :modes])
    first, last = np.nanmin(learning.times.t_half) / 2, learning.end(modes)
    # Early modes rise faster, so the snapshots crowd at the start.
    time = np.append(0, np.geomspace(first, last, SNAPSHOTS - 1))
    hidden, stages = (
        np.sqrt(learning.strength(times))[:, None, :modes] * learning.v[chosen, :modes]
        for times in (time, np.linspace(last, 0, _STAGES, endpoint=False))
    )
    projection, stress = _projection(np.vstack([*stages, np.zeros(modes)]))
    return Paths(tuple(items[at] for at in chosen), time, hidden @ projection, modes, stress)


def _chosen(v: Array) -> Array:
    """The two most typical items at each end of each mode, then others spread over the table."""
    order = np.argsort(-v.round(9), axis=0, kind="stable")
    ends = np.stack([order[:2], order[::-1][:2]], axis=-1).ravel()
    spread = np.linspace(0, len(v) - 1, min(len(v), MAX_ITEMS)).round().astype(int)
    spread = np.random.default_rng(0).permutation(spread)
    return np.array(list(dict.fromkeys([*ends, *spread]))[:MAX_ITEMS])


def _projection(points: Array) -> tuple[Array, float]:
    """The linear map to a plane that best keeps distances, by stress majorisation (SMACOF).

    Principal axes would be two of the modes, and would hide every split that the others make.
    """
    from scipy.spatial.distance import cdist

    points = points - points.mean(axis=0)
    wanted, inverse = cdist(points, points), np.linalg.pinv(points, rcond=1e-6)
    # On the principal axes alone the other modes have no gradient, so they start slightly mixed in.
    projection = 0.1 * np.random.default_rng(0).standard_normal((points.shape[1], 2))
    axes = decompose(points).v[:, :2]
    projection[:, : axes.shape[1]] += axes
    for _ in range(_STEPS):
        flat = points @ projection
        found = cdist(flat, flat)
        pull = np.divide(wanted, found, out=np.zeros_like(found), where=found > 0)
        projection = inverse @ (pull.sum(axis=1)[:, None] * flat - pull @ flat) / len(flat)
    axes = decompose(points @ projection).v  # the longer axis lies flat
    projection = np.pad(projection @ axes, ((0, 0), (0, 2 - axes.shape[1])))
    flat = points @ projection
    return projection, float(np.linalg.norm(cdist(flat, flat) - wanted) / np.linalg.norm(wanted))
