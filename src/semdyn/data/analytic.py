"""Models whose spectrum follows from their keys, without drawing a table."""

from abc import abstractmethod

import numpy as np

from semdyn.arrays import Array
from semdyn.data.model import Model
from semdyn.data.preprocessing import input_gains


class Analytic(Model):
    """A model that knows its centred table's expected spectrum, from which that of Σyx follows."""

    _drawn_inputs = None

    @abstractmethod
    def _squares(self) -> tuple[Array, float]:
        """The centred, unscaled table's non-null s², largest first, and its expected ‖O‖²."""

    def spectrum(self) -> Array:
        return self._as_trained(*self._squares())

    def spectrum_theory(self) -> Array:
        return self.spectrum()

    def input_spectrum(self) -> tuple[Array, float]:
        gains = self._gains(*self._squares())
        return gains, float(gains[0])

    def _gains(self, squares: Array, energy: float) -> Array:
        return input_gains(squares, energy / self.shape[0], self.input_correlation)

    def _as_trained(self, squares: Array, energy: float) -> Array:
        """Singular values of Σyx = OᵀΣx^½. Σx shares the analyzers, so each grows by √gain."""
        return np.asarray(np.sqrt(squares * self._gains(squares, energy)) / self._divisor)
