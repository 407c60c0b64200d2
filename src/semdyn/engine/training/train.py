"""Trains a batch of runs through one phase."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.batch import Trainer
from semdyn.engine.dynamics.descent import BLOW_UP
from semdyn.engine.paths import trainer_for
from semdyn.engine.training.batching import batch_of, per_point, per_task, whole_states
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Outcome:
    """The record of one phase for each run. `Basis.restore` turns its states into weights."""

    time: Array  # (run, snapshot)
    strength: Array  # (run, snapshot, mode)
    loss: Array  # (run, snapshot)
    crossing: Array  # (run, mode, 3): when a transition begins, is half done and ends, or NaN
    diverged: Array  # (run,)
    final: Array  # (run, state size): the state at the end
    states: Array | None  # (run, snapshot, size): the weights, if they were kept
    least_test_loss: Array | None = None  # (run, 2): the least test loss, and its time


def begin(problems: Sequence[Problem], device: str = "cpu", keep_states: bool = False) -> Trainer:
    """Return a trainer for problems of one layout. No run's numbers depend on another's."""
    return trainer_for(batch_of(problems, keep_states), device)


def outcome_of(problems: Sequence[Problem], trainer: Trainer) -> Outcome:
    """Return a finished trainer's outcome, with its clock readings converted to times."""
    record = trainer.record()
    for name in ("strength", "loss"):
        record[name][np.isinf(record[name])] = np.nan
    lost = np.isnan(
        [problem.state.values[0] for problem in problems]
    )  # diverged in an earlier phase
    # A run that may be unstable is judged by where it ends: a catapult can go far out and return.
    unstable = per_point(problems, lambda settings: settings.train.allow_unstable)
    if unstable.any() and problems[0].layout.bounded:
        scale = record["loss"][:, 0] + per_task(problems, lambda task: task.energy)
        lost |= unstable & ~(record["loss"][:, -1] <= BLOW_UP * scale)
    least = np.full((len(problems), 2), np.nan)
    if "least" in record:
        loss, clock = record["least"].T
        least = np.stack([np.maximum(loss, 0), _times(problems, clock)], axis=1)
    strength, states = record["strength"], record.get("states")
    if states is not None:
        states = whole_states(problems, states)
    for row in np.flatnonzero(per_task(problems, lambda task: task.shape.masked)).tolist():
        assert states is not None
        strength[row] = _strengths_of_predictions(problems[row], states[row])
    return Outcome(
        time=_times(problems, per_point(problems, Settings.snapshot_clocks)),
        strength=strength,
        loss=record["loss"],
        crossing=_times(problems, record["crossing"]),
        diverged=record["diverged"] | lost,
        final=whole_states(problems, record["state"][:, None].astype(np.float64))[:, 0],
        states=states,
        least_test_loss=least,
    )


def _times(problems: Sequence[Problem], clocks: Array) -> Array:
    """Convert (run, …) readings of the clock to times."""
    if not problems[0].layout.n_rates:
        return (clocks.T * per_point(problems, lambda settings: settings.tick)).T
    times, points = np.empty_like(clocks), per_point(problems, id)
    for point in np.unique(points):
        rows = np.flatnonzero(points == point)
        times[rows] = problems[rows[0]].settings.time_at(clocks[rows])
    return times


def _strengths_of_predictions(problem: Problem, states: Array) -> Array:
    """Return the singular values of a run's predictions, (snapshot, mode).

    These are the strengths for a table with gaps. It has no modes to measure along, and those of
    its zero-filled copy are artefacts.
    """
    layout, table, patterns = problem.layout, problem.task.table, problem.task.patterns
    strength = np.full((len(states), layout.modes), np.nan)
    for snapshot in np.flatnonzero(np.isfinite(states).all(axis=1)):
        weights = problem.state.basis.restore(states[snapshot])
        predictions, _, factors = layout.network.respond(weights, patterns, problem.seed)
        if factors is not None:  # QR's R has few rows, and leaves the singular values as they are
            predictions = np.asarray(np.linalg.qr(factors[0], mode="r")) @ factors[1]
        if table.test_items is not None:
            predictions = predictions[:, ~table.test_items]
        if np.isfinite(predictions).all():
            strength[snapshot] = padded(np.linalg.svdvals(predictions), (layout.modes,))
    return strength


def train(
    problems: Sequence[Problem], *, device: str = "cpu", keep_states: bool = False
) -> Outcome:
    """Train a batch from the start of its phase to the end, and return the outcome."""
    trainer = begin(problems, device, keep_states)
    while not trainer.finished:
        trainer.advance()
    return outcome_of(problems, trainer)
