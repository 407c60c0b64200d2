"""Training a batch of runs through one phase, and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array
from semdyn.backends import trainer_for
from semdyn.backends.batch import Trainer
from semdyn.dynamics.descent import BLOW_UP
from semdyn.training.batching import batch_of, per_point, per_task, whole_states
from semdyn.training.problem import Problem
from semdyn.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a phase leaves of each run. `Basis.restore` turns states back into weights."""

    time: Array  # (run, snapshot)
    strength: Array  # (run, snapshot, mode)
    loss: Array  # (run, snapshot)
    crossing: Array  # (run, mode, 3): when a transition begins, is half done and ends, or NaN
    diverged: Array  # (run,)
    final: Array  # (run, state size): the state at the end
    states: Array | None  # (run, snapshot, size): the weights, if they were kept


def begin(problems: Sequence[Problem], device: str = "cpu", keep_states: bool = False) -> Trainer:
    """A trainer for problems of one layout. No run's numbers depend on another's."""
    return trainer_for(batch_of(problems, keep_states), device)


def outcome_of(problems: Sequence[Problem], trainer: Trainer) -> Outcome:
    """The outcome of a trainer that has finished, in units of time."""
    record, tick = trainer.record(), per_point(problems, lambda settings: settings.tick)
    for name in ("strength", "loss"):
        record[name][np.isinf(record[name])] = np.nan
    lost = np.isnan([problem.state.values[0] for problem in problems])  # in an earlier phase
    # A run that may be unstable is judged by where it ends: a catapult can go far out and return.
    if (unstable := per_point(problems, lambda settings: settings.train.allow_unstable)).any():
        scale = record["loss"][:, 0] + per_task(problems, lambda task: task.energy)
        lost |= unstable & ~(record["loss"][:, -1] <= BLOW_UP * scale)
    return Outcome(
        time=per_point(problems, Settings.schedule) * tick[:, None],
        strength=record["strength"],
        loss=record["loss"],
        crossing=record["crossing"] * tick[:, None, None],
        diverged=record["diverged"] | lost,
        final=whole_states(problems, record["state"][:, None].astype(np.float64))[:, 0],
        states=whole_states(problems, record["states"]) if "states" in record else None,
    )


def train(
    problems: Sequence[Problem], *, device: str = "cpu", keep_states: bool = False
) -> Outcome:
    """The outcome of training a batch from the start of its phase to the end."""
    trainer = begin(problems, device, keep_states)
    while not trainer.finished:
        trainer.advance()
    return outcome_of(problems, trainer)
