"""The best that a linear map can do on a task, and whether a run has come that far."""

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION, Modes, decompose
from semdyn.measures.net import Net
from semdyn.training.problem import Problem
from semdyn.training.task import Task

# The share of a task's energy below which a difference of losses is rounding.
ROUNDING = 1e-13


def least_squares(task: Task) -> Array:
    """The predictions, (item, feature), of the smallest linear map that fits all entries best."""
    table, roots = task.table, np.sqrt(task.frequencies)
    if table.inputs is None:
        return np.asarray(table.values * (roots > 0))
    inputs = table.inputs if table.context is None else np.hstack([table.inputs, table.context])
    solution = np.linalg.pinv(roots * inputs, RESOLUTION) @ (roots * table.values)
    return np.asarray(inputs @ solution)


def best_modes(task: Task) -> Modes:
    """The modes of those predictions, each item's times √p. The first k are the best of rank k."""
    if task.white:
        return task.modes
    return decompose((np.sqrt(task.frequencies) * least_squares(task)).T)


def reaches_strengths(problem: Problem) -> bool:
    """Whether the table's strengths are what the loss asks for, and what the network can reach."""
    layout, task, settings = problem.layout, problem.task, problem.settings
    hindered = layout.frozen or layout.lesioned or task.shape.masked or task.shape.n_context
    if hindered or layout.objective != "squared":
        return False
    if not task.shape.weighted:
        return True
    room = settings.network.capacity(task.modes.rank) == task.modes.rank
    return room and (task.aligned or not settings.train.weight_decay)


def at_optimum(problem: Problem, final: Array, loss: float) -> bool:
    """Whether all but cutoff² is gone of the squared error that a run can possibly remove."""
    layout, task = problem.layout, problem.task
    if layout.objective != "squared":
        weights = problem.state.basis.restore(final)
        net = Net(layout.functions, weights, task.table.inputs, task.table.context)
        loss = np.sum(task.importance * (net.predictions.T - task.table.values) ** 2) / 2
    removable = task.energy
    if problem.settings.network.linear and not task.shape.masked:
        removable = float(np.sum(best_modes(task).s[: _greatest_rank(problem)] ** 2)) / 2
    allowed = problem.settings.record.cutoff**2 * removable + ROUNDING * task.energy
    return bool(loss - (task.energy - removable) <= allowed)


def _greatest_rank(problem: Problem) -> int:
    """The fewest rows or columns that are left of any matrix that all inputs pass through."""
    layout, intact = problem.layout, problem.state.intact
    counts: list[int] = []
    for index in range(bool(layout.n_context), layout.depth):
        left = intact.get(index)
        shape = layout.table_shapes[index]
        counts += shape if left is None else [int(left.any(axis).sum()) for axis in (0, 1)]
    return min(counts)
