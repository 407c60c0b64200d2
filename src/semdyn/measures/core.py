"""The measures that every run gets, taken for a whole batch at once."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.data import Model
from semdyn.engine.training.batching import per_point, per_task, shared
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.train import Outcome
from semdyn.measures.exact import Solution, may_be_solved, solution_of
from semdyn.measures.measure import Variable, with_theory
from semdyn.measures.mixing import coupled_readings, strays
from semdyn.measures.optimum import ROUNDING, at_optimum, reaches_strengths
from semdyn.measures.times import falling, seeded_by_error, turned
from semdyn.measures.validity import covered, predictable_start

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
# What a diverged run has no meaningful value for. Its trajectories stay, to show what happened.
_VOID = ("final_strength", "final_loss", *theory.Transition._fields)


def _point_and_task(problem: Problem) -> Hashable:
    return problem.task, id(problem.settings)


def _starts_with_nulls(problem: Problem, width: int) -> Array:
    """`predictable_start`, and then 0 for the null modes of a task that the theory describes."""
    start = predictable_start(problem)
    if len(start) >= width:
        return start[:width]
    any_units = covered(problem, "imbalance", "activation", "output_activation", "bias")
    return padded(start, (width,)) + (0 if any_units or not np.isnan(start).all() else np.nan)


class _Modes(NamedTuple):
    """A batch's modes, as (run, mode) or (run, 1) arrays: all that fit, and all recorded ones."""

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
        capacity = min([layout.n_items, layout.n_features, *layout.widths[1:-1]])
        shape = (max(layout.modes, capacity),)
        s = per_task(problems, lambda task: padded(task.modes.s, shape))
        goal = per_task(problems, lambda task: padded(task.goals, shape))
        decay = per_point(problems, lambda settings: settings.train.weight_decay)[:, None]
        cutoff = per_point(problems, lambda settings: settings.record.cutoff)[:, None]
        energy = per_task(problems, lambda task: task.energy)[:, None]
        return cls(s, goal, np.where(s > 0, s / goal, 1), decay, cutoff, energy, capacity)


@np.errstate(divide="ignore", invalid="ignore")
def measure_batch(
    models: Sequence[Model], problems: Sequence[Problem], outcome: Outcome
) -> dict[str, Array]:
    """Each of `VARIABLES`, with a leading axis of runs."""
    modes, count = _Modes.of(problems), problems[0].layout.modes
    expected = {id(model): model for model in models}
    spectra = {key: padded(model.spectrum_theory(), (count,)) for key, model in expected.items()}
    twins, strayed = _decoupled_twins(problems, outcome.time, modes)
    for row in np.flatnonzero(strayed).tolist():
        if readings := coupled_readings(problems[row], outcome.time[row]):
            strength, loss, crossing = readings
            for name, value in {"strength": strength, "loss": loss, **_times(crossing)}.items():
                twins[name][row] = value
    for row in np.flatnonzero(per_point(problems, may_be_solved)).tolist():
        if solution := solution_of(problems[row]):
            for name, value in _exact_twins(solution, outcome.time[row], modes.goal[row]).items():
                twins[name][row] = value

    measured = {"strength": outcome.strength, "loss": outcome.loss, **_times(outcome.crossing)}
    s, goal = modes.s[:, :count], modes.goal[:, :count]
    void = falling(outcome, goal, modes.cutoff) | turned(problems, outcome, s, goal)
    void |= seeded_by_error(problems, outcome, np.isnan(twins["t_half"]))
    for name in theory.Transition._fields if void.any() else ():
        measured[name], twins[name] = (np.where(void, np.nan, x[name]) for x in (measured, twins))
    masked = per_task(problems, lambda task: task.shape.masked)[:, None]
    found = {
        "converged": _converged(problems, outcome, modes),
        "singular_value": np.where(masked, np.nan, s),
        "singular_value_theory": [spectra[id(model)] for model in models],
        "time": outcome.time,
    }
    for suffix, values in ("", measured), ("_theory", twins):
        values |= {f"final_{name}": values[name][:, -1] for name in ("strength", "loss")}
        found |= {name + suffix: value for name, value in values.items()}
    values = {name: np.array(found[name], dtype=np.float64, order="C") for name in VARIABLES}
    for name in _VOID:
        values[name][outcome.diverged] = np.nan
    return values


def _times(crossing: Array) -> dict[str, Array]:
    begin, half, end = np.moveaxis(crossing, -1, 0)
    return theory.Transition(half, end - begin, end, (end - begin) / end)._asdict()


def _decoupled_twins(
    problems: Sequence[Problem], time: Array, modes: _Modes
) -> tuple[dict[str, Array], Array]:
    """The closed forms of single modes from each run's effective start; and which runs stray."""
    s, _, gain, decay, cutoff, energy, _ = modes
    depth, count, width = problems[0].layout.depth, problems[0].layout.modes, s.shape[1]
    start = np.array([padded(problem.effective_start, (width,)) for problem in problems])
    # Whether the closed forms hold from a start depends on the table and the keys, not the seed.
    unknown = shared(problems, _point_and_task, lambda p: _starts_with_nulls(p, width))
    start[np.isnan(unknown)] = np.nan
    misshapen, mistimed = strays(problems, start)
    start[misshapen] = np.nan
    # A mode that does not fit has no weights, and so no imbalance.
    imbalance = per_point(problems, lambda settings: settings.network.imbalance)[:, None]
    keys = {"gain": gain, "decay": decay, "imbalance": imbalance * (start != 0)}

    if np.isnan(start).all():  # as in every later phase, where it would cost a tenth of a short run
        curves, loss = np.full((*time.shape, count), np.nan), np.full(time.shape, np.nan)
    else:
        # (run, mode, snapshot), since NumPy is quick only along a long last axis.
        values, gains = _once(s)[:, :, None], _once(gain)[:, :, None]
        over_time = {name: _once(value)[:, :, None] for name, value in keys.items()}
        curves = theory.strength(depth, _once(time)[:, None], values, start[..., None], **over_time)
        loss = energy - np.sum(curves * (values - gains / 2 * curves), axis=1)
        curves = curves.mT
    start[mistimed] = np.nan
    recorded = {name: value[:, :count] for name, value in keys.items()}
    times = theory.transition(depth, s[:, :count], start[:, :count], cutoff, **recorded)
    twins = {"strength": curves[:, :, :count], "loss": np.maximum(loss, 0), **times._asdict()}
    return twins, mistimed.any(axis=1)


def _once(rows: Array) -> Array:
    """A (run, …) array, or its first row alone if all are equal."""
    return rows[:1] if (rows == rows[0]).all() else rows


def _exact_twins(solution: Solution, time: Array, goal: Array) -> dict[str, Array]:
    """The same readings of one run's exact flow."""
    settings = solution.problem.settings
    cutoff, goal = settings.record.cutoff, goal[: settings.modes, None]
    levels = np.where(goal > 0, goal, np.nan) * [cutoff, 0.5, 1 - cutoff]
    series = {"strength": solution.strength(time), "loss": solution.loss(time)}
    return series | _times(solution.crossings(levels))


def _converged(problems: Sequence[Problem], outcome: Outcome, modes: _Modes) -> Array:
    """Whether each run is shown to be at its network's optimum."""
    layout, loss, energy = problems[0].layout, outcome.loss[:, -1], modes.energy[:, 0]
    s, goal, gain = (part[:, : modes.capacity] for part in (modes.s, modes.goal, modes.gain))
    best = theory.fixed_point(layout.depth, s, gain=gain, decay=modes.decay)
    worth = best * (s - gain * best / 2)  # by how much a mode lowers the loss
    if (depth := layout.depth) > 2:  # under decay 0 is stable too, and may be the better of the two
        kept = modes.decay * depth / 2 * best ** (2 / depth) <= worth
        best, worth = best * kept, worth * kept
    room, count = modes.cutoff * goal, min(layout.modes, modes.capacity)
    gaps = np.abs(outcome.strength[:, -1, :count] - best[:, :count])
    settled = (gaps <= room[:, :count]) | (s[:, :count] == 0)

    # Only the loss shows unrecorded modes, weights beside the modes, and a tied block that is
    # turned. What it allows the strong modes must not hide that a weak one is missing.
    allowed = np.sum(room * (np.abs(s - gain * best) + gain * room / 2), axis=1)
    weakest = worth[:, count:].min(axis=1, initial=np.inf, where=worth[:, count:] > 0)
    allowed = np.minimum(allowed, weakest / 4) + ROUNDING[layout.dtype] * energy
    fitted = loss - (energy - worth.sum(axis=1)) <= allowed
    converged = settled.all(axis=1) & fitted & ~outcome.diverged

    others = ~shared(problems, _point_and_task, reaches_strengths) & ~outcome.diverged
    for row in np.flatnonzero(others).tolist():
        converged[row] = at_optimum(problems[row], outcome.final[row], loss[row])
    return np.asarray(converged)
