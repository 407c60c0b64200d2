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
from semdyn.engine.training.basis import Basis
from semdyn.engine.training.damage import damaged, intact_after
from semdyn.engine.training.phase import Phase, architecture_of, keeps_basis, layout_of
from semdyn.engine.training.settings import DamageKeys, Settings
from semdyn.engine.training.task import Task, find_modes

# The number of starting weights that are drawn and rotated at once: a few megabytes.
DRAWN_TOGETHER = 2**19


@dataclass(frozen=True, eq=False)
class State:
    """A run's weights, optimiser slots and history, at the start or the end of a phase."""

    basis: Basis
    values: Array  # the weights and the optimiser's slots, in the order of `Layout.state_shapes`
    seed: int
    floor: Array  # by parameter, the flow's smallest scale: about its largest weight at the start
    shuffles: int = 0  # the epochs of `sgd` so far
    phases: int = 0  # the phases that it has finished
    intact: Mapping[int, Array] = field(default_factory=dict)  # as `damage.intact_after` gives
    shown: int = 0  # the items that `sgd` has shown it, each of which used up a random number
    error: float = 0  # the largest relative error that its training so far may have made
    origin: "State | None" = None  # the run's start, once it has finished a phase

    @property
    def weights(self) -> list[Array]:
        """A matrix for each parameter, in the table's own basis."""
        return self.basis.restore(self.values)


@dataclass(frozen=True, eq=False)
class Problem:
    """A phase, and the state in which one run begins it."""

    phase: Phase
    state: State
    effective_start: Array  # the strength at which each of the task's modes starts in effect

    @property
    def task(self) -> Task:
        return self.phase.task

    @property
    def settings(self) -> Settings:
        return self.phase.settings

    @property
    def seed(self) -> int:
        return self.state.seed

    @property
    def layout(self) -> Layout:
        return self.state.basis.layout

    @cached_property
    def showings(self) -> Showings:
        """How often each item is shown in each epoch, if the layout is `resampled`."""
        task = self.task
        return Showings.of(task.frequencies[:, 0], self.seed, self.state.shuffles, task.blocks)

    def end(self, final: Array) -> State:
        """Return the state after the phase, given its final values (NaN if the run diverged)."""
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
            state if state.origin is None else state.origin,
        )


def continue_run(state: State, phase: Phase, layout: Layout | None = None) -> Problem:
    """Return the problem of a run's next phase. The basis is kept only for the same task object.

    A caller with many runs can save time by passing their `layout_of`.
    """
    before, same_task = state.basis.layout, state.basis.task is phase.task
    if layout is None:
        layout = layout_of(phase.task.shape, phase.settings, before, same_task)
    return _carry_over(state, phase, layout, keeps_basis(before, layout, phase.settings, same_task))


def _carry_over(state: State, phase: Phase, layout: Layout, same_basis: bool) -> Problem:
    """Move a state into a phase's basis, and apply the phase's damage.

    The optimiser's slots are kept if the optimiser stays the same, and otherwise start at zero.
    """
    basis, values, intact = state.basis, state.values, state.intact
    before, damage = basis.layout, phase.settings.damage
    architecture = architecture_of(phase.settings)
    keep_slots = layout.optimizer.continues(before.optimizer)
    if math.isnan(values[0]):  # the run has diverged
        basis, values = architecture.basis(layout, phase.task), np.full(layout.state_size, np.nan)
    elif same_basis:
        if before is not layout:
            basis = replace(basis, layout=layout)
        if not keep_slots:
            values = values[: layout.size]
    else:
        parts = NUMPY.unpack(values[None], before.state_shapes)
        groups = [
            [
                basis.rotate_back(index, part)
                for part in (parts[index], *(slots if keep_slots else ()))
            ]
            for index, slots in enumerate(before.slots(parts))
        ]
        intact = intact_after(damage, layout, state.seed, intact)
        groups = damaged(groups, damage, layout, intact, state.seed, state.phases)
        groups, basis = architecture.rotate(layout, phase.task, groups)
        parts = [group[0] for group in groups] + [slot for group in groups for slot in group[1:]]
        values = np.concatenate([part.ravel() for part in parts])
    values = padded(values, (layout.state_size,))
    state = replace(state, basis=basis, values=values, intact=intact)
    return Problem(phase, state, np.full(phase.task.modes.rank, np.nan))


def start_runs(runs: Sequence[tuple[Phase, int]]) -> list[Problem]:
    """Return the first problem of each (phase, seed). Similar small runs share each NumPy call."""
    find_modes(phase.task for phase, _ in runs)
    alike = defaultdict(list)
    for row, (phase, _) in enumerate(runs):
        alike[id(phase.settings), phase.task.form].append(row)
    problems: dict[int, Problem] = {}
    for (_, form), rows in alike.items():
        settings = runs[rows[0]][0].settings
        layout = layout_of(form.shape, replace(settings, damage=DamageKeys()))
        drawn = layout.size + (layout.n_items + layout.n_features) * layout.network.width
        count = max(1, DRAWN_TOGETHER // drawn)
        for low in range(0, len(rows), count):
            some = rows[low : low + count]
            problems.update(zip(some, _start([runs[row] for row in some], layout), strict=True))
        if settings.damage:
            layout = layout_of(form.shape, settings)
            problems |= {r: _carry_over(problems[r].state, runs[r][0], layout, False) for r in rows}
    return [problems[row] for row in range(len(runs))]


def _start(runs: Sequence[tuple[Phase, int]], layout: Layout) -> list[Problem]:
    """Draw the starting weights of runs that share their settings and their task's form."""
    phases, seeds = zip(*runs, strict=True)
    tasks, settings, own = [phase.task for phase in phases], phases[0].settings, phases[0].own_start
    started = architecture_of(settings).start(layout, settings, own, tasks, seeds)
    values = padded(started.weights, (len(runs), layout.state_size))
    states = map(State, started.bases, values, seeds, started.floors)
    return list(map(Problem, phases, states, started.effective))
