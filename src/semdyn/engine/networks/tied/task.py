"""A symmetric table as a task, whose modes are its eigenmodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import MAX_DENSE_ITEMS
from semdyn.data.model import Model
from semdyn.data.modes import FULL_SVD_LIMIT, RESOLUTION, Modes, eigenmodes, extreme_eigenpairs
from semdyn.data.table import Table
from semdyn.engine.training.basis import completed
from semdyn.engine.training.task import Task, TaskShape
from semdyn.errors import InputError

# Of a table that is not diagonalised, only so many modes are found.
LEADING = 64
# An entry may differ from its mirror image by this share of the largest, which is rounding.
ASYMMETRY = 1e-13


def has_eigenbasis(shape: TaskShape) -> bool:
    """Return whether the eigenvectors make the loss diagonal, and can all be found."""
    return not shape.entrywise and shape.n_items <= MAX_DENSE_ITEMS


@dataclass(frozen=True, eq=False)
class EigenTask(Task):
    """A symmetric table. Its modes have u = v and signed values, from the highest to the lowest."""

    @classmethod
    def of(cls, table: Table) -> Self:
        """Return a table's task, or raise `InputError` if WWᵀ cannot learn it."""
        fault = _misfit(table)
        if fault:
            raise InputError(f"tied {fault}", key="module")
        task = cls(table)
        # A positive entry on the diagonal proves a positive eigenvalue, and costs no decomposition.
        if table.training_values.diagonal().max() <= 0 and not np.any(task.growth > 0):
            fault = "tied learns only positive eigenvalues, and this table has none."
            raise InputError(f"{fault} Check its sign.", key="module")
        return task

    @property
    def diagonalised(self) -> bool:
        """Whether `modes` has all of them, and not only the `LEADING` ones."""
        return has_eigenbasis(self.shape) or self.shape.n_items <= FULL_SVD_LIMIT

    @cached_property
    def modes(self) -> Modes:
        return eigenmodes(self.table.training_values, None if self.diagonalised else LEADING)

    @cached_property
    def eigenvalues(self) -> Array:
        """The values of `modes`, followed by 0 for each null mode."""
        return np.pad(self.modes.s, (0, self.shape.n_items - self.modes.rank))

    @cached_property
    def eigenvectors(self) -> Array:
        """The vectors of `modes`, completed to a basis. Stored weights are in it."""
        vectors = self.modes.v
        return vectors if self.modes.rank == len(vectors) else completed(vectors)

    @cached_property
    def lowest(self) -> float:
        """The lowest eigenvalue."""
        if self.diagonalised:
            return float(self.eigenvalues.min())
        return float(extreme_eigenpairs(self.table.training_values, 1, "SA")[0][0])

    @cached_property
    def energy(self) -> float:
        values = self.table.training_values
        if self.shape.entrywise:
            return float(np.einsum("ij,ij,ij", self.importance, values, values)) / 2
        return float(np.vdot(values, values)) / 2

    @cached_property
    def folded_importance(self) -> Array:
        """Each entry's weight in the loss, with that of its mirror image moved above the diagonal.

        The errors are symmetric, so this leaves the loss as it is.
        """
        folded = np.array(np.broadcast_to(self.importance, self.table.values.shape))
        for row in range(len(folded)):  # in place, because it may be large
            folded[row, row + 1 :] += folded[row + 1 :, row]
            folded[row + 1 :, row] = 0
        return folded

    @cached_property
    def growth(self) -> Array:
        """The leading eigenvalues of the weighted table. Small weights grow at twice these."""
        if not self.shape.entrywise:
            return self.modes.s
        weighted = self.importance * self.table.training_values
        return eigenmodes((weighted + weighted.T) / 2, None if self.diagonalised else LEADING).s

    def spectrum_theory(self, model: Model) -> Array:
        """A model knows singular values, which are the eigenvalues only if none is negative."""
        if self.table.values.diagonal().min() >= 0 and self.lowest >= -RESOLUTION * self.modes.s[0]:
            return model.spectrum_theory()
        return np.full(self.shape.n_items, np.nan)


def _misfit(table: Table) -> str | None:
    """Return why a table does not suit the network, and what to do, or None if it suits."""
    values, (n_items, n_features) = table.training_values, table.values.shape
    if n_items != n_features:
        return (
            f"needs a symmetric table, and this one has {n_items:,} items and {n_features:,} "
            "features. Use model: corpus or kernel, or a table of similarities."
        )
    if table.inputs is not None or table.context is not None:
        return "has a vector for each item, and takes no input patterns or context. Remove them."
    if table.test_items is not None:
        return "would learn a test item from its column. Use holdout in place of test_items."
    if table.frequencies is not None:
        return (
            "learns an item from its column too, whatever the frequency or block of its row. "
            "Remove those, and weight the entries, as weighted: true does for a corpus."
        )
    if table.observed is not None and not np.array_equal(table.observed, table.observed.T):
        return "needs a symmetric table, whose blank or held-out entries come in mirrored pairs."
    if np.array_equal(values, values.T):
        return None
    gaps = np.abs(values - values.T)
    if gaps.max() <= ASYMMETRY * np.abs(values).max():
        return None
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    return (
        f"needs a symmetric table, and this one has {values[row, column]:.15g} at row {row + 1}, "
        f"column {column + 1}, but {values[column, row]:.15g} opposite. Average it with its "
        "transpose, and use center: none or grand."
    )
