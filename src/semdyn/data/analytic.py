"""Models whose spectrum follows from their keys, without drawing a table."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from semdyn.arrays import Array
from semdyn.data.model import Model
from semdyn.data.preprocessing import input_gains
from semdyn.data.table import Table


class Analytic(Model):
    """A model that knows its centred table's expected modes, from which those of Σyx follow."""

    _outline = Table(np.empty((0, 0)))

    @property
    @abstractmethod
    def _squares(self) -> Array:
        """The centred, unscaled table's expected s², in the model's own order."""

    @abstractmethod
    def _vectors(self, indices: Array) -> Array:
        """The unit analyzers at these places in that order, (item, index)."""

    @property
    def _energy(self) -> float:
        """That table's expected ‖O‖²."""
        return float(self._squares.sum())

    @property
    def _closed_form(self) -> bool:
        """Whether `_squares` and `_vectors` hold. If not, a table is decomposed."""
        blurred = self.holdout and self.input_correlation  # inputs are made without the held-out
        return not (self.weighted or self.autoassociate or blurred)

    @property
    def planned_from_a_table(self) -> bool:
        return not self._closed_form

    @cached_property
    def _order(self) -> Array:
        """The places of the non-null modes, strongest first."""
        rank = min(int(np.count_nonzero(self._squares)), self._max_rank)
        return np.argsort(-self._squares, kind="stable")[:rank]

    def spectrum(self) -> Array:
        if not self._closed_form:
            return super().spectrum()
        return self._as_trained(self._squares[self._order])

    def spectrum_theory(self) -> Array:
        return self.spectrum() if self._closed_form else super().spectrum_theory()

    def input_spectrum(self) -> tuple[Array, float]:
        if not self._closed_form:
            return super().input_spectrum()
        gains = self._gains(self._squares[self._order])
        return gains, float(gains[0])

    def analyzers(self) -> Array:
        return self._vectors(self._order) if self._closed_form else super().analyzers()

    def _gains(self, squares: Array) -> Array:
        return input_gains(squares, self._energy / self.shape[0], self.input_correlation)

    def _as_trained(self, squares: Array) -> Array:
        """Singular values of Σyx = OᵀΣx^½. Σx shares the analyzers, so each grows by √gain."""
        return np.asarray(np.sqrt(squares * self._gains(squares)) / self._divisor(self.shape))
