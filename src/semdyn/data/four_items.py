"""The paper's small example: two animals and two plants."""

from dataclasses import replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.preprocessing import centred
from semdyn.data.table import Table
from semdyn.data.tree import WaveletModel

_FEATURES = ("grow", "move", "roots", "fly", "swim", "leaves", "petals")
_ITEMS = {
    "canary": ("grow", "move", "fly"),
    "salmon": ("grow", "move", "swim"),
    "oak": ("grow", "roots", "leaves"),
    "rose": ("grow", "roots", "petals"),
}
_VALUES = np.array([[name in has for name in _FEATURES] for has in _ITEMS.values()], dtype=float)


class FourItems(WaveletModel):
    """A fixed table of 4 items and 7 features, whose similarity is that of a 2 × 2 tree."""

    name = "four_items"
    sampled = False
    shape = len(_ITEMS), len(_FEATURES)
    _branching = 2, 2
    _template = Table(_VALUES, tuple(_ITEMS), _FEATURES)

    def draw(self, rng: np.random.Generator) -> Table:
        return replace(self._template, values=_VALUES.copy())

    @property
    def _squared_spectrum(self) -> Array:
        """Each wavelet's s². Every item has three features, so they stay modes after centring."""
        parts = self._analyzers_at(np.arange(4)).T @ centred(_VALUES, self.center)
        return np.asarray(np.sum(parts**2, axis=1))
