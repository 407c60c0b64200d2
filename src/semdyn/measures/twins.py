"""The network that the closed forms describe, so that a twin is read off as its measurement is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array
from semdyn.dynamics.activations import ACTIVATIONS
from semdyn.measures.exact import Solution
from semdyn.measures.net import Net
from semdyn.measures.run import Run

# A mode has left a random start behind at this many times ε₀, but not before it is 1% learned:
# until then it shares directions with other growing modes. Half learned, it has in any case.
OUTGROWN = 1e4
# Below this share of the strongest mode, rounding shows in a mode's direction.
FAINT = 1e-6


@dataclass(frozen=True, eq=False)
class Twin(ABC):
    """The network that theory gives for a run."""

    run: Run

    @staticmethod
    def of(run: Run) -> "Twin | None":
        """A run's twin, or None unless one holds for every mode that fits and to the end."""
        if solution := run.solution:
            return ExactTwin(run, solution) if solution.horizon >= solution.end else None
        held = run.capacity
        strength = run.strength_theory(run.time)[:, :held]
        untrained = not run.settings.end and run.settings.network.init != "decoupled"
        if untrained or np.isnan(strength).any():
            return None
        u, v = _starting_vectors(run)
        return DecoupledTwin(run, u[:, :held], v[:, :held], strength)

    @abstractmethod
    def at(self, snapshots: int | slice) -> Net:
        """The network at one snapshot, or at several."""

    @property
    @abstractmethod
    def outgrown(self) -> Array:
        """Whether each mode that fits has ended far enough from its start to have a direction."""


@dataclass(frozen=True, eq=False)
class ExactTwin(Twin):
    """The exact flow from the run's own weights."""

    solution: Solution

    def at(self, snapshots: int | slice) -> Net:
        return self.solution.net(self.run.time[snapshots])

    @property
    def outgrown(self) -> Array:
        held = self.run.capacity
        block = self.solution.block(self.run.time[-1:], held)[0]
        return np.asarray(np.linalg.norm(block, axis=1) > self.run.problem.task.goals[:held] / 100)


@dataclass(frozen=True, eq=False)
class DecoupledTwin(Twin):
    """A network with a hidden unit for each mode that fits, at its closed-form strength."""

    u: Array  # (feature, mode)
    v: Array  # (input, mode)
    strength: Array  # (snapshot, mode)

    def at(self, snapshots: int | slice) -> Net:
        network, strength = self.run.settings.network, self.strength[snapshots][..., None]
        if network.depth == 1:  # kept as two factors, which cost less than their product
            layers = [np.ones_like(strength) * self.v.T, self.u * strength.mT]
        else:
            first = last = strength ** (1 / network.depth)
            inner = [first * np.eye(self.u.shape[1]) for _ in range(network.depth - 2)]
            if half := abs(network.imbalance) / 2:
                larger = np.sqrt(np.hypot(half, strength) + half)
                first, last = [larger, strength / larger][:: 1 if network.imbalance > 0 else -1]
            layers = [first * self.v.T, *inner, self.u * last.mT]
        return Net([ACTIVATIONS["linear"]] * len(layers), layers, self.run.table.inputs)

    def floor(self, shares: Array, power: float = 1) -> Array:
        """Up to where a random start still shows in Σ shares·a^power, for (mode, …) shares."""
        network, goals = self.run.settings.network, self.run.problem.task.goals
        final = goals[: len(shares)] ** power @ shares
        floor = np.clip(OUTGROWN * network.start**power, final / 100, final / 2)
        return np.asarray(floor * (network.init == "gaussian"))

    @property
    def outgrown(self) -> Array:
        final = self.strength[-1]
        return np.asarray(final > self.floor(np.eye(len(final))).clip(FAINT * final.max()))


def _starting_vectors(run: Run) -> tuple[Array, Array]:
    """u and v, with each tied block turned to the directions that its effective starts are for."""
    modes, network = run.modes, run.settings.network
    ties = [(low, high) for low, high in modes.ties if low < run.capacity]
    if network.init == "decoupled" or not ties:
        return modes.u, modes.v
    width = modes.whole(run.capacity)
    u, v = modes.u[:, :width].copy(), modes.v[:, :width].copy()
    layers = run.initial.layers
    if network.depth == 1:
        start = u.T @ layers[0] @ v
    else:
        start = np.asarray(np.linalg.qr(layers[0] @ v + layers[1].T @ u, mode="r"))
    for low, high in ties:
        block = start[low:high, low:high]
        symmetric = block + block.T if network.depth == 1 else block.T @ block
        turn = np.linalg.eigh(symmetric)[1][:, ::-1]
        u[:, low:high], v[:, low:high] = u[:, low:high] @ turn, v[:, low:high] @ turn
    return u, v


def at_end(run: Run, twin: Twin | None) -> dict[str, Net]:
    """The trained network and any twin at the last snapshot, by their variables' suffix."""
    return {"": run.final} | ({"_theory": twin.at(-1)} if twin else {})


def trajectories(run: Run) -> dict[str, Iterator[Net]]:
    """The trained network and any twin over time, a piece of the snapshots at a time."""
    sources = {"": run.at} | ({"_theory": twin.at} if (twin := Twin.of(run)) else {})
    return {suffix: map(at, run.pieces()) for suffix, at in sources.items()}


def over_time(run: Run, read: Callable[[Net], Array]) -> dict[str, Array]:
    """A reading of each of `trajectories` at every snapshot, (snapshot, …)."""
    return {end: np.concatenate([*map(read, nets)]) for end, nets in trajectories(run).items()}
