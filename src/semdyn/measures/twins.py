"""The network that theory predicts for a run.

A measure reads this twin network with the same code as the trained one. So each variable and its
`_theory` twin have one definition.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.training.problem import Problem
from semdyn.measures.exact import MAX_NUMBERS, Solution, gaussian_solution
from semdyn.measures.mixing import mixing_errors
from semdyn.measures.net import DenseNet, Net
from semdyn.measures.run import Run
from semdyn.measures.validity import decoupled_descent_error, is_linear_training

# A Gaussian start has the decoupled network as its twin while mixing causes less error than this.
SMALL_MIXING = 0.04
# A twin has a time or a count only if its own error could change that by at most this share.
SHARP = 0.1
# Below this share of the strongest mode, rounding shows in a mode's direction.
FAINT = 1e-6


@dataclass(frozen=True, eq=False)
class Twin(ABC):
    """The network that theory predicts for a run."""

    run: Run
    # How far the run may be from the twin, as a share of a variable's largest value. Like the twin
    # itself, this follows from the run's start and keys, and never from its training.
    error: float

    @staticmethod
    def of(run: Run) -> "Twin | None":
        """Return a run's twin, or None unless one holds for every mode that fits, to the end."""
        if not is_linear_training(run.problem, "imbalance"):
            return None
        network, train = run.settings.network, run.settings.train
        error = 10 * train.rtol if train.algorithm == "flow" else 0.0
        error = max(error, 1e-4 if train.dtype == "float32" else 1e-10)
        solution = run.solution
        if solution is None:
            solution = _gaussian_solution(run.problem)
        if solution is not None:
            if solution.horizon < solution.end:
                return None
            return ExactTwin(run, error + solution.error, solution)

        held = run.capacity
        strength = run.strength_theory(run.time)[:, :held]
        untrained = not run.settings.end and network.init != "decoupled"
        if untrained or np.isnan(strength).any():
            return None
        if network.init == "gaussian":
            if held**2 * run.modes.rank**2 > MAX_NUMBERS:  # too many modes to judge
                return None
            errors = mixing_errors(run.problem)
            mixed = float(np.max([errors.strength, errors.coupling]))
            if not mixed < SMALL_MIXING:
                return None
            error += mixed
        u, v = _starting_vectors(run)
        error += decoupled_descent_error(run.problem)
        return DecoupledTwin(run, error, u[:, :held], v[:, :held], strength)

    @abstractmethod
    def at_times(self, time: Array) -> DenseNet:
        """Return the network at a vector of times within the phase."""

    @abstractmethod
    def at(self, snapshots: int | slice) -> DenseNet:
        """Return the network at one snapshot, or at several."""

    @property
    @abstractmethod
    def learned(self) -> Array:
        """Whether each mode that fits has ended far enough from its start to have a direction."""


@dataclass(frozen=True, eq=False)
class ExactTwin(Twin):
    """The exact flow from the run's own weights."""

    solution: Solution

    def at_times(self, time: Array) -> DenseNet:
        return self.solution.net(time)

    def at(self, snapshots: int | slice) -> DenseNet:
        return self.at_times(self.run.time[snapshots])

    @property
    def learned(self) -> Array:
        held = self.run.capacity
        block = self.solution.block(self.run.time[-1:], held)[0]
        return np.asarray(np.linalg.norm(block, axis=1) > self.run.problem.task.goals[:held] / 100)


@dataclass(frozen=True, eq=False)
class DecoupledTwin(Twin):
    """A network with a hidden unit for each mode that fits, at its closed-form strength."""

    u: Array  # (feature, mode)
    v: Array  # (input, mode)
    strength: Array  # (snapshot, mode)

    def at_times(self, time: Array) -> DenseNet:
        return self._net(self.run.strength_theory(time)[:, : self.run.capacity])

    def at(self, snapshots: int | slice) -> DenseNet:
        return self._net(self.strength[snapshots])

    def _net(self, strength: Array) -> DenseNet:
        """Build the layers whose product has these (…, mode) strengths."""
        network, strength = self.run.settings.network, strength[..., None]
        if network.depth == 1:  # kept as two factors, which cost less than their product
            layers = [np.ones_like(strength) * self.v.T, self.u * strength.mT]
        else:
            first = last = strength ** (1 / network.depth)
            inner = [first * np.eye(self.u.shape[1]) for _ in range(network.depth - 2)]
            if network.imbalance:
                half = abs(network.imbalance) / 2
                larger = np.sqrt(np.hypot(half, strength) + half)
                first, last = larger, strength / larger
                if network.imbalance < 0:
                    first, last = last, first
            layers = [first * self.v.T, *inner, self.u * last.mT]
        return DenseNet(layers, self.run.table.inputs, None, [ACTIVATIONS["linear"]] * len(layers))

    @property
    def learned(self) -> Array:
        final, goals = self.strength[-1], self.run.problem.task.goals
        if self.run.settings.network.init == "gaussian":
            return np.asarray(final > goals[: len(final)] / 2)
        return np.asarray(final > FAINT * final.max())


@lru_cache(maxsize=1)  # the measures of one run are taken one after another
def _gaussian_solution(problem: Problem) -> Solution | None:
    return gaussian_solution(problem)


def _starting_vectors(run: Run) -> tuple[Array, Array]:
    """Return u and v, with each tied block rotated to the directions in which it first grows."""
    modes, network = run.modes, run.settings.network
    ties = [(low, high) for low, high in modes.ties if low < run.capacity]
    if network.init == "decoupled" or not ties:
        return modes.u, modes.v
    width = modes.round_up_to_tie(run.capacity)
    u, v = modes.u[:, :width].copy(), modes.v[:, :width].copy()
    layers = run.initial.dense.layers
    start = np.asarray(np.linalg.qr(layers[0] @ v + layers[1].T @ u, mode="r"))
    for low, high in ties:
        block = start[low:high, low:high]
        rotation = np.linalg.eigh(block.T @ block)[1][:, ::-1]
        u[:, low:high], v[:, low:high] = u[:, low:high] @ rotation, v[:, low:high] @ rotation
    return u, v


def time_of_minimum(time: Array, curve: Array, error: float) -> Array:
    """Return the time at which each column of a (snapshot, k) curve is least.

    It is NaN if an `error` in the curve could move the minimum by more than the share `SHARP`.
    """
    least = curve.argmin(axis=0)
    rivals = curve <= curve.min(axis=0) + error
    far = np.abs(time[:, None] - time[least]) > SHARP * time[least]
    return np.where((rivals & far).any(axis=0), np.nan, time[least])


def final_networks(run: Run, twin: Twin | None) -> dict[str, Net]:
    """Return the trained network and any twin at the end, keyed by their variables' suffix."""
    nets: dict[str, Net] = {"": run.final}
    if twin:
        nets["_theory"] = twin.at(-1)
    return nets


def trajectories(run: Run) -> dict[str, Iterator[Net]]:
    """Return the trained network and any twin over time, in chunks, keyed by their suffix."""
    nets: dict[str, Iterator[Net]] = {"": map(run.at, run.chunks())}
    twin = Twin.of(run)
    if twin:
        nets["_theory"] = map(twin.at, run.chunks())
    return nets


def over_time(run: Run, read: Callable[[Net], Array]) -> dict[str, Array]:
    """Apply `read` to the trained network and any twin. Returns (snapshot, …) by suffix."""
    return {
        suffix: np.concatenate([read(net) for net in nets])
        for suffix, nets in trajectories(run).items()
    }
