"""The measures that every run gets, taken for a whole batch at once."""

from collections.abc import Hashable, Sequence

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.data import Model
from semdyn.measures.measure import Variable, with_theory
from semdyn.measures.optimum import at_optimum, reaches_strengths
from semdyn.measures.validity import covered, predictable_start
from semdyn.training.batching import per_point, per_task, shared
from semdyn.training.problem import Problem
from semdyn.training.train import Outcome

PER_MODE = ("mode",)
VARIABLES = {
    "converged": Variable((), "whether the recorded modes that fit ended within the cutoff"),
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
_VOID = ("final_strength", "final_loss", "t_half", "t_trans", "t_tot", "transition_ratio")


def _point_and_task(problem: Problem) -> Hashable:
    return problem.task, id(problem.settings)


def _starts_with_nulls(problem: Problem, width: int) -> Array:
    """`predictable_start`, and then 0 for the null modes of a task that the theory describes."""
    any_units = covered(problem, "imbalance", "activation", "output_activation", "bias")
    return padded(predictable_start(problem), (width,)) + (0 if any_units else np.nan)


@np.errstate(divide="ignore", invalid="ignore")
def measure_batch(
    models: Sequence[Model], problems: Sequence[Problem], outcome: Outcome
) -> dict[str, Array]:
    """Each of `VARIABLES`, with a leading axis of runs."""
    layout = problems[0].layout
    depth, count = layout.depth, layout.modes
    # The loss needs every mode that the network can learn, recorded or not.
    capacity = min([layout.n_items, layout.n_features, *layout.widths[1:-1]])
    width = max(count, capacity)
    s = per_task(problems, lambda task: padded(task.modes.s, (width,)))
    goal = per_task(problems, lambda task: padded(task.goals, (width,)))
    start = np.array([padded(problem.effective_start, (width,)) for problem in problems])
    # Whether the closed forms hold from a start depends on the table and the keys, not the seed.
    unknown = shared(problems, _point_and_task, lambda p: _starts_with_nulls(p, width))
    start[np.isnan(unknown)] = np.nan
    gain = np.where(s > 0, s / goal, 1)
    decay = per_point(problems, lambda settings: settings.train.weight_decay)[:, None]
    cutoff = per_point(problems, lambda settings: settings.record.cutoff)[:, None]
    energy = per_task(problems, lambda task: task.energy)[:, None]
    expected = {id(model): model for model in models}
    spectra = {key: padded(model.spectrum_theory(), (count,)) for key, model in expected.items()}

    time, keys = outcome.time[:, :, None], {"gain": gain[:, None], "decay": decay[:, None]}
    if np.isnan(start).all():  # as in every later phase, where it would cost a tenth of a short run
        curves = np.broadcast_to(np.nan, (*outcome.time.shape, width))
        loss = curves[:, :, 0]
    else:
        curves = theory.strength(depth, time, s[:, None], start[:, None], **keys)
        loss = energy - np.sum(curves * (s[:, None] - gain[:, None] * curves / 2), axis=2)
    s, goal, start, gain = (part[:, :count] for part in (s, goal, start, gain))
    begin, half, end = np.moveaxis(outcome.crossing, 2, 0)
    final = outcome.strength[:, -1]
    settled = np.abs(final - theory.fixed_point(depth, s, gain=gain, decay=decay)) <= cutoff * goal
    exempt = (s == 0) | (np.arange(count) >= capacity)
    converged = (settled | exempt).all(axis=1)
    for row in np.flatnonzero(~shared(problems, _point_and_task, reaches_strengths)).tolist():
        if not outcome.diverged[row]:
            converged[row] = at_optimum(problems[row], outcome.final[row], outcome.loss[row, -1])
    times = theory.transition(depth, s, start, cutoff, gain=gain, decay=decay)

    found = {
        "converged": converged & ~outcome.diverged,
        "singular_value": s,
        "singular_value_theory": [spectra[id(model)] for model in models],
        "final_strength": final,
        "final_strength_theory": curves[:, -1, :count],
        "final_loss": outcome.loss[:, -1],
        "final_loss_theory": np.maximum(loss[:, -1], 0),
        "t_half": half,
        "t_trans": end - begin,
        "t_tot": end,
        "transition_ratio": (end - begin) / end,
        **{f"{name}_theory": value for name, value in times._asdict().items()},
        "time": outcome.time,
        "strength": outcome.strength,
        "strength_theory": curves[:, :, :count],
        "loss": outcome.loss,
        "loss_theory": np.maximum(loss, 0),
    }
    values = {name: np.array(found[name], dtype=np.float64) for name in VARIABLES}
    for name in _VOID:
        values[name][outcome.diverged] = np.nan
    return values
