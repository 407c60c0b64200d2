"""How near training comes to the best predictor of each rank."""

from functools import partial

import numpy as np

from semdyn.data.modes import Modes
from semdyn.measures.measure import Array, Measure, Run, with_theory
from semdyn.measures.net import Net
from semdyn.measures.twins import over_time

_WHAT = "relative distance from the best predictor whose rank is `mode`"


class BestRank(Measure):
    """‖Ŷ − Oₖ‖/‖Oₖ‖, for the best predictions Oₖ of rank k. Along `mode`, k counts from 1."""

    name = "best_rank"
    needs_states = True
    variables = {
        **with_theory("best_rank_distance", ("snapshot", "mode"), _WHAT),
        **with_theory("least_best_rank_distance", ("mode",), f"least {_WHAT}"),
        **with_theory("t_best_rank", ("mode",), "time of the least distance", "tau"),
    }

    def measure(self, run: Run) -> dict[str, Array]:
        if run.table.observed is not None:  # no formula gives the best fit to some entries
            return {}
        best, roots = run.best, np.sqrt(run.problem.task.frequencies)
        count = best.whole(min(run.settings.modes, best.rank))
        values: dict[str, Array] = {}
        for suffix, distance in over_time(run, partial(_distances, best, roots, count)).items():
            values |= {
                f"best_rank_distance{suffix}": distance,
                f"least_best_rank_distance{suffix}": distance.min(axis=0),
                f"t_best_rank{suffix}": run.time[distance.argmin(axis=0)],
            }
        return {name: run.per_mode(value) for name, value in values.items()}


def _distances(best: Modes, roots: Array, count: int, net: Net) -> Array:
    """(snapshot, rank). Where a rank cuts a tied block, takes the nearest best predictor."""
    block, s = net.between(best.u[:, :count], roots * best.v[:, :count]), best.s[:count]
    along = np.diagonal(block, axis1=1, axis2=2).copy()
    for low, high in best.ties:
        if low < count:
            tied = block[:, low:high, low:high]
            along[:, low:high] = np.linalg.eigvalsh(tied + tied.mT)[:, ::-1] / 2
    squares = net.squared_norm(roots.T)[:, None] + np.cumsum(s * (s - 2 * along), axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0) / np.cumsum(s**2)))
