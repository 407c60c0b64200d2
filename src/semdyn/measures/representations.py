"""Hidden representations over time, and their paths under multidimensional scaling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.data.modes import decompose
from semdyn.keys import key
from semdyn.measures.measure import LayerMeasure, Model, Run, Settings, Variable, with_theory
from semdyn.measures.net import Net
from semdyn.measures.twins import DecoupledTwin, Twin


@dataclass(frozen=True, kw_only=True)
class Representations(LayerMeasure):
    """Hidden activity, and one classical MDS embedding of every item at every snapshot."""

    name = "representations"
    needs_states = True
    variables = {
        "representation": Variable(("snapshot", "unit", "item"), "hidden activity"),
        **with_theory("mds_path", ("snapshot", "item", "mds_axis"), "MDS coordinate"),
        **with_theory("mds_share", ("mds_axis",), "share of the variance on the axis"),
    }

    dimensions: int = key(2, "Number of MDS axes.", ge=1, le=64)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        return {"mds_axis": self.dimensions}

    def measure(self, run: Run) -> dict[str, Array]:
        activity = self._activity(run, run.at)
        path, share = _embed(activity, self.dimensions)
        values = {"representation": activity, "mds_path": path, "mds_share": share}
        # An exact twin's hidden layer turns from one time to the next, and so has no path.
        if isinstance(twin := Twin.of(run), DecoupledTwin) and twin.outgrown.any():
            ideal, share = _embed(self._activity(run, twin.at), self.dimensions)
            # An axis has no sign of its own, so the twin's follows the measured one.
            ideal *= np.where(np.sum(ideal * path, axis=(0, 1)) < 0, -1, 1)
            values |= {"mds_path_theory": ideal, "mds_share_theory": share}
        return values

    def _activity(self, run: Run, at: Callable[[slice], Net]) -> Array:
        return np.concatenate([at(piece).activities[self.layer - 1] for piece in run.pieces()])


def _embed(activity: Array, dimensions: int) -> tuple[Array, Array]:
    """Classical MDS of Euclidean distances, which is PCA of the points and needs no distances."""
    n_snapshots, n_units, n_items = activity.shape
    # With the last snapshot first, the trained items decide the signs and the tied axes.
    points = activity[::-1].transpose(1, 0, 2).reshape(n_units, -1)
    axes = decompose(points - points.mean(axis=1, keepdims=True))
    path = padded(axes.v * axes.s, (points.shape[1], dimensions))
    share = padded(axes.s**2 / np.sum(axes.s**2), (dimensions,))
    return path.reshape(n_snapshots, n_items, dimensions)[::-1], share
