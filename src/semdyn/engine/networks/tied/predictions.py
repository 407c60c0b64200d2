"""What theory says of a tied embedding: its exact course, its largest step, and its duration.

The flow is Ẇ = 2(M − WWᵀ)W − γW. So weight decay γ only lowers each eigenvalue by γ/2.
"""

import math
from typing import NamedTuple

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.data.modes import Modes
from semdyn.engine.networks.architecture import VISIBLE_ERROR
from semdyn.engine.networks.tied.task import EigenTask
from semdyn.engine.training.settings import Settings

# The estimated error of descent up to which the flow is its twin, and that of the `auto` rate.
SMALL_STEP, AUTO_STEP = 0.05, 0.025
# A twin is searched for crossings at no fewer times than this.
SEARCHED_TIMES = 50
# One start in a hundred is this much weaker than the mean in its last free direction.
UNLUCKY_START = 1e-4
# Waiting for unrecorded modes to rise makes a run at most so many times longer.
LONGEST_WAIT = 10
# How much longer a weighted fit takes than its modes need to rise.
WEIGHTED_SLOWDOWN = 10
# Adam's time to move a weight by 1, with room to settle.
ADAM_TIME = 10


def units_of(settings: Settings) -> int:
    assert settings.module
    return settings.module.parameters[0].shape[0]


def start_strength(settings: Settings) -> float:
    """Return the mean strength at which a mode starts."""
    assert settings.module
    std = settings.module.given_std or settings.network.init_std
    if std is None:
        return float(settings.code["module"].arguments.get("eps0", 1e-6))
    return units_of(settings) * std**2


def sharpness(task: EigenTask, decay: float, size: float = 0) -> float:
    """Return the unweighted loss's largest curvature at its minimum.

    It lies along the top mode itself, or along the direction that turns that mode towards the most
    negative one. Given a `size`, the result also bounds the curvature wherever ‖W‖² is less.
    """
    top, lowest = max(task.modes.s[0] - decay / 2, 0), task.lowest - decay / 2
    return float(max(4 * top, 2 * (top - lowest), 6 * size - 2 * lowest))


def _step_error(task: EigenTask, decay: float, size: float, weakest: float) -> float:
    """Estimate how far descent is from the flow, as a share of a strength, for a rate of 1.

    A step changes each rate by up to half the curvature. It also delays the rise from the strength
    `weakest`, which shows where that rise is steepest.
    """
    top = float(task.modes.s[0])
    folds = math.log(top) - math.log(weakest) if top > weakest > 0 else 0
    return sharpness(task, decay, size) / 2 + top * folds / 4


class _Moment(NamedTuple):
    time: float
    weights: Array  # UᵀW, (mode, unit)


def twins(task: EigenTask, settings: Settings, start: Array, time: Array) -> dict[str, Array]:
    """Return `Architecture.twins` from the weights UᵀW, or nothing if descent is far from them."""
    decay, count = settings.train.weight_decay, settings.modes
    if settings.train.algorithm != "flow":
        strengths = np.sum(start[: min(count, np.count_nonzero(task.modes.s > 0))] ** 2, axis=1)
        weakest = strengths.min(initial=np.inf, where=strengths > 0)
        size = np.linalg.eigvalsh(start.T @ start)[-1]
        if settings.tick * _step_error(task, decay, size, weakest) > SMALL_STEP:
            return {}

    rates = task.eigenvalues - decay / 2

    def advanced(moment: _Moment, later: float) -> _Moment:
        return _Moment(later, theory.tied_weights(later - moment.time, rates, moment.weights))

    def crossing_time(before: _Moment, end: float, mode: int, level: float) -> float:
        from scipy.optimize import brentq

        def gap(time: float) -> float:
            return float(
                _strengths(advanced(before, time).weights, task.modes, count)[mode] - level
            )

        if gap(before.time) >= 0 or gap(end) <= 0:  # by rounding
            return min(before.time, end, key=lambda time: abs(gap(time)))
        return float(brentq(gap, before.time, end, xtol=1e-13 * end))

    goals, cutoff = padded(task.modes.s, (count,))[:, None], settings.record.cutoff
    levels = np.where(goals > 0, goals, np.nan) * [cutoff, 0.5, 1 - cutoff]
    searched = np.unique(time)
    if len(searched) < SEARCHED_TIMES:
        searched = np.union1d(time, np.linspace(0, time[-1], SEARCHED_TIMES))
    # Short hops cost least. But where units are redundant, their rounding errors would grow.
    hops = np.linalg.matrix_rank(start) == min(start.shape)
    first = now = _Moment(0, start)
    strength, loss, crossing = [], [], np.full(levels.shape, np.nan)
    for later in searched.tolist():
        before = now
        now = advanced(before if hops else first, later)
        strength.append(_strengths(now.weights, task.modes, count))
        loss.append(unweighted_loss(task.eigenvalues, now.weights))
        for mode, kind in np.argwhere(np.isnan(crossing) & (strength[-1][:, None] >= levels)):
            crossing[mode, kind] = crossing_time(before, later, mode, levels[mode, kind])
    rows, horizon = np.searchsorted(searched, time), _horizon(rates, start, settings.train.dtype)
    return {
        "strength": np.where(time[:, None] <= horizon, np.array(strength)[rows], np.nan),
        "loss": np.where(time <= horizon, np.array(loss)[rows], np.nan),
        "crossing": np.where(crossing <= horizon, crossing, np.nan),
    }


def _horizon(rates: Array, start: Array, dtype: str) -> float:
    """Return the time from which rounding errors, and not the start, may decide the course.

    A mode grows from the part of its row that the rows of faster modes do not span. If that part is
    not well above the row's rounding error, the error grows in its place. A row or a unit that is
    exactly zero stays so, and a unit that is a copy of another does too.
    """
    rising = np.flatnonzero(start.any(axis=1) & (rates > 0))
    if not len(rising):
        return math.inf
    weights = np.unique(start[:, start.any(axis=0)], axis=1)
    held = rising[: weights.shape[1]]
    sizes = np.abs(weights[held]).max(axis=1)
    rounding, visible = float(np.finfo(dtype).eps), VISIBLE_ERROR[dtype]
    r = np.asarray(np.linalg.qr(weights[held].T / sizes, mode="r"))
    free = np.maximum(np.abs(r.diagonal()), rounding)
    np.fill_diagonal(r, free)
    # Each free part's relative error. It grows as the earlier rows come close to being dependent.
    errors = rounding * np.abs(np.linalg.inv(r)).max(axis=0)
    if np.all(errors <= visible):
        return math.inf
    first = np.argmin(errors <= visible)
    rate, error = rates[held[first]], errors[first]
    log_seed = 2 * math.log(sizes[first] * free[first]) + math.log(error * (2 + error))
    return float(max(math.log(visible * rate) - log_seed, 0) / (4 * rate))


def _strengths(weights: Array, modes: Modes, count: int) -> Array:
    """Return the first `count` modes' strengths. Tied modes have those of their block."""
    rows = weights[: min(modes.round_up_to_tie(count), modes.rank)]
    strengths = np.sum(rows**2, axis=1)
    for low, high in modes.ties:
        if low >= count:
            break
        strengths[low:high] = padded(np.linalg.svdvals(rows[low:high]) ** 2, (high - low,))
    return padded(strengths, (count,))


def unweighted_loss(eigenvalues: Array, weights: Array) -> float:
    """Return ½‖M − WWᵀ‖², given UᵀW."""
    gram, strengths = weights.T @ weights, np.einsum("ij,ij->i", weights, weights)
    return max(float(eigenvalues @ (eigenvalues / 2 - strengths) + np.vdot(gram, gram) / 2), 0)


def auto(task: EigenTask, settings: Settings) -> dict[str, float]:
    """Return a `learning_rate` that follows the flow, and a `t_max` that covers the modes."""
    train, start, units = settings.train, start_strength(settings), units_of(settings)
    if task.growth[0] <= 0:
        return {}
    size = start * (1 + math.sqrt(task.shape.n_items / units)) ** 2  # ‖W‖² at the start
    largest = max(task.table.training_values.max(), -task.table.training_values.min())
    if train.optimizer == "adam":
        return {"t_max": ADAM_TIME * max(1, math.sqrt(largest))}

    time = _duration(task.growth, settings, size)
    if task.shape.entrywise:
        # No curvature is known. An item's is about its entries' total weight times their size.
        heaviest = max(task.importance.sum(axis).max() for axis in (0, 1))
        rate = 1 / (6 * heaviest * max(largest, size) + train.weight_decay)
        time *= WEIGHTED_SLOWDOWN
    else:
        rate = AUTO_STEP / _step_error(task, train.weight_decay, size, start)
    if train.momentum:  # steps add up, but no ringing dies faster than the momentum does
        rate *= 1 - train.momentum
        step = rate if train.learning_rate == "auto" else train.learning_rate
        ringing = 2 * math.log(10 / settings.record.cutoff) * step / (1 - train.momentum)
        time = time * math.sqrt(1 - train.momentum) + ringing
    return {"learning_rate": float(rate), "t_max": float(time)}


def _duration(eigenvalues: Array, settings: Settings, size: float) -> float:
    """Estimate the time in which the recorded modes are learned, and if possible all that fit."""
    units, cutoff = units_of(settings), settings.record.cutoff
    rates = eigenvalues - settings.train.weight_decay / 2
    held = rates[:units][rates[:units] > cutoff * np.abs(eigenvalues[:units])]
    folds = math.log(10 / cutoff)
    if not len(held):  # the weights only fade
        return float(folds / (4 * max(abs(rates[0]), cutoff * eigenvalues[0])))
    weakest_start = start_strength(settings) * UNLUCKY_START / units
    times = (np.maximum(np.log(held) - math.log(weakest_start), 0) + folds) / (4 * held)
    # A large start leaves weights along null modes, which fade only as 1/t.
    if size > cutoff * held[0]:
        times += math.sqrt(units) / (4 * cutoff * held)
    races = _race_times(held, rates[units:], settings)
    longest = LONGEST_WAIT * (times + races)[: settings.modes][-1]
    return float(longest if times[-1] > longest else np.max(times + races))


def _race_times(held: Array, others: Array, settings: Settings) -> Array:
    """Estimate how long each mode that fits needs to outgrow the strongest one that does not.

    A recorded mode must win outright. Any other need only lead by so much that the loss counts as
    converged, and a rival in its place costs its rate times the gap between the two.
    """
    rivals = others[others < held[-1] * (1 - 1e-9)]
    if not len(rivals) or rivals[0] <= 0:
        return np.zeros(len(held))
    cutoff, count = settings.record.cutoff, settings.modes
    gaps = np.maximum(held - rivals[0], 1e-3 * held)
    leads = np.full(len(held), 10 / cutoff)
    allowed = min(cutoff**2 * (held @ held) / 2, held[-1] ** 2 / 8)
    gaps[count:] = np.maximum(gaps, allowed / held)[count:]
    leads[count:] = (held * gaps / allowed)[count:]
    return np.asarray(np.log(leads / UNLUCKY_START) / (4 * gaps))
