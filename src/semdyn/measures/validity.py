"""Decides where the closed forms hold. A twin is NaN unless its formula covers the run.

A mode's *goal* is its strength in the least-squares map. Its *gain* is the variance of the inputs
along it, so that goal = s / gain. With white inputs the gain is 1 and the goal is s.
"""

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
    | {"rtol", "dtype", "epochs", "schedule", "warmup"}
)
# By depth, a Gaussian start is small for a mode while its own size is below this share of s.
SMALL_START = {1: 0.05, 2: 0.12}
# The `descent_error` up to which the flow is a twin of descent. `learning_rate: auto` gives 0.02.
SMALL_STEP = 0.05
# Two modes' gains, goals or reductions of the loss count as equal within this share.
EQUAL = 1e-9


def is_plain_training(problem: Problem, *also_allowed: str) -> bool:
    """Return whether an intact network learns a whole table at once, by plain gradient steps.

    Only the keys in `LINEAR_THEORY` and in `also_allowed` may differ from their defaults.
    """
    shape, changed = problem.task.shape, problem.settings.changed
    if shape.masked or shape.n_blocks or problem.layout.lesioned:
        return False
    # Time is the sum of the rates, so a built-in schedule only takes smaller steps along the flow.
    # The user's own may take larger ones than `descent_error` allows for.
    if "schedule" in problem.settings.code:
        return False
    return changed <= LINEAR_THEORY or changed <= LINEAR_THEORY.union(also_allowed)


def is_linear_training(problem: Problem, *also_allowed: str) -> bool:
    """Return whether the training is plain, of a linear dense network on entries of one weight."""
    shape = problem.task.shape
    return not (shape.entrywise or shape.n_context) and is_plain_training(problem, *also_allowed)


def has_effective_start(problem: Problem) -> bool:
    """Return whether a run begins with freshly drawn weights that have an effective start."""
    return not problem.state.phases and problem.settings.network.init in ("gaussian", "decoupled")


def formula_applies(problem: Problem, *also_allowed: str) -> bool:
    """Return whether a formula in a data model's parameters covers a run.

    The formula allows for the keys in `LINEAR_THEORY` and in `also_allowed`.
    """
    weighted = problem.task.shape.weighted
    return (
        has_effective_start(problem) and not weighted and is_linear_training(problem, *also_allowed)
    )


def descent_error(problem: Problem, curvature: float, folds: float) -> float:
    """Estimate how far descent is from the flow, as a share of a strength or of a time.

    Steps of size λ change every rate by up to λ·curvature/2 of itself. They also delay a rise that
    takes `folds` e-folds of growth, which shows where the rise is steepest. For the flow it is 0.
    """
    settings = problem.settings
    if settings.train.algorithm == "flow":
        return 0.0
    delay = folds * (1 - 1 / settings.network.depth) / 8
    return settings.tick * (curvature + settings.train.weight_decay) * (0.5 + delay)


def step_gain(problem: Problem, gain: float) -> float:
    """Return the input variance of one step. `sgd` takes a whole step even for a rare item."""
    task = problem.task
    if problem.settings.train.algorithm != "sgd" or not task.shape.weighted:
        return gain
    inputs = task.table.inputs
    return max(gain, 1.0 if inputs is None else float(np.sum(inputs**2, axis=1).max()))


def tied_goals_agree(task: Task) -> bool:
    """Return whether tied modes have one goal, so that their order does not matter."""
    if task.white or not task.modes.ties:
        return True
    spreads = (np.ptp(task.goals[low:high]) / task.goals[low] for low, high in task.modes.ties)
    return bool(task.aligned and max(spreads) <= EQUAL)


def keeps_leading_modes(problem: Problem) -> bool:
    """Return whether each mode learns on its own, and a bottleneck keeps those that rise first.

    Modes rise in the order of s, but with inputs of variance d the largest s²/d remove most error.
    """
    task, settings = problem.task, problem.settings
    if task.white:
        return True
    if not (task.aligned and tied_goals_agree(task)):
        return False
    s, held = task.modes.s, settings.network.capacity(task.modes.rank)
    if held == len(s):
        return True
    if settings.train.weight_decay and settings.network.depth > 2:
        return False
    benefit = np.maximum(s - settings.train.weight_decay, 0) ** 2 * task.goals / s
    return bool(benefit[:held].min() >= benefit[held:].max() * (1 - EQUAL))


def predictable_start(problem: Problem) -> Array:
    """Return each mode's effective start where the closed forms hold from it, and NaN elsewhere."""
    settings, task = problem.settings, problem.task
    network, s, start = settings.network, task.modes.s, problem.effective_start
    decoupled = network.init == "decoupled"
    also_allowed = ["imbalance"] if decoupled else []
    if not (
        has_effective_start(problem)
        and is_linear_training(problem, *also_allowed)
        and keeps_leading_modes(problem)
        and decoupled_descent_error(problem) <= SMALL_STEP
    ):
        return np.full(len(s), np.nan)
    if decoupled:
        return start
    if network.depth == 2 and not task.white:
        # A later mode that removes more error goes on growing in the units of an earlier one.
        benefit = s * task.goals
        if np.any(benefit[1:] > benefit[:-1] * (1 + EQUAL)):
            return np.full(len(s), np.nan)
    return np.where(start_is_small(problem), start, np.nan)


def start_is_small(problem: Problem) -> Array:
    """Return for each mode whether a Gaussian start is small beside its singular value."""
    network, layout = problem.settings.network, problem.layout
    n_inputs = layout.n_inputs if layout.n_inputs else layout.n_items
    size = network.start_curvature(n_inputs, layout.n_features)
    if network.depth == 1:
        size = network.std * (n_inputs**0.5 + layout.n_features**0.5)
    return np.asarray(problem.task.modes.s > size / SMALL_START[min(network.depth, 2)])


def decoupled_descent_error(problem: Problem) -> float:
    """Return `descent_error` for a rise from ε₀, at the largest curvature along any mode."""
    network, task = problem.settings.network, problem.task
    if problem.settings.train.algorithm == "flow":
        return 0.0
    s, goals = task.modes.s, task.goals
    if task.white:  # Python's floats are quicker than NumPy's, which a short run notices
        largest, gain = float(s[0]) if len(s) else 0.0, 1.0
    else:
        largest, gain = float(goals.max(initial=0)), float((s / goals).max(initial=0))
    largest, imbalance = max(largest, network.start), abs(network.imbalance)
    curvature = network.depth * largest ** (2 - 2 / network.depth) + imbalance
    folds = max(math.log(largest) - math.log(max(network.start, imbalance / 4)), 0)
    return descent_error(problem, step_gain(problem, gain) * curvature, folds)
