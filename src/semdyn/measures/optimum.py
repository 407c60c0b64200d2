"""The best that a network can do on a task, and whether a run has come that far."""

from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION, Modes, decompose
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.task import Task
from semdyn.measures.net import Net
from semdyn.measures.validity import keeps_leading_modes, ties_agree

# By dtype, the share of a task's energy below which a difference of losses is rounding.
ROUNDING = {"float64": 1e-13, "float32": 1e-6}


@lru_cache(maxsize=1)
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
    """Whether a network's optimum is the table's leading modes, each at its fixed point."""
    layout, task, settings = problem.layout, problem.task, problem.settings
    hindered = layout.frozen or layout.lesioned or task.shape.masked or task.shape.n_context
    if hindered or layout.objective != "squared":
        return False
    linear, rank = settings.network.linear, task.modes.rank
    if linear and keeps_leading_modes(problem):
        return True
    if settings.network.capacity(rank) < rank or settings.train.weight_decay:
        return False
    # Biases and nonlinear units can remove an error that the best linear map leaves.
    left = task.energy - task.modes.s @ task.goals / 2
    return ties_agree(task) and (linear or left <= RESOLUTION * task.energy)


def at_optimum(problem: Problem, final: Array, loss: float) -> bool:
    """Whether all but cutoff² is gone of the squared error that a run can possibly remove."""
    layout, task, settings = problem.layout, problem.task, problem.settings

    def net() -> Net:
        weights = problem.state.basis.restore(final)
        return Net(layout.functions, weights, task.table.inputs, task.table.context)

    if layout.objective != "squared":
        loss = np.sum(task.importance * (net().predictions.T - task.table.values) ** 2) / 2
    floor, cutoff = _least_error(problem, net() if layout.frozen else None), settings.record.cutoff
    excess = loss - floor
    convex = settings.network.linear and layout.depth <= 2 and not layout.frozen
    if convex and settings.train.weight_decay:
        excess = min(excess, _duality_gap(task, net(), settings.train.weight_decay))
    allowed, rounding = cutoff**2 * (task.energy - floor), ROUNDING[layout.dtype] * task.energy
    if _variation(task) > rounding:  # a large mean must not hide that the items are not told apart
        allowed = min(allowed, cutoff * _variation(task))
    return bool(excess <= allowed + rounding)


@lru_cache(maxsize=1)
def _variation(task: Task) -> float:
    """The squared error of a network that predicts each feature's mean for every item."""
    values = task.table.training_values
    weights = np.broadcast_to(task.importance, values.shape)
    means = np.sum(weights * values, axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return float(np.sum(weights * (values - means) ** 2)) / 2


def _least_error(problem: Problem, net: Net | None) -> float:
    """A squared error that the network cannot get below. `net` has any frozen layers' weights.

    It is the least that it can reach if the layers that learn are linear, and all entries count.
    """
    layout = problem.layout
    learning = [layer for layer in range(layout.depth) if layer not in layout.frozen]
    first, last = (learning[0], learning[-1]) if learning else (0, layout.depth - 1)
    energy, s = _regression(problem.task, layout, net, first, last)
    return energy - float(np.sum(s[: _greatest_rank(problem, first)] ** 2)) / 2


@lru_cache(maxsize=1)  # the runs on one table follow each other
def _regression(
    task: Task, layout: Layout, net: Net | None, first: int, last: int
) -> tuple[float, Array]:
    """An error, and the singular values of the fit by which layers `first` to `last` lower it."""
    table = task.table
    if task.shape.masked or not all(function.linear for function in layout.functions[first:]):
        reachable = np.clip(table.values, *(layout.functions[-1].limits or (None, np.inf)))
        return float(np.sum(task.importance * (table.values - reachable) ** 2)) / 2, np.zeros(0)

    # Frozen layers below make the inputs, and biases take the means, of a plain regression.
    if net and first:
        context = table.context if first == 1 else None
        table = replace(table, inputs=net.activities[first - 1].T, context=context)
    if layout.bias:
        shares = task.frequencies[:, 0] / task.frequencies.sum()
        parts = {name: getattr(table, name) for name in ("values", "inputs", "context")}
        table = replace(table, **{n: x - shares @ x for n, x in parts.items() if x is not None})
    energy = (task if table is task.table else Task(table)).energy
    if net and (above := net.layers[last + 1 :]) and not (layout.n_context and not last):
        span = decompose(reduce(np.matmul, reversed(above))).u
        table = replace(table, values=table.values @ span @ span.T)
    return energy, best_modes(task if table is task.table else Task(table)).s


def _greatest_rank(problem: Problem, first: int) -> int:
    """The fewest rows or columns left of any matrix, from a first, that all inputs pass through."""
    layout, intact = problem.layout, problem.state.intact
    counts: list[int] = []
    for index in range(max(first, bool(layout.n_context)), layout.depth):
        left = intact.get(index)
        shape = layout.table_shapes[index]
        counts += shape if left is None else [int(left.any(axis).sum()) for axis in (0, 1)]
    return min(counts)


def _duality_gap(task: Task, net: Net, decay: float) -> float:
    """The most by which a linear network's objective can lie above its least, under weight decay.

    At its least the penalty is ½γ‖W‖² for one layer, and γ times W's nuclear norm for two. Both
    are convex in W, so the residual gives a lower bound, which is tight at the optimum.
    """
    table = task.table
    error = table.values - net.predictions.T
    residual = task.importance * error
    pull = residual.T if table.inputs is None else residual.T @ table.inputs
    if len(net.layers) == 1:
        return float(np.sum((pull - decay * net.layers[0]) ** 2) / (2 * decay))
    loss, penalty = np.sum(residual * error) / 2, decay / 2 * sum(np.sum(w**2) for w in net.layers)
    scale = decay / max(float(np.linalg.norm(pull, 2)), decay)
    return float(loss + penalty - scale * np.sum(residual * table.values) + scale**2 * loss)
