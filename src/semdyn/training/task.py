"""The task of a phase."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION, Modes, decompose
from semdyn.data.table import Table


class Form(NamedTuple):
    """The sizes and ties of a task. Runs whose tasks have one form can be started together."""

    shape: tuple[int, int]
    n_inputs: int | None
    rank: int
    spanned: int  # columns of `Task.span`
    ties: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Task:
    """What a network is to learn: a table, and all that follows from it. Its runs share it."""

    table: Table

    @cached_property
    def modes(self) -> Modes:
        """The modes of Σyx."""
        return decompose(self.table.correlation)

    @cached_property
    def form(self) -> Form:
        """Its sizes and ties."""
        inputs, modes = self.table.inputs, self.modes
        if inputs is None:
            return Form(self.table.values.shape, None, modes.rank, modes.rank, modes.ties)
        shape, spanned = self.table.values.shape, self.span.shape[1]
        return Form(shape, inputs.shape[1], modes.rank, spanned, modes.ties)

    @cached_property
    def energy(self) -> float:
        """The loss of a network that predicts nothing."""
        values = self.modes.s if self.table.inputs is None else self.table.values.ravel(order="K")
        return float(values @ values) / 2

    @cached_property
    def span(self) -> Array:
        """An orthonormal basis of the targets, (feature, …), that begins with the modes' u."""
        u, targets = self.modes.u, self.table.values.T
        if self.table.inputs is None:
            return u
        rest = decompose(targets - u @ (u.T @ targets))
        extra = rest.u[:, rest.s > RESOLUTION * np.sqrt(2 * self.energy)]
        return np.hstack([u, extra - u @ (u.T @ extra)])

    def project(self, weights: Array) -> Array:
        """spanᵀ · weights, without forming the span."""
        for factor in self.modes.factors if self.table.inputs is None else [self.span]:
            weights = factor.T @ weights
        return weights

    @cached_property
    def targets(self) -> Array:
        """The targets in the basis `span`, (…, item)."""
        if self.table.inputs is None:
            return np.asarray((self.modes.v * self.modes.s).T)
        return np.asarray(self.span.T @ self.table.values.T)

    @cached_property
    def probe(self) -> Array:
        """(item, mode) weights that turn a linear network's predictions into W·v."""
        inputs = self.table.inputs
        if inputs is None:
            return self.modes.v
        return np.asarray(np.linalg.pinv(inputs, rcond=RESOLUTION).T @ self.modes.v)

    @cached_property
    def goals(self) -> Array:
        """Each mode's strength in the least-squares map: s, or s/d for inputs of variance d."""
        if self.table.inputs is None:
            return self.modes.s
        return np.asarray(np.sum((self.table.values @ self.modes.u) * self.probe, axis=0))

    @cached_property
    def aligned(self) -> bool:
        """Whether the modes' v are eigenvectors of Σx, as the closed forms assume."""
        inputs, modes = self.table.inputs, self.modes
        if inputs is None:
            return True
        image = inputs.T @ (inputs @ modes.v)
        return bool(np.allclose(image * self.goals / modes.s, modes.v, rtol=0, atol=1e-8))
