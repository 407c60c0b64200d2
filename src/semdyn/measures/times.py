"""The crossing times that cannot be right, and so are NaN."""

from collections.abc import Sequence

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.train import Outcome
from semdyn.measures.net import Net
from semdyn.measures.validity import from_known_start, linear_training

# Weights must be this many times their error for the time of their rise to be their own.
CLEAR_OF_ERROR = 10
# The roundings that add up in a phase.
ROUNDINGS = 200


def falling(outcome: Outcome, goal: Array, cutoff: Array) -> Array:
    """The (run, mode) that start above their goal. They have no rise to time."""
    return np.asarray(outcome.strength[:, 0] > (1 + cutoff) * goal)


def turned(problems: Sequence[Problem], outcome: Outcome, s: Array, goal: Array) -> Array:
    """The (run, mode) that seem half learned at the start only because their tied block is turned.

    Tied strengths are singular values, which are the same for a block and for its reverse.
    """
    # A mode that is less than half learned leaves at least a quarter of its part of the loss.
    suspect = (outcome.crossing[:, :, 1] == 0) & (outcome.loss[:, :1] > s * goal / 8)
    for row in np.flatnonzero(suspect.any(axis=1)).tolist():
        problem, task = problems[row], problems[row].task
        along = np.full(task.modes.rank + goal.shape[1], np.inf)
        for low, high in task.modes.ties:
            if suspect[row, low:high].any():
                table, weights = task.table, problem.state.weights
                net = Net(problem.layout.functions, weights, table.inputs, table.context)
                block = net.between(task.modes.u[:, low:high], task.probe[:, low:high])
                along[low:high] = np.linalg.eigvalsh(block + block.T)[::-1] / 2
        suspect[row] &= along[: goal.shape[1]] < goal[row] / 2
    return np.asarray(suspect)


def seeded_by_error(problems: Sequence[Problem], outcome: Outcome, unproven: Array) -> Array:
    """The (run, mode) whose rise began with the error of training. `unproven` ones have no twin.

    A balanced linear network cannot change the sign of a mode. When its table asks for that, the
    exact flow ends on the saddle at 0, and only the integrator's error, or rounding, leads away. A
    mode that has been negative is taken for such a case unless it rises sooner than that error.
    """
    depth, half = problems[0].layout.depth, outcome.crossing[:, :, 1]
    # The twin of a later phase proves nothing, since it starts from the same weights.
    later = np.array([problem.state.phases > 0 for problem in problems])[:, None]
    suspect = (unproven | later) & (half > 0) & (depth > 1)
    for row in np.flatnonzero(suspect.any(axis=1)).tolist():
        problem = problems[row]
        if from_known_start(problem) or not linear_training(problem, "imbalance"):
            suspect[row] = False
            continue
        suspect[row] &= outcome.strength[row].min(axis=0) < 0
        if suspect[row].any():
            suspect[row] &= half[row] > padded(_rise_from_error(problem), half[row].shape)
    return np.asarray(suspect)


def _error(problem: Problem) -> float:
    """The relative error of the weights. As a rule it is far below the flow's tolerance.

    The flow of two layers conserves W₁W₁ᵀ − W₂ᵀW₂, so its change shows what the error has been.
    """
    state = problem.state
    error = max(state.error, problem.settings.error)
    if problem.layout.depth == 2 and state.origin and state.error == error:
        ends = (each.basis.matrices(each.values) for each in (state, state.origin))
        now, then = (first @ first.T - second.T @ second for first, second in ends)
        error = np.fmin(error, np.linalg.norm(now - then) / problem.task.goals[0])
    return max(error, ROUNDINGS * float(np.finfo(problem.layout.dtype).eps))


def _rise_from_error(problem: Problem) -> Array:
    """Each mode's time to half strength, from weights that are barely clear of their error."""
    depth, task = problem.layout.depth, problem.task
    error = CLEAR_OF_ERROR * _error(problem)
    # Two layers grow from the difference of their weights, and more from that of their squares.
    start = task.goals * error ** (2 if depth == 2 else depth / 2)
    growth = task.modes.s - problem.settings.train.weight_decay
    growth = np.where(growth > 0, growth, np.nan)
    return theory.time_between(depth, growth, start, task.goals / 2, gain=task.modes.s / task.goals)
