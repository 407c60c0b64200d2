"""The measures that every run gets: strengths, loss, transition times and convergence.

They are taken for a whole batch at once, since a small run trains in about a millisecond.
"""

from collections.abc import Sequence

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.data import Model
from semdyn.engine.training.batching import per_task
from semdyn.engine.training.phase import architecture_of
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.train import Outcome
from semdyn.measures import closed_forms
from semdyn.measures.closed_forms import BatchModes, TheoryReadings, transition_of
from semdyn.measures.measure import Variable, with_theory
from semdyn.measures.net import net_of
from semdyn.measures.optimum import at_optimum
from semdyn.measures.validity import (
    is_plain_training,
)

# Raise it when the same run would get other values. Stored runs are then measured again.
VERSION = 2
PER_MODE = ("mode",)
VARIABLES = {
    "converged": Variable((), "whether the run ended at the least loss within its reach"),
    **with_theory("singular_value", PER_MODE, "singular value"),
    **with_theory("final_strength", PER_MODE, "final strength"),
    **with_theory("final_loss", (), "final loss"),
    **with_theory("t_half", PER_MODE, "time to half strength", "tau"),
    **with_theory("t_trans", PER_MODE, "duration of the transition", "tau"),
    **with_theory("t_tot", PER_MODE, "time to the end of the transition", "tau"),
    **with_theory("transition_ratio", PER_MODE, "share of the time spent in transition"),
    "time": Variable(("snapshot",), "time", "tau"),
    **with_theory("strength", ("snapshot", "mode"), "strength"),
    **with_theory("loss", ("snapshot",), "loss"),
}
# The plan says what this is, so no shard stores it. It is NaN for the flow.
EPOCH = Variable(("snapshot",), "epochs of training")
# What `Architecture.twins` may give.
_HOOKED = ("strength", "loss", "crossing")
# These are NaN for a diverged run. Its trajectories stay, to show what happened.
_NAN_IF_DIVERGED = ("final_strength", "final_loss", *theory.Transition._fields)


@np.errstate(divide="ignore", invalid="ignore")
def measure_batch(
    models: Sequence[Model], problems: Sequence[Problem], outcome: Outcome
) -> dict[str, Array]:
    """Return each of `VARIABLES`, with a leading axis of runs.

    Times that cannot be right are NaN in both the measurement and its twin.
    """
    modes, count = BatchModes.of(problems), problems[0].layout.modes
    pairs = {id(model): (model, p.task) for model, p in zip(models, problems, strict=True)}
    spectra = {
        key: padded(task.spectrum_theory(model), (count,)) for key, (model, task) in pairs.items()
    }
    judge = closed_forms.judge if problems[0].layout.is_dense else _judge_by_hooks
    twins, converged, spurious = judge(problems, outcome, modes)

    measured = {
        "strength": outcome.strength,
        "loss": outcome.loss,
        **transition_of(outcome.crossing),
    }
    s, goal = modes.s[:, :count], modes.goal[:, :count]
    invalid = spurious | starts_above_goal(outcome, goal, modes.cutoff)
    invalid |= starts_rotated(problems, outcome, s, goal)
    if invalid.any():
        for name in theory.Transition._fields:
            measured[name] = np.where(invalid, np.nan, measured[name])
            twins[name] = np.where(invalid, np.nan, twins[name])
    masked = per_task(problems, lambda task: task.shape.masked)[:, None]
    found = {
        "converged": converged,
        "singular_value": np.where(masked, np.nan, s),
        "singular_value_theory": [spectra[id(model)] for model in models],
        "time": outcome.time,
    }
    for suffix, values in ("", measured), ("_theory", twins):
        values |= {f"final_{name}": values[name][:, -1] for name in ("strength", "loss")}
        found |= {name + suffix: value for name, value in values.items()}
    values = {name: np.array(found[name], dtype=np.float64, order="C") for name in VARIABLES}
    for name in _NAN_IF_DIVERGED:
        values[name][outcome.diverged] = np.nan
    return values


def _judge_by_hooks(
    problems: Sequence[Problem], outcome: Outcome, modes: BatchModes
) -> TheoryReadings:
    """Return the verdict on a batch of modules. Any theory comes from their `Architecture`."""
    twins = {name: np.full_like(getattr(outcome, name), np.nan) for name in _HOOKED}
    converged = np.zeros(len(problems), dtype=bool)
    for row, problem in enumerate(problems):
        task, settings, state = problem.task, problem.settings, problem.state
        architecture, final = architecture_of(settings), outcome.final[row]
        if is_plain_training(problem, "module") and np.isfinite(state.values).all():
            weights = state.basis.matrices(state.values)
            found = architecture.twins(task, settings, weights, outcome.time[row])
            for name, values in found.items():
                twins[name][row] = values
        if not outcome.diverged[row]:
            verdict = architecture.converged(
                task, settings, state.basis.restore(final), state.intact
            )
            if verdict is None:
                verdict = at_optimum(problem, final, outcome.loss[row, -1])
            converged[row] = verdict
    twins |= transition_of(twins.pop("crossing"))
    return TheoryReadings(twins, converged, np.zeros(twins["t_half"].shape, dtype=bool))


def starts_above_goal(outcome: Outcome, goal: Array, cutoff: Array) -> Array:
    """Return which (run, mode) start above their goal, and so have no rise to time."""
    return np.asarray(outcome.strength[:, 0] > (1 + cutoff) * goal)


def starts_rotated(problems: Sequence[Problem], outcome: Outcome, s: Array, goal: Array) -> Array:
    """Return which (run, mode) only seem half learned at the start.

    The strengths of tied modes are the singular values of their block of UᵀWV. Those are the same
    for a block that is rotated or reversed, and so far from learned. The eigenvalues of the block's
    symmetric part tell the two cases apart.
    """
    suspect = outcome.crossing[:, :, 1] == 0
    if "objective" not in problems[0].settings.code:
        # A mode that is less than half learned leaves at least a quarter of its part of the loss.
        suspect &= outcome.loss[:, :1] > s * goal / 8
    for row in np.flatnonzero(suspect.any(axis=1)).tolist():
        problem, task = problems[row], problems[row].task
        if not task.modes.ties:
            suspect[row] = False
            continue
        net = net_of(problem, problem.state.values)
        along = np.full(task.modes.rank + goal.shape[1], np.inf)
        for low, high in task.modes.ties:
            if suspect[row, low:high].any():
                block = net.project(task.modes.u[:, low:high], task.probe[:, low:high])
                along[low:high] = np.linalg.eigvalsh(block + block.T)[::-1] / 2
        suspect[row] &= along[: goal.shape[1]] < goal[row] / 2
    return np.asarray(suspect)
