"""One trained run, as the measures see it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.engine.modes import Modes
from semdyn.engine.outcome import Outcome
from semdyn.engine.problem import Problem
from semdyn.engine.settings import NetworkKeys, Settings

# A Gaussian start counts as small for a mode while its own curvature is below this share of s.
SMALL_START = 0.25

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "relu": lambda x: np.maximum(x, 0),
}


@dataclass(frozen=True, eq=False)
class Net:
    """Weights in the table's own basis, at one moment or along a leading `snapshot` axis."""

    keys: NetworkKeys
    layers: list[Array]  # (…, to, from), first layer first
    biases: list[Array]  # (…, to, 1), or none at all
    inputs: Array | None  # (item, input), or None for one-hot inputs

    @cached_property
    def activities(self) -> list[Array]:
        """Each hidden layer's activity, (…, unit, item)."""
        activities: list[Array] = []
        for layer in range(len(self.layers) - 1):
            drive = self._drive(layer, activities[-1] if activities else None)
            activities.append(FUNCTIONS[self.keys.activation](drive))
        return activities

    @cached_property
    def predictions(self) -> Array:
        """The output for every item, (…, feature, item)."""
        drive = self._drive(-1, self.activities[-1] if self.activities else None)
        return np.asarray(FUNCTIONS[self.keys.output_activation](drive))

    def _drive(self, layer: int, below: Array | None) -> Array:
        if below is None and self.inputs is not None:
            below = self.inputs.T
        drive = self.layers[layer] if below is None else self.layers[layer] @ below
        return drive + self.biases[layer] if self.biases else drive


def predictable_start(problem: Problem) -> Array:
    """Each mode's effective start where the closed forms hold from it, and NaN elsewhere."""
    network, task, layout = problem.settings.network, problem.task, problem.layout
    if not network.linear or network.imbalance or not task.aligned:
        return np.full(task.modes.rank, np.nan)
    if network.init == "decoupled":
        return problem.effective_start
    n_inputs = layout.n_inputs or layout.n_items
    size = network.start_curvature(n_inputs, layout.n_features)
    if network.depth == 1:
        size = network.std * (n_inputs**0.5 + layout.n_features**0.5)
    return np.where(size < SMALL_START * task.modes.s, problem.effective_start, np.nan)


@dataclass(frozen=True, eq=False)
class Run:
    """Row `row` of a trained batch."""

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
        """(snapshot,)."""
        return np.asarray(self.outcome.time[self.row])

    @cached_property
    def final(self) -> Net:
        """The trained network."""
        return self._net(self.outcome.final[self.row])

    def at(self, snapshots: int | slice = slice(None)) -> Net:
        """The network at one snapshot, or at several. The measure must set `needs_states`."""
        assert self.outcome.states is not None, "the measure must set needs_states"
        return self._net(self.outcome.states[self.row, snapshots])

    def strength_theory(self, time: Array) -> Array:
        """The closed-form strength of all the table's modes, (…, mode); NaN where none holds."""
        modes, settings = self.modes, self.settings
        return theory.strength(
            settings.network.depth,
            np.asarray(time)[..., None],
            modes.s,
            predictable_start(self.problem),
            gain=modes.s / self.problem.task.goals,
            decay=settings.train.weight_decay,
        )

    def _net(self, state: Array) -> Net:
        return Net(self.settings.network, *self.problem.restore(state), self.table.inputs)
