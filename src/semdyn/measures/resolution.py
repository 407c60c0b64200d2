"""Adds snapshots to a run, for results that must not depend on where its own happen to fall.

Training is a pure function of a run's start. So where the snapshots step over a peak or a crossing,
the run is trained again as far as that, and recorded at times in between.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.paths import trainer_for
from semdyn.engine.training.batching import batch_of, whole_states
from semdyn.engine.training.train import Outcome
from semdyn.measures.run import Run

# A peak is resolved once no snapshot lies further than this share of the curve's scale from the
# line between its neighbours. The peak is then within about a quarter of that.
BEND = 0.04
# Each repetition of training adds up to so many snapshots, and cuts an interval into so many parts.
ADDED, PARTS = 100, 16
MAX_REPETITIONS = 8
# The added snapshots hold at most this many weights, or as many as the run's own.
MAX_NUMBERS = 2**26
# Descent jitters from epoch to epoch, so intervals below this share of their time are not cut.
JITTER = 0.02


def refine_snapshots(run: Run, parts_needed: Callable[[Run], Array]) -> tuple[Run, bool]:
    """Add snapshots to a run until no interval between two of them is too coarse.

    Args:
        run: The run to refine.
        parts_needed: Gives the number of parts into which each of a run's intervals must be cut.

    Returns:
        The refined run, and whether every interval is now fine enough.
    """
    own, size = len(run.time), run.problem.layout.size
    budget = max(own, MAX_NUMBERS // size)
    for repetition in range(MAX_REPETITIONS + 1):
        if run.outcome.diverged[run.row]:
            break
        count = min(ADDED, own + budget - len(run.time))
        clock = _new_snapshots(run, parts_needed(run))
        if not len(clock):
            return run, True
        if repetition == MAX_REPETITIONS or not count:
            break
        # Thin the new snapshots out evenly, so that every interval gains something.
        stride = math.ceil(len(clock) / count)
        run = _retrain(run, clock[::stride], min(ADDED, budget))
    return run, False


def parts_for_peaks(time: Array, curves: Iterable[Array], scale: float) -> Array:
    """Return the parts that each interval needs to resolve the peaks of (snapshot, …) curves."""
    bend = np.zeros(len(time))
    recent: list[Array] = []
    for snapshot, values in enumerate(curves):
        recent = [*recent[-2:], values]
        if snapshot >= 2 and time[snapshot] > time[snapshot - 2]:
            early, middle, late = time[snapshot - 2 : snapshot + 1]
            share = (middle - early) / (late - early)
            line = (1 - share) * recent[0] + share * recent[2]
            bend[snapshot - 1] = np.abs(recent[1] - line).max(initial=0) / scale
    if len(np.unique(time)) == 2:  # nothing shows what lies between
        return np.full(len(time) - 1, PARTS)
    excess = np.maximum(bend[:-1], bend[1:]) / BEND
    # A smooth curve's bend falls with the square of the interval.
    return np.where(excess > 1, np.minimum(np.ceil(1.5 * np.sqrt(excess)), PARTS), 1)


def parts_for_transitions(run: Run) -> Array:
    """Return the parts that each interval needs to resolve the recorded modes' transitions."""
    shares = run.outcome.strength[run.row] / run.per_mode(run.problem.task.goals)
    return parts_for_peaks(run.time, np.nan_to_num(shares), 1)


def single_outcome(run: Run) -> Outcome:
    """Return a run's outcome as that of a batch of one."""
    parts = {name: part for name, part in vars(run.outcome).items() if part is not None}
    return replace(run.outcome, **{name: part[run.row, None] for name, part in parts.items()})


def _new_snapshots(run: Run, parts: Array) -> Array:
    """Return the new snapshots that cut each interval into its parts, in ticks.

    Descent can be recorded only at whole epochs.
    """
    clock, stepped = run.settings.clock_at(run.time), run.settings.train.algorithm != "flow"
    if stepped:
        clock = np.rint(clock)
        parts = np.where(np.diff(clock) > JITTER * clock[1:], parts, 1)
    cuts = [np.empty(0)]
    for at in np.flatnonzero(parts > 1):
        count = int(parts[at])
        if at == 0:  # all of training may lie in its first thousandth
            cuts.append(clock[1] / 2.0 ** np.arange(1, 2 * count))
        cuts.append(np.linspace(clock[at], clock[at + 1], count + 1)[1:-1])
    found = np.concatenate(cuts)
    return np.setdiff1d(np.rint(found) if stepped else found, clock)


def _retrain(run: Run, clock: Array, slots: int) -> Run:
    """Train a run again to record it at the ticks `clock`, and merge those with its snapshots.

    The repetition always has `slots` snapshots, so that one compiled program serves them all.
    """
    batch = batch_of([run.problem], keep_states=True)
    clocks = np.concatenate([np.zeros(slots + 1 - len(clock)), clock])
    trainer = trainer_for(batch.with_snapshots(clocks[None]), "cpu")
    while not trainer.finished:
        trainer.advance()
    record = trainer.record()
    record["states"] = whole_states([run.problem], record["states"])
    record["time"] = run.settings.time_at(clocks[None])

    old = single_outcome(run)
    order = np.argsort(np.append(run.time, record["time"][0, -len(clock) :]), kind="stable")
    series = {
        name: np.hstack([getattr(old, name), record[name][:, -len(clock) :]])[:, order]
        for name in ("time", "strength", "loss", "states")
    }
    return Run(run.model, run.problem, replace(old, **series), 0)
