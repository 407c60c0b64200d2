"""Elementary functions in generated code. They work on vectors, and err by a few roundings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from semdyn.engine.compiler.ir import DOUBLE, SINGLE, Value


class Precision(NamedTuple):
    """A floating-point format, and the constants that approximations need in it."""

    bits: str  # the integer type of the same size
    mantissa: int
    bias: int  # of the exponent
    largest: float  # argument of exp
    ln2: tuple[float, float]  # as a sum, whose first term has exact integer multiples
    degree: int  # of exp's Padé approximant
    log_terms: int


PRECISIONS = {
    DOUBLE: Precision("i64", 52, 1023, 700, (0.6931471803691238, 1.9082149292705877e-10), 6, 16),
    SINGLE: Precision("i32", 23, 127, 86, (0.693359375, -2.1219444005469057e-4), 3, 7),
}


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate Σ cₖxᵏ by Horner's rule."""
    total = x.multiply_add(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total.multiply_add(x, coefficient)
    return total


def _reduced(x: Value, bound: float) -> tuple[Value, Value, Value]:
    """Return 2ⁿ, p and q such that eˣ = 2ⁿ(p + q)/(p − q), with x clipped to ±`bound`.

    p and q are the even and the odd terms of the Padé approximant at x − n·ln 2. A quotient needs
    half the terms of a series, and tanh and the sigmoid have to divide anyway.
    """
    precision, x = PRECISIONS[x.element], x.at_least(-bound).at_most(bound)
    # Adding `rounder` rounds x/ln 2 to n, and leaves the biased exponent of 2ⁿ in the lowest bits.
    rounder, degree = 1.5 * 2**precision.mantissa + precision.bias, precision.degree
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = x - n * precision.ln2[0] - n * precision.ln2[1]
    terms = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    power = (shifted.cast("bitcast", precision.bits) << precision.mantissa).cast(
        "bitcast", x.element
    )
    square = r * r
    return power, _polynomial(square, terms[::2]), r * _polynomial(square, terms[1::2])


def exp(x: Value) -> Value:
    """Return eˣ, for |x| up to 700, or 86 in float32."""
    power, even, odd = _reduced(x, PRECISIONS[x.element].largest)
    return power.multiply_add(2.0 * odd / (even - odd), power)


def log1p(x: Value) -> Value:
    """Return ln(1 + x) for 0 ≤ x ≤ 1, as 2·artanh(y) with y = x/(2 + x) ≤ ⅓."""
    y, terms = x / (x + 2.0), PRECISIONS[x.element].log_terms
    square = y * y
    series = _polynomial(square, [1 / (2 * k + 3) for k in range(terms)])
    return 2.0 * series.multiply_add(square * y, y)


def tanh(x: Value) -> Value:
    """Return tanh x, with all its digits even for a tiny x."""
    power, even, odd = _reduced(2.0 * x, 40.0)
    less, more = power - 1.0, power + 1.0
    return (less * even + more * odd) / (more * even + less * odd)


def sigmoid(x: Value) -> Value:
    power, even, odd = _reduced(x, PRECISIONS[x.element].largest)
    above = (power * (even + odd)).now()
    return above / (above + (even - odd))
