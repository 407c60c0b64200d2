"""Hidden representations over time, and their paths under multidimensional scaling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.data import Model
from semdyn.data.modes import decompose
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.measure import LayerMeasure, Variable, with_theory
from semdyn.measures.net import Net, find_submodule
from semdyn.measures.run import Run
from semdyn.measures.twins import ExactTwin, Twin
from semdyn.measures.validity import has_effective_start

# An axis has a twin if its spread differs from its neighbours' by this many times the twin's error.
APART = 2


@dataclass(frozen=True, kw_only=True)
class Representations(LayerMeasure):
    """Hidden activity, and one classical MDS embedding of every item at every snapshot."""

    name = "representations"
    version = 2
    whole_table = True
    needs_states = True
    variables = {
        "representation": Variable(("snapshot", "unit", "item"), "hidden activity"),
        **with_theory("mds_path", ("snapshot", "item", "mds_axis"), "MDS coordinate"),
        **with_theory("mds_share", ("mds_axis",), "share of the variance on the axis"),
    }

    dimensions: int = key(2, "Number of MDS axes.", ge=1, le=64)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        sizes, module = {"mds_axis": self.dimensions}, settings.module
        if module:
            sizes["unit"] = dict(module.activities)[find_submodule(module, self.layer)]
        return sizes

    def measure(self, run: Run) -> dict[str, Array]:
        activity = self._activity(run, run.at)
        path, spread = _embed(activity, self.dimensions)
        values = {"representation": activity, "mds_path": path, "mds_share": self._share(spread)}
        twin = Twin.of(run)
        if not (twin and has_effective_start(run.problem) and twin.learned.any()):
            return values
        hidden = (
            _aligned_activity(twin) if isinstance(twin, ExactTwin) else self._activity(run, twin.at)
        )
        ideal, spread = _embed(hidden, self.dimensions)
        # An axis has no sign of its own, so the twin's follows the measured one.
        ideal *= np.where(np.sum(ideal * path, axis=(0, 1)) < 0, -1, 1)
        # Axes of nearly equal spread mix at the least error.
        each = padded(spread, (self.dimensions + 1,))
        close = (each[:-1] > 0) & (-np.diff(each) < APART * twin.error * each[:-1])
        ideal[..., close | np.append(False, close[:-1])] = np.nan
        return values | {"mds_path_theory": ideal, "mds_share_theory": self._share(spread)}

    def _share(self, spread: Array) -> Array:
        return padded(spread**2 / np.sum(spread**2), (self.dimensions,))

    def _activity(self, run: Run, at: Callable[[slice], Net]) -> Array:
        return np.concatenate([at(chunk).activity(self.layer) for chunk in run.chunks()])


def _aligned_activity(twin: ExactTwin) -> Array:
    """Return an exact twin's hidden activity, (snapshot, unit, item), in one frame throughout.

    The solution leaves the hidden layer's rotation open at each time. The flow itself never rotates
    it, so each snapshot is rotated to lie as near as it can to the one before.
    """
    activity, before = [], None
    for net in map(twin.at, twin.run.chunks()):
        for first, second, hidden in zip(*net.layers, net.activities[0], strict=True):
            weights = np.hstack([first, second.T])
            left, _, right = np.linalg.svd((weights if before is None else before) @ weights.T)
            before = left @ right @ weights
            activity.append(left @ right @ hidden)
    return np.array(activity)


def _embed(activity: Array, dimensions: int) -> tuple[Array, Array]:
    """Embed the activity by classical MDS. For Euclidean distances that is PCA of the points.

    Returns the paths, (snapshot, item, axis), and the spread along every axis, embedded or not.
    """
    n_snapshots, n_units, n_items = activity.shape
    # With the last snapshot first, the trained items decide the signs and the tied axes.
    points = activity[::-1].transpose(1, 0, 2).reshape(n_units, -1)
    axes = decompose(points - points.mean(axis=1, keepdims=True))
    path = padded(axes.v * axes.s, (points.shape[1], dimensions))
    return path.reshape(n_snapshots, n_items, dimensions)[::-1], axes.s
