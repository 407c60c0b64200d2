"""How near training comes to the best predictor of each rank."""

from functools import partial

import numpy as np

from semdyn.arrays import Array
from semdyn.data.modes import Modes
from semdyn.measures.measure import Measure, with_theory
from semdyn.measures.net import Net
from semdyn.measures.resolution import PARTS, parts_for_transitions, refine_snapshots
from semdyn.measures.run import Run
from semdyn.measures.twins import Twin, over_time, time_of_minimum

_WHAT = "relative distance from the best predictor whose rank is `mode`"
# A minimum is resolved once the distances at the snapshots beside it are at most this much larger.
FLAT = 0.02
# A distance within this of the last one is that of a network which has come to rest.
RESTING = 1e-6


class BestRank(Measure):
    """‖Ŷ − Oₖ‖/‖Oₖ‖, for the best predictions Oₖ of rank k. Along `mode`, k counts from 1."""

    name = "best_rank"
    version = 2
    any_network = True
    needs_states = True
    variables = {
        **with_theory("best_rank_distance", ("snapshot", "mode"), _WHAT),
        **with_theory("least_best_rank_distance", ("mode",), f"least {_WHAT}"),
        **with_theory("t_best_rank", ("mode",), "time of the least distance", "tau"),
    }

    def measure(self, run: Run) -> dict[str, Array]:
        if run.problem.task.shape.entrywise:  # no formula then gives the best fit
            return {}
        best, roots = run.best_modes, np.sqrt(run.problem.task.frequencies)
        count = best.round_up_to_tie(min(run.settings.modes, best.rank))
        read = partial(_distances, best, roots, count)
        series = over_time(run, read)
        values = {f"best_rank_distance{suffix}": curve for suffix, curve in series.items()}

        def parts_needed(run: Run) -> Array:
            distance = np.concatenate([read(run.at(chunk)) for chunk in run.chunks()])
            return np.asarray(np.maximum(_parts_for_minima(distance), parts_for_transitions(run)))

        fine, resolved_all = refine_snapshots(run, parts_needed)
        if resolved_all:
            twin = Twin.of(run)
            if fine is not run:
                series = over_time(fine, read)
            for suffix, distance in series.items():
                error = twin.error / 4 if twin and suffix == "_theory" else 0
                least, time = (
                    distance.min(axis=0),
                    time_of_minimum(fine.time, distance, error + RESTING),
                )
                # A network that stays at a predictor passes it at no one time.
                resting = distance[-1] <= least + RESTING
                values[f"least_best_rank_distance{suffix}"] = least
                values[f"t_best_rank{suffix}"] = np.where(resting, np.nan, time)
        return {name: run.per_mode(value) for name, value in values.items()}


def _parts_for_minima(distance: Array) -> Array:
    """Return the parts that each interval needs to find the minima of (snapshot, rank) curves."""
    parts = np.ones(len(distance) - 1)
    for curve in distance.T:
        least = int(curve.argmin())
        beside = slice(max(least - 1, 0), least + 1)
        if curve[beside.start : least + 2].max() - curve[least] > FLAT:
            parts[beside] = PARTS / 2
    return parts


def _distances(best: Modes, roots: Array, count: int, net: Net) -> Array:
    """Return the relative distance from the best predictor of each rank, (snapshot, rank).

    A rank that cuts a tied block has many best predictors, of which this takes the nearest.
    """
    block, s = net.project(best.u[:, :count], roots * best.v[:, :count]), best.s[:count]
    along = np.diagonal(block, axis1=1, axis2=2).copy()
    for low, high in best.ties:
        if low < count:
            tied = block[:, low:high, low:high]
            along[:, low:high] = np.linalg.eigvalsh(tied + tied.mT)[:, ::-1] / 2
    squares = net.squared_norm(roots.T)[:, None] + np.cumsum(s * (s - 2 * along), axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0) / np.cumsum(s**2)))
