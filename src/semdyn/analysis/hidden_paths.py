"""The items' paths through the hidden layer, laid in a plane by multidimensional scaling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semdyn.analysis.learning import Learning
from semdyn.arrays import Array
from semdyn.data.modes import decompose

MAX_ITEMS = 60
SNAPSHOTS = 120
# The predicted paths' plane is fitted at so many times, in so many steps.
_STAGES, _STEPS = 6, 100
# Likewise for a trained network's paths.
_FRAMES, _UNFOLDING_STEPS = 40, 200


@dataclass(frozen=True, eq=False)
class Paths:
    """Predicted paths in a plane. `stress` is the relative error of their distances (Kruskal)."""

    items: tuple[str, ...]  # the most typical first, if the table has too many to follow
    time: Array  # (snapshot,)
    points: Array  # (snapshot, item, 2)
    modes: int
    stress: float


def hidden_paths(learning: Learning, items: Sequence[str], modes: int) -> Paths:
    """Predict the items' paths in the first `modes` modes, until the last of those is learned."""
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
    """Choose the two most typical items at each end of each mode, then others from all over."""
    order = np.argsort(-v.round(9), axis=0, kind="stable")
    ends = np.stack([order[:2], order[::-1][:2]], axis=-1).ravel()
    spread = np.linspace(0, len(v) - 1, min(len(v), MAX_ITEMS)).round().astype(int)
    spread = np.random.default_rng(0).permutation(spread)
    return np.array(list(dict.fromkeys([*ends, *spread]))[:MAX_ITEMS])


def _projection(points: Array) -> tuple[Array, float]:
    """Return the linear map to a plane that best keeps distances, and its stress.

    It is found by stress majorisation (SMACOF). Principal axes would be two of the modes, and would
    hide every split that the others make.
    """
    points = points - points.mean(axis=0)
    wanted, inverse = _distances(points), np.linalg.pinv(points, rcond=1e-6)
    # On the principal axes alone the other modes have no gradient, so they start slightly mixed in.
    projection = 0.1 * np.random.default_rng(0).standard_normal((points.shape[1], 2))
    axes = decompose(points).v[:, :2]
    projection[:, : axes.shape[1]] += axes
    for _ in range(_STEPS):
        projection = inverse @ _majorised(points @ projection, wanted)
    axes = decompose(points @ projection).v  # puts the longer axis along x
    projection = np.pad(projection @ axes, ((0, 0), (0, 2 - axes.shape[1])))
    error = _distances(points @ projection) - wanted
    return projection, float(np.linalg.norm(error) / np.linalg.norm(wanted))


def unfolded(activity: Array, guide: Array) -> Array:
    """Return a trained network's paths, (frame, item, 2), from (snapshot, unit, item) activity.

    Classical MDS projects a tree's fine levels away. This keeps all distances as well as a plane
    can, by stress majorisation, which starts from the items' directions in `guide`, (item, 2).
    """
    points = (activity - activity.mean(axis=2, keepdims=True)).transpose(0, 2, 1)
    # Frames are even in the distance travelled, so that plateaus do not outweigh transitions.
    travelled = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=(1, 2))))
    points = points[
        np.unique(np.searchsorted(travelled, np.linspace(0, 0.999 * travelled[-1], _FRAMES)))
    ]
    flat = points.reshape(-1, points.shape[2])
    wanted = _distances(flat)
    plane = (np.linalg.norm(points, axis=2, keepdims=True) * guide).reshape(-1, 2)
    for _ in range(_UNFOLDING_STEPS):
        plane = _majorised(plane, wanted)
    return np.asarray(plane.reshape(*points.shape[:2], 2))


def _majorised(plane: Array, wanted: Array) -> Array:
    """Move the points one step towards the `wanted` distances (Guttman's transform)."""
    found = _distances(plane)
    pull = np.divide(wanted, found, out=np.zeros_like(found), where=found > 0)
    return np.asarray((pull.sum(axis=1, keepdims=True) * plane - pull @ plane) / len(plane))


def _distances(points: Array) -> Array:
    from scipy.spatial.distance import cdist  # slow to load

    return np.asarray(cdist(points, points))
