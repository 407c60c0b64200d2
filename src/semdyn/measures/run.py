"""One trained run, as the measures see it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.data.modes import Modes
from semdyn.engine.training.damage import units_left
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.train import Outcome
from semdyn.measures.exact import Solution, solution_of
from semdyn.measures.net import Net
from semdyn.measures.optimum import best_modes
from semdyn.measures.validity import predictable_start

# Entries of the predicted tables that are worked on together.
PIECE = 2**21


@dataclass(frozen=True, eq=False)
class Run:
    """One trained run, as `Measure.measure` is given it. `Measure` has an example.

    Args:
        model, problem: The data model, and the table, keys, seed and start that were trained.
        outcome, row: What training gave for the whole batch, and this run's row of it.
    """

    model: Model
    problem: Problem
    outcome: Outcome
    row: int

    @property
    def settings(self) -> Settings:
        """The point's network, training and recording keys."""
        return self.problem.settings

    @property
    def table(self) -> Table:
        """The table as trained on."""
        return self.problem.task.table

    @property
    def modes(self) -> Modes:
        """All of the table's modes, recorded or not."""
        return self.problem.task.modes

    @property
    def time(self) -> Array:
        """The time of each snapshot, in τ."""
        return np.asarray(self.outcome.time[self.row])

    @property
    def capacity(self) -> int:
        """How many of the table's modes a linear network of this width can hold."""
        return self.settings.network.capacity(self.modes.rank)

    @cached_property
    def best(self) -> Modes:
        """The modes of the best predictions that a linear map makes, each item's times √p."""
        return best_modes(self.problem.task)

    @cached_property
    def solution(self) -> Solution | None:
        """The exact flow from its starting weights, where single modes' forms do not serve."""
        return solution_of(self.problem)

    def on_items(self, vectors: Array) -> Array:
        """Each item's input projected on (input, k) vectors, (item, k)."""
        return vectors if self.table.inputs is None else self.table.inputs @ vectors

    def per_mode(self, values: Array) -> Array:
        """(…, mode) values cut, or padded with NaN, to the recorded modes."""
        result = np.full((*values.shape[:-1], self.settings.modes), np.nan)
        result[..., : values.shape[-1]] = values[..., : self.settings.modes]
        return result

    def pieces(self, count: int | None = None) -> Iterator[slice]:
        """The snapshots, or `count` times, in stretches whose predictions fit in memory."""
        layout = self.problem.layout
        size = max(layout.size, layout.n_features * max(layout.n_items, layout.widths[-2]))
        step = max(1, PIECE // size)
        return (slice(low, low + step) for low in range(0, count or layout.snapshots, step))

    @cached_property
    def initial(self) -> Net:
        """The network before training."""
        return self._net(self.problem.state.values)

    @cached_property
    def final(self) -> Net:
        """The trained network."""
        return self._net(self.outcome.final[self.row])

    def at(self, snapshots: int | slice = slice(None)) -> Net:
        """The network at one snapshot, or at several. The measure must set `needs_states`."""
        assert self.outcome.states is not None, "the measure must set needs_states"
        return self._net(self.outcome.states[self.row, snapshots])

    def rotated(self, snapshots: slice = slice(None)) -> list[Array]:
        """The weight matrices in the basis of training, which keeps norms and all their digits."""
        assert self.outcome.states is not None, "the measure must set needs_states"
        parts = self.problem.state.basis.matrices(self.outcome.states[self.row, snapshots])
        return parts[: self.settings.network.depth]

    def strength_theory(self, time: Array) -> Array:
        """The closed-form strength of all the table's modes, (…, mode); NaN where none holds."""
        network, decay = self.settings.network, self.settings.train.weight_decay
        s, start, time = self.modes.s, predictable_start(self.problem), np.asarray(time)[..., None]
        keys = {"gain": s / self.problem.task.goals, "imbalance": network.imbalance * (start != 0)}
        return theory.strength(network.depth, time, s, start, decay=decay, **keys)

    def _net(self, state: Array) -> Net:
        weights = self.problem.state.basis.restore(state)
        layout, table = self.problem.layout, self.table
        alive = units_left(self.problem.state.intact, layout)
        return Net(layout.functions, weights, table.inputs, table.context, alive)
