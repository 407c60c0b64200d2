"""Where the closed forms hold. A twin is NaN unless its formula is known to cover the run."""

import numpy as np

from semdyn.arrays import Array
from semdyn.training.problem import Problem
from semdyn.training.task import TaskShape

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


def covered(problem: Problem, *more: str) -> bool:
    """Whether a formula of the linear theory, which allows for `more` keys too, covers a run."""
    known_start = problem.settings.network.init in ("gaussian", "decoupled")
    plain_task = problem.task.shape == TaskShape(*problem.task.shape[:3])
    first_phase = not problem.state.phases
    return (
        known_start
        and plain_task
        and first_phase
        and problem.settings.changed <= LINEAR_THEORY.union(more)
    )


def predictable_start(problem: Problem) -> Array:
    """Each mode's effective start where the closed forms hold from it, and NaN elsewhere."""
    network, task, layout = problem.settings.network, problem.task, problem.layout
    if not (covered(problem) and task.aligned):
        return np.full(task.modes.rank, np.nan)
    if network.init == "decoupled":
        return problem.effective_start
    n_inputs = layout.n_inputs or layout.n_items
    size = network.start_curvature(n_inputs, layout.n_features)
    if network.depth == 1:
        size = network.std * (n_inputs**0.5 + layout.n_features**0.5)
    s, start = task.modes.s, problem.effective_start
    holds = size < SMALL_START * s
    if network.depth == 2 and (outside := s[task.modes.whole(network.units) :]).size:
        # Modes that do not fit grow too, and by the time that one rises have taken this much of it.
        held = slice(network.units)
        taken = (network.start / s[held, None]) ** (1 - outside / s[held, None])
        holds[held] &= taken.sum(axis=1) < CROWDED
    return np.where(holds, start, np.nan)
