"""Judges whether a tied embedding has reached the least loss within its reach."""

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.objectives import SQUARED
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.networks.tied.predictions import unweighted_loss
from semdyn.engine.networks.tied.shortcuts import StripEvaluation
from semdyn.engine.networks.tied.task import EigenTask
from semdyn.engine.training.settings import Settings

# By dtype, the share of a task's energy below which a difference of losses is rounding.
ROUNDING = {"float64": 1e-13, "float32": 1e-6}
# A search ends once a step gains less than this share of what would count, or after so many steps.
STALLED, MAX_STEPS = 1e-7, 1000


def holds_leading_modes(task: EigenTask, settings: Settings, embedding: Array) -> bool:
    """Return whether an unweighted run is at its optimum: the highest positive modes that fit.

    Each recorded strength must be within the cutoff of that, and the loss as low as this implies.
    """
    units, count, cutoff = len(embedding), settings.modes, settings.record.cutoff
    shift, weights = settings.train.weight_decay / 2, (embedding @ task.eigenvectors).T
    rates = task.eigenvalues - shift
    best = padded(np.maximum(np.sort(rates)[::-1], 0), (units,))
    strengths = np.linalg.eigvalsh(weights.T @ weights)[::-1]
    # A unit that has no mode to hold must only be faint.
    slack = cutoff * np.where(best > 0, best + shift, max(task.modes.s[0], 0))
    settled = np.all((np.abs(strengths - best) <= slack)[:count])

    # The slack that the strong modes get must not hide that an unrecorded one is missing.
    weakest = best[count:].min(initial=np.inf, where=best[count:] > 0)
    allowed = min(cutoff**2 * np.sum(np.maximum(task.modes.s[:units], 0) ** 2) / 2, weakest**2 / 8)
    excess = unweighted_loss(rates, weights) - (rates @ rates - best @ best) / 2
    return bool(settled and excess <= allowed + ROUNDING[settings.train.dtype] * task.energy)


def is_local_minimum(task: EigenTask, settings: Settings, embedding: Array, intact: Array) -> bool:
    """Return whether no descent from these weights lowers the objective by a share that counts.

    This serves where no formula gives the optimum. L-BFGS goes on from the weights, which are first
    nudged off any saddle. The share is cutoff² of what the run has gained over weights of zero. The
    search stops as soon as it has gained more, so it is short for a run that is still learning.
    """
    from scipy.optimize import OptimizeResult, minimize

    decay, cutoff = settings.train.weight_decay, settings.record.cutoff
    values, folded = task.table.training_values, task.folded_importance
    constants = {"targets": values, "importance": folded, "weight_decay": decay}
    # In these units all items have about one curvature, however their entries are weighted.
    totals = folded.sum(axis=0) + folded.sum(axis=1)
    scale = intact * np.sqrt(max(values.max(), -values.min()) * totals.mean())
    scale /= np.sqrt(np.where(totals > 0, totals, np.inf) * len(embedding))

    def objective(moves: Array) -> tuple[float, Array]:
        weights = embedding + scale * moves.reshape(embedding.shape)
        evaluation = StripEvaluation(NUMPY, SQUARED, constants, [weights])
        (direction,) = evaluation.directions(frozen=())
        return evaluation.penalised(evaluation.loss()).item(), -(scale * direction).ravel()

    reached = objective(np.zeros(embedding.size))[0]
    allowed = cutoff**2 * abs(task.energy - reached) + ROUNDING[settings.train.dtype] * task.energy

    def relative(moves: Array) -> tuple[float, Array]:
        value, gradient = objective(moves)
        return (value - reached) / allowed, gradient / allowed

    def stop_if_lower(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun < -1:
            raise StopIteration

    nudge = cutoff * np.random.default_rng(0).standard_normal(embedding.size)
    found = minimize(
        relative,
        nudge,
        method="L-BFGS-B",
        jac=True,
        callback=stop_if_lower,
        options={"maxiter": MAX_STEPS, "ftol": STALLED, "gtol": 0.0},
    )
    return bool(found.fun >= -1 and found.nit < MAX_STEPS)
