"""The task of a phase: a table, and what training derives from it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data.model import Model
from semdyn.data.modes import RESOLUTION, Modes, decompose, decompose_together, modes_of
from semdyn.data.table import Table
from semdyn.engine.dynamics.descent import Blocks

# Up to this many items, an SVD spends more time on NumPy's calls than on arithmetic.
FEW_ITEMS = 32


class TaskShape(NamedTuple):
    """What a layout must know about a table. It follows from a point's keys, whatever the seed."""

    n_items: int
    n_features: int
    n_inputs: int | None = None  # None for one-hot inputs
    n_context: int = 0
    weighted: bool = False  # whether items have frequencies
    masked: bool = False  # whether some entries are left out of the loss
    weighted_entries: bool = False  # whether each entry has its own weight in the loss
    n_blocks: int = 0  # of items that are shown in turn

    @classmethod
    def of(cls, model: Model) -> Self:
        """Return the shape of the tables that a model draws."""
        return cls(
            *model.shape,
            model.n_inputs,
            model.n_context,
            model.has_frequencies,
            model.masked,
            model.has_entry_weights,
            len(model.blocks or ()),
        )

    @property
    def entrywise(self) -> bool:
        """Whether an item's entries differ in importance, so that no SVD gives the optimum."""
        return self.masked or self.weighted_entries


class Form(NamedTuple):
    """The sizes and ties of a task. Runs whose tasks have one form can be started together."""

    shape: TaskShape
    rank: int
    spanned: int  # columns of `Task.span`
    ties: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Task:
    """What a network is to learn: a table, and cached quantities that all its runs share.

    The table includes the items' frequencies, the entries that are observed, and any test targets.
    """

    table: Table

    @cached_property
    def shape(self) -> TaskShape:
        table = self.table
        return TaskShape(
            table.values.shape[0],
            table.values.shape[1],
            None if table.inputs is None else table.inputs.shape[1],
            0 if table.context is None else table.context.shape[1],
            table.frequencies is not None,
            table.observed is not None,
            table.entry_weights is not None,
            0 if table.blocks is None else len(table.blocks),
        )

    @property
    def white(self) -> bool:
        """Whether Σx = I, so that the modes are those of the table itself."""
        return self.table.inputs is None and self.table.frequencies is None

    @cached_property
    def modes(self) -> Modes:
        """The modes of Σyx."""
        return modes_of(self.table)

    def spectrum_theory(self, model: Model) -> Array:
        """Return what the table's model predicts for the values of `modes`."""
        return model.spectrum_theory()

    @cached_property
    def form(self) -> Form:
        spanned = self.modes.rank if self.white else self.span.shape[1]
        return Form(self.shape, self.modes.rank, spanned, self.modes.ties)

    @property
    def patterns(self) -> dict[str, Array]:
        """The `inputs`, unless they are one-hot, and any `context`, with a column for each item."""
        given = {"inputs": self.table.inputs, "context": self.table.context}
        return {name: part.T for name, part in given.items() if part is not None}

    @property
    def frequencies(self) -> Array:
        """Each item's frequency, (item, 1)."""
        given = self.table.frequencies
        return np.ones((len(self.table.values), 1)) if given is None else given[:, None]

    @cached_property
    def blocks(self) -> Blocks | None:
        """The groups of items that are shown in turn, if there are any."""
        table = self.table
        return None if table.blocks is None else Blocks.of(table.blocks, table.block_epochs or 1)

    @property
    def importance(self) -> Array:
        """Each entry's weight in the loss, (item, feature); one column unless `entrywise`."""
        importance = self.frequencies
        for factor in self.table.observed, self.table.entry_weights:
            if factor is not None:
                importance = importance * factor
        return importance

    @cached_property
    def energy(self) -> float:
        """The squared-error loss of a network that predicts nothing."""
        if self.white and not self.shape.entrywise:
            return float(self.modes.s @ self.modes.s) / 2
        return float(np.sum(self.importance * self.table.training_values**2)) / 2

    @cached_property
    def span(self) -> Array:
        """An orthonormal basis of the targets, (feature, …), that begins with the modes' u."""
        u = self.modes.u
        if self.white:
            return u
        targets = self.table.training_values.T
        rest = decompose(targets - u @ (u.T @ targets))
        extra = rest.u[:, rest.s > RESOLUTION * np.linalg.norm(targets)]
        return np.hstack([u, extra - u @ (u.T @ extra)])

    def project(self, weights: Array) -> Array:
        """Return spanᵀ · weights, without forming the span."""
        for factor in self.modes.factors if self.white else [self.span]:
            weights = factor.T @ weights
        return weights

    @cached_property
    def targets(self) -> Array:
        """The targets in the basis `span`, (…, item)."""
        if self.white:
            return np.asarray((self.modes.v * self.modes.s).T)
        return np.asarray(self.span.T @ self.table.training_values.T)

    @cached_property
    def input_frame(self) -> Array:
        """An (input, item) matrix F such that FFᵀx = x for each input pattern x.

        It is the polar factor of the patterns, each scaled to a largest entry of 1. So it is the
        same on every machine, and is orthonormal if the patterns are independent.
        """
        inputs = np.asarray(self.table.inputs)
        sizes = np.abs(inputs).max(axis=1)
        patterns = decompose(inputs.T / np.where(sizes > 0, sizes, 1))
        return np.asarray(patterns.u @ patterns.v.T)

    @cached_property
    def probe(self) -> Array:
        """(item, mode) weights that turn a linear network's predictions into W·v."""
        inputs, roots = self.table.inputs, np.sqrt(self.frequencies)
        if inputs is None:
            return self.modes.v
        return np.asarray(roots * np.linalg.pinv(roots * inputs, RESOLUTION).T @ self.modes.v)

    @cached_property
    def goals(self) -> Array:
        """Each mode's strength in the least-squares map: s, or s/d for inputs of variance d."""
        if self.white:
            return self.modes.s
        return np.asarray(np.sum((self.table.training_values @ self.modes.u) * self.probe, axis=0))

    @cached_property
    def aligned(self) -> bool:
        """Whether the modes' v are eigenvectors of Σx, as the closed forms assume."""
        if self.white:
            return True
        inputs, modes = self.table.inputs, self.modes
        image = self.frequencies * (modes.v if inputs is None else inputs @ modes.v)
        if inputs is not None:
            image = inputs.T @ image
        return bool(np.allclose(image * self.goals / modes.s, modes.v, rtol=0, atol=1e-8))


def find_modes(tasks: Iterable[Task]) -> None:
    """Compute the `modes` of small tasks in stacks, which is quicker and changes no bit."""
    alike = defaultdict(list)
    for task in dict.fromkeys(tasks):
        items, features = task.table.values.shape
        small = items <= min(features, FEW_ITEMS)
        if type(task) is Task and task.white and small and "modes" not in vars(task):
            alike[items, features].append(task)
    for some in alike.values():
        found = decompose_together([task.table.correlation for task in some])
        for task, modes in zip(some, found, strict=True):
            vars(task)["modes"] = modes
