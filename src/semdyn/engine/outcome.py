"""What training a batch yields."""

from dataclasses import dataclass

from semdyn.arrays import Array


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays with one row per run. `Problem.restore` turns parameters back into weights."""

    time: Array  # (run, snapshot)
    strength: Array  # (run, snapshot, mode)
    loss: Array  # (run, snapshot)
    crossing: Array  # (run, mode, 3): when a transition begins, is half done and ends, or NaN
    diverged: Array  # (run,)
    final: Array  # (run, size): the parameters at the end
    states: Array | None  # (run, snapshot, size), if they were kept
