"""Turns problems of one layout into the `Batch` of plain arrays that a back end takes."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.batch import Batch, stream_words
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.dynamics.own import OwnOptimizer
from semdyn.engine.training.phase import architecture_of
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.seeding import Stream, generator


def shared(
    problems: Sequence[Problem],
    owner: Callable[[Problem], Hashable],
    value: Callable[[Problem], Array | float],
) -> Array:
    """Return `value(problem)` for each run, computed once for all runs with the same `owner`."""
    return _once_per_owner(list(map(owner, problems)), problems, value)


def per_task(problems: Sequence[Problem], value: Callable[[Task], Array | float]) -> Array:
    """Return `value(task)` for each run, computed once per task."""
    tasks = [problem.phase.task for problem in problems]
    return _once_per_owner(tasks, tasks, value)


def per_point(problems: Sequence[Problem], value: Callable[[Settings], Array | float]) -> Array:
    """Return `value(settings)` for each run, computed once per point."""
    settings = [problem.phase.settings for problem in problems]
    return _once_per_owner(list(map(id, settings)), settings, value)


def _once_per_owner(
    owners: Sequence[Hashable], parts: Sequence[Any], value: Callable[..., Any]
) -> Array:
    distinct = dict(zip(owners, parts, strict=True))
    values = np.array(list(map(value, distinct.values())))
    if len(values) == len(owners):
        return values
    if len(values) == 1:
        return values.repeat(len(owners), axis=0)
    rows = {owner: row for row, owner in enumerate(distinct)}
    return values[[rows[owner] for owner in owners]]


def batch_of(problems: Sequence[Problem], keep_states: bool) -> Batch:
    """Build the batch of problems that share a layout.

    If the layout is `narrowed`, the back end gets the first layer only within the span of the input
    patterns. `whole_states` undoes that.
    """
    layout = problems[0].layout
    watched = max(
        task.modes.round_up_to_tie(layout.modes) for task in {p.phase.task for p in problems}
    )
    streams = [
        stream_words(generator(problem.seed, Stream.ORDER), problem.state.shown)
        for problem in problems
        if layout.algorithm == "sgd"
    ]
    state = np.array([problem.state.values for problem in problems])
    if layout.narrowed:
        frames = per_task(problems, lambda task: task.input_frame)
        state = _with_first_layer(state, layout, lambda weights: weights @ frames)
    tests, beyond = _test_constants(problems)
    controls = _controls(problems, watched)
    if tests:
        controls["test_beyond"] = beyond
    return Batch(
        layout.stepped,
        state,
        _tables(problems, watched) | _hyperparameters(problems) | tests,
        controls,
        watched,
        keep_states or any(problem.task.shape.masked for problem in problems),
        np.reshape(streams, (len(problems), -1)),
        np.array([problem.seed for problem in problems], dtype=object),
    )


def whole_states(problems: Sequence[Problem], stepped: Array) -> Array:
    """Convert (run, snapshot, size) states from `Layout.stepped` to the problems' own layout.

    Outside the span of the input patterns, a narrowed first layer is still as it started.
    """
    layout = problems[0].layout
    if not layout.narrowed:
        return stepped
    frames = per_task(problems, lambda task: task.input_frame)[:, None]
    start = np.array([p.state.basis.matrices(p.state.values)[0] for p in problems])[:, None]
    return _with_first_layer(
        stepped, layout.stepped, lambda weights: start + (weights - start @ frames) @ frames.mT
    )


def _with_first_layer(states: Array, layout: Layout, change: Callable[[Array], Array]) -> Array:
    """Return the states with `change` applied to their first weight matrix."""
    (first,) = NUMPY.unpack(states[..., None, :], layout.shapes[:1])
    rest = states[..., math.prod(layout.shapes[0]) :]
    return np.concatenate([change(first).reshape(*states.shape[:-1], -1), rest], axis=-1)


def _tables(problems: Sequence[Problem], watched: int) -> dict[str, Array]:
    """Return the constants for the tables and the lesions, which `dynamics.evaluation` lists."""
    layout = problems[0].layout
    architecture = architecture_of(problems[0].settings)

    def stacked(value: Callable[[Task], Array]) -> Array:
        if architecture.shares_tables and len({problem.task for problem in problems}) == 1:
            array = value(problems[0].task)
            return np.broadcast_to(array, (len(problems), *array.shape))
        return per_task(problems, value)

    arrays = architecture.tables(layout, stacked, watched)
    if layout.narrowed:
        arrays["inputs"] = stacked(lambda task: (task.table.inputs @ task.input_frame).T)
    elif layout.n_inputs is not None:
        arrays["inputs"] = stacked(lambda task: np.asarray(task.table.inputs).T)
    if layout.n_context:
        arrays["context"] = stacked(lambda task: np.asarray(task.table.context).T)
    shapes = {problem.task.shape for problem in problems}
    if "importance" not in arrays and any(shape.weighted or shape.entrywise for shape in shapes):
        size = layout.n_items, layout.n_features if any(shape.entrywise for shape in shapes) else 1
        arrays["importance"] = stacked(lambda t: np.broadcast_to(t.importance, size).T)
    if layout.resampled and any(shape.weighted_entries for shape in shapes):
        arrays["entry_weights"] = stacked(_entry_weights)
    for index in sorted({index for problem in problems for index in problem.state.intact}):
        whole = np.ones(layout.shapes[index])
        arrays[f"intact{index}"] = np.array([p.state.intact.get(index, whole) for p in problems])
    return arrays


def _entry_weights(task: Task) -> Array:
    table = task.table
    return np.ones(table.values.T.shape) if table.entry_weights is None else table.entry_weights.T


def _hyperparameters(problems: Sequence[Problem]) -> dict[str, Array]:
    """Return the constants for the optimiser, its rates, the decay and the flow's error floor."""
    layout = problems[0].layout
    names = () if layout.algorithm == "flow" else layout.optimizer.keys
    arrays = {
        name: per_point(problems, lambda settings, name=name: getattr(settings.train, name))  # type: ignore[misc]
        for name in (*names, "weight_decay")
    }
    if not arrays["weight_decay"].any():
        del arrays["weight_decay"]
    if layout.n_rates:
        arrays["rates"] = per_point(problems, partial(_rates, layout.n_rates))
    if any(problem.settings.train.rate_factor for problem in problems):
        factors = per_point(problems, partial(_rate_factors, layout))
        for index in np.flatnonzero((factors != 1).any(axis=0)):
            arrays[f"rate_factor{index}"] = factors[:, index]
    if layout.algorithm == "flow":
        floors = np.array([problem.state.floor for problem in problems])[:, None]
        arrays["floor"] = np.maximum(floors, np.finfo(layout.dtype).tiny)
    return arrays


def _rates(length: int, settings: Settings) -> Array:
    assert settings.schedule
    rates = settings.tick * settings.schedule.factors(int(settings.end))
    return np.pad(rates, (0, length - len(rates)), mode="edge")[None]


def _rate_factors(layout: Layout, settings: Settings) -> Array:
    factors = settings.rate_factors(layout.network.parameters)
    return np.array([factors.get(index, 1.0) for index in range(len(layout.shapes))])


def _showing(problems: Sequence[Problem]) -> dict[str, Array]:
    """Return the controls that say which items an epoch shows."""
    layout, controls = problems[0].layout, {}
    if layout.n_blocks:
        turns, block_epochs = zip(*(problem.task.blocks or () for problem in problems), strict=True)
        controls = {"turns": np.array(turns), "block_epochs": np.array(block_epochs)}
    if layout.resampled:
        controls["frequency"] = np.array([p.showings.frequency for p in problems])[:, None]
        controls["credit"] = np.array([p.showings.credit for p in problems])[:, None]
        controls["mean_shown"] = per_task(problems, _mean_shown)
    return controls


def _mean_shown(task: Task) -> Array | float:
    blocks = task.table.blocks
    return float(task.frequencies.sum()) if blocks is None else (blocks @ task.frequencies).T


def _controls(problems: Sequence[Problem], watched: int) -> dict[str, Array]:
    layout, clocks = problems[0].layout, per_point(problems, Settings.snapshot_clocks)
    # The modes of a table with gaps have no goals, and so no levels to cross.
    goals = per_task(problems, lambda t: padded(t.goals, (layout.modes,)) * (not t.shape.masked))
    cutoff = per_point(problems, lambda settings: settings.record.cutoff)
    # A transition begins, is half done, and ends.
    shares = np.stack([cutoff, np.full_like(cutoff, 0.5), 1 - cutoff], axis=1)
    controls = {
        "end": clocks[:, -1],
        "snapshot_clocks": clocks[:, None],
        "levels": np.where(goals > 0, goals, np.nan)[:, :, None] * shares[:, None],
    }

    def tie_sizes(task: Task) -> Array:
        sizes = np.zeros((1, watched))
        for start, stop in task.modes.ties:
            if start < layout.modes:
                sizes[0, start] = stop - start
        return sizes

    ties = per_task(problems, tie_sizes)
    if ties.any():
        controls["ties"] = ties
    controls |= _showing(problems)
    if isinstance(layout.optimizer, OwnOptimizer) and not layout.optimizer.facts.batches:
        controls["seed"] = np.array([float(problem.seed % 2**53) for problem in problems])
    if layout.algorithm != "flow":
        # Against an infinite scale no rise is large, so only an overflow ends such a run.
        energy = per_task(problems, lambda task: task.energy)
        unstable = per_point(problems, lambda settings: settings.train.allow_unstable)
        return controls | {"energy": np.where(unstable | (not layout.bounded), np.inf, energy)}
    top = per_task(problems, lambda task: task.modes.s.max(initial=0))
    if not layout.is_dense or layout.own_functions:
        # Thousands of times shorter than stability asks of a linear network, and too short to end.
        controls["short_step"] = np.minimum(1e-3 / (2 * top + layout.n_items), 1e-5 * clocks[:, -1])
    return controls | {
        "rtol": per_point(problems, lambda settings: settings.train.rtol),
        # This errs on the short side, since each step may be ten times as long as the last.
        "first_step": 0.01 / (1 + top),
    }


def _test_constants(problems: Sequence[Problem]) -> tuple[dict[str, Array], Array]:
    """Return the constants for the test loss and `test_beyond`, each with a row per run.

    There are no constants if no run is tested.
    """
    given = [problem.task.table.test_values for problem in problems]
    if all(values is None for values in given):
        return {}, np.zeros(len(problems))
    scattered = any(values is not None and np.isnan(values).any() for values in given)
    architecture, tests = architecture_of(problems[0].settings), []
    for problem, values in zip(problems, given, strict=True):
        if values is None:
            values = np.zeros_like(problem.task.table.values)
        tests.append(architecture.test(problem.state.basis, values.T, scattered))
    constants = {}
    for name in tests[0].constants:
        arrays = [test.constants[name] for test in tests]
        shape = len(arrays[0]), max(1, *(array.shape[1] for array in arrays))
        constants[name] = np.array([padded(array, shape) for array in arrays])
    return constants, np.array([test.beyond for test in tests])
