"""What the theory of dense networks says about a batch: its twins, and which runs converged."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.engine.training.batching import per_point, per_task, shared
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.train import Outcome
from semdyn.measures import softmax
from semdyn.measures.exact import Solution, exact_solution, may_have_solution
from semdyn.measures.mixing import coupled_twins, deviating_modes
from semdyn.measures.optimum import ROUNDING, at_optimum, optimum_is_leading_modes
from semdyn.measures.validity import (
    formula_applies,
    has_effective_start,
    is_linear_training,
    predictable_start,
)

# A time to rise is trusted only if the starting weights are this many times their numerical error.
CLEAR_OF_ERROR = 10
# The rounding error that adds up over a phase, in units of the machine's epsilon.
PHASE_ROUNDING = 200


def _point_and_task(problem: Problem) -> Hashable:
    return problem.task, id(problem.settings)


def _padded_start(problem: Problem, width: int) -> Array:
    """Pad `predictable_start` to `width`, with 0 if theory covers the null modes and else NaN."""
    start = predictable_start(problem)
    if len(start) >= width:
        return start[:width]
    any_units = formula_applies(problem, "imbalance", "activation", "output_activation", "bias")
    if any_units or not np.isnan(start).all():
        return padded(start, (width,))
    return np.full(width, np.nan)


class BatchModes(NamedTuple):
    """A batch's modes, as (run, mode) or (run, 1) arrays, as far as they fit or are recorded."""

    s: Array
    goal: Array
    gain: Array
    decay: Array
    cutoff: Array
    energy: Array
    capacity: int

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Self:
        layout = problems[0].layout
        capacity = min([layout.n_items, layout.n_features, *problems[0].settings.network.widths])
        shape = (max(layout.modes, capacity),)
        s = per_task(problems, lambda task: padded(task.modes.s, shape))
        goal = per_task(problems, lambda task: padded(task.goals, shape))
        decay = per_point(problems, lambda settings: settings.train.weight_decay)[:, None]
        cutoff = per_point(problems, lambda settings: settings.record.cutoff)[:, None]
        energy = per_task(problems, lambda task: task.energy)[:, None]
        return cls(s, goal, np.where(s > 0, s / goal, 1), decay, cutoff, energy, capacity)


class TheoryReadings(NamedTuple):
    """What a kind of network's theory says about a trained batch."""

    twins: dict[str, Array]  # `strength`, `loss` and the fields of `theory.Transition`
    converged: Array  # (run,)
    spurious: Array  # (run, mode): whether a rise is known to be due to numerical error


def judge(problems: Sequence[Problem], outcome: Outcome, modes: BatchModes) -> TheoryReadings:
    """Return the verdict on a batch of dense networks.

    The twins come from the closed forms of single modes. A run whose modes mix too much for those
    gets the coupled form of `mixing`, and a run from any other start gets the flow of `exact`.
    """
    twins, deviating = _decoupled_twins(problems, outcome.time, modes)
    for row in np.flatnonzero(deviating).tolist():
        coupled = coupled_twins(problems[row], outcome.time[row])
        if coupled is not None:
            strength, loss, crossing = coupled
            values = {"strength": strength, "loss": loss, **transition_of(crossing)}
            for name, value in values.items():
                twins[name][row] = value
    for row in np.flatnonzero(per_point(problems, may_have_solution)).tolist():
        solution = exact_solution(problems[row])
        if solution is not None:
            for name, value in _exact_twins(solution, outcome.time[row], modes.goal[row]).items():
                twins[name][row] = value
    for row in np.flatnonzero(per_point(problems, softmax.may_have_twins)).tolist():
        for name, value in softmax.twins(problems[row], outcome.time[row]).items():
            twins[name][row] = value
    spurious = rises_from_error(problems, outcome, np.isnan(twins["t_half"]))
    return TheoryReadings(twins, _converged(problems, outcome, modes), spurious)


def transition_of(crossing: Array) -> dict[str, Array]:
    """Turn the times of the (…, 3) crossings of cutoff, ½ and 1 − cutoff into a transition's."""
    begin, half, end = np.moveaxis(crossing, -1, 0)
    return theory.Transition(half, end - begin, end, (end - begin) / end)._asdict()


def _decoupled_twins(
    problems: Sequence[Problem], time: Array, modes: BatchModes
) -> tuple[dict[str, Array], Array]:
    """Return the closed-form twins from the effective starts, and which runs deviate from them."""
    s, _, gain, decay, cutoff, energy, _ = modes
    depth, count, width = problems[0].layout.dense.depth, problems[0].layout.modes, s.shape[1]
    start = np.array([padded(problem.effective_start, (width,)) for problem in problems])
    # Whether the closed forms hold from a start depends on the table and the keys, not the seed.
    unknown = shared(problems, _point_and_task, lambda p: _padded_start(p, width))
    start[np.isnan(unknown)] = np.nan
    wrong_strength, wrong_time = deviating_modes(problems, start)
    start[wrong_strength] = np.nan
    # A mode that does not fit has no weights, and so no imbalance.
    imbalance = per_point(problems, lambda settings: settings.network.imbalance)[:, None]
    keys = {"gain": gain, "decay": decay, "imbalance": imbalance * (start != 0)}

    # In every later phase no closed form holds, and trying would cost a tenth of a short run.
    if np.isnan(start).all():
        curves, loss = np.full((*time.shape, count), np.nan), np.full(time.shape, np.nan)
    else:
        # (run, mode, snapshot), since NumPy is quick only along a long last axis.
        values, gains = _collapse_equal(s)[:, :, None], _collapse_equal(gain)[:, :, None]
        over_time = {name: _collapse_equal(value)[:, :, None] for name, value in keys.items()}
        curves = theory.strength(
            depth, _collapse_equal(time)[:, None], values, start[..., None], **over_time
        )
        loss = energy - np.sum(curves * (values - gains / 2 * curves), axis=1)
        curves = curves.mT
    start[wrong_time] = np.nan
    recorded = {name: value[:, :count] for name, value in keys.items()}
    times = theory.transition(depth, s[:, :count], start[:, :count], cutoff, **recorded)
    twins = {"strength": curves[:, :, :count], "loss": np.maximum(loss, 0), **times._asdict()}
    return twins, wrong_time.any(axis=1)


def _collapse_equal(rows: Array) -> Array:
    """Return only the first row of a (run, …) array if all rows are equal, to save work."""
    return rows[:1] if (rows == rows[0]).all() else rows


def _exact_twins(solution: Solution, time: Array, goal: Array) -> dict[str, Array]:
    """Return the twins of one run, read off its exact flow."""
    settings = solution.problem.settings
    cutoff, goal = settings.record.cutoff, goal[: settings.modes, None]
    levels = np.where(goal > 0, goal, np.nan) * [cutoff, 0.5, 1 - cutoff]
    series = {"strength": solution.strength(time), "loss": solution.loss(time)}
    return series | transition_of(solution.crossings(levels))


def _converged(problems: Sequence[Problem], outcome: Outcome, modes: BatchModes) -> Array:
    """Return whether each run is shown to be at its network's optimum.

    Where the optimum is the table's leading modes, each recorded strength must be within the cutoff
    of its fixed point, and the loss must be as low as that implies. All other runs are judged one
    by one, in `optimum.at_optimum`.
    """
    layout, loss, energy = problems[0].layout, outcome.loss[:, -1], modes.energy[:, 0]
    s, goal, gain = (part[:, : modes.capacity] for part in (modes.s, modes.goal, modes.gain))
    best = theory.fixed_point(layout.dense.depth, s, gain=gain, decay=modes.decay)
    benefit = best * (s - gain * best / 2)  # by how much a mode lowers the loss
    depth = layout.dense.depth
    if depth > 2:  # under weight decay, 0 is stable too, and may be the better of the two
        kept = modes.decay * depth / 2 * best ** (2 / depth) <= benefit
        best, benefit = best * kept, benefit * kept
    slack, count = modes.cutoff * goal, min(layout.modes, modes.capacity)
    gaps = np.abs(outcome.strength[:, -1, :count] - best[:, :count])
    settled = (gaps <= slack[:, :count]) | (s[:, :count] == 0)

    # Only the loss shows unrecorded modes, weights outside the modes, and a rotated tied block.
    # The slack that the strong modes get must not hide that a weak one is missing.
    allowed = np.sum(slack * (np.abs(s - gain * best) + gain * slack / 2), axis=1)
    weakest = benefit[:, count:].min(axis=1, initial=np.inf, where=benefit[:, count:] > 0)
    allowed = np.minimum(allowed, weakest / 4) + ROUNDING[layout.dtype] * energy
    fitted = loss - (energy - benefit.sum(axis=1)) <= allowed
    converged = settled.all(axis=1) & fitted & ~outcome.diverged

    others = ~shared(problems, _point_and_task, optimum_is_leading_modes) & ~outcome.diverged
    for row in np.flatnonzero(others).tolist():
        converged[row] = at_optimum(problems[row], outcome.final[row], loss[row])
    return np.asarray(converged)


def rises_from_error(problems: Sequence[Problem], outcome: Outcome, unproven: Array) -> Array:
    """Return which (run, mode) began to rise only because of the numerical error of training.

    A balanced linear network cannot change the sign of a mode. When its table asks for that, the
    exact flow ends on the saddle at 0, and only the integrator's error, or rounding, leads away. A
    mode that has been negative counts as such a case, unless it rises sooner than that error could
    explain. `unproven` marks the modes that have no twin to vouch for their time.
    """
    depth, half = problems[0].settings.network.depth, outcome.crossing[:, :, 1]
    # The twin of a later phase proves nothing, since it starts from the same weights.
    later = np.array([problem.state.phases > 0 for problem in problems])[:, None]
    suspect = (unproven | later) & (half > 0) & (depth > 1)
    for row in np.flatnonzero(suspect.any(axis=1)).tolist():
        problem = problems[row]
        if has_effective_start(problem) or not is_linear_training(problem, "imbalance"):
            suspect[row] = False
            continue
        suspect[row] &= outcome.strength[row].min(axis=0) < 0
        if suspect[row].any():
            suspect[row] &= half[row] > padded(_t_half_from_error(problem), half[row].shape)
    return np.asarray(suspect)


def _weight_error(problem: Problem) -> float:
    """Estimate the relative error of the weights, which is usually far below the flow's tolerance.

    The flow of two layers conserves W₁W₁ᵀ − W₂ᵀW₂, so its change shows what the error has been.
    """
    state = problem.state
    error = max(state.error, problem.settings.error)
    if problem.layout.dense.depth == 2 and state.origin and state.error == error:
        ends = (each.basis.matrices(each.values) for each in (state, state.origin))
        now, then = (first @ first.T - second.T @ second for first, second in ends)
        error = np.fmin(error, np.linalg.norm(now - then) / problem.task.goals[0])
    return max(error, PHASE_ROUNDING * float(np.finfo(problem.layout.dtype).eps))


def _t_half_from_error(problem: Problem) -> Array:
    """Return each mode's time to half strength, from weights that barely exceed their error."""
    depth, task = problem.layout.dense.depth, problem.task
    error = CLEAR_OF_ERROR * _weight_error(problem)
    # Two layers grow from the difference of their weights, and more from that of their squares.
    start = task.goals * error ** (2 if depth == 2 else depth / 2)
    growth = task.modes.s - problem.settings.train.weight_decay
    growth = np.where(growth > 0, growth, np.nan)
    return theory.time_between(depth, growth, start, task.goals / 2, gain=task.modes.s / task.goals)
