"""Estimates how far a Gaussian start at depth 2 takes each mode from its closed form.

Mode α grows along a random direction z_α of the hidden layer. Its effective start assumes that the
stronger modes are fully learned when it rises, and have taken their share of z_α, while the weaker
ones have taken nothing. Close singular values break both assumptions, by an amount that depends on
the angles between the run's own z.

While the start is small, that amount follows from the start alone. Let M have a row
z_α·e^(s_α·t)/√goal_α for each mode. Then the *coupled form* M(I + MᵀM)⁻¹Mᵀ is UᵀWV, in units of the
goals. Its distance from the closed forms estimates their error. Where that is too large, the
coupled form can itself serve as the twin.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.batching import per_point, per_task
from semdyn.engine.training.problem import Problem
from semdyn.measures.validity import EQUAL

# The estimated error up to which a mode keeps its twins. It leaves a margin for the error of the
# estimate itself, which is larger in a network that is not wide.
ALLOWED, ALLOWED_IF_NARROW = 0.095, 0.06
# In a wide network, a run is examined only if a rise may be shifted by this many e-folds (scaled by
# the mode's share of the largest goal), or stretched by this many.
NOTABLE_SHIFT, NOTABLE_STRETCH = 0.28, 1.1
# A mode counts as fully learned this many e-folds after half strength.
SATURATED = 18
# The coupled form serves as a twin unless the effects it omits delay a rise by this many e-folds.
LARGEST_DRAG = 0.2
# Its crossings are sought at these shares of each mode's transition in the closed form.
PROBES = np.linspace(-0.5, 1.5, 13)


class MixingErrors(NamedTuple):
    """The errors of the closed form, each (run, mode)."""

    strength: Array  # as a share of the largest goal
    time: Array  # as a share of `t_half` or of `t_tot`, or of twice `t_trans`
    coupling: Array  # the largest entry of its row of UᵀWV off the diagonal, in the same units


class _Growth(NamedTuple):
    """How the modes of some runs grow. The runs' tasks have equal sizes and ties."""

    directions: Array  # (run, unit, mode)
    start: Array  # (run, mode)
    goal: Array  # (run, mode)
    rate: Array  # (run, mode), in e-folds of strength
    drag: Array  # (run, mode): the rate lost to weights outside the modes and to descent's steps
    time: Array  # (run, 3, mode): when a mode begins its transition, is half learned, and ends it

    @classmethod
    def of(cls, problems: Sequence[Problem], count: int) -> Self:
        """Read the growth off the starting weights, and time the first `count` modes."""
        directions, layout = _directions(problems), problems[0].layout
        start = np.diagonal(directions, axis1=1, axis2=2) ** 2
        end, step, decay, cutoff, variance = per_point(
            problems,
            lambda settings: np.array(
                [
                    settings.duration,
                    0 if settings.train.algorithm == "flow" else settings.tick,
                    settings.train.weight_decay,
                    settings.record.cutoff,
                    settings.network.std**2,
                ]
            ),
        ).T[..., None]
        s = per_task(problems, lambda task: task.modes.s)
        rate = 2 * np.maximum(s - decay, 0)
        goal = per_task(problems, lambda task: task.goals) * np.where(rate > 0, rate / (2 * s), 1)
        drag = variance * (layout.n_features + layout.n_items) + step * rate**2 / 4

        rising = slice(min(count, start.shape[1]))
        edges = np.log(1 / cutoff - 1)[:, None] * np.array([[-1], [0], [1]])
        folds = np.maximum(np.log(goal[:, rising] / start[:, rising])[:, None] + edges, 0)
        time = np.where(rate[:, None, rising] > 0, folds / rate[:, None, rising], end[:, None])
        return cls(directions, padded(start, s.shape), goal, rate, drag, time)

    def exponents(self) -> Array:
        """Return every mode's ln(e^(2st)/goal) at each of `time`, (run, 3, rising mode, mode)."""
        goal, rate = self.goal[:, None, None], self.rate[:, None, None]
        return np.asarray(self.time[..., None] * rate - np.log(goal))

    def block(self, seen: int) -> Array:
        """Return the coupled form's first `seen` rows, (run, 3, rising mode, `seen`, mode)."""
        limit = SATURATED - np.log(np.sum(self.directions**2, axis=1))[:, None, None]
        sizes = np.exp(np.minimum(self.exponents(), limit) / 2)
        rows = sizes[..., None] * self.directions.mT[:, None, None]
        inverse = np.linalg.inv(np.eye(rows.shape[-1]) + rows.mT @ rows)
        return np.asarray(rows[..., :seen, :] @ inverse @ rows.mT)


def is_wide(problem: Problem) -> bool:
    """Tell whether a network holds every mode, with as many spare units as `hidden: auto` gives."""
    settings = problem.settings
    return settings.network.units >= max(problem.task.modes.rank, 2 * settings.modes)


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def deviating_modes(problems: Sequence[Problem], start: Array) -> Array:
    """Return which modes are too far from the closed forms in strength, and which in time.

    The result is (2, run, mode). `start` has the effective starts, (run, mode), and NaN where there
    is no closed form anyway.
    """
    found, layout = np.zeros((2, *start.shape), dtype=bool), problems[0].layout
    if layout.dense.depth != 2:
        return found
    gaussian = per_point(problems, lambda settings: settings.network.init == "gaussian")
    rows_by_form = defaultdict(list)
    for row in np.flatnonzero(gaussian & (start > 0).any(axis=1)).tolist():
        rows_by_form[problems[row].task.form].append(row)
    for rows in map(np.array, rows_by_form.values()):
        first = problems[rows[0]]
        growth = _Growth.of([problems[row] for row in rows], layout.modes)
        allowed = ALLOWED_IF_NARROW
        if is_wide(first):
            allowed = ALLOWED
            notable = _notable(growth)
            rows, growth = rows[notable], _Growth(*(part[notable] for part in growth))
        if len(rows):
            errors = _errors(growth, first.task.modes.ties, layout.modes)
            far = ~(np.stack([errors.strength, np.maximum(errors.strength, errors.time)]) < allowed)
            # A mode that does not fit may rise in the units that a deviating one leaves.
            held = growth.directions.shape[1]
            far[:, :, held:] |= far[0, :, :held].any(axis=1, keepdims=True)
            found[:, rows, : far.shape[2]] = far
    return found


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def mixing_errors(problem: Problem) -> MixingErrors:
    """Estimate the errors of the closed forms for all modes of one run."""
    modes = problem.task.modes
    return _errors(_Growth.of([problem], modes.rank), modes.ties, modes.rank)


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def coupled_twins(problem: Problem, time: Array) -> tuple[Array, Array, Array] | None:
    """Return a run's strengths and loss at some times, and its crossings, from the coupled form.

    That form needs a wide network whose inputs all have one variance. Otherwise this returns None.
    """
    task, count = problem.task, problem.layout.modes
    gains, rank = task.modes.s / task.goals, task.modes.rank
    growth = _Growth.of([problem], count)
    begin, half, end = growth.time[0]
    delayed = growth.drag[0, : len(half)] * half > LARGEST_DRAG
    if not is_wide(problem) or delayed.any() or np.ptp(gains) > EQUAL * gains[0]:
        return None

    probes = begin + PROBES[:, None] * (end - begin)
    grid = np.union1d(time, probes[probes > 0])
    roots = np.sqrt(growth.goal[0])
    block = growth._replace(time=grid[None, None]).block(rank)[0, 0] * np.outer(roots, roots)
    strength = np.diagonal(block, axis1=1, axis2=2).copy()
    loss = task.energy - strength @ task.modes.s + gains[0] / 2 * np.sum(block**2, axis=(1, 2))
    for tie in (slice(low, high) for low, high in task.modes.ties):
        strength[:, tie] = np.linalg.eigvalsh(block[:, tie, tie])[:, ::-1]
    strength = padded(strength, (len(grid), count))

    # Interpolate the logit, along which a rise is straight.
    cutoff, shares = problem.settings.record.cutoff, strength / padded(task.goals, (count,))
    levels = np.array([cutoff, 0.5, 1 - cutoff])
    gaps = _logit(shares.clip(0, 1 - 1e-15))[..., None] - _logit(levels)
    after = (gaps >= 0).argmax(axis=0)
    before = np.maximum(after - 1, 0)
    below, above = (np.take_along_axis(gaps, node[None], 0)[0] for node in (before, after))
    between = grid[before] + (grid[after] - grid[before]) * below / (below - above)
    crossing = np.where(above >= 0, np.where(after > 0, between, 0), np.nan)
    snapshots = np.searchsorted(grid, time)
    return strength[snapshots], np.maximum(loss[snapshots], 0), crossing


def _logit(share: Array) -> Array:
    return np.asarray(np.log(share / (1 - share)))


def _notable(growth: _Growth) -> Array:
    """Return which runs need `_errors`. This screen takes the modes in pairs, which is quick."""
    squares, rising = growth.directions**2, growth.time.shape[2]
    # `left` is the part of a mode's z that the stronger modes have not yet taken, and `taken`
    # the part that the weaker ones have taken already. Both are in e-folds, (run, 3, mode).
    fading = np.exp(-np.minimum(growth.exponents(), 600))
    within = 1 / (fading + growth.start[:, None, None])
    stronger = np.tril(squares[:, :, :rising].mT, -1) / growth.start[:, :rising, None]
    left = np.log1p(np.einsum("rmo,rtmo,rtmo->rtm", stronger, fading, within))
    taken = np.log1p(np.einsum("rmo,rtmo->rtm", np.triu(squares[:, :rising], 1), within))
    shift = np.maximum(left[:, 1], taken[:, 1]) + growth.drag[:, :rising] * growth.time[:, 1]
    size = growth.goal[:, :rising] / growth.goal.max(axis=1, keepdims=True)
    notable = (size * shift > NOTABLE_SHIFT) | (left[:, 0] + taken[:, 2] + shift > NOTABLE_STRETCH)
    return np.asarray(notable.any(axis=1))


def _errors(growth: _Growth, ties: Sequence[tuple[int, int]], count: int) -> MixingErrors:
    """Compare the coupled form with the closed forms wherever the first `count` modes rise.

    Each such mode is probed three times: as its transition begins, half way, and as it ends.
    """
    directions, rate, time = growth.directions, growth.rate[:, None, None], growth.time
    (runs, units, rank), rising = directions.shape, time.shape[2]
    count, own = min(count, rank), np.arange(rising)
    seen = max([count, *(high for low, high in ties if low < count)])
    exponents, start = growth.exponents(), growth.start[:, None, None]
    block = growth.block(seen)
    diagonal = np.diagonal(block, axis1=-2, axis2=-1)
    shares, off_diagonal = diagonal.copy(), 1 - np.eye(seen, rank)
    for tie in (slice(low, high) for low, high in ties if low < count):
        shares[..., tie] = np.linalg.eigvalsh(block[..., tie, tie])[..., ::-1]
    logits = (exponents + np.log(start))[..., :count]
    size = growth.goal / growth.goal[:, :units].max(axis=1, keepdims=True)
    delay = padded(growth.drag[:, :rising] * time[:, 1], (runs, count))
    expected = 1 / (1 + np.exp(-logits))
    gaps = np.abs(shares[..., :count] - expected).max(axis=(1, 2))
    couplings = np.abs(
        block * off_diagonal * np.sqrt(size[:, :seen, None] * size[:, None])[:, None, None]
    )

    # One step of Newton's method, on the logit of a mode's share, gives how early the mode is.
    share, along = shares[:, :, own, own], diagonal[:, :, own, own]
    speed = rate[:, 0, :, :rising] * along - np.sum(rate * block[:, :, own, own] ** 2, axis=-1)
    lead = _logit(share) - logits[:, :, own, own] - growth.drag[:, None, :rising] * time
    early = np.where(time > 0, lead * along * (1 - along) / speed, 0)
    duration_error = np.abs(early[:, 2] - early[:, 0]) / (2 * (time[:, 2] - time[:, 0]))
    time_error = np.maximum(np.abs(early[:, 1:] / time[:, 1:]).max(axis=1), duration_error)
    # A mode may also begin its transition long before, in a direction that it then loses.
    before = time[..., None] < (time[:, 0] - (time[:, 2] - time[:, 0]) / 7)[:, None, None]
    begun = shares[..., :rising] > 0.8 * expected[:, 0, own, own][:, None, None]
    time_error[(before & begun).any(axis=(1, 2))] = np.inf
    return MixingErrors(
        strength=size[:, :count] * (gaps + delay / 4),
        time=padded(np.where(growth.rate[:, :rising] > 0, time_error, 0), (runs, count)),
        coupling=couplings.max(axis=(1, 2, 4))[:, :count],
    )


def _directions(problems: Sequence[Problem]) -> Array:
    """Return each mode's z, (run, unit, mode), in the frame that Gram–Schmidt makes of them.

    Tied modes are first rotated to the principal axes along which they grow.
    """
    layout, modes = problems[0].layout, problems[0].task.modes
    states = np.array([problem.state.values for problem in problems])
    first, second = NUMPY.unpack(states[:, None], layout.shapes[:2])
    if not layout.dense.rotate_input:
        first = first @ per_task(problems, lambda task: task.modes.v)
    if not layout.dense.rotate_output:
        second = per_task(problems, lambda task: task.modes.u).mT @ second
    growing = (first[:, :, : modes.rank] + second[:, : modes.rank].mT) / 2
    frame = np.asarray(np.linalg.qr(growing, mode="r"))
    ties = [slice(low, high) for low, high in modes.ties if low < frame.shape[1]]
    for block in ties:
        frame[:, :, block] = frame[:, :, block] @ np.linalg.svd(frame[:, block, block])[2].mT
    return np.asarray(np.linalg.qr(frame, mode="r")) if ties else frame
