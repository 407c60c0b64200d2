"""How one mode's strength moves, from a decoupled start.

With L balanced weight matrices, ȧ = L a^(2 − 2/L) (s − gain·a) − L·decay·a. An `imbalance` has a
solution at depth 2 without decay, and gives NaN elsewhere.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory import incomplete_beta
from semdyn.theory.imbalance import imbalanced_strength, imbalanced_time


def _relaxing(rate: Array, time: Array) -> tuple[Array, Array]:
    """e^(−rate·time); and (1 − e^(−rate·time))/rate, or its limit at rate 0."""
    fading = np.exp(exponent := -rate * time)
    # expm1 is slow, and gains digits only where little has faded.
    faded = np.expm1(exponent, out=np.asarray(fading - 1), where=exponent > -1)
    faded /= -rate
    np.copyto(faded, time, where=rate == 0)
    return fading, faded


@np.errstate(all="ignore")
def deep_strength(
    time: ArrayLike,
    singular_value: ArrayLike,
    start: ArrayLike,
    *,
    gain: ArrayLike = 1.0,
    decay: ArrayLike = 0.0,
) -> Array:
    """Strength at depth 2 (Eq. 6): the solution of ȧ = 2a(s − decay − gain·a).

    A balanced start cannot be negative; such a start gives NaN.

    >>> deep_strength([0, 5, 10], singular_value=1, start=1e-4)
    """
    t, s, a, gain, decay = floats(time, singular_value, start, gain, decay)
    growth = s - decay
    # Either branch holds only a decaying exponential, so nothing overflows.
    fading, saturating = _relaxing(2 * np.abs(growth), t)
    a = np.where(a < 0, np.nan, a)
    above, below = np.ones(()), fading
    if not (rising := growth >= 0).all():
        above, below = np.where(rising, 1, fading), np.where(rising, fading, 1)
    # In place, since it is large: a·above / (below + gain·a·2·saturating).
    result = np.asarray(gain * a * 2 * saturating)
    result += below
    np.divide(a * above, result, out=result)
    np.copyto(result, 0.0, where=a == 0)
    return result


@np.errstate(all="ignore")
def shallow_strength(
    time: ArrayLike,
    singular_value: ArrayLike,
    start: ArrayLike,
    *,
    gain: ArrayLike = 1.0,
    decay: ArrayLike = 0.0,
) -> Array:
    """Strength at depth 1 (Eq. 9): the solution of ḃ = s − (gain + decay)·b.

    >>> shallow_strength([0, 1, 2], singular_value=1, start=1e-4)
    """
    t, s, b, gain, decay = floats(time, singular_value, start, gain, decay)
    fading, saturating = _relaxing(gain + decay, t)
    return np.asarray(b * fading + s * saturating)


def _by_imbalance(
    depth: int, decay: ArrayLike, imbalance: ArrayLike, even: Array, tilted: Array
) -> Array:
    """A result for balanced layers, or that for unbalanced ones where it holds."""
    tilted = np.where(np.equal(decay, 0) & (depth == 2), tilted, np.nan)
    return np.where(np.equal(imbalance, 0), even, tilted)


def strength(
    depth: int,
    time: ArrayLike,
    singular_value: ArrayLike,
    start: ArrayLike,
    *,
    gain: ArrayLike = 1.0,
    decay: ArrayLike = 0.0,
    imbalance: ArrayLike = 0.0,
) -> Array:
    """Strength at any depth. Beyond depth 2 it is NaN under weight decay.

    >>> strength(3, [0, 5, 10], singular_value=1, start=0.01)
    """
    if np.any(imbalance):
        goal = np.divide(singular_value, gain)
        tilted = imbalanced_strength(np.multiply(gain, time), goal, start, imbalance)
        even = strength(depth, time, singular_value, start, gain=gain, decay=decay)
        return _by_imbalance(depth, decay, imbalance, even, tilted)
    if depth == 1:
        return shallow_strength(time, singular_value, start, gain=gain, decay=decay)
    if depth == 2:
        return deep_strength(time, singular_value, start, gain=gain, decay=decay)
    undecayed = incomplete_beta.strength(depth, *floats(time, singular_value, start, gain))
    return np.where(np.equal(decay, 0), undecayed, np.nan)


@np.errstate(all="ignore")
def time_between(
    depth: int,
    singular_value: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    gain: ArrayLike = 1.0,
    decay: ArrayLike = 0.0,
    imbalance: ArrayLike = 0.0,
) -> Array:
    """Time to rise from strength x to y (Eqs. 10–11): 0 if x ≥ y, NaN if y is never reached.

    Beyond depth 2 it is NaN under weight decay.

    >>> time_between(2, singular_value=1, x=0.01, y=0.99)
    """
    s, x, y, gain, decay = floats(singular_value, x, y, gain, decay)
    if depth == 1:
        rate = gain + decay
        room = s - rate * y
        time = np.where(rate == 0, (y - x) / s, np.log1p(rate * (y - x) / room) / rate)
    elif depth == 2:
        room = s - decay - gain * y
        time = (np.log(y) - np.log(x) + np.log1p(gain * (y - x) / room)) / (2 * (s - decay))
    else:
        room = s - gain * y
        time = incomplete_beta.time_between(depth, s, x, y, gain)
    # A level that decay makes the fixed point is never reached, however it is rounded.
    reached = (room > 1e-12 * decay) & ((x > 0) | (depth == 1))
    time = np.where(x >= y, 0.0, np.where(reached, time, np.nan))
    time = np.where((decay == 0) | (depth <= 2), time, np.nan)
    if not np.any(imbalance):
        return time
    tilted = np.where(room > 0, imbalanced_time(s / gain, x, y, *floats(imbalance)) / gain, np.nan)
    return _by_imbalance(depth, decay, imbalance, time, np.where(x >= y, 0.0, tilted))


@np.errstate(all="ignore")
def fixed_point(
    depth: int, singular_value: ArrayLike, *, gain: ArrayLike = 1.0, decay: ArrayLike = 0.0
) -> Array:
    """The largest stable strength, or 0 if decay leaves none.

    Beyond depth 2, decay makes 0 stable as well, and a small enough start ends there.

    >>> fixed_point(2, [3, 1], decay=0.5)
    """
    s, gain, decay = floats(singular_value, gain, decay)
    if depth == 1:
        return np.asarray(s / (gain + decay))
    if depth == 2:
        return np.asarray(np.maximum(s - decay, 0) / gain)
    return incomplete_beta.fixed_point(depth, s, gain, decay)


class Transition(NamedTuple):
    """The result of `transition`: when a mode is learned, and how abruptly."""

    t_half: Array
    t_trans: Array
    t_tot: Array
    transition_ratio: Array


@np.errstate(all="ignore")
def transition(
    depth: int,
    singular_value: ArrayLike,
    start: ArrayLike,
    cutoff: ArrayLike = 0.01,
    *,
    gain: ArrayLike = 1.0,
    decay: ArrayLike = 0.0,
    imbalance: ArrayLike = 0.0,
) -> Transition:
    """The times at which a mode passes `cutoff`, half, and 1 − `cutoff` of s/gain.

    Weight decay stops a mode short of that, and a level that it never reaches gives NaN.

    >>> transition(2, singular_value=1, start=1e-8).transition_ratio
    """
    final = fixed_point(depth, singular_value, gain=gain)
    final = np.where(final > 0, final, np.nan)
    (cutoff,) = floats(cutoff)

    def rise(x: ArrayLike, y: Array) -> Array:
        return time_between(
            depth, singular_value, x, y, gain=gain, decay=decay, imbalance=imbalance
        )

    t_tot = rise(start, (1 - cutoff) * final)
    # Timed by itself: after a long plateau, the difference of two times would lose it.
    t_trans = rise(np.maximum(start, cutoff * final), (1 - cutoff) * final)
    t_trans = np.where(np.isnan(t_tot), np.nan, t_trans)
    return Transition(rise(start, final / 2), t_trans, t_tot, t_trans / t_tot)


def effective_start(reading: Array, writing: Array, ties: Iterable[tuple[int, int]] = ()) -> Array:
    """Each mode's start in Eq. 6, from `reading` = W₁V and `writing` = W₂ᵀU, both (…, unit, mode).

    Only the mean of the two grows, and of it only what stronger modes leave free. Modes come
    strongest first; those beyond the number of hidden units get 0. `ties` are the start and stop
    of each block of tied modes, which grow along their own principal axes.

    >>> effective_start(0.01 * np.eye(8, 3), 0.03 * np.eye(8, 3))
    """
    growing = (reading + writing) / 2
    r = np.asarray(np.linalg.qr(growing, mode="r"))
    free = np.diagonal(r, axis1=-2, axis2=-1) ** 2
    start = np.zeros(growing.shape[:-2] + growing.shape[-1:])
    start[..., : free.shape[-1]] = free
    for low, high in ties:
        if low < free.shape[-1]:
            values = np.linalg.svd(r[..., low:high, low:high], compute_uv=False)
            start[..., low : low + values.shape[-1]] = values**2
    return start


def loss(singular_values: ArrayLike, strengths: ArrayLike) -> Array:
    """The loss ½‖O − W‖² for one-hot inputs. Both last axes run over all of the table's modes.

    >>> loss([3, 1], [3, 0.5])
    """
    s, a = floats(singular_values, strengths)
    return np.asarray(0.5 * np.sum((s - a) ** 2, axis=-1))
