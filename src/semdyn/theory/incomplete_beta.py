"""The exact solution of ȧ = L a^(2 − 2/L) (s − gain·a) for three or more weight matrices.

Let v be the strength as a fraction of its fixed point, or the inverse of that where the mode
starts above it. The incomplete beta function B(v; q, 0) = Σₙ v^(n + q)/(n + q) then grows at a
constant rate, with q = 2/L − 1 from below and q = 2 − 2/L from above. Here it is a function
of z = logit(v), which resolves both ends of the range.
"""

from functools import lru_cache

import numpy as np

from semdyn.arrays import Array

_TERMS = 52  # both series are summed at arguments up to ½
_MAX_LOGIT = 40.0  # beyond this |z|, a series equals its leading term to rounding


def _polynomial(coefficients: Array, x: Array) -> Array:
    total = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total *= x
        total += coefficient
    return total


@lru_cache
def _series(q: float) -> tuple[Array, Array]:
    """Return the coefficients of B's series about v = 0, and about v = 1 without its logarithm."""
    n = np.arange(_TERMS)
    early = 1 / (n + q)
    late = np.append(0.0, -np.cumprod((n[1:] - q) / n[1:]) / n[1:])
    # The two series meet at ½, which fixes the constant.
    late[0] = 0.5**q * (early @ 0.5**n) - np.log(2) - late @ 0.5**n
    return early, late


def _beta(q: float, z: Array) -> Array:
    """Return B(v; q, 0) at v = expit(z), from the series about the nearer end."""
    early, late = _series(q)
    odds = np.exp(-np.abs(z))
    near = odds / (1 + odds)  # the distance from v to the nearer end
    beta = np.empty_like(z)
    low = z < 0
    beta[low] = near[low] ** q * _polynomial(early, near[low])
    beta[~low] = _polynomial(late, near[~low]) - np.log(near[~low])
    return beta


@lru_cache
def _grid(q: float) -> tuple[Array, Array]:
    z = np.linspace(-_MAX_LOGIT, _MAX_LOGIT, 8001)
    return _beta(q, z), z


def _inverse(q: float, beta: Array) -> Array:
    """Return the v at which B(v; q, 0) equals `beta`."""
    values, logits = _grid(q)
    v = np.where(beta <= values[0], (q * beta) ** (1 / q), 1.0)
    inside = (beta > values[0]) & (beta < values[-1])
    target = beta[inside]
    z = np.interp(target, values, logits)
    for _ in range(2):  # Newton's method: the error falls from 1e-5 to 1e-10 to rounding
        z -= (_beta(q, z) - target) * (1 + np.exp(-z)) ** q
    v[inside] = 1 / (1 + np.exp(-z))
    return np.where(np.isnan(beta), np.nan, v)


def _rate(depth: int, s: Array, gain: Array) -> Array:
    return np.asarray(depth * s * (s / gain) ** (1 - 2 / depth))


def _logit(part: Array, whole: Array) -> Array:
    return np.asarray(np.log(part) - np.log(whole - part))


@np.errstate(all="ignore")
def strength(depth: int, time: Array, s: Array, start: Array, gain: Array) -> Array:
    """Return the strength at `time`, or NaN for a negative start."""
    final, elapsed = s / gain, _rate(depth, s, gain) * time
    below, above = 2 / depth - 1, 2 - 2 / depth
    # The logit is NaN on the wrong side of the fixed point, and NaN costs no Newton steps.
    moved = final * _inverse(below, np.asarray(_beta(below, _logit(start, final)) + elapsed))
    if np.any(start > final):
        beta = np.asarray(_beta(above, _logit(final, start)) + elapsed)
        moved = np.where(start > final, final / _inverse(above, beta), moved)
    if np.any(s == 0):
        fading = start * (1 + above * depth * gain * time * start**above) ** (-1 / above)
        moved = np.where(s == 0, fading, moved)
    return np.where(start == 0, 0.0, moved)


def time_between(depth: int, s: Array, x: Array, y: Array, gain: Array) -> Array:
    """Return the time from strength x to y, for 0 < x < y < s/gain."""
    q, final = 2 / depth - 1, s / gain
    growth = _beta(q, _logit(y, final)) - _beta(q, _logit(x, final))
    return np.asarray(growth / _rate(depth, s, gain))


def fixed_point(depth: int, s: Array, gain: Array, decay: Array) -> Array:
    """Return the larger root of a^(1 − 2/L) (s − gain·a) = decay, or 0 if there is none."""
    power = 1 - 2 / depth

    def grows(a: Array) -> Array:
        return np.asarray(a**power * (s - gain * a) > decay)

    high = s / gain
    low = high * power / (1 + power)  # where the left side peaks
    dies = ~grows(low) & ~np.isnan(high + decay)
    if decay.any():
        for _ in range(60):  # bisection
            middle = (low + high) / 2
            up = grows(middle)
            low, high = np.where(up, middle, low), np.where(up, high, middle)
    return np.where(decay == 0, s / gain, np.where(dies, 0.0, high))
