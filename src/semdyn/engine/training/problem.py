"""A run's state, and the initial-value problem of taking it through a phase."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.descent import Showings
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.basis import Basis, rotate_any
from semdyn.engine.training.damage import damaged, intact_after
from semdyn.engine.training.phase import Phase, keeps_basis, layout_of
from semdyn.engine.training.settings import DamageKeys, Settings
from semdyn.engine.training.start import STARTS
from semdyn.engine.training.task import Task, find_modes

# Starting weights that are drawn and rotated together: a few megabytes.
DRAWN_TOGETHER = 2**19


@dataclass(frozen=True, eq=False)
class State:
    """Where a run stands between two phases."""

    basis: Basis
    values: Array  # the weights and the optimiser's slots, in the order of `Layout.state_shapes`
    seed: int
    floor: Array  # each layer's largest weight at the run's start: the flow's smallest scale
    shuffles: int = 0  # its epochs of `sgd` so far
    phases: int = 0  # that lie behind it
    intact: Mapping[int, Array] = field(default_factory=dict)  # as `damage.intact_after` gives
    shown: int = 0  # the items that `sgd` has shown it, each of which used up a random number
    error: float = 0  # the largest relative error that its training so far may have made
    origin: "State | None" = None  # the run's start, once a phase lies behind it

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

    @cached_property
    def showings(self) -> Showings:
        """When its items are shown, if the layout is `resampled`."""
        return Showings.of(self.task.frequencies[:, 0], self.seed, self.state.shuffles)

    def end(self, final: Array) -> State:
        """The state that the phase leaves, given its values. They are NaN if the run diverged."""
        state, layout, settings = self.state, self.layout, self.settings
        epochs = int(settings.end) if layout.algorithm == "sgd" else 0
        shown = self.showings.total(epochs) if layout.resampled else epochs * layout.n_items
        return State(
            state.basis,
            final,
            state.seed,
            state.floor,
            state.shuffles + epochs,
            state.phases + 1,
            state.intact,
            state.shown + shown,
            max(state.error, settings.error),
            state.origin or state,
        )


def continue_run(state: State, phase: Phase, layout: Layout | None = None) -> Problem:
    """The problem of a further phase. It keeps the basis if its task is the same object.

    A caller with many runs can save time by giving their `layout_of`.
    """
    before, same_task = state.basis.layout, state.basis.task is phase.task
    layout = layout or layout_of(phase.task.shape, phase.settings, before, same_task)
    return _carried(state, phase, layout, keeps_basis(before, layout, phase.settings, same_task))


def _carried(state: State, phase: Phase, layout: Layout, same_basis: bool) -> Problem:
    """A state in the basis of a phase, after its damage. Slots go on if the optimiser does."""
    basis, values, intact = state.basis, state.values, state.intact
    before, damage = basis.layout, phase.settings.damage
    goes_on = before.optimizer is layout.optimizer
    if math.isnan(values[0]):
        basis, values = Basis(layout, phase.task), np.full(layout.state_size, np.nan)
    elif same_basis:
        basis = basis if before is layout else Basis(layout, basis.task, basis.drawn, basis.vectors)
        values = values if goes_on else values[: layout.size]
    else:
        parts = NUMPY.unpack(values[None], before.state_shapes)
        groups = [
            [basis.turned_back(index, part) for part in (parts[index], *(slots if goes_on else ()))]
            for index, slots in enumerate(before.slots(parts))
        ]
        intact = intact_after(damage, layout, state.seed, intact)
        groups = damaged(groups, damage, intact, state.seed, state.phases)
        groups, basis = rotate_any(layout, phase.task, groups)
        parts = [group[0] for group in groups] + [slot for group in groups for slot in group[1:]]
        values = np.concatenate([part.ravel() for part in parts])
    values = padded(values, (layout.state_size,))
    state = replace(state, basis=basis, values=values, intact=intact)
    return Problem(phase, state, np.full(phase.task.modes.rank, np.nan))


def start_runs(runs: Sequence[tuple[Phase, int]]) -> list[Problem]:
    """The first problem of each (phase, seed). Small runs that are alike share each NumPy call."""
    find_modes(phase.task for phase, _ in runs)
    alike = defaultdict(list)
    for row, (phase, _) in enumerate(runs):
        alike[id(phase.settings), phase.task.form].append(row)
    problems: dict[int, Problem] = {}
    for (_, form), rows in alike.items():
        settings = runs[rows[0]][0].settings
        layout = layout_of(form.shape, replace(settings, damage=DamageKeys()))
        drawn = layout.size + (layout.n_items + layout.n_features) * layout.widths[-2]
        for low in range(0, len(rows), count := max(1, DRAWN_TOGETHER // drawn)):
            some = rows[low : low + count]
            problems.update(zip(some, _start([runs[row] for row in some], layout), strict=True))
        if settings.damage:
            layout = layout_of(form.shape, settings)
            problems |= {r: _carried(problems[r].state, runs[r][0], layout, False) for r in rows}
    return [problems[row] for row in range(len(runs))]


def _start(runs: Sequence[tuple[Phase, int]], layout: Layout) -> list[Problem]:
    phases, seeds = zip(*runs, strict=True)
    tasks, network = [phase.task for phase in phases], phases[0].settings.network
    start, modes = phases[0].own_start or STARTS[network.init], tasks[0].modes
    layers, bases = start.draw(network, layout, tasks, seeds)
    flat = np.concatenate([layer.reshape(len(runs), -1) for layer in layers], axis=1)
    del layers[layout.depth :]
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
