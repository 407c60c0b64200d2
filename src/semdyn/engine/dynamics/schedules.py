"""Schedules of the learning rate, and the time that passes under one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError, last_line
from semdyn.usercode import BoundFunction, quote_of

SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": np.ones_like,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + np.cos(np.pi * progress)) / 2,
}
# A run holds a factor for each epoch in which its rate changes.
MAX_EPOCHS = 10**7


@dataclass(frozen=True)
class Schedule:
    """A factor on the rate for each epoch of a phase.

    In epoch k of E, counted from 0, it is `shape` at k/E, times min(1, (k + 1)/`warmup`). The
    factors so far add up to the *elapsed* time, in units of the learning rate.
    """

    shape: str | BoundFunction  # a name in `SCHEDULES`, or the user's function of `progress`
    warmup: int

    def length(self, epochs: int) -> int:
        """Return the length of `factors`."""
        changing = min(self.warmup, epochs) if self.shape == "constant" else epochs
        return max(changing, 1)

    def factors(self, epochs: int) -> Array:
        """Return the factors in a phase of `epochs`. The last one holds for any later epochs."""
        return _factors(self, self._function, epochs)

    def elapsed(self, epochs: int, clock: Array) -> Array:
        """Return the elapsed time at readings of the clock, which may lie between two epochs."""
        return np.asarray(np.interp(clock, *_corners(self, self._function, epochs)))

    def clock_at(self, epochs: int, elapsed: Array) -> Array:
        """Undo `elapsed`. Where a rate of 0 stops time, return the last such reading."""
        clocks, times = _corners(self, self._function, epochs)
        return np.asarray(np.interp(elapsed, times, clocks))

    def epochs_for(self, elapsed: float) -> int:
        """Return the number of epochs whose factors add up most nearly to `elapsed`."""
        return _epochs_for(self, self._function, elapsed)

    @property
    def _function(self) -> Callable[..., Any]:
        """It is in every cache's key, since code that is loaded again may have read other data."""
        return SCHEDULES[self.shape] if isinstance(self.shape, str) else self.shape.function


@lru_cache(maxsize=8)
def _factors(schedule: Schedule, function: Callable[..., Any], epochs: int) -> Array:
    if schedule.length(epochs) > MAX_EPOCHS:
        raise InputError(
            f"a run would take over {MAX_EPOCHS:,} epochs, which is the limit with a schedule. "
            "Shorten it, or raise learning_rate.",
            key="schedule",
        )
    epoch = np.arange(schedule.length(epochs))
    progress = epoch / max(epochs, 1)
    if isinstance(schedule.shape, str):
        factors = function(progress)
    else:
        factors = _own_factors(schedule.shape, progress)
    return np.asarray(factors * np.minimum((epoch + 1) / max(schedule.warmup, 1), 1))


def _own_factors(own: BoundFunction, progress: Array) -> Array:
    """Call the user's function once for each epoch, and check what it returns."""
    function = partial(own.function, **own.arguments)

    def at(points: Array) -> Array:
        return np.array([float(function(progress=point)) for point in points.tolist()])

    some = slice(None, None, len(progress) // 16 + 1)
    try:
        factors, again = own.run(lambda: (at(progress), at(progress[some])))
    except Exception as error:
        message = f"{own.reference} failed{quote_of(error)}: {last_line(error)}."
        fix = "It is given progress as a float, and must return a number."
        raise InputError(f"{message} {fix}", key="schedule") from None
    wrong = np.flatnonzero(~((factors >= 0) & (factors < np.inf)))
    if len(wrong):
        raise InputError(
            f"{own.reference} gives {factors[wrong[0]]:g} at progress {progress[wrong[0]]:g}. "
            "Return a finite factor of 0 or more.",
            key="schedule",
        )
    if (again != factors[some]).any():
        fault = f"{own.reference} gives two factors for one progress."
        raise InputError(f"{fault} Make it depend on its arguments alone.", key="schedule")
    return factors


@lru_cache(maxsize=8)
def _corners(schedule: Schedule, function: object, epochs: int) -> tuple[Array, Array]:
    """Return clock readings and the elapsed time at each. Between them, time is linear."""
    factors = schedule.factors(epochs)
    clocks, times = np.arange(len(factors) + 1.0), np.append(0, np.cumsum(factors))
    rest = epochs - len(factors)
    if rest <= 0:
        return clocks, times
    return np.append(clocks, epochs), np.append(times, times[-1] + rest * factors[-1])


@lru_cache(maxsize=4096)
def _epochs_for(schedule: Schedule, function: object, elapsed: float) -> int:
    """Bracket the answer, and close in by secants. The sum is nearly linear in the epochs."""

    @cache
    def total(epochs: int) -> float:
        return float(schedule.elapsed(epochs, np.array(epochs)))

    low, high = 0, min(schedule.warmup + 100, MAX_EPOCHS)
    while total(high) < elapsed:
        # Aim a little beyond where the mean factor so far would arrive.
        needed = 1.001 * high * elapsed / max(total(high), 1e-9 * high)
        low, high = high, int(needed) + 1
    while high - low > 1:
        share = (elapsed - total(low)) / (total(high) - total(low))
        middle = min(max(round(low + share * (high - low)), low + 1), high - 1)
        if total(middle) < elapsed:
            low = middle
        else:
            high = middle
    return low if low and elapsed - total(low) < total(high) - elapsed else high
