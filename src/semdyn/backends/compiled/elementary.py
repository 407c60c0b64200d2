"""Elementary functions in written code, on whole vectors and to within a few roundings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from semdyn.backends.compiled.value import DOUBLE, SINGLE, Value


class Precision(NamedTuple):
    """A format of floating point, and what the series need to fill its digits."""

    bits: str  # the integer of the same size
    mantissa: int
    bias: int  # of the exponent
    largest: float  # argument of exp
    ln2: tuple[float, float]  # in two parts: the first so short that its whole multiples are exact
    exp_terms: int
    log_terms: int


PRECISIONS = {
    DOUBLE: Precision("i64", 52, 1023, 700, (0.6931471803691238, 1.9082149292705877e-10), 13, 16),
    SINGLE: Precision("i32", 23, 127, 86, (0.693359375, -2.1219444005469057e-4), 7, 7),
}


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Σ cₖxᵏ. Its even and odd terms go separately, so that neither waits for the other."""
    square = (x * x).now()

    def horner(terms: Sequence[float]) -> Value:
        total = square.multiply_add(terms[-1], terms[-2])
        for term in reversed(terms[:-2]):
            total = total.multiply_add(square, term)
        return total

    return horner(coefficients[1::2]).multiply_add(x, horner(coefficients[::2]))


def _reduced(x: Value, bound: float) -> tuple[Value, Value]:
    """2ⁿ and eʳ − 1 for a small r, with eˣ = 2ⁿeʳ. Beyond ±`bound`, x counts as that."""
    precision, x = PRECISIONS[x.element], x.at_least(-bound).at_most(bound)
    # Added to a small number, this leaves that number's nearest integer in the lowest bits.
    rounder = 1.5 * 2**precision.mantissa
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = x - n * precision.ln2[0] - n * precision.ln2[1]
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, precision.exp_terms + 1)])
    exponent = (shifted.cast("bitcast", precision.bits) + precision.bias) << precision.mantissa
    return exponent.cast("bitcast", x.element), series.multiply_add(r * r, r)


def exp(x: Value) -> Value:
    """eˣ, for |x| up to 700, or 86 in float32."""
    power, excess = _reduced(x, PRECISIONS[x.element].largest)
    return power * excess + power


def log1p(x: Value) -> Value:
    """ln(1 + x) for 0 ≤ x ≤ 1, as 2·artanh(y) with y = x/(2 + x) ≤ ⅓."""
    y, terms = x / (x + 2.0), PRECISIONS[x.element].log_terms
    square = y * y
    series = _polynomial(square, [1 / (2 * k + 3) for k in range(terms)])
    return 2.0 * series.multiply_add(square * y, y)


def tanh(x: Value) -> Value:
    """The hyperbolic tangent. A tiny x keeps all its digits."""
    power, excess = _reduced(2.0 * x, 40.0)
    grown = power * excess + (power - 1.0)
    return grown / (grown + 2.0)


def sigmoid(x: Value) -> Value:
    """The logistic function."""
    return 1.0 / (exp(-x) + 1.0)
