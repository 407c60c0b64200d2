"""Where the closed forms hold. A twin is NaN unless its formula is known to cover the run."""

import math

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.task import Task

# The keys that the theory of linear networks takes into account. Any other key must have its
# default, so a new one gets no twin until a formula says that it may.
LINEAR_THEORY = frozenset(
    {"depth", "hidden", "init", "eps0", "init_std", "t_max", "weight_decay"}
    | {"algorithm", "learning_rate", "relative_rate", "allow_unstable", "batch_size"}
    | {"rtol", "dtype", "epochs"}
)
# By depth, a Gaussian start is small for a mode while its own size is below this share of s.
SMALL_START = {1: 0.05, 2: 0.12}
# The `descent_error` up to which the flow is a twin of descent. `learning_rate: auto` gives 0.02.
SMALL_STEP = 0.05
# Two modes' gains, or their worths, count as equal within this share.
EQUAL = 1e-9


def linear_training(problem: Problem, *more: str) -> bool:
    """Whether a linear network learns a whole table by plain steps, apart from `more` keys."""
    shape, changed = problem.task.shape, problem.settings.changed
    hindered = shape.masked or shape.n_context or problem.layout.lesioned
    return not hindered and (changed <= LINEAR_THEORY or changed <= LINEAR_THEORY.union(more))


def from_known_start(problem: Problem) -> bool:
    """Whether a run begins with weights that have an effective start."""
    return not problem.state.phases and problem.settings.network.init in ("gaussian", "decoupled")


def covered(problem: Problem, *more: str) -> bool:
    """Whether a formula from a model's parameters, which allows for `more` keys, covers a run."""
    weighted = problem.task.shape.weighted
    return from_known_start(problem) and not weighted and linear_training(problem, *more)


def descent_error(problem: Problem, curvature: float, folds: float) -> float:
    """How far training falls from the flow, as a share of a strength or a time. 0 for the flow.

    Steps of λ change every rate by up to λ·curvature/2 of itself. They also delay a rise that takes
    some e-folds of growth, which shows where the rise is steepest.
    """
    settings = problem.settings
    if settings.train.algorithm == "flow":
        return 0.0
    delay = folds * (1 - 1 / settings.network.depth) / 8
    return settings.tick * (curvature + settings.train.weight_decay) * (0.5 + delay)


def step_gain(problem: Problem, gain: float) -> float:
    """The input variance that a step meets. `sgd` takes a whole step for even a rare item."""
    task = problem.task
    if problem.settings.train.algorithm != "sgd" or not task.shape.weighted:
        return gain
    inputs = task.table.inputs
    return max(gain, 1.0 if inputs is None else float(np.sum(inputs**2, axis=1).max()))


def ties_agree(task: Task) -> bool:
    """Whether tied modes have one goal, so that their strengths do not depend on their order."""
    ties = () if task.white else task.modes.ties
    spreads = (np.ptp(task.goals[low:high]) / task.goals[low] for low, high in ties)
    return not ties or (task.aligned and max(spreads) <= EQUAL)


def keeps_leading_modes(problem: Problem) -> bool:
    """Whether each mode learns on its own, and a bottleneck ends with those that rise first.

    Modes rise in the order of s, but with inputs of variance d the largest s²/d remove most error.
    """
    task, settings = problem.task, problem.settings
    if task.white:
        return True
    if not (task.aligned and ties_agree(task)):
        return False
    s, held = task.modes.s, settings.network.capacity(task.modes.rank)
    if held == len(s):
        return True
    if settings.train.weight_decay and settings.network.depth > 2:
        return False
    worth = np.maximum(s - settings.train.weight_decay, 0) ** 2 * task.goals / s
    return bool(worth[:held].min() >= worth[held:].max() * (1 - EQUAL))


def predictable_start(problem: Problem) -> Array:
    """Each mode's effective start where the closed forms hold from it, and NaN elsewhere."""
    settings, task = problem.settings, problem.task
    network, s, start = settings.network, task.modes.s, problem.effective_start
    decoupled = network.init == "decoupled"
    if not (
        from_known_start(problem)
        and linear_training(problem, *["imbalance"] * decoupled)
        and keeps_leading_modes(problem)
        and decoupled_descent_error(problem) <= SMALL_STEP
    ):
        return np.full(len(s), np.nan)
    if decoupled:
        return start
    if network.depth == 2 and not task.white:
        # A later mode that removes more error goes on growing in the units of an earlier one.
        worth = s * task.goals
        if np.any(worth[1:] > worth[:-1] * (1 + EQUAL)):
            return np.full(len(s), np.nan)
    return np.where(outgrows_start(problem), start, np.nan)


def outgrows_start(problem: Problem) -> Array:
    """Whether a Gaussian start is small beside each mode."""
    network, layout = problem.settings.network, problem.layout
    n_inputs = layout.n_inputs or layout.n_items
    size = network.start_curvature(n_inputs, layout.n_features)
    if network.depth == 1:
        size = network.std * (n_inputs**0.5 + layout.n_features**0.5)
    return np.asarray(problem.task.modes.s > size / SMALL_START[min(network.depth, 2)])


def decoupled_descent_error(problem: Problem) -> float:
    """`descent_error` from the strength ε₀, for the largest curvature along any mode."""
    network, task = problem.settings.network, problem.task
    if problem.settings.train.algorithm == "flow":
        return 0.0
    s, goals = task.modes.s, task.goals
    if task.white:  # plain numbers, which cost a short run less
        largest, gain = float(s[0]) if len(s) else 0.0, 1.0
    else:
        largest, gain = float(goals.max(initial=0)), float((s / goals).max(initial=0))
    largest, imbalance = max(largest, network.start), abs(network.imbalance)
    curvature = network.depth * largest ** (2 - 2 / network.depth) + imbalance
    folds = max(math.log(largest) - math.log(max(network.start, imbalance / 4)), 0)
    return descent_error(problem, step_gain(problem, gain) * curvature, folds)
