"""The paper's small example: two animals and two plants."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data.analytic import Analytic
from semdyn.data.model import Layered
from semdyn.data.preprocessing import centred
from semdyn.data.table import Table
from semdyn.data.wavelets import wavelets

_FEATURES = ("grow", "move", "roots", "fly", "swim", "leaves", "petals")
_ITEMS = {
    "canary": ("grow", "move", "fly"),
    "salmon": ("grow", "move", "swim"),
    "oak": ("grow", "roots", "leaves"),
    "rose": ("grow", "roots", "petals"),
}
_VALUES = np.array([[name in has for name in _FEATURES] for has in _ITEMS.values()], dtype=float)
_WAVELETS = wavelets((2, 2), np.arange(4))
_LEVEL_STARTS = [0, 1, 2]


class FourItems(Analytic, Layered):
    """A fixed table of 4 items and 7 features, whose similarity is that of a 2 × 2 tree."""

    name = "four_items"
    sampled = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(_ITEMS), len(_FEATURES)

    def draw(self, rng: np.random.Generator) -> Table:
        return Table(_VALUES.copy(), tuple(_ITEMS), _FEATURES)

    def analyzers(self) -> Array:
        return _WAVELETS[:, self._order()]

    def level_analyzers(self) -> list[Array]:
        return np.split(_WAVELETS.copy(), _LEVEL_STARTS[1:], axis=1)

    def level_spectrum(self) -> Array:
        squares = self._wavelet_squares()
        return self._as_trained(squares[_LEVEL_STARTS], float(squares.sum()))

    def _squares(self) -> tuple[Array, float]:
        squares = self._wavelet_squares()
        return squares[self._order()], float(squares.sum())

    def _wavelet_squares(self) -> Array:
        """Each wavelet's s². All items have three features, so centring keeps these as modes."""
        return np.asarray(np.sum((_WAVELETS.T @ centred(_VALUES, self.center)) ** 2, axis=1))

    def _order(self) -> Array:
        return np.argsort(-self._wavelet_squares(), kind="stable")[: self._max_rank]
