"""The values of `auto`. They follow from what a point's keys predict, and never from a seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model, Planted
from semdyn.dynamics.activations import ACTIVATIONS
from semdyn.training.settings import NetworkKeys, Settings

SMALL_RANK = 64
MAX_AUTO_MODES = 8
# One Gaussian start in a hundred is this much weaker than the mean in its last free direction.
UNLUCKY_START = 1e-4


@dataclass(frozen=True, eq=False)
class Expectation:
    """What planning needs to know about a model."""

    spectrum: Array
    gains: Array
    largest_gain: float
    shape: tuple[int, int]
    n_inputs: int | None
    sampled: bool
    categories: int  # planted ones: their overlaps need that many modes, recorded or not

    @classmethod
    def of(cls, model: Model) -> Self:
        """Ask the model once, for all the points that share it."""
        spectrum, (gains, largest) = model.spectrum(), model.input_spectrum()
        categories = model.n_categories if isinstance(model, Planted) else 0
        return cls(spectrum, gains, largest, model.shape, model.n_inputs, model.sampled, categories)

    def sharpness(self, settings: Settings) -> float:
        """The largest curvature of a linear network's loss at its balanced minimum."""
        depth = settings.network.depth
        strength = float(np.max(self.spectrum / self.gains))
        curvature = depth * strength ** (2 - 2 / depth) * self.largest_gain
        return float(curvature + settings.train.weight_decay)

    def stiffness(self, settings: Settings) -> float:
        """About the largest curvature anywhere on the way, for any network and start."""
        network, (n_items, n_features) = settings.network, self.shape
        curvature = self.sharpness(settings)
        # A bias, like a sigmoid unit at rest, is an input that is on for every item.
        if network.bias:
            curvature += n_items * (1 + curvature / 2)
        if network.activation == "sigmoid":
            curvature += n_items * network.units / 4
        start = network.start_curvature(self.n_inputs or n_items, n_features)
        return curvature + start * self.largest_gain


def resolve(settings: Settings, expect: Expectation) -> Settings:
    """`settings` with a number for each `auto` that applies."""
    network, train, record = settings.network, settings.train, settings.record
    rank = len(expect.spectrum)
    if record.modes == "auto":
        record = replace(record, modes=min(rank, MAX_AUTO_MODES))
    if network.hidden == "auto" and network.depth > 1:
        network = replace(
            network,
            hidden=max(rank * (rank <= SMALL_RANK), 2 * max(int(record.modes), expect.categories)),
        )
    settings = Settings(network, train, record)
    if train.t_max == "auto":
        train = replace(train, t_max=_two_digits(_duration(settings, expect), math.ceil))
    if train.relative_rate is not None:
        train = replace(
            train, learning_rate=float(f"{train.relative_rate / expect.spectrum[0]:.12g}")
        )
    elif train.learning_rate == "auto" and train.algorithm != "flow":
        train = replace(train, learning_rate=_two_digits(_step(settings, expect), math.floor))
    return Settings(network, train, record)


def _two_digits(value: float, rounding: Callable[[float], int]) -> float:
    if not 0 < value < math.inf:
        return value
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{rounding(float(f'{value / 10.0**exponent:.9g}'))}e{exponent}")


def _step(settings: Settings, expect: Expectation) -> float:
    """Descent lags the flow by λs·ln(s/ε₀) of a transition's width; keep that at a tenth."""
    network = settings.network
    e_folds = max(math.log(expect.spectrum[0] / network.start), 5) if network.depth > 1 else 10
    rate = expect.sharpness(settings) / min(network.depth, 2)
    return min(0.1 / (rate * e_folds), 0.5 / expect.stiffness(settings))


def _duration(settings: Settings, expect: Expectation) -> float:
    network, cutoff, spectrum = settings.network, settings.record.cutoff, expect.spectrum
    depth, n_features = network.depth, expect.shape[1]
    capacity = network.units if depth > 1 else len(spectrum)
    count = min(max(settings.modes, expect.categories), capacity, len(spectrum))
    # A sampled mode can be weaker than expected, the more so the fewer features are left for it.
    margin = min(2 / 3, max(1 - math.sqrt(count / n_features), 0.1)) if expect.sampled else 0.9
    decay = settings.train.weight_decay
    s, gain = margin * spectrum[:count], expect.gains[:count]
    # Decay slows a mode's growth. One that it leaves less than the cutoff has nothing to learn.
    if depth == 2 and (growth := s - margin * decay)[0] > cutoff * s[0]:
        s, gain = growth[growth > cutoff * s], gain[growth > cutoff * s]
    goal = s / gain
    start = np.minimum(_weakest_start(network, count), cutoff * goal)
    time = float(np.max(theory.time_between(depth, s, start, (1 - cutoff / 10) * goal, gain=gain)))

    # Where not every mode fits, the last recorded one must also outgrow the first that does not.
    weaker = spectrum[capacity:]
    if not expect.sampled:
        weaker = weaker[weaker < spectrum[count - 1] * (1 - 1e-9)]
    if network.init == "gaussian" and weaker.size:
        last = float(spectrum[count - 1])
        spread = 0.5 / math.sqrt(n_features) if expect.sampled else 1e-3
        gap = max(last - float(weaker[0]), spread * last)
        time += math.log(10 / cutoff) / (gap * last ** (1 - 2 / depth))
    time += math.log(10 / cutoff) * _forgetting(network, expect, float(np.min(s / np.sqrt(gain))))
    return float(time * math.prod(ACTIVATIONS[name].slowdown for name in network.activations))


def _forgetting(network: NetworkKeys, expect: Expectation, s: float) -> float:
    """The time for an e-fold of unlearning a large start. For a small one it is next to nothing."""
    n_inputs, n_features = expect.n_inputs or expect.shape[0], expect.shape[1]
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
