"""What stays fixed while a batch trains, on either path. Arrays have one row per run."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from semdyn.arrays import Array, Stream, generator
from semdyn.engine.problem import Problem, padded

# A rise of the objective by less than this many roundings of its scale is no rise.
ROUNDINGS = 1000
# Where the loss may rise in healthy training, only this multiple of its scale means divergence.
BLOW_UP = 10
# A crossing within a step of the flow: halvings that make the strength nearly straight, then
# secants.
HALVINGS, SECANTS = 4, 7


def shared(
    problems: Sequence[Problem],
    owner: Callable[[Problem], Hashable],
    value: Callable[[Problem], Array],
) -> Array:
    """Each run's `value`, computed once for all runs that have the same `owner`."""
    places: dict[Hashable, int] = {}
    values: list[Array] = []
    rows = []
    for problem in problems:
        rows.append(place := places.setdefault(owner(problem), len(places)))
        if place == len(values):
            values.append(value(problem))
    return np.array(values)[rows] if len(values) < len(rows) else np.array(values)


def per_task(problems: Sequence[Problem], value: Callable[[Problem], Array]) -> Array:
    """Each run's `value`, computed once for each table."""
    return shared(problems, lambda problem: problem.task, value)


def watched(problems: Sequence[Problem]) -> int:
    """How many modes hold every run's recorded ones and all that tie with them."""
    count = problems[0].layout.modes
    return max(task.modes.whole(count) for task in {problem.task for problem in problems})


def schedules(problems: Sequence[Problem]) -> Array:
    """(run, snapshot): the clock's reading at each snapshot."""
    return shared(problems, lambda p: id(p.settings), lambda p: p.settings.schedule())


def levels(problems: Sequence[Problem]) -> Array:
    """(run, mode, 3): the strengths where a transition begins, is half done, and ends."""
    count = problems[0].layout.modes
    goals = per_task(problems, lambda problem: padded(problem.task.goals, (count,)))
    cutoff = np.array([problem.settings.record.cutoff for problem in problems])
    shares = np.stack([cutoff, np.full_like(cutoff, 0.5), 1 - cutoff], axis=1)
    return np.asarray(np.where(goals > 0, goals, np.nan)[:, :, None] * shares[:, None])


def first_steps(problems: Sequence[Problem]) -> Array:
    """A step of the flow that is surely short enough; it grows tenfold at a time."""
    top = per_task(problems, lambda problem: problem.task.modes.s.max(initial=0))
    return np.asarray(0.01 / (1 + top))


def orders(seed: int, done: int, epochs: int, count: int) -> Array:
    """(epoch, item) after `done` epochs. Epoch e sorts the stream's e-th group of numbers."""
    rng = generator(seed, Stream.ORDER)
    rng.bit_generator.advance(done * count)  # type: ignore[attr-defined]
    return np.argsort(rng.random((epochs, count)), axis=1)


def of_networks(problems: Sequence[Problem], count: int) -> dict[str, Array]:
    """The tables as the networks see them, with `count` modes watched.

    - `targets` (output, item), or in the Gram form just its diagonal, `values`;
    - `inputs` (input, item), unless they are one-hot;
    - `left` (output, mode) and `right` (item, mode), where that side is not rotated;
    - `decay` (1, 1), if any run has weight decay.
    """
    layout = problems[0].layout
    first, last, items = layout.widths[0], layout.widths[-1], layout.n_items
    arrays = {}
    if layout.rotate_input:
        rank = min(items, layout.n_features)
        values = per_task(problems, lambda p: padded(p.task.modes.s, (rank,)))
        if layout.gram:
            arrays["values"] = values
        else:
            arrays["targets"] = np.zeros((len(problems), last, first))
            arrays["targets"][:, range(rank), range(rank)] = values
    else:
        arrays["right"] = per_task(problems, lambda p: padded(p.task.probe, (items, count)))
        if layout.rotate_output:
            arrays["targets"] = per_task(problems, lambda p: padded(p.task.targets, (last, items)))
        else:
            arrays["targets"] = per_task(problems, lambda p: p.task.table.values.T)
            arrays["left"] = per_task(problems, lambda p: padded(p.task.modes.u, (last, count)))
        if layout.n_inputs is not None:
            arrays["inputs"] = per_task(problems, lambda p: np.asarray(p.task.table.inputs).T)
    decay = np.array([problem.settings.train.weight_decay for problem in problems])
    if decay.any():
        arrays["decay"] = decay[:, None, None]
    return arrays
