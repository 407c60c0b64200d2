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
    largest: float  # argument of the sigmoid
    ln2: tuple[float, float]  # as a sum, whose first term has exact integer multiples
    degree: int  # of exp's Padé approximant
    log_terms: int  # of the series of artanh y, for |y| ≤ ⅓
    erf_terms: int  # of its Taylor series


PRECISIONS = {
    DOUBLE: Precision(
        "i64", 52, 1023, 700, (0.6931471803691238, 1.9082149292705877e-10), 6, 16, 12
    ),
    SINGLE: Precision("i32", 23, 127, 86, (0.693359375, -2.1219444005469057e-4), 3, 7, 6),
}
# exp(x²)·erfc x for ½ ≤ x ≤ 6, as a polynomial in (25x − 51)/(11x + 33), which runs from −1 to 1.
# It is a least-squares fit at 200 Chebyshev points, weighted by exp(−x²) + 10⁻⁶.
SCALED_ERFC = {
    DOUBLE: (
        0.2511897265028398, -0.22957722398081076, 0.0956889167965575, -0.030773151359817574,
        0.007301880538349799, -0.0011237792257278165, 5.600761054438345e-05, 1.7524196179577822e-05,
        -3.180076641436108e-06, -2.640417636199293e-07, 1.0842104132887497e-07,
        6.767874618739777e-09, -3.799774876757596e-09, -5.559437988906574e-10,
    ),
    SINGLE: (0.251189782, -0.2295745, 0.095707782, -0.0307273811, 0.00733398751, -0.0011569162),
}  # fmt: skip


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate Σ cₖxᵏ by Horner's rule."""
    total = x.multiply_add(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total.multiply_add(x, coefficient)
    return total


def _reduced(x: Value, least: float, most: float) -> tuple[Value, Value, Value]:
    """Return 2ⁿ, p and q such that eˣ = 2ⁿ(p + q)/(p − q), with x clipped to the given bounds.

    p and q are the even and the odd terms of the Padé approximant at x − n·ln 2. A quotient needs
    half the terms of a series, and tanh and the sigmoid have to divide anyway.
    """
    precision, x = PRECISIONS[x.element], x.at_least(least).at_most(most)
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
    """Return eˣ. It is 0 in place of a subnormal number, and ∞ from 0.71 of the largest one on."""
    # At these bounds the exponent field is all zeros and all ones, so that 2ⁿ is 0 and ∞.
    bias = PRECISIONS[x.element].bias
    power, even, odd = _reduced(x, -bias * math.log(2), (bias + 1) * math.log(2))
    return (power * (2.0 * odd / (even - odd) + 1.0)).now()


def _exponent_and_rest(x: Value) -> tuple[Value, Value]:
    """Return n and f such that a positive x is 2ⁿ(1 + f), with 1 + f between √½ and √2."""
    precision = PRECISIONS[x.element]
    unit, one = 1 << precision.mantissa, precision.bias << precision.mantissa
    subnormal = x < 2.0 ** (1 - precision.bias)
    bits = subnormal.select(x * float(unit), x).cast("bitcast", precision.bits)
    # The offset carries into the exponent where the mantissa is above √2.
    offset = round((2 - math.sqrt(2)) * unit)
    bits = bits + offset
    rest = ((bits & (unit - 1)) + (one - offset)).cast("bitcast", x.element) - 1.0
    # Put into the mantissa of the number `unit`, the exponent field is added to that number.
    raised = (bits >> precision.mantissa) | (one + precision.mantissa * unit)
    exponent = raised.cast("bitcast", x.element) - float(unit + precision.bias)
    return subnormal.select(exponent - float(precision.mantissa), exponent), rest


def _logarithm(x: Value, exponent: Value, rest: Value, terms: int) -> Value:
    """Return ln x for x = 2ⁿ(1 + f), as n·ln 2 + 2·artanh(f/(2 + f))."""
    y, (high, low) = rest / (rest + 2.0), PRECISIONS[x.element].ln2
    square = y * y
    series = _polynomial(square, [1 / (2 * k + 3) for k in range(terms)])
    small = exponent.multiply_add(low, 2.0 * series.multiply_add(square * y, y))
    usual = (x < math.inf).select(exponent.multiply_add(high, small), x)
    return (x > 0.0).select(usual, x.equals(0.0).select(x - math.inf, math.nan))


def log(x: Value) -> Value:
    terms = math.ceil(0.6 * PRECISIONS[x.element].log_terms)  # here |y| ≤ 0.172
    return _logarithm(x, *_exponent_and_rest(x), terms)


def log1p(x: Value) -> Value:
    """Return ln(1 + x). From −½ to 1 the series takes x itself, which the sum would round."""
    x = x.now()
    whole, near = x + 1.0, (x >= -0.5) & (x <= 1.0)
    exponent, rest = _exponent_and_rest(whole)
    terms = PRECISIONS[x.element].log_terms
    return _logarithm(whole, near.select(0.0, exponent), near.select(x, rest), terms)


def erf(x: Value) -> Value:
    """Return erf x: by its Taylor series near zero, and else as 1 − erfc x. From 6 on, it is 1."""
    size, terms = abs(x).at_most(6.0), range(PRECISIONS[x.element].erf_terms)
    square = (size * size).now()
    taylor = [(-1) ** k / (math.factorial(k) * (k + 0.5) * math.sqrt(math.pi)) for k in terms]
    near = size * _polynomial(square, taylor)
    argument = (25.0 * size - 51.0) / (11.0 * size + 33.0)
    far = 1.0 - exp(-square) * _polynomial(argument, SCALED_ERFC[x.element])
    return (size < 0.5).select(near, far).intrinsic("copysign", x)


def tanh(x: Value) -> Value:
    """Return tanh x, with all its digits even for a tiny x."""
    power, even, odd = _reduced(2.0 * x, -40.0, 40.0)
    less, more = power - 1.0, power + 1.0
    return (less * even + more * odd) / (more * even + less * odd)


def sigmoid(x: Value) -> Value:
    largest = PRECISIONS[x.element].largest
    power, even, odd = _reduced(x, -largest, largest)
    above = (power * (even + odd)).now()
    return above / (above + (even - odd))
