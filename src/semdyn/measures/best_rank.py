"""How near training comes to the best predictor of each rank."""

from functools import partial

import numpy as np

from semdyn.data.modes import Modes
from semdyn.measures.measure import Array, Measure, Run, with_theory
from semdyn.measures.net import Net
from semdyn.measures.resolution import PARTS, resolved, rises
from semdyn.measures.twins import Twin, over_time, sharp_time

_WHAT = "relative distance from the best predictor whose rank is `mode`"
# The least distance is found once the snapshots beside it are at most this much further.
FLAT = 0.02
# A distance within this of the last one is that of a network which has come to rest.
RESTING = 1e-6


class BestRank(Measure):
    """‖Ŷ − Oₖ‖/‖Oₖ‖, for the best predictions Oₖ of rank k. Along `mode`, k counts from 1."""

    name = "best_rank"
    version = 2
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
        read = partial(_distances, best, roots, count)
        series = over_time(run, read)
        values = {f"best_rank_distance{suffix}": curve for suffix, curve in series.items()}

        def coarse(run: Run) -> Array:
            distance = np.concatenate([read(run.at(piece)) for piece in run.pieces()])
            return np.asarray(np.maximum(_coarse(distance), rises(run)))

        fine, whole = resolved(run, coarse)
        if whole:
            twin = Twin.of(run)
            for suffix, distance in (series if fine is run else over_time(fine, read)).items():
                error = twin.error / 4 if suffix and twin else 0
                least, time = distance.min(axis=0), sharp_time(fine.time, distance, error + RESTING)
                # A network that stays at a predictor passes it at no one time.
                resting = distance[-1] <= least + RESTING
                values[f"least_best_rank_distance{suffix}"] = least
                values[f"t_best_rank{suffix}"] = np.where(resting, np.nan, time)
        return {name: run.per_mode(value) for name, value in values.items()}


def _coarse(distance: Array) -> Array:
    """The parts that each interval needs to find the minima of (snapshot, rank) distances."""
    parts = np.ones(len(distance) - 1)
    for curve in distance.T:
        least = int(curve.argmin())
        beside = slice(max(least - 1, 0), least + 1)
        if curve[beside.start : least + 2].max() - curve[least] > FLAT:
            parts[beside] = PARTS / 2
    return parts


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
