"""The exact gradient flow from the weights with which a run begins its phase.

The closed forms of single modes need a start that is decoupled, or small. The solutions here take
weights in any direction. One layer has one for any inputs and frequencies. Two layers have one for
white inputs, if they are balanced up to a constant: W₁W₁ᵀ − W₂ᵀW₂ = δI. Small weights always come
close enough to that.

Near a saddle, the flow amplifies the least error in its start. So it is solved a second time from
slightly perturbed weights, and trusted only until the two solutions diverge.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.dynamics.searches import find_root
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.measures.net import DenseNet
from semdyn.measures.validity import (
    EQUAL,
    SMALL_STEP,
    descent_error,
    has_effective_start,
    is_linear_training,
    start_is_small,
    step_gain,
)
from semdyn.seeding import Stream, generator
from semdyn.theory.balanced import REACH, BalancedFlow, balance

# A solution is trusted while perturbing its start moves it by less than so many `rtol`, or 1e-9.
TRUSTED_RTOLS, LEAST_TOLERANCE = 100, 1e-9
# The perturbation is the start's own distance from balance, and at least so many machine epsilons.
ROUNDINGS = 8
# Under descent it is at least this share of descent's error, which also widens the tolerance.
DESCENT_PERTURBATION = 0.1
# The error up to which a small random start counts as balanced.
SMALL_DRIFT = 0.04
# A level counts as reached once a strength exceeds it by this share.
CROSSING_MARGIN = 1e-11
# No solution is computed that takes more steps, or whose steps hold more numbers.
MAX_STEPS, MAX_NUMBERS = 10_000, 2**24
# The number of weights that a chunk of times may hold.
CHUNK_SIZE = 2**19


class Solution(ABC):
    """A run's exact flow. Its methods take a vector of times within the phase."""

    # The time after which rounding, or an error in the start, would decide where the run goes.
    horizon = np.inf
    # How far descent's steps, or a start that is not quite balanced, may take the run from it.
    error = 0.0

    def __init__(self, problem: Problem) -> None:
        self.problem, self.end = problem, problem.settings.duration

    @abstractmethod
    def net(self, time: Array) -> DenseNet:
        """Return the network, in the table's own basis. This also takes a single time."""

    @abstractmethod
    def block(self, time: Array, count: int) -> Array:
        """Return UᵀWV for the leading `count` modes, (time, mode, mode)."""

    @abstractmethod
    def _loss(self, time: Array) -> Array:
        """Return the loss, less that of a network that predicts nothing."""

    @abstractmethod
    def _grid(self) -> Array:
        """Return times from 0 to the end, so close that no strength turns twice between two."""

    def loss(self, time: Array) -> Array:
        """Return the loss, or NaN beyond the horizon."""
        loss = np.maximum(self.problem.task.energy + self._in_chunks(self._loss, time), 0)
        return np.where(time <= self.horizon, loss, np.nan)

    def strength(self, time: Array) -> Array:
        """Return the recorded modes' strengths, (time, mode); NaN beyond the horizon or rank."""
        strength = self._in_chunks(self._strength, time)
        strength[:, self.problem.task.modes.rank :] = np.nan
        return np.where(time[:, None] <= self.horizon, strength, np.nan)

    def crossings(self, levels: Array) -> Array:
        """Return when each recorded mode first reaches its (mode, k) levels; NaN if never."""
        grid = self._grid()
        gaps = self.strength(grid)[:, :, None] - levels
        # A level that weight decay makes a fixed point is reached only by rounding.
        reached = (gaps > CROSSING_MARGIN * levels).any(axis=0)
        after = np.where(reached, (gaps >= 0).argmax(axis=0), 0)
        found = np.where(gaps[0] >= 0, 0, np.nan)
        modes, kinds = np.nonzero(after)
        after, each = after[modes, kinds], np.arange(len(modes))
        early, length = grid[after - 1], grid[after] - grid[after - 1]

        def gap_at(fraction: Array) -> Array:
            return self.strength(early + fraction * length)[each, modes] - levels[modes, kinds]

        if len(modes):
            bracket = gaps[after - 1, modes, kinds], gaps[after, modes, kinds]
            found[modes, kinds] = early + length * find_root(NUMPY, gap_at, *bracket)
        return found

    def _net(self, weights: list[Array]) -> DenseNet:
        inputs, functions = self.problem.task.table.inputs, self.problem.layout.dense.functions
        return DenseNet(weights, inputs, None, functions)

    def _strength(self, time: Array) -> Array:
        modes, count = self.problem.task.modes, self.problem.layout.modes
        block = self.block(time, modes.round_up_to_tie(min(count, modes.rank)))
        strength = np.diagonal(block, axis1=1, axis2=2).copy()
        for low, high in modes.ties:
            if low < count:
                strength[:, low:high] = np.linalg.svdvals(block[:, low:high, low:high])
        return padded(strength, (len(time), count))

    def _in_chunks(self, read: Callable[[Array], Array], time: Array) -> Array:
        step = max(1, CHUNK_SIZE // self.problem.layout.size)
        return np.concatenate([read(time[low : low + step]) for low in range(0, len(time), step)])


class ShallowSolution(Solution):
    """The flow of one layer. Along each eigenvector of Σx, the weights relax at its eigenvalue."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        task, (start,) = problem.task, problem.state.weights
        self.gains, self._axes = task.frequencies[:, 0], None
        if task.table.inputs is not None:
            gains, self._axes = np.linalg.eigh(_input_correlation(task))
            self.gains = np.maximum(gains, 0)
        # Each column of W is a combination of those of the start and of Σyx, (2, feature, axis).
        self._parts = self._along_axes(np.stack([start, task.table.correlation]))
        self._products = np.einsum("afi,bfi->abi", self._parts, self._parts)
        self.error = descent_error(problem, step_gain(problem, self.gains.max()), 0)

    def _along_axes(self, rows: Array) -> Array:
        return rows if self._axes is None else rows @ self._axes

    def _coefficients(self, time: Array) -> Array:
        """Return the coefficients of the start and of Σyx along each axis, (…, 2, axis)."""
        decay, unit = self.problem.settings.train.weight_decay, np.eye(2)[:, :, None]
        time = np.asarray(time)[..., None, None]
        return theory.shallow_strength(time, unit[1], unit[0], gain=self.gains, decay=decay)

    def net(self, time: Array) -> DenseNet:
        weights = np.einsum("...ai,afi->...fi", self._coefficients(time), self._parts)
        weights = weights if self._axes is None else weights @ self._axes.T
        return self._net([weights])

    def block(self, time: Array, count: int) -> Array:
        modes = self.problem.task.modes
        rows = np.einsum(
            "tai,ami->tmi", self._coefficients(time), modes.u[:, :count].T @ self._parts
        )
        return np.asarray(rows @ self._along_axes(modes.v[:, :count].T).T)

    def _loss(self, time: Array) -> Array:
        shares = self._coefficients(time)
        squares = np.einsum("tai,abi,tbi->ti", shares, self._products, shares) @ self.gains
        return np.asarray(squares / 2 - np.einsum("tai,ai->t", shares, self._products[1]))

    def _grid(self) -> Array:
        fastest = self.gains.max() + self.problem.settings.train.weight_decay
        return _geometric_times(0.1 / fastest, self.end, ratio=1.1)


class BalancedSolution(Solution):
    """The flow of two balanced layers with Σx = gain·I: that for white inputs, on a faster clock.

    `perturbation` is the relative change of the start by which the horizon is found. At 0, the
    solution is trusted throughout.
    """

    def __init__(
        self, problem: Problem, gain: float, imbalance: float, perturbation: float, error: float
    ) -> None:
        super().__init__(problem)
        self.error = error
        modes = problem.task.modes
        self._gain, self._layers = gain, problem.state.basis.matrices(problem.state.values)
        self._rate = gain * np.hypot(modes.s[0] / gain, imbalance / 2)
        u, v = _vectors(problem)
        decay = problem.settings.train.weight_decay / gain

        def flow(layers: Sequence[Array]) -> BalancedFlow:
            return BalancedFlow((u, modes.s / gain, v), layers, imbalance, decay, gain * self.end)

        self._flow = flow(self._layers)
        if perturbation:
            self.horizon = self._agrees_until(flow(_perturbed(self._layers, perturbation)))

    def _agrees_until(self, other: BalancedFlow) -> float:
        """Return the last checked time at which another flow is within tolerance of this one."""
        checks = np.linspace(0, self.end, 2 + int(self._rate * self.end / 2))
        ours, theirs = (
            self._in_chunks(partial(_sketch, flow), self._gain * checks)
            for flow in (self._flow, other)
        )
        scale = max(np.abs(ours).max(), self.problem.task.goals[0])
        tolerance = max(_tolerance(self.problem), self.error)
        diverged = np.abs(ours - theirs).max(axis=1) > tolerance * scale
        return float(checks[max(diverged.argmax() - 1, 0)]) if diverged.any() else np.inf

    def net(self, time: Array) -> DenseNet:
        basis, layers = self.problem.state.basis, self._flow.layers(np.asarray(self._gain * time))
        return self._net([basis.rotate_back(index, layer) for index, layer in enumerate(layers)])

    def block(self, time: Array, count: int) -> Array:
        reading, writing = self._flow.rotated(self._gain * time)
        return np.asarray(writing[:, :count] @ reading[:, :count].mT)

    def _loss(self, time: Array) -> Array:
        (reading, writing), s = self._flow.rotated(self._gain * time), self.problem.task.modes.s
        squares = np.sum((reading.mT @ reading) * (writing.mT @ writing), axis=(1, 2))
        along = np.sum(reading[:, : len(s)] * writing[:, : len(s)], axis=2) @ s
        return np.asarray(self._gain * squares / 2 - along)

    def _grid(self) -> Array:
        even = np.linspace(0, self.end, 2 + int(2 * self._rate * self.end))
        # A large start shrinks faster at first than any mode grows.
        size = self._gain * sum(np.sum(layer**2) for layer in self._layers)
        fastest = self._rate + size + self.problem.settings.train.weight_decay
        return np.union1d(
            even, _geometric_times(0.25 / fastest, min(2 / self._rate, self.end), 1.3)
        )


def may_have_solution(settings: Settings) -> bool:
    """Return whether a point's keys allow a `Solution`. This quick test rules out most points."""
    network = settings.network
    return network.depth == 1 or (network.depth == 2 and network.init != "gaussian")


def exact_solution(problem: Problem) -> Solution | None:
    """Return a run's exact flow, or None if it has none or the forms of single modes serve."""
    if not (may_have_solution(problem.settings) and is_linear_training(problem, "imbalance")):
        return None
    if _single_modes_serve(problem):
        return None
    return _solve(problem, small=False)


def _single_modes_serve(problem: Problem) -> bool:
    network, task = problem.settings.network, problem.task
    if not has_effective_start(problem):
        return False
    if network.depth > 1:
        return True
    if task.shape.weighted or not task.aligned:
        return False
    return network.init == "decoupled" or all(start_is_small(problem))


def gaussian_solution(problem: Problem) -> Solution | None:
    """Return the flow from a run's small Gaussian start, which shows how the start mixes modes.

    It costs milliseconds, so the core measures make do with the closed forms.
    """
    network = problem.settings.network
    first = network.init == "gaussian" and not problem.state.phases
    if not (first and network.depth <= 2 and is_linear_training(problem)):
        return None
    return _solve(problem, small=True)


def _solve(problem: Problem, *, small: bool) -> Solution | None:
    """Solve the flow, or return None if that would be too inexact or too costly.

    With `small`, the start counts as balanced because it is small, and its imbalance adds to the
    solution's error. Otherwise it must be balanced to within the tolerance.
    """
    settings, task, values = problem.settings, problem.task, problem.state.values
    if not (settings.end and task.modes.rank and np.isfinite(values).all()):
        return None
    if settings.network.depth == 1:
        shallow = ShallowSolution(problem)
        return shallow if shallow.error <= SMALL_STEP else None

    gain, end = _common_gain(task), settings.duration
    if not gain:
        return None
    layers = problem.state.basis.matrices(values)
    imbalance, defect = balance(*layers)
    size = sum(np.linalg.norm(layer, 2) ** 2 for layer in layers)
    if settings.train.weight_decay:  # which would shrink any imbalance
        imbalance, defect = 0, defect + abs(imbalance) / max(size, 1e-300)
    rate = np.hypot(task.modes.s[0], gain * imbalance / 2)
    if rate * end / REACH > min(MAX_STEPS, MAX_NUMBERS / problem.layout.size):
        return None
    rises = np.minimum(_rise_times(problem, layers), end)
    folds = 2 * float(np.max(task.modes.s[: len(rises)] ** 2 * rises)) / rate
    error = descent_error(problem, step_gain(problem, gain) * max(2 * rate / gain, size), folds)
    if error > SMALL_STEP:
        return None

    if small:
        # The layers' distance from balance is conserved, and adds to the rate of each mode's rise.
        first, second = layers
        unbalanced = first @ first.T - second.T @ second - imbalance * np.eye(len(first))
        drift = gain * float(np.linalg.norm(unbalanced, 2) * rises.max())
        if drift > SMALL_DRIFT:
            return None
        return BalancedSolution(problem, gain, imbalance, 0, error + drift)
    if defect > _tolerance(problem):
        return None
    perturbation = max(
        defect, ROUNDINGS * float(np.finfo(settings.train.dtype).eps), DESCENT_PERTURBATION * error
    )
    # A random balanced start needs no second solution, unless the map is square. Then half of such
    # starts lead to a saddle, since balanced layers cannot change the sign of its determinant.
    n_inputs = task.shape.n_inputs if task.shape.n_inputs else task.shape.n_items
    random = settings.network.init == "balanced" and not problem.state.phases
    if random and n_inputs != task.shape.n_features:
        perturbation = 0
    return BalancedSolution(problem, gain, imbalance, perturbation, error)


@np.errstate(divide="ignore")
def _rise_times(problem: Problem, layers: list[Array]) -> Array:
    """Estimate the time that each mode which fits takes from its effective start to its goal."""
    task, (u, v) = problem.task, _vectors(problem)
    held = problem.settings.network.capacity(task.modes.rank)
    start = theory.effective_start(layers[0] @ v[:, :held], layers[1].T @ u[:, :held])
    growth = np.abs(task.modes.s[:held] - problem.settings.train.weight_decay)
    return np.asarray(np.maximum(np.log(task.goals[:held] / start), 1) / (2 * growth))


def _vectors(problem: Problem) -> tuple[Array, Array]:
    """Return the modes' u and v in the basis of training."""
    layout, modes = problem.layout, problem.task.modes
    u = np.eye(layout.dense.widths[-1], modes.rank) if layout.dense.rotate_output else modes.u
    v = np.eye(layout.dense.widths[0], modes.rank) if layout.dense.rotate_input else modes.v
    return u, v


def _tolerance(problem: Problem) -> float:
    train = problem.settings.train
    floor = LEAST_TOLERANCE if train.dtype == "float64" else 1e-4
    return max(TRUSTED_RTOLS * train.rtol, floor)


def _input_correlation(task: Task) -> Array:
    inputs = np.asarray(task.table.inputs)
    return np.asarray(inputs.T @ (task.frequencies * inputs))


def _common_gain(task: Task) -> float:
    """Return the c of Σx = cI, or 0 if Σx has no such form."""
    gains = task.frequencies[:, 0]
    if task.table.inputs is not None:
        gains = np.linalg.eigvalsh(_input_correlation(task))
    return float(gains.mean()) if np.ptp(gains) <= EQUAL * gains.max() else 0.0


def _perturbed(layers: list[Array], size: float) -> tuple[Array, Array]:
    """Add a fixed random error to two layers, relative to each input's and output's weights."""
    rng = generator(0, Stream.WEIGHTS)
    first, second = (
        layer + size * np.abs(layer).max(axis, keepdims=True) * rng.standard_normal(layer.shape)
        for axis, layer in enumerate(layers)
    )
    return first, second


def _sketch(flow: BalancedFlow, time: Array) -> Array:
    """Return QQᵀ times a fixed unit vector, (time, row), for the stacked layers Q = [W₁ᵀ; W₂].

    This compares two flows cheaply, whatever the rotation of their hidden layers.
    """
    first, second = flow.layers(time)
    stack = np.concatenate([first.mT, second], axis=1)
    probe = np.cos(np.arange(stack.shape[1]) ** 2)
    return np.asarray((stack @ (probe @ stack)[..., None])[..., 0] / np.linalg.norm(probe))


def _geometric_times(first: float, end: float, ratio: float) -> Array:
    """Return 0, and then times from at most `first` to `end` that grow by `ratio`."""
    count = max(int(np.log(end / first) / np.log(ratio)) + 2, 1)
    return np.append(0, end / ratio ** np.arange(count)[::-1])
