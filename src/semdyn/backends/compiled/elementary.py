"""Elementary functions in written code, on whole vectors and to within a few roundings."""

import math

from semdyn.backends.compiled.ir import INTEGER, Value

# Added to a small number, it leaves that number's nearest integer in the lowest bits.
ROUNDER = 1.5 * 2**52
# ln 2 in two parts. The first is so short that its whole multiples are exact.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")


def _reduced(x: Value, bound: float) -> tuple[Value, Value]:
    """2ⁿ and eʳ − 1 for a small r, with eˣ = 2ⁿeʳ. Beyond ±`bound`, x counts as that."""
    x = x.at_least(-bound).at_most(bound)
    shifted = x * (1 / math.log(2)) + ROUNDER
    n = shifted - ROUNDER
    r = x - n * LN2_HIGH - n * LN2_LOW
    series = r * (1 / math.factorial(13))
    for order in range(12, 1, -1):
        series = (series + 1 / math.factorial(order)) * r
    exponent = (shifted.cast("bitcast", x.like(INTEGER)) + 1023) * 2**52
    return exponent.cast("bitcast", x.kind), series * r + r


def exp(x: Value) -> Value:
    """eˣ, for |x| up to 700."""
    power, excess = _reduced(x, 700.0)
    return power * excess + power


def log1p(x: Value) -> Value:
    """ln(1 + x) for 0 ≤ x ≤ 1, as 2·artanh(y) with y = x/(2 + x) ≤ ⅓."""
    y = x / (x + 2.0)
    square = y * y
    series = square * (1 / 33)
    for order in range(31, 1, -2):
        series = (series + 1 / order) * square
    return 2.0 * (series * y + y)


def tanh(x: Value) -> Value:
    """The hyperbolic tangent. A tiny x keeps all its digits."""
    power, excess = _reduced(2.0 * x, 40.0)
    grown = power * excess + (power - 1.0)
    return grown / (grown + 2.0)


def sigmoid(x: Value) -> Value:
    """The logistic function."""
    return 1.0 / (exp(-x) + 1.0)
