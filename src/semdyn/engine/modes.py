"""A table's modes: its SVD, with one choice of signs and of tied vectors on every machine."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from semdyn.arrays import Array
from semdyn.data.table import Table

# Singular values closer than this share of the largest are tied; those this close to 0 are null.
RESOLUTION = 1e-10
# The Gram matrix squares the condition number. Up to this one it still gives 12 digits.
GRAM_CONDITION = 100
# Entries of a unit vector, and their sum, count as zero below this when its sign is chosen.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Modes:
    """Σyx = u · diag(s) · vᵀ, strongest mode first, without null modes."""

    s: Array  # (mode,)
    v: Array  # (input, mode)
    ties: tuple[tuple[int, int], ...]  # start and stop of each block of tied modes
    factors: tuple[Array, ...]  # u, or two matrices whose product it is

    @cached_property
    def u(self) -> Array:
        """(feature, mode). It is as large as the table, and most runs never need it."""
        return reduce(np.matmul, self.factors)

    @property
    def rank(self) -> int:
        """The number of modes."""
        return len(self.s)

    def whole(self, count: int) -> int:
        """`count`, raised to the end of the tied block that it would cut."""
        return max([count, *(stop for start, stop in self.ties if start < count)])


def decompose(matrix: Array) -> Modes:
    """The modes of a (feature, input) matrix.

    Each v sums to a positive number or, if to zero, has a positive first entry. A tied block is
    spanned by the projections of the first inputs on it, made orthogonal in their order.
    """
    (*table, u), s, v = _svd(matrix)
    least = RESOLUTION * s[0]
    rank = int(np.count_nonzero(s > least))
    u, s, v = u[:, :rank], s[:rank], v[:, :rank]
    ties: tuple[tuple[int, int], ...] = ()
    if not (apart := s[:-1] - s[1:] > least).all():
        edges = [0, *(np.flatnonzero(apart) + 1).tolist(), rank]
        ties = tuple((start, stop) for start, stop in pairwise(edges) if stop - start > 1)
    for start, stop in ties:
        turn = _in_input_order(v[:, start:stop])
        u[:, start:stop] = u[:, start:stop] @ turn
        v[:, start:stop] = v[:, start:stop] @ turn
    leading = v.sum(axis=0)
    if (balanced := np.abs(leading) <= NEGLIGIBLE).any():
        first = v[(np.abs(v) > NEGLIGIBLE).argmax(axis=0), np.arange(rank)]
        leading = np.where(balanced, first, leading)
    signs = np.sign(leading)
    u *= signs
    v *= signs
    return Modes(s, v, ties, (*table, u))


def _svd(matrix: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """u's factors, s and v; through the small Gram matrix, which is faster, if it is accurate."""
    if matrix.shape[0] < matrix.shape[1]:
        factors, s, u = _svd(matrix.T)
        return (u,), s, reduce(np.matmul, factors)
    squares, v = np.linalg.eigh(matrix.T @ matrix)
    if squares[0] * GRAM_CONDITION**2 > squares[-1] > 0:
        s, v = np.sqrt(squares[::-1]), np.ascontiguousarray(v[:, ::-1])
        return (matrix, v / s), s, v
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return (u,), s, vt.T


def _in_input_order(block: Array) -> Array:
    """The rotation that makes a block's basis independent of the one that it came in."""
    size = block.shape[1]
    turn = np.zeros((size, size))
    found = 0
    for row in block:
        for _ in range(2):  # a second pass restores the orthogonality that rounding took
            row = row - turn @ (row @ turn)
        if (norm := np.linalg.norm(row)) > NEGLIGIBLE:
            turn[:, found] = row / norm
            found += 1
            if found == size:
                break
    return turn


class Form(NamedTuple):
    """What tasks must have in common for their runs to be posed together."""

    shape: tuple[int, int]
    n_inputs: int | None
    rank: int
    spanned: int  # columns of `Task.span`
    ties: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Task:
    """A table with all that follows from it alone. Runs on one table share it."""

    table: Table

    @cached_property
    def modes(self) -> Modes:
        """The modes of Σyx."""
        targets, inputs = self.table.values.T, self.table.inputs
        return decompose(targets if inputs is None else targets @ inputs)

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
