"""The least loss that a network can reach on a task, and whether a run has reached it."""

from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION, Modes, decompose
from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.training.phase import architecture_of
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.task import Task
from semdyn.measures.net import DenseNet, net_of
from semdyn.measures.validity import keeps_leading_modes, tied_goals_agree

# By dtype, the share of a task's energy below which a difference of losses is rounding.
ROUNDING = {"float64": 1e-13, "float32": 1e-6}


@lru_cache(maxsize=1)
def least_squares(task: Task) -> Array:
    """Return the predictions, (item, feature), of the least-squares map of least norm."""
    table, roots = task.table, np.sqrt(task.frequencies)
    if table.inputs is None:
        return np.asarray(table.values * (roots > 0))
    inputs = table.inputs if table.context is None else np.hstack([table.inputs, table.context])
    solution = np.linalg.pinv(roots * inputs, RESOLUTION) @ (roots * table.values)
    return np.asarray(inputs @ solution)


def best_modes(task: Task) -> Modes:
    """Return the modes of the least-squares predictions, with each item scaled by √frequency.

    The first k of them make the best predictions of rank k.
    """
    if task.white:
        return task.modes
    return decompose((np.sqrt(task.frequencies) * least_squares(task)).T)


def optimum_is_leading_modes(problem: Problem) -> bool:
    """Return whether a network's optimum is the table's leading modes, each at its fixed point."""
    layout, task, settings = problem.layout, problem.task, problem.settings
    hindered = layout.frozen or layout.lesioned or task.shape.entrywise or task.shape.n_context
    if hindered or layout.objective != "squared":
        return False
    linear, rank = settings.network.linear, task.modes.rank
    if linear and keeps_leading_modes(problem):
        return True
    if settings.network.capacity(rank) < rank or settings.train.weight_decay:
        return False
    # Biases and nonlinear units can remove an error that the best linear map leaves.
    left = task.energy - task.modes.s @ task.goals / 2
    return tied_goals_agree(task) and (linear or left <= RESOLUTION * task.energy)


def at_optimum(problem: Problem, final: Array, loss: float) -> bool:
    """Return whether a run has removed all but cutoff² of the squared error that it can remove.

    The cross-entropy is least where that error is. Of the user's own objective nothing is known.
    """
    layout, task, settings = problem.layout, problem.task, problem.settings
    if "objective" in settings.code:
        return False
    if settings.train.objective != "squared":
        if settings.network.output_activation == "softmax":
            task = _as_distributions(task)
        errors = net_of(problem, final).predictions.T - task.table.training_values
        loss = np.sum(task.importance * errors**2) / 2
    bounds = _dense_bounds if layout.is_dense else _module_bounds
    floor, gap = bounds(problem, task, final)
    cutoff = settings.record.cutoff
    allowed, rounding = cutoff**2 * (task.energy - floor), ROUNDING[layout.dtype] * task.energy
    if _variation(task) > rounding:  # a large mean must not hide that the items are not told apart
        allowed = min(allowed, cutoff * _variation(task))
    return bool(min(loss - floor, gap) <= allowed + rounding)


@lru_cache(maxsize=1)
def _as_distributions(task: Task) -> Task:
    """Return the task whose targets are the softmax outputs of least cross-entropy."""
    counts = task.importance * task.table.training_values
    totals = counts.sum(axis=1, keepdims=True)
    return Task(replace(task.table, values=counts / np.where(totals > 0, totals, 1)))


def _module_bounds(problem: Problem, task: Task, final: Array) -> tuple[float, float]:
    """Do `_dense_bounds` for a module. It might fit perfectly, unless its theory knows better."""
    settings = problem.settings
    floor = _unreachable(task, ACTIVATIONS[settings.network.output_activation])
    if settings.train.objective == "squared" and settings.network.output_activation == "linear":
        floor = architecture_of(settings).least_loss(task, settings)
    return floor, np.inf


def _dense_bounds(problem: Problem, task: Task, final: Array) -> tuple[float, float]:
    """Return a lower bound on the squared error, and an upper one on the excess under decay."""
    layout, table, decay = problem.layout, task.table, problem.settings.train.weight_decay

    def net() -> DenseNet:
        weights = problem.state.basis.restore(final)
        return DenseNet(weights, table.inputs, table.context, layout.dense.functions)

    floor = _least_error(problem, task, net() if layout.frozen else None)
    convex = problem.settings.network.linear and layout.dense.depth <= 2 and not layout.frozen
    return floor, _duality_gap(task, net(), decay) if convex and decay else np.inf


@lru_cache(maxsize=1)
def _unreachable(task: Task, output: Activation) -> float:
    """Return the squared error of the targets outside the output units' range."""
    values = task.table.training_values
    reachable = np.clip(values, *output.limits) if output.limits else values
    return float(np.sum(task.importance * (values - reachable) ** 2)) / 2


@lru_cache(maxsize=1)
def _variation(task: Task) -> float:
    """Return the squared error of a network that predicts each feature's mean for every item."""
    values = task.table.training_values
    weights = np.broadcast_to(task.importance, values.shape)
    means = np.sum(weights * values, axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
    return float(np.sum(weights * (values - means) ** 2)) / 2


def _least_error(problem: Problem, task: Task, net: DenseNet | None) -> float:
    """Return a lower bound on the network's squared error.

    The bound is reached if the layers that learn are linear and all entries are observed. `net`
    gives the weights of the frozen layers, and is None if there are none.
    """
    layout = problem.layout
    learning = [layer for layer in range(layout.dense.depth) if layer not in layout.frozen]
    first, last = (learning[0], learning[-1]) if learning else (0, layout.dense.depth - 1)
    energy, s = _regression(task, layout, net, first, last)
    return energy - float(np.sum(s[: _greatest_rank(problem, first)] ** 2)) / 2


@lru_cache(maxsize=1)  # the runs on one table come one after another
def _regression(
    task: Task, layout: Layout, net: DenseNet | None, first: int, last: int
) -> tuple[float, Array]:
    """Treat the layers `first` to `last` as one linear regression.

    Returns the squared error without them, and the singular values s of their best fit. Each mode
    that they can hold lowers that error by s²/2. If the task is no linear regression, there are no
    singular values, and the error is that of the targets outside the output units' range.
    """
    table, functions = task.table, layout.dense.functions
    if task.shape.entrywise or not all(function.linear for function in functions[first:]):
        return _unreachable(task, functions[-1]), np.zeros(0)

    # Frozen layers below supply the regression's inputs, and biases take out the means.
    if net and first:
        context = table.context if first == 1 else None
        table = replace(table, inputs=net.activities[first - 1].T, context=context)
    if layout.dense.bias:
        shares = task.frequencies[:, 0] / task.frequencies.sum()
        parts = {name: getattr(table, name) for name in ("values", "inputs", "context")}
        table = replace(table, **{n: x - shares @ x for n, x in parts.items() if x is not None})
    energy = (task if table is task.table else Task(table)).energy
    # Frozen layers above confine the fit to their span.
    above = net.layers[last + 1 :] if net else []
    if above and not (layout.n_context and last == 0):
        span = decompose(reduce(np.matmul, reversed(above))).u
        table = replace(table, values=table.values @ span @ span.T)
    return energy, best_modes(task if table is task.table else Task(table)).s


def _greatest_rank(problem: Problem, first: int) -> int:
    """Return the greatest rank that the layers from `first` on can have, after any lesions."""
    layout, intact = problem.layout, problem.state.intact
    counts: list[int] = []
    if layout.n_context:  # which enters above the first layer
        first = max(first, 1)
    for index in range(first, layout.dense.depth):
        left = intact.get(index)
        shape = layout.table_shapes[index]
        counts += shape if left is None else [int(left.any(axis).sum()) for axis in (0, 1)]
    return min(counts)


def _duality_gap(task: Task, net: DenseNet, decay: float) -> float:
    """Bound how far a linear network's objective lies above its minimum, under weight decay γ.

    At the minimum the penalty is ½γ‖W‖² for one layer, and γ times W's nuclear norm for two. Both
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
