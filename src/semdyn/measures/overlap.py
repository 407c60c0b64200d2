"""How well a trained network has found the planted categories."""

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Planted
from semdyn.data.modes import decompose
from semdyn.engine.training.settings import Settings
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run
from semdyn.measures.validity import formula_applies

_SOURCES = {"": "", "_svd": ", the table's own", "_theory": ", theory"}


class Overlap(Measure):
    """The squared projection of each category's indicator on the map's top vectors.

    There are as many top vectors as categories. The summary drops `category` if there is only one.
    """

    name = "overlap"
    version = 2
    any_network = True
    variables = {
        f"{side}_overlap{suffix}": Variable(("category",), f"squared {side} overlap{source}")
        for side in ("item", "feature")
        for suffix, source in _SOURCES.items()
    }

    def applies(self, model: Model, settings: Settings) -> bool:
        return isinstance(model, Planted)

    def sizes(self, model: Model, settings: Settings) -> dict[str, int]:
        assert isinstance(model, Planted)
        return {"category": model.n_categories}

    def measure(self, run: Run) -> dict[str, Array]:
        model = run.model
        assert isinstance(model, Planted)
        items, features = model.indicators()
        count, values = len(items), {}
        u, _, v = run.final.svd
        vectors = {"": (u, v)}
        if not run.problem.task.shape.masked:
            plain = not (model.autoassociate or model.has_frequencies)
            own = run.modes if plain else decompose(run.table.values.T)
            vectors["_svd"] = own.u, own.v
        for suffix, (u, v) in vectors.items():
            values[f"item_overlap{suffix}"] = np.sum((items @ v[:, :count]) ** 2, axis=1)
            values[f"feature_overlap{suffix}"] = np.sum((features @ u[:, :count]) ** 2, axis=1)
        if model.center == "none" and _learns_all_categories(run, count):
            aspect = model.shape[0] / model.shape[1]
            twins = theory.planted_overlaps(model.coherences(), aspect)
            values["item_overlap_theory"], values["feature_overlap_theory"] = twins
        return values


def _learns_all_categories(run: Run, count: int) -> bool:
    """Return whether theory says that the trained map has the table's first `count` modes."""
    if not formula_applies(run.problem, "imbalance"):
        return False
    network = run.settings.network
    wide_enough = network.depth == 1 or network.units >= count
    decay = run.settings.train.weight_decay if network.depth > 1 else 0
    weakest = run.modes.s[min(count, run.modes.rank) - 1]
    return bool(wide_enough and (decay < weakest if network.depth == 2 else not decay))
