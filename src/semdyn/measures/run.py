"""One trained run, as the measures see it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Table
from semdyn.engine.modes import RESOLUTION, Modes, decompose
from semdyn.engine.outcome import Outcome
from semdyn.engine.problem import Problem
from semdyn.engine.settings import NetworkKeys, Settings

# A Gaussian start counts as small for a mode while its own curvature is below this share of s.
SMALL_START = 0.25
# A mode follows the closed form only while modes that do not fit take less of it than this.
CROWDED = 0.05
# Entries of the predicted tables that are worked on together.
PIECE = 2**21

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

    @cached_property
    def factors(self) -> tuple[Array, Array] | None:
        """(…, feature, k) and (…, k, item) whose product is `predictions`, if it is one."""
        if not self.activities or self.keys.output_activation != "linear":
            return None
        writing, reading = self.layers[-1], self.activities[-1]
        if self.biases:
            writing = np.concatenate([writing, self.biases[-1]], axis=-1)
            reading = np.concatenate([reading, np.ones_like(reading[..., :1, :])], axis=-2)
        return writing, reading

    def between(self, left: Array, right: Array) -> Array:
        """leftᵀ · predictions · right, for weights (feature, m) and (item, n)."""
        if self.factors is None:
            return np.asarray(left.T @ self.predictions @ right)
        writing, reading = self.factors
        return np.asarray((left.T @ writing) @ (reading @ right))

    def paired(self, left: Array, right: Array) -> Array:
        """The diagonal of `between`, (…, m)."""
        if self.factors is None:
            return np.asarray(np.sum(left * (self.predictions @ right), axis=-2))
        writing, reading = self.factors
        return np.asarray(np.sum((writing.mT @ left) * (reading @ right), axis=-2))

    def entries(self, features: Array, items: Array) -> Array:
        """The predictions for pairs of indices, (…, pair)."""
        if self.factors is None:
            return self.predictions[..., features, items]
        writing, reading = self.factors
        return np.asarray(np.sum(writing[..., features, :].mT * reading[..., items], axis=-2))

    @property
    def squared_norm(self) -> Array:
        """The sum of the squared predictions, (…)."""
        if self.factors is None:
            return np.asarray(np.sum(self.predictions**2, axis=(-2, -1)))
        writing, reading = self.factors
        return np.asarray(np.sum((writing.mT @ writing) * (reading @ reading.mT), axis=(-2, -1)))

    @cached_property
    def svd(self) -> tuple[Array, Array, Array]:
        """The predictions at one moment as u · diag(s) · vᵀ, strongest mode first."""
        if self.factors is None:
            u, s, vt = np.linalg.svd(self.predictions, full_matrices=False)
            return u, s, vt.T
        (left, a), (right, b) = np.linalg.qr(self.factors[0]), np.linalg.qr(self.factors[1].T)
        u, s, vt = np.linalg.svd(a @ b.T, full_matrices=False)
        return left @ u, s, right @ vt.T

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
    s, start = task.modes.s, problem.effective_start
    holds = size < SMALL_START * s
    if network.depth == 2 and (outside := s[task.modes.whole(network.units) :]).size:
        # Modes that do not fit grow too, and by the time that one rises have taken this much of it.
        held = slice(network.units)
        taken = (network.start / s[held, None]) ** (1 - outside / s[held, None])
        holds[held] &= taken.sum(axis=1) < CROWDED
    return np.where(holds, start, np.nan)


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

    @property
    def capacity(self) -> int:
        """How many of the table's modes a linear network of this width can hold."""
        network = self.settings.network
        return self.modes.rank if network.depth == 1 else min(self.modes.rank, network.units)

    @cached_property
    def best(self) -> Modes:
        """The modes, over features and items, of the best predictions that a linear map makes."""
        inputs = self.table.inputs
        if inputs is None:
            return self.modes
        return decompose((inputs @ (np.linalg.pinv(inputs, RESOLUTION) @ self.table.values)).T)

    def on_items(self, vectors: Array) -> Array:
        """Each item's input projected on (input, k) vectors, (item, k)."""
        return vectors if self.table.inputs is None else self.table.inputs @ vectors

    def per_mode(self, values: Array) -> Array:
        """(…, mode) values cut, or padded with NaN, to the recorded modes."""
        result = np.full((*values.shape[:-1], self.settings.modes), np.nan)
        result[..., : values.shape[-1]] = values[..., : self.settings.modes]
        return result

    def pieces(self) -> Iterator[slice]:
        """The snapshots, in stretches short enough to hold their predictions in memory."""
        layout = self.problem.layout
        size = max(layout.size, layout.n_features * max(layout.n_items, layout.widths[-2]))
        step = max(1, PIECE // size)
        return (slice(low, low + step) for low in range(0, layout.snapshots, step))

    @cached_property
    def initial(self) -> Net:
        """The network before training."""
        return self._net(self.problem.state)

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
        parts = self.problem.split(self.outcome.states[self.row, snapshots])
        return parts[: self.settings.network.depth]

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
