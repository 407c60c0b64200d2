"""Activation functions in written code, on whole vectors and to within a few roundings."""

import math
from collections.abc import Callable

from semdyn.engine.compiled.code import INTEGER, Value

# Added to a small number, it leaves that number's nearest integer in the lowest bits.
ROUNDER = 1.5 * 2**52
# ln 2 in two parts. The first is so short that its whole multiples are exact.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")


def _expm1(x: Value) -> Value:
    """eˣ − 1 for |x| ≤ 700, as 2ⁿ(eʳ − 1) + 2ⁿ − 1. A tiny x keeps all its digits."""
    code, bits = x.code, x.like(INTEGER)
    shifted = x * (1 / math.log(2)) + ROUNDER
    n = shifted - ROUNDER
    r = x - n * LN2_HIGH - n * LN2_LOW
    series = r * (1 / math.factorial(13))
    for order in range(12, 1, -1):
        series = (series + 1 / math.factorial(order)) * r
    exponent = (code.emit(bits, f"bitcast {shifted} to {bits}") + 1023) * 2**52
    power = code.emit(x.kind, f"bitcast {exponent} to {x.kind}")
    return power * (series * r + r) + (power - 1.0)


def _tanh(x: Value) -> Value:
    grown = _expm1(2.0 * x.at_least(-20.0).at_most(20.0))
    return grown / (grown + 2.0)


def _sigmoid(x: Value) -> Value:
    return 1.0 / (_expm1(0.0 - x.at_least(-700.0).at_most(700.0)) + 2.0)


# Each activation, and its slope as a function of its own output.
ACTIVATIONS: dict[str, tuple[Callable[[Value], Value], Callable[[Value], Value]]] = {
    "tanh": (_tanh, lambda out: 1.0 - out * out),
    "sigmoid": (_sigmoid, lambda out: out * (1.0 - out)),
    "relu": (lambda x: x.at_least(0.0), lambda out: (out > 0.0).pick(1.0, 0.0)),
}
