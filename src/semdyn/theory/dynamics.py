"""The strength of one mode over time, from a decoupled start.

With L balanced weight matrices, ȧ = L a^(2 − 2/L) (s − gain·a) − L·decay·a. `incomplete_beta`
solves this for L ≥ 3. Unbalanced layers are solved at depth 2 without decay, and otherwise NaN.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from semdyn.arrays import Array, floats
from semdyn.theory import incomplete_beta


def _relaxation(rate: Array, time: Array) -> tuple[Array, Array]:
    """Return e^(−rate·time) and (1 − e^(−rate·time))/rate, whose limit at rate 0 is `time`."""
    exponent = -rate * time
    fading = np.exp(exponent)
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
    """Return a mode's strength in a network of two layers (Eq. 6).

    It solves ȧ = 2a(s − decay − gain·a). A balanced start cannot be negative, and gives NaN if it
    is.

    Args:
        time: Times in units of τ.
        singular_value: The mode's singular value s.
        start: The strength ε₀ at time 0.
        gain: The input variance along the mode, vᵀΣx v.
        decay: The weight decay.

    Returns:
        The strength, in the shape to which the arguments broadcast.

    Example:
        >>> deep_strength([0, 5, 10], singular_value=1, start=1e-4)
    """
    t, s, a, gain, decay = floats(time, singular_value, start, gain, decay)
    growth = s - decay
    # Growth and decay are both written with a decaying exponential, so nothing overflows.
    fading, saturating = _relaxation(2 * np.abs(growth), t)
    a = np.where(a < 0, np.nan, a)
    numerator, denominator = np.ones(()), fading
    rising = growth >= 0
    if not rising.all():
        numerator, denominator = np.where(rising, 1, fading), np.where(rising, fading, 1)
    # a·numerator / (denominator + 2·gain·a·saturating), in place because it may be large.
    result = np.asarray(gain * a * 2 * saturating)
    result += denominator
    np.divide(a * numerator, result, out=result)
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
    """Return a mode's strength in a network of one layer (Eq. 9).

    It solves ḃ = s − (gain + decay)·b.

    Args:
        time: Times in units of τ.
        singular_value: The mode's singular value s.
        start: The strength ε₀ at time 0.
        gain: The input variance along the mode, vᵀΣx v.
        decay: The weight decay.

    Returns:
        The strength, in the shape to which the arguments broadcast.

    Example:
        >>> shallow_strength([0, 1, 2], singular_value=1, start=1e-4)
    """
    t, s, b, gain, decay = floats(time, singular_value, start, gain, decay)
    fading, saturating = _relaxation(gain + decay, t)
    return np.asarray(b * fading + s * saturating)


def _by_imbalance(
    depth: int, decay: ArrayLike, imbalance: ArrayLike, balanced: Array, unbalanced: Array
) -> Array:
    """Choose the result for balanced or unbalanced layers, or NaN where neither holds."""
    unbalanced = np.where(np.equal(decay, 0) & (depth == 2), unbalanced, np.nan)
    return np.where(np.equal(imbalance, 0), balanced, unbalanced)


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
    """Return a mode's strength in a network of any depth.

    Args:
        depth: The number L of weight matrices.
        time: Times in units of τ.
        singular_value: The mode's singular value s.
        start: The strength ε₀ at time 0.
        gain: The input variance along the mode, vᵀΣx v.
        decay: The weight decay.
        imbalance: δ, the mode's squared norm in the first layer less that in the second.

    Returns:
        The strength, in the shape to which the arguments broadcast. It is NaN for decay beyond
        depth 2, and for an imbalance with decay or at another depth than 2.

    Example:
        >>> strength(3, [0, 5, 10], singular_value=1, start=0.01)
    """
    if np.any(imbalance):
        goal = np.divide(singular_value, gain)
        unbalanced = imbalanced_strength(np.multiply(gain, time), goal, start, imbalance)
        balanced = strength(depth, time, singular_value, start, gain=gain, decay=decay)
        return _by_imbalance(depth, decay, imbalance, balanced, unbalanced)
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
    """Return the time that a mode takes to rise from strength x to y (Eqs. 10–11).

    Args:
        depth: The number L of weight matrices.
        singular_value: The mode's singular value s.
        x: The first strength.
        y: The second strength.
        gain: The input variance along the mode, vᵀΣx v.
        decay: The weight decay.
        imbalance: δ, the mode's squared norm in the first layer less that in the second.

    Returns:
        The time in τ. It is 0 if x ≥ y, and NaN if y is never reached or if `strength` is NaN.

    Example:
        >>> time_between(2, singular_value=1, x=0.01, y=0.99)
    """
    s, x, y, gain, decay = floats(singular_value, x, y, gain, decay)
    if depth == 1:
        rate = gain + decay
        remaining = s - rate * y
        time = np.where(rate == 0, (y - x) / s, np.log1p(rate * (y - x) / remaining) / rate)
    elif depth == 2:
        remaining = s - decay - gain * y
        time = (np.log(y) - np.log(x) + np.log1p(gain * (y - x) / remaining)) / (2 * (s - decay))
    else:
        remaining = s - gain * y
        time = incomplete_beta.time_between(depth, s, x, y, gain)
    # A level that decay makes the fixed point is never reached, however it is rounded.
    reached = (remaining > 1e-12 * decay) & ((x > 0) | (depth == 1))
    time = np.where(x >= y, 0.0, np.where(reached, time, np.nan))
    time = np.where((decay == 0) | (depth <= 2), time, np.nan)
    if not np.any(imbalance):
        return time
    unbalanced = np.where(
        remaining > 0, _imbalanced_time(s / gain, x, y, *floats(imbalance)) / gain, np.nan
    )
    return _by_imbalance(depth, decay, imbalance, time, np.where(x >= y, 0.0, unbalanced))


@np.errstate(all="ignore")
def fixed_point(
    depth: int, singular_value: ArrayLike, *, gain: ArrayLike = 1.0, decay: ArrayLike = 0.0
) -> Array:
    """Return the largest stable strength of a mode.

    Beyond depth 2, decay makes 0 stable as well, and a small enough start ends there.

    Args:
        depth: The number L of weight matrices.
        singular_value: The mode's singular value s.
        gain: The input variance along the mode, vᵀΣx v.
        decay: The weight decay.

    Returns:
        The strength, or 0 if decay leaves no other fixed point.

    Example:
        >>> fixed_point(2, [3, 1], decay=0.5)
    """
    s, gain, decay = floats(singular_value, gain, decay)
    if depth == 1:
        return np.asarray(s / (gain + decay))
    if depth == 2:
        return np.asarray(np.maximum(s - decay, 0) / gain)
    return incomplete_beta.fixed_point(depth, s, gain, decay)


class Transition(NamedTuple):
    """The result of `transition`: when a mode is learned, and how abruptly.

    Attributes:
        t_half: The time at which the mode reaches half of its final strength.
        t_trans: The time that it takes from `cutoff` to 1 − `cutoff` of that strength.
        t_tot: The time at which it reaches 1 − `cutoff`.
        transition_ratio: `t_trans` / `t_tot`.
    """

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
    """Return when a mode is learned, and how abruptly.

    Args:
        depth: The number L of weight matrices.
        singular_value: The mode's singular value s.
        start: The strength ε₀ at time 0.
        cutoff: The transition lasts from `cutoff` to 1 − `cutoff` of the final strength, s/gain.
        gain: The input variance along the mode, vᵀΣx v.
        decay: The weight decay.
        imbalance: δ, the mode's squared norm in the first layer less that in the second.

    Returns:
        The times, as a `Transition`. Weight decay stops a mode short of s/gain, and a level that it
        never reaches gives NaN.

    Example:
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
    # This is timed directly, since after a long plateau the difference of two times would cancel.
    t_trans = rise(np.maximum(start, cutoff * final), (1 - cutoff) * final)
    t_trans = np.where(np.isnan(t_tot), np.nan, t_trans)
    return Transition(rise(start, final / 2), t_trans, t_tot, t_trans / t_tot)


def effective_start(reading: Array, writing: Array, ties: Iterable[tuple[int, int]] = ()) -> Array:
    """Return the start ε₀ for which Eq. 6 describes a run from small random weights.

    Only the mean of `reading` and `writing` grows, and of that mean only the part that is
    orthogonal to all stronger modes. So the modes must come strongest first.

    Args:
        reading: The first layer along the analyzers, W₁V, (…, unit, mode).
        writing: The second layer along the synthesizers, W₂ᵀU, (…, unit, mode).
        ties: The start and stop of each block of tied modes, which grow along the block's own
            principal axes.

    Returns:
        Each mode's start, (…, mode). Modes beyond the number of hidden units get 0.

    Example:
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
    """Return the loss ½‖O − W‖² of a decoupled network with one-hot inputs.

    Args:
        singular_values: The singular values of all of the table's modes, (…, mode).
        strengths: The modes' strengths, (…, mode).

    Returns:
        The loss, summed over the last axis.

    Example:
        >>> loss([3, 1], [3, 0.5])
    """
    s, a = floats(singular_values, strengths)
    return np.asarray(0.5 * np.sum((s - a) ** 2, axis=-1))


# Two layers whose squared norms differ by δ obey ȧ = √(δ² + 4a²)·(s − a). Let y = a + √(a² + δ²/4),
# which ends at y*. Then y + δ²/4y* is logistic, at the rate √(δ² + 4s²). Below, `half` is |δ|/2.


def _to_y(a: Array, half: Array) -> Array:
    """Return y for the strength a."""
    return np.asarray(a + np.hypot(a, half))


def _y_difference(low: Array, high: Array, half: Array) -> Array:
    """Return y(high) − y(low) without cancellation."""
    return np.asarray(
        (high - low) * (1 + (high + low) / (np.hypot(high, half) + np.hypot(low, half)))
    )


@np.errstate(all="ignore")
def imbalanced_strength(
    time: ArrayLike, singular_value: ArrayLike, start: ArrayLike, imbalance: ArrayLike
) -> Array:
    """Return a mode's strength in two layers whose squared norms differ by δ ≠ 0.

    The curve goes from the sigmoid of Eq. 6 to an exponential as |δ| grows.

    Args:
        time, singular_value, start: The time in τ, the mode's s, and its strength at time 0.
        imbalance: δ, whose sign makes no difference.

    Returns:
        The strength, in the shape to which the arguments broadcast.

    Example:
        >>> imbalanced_strength(1, singular_value=1, start=1e-3, imbalance=2)
    """
    t, s, a, imbalance = floats(time, singular_value, start, imbalance)
    half = np.abs(imbalance) / 2
    first, remaining, rate = _to_y(a, half), _y_difference(a, s, half), 2 * np.hypot(s, half)
    size = first + half * (half / _to_y(s, half))
    gained = -np.expm1(-rate * t) * remaining * (size / (size + remaining * np.exp(-rate * t)))
    return np.asarray(a + gained / 2 * (1 + half / first * (half / (first + gained))))


def _imbalanced_time(s: Array, x: Array, y: Array, imbalance: Array) -> Array:
    """Return the time that unbalanced layers take to rise from strength x to y < s."""
    half = np.abs(imbalance) / 2
    size, rise = _to_y(x, half) + half * (half / _to_y(s, half)), _y_difference(x, y, half)
    e_folds = np.log1p(rise / size) + np.log1p(rise / _y_difference(y, s, half))
    return np.asarray(e_folds / (2 * np.hypot(s, half)))
