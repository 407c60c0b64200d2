"""Problems of one layout as the plain arrays that a back end takes. Arrays have a row per run."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from semdyn.arrays import Array, Stream, generator, padded
from semdyn.engine.batch import Batch, stream_words
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.testing import tests_of


def shared(
    problems: Sequence[Problem],
    owner: Callable[[Problem], Hashable],
    value: Callable[[Problem], Array | float],
) -> Array:
    """Each run's `value`, computed once for all runs that have the same `owner`."""
    return _spread(list(map(owner, problems)), problems, value)


def per_task(problems: Sequence[Problem], value: Callable[[Task], Array | float]) -> Array:
    """Each run's `value` of its task."""
    tasks = [problem.phase.task for problem in problems]
    return _spread(tasks, tasks, value)


def per_point(problems: Sequence[Problem], value: Callable[[Settings], Array | float]) -> Array:
    """Each run's `value` of its settings."""
    settings = [problem.phase.settings for problem in problems]
    return _spread(list(map(id, settings)), settings, value)


def _spread(owners: Sequence[Hashable], parts: Sequence[Any], value: Callable[..., Any]) -> Array:
    distinct = dict(zip(owners, parts, strict=True))
    values = np.array(list(map(value, distinct.values())))
    if len(values) == len(owners):
        return values
    if len(values) == 1:
        return values.repeat(len(owners), axis=0)
    rows = {owner: row for row, owner in enumerate(distinct)}
    return values[[rows[owner] for owner in owners]]


def batch_of(problems: Sequence[Problem], keep_states: bool) -> Batch:
    """The batch of some problems that share a layout."""
    layout = problems[0].layout
    watched = max(task.modes.whole(layout.modes) for task in {p.phase.task for p in problems})
    streams = [
        stream_words(generator(problem.seed, Stream.ORDER), problem.state.shown)
        for problem in problems
        if layout.algorithm == "sgd"
    ]
    state = np.array([problem.state.values for problem in problems])
    if layout.narrowed:
        frames = per_task(problems, lambda task: task.input_frame)
        state = _with_first_layer(state, layout, lambda weights: weights @ frames)
    tests, beyond = tests_of(problems)
    return Batch(
        layout.stepped,
        state,
        _tables(problems, watched) | _rates(problems) | tests,
        _controls(problems, watched) | ({"test_beyond": beyond} if tests else {}),
        watched,
        keep_states or any(problem.task.shape.masked for problem in problems),
        np.reshape(streams, (len(problems), -1)),
    )


def whole_states(problems: Sequence[Problem], stepped: Array) -> Array:
    """(run, snapshot, size) states of `Layout.stepped` as those of the problems' own layout."""
    if not (layout := problems[0].layout).narrowed:
        return stepped
    frames = per_task(problems, lambda task: task.input_frame)[:, None]
    start = np.array([p.state.basis.matrices(p.state.values)[0] for p in problems])[:, None]
    return _with_first_layer(
        stepped, layout.stepped, lambda weights: start + (weights - start @ frames) @ frames.mT
    )


def _with_first_layer(states: Array, layout: Layout, change: Callable[[Array], Array]) -> Array:
    (first,) = NUMPY.unpack(states[..., None, :], layout.shapes[:1])
    rest = states[..., math.prod(layout.shapes[0]) :]
    return np.concatenate([change(first).reshape(*states.shape[:-1], -1), rest], axis=-1)


def _tables(problems: Sequence[Problem], watched: int) -> dict[str, Array]:
    """The tables and the lesions, as `dynamics.network` takes them."""
    layout = problems[0].layout
    first, last, items = layout.widths[0], layout.widths[-1], layout.n_items
    if layout.gram:
        rank = min(items, layout.n_features)
        return {"values": per_task(problems, lambda task: padded(task.modes.s[None], (1, rank)))}
    if layout.rotate_input:
        values = per_task(problems, lambda task: padded(task.modes.s, (first,)))
        return {"targets": values[:, None] * np.eye(last, first)}
    arrays = {"right": per_task(problems, lambda task: padded(task.probe, (items, watched)))}
    if layout.rotate_output:
        arrays["targets"] = per_task(problems, lambda task: padded(task.targets, (last, items)))
    else:
        arrays["targets"] = per_task(problems, lambda task: task.table.training_values.T)
        arrays["left"] = per_task(problems, lambda task: padded(task.modes.u, (last, watched)))
    if layout.narrowed:
        arrays["inputs"] = per_task(problems, lambda task: (task.table.inputs @ task.input_frame).T)
    elif layout.n_inputs is not None:
        arrays["inputs"] = per_task(problems, lambda task: np.asarray(task.table.inputs).T)
    if layout.n_context:
        arrays["context"] = per_task(problems, lambda task: np.asarray(task.table.context).T)
    shapes = {problem.task.shape for problem in problems}
    if any(shape.weighted or shape.masked for shape in shapes):
        size = items, last if any(shape.masked for shape in shapes) else 1
        arrays["importance"] = per_task(problems, lambda t: np.broadcast_to(t.importance, size).T)
    for index in sorted({index for problem in problems for index in problem.state.intact}):
        whole = np.ones(layout.shapes[index])
        arrays[f"intact{index}"] = np.array([p.state.intact.get(index, whole) for p in problems])
    return arrays


def _rates(problems: Sequence[Problem]) -> dict[str, Array]:
    """The other numbers that the weights are computed with."""
    layout = problems[0].layout
    names = () if layout.algorithm == "flow" else layout.optimizer.keys
    arrays = {
        name: per_point(problems, lambda settings, name=name: getattr(settings.train, name))  # type: ignore[misc]
        for name in (*names, "weight_decay")
    }
    if not arrays["weight_decay"].any():
        del arrays["weight_decay"]
    if layout.algorithm == "flow":
        floors = np.array([problem.state.floor for problem in problems])[:, None]
        arrays["floor"] = np.maximum(floors, np.finfo(layout.dtype).tiny)
    return arrays


def _controls(problems: Sequence[Problem], watched: int) -> dict[str, Array]:
    layout, schedule = problems[0].layout, per_point(problems, Settings.schedule)
    # A table with gaps sets its modes no goals.
    goals = per_task(problems, lambda t: padded(t.goals, (layout.modes,)) * (not t.shape.masked))
    cutoff = per_point(problems, lambda settings: settings.record.cutoff)
    # A transition begins, is half done, and ends.
    shares = np.stack([cutoff, np.full_like(cutoff, 0.5), 1 - cutoff], axis=1)
    controls = {
        "end": schedule[:, -1],
        "schedule": schedule[:, None],
        "levels": np.where(goals > 0, goals, np.nan)[:, :, None] * shares[:, None],
    }

    def tie_sizes(task: Task) -> Array:
        sizes = np.zeros((1, watched))
        for start, stop in task.modes.ties:
            if start < layout.modes:
                sizes[0, start] = stop - start
        return sizes

    if (ties := per_task(problems, tie_sizes)).any():
        controls["ties"] = ties
    if layout.resampled:
        frequency, credit = np.array([problem.showings for problem in problems]).swapaxes(0, 1)
        controls |= {"frequency": frequency[:, None], "credit": credit[:, None]}
        controls["mean_shown"] = per_task(problems, lambda task: task.frequencies.sum())
    if layout.algorithm != "flow":
        # Against an infinite scale no rise is large, so only an overflow ends such a run.
        energy = per_task(problems, lambda task: task.energy)
        unstable = per_point(problems, lambda settings: settings.train.allow_unstable)
        return controls | {"energy": np.where(unstable, np.inf, energy)}
    return controls | {
        "rtol": per_point(problems, lambda settings: settings.train.rtol),
        # It is surely short enough, and grows tenfold at a time.
        "first_step": 0.01 / (1 + per_task(problems, lambda task: task.modes.s.max(initial=0))),
    }
