"""One trained run, as the measures see it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.data.modes import Modes
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.train import Outcome
from semdyn.measures.exact import Solution, exact_solution
from semdyn.measures.net import Net, net_of
from semdyn.measures.optimum import best_modes
from semdyn.measures.validity import predictable_start

# The number of predictions, or of weights, that a chunk of snapshots may hold.
CHUNK_SIZE = 2**21


@dataclass(frozen=True, eq=False)
class Run:
    """One trained run, which semdyn builds and hands to `Measure.measure`.

    `Measure` has an example.

    Args:
        model: The data model.
        problem: The table, keys, seed and start that were trained.
        outcome: What training gave for the whole batch.
        row: This run's row in the batch.

    Attributes:
        settings: The point's network, training and recording keys.
        table: The table as trained on.
        modes: All of the table's modes, recorded or not.
        time: The time of each snapshot, in τ.
        predictions: The trained network's output, (item, feature).
    """

    model: Model
    problem: Problem
    outcome: Outcome
    row: int
    # The last result of `at`. Each measure asks for the same, and a module's pass is slow.
    _last: dict[str, Net] = field(default_factory=dict, init=False, repr=False)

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
    def predictions(self) -> Array:
        """The trained network's output, (item, feature)."""
        return self.final.predictions.T

    @property
    def capacity(self) -> int:
        """How many of the table's modes a linear network of this width can hold."""
        return self.settings.network.capacity(self.modes.rank)

    @cached_property
    def best_modes(self) -> Modes:
        """The modes of the least-squares predictions. See `optimum.best_modes`."""
        return best_modes(self.problem.task)

    @cached_property
    def solution(self) -> Solution | None:
        """The exact flow from the starting weights, if the run needs one and has one."""
        return exact_solution(self.problem)

    def on_items(self, vectors: Array) -> Array:
        """Project each item's input on some (input, k) vectors. Returns (item, k)."""
        return vectors if self.table.inputs is None else self.table.inputs @ vectors

    def per_mode(self, values: Array) -> Array:
        """Cut (…, mode) values to the recorded modes, or pad them with NaN to that length."""
        result = np.full((*values.shape[:-1], self.settings.modes), np.nan)
        result[..., : values.shape[-1]] = values[..., : self.settings.modes]
        return result

    def chunks(self, count: int | None = None) -> Iterator[slice]:
        """Split the snapshots, or `count` times, into chunks whose predictions fit in memory."""
        layout, module = self.problem.layout, self.settings.module
        size = max(layout.size, layout.n_features * max(layout.n_items, layout.network.width))
        if module:
            size = max(size, layout.n_items * sum(units for _, units in module.activities))
        step = max(1, CHUNK_SIZE // size)
        if count is None:
            count = len(self.time)
        return (slice(low, low + step) for low in range(0, count, step))

    @cached_property
    def initial(self) -> Net:
        """The network before training."""
        return net_of(self.problem, self.problem.state.values)

    @cached_property
    def final(self) -> Net:
        """The trained network."""
        return net_of(self.problem, self.outcome.final[self.row])

    def at(self, snapshots: int | slice = slice(None)) -> Net:
        """Return the network at one snapshot or several. The measure must set `needs_states`."""
        assert self.outcome.states is not None, "the measure must set needs_states"
        label = repr(snapshots)
        if label not in self._last:
            self._last.clear()
            self._last[label] = net_of(self.problem, self.outcome.states[self.row, snapshots])
        return self._last[label]

    def rotated_weights(self, snapshots: slice = slice(None)) -> list[Array]:
        """Return each parameter's matrix in the basis of training, where no digit has been lost."""
        assert self.outcome.states is not None, "the measure must set needs_states"
        return self.problem.state.basis.matrices(self.outcome.states[self.row, snapshots])

    def strength_theory(self, time: Array) -> Array:
        """Return every mode's closed-form strength, (…, mode), or NaN where none holds."""
        network, decay = self.settings.network, self.settings.train.weight_decay
        s, start = self.modes.s, predictable_start(self.problem)
        return theory.strength(
            network.depth,
            np.asarray(time)[..., None],
            s,
            start,
            decay=decay,
            gain=s / self.problem.task.goals,
            imbalance=np.where(start != 0, network.imbalance, 0.0),
        )
