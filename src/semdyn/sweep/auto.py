"""Chooses the values of `auto`, from what a point's keys predict and never from a run's seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Planted
from semdyn.data.generated import Analytic
from semdyn.data.modes import ExpectedModes, measure_modes
from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.training.settings import NetworkKeys, Settings
from semdyn.engine.training.task import TaskShape
from semdyn.errors import InputError
from semdyn.keys import rounded

# Up to this rank, `hidden: auto` gives every mode of the table a hidden unit.
SMALL_RANK = 64
MAX_AUTO_MODES = 8
# One Gaussian start in a hundred is this much weaker than the mean in its last free direction.
UNLUCKY_START = 1e-4
# Waiting for unlucky starts beyond depth 2 may bring a run to this many steps, a few seconds' work.
PATIENT_FLOW_STEPS, PATIENT_EPOCHS = 3e5, 4e6
# Adam's step, as in torch; and the time in which it moves a weight by 1, with room to settle.
ADAM_RATE, ADAM_TIME = 1e-3, 10
# How much longer a fit to some of the entries takes, whose last errors fade slowly.
MASKED_SLOWDOWN = 10
# Beside the last recorded mode, one that is this much weaker is not waited for.
FAINT_MODE = 1e-3
# Waiting for unrecorded modes makes a run at most so many times longer. Beyond the second figure,
# evenly spaced snapshots would step over the recorded ones.
LONGEST_WAIT, EVEN_WAIT = 10, 3
# `keep: auto` stores the weights if training takes this many multiplications (a few milliseconds),
# and this many for each number that would be stored.
KEPT_EFFORT, KEPT_EFFORT_PER_NUMBER = 5e7, 3e4


@dataclass(frozen=True, eq=False)
class Expectation:
    """The expected spectrum and shape of a model's tables, from which runs are planned."""

    spectrum: Array
    gains: Array
    largest_gain: float
    task: TaskShape
    rank: int  # with all frequencies 1: an item may yet come in a later phase
    sampled: bool
    categories: int  # planted ones: their overlaps need that many modes, recorded or not
    seed: int = 0  # of the table that stands for all, where one has to be looked at
    # Where items have frequencies: the expectation without them, and how many items `sgd` shows
    # in an epoch.
    unweighted: "Expectation | None" = None
    shown: float = 0

    @classmethod
    def of(cls, model: Model, data_seed: int | None = None) -> Self:
        """Work out the expectation of a model. It may draw and decompose a table."""
        if model.planned_from_a_table:
            model.check_fits_in_memory()
        shape, seed = TaskShape.of(model), data_seed or 0
        split = model.tests_a_share or (model.holdout and not isinstance(model, Analytic))
        if model.sampled or not split:
            seed = 0  # otherwise seed 0 would train on entries that these runs hold out
        if seed:
            modes = measure_modes(model.table(seed), max_rank=min(model.shape))
            spectrum, gains, largest = modes.spectrum, modes.gains, modes.largest_gain
        else:
            spectrum, (gains, largest) = model.spectrum(), model.input_spectrum()
        categories = model.n_categories if isinstance(model, Planted) else 0
        sampled = model.sampled or (model.tests_a_share and data_seed is None)
        expect = cls(spectrum, gains, largest, shape, len(spectrum), sampled, categories, seed)
        if model.has_frequencies:
            table = model.table(seed)
            even = None if table.test_items is None else 1.0 - table.test_items
            modes = measure_modes(replace(table, frequencies=even), max_rank=min(model.shape))
            plain, shown = expect._with_modes(modes), np.sum(np.asarray(table.frequencies))
            expect = replace(expect, rank=plain.rank, unweighted=plain, shown=float(shown))
        # The rank of a table with gaps is unknown. It is what a network is asked to find out.
        return replace(expect, rank=min(model.shape)) if model.masked else expect

    def _with_modes(self, modes: ExpectedModes) -> Self:
        spectrum, gains, largest = modes.spectrum, modes.gains, modes.largest_gain
        return replace(
            self, spectrum=spectrum, gains=gains, largest_gain=largest, rank=len(spectrum)
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of items and features."""
        return self.task.n_items, self.task.n_features

    @cached_property
    def largest_goal(self) -> float:
        """The largest strength that any mode ends with."""
        return float(np.max(self.spectrum / self.gains, initial=0))

    def sharpness(self, settings: Settings) -> float:
        """Return the largest curvature of a linear network's loss at its balanced minimum."""
        depth = settings.network.depth
        curvature = depth * self.largest_goal ** (2 - 2 / depth) * self.largest_gain
        return float(curvature + settings.train.weight_decay)

    def stiffness(self, settings: Settings) -> float:
        """Estimate the largest curvature anywhere during training, for any network and start."""
        network, (n_items, n_features) = settings.network, self.shape
        curvature = self.sharpness(settings)
        # A bias, like a sigmoid unit at rest, is an input that is on for every item.
        if network.bias:
            curvature += n_items * (1 + curvature / 2)
        if network.activation == "sigmoid":
            curvature += n_items * max(network.widths) / 4
        start = network.start_curvature(self.task.n_inputs or n_items, n_features)
        return curvature + start * self.largest_gain


def with_sizes(settings: Settings, expect: Expectation) -> Settings:
    """Resolve `modes: auto`, and the dense network's `hidden: auto`."""
    network, record, rank = settings.network, settings.record, expect.rank
    if network.hidden == "auto" and network.depth > 1:
        modes = min(rank, MAX_AUTO_MODES) if record.modes == "auto" else record.modes
        hidden = 2 * max(modes, expect.categories)
        if rank <= SMALL_RANK:
            hidden = max(hidden, rank)
        settings = settings.having(hidden=hidden)
    return with_modes(settings, expect)


def with_modes(settings: Settings, expect: Expectation) -> Settings:
    """Resolve `modes: auto`."""
    if settings.record.modes != "auto":
        return settings
    present = expect.rank if expect.task.masked else max(len(expect.spectrum), 1)
    return settings.having(modes=min(present, MAX_AUTO_MODES))


def open_keys(settings: Settings, expect: Expectation) -> list[str]:
    """Return the keys of `train` that are `auto`, and that only a network's theory can choose."""
    train, names = settings.train, []
    if train.algorithm != "flow" and train.learning_rate == "auto":
        relative = train.relative_rate is not None
        if not (len(expect.spectrum) if relative else train.optimizer == "adam"):
            names.append("learning_rate")
    if train.t_max == "auto" and train.epochs is None:
        names.append("t_max")
    return names


def ask_for(names: list[str], subject: str, settings: Settings) -> None:
    """Refuse any `open_keys` that are left, since no theory covers `subject`."""
    if not names:
        return
    words = {} if settings.train.algorithm == "flow" else {"t_max": "epochs or t_max"}
    raise InputError(
        f"no theory of {subject} can choose {' or '.join(names)}. "
        f"Give {' and '.join(words.get(name, name) for name in names)} under train.",
        key=names[0],
    )


def factor_range(settings: Settings) -> tuple[float, float]:
    """Return bounds on the factor that `rate_factor` gives to any parameter that learns."""
    factors = (settings.train.rate_factor or {}).values()
    return min([1, *filter(None, factors)]), max([1, *factors])


def _safe_step(settings: Settings, step: float) -> float:
    """Round a theory's step down, and allow for the layer with the largest factor on it."""
    return _two_digits(step / factor_range(settings)[1], math.floor)


def _recipe_slowdown(settings: Settings, expect: Expectation) -> float:
    """Return how much longer training takes for the slowest layer, and with blocks."""
    return max(expect.task.n_blocks, 1) / factor_range(settings)[0]


def with_choice(settings: Settings, expect: Expectation, name: str, value: float) -> Settings:
    """Give one of the `open_keys` a theory's value, rounded to its safe side."""
    if name == "learning_rate":
        return settings.having(learning_rate=_safe_step(settings, value))
    time = value * _recipe_slowdown(settings, expect)
    return settings.having(t_max=_two_digits(time, math.ceil))


def resolve(settings: Settings, expect: Expectation, *, first: bool = True) -> Settings:
    """Replace each `auto` of a dense network by a number. `first` is false in later phases."""
    return resolve_training(with_sizes(settings, expect), expect, first=first)


def resolve_training(settings: Settings, expect: Expectation, *, first: bool) -> Settings:
    """Resolve the rate and the duration. Any `open_keys` are chosen as for a dense network."""
    train = settings.train
    if train.relative_rate is not None:
        settings = settings.having(learning_rate=rounded(train.relative_rate / expect.spectrum[0]))
    elif train.learning_rate == "auto" and train.algorithm != "flow":
        step = ADAM_RATE if train.optimizer == "adam" else _auto_step(settings, expect)
        settings = settings.having(learning_rate=_safe_step(settings, step * (1 - train.momentum)))
    if train.epochs is not None:
        return settings.having(t_max=rounded(settings.duration))
    if train.t_max == "auto":
        time = _whole_duration(settings, expect, first)
        return settings.having(t_max=_two_digits(time, math.ceil))
    return settings


def for_whole_table(
    settings: Settings, expect: Expectation, *, first: bool, spacing_given: bool
) -> Settings:
    """Lengthen a resolved `t_max: auto` so that all modes are learned, recorded or not."""
    faint, usual = FAINT_MODE * expect.spectrum[: settings.modes][-1], float(settings.train.t_max)
    awaited = settings.having(modes=int(np.count_nonzero(expect.spectrum > faint)))
    time = _two_digits(
        min(_whole_duration(awaited, expect, first), LONGEST_WAIT * usual), math.ceil
    )
    if time <= usual:
        return settings
    if time > EVEN_WAIT * usual and not spacing_given:
        settings = settings.having(spacing="log")
    return settings.having(t_max=time)


def worth_keeping(layout: Layout, steps: float) -> bool:
    """Return whether training a run costs much more than storing its final weights."""
    effort = steps * layout.effort * (15 if layout.algorithm == "flow" else 1)
    return effort >= max(KEPT_EFFORT, KEPT_EFFORT_PER_NUMBER * layout.state_size)


def _whole_duration(settings: Settings, expect: Expectation, first: bool) -> float:
    """Return the flow's duration, corrected by rules of thumb for other kinds of training."""
    network, train, cutoff = settings.network, settings.train, settings.record.cutoff
    slowdown = _recipe_slowdown(settings, expect)
    slowdown *= MASKED_SLOWDOWN if expect.task.entrywise else 1
    e_folds = math.log(10 / cutoff)
    if train.optimizer == "adam":
        if train.algorithm == "sgd" and expect.unweighted:  # its weights move by the steps it takes
            slowdown *= math.ceil(expect.task.n_items / expect.shown)
        return float(slowdown * ADAM_TIME * max(1, expect.largest_goal ** (1 / network.depth)))
    time = _with_unlucky_starts(_flow_duration(settings, expect), settings, expect)
    if train.objective == "cross_entropy":  # its last errors fade as 1/t, and not exponentially
        time += 1 / (cutoff * float(expect.gains.min()))
    if train.frozen and first:  # the others learn through layers that stay as small as they began
        passed = min(1, (network.start ** (2 / network.depth) / 30) ** len(train.frozen))
        time += e_folds / (passed * float(expect.gains.min()))
    if train.momentum:  # steps add up, but no ringing dies faster than the momentum does
        ringing = 2 * e_folds * settings.tick / (1 - train.momentum)
        time = time * math.sqrt(1 - train.momentum) + ringing
    return slowdown * time


def _with_unlucky_starts(time: float, settings: Settings, expect: Expectation) -> float:
    """Lengthen a duration for unlucky random starts beyond depth 2, if that is affordable.

    A last mode with no spare unit starts from a product of single random numbers, so the length of
    its plateau has a long tail. The factors cover about 98% of the seeds at depths 3 to 5.
    """
    network = settings.network
    if network.depth < 3 or network.init == "decoupled":
        return time
    spare = network.units - min(settings.modes, network.units, len(expect.spectrum))
    if spare > 1:
        return time
    affordable = PATIENT_EPOCHS * settings.tick
    if settings.train.algorithm == "flow":
        affordable = PATIENT_FLOW_STEPS * 6 / expect.stiffness(settings)
    return max(time, min(time * (2 if spare else 2**network.depth), affordable))


def _two_digits(value: float, rounding: Callable[[float], int]) -> float:
    if not 0 < value < math.inf:
        return value
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{rounding(float(f'{value / 10.0**exponent:.9g}'))}e{exponent}")


def _auto_step(settings: Settings, expect: Expectation) -> float:
    """Choose a learning rate that is stable, and with which descent follows the flow.

    Descent lags the flow by λs·ln(s/ε₀) of a transition's width. This keeps the lag at a tenth.
    """
    network = settings.network
    e_folds = max(math.log(expect.spectrum[0] / network.start), 5) if network.depth > 1 else 10
    rate = expect.sharpness(settings) / min(network.depth, 2)
    step, limit = 0.1 / (rate * e_folds), 0.5 / expect.stiffness(settings)
    if settings.train.algorithm == "sgd" and expect.unweighted:
        # A long epoch lags only by its single steps, and a rare item's step is a whole one.
        step *= max(expect.shown / max(expect.task.n_items, settings.train.batch_size), 1)
        limit = min(limit, _auto_step(settings, expect.unweighted))
    return min(step, limit)


def _flow_duration(settings: Settings, expect: Expectation) -> float:
    """Estimate the time that the gradient flow takes to learn the recorded modes."""
    network, cutoff, spectrum = settings.network, settings.record.cutoff, expect.spectrum
    depth, n_features = network.depth, expect.shape[1]
    capacity = network.units if depth > 1 else len(spectrum)
    count = min(max(settings.modes, expect.categories), capacity, len(spectrum))
    decay, start = settings.train.weight_decay, _weakest_start(network, count)
    time, weakest = _rise_time(expect, count, depth, decay, cutoff, start)

    # Where not every mode fits, the last recorded one must also outgrow the first that does not.
    weaker = spectrum[capacity:]
    if weaker.size and not expect.sampled:
        weaker = weaker[weaker < spectrum[count - 1] * (1 - 1e-9)]
    if network.init != "decoupled" and weaker.size:
        last = float(spectrum[count - 1])
        spread = 0.5 / math.sqrt(n_features) if expect.sampled else 1e-3
        gap = max(last - float(weaker[0]), spread * last)
        time += math.log(10 / cutoff) / (gap * last ** (1 - 2 / depth))
        if expect.task.n_inputs or expect.task.weighted:
            time += _displacement_time(settings, expect) / last ** (1 - 2 / depth)
    time += math.log(10 / cutoff) * _forgetting_time(network, expect, weakest)
    return float(time * math.prod(ACTIVATIONS[name].slowdown for name in network.activations))


@lru_cache(maxsize=4096)  # a grid asks for the same again along its other axes
def _rise_time(
    expect: Expectation, count: int, depth: int, decay: float, cutoff: float, start: float
) -> tuple[float, float]:
    """Return the time in which the first `count` modes rise, and their least s/√gain."""
    # A sampled mode can be weaker than expected, the more so the fewer features are left for it.
    left = 1 - math.sqrt(count / expect.task.n_features)
    margin = min(2 / 3, max(left, 0.1)) if expect.sampled else 0.9
    s, gain = margin * expect.spectrum[:count], expect.gains[:count]
    # Decay slows a mode's growth. One that it leaves less than the cutoff has nothing to learn.
    growth = s - margin * decay
    if depth == 2 and decay and growth[0] > cutoff * s[0]:
        s, gain = growth[growth > cutoff * s], gain[growth > cutoff * s]
    goal = s / gain
    first, last = np.minimum(start, cutoff * goal), (1 - cutoff / 10) * goal
    times = theory.time_between(depth, s, first, last, gain=gain)
    return float(times.max()), float((s / np.sqrt(gain)).min())


def _displacement_time(settings: Settings, expect: Expectation) -> float:
    """Return the time in which a bottleneck trades its first modes for those that it keeps.

    Modes rise in the order of s, but with inputs of variance d the largest s²/d remove most error.
    """
    s, gain, units = expect.spectrum, expect.gains, settings.network.units
    worth = s**2 / gain
    old, new = int(worth[:units].argmin()), units + int(worth[units:].argmax())
    if worth[new] <= worth[old] * (1 + 1e-3):
        return 0.0

    def growth(holder: int, rival: int) -> float:
        """Return the rate at which a rival mode grows in the hidden unit that another holds."""
        reading, writing = s[holder] / gain[holder] * gain[rival], s[holder]
        return float(math.hypot(reading - writing, 2 * s[rival]) - reading - writing) / 2

    e_folds = math.log(10 / settings.record.cutoff)
    climb = max(math.log(s[new] / gain[new] / settings.network.start), 0) / 2
    return (climb + e_folds) / growth(old, new) - e_folds / growth(new, old)


def _forgetting_time(network: NetworkKeys, expect: Expectation, s: float) -> float:
    """Return the time for an e-fold of unlearning a large start. A small one takes almost none."""
    n_inputs, n_features = expect.task.n_inputs or expect.shape[0], expect.shape[1]
    if network.depth == 1:
        return math.log1p(network.start / s) / float(expect.gains.min()) / 4
    if network.init == "decoupled" or network.depth > 2 or network.units >= n_inputs + n_features:
        return 0.0
    # A large layer turns towards a mode only as fast as the other, forced to be small, drives it.
    return network.start_curvature(n_inputs, n_features) / s**2


def _weakest_start(network: NetworkKeys, count: int) -> float:
    if network.init == "decoupled" or network.depth == 1:
        return network.start
    if network.depth == 2:
        free = network.units - count + 1
        return float(network.start * free / network.units * UNLUCKY_START ** (1 / free) / 3)
    # Random inner layers pass on only a part of each mode.
    return float(network.start / 3**network.depth)
