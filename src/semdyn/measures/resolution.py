"""More snapshots of a run, for readings that must not depend on where its own happen to fall.

Training is a pure function of a run's start. So where the snapshots step over a peak or a crossing,
the run is trained again as far as that, and recorded at times in between.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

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
# Descent's own jitter has no smooth peak, so intervals below this share of their time are not cut.
JITTER = 0.02


@dataclass(frozen=True, eq=False)
class _Finer(Run):
    """A run with more snapshots than its layout has."""

    def pieces(self, count: int | None = None) -> Iterator[slice]:
        return super().pieces(count or len(self.time))


def resolved(run: Run, coarse: Callable[[Run], Array]) -> tuple[Run, bool]:
    """A run with further snapshots in each interval that is too coarse, and whether none is left.

    `coarse` says for each interval between two snapshots how many parts it needs.
    """
    own, size = len(run.time), run.problem.layout.size
    room = max(own, MAX_NUMBERS // size)
    for repetition in range(MAX_REPETITIONS + 1):
        if run.outcome.diverged[run.row]:
            break
        count = min(ADDED, own + room - len(run.time))
        clock = _between(run, coarse(run))
        if not len(clock):
            return run, True
        if repetition == MAX_REPETITIONS or not count:
            break
        # Evenly through the list, so that every stretch gains something.
        run = _with(run, clock[:: -(-len(clock) // count)], min(ADDED, room))
    return run, False


def bends(time: Array, curves: Iterable[Array], scale: float) -> Array:
    """The parts that each interval needs to resolve the peaks of (snapshot, …) curves."""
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


def rises(run: Run) -> Array:
    """The parts that each interval needs to resolve the transitions of the recorded modes."""
    shares = run.outcome.strength[run.row] / run.per_mode(run.problem.task.goals)
    return bends(run.time, np.nan_to_num(shares), 1)


def alone(run: Run) -> Outcome:
    """A run's outcome, as that of a batch of one."""
    parts = {name: part for name, part in vars(run.outcome).items() if part is not None}
    return replace(run.outcome, **{name: part[run.row, None] for name, part in parts.items()})


def _between(run: Run, parts: Array) -> Array:
    """The readings of the clock that cut each interval into its parts. Descent has whole epochs."""
    clock, stepped = run.time / run.settings.tick, run.settings.train.algorithm != "flow"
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


def _with(run: Run, clock: Array, slots: int) -> Run:
    """A run that is also recorded at some readings of its clock.

    The repetition always has `slots` snapshots, so that one compiled program serves them all.
    """
    batch = batch_of([run.problem], keep_states=True)
    schedule = np.concatenate([np.zeros(slots + 1 - len(clock)), clock])
    controls = {**batch.controls, "schedule": schedule[None, None], "end": schedule[-1:]}
    layout = replace(batch.layout, snapshots=len(schedule))
    trainer = trainer_for(replace(batch, layout=layout, controls=controls), "cpu")
    while not trainer.finished:
        trainer.advance()
    record = trainer.record()
    record["states"] = whole_states([run.problem], record["states"])
    record["time"] = schedule[None] * run.settings.tick

    old = alone(run)
    order = np.argsort(np.append(run.time, record["time"][0, -len(clock) :]), kind="stable")
    series = {
        name: np.hstack([getattr(old, name), record[name][:, -len(clock) :]])[:, order]
        for name in ("time", "strength", "loss", "states")
    }
    return _Finer(run.model, run.problem, replace(old, **series), 0)
