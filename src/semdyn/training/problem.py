"""A run's state, and the initial-value problem of taking it through a phase."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.dynamics.layout import Layout
from semdyn.training.basis import Basis
from semdyn.training.phase import Phase, layout_of
from semdyn.training.settings import Settings
from semdyn.training.start import STARTS
from semdyn.training.task import Task

# Starting weights that are drawn and rotated together. They should fit in the cache.
DRAWN_TOGETHER = 2**16


@dataclass(frozen=True, eq=False)
class State:
    """Where a run stands between two phases."""

    basis: Basis
    values: Array  # the weights and the optimiser's slots, in the order of `Layout.state_shapes`
    seed: int
    floor: Array  # each layer's largest weight at the run's start: the flow's smallest scale
    shuffles: int = 0  # the orders of items that it has used up

    @property
    def weights(self) -> list[Array]:
        """The weight matrices and then the biases, in the table's own basis."""
        return self.basis.restore(self.values)


@dataclass(frozen=True, eq=False)
class Problem:
    """A phase, and the state that one run begins it in."""

    phase: Phase
    state: State
    effective_start: Array  # the strength at which each of the task's modes starts in effect

    @property
    def task(self) -> Task:
        """The phase's task."""
        return self.phase.task

    @property
    def settings(self) -> Settings:
        """The phase's settings."""
        return self.phase.settings

    @property
    def seed(self) -> int:
        """The run's seed."""
        return self.state.seed

    @property
    def layout(self) -> Layout:
        """The shape in which it trains."""
        return self.state.basis.layout


def start_runs(runs: Sequence[tuple[Phase, int]]) -> list[Problem]:
    """The first problem of each (phase, seed). Small runs that are alike share each NumPy call."""
    alike = defaultdict(list)
    for row, (phase, _) in enumerate(runs):
        alike[id(phase.settings), phase.task.form].append(row)
    problems: dict[int, Problem] = {}
    for (_, form), rows in alike.items():
        layout = layout_of(form.shape, form.n_inputs, runs[rows[0]][0].settings)
        drawn = layout.size + (layout.n_items + layout.n_features) * layout.widths[-2]
        for low in range(0, len(rows), count := max(1, DRAWN_TOGETHER // drawn)):
            some = rows[low : low + count]
            problems.update(zip(some, _start([runs[row] for row in some], layout), strict=True))
    return [problems[row] for row in range(len(runs))]


def _start(runs: Sequence[tuple[Phase, int]], layout: Layout) -> list[Problem]:
    phases, seeds = zip(*runs, strict=True)
    tasks, network = [phase.task for phase in phases], phases[0].settings.network
    start, modes = STARTS[network.init], tasks[0].modes
    layers, bases = start.draw(network, layout, tasks, seeds)
    flat = np.concatenate([layer.reshape(len(runs), -1) for layer in layers], axis=1)
    floors = np.stack([np.abs(layer).max((1, 2)) for layer in layers], axis=1)
    states = map(State, bases, padded(flat, (len(runs), layout.state_size)), seeds, floors)

    if layout.rotate_input:
        layers[0] = layers[0][:, :, : modes.rank]
    else:
        layers[0] = layers[0] @ np.array([task.modes.v for task in tasks])
    if layout.rotate_output:
        layers[-1] = layers[-1][:, : modes.rank]
    else:
        layers[-1] = np.array([task.modes.u for task in tasks]).mT @ layers[-1]
    return list(
        map(Problem, phases, states, start.effective(network, (layers[0], layers[-1]), modes))
    )
