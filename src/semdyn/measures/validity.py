"""Where the closed forms hold. A twin is NaN unless its formula is known to cover the run."""

import numpy as np

from semdyn.arrays import Array
from semdyn.training.problem import Problem
from semdyn.training.settings import Settings
from semdyn.training.task import Task

# The keys that the theory of linear networks takes into account. Any other key must have its
# default, so a new one gets no twin until a formula says that it may.
LINEAR_THEORY = frozenset(
    {"depth", "hidden", "init", "eps0", "init_std", "t_max", "weight_decay"}
    | {"algorithm", "learning_rate", "relative_rate", "allow_unstable", "batch_size"}
    | {"rtol", "dtype", "epochs"}
)
# A Gaussian start counts as small for a mode while its own curvature is below this share of s.
SMALL_START = 0.25
# A mode follows the closed form only while modes that do not fit take less of it than this.
CROWDED = 0.05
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


def stable(settings: Settings, curvature: float) -> bool:
    """Whether training can settle where the flow does, given the largest curvature on its way."""
    train = settings.train
    return train.algorithm == "flow" or settings.tick * (curvature + train.weight_decay) < 2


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
    settings, task, layout = problem.settings, problem.task, problem.layout
    network, s, start = settings.network, task.modes.s, problem.effective_start
    decoupled = network.init == "decoupled"
    if not (
        from_known_start(problem)
        and linear_training(problem, *["imbalance"] * decoupled)
        and keeps_leading_modes(problem)
        and (settings.train.algorithm == "flow" or stable(settings, _curvature(problem)))
    ):
        return np.full(len(s), np.nan)
    if decoupled:
        return start
    n_inputs = layout.n_inputs or layout.n_items
    size = network.start_curvature(n_inputs, layout.n_features)
    if network.depth == 1:
        size = network.std * (n_inputs**0.5 + layout.n_features**0.5)
    holds = size < SMALL_START * s
    if network.depth == 2 and (outside := s[task.modes.whole(network.units) :]).size:
        # Modes that do not fit grow too, and by the time that one rises have taken this much of it.
        held = slice(network.units)
        taken = (network.start / s[held, None]) ** (1 - outside / s[held, None])
        holds[held] &= taken.sum(axis=1) < CROWDED
    return np.where(holds, start, np.nan)


def _curvature(problem: Problem) -> float:
    """The largest curvature along any mode, at its start or at its end."""
    network, task = problem.settings.network, problem.task
    s, goals = task.modes.s, task.goals
    if task.white:  # plain numbers, which cost a short run less
        largest, gain = float(s[0]) if len(s) else 0.0, 1.0
    else:
        largest, gain = float(goals.max(initial=0)), float((s / goals).max(initial=0))
    largest = max(largest, network.start) ** (2 - 2 / network.depth)
    return float(gain * (network.depth * largest + abs(network.imbalance)))
