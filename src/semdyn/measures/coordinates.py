"""Where a tied embedding has put each item along each mode."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run


class Coordinates(Measure):
    """Each item's trained vector, projected on the direction Wᵀv that a mode v has taken.

    A learned mode of eigenvalue λ has the coordinates √λ·v, whatever the rotation of the units.
    """

    name = "coordinates"
    any_network = True
    variables = {"item_coordinate": Variable(("item", "mode"), "coordinate", bulky=True)}

    def applies(self, model: Model, settings: Settings) -> bool:
        return settings.network.module == "tied" and not model.masked

    def measure(self, run: Run) -> dict[str, Array]:
        (embedding,) = run.final.weights
        directions = embedding @ run.modes.v[:, : run.settings.modes]
        lengths = np.linalg.norm(directions, axis=0)
        directions /= np.where(lengths > 0, lengths, 1)
        return {"item_coordinate": run.per_mode(embedding.T @ directions)}
