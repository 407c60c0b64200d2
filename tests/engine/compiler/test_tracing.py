"""The compiler's primitives against NumPy, on shapes that leave every kind of remainder."""

import numpy as np
import pytest
from compiled_ops import compiled
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds
from scipy.special import expit

from semdyn.engine.compiler.ir import DOUBLE, SINGLE
from semdyn.engine.dynamics.ops import EagerOps, correlate

REFERENCE = EagerOps(np, expit)


def assert_as_numpy(function, *arrays, rtol=1e-13, atol=1e-13):
    with np.errstate(all="ignore"):
        expected = function(REFERENCE, *arrays)
    for ours, theirs in zip(compiled(function, *arrays), expected, strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=rtol, atol=atol)


def random(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 1, 2, 3, 4, 5, 8, 12, 13, 17, 24, 37], size=3).tolist()
    return lambda *shape: rng.normal(size=shape), *sizes


@pytest.mark.parametrize("seed", seeds(4, 12))
def test_products_and_what_is_fused_into_them(seed):
    draw, m, k, n = random(seed)

    def products(xp, a, b, at, bt, c):
        shared = a @ b
        return [
            c - 2.0 * shared,
            shared * shared,
            at.mT @ b + correlate(a, bt),
            (at.mT @ bt.mT).mT @ c,
        ]

    assert_as_numpy(
        products, draw(m, k), draw(k, n), draw(k, m), draw(n, k), draw(m, n), atol=1e-12
    )


@pytest.mark.parametrize("seed", seeds(4, 12))
def test_broadcasting_and_reductions(seed):
    draw, m, n, _ = random(seed)

    def reductions(xp, x, column, row, one):
        mixed = xp.where((x > row) & ~(x >= 1.0), -x, 1.0 / (2.0 + abs(column))) * one - row / 3.0
        folds = [fold(mixed, axis) for fold in (xp.sum, xp.max) for axis in (None, -1, -2)]
        return [mixed, xp.sum(x) * (1.0 - x.mT), *folds]

    assert_as_numpy(reductions, draw(m, n), draw(m, 1), draw(1, n), draw(1, 1))


@pytest.mark.parametrize("seed", seeds(3, 6))
def test_resizing_and_unpacking(seed):
    draw, m, n, k = random(seed)

    def reshaped(xp, x, row):
        first, second = xp.unpack(2.0 * row, [(m, n), (n, k)])
        return [
            xp.resized(x + 1.0, k, k),
            xp.resized(xp.evaluated(x.mT), n + 2, 1),
            first @ second,
            xp.joined([first, 2.0 * x], -2),
        ]

    assert_as_numpy(reshaped, draw(m, n), draw(1, n * (m + k) + 3))


def test_elementary_functions_keep_their_digits_from_tiny_to_huge():
    sizes = np.geomspace(1e-300, 699, 2000), np.linspace(0, 30, 2001)
    x = np.concatenate([sign * part for sign in (1, -1) for part in sizes])[None]

    def functions(xp, x):
        return [
            xp.exp(x),
            xp.tanh(x),
            xp.sigmoid(x),
            xp.sqrt(abs(x)),
            xp.log1p(xp.minimum(abs(x), 1.0)),
        ]

    assert_as_numpy(functions, x, rtol=1e-15, atol=0)


def test_elementary_functions_keep_the_digits_of_float32():
    sizes = np.geomspace(1e-30, 85, 1000), np.linspace(0, 30, 1001)
    x = np.concatenate([sign * part for sign in (1, -1) for part in sizes]).astype(np.float32)[None]

    def functions(xp, x):
        return [xp.exp(x), xp.tanh(x), xp.sigmoid(x), xp.log1p(xp.minimum(abs(x), 1.0))]

    expected = functions(REFERENCE, x.astype(float))
    assert_allclose(compiled(functions, x, element=SINGLE), expected, rtol=4 * 2.0**-23)


@pytest.mark.parametrize(("element", "dtype"), [(DOUBLE, np.float64), (SINGLE, np.float32)])
def test_logarithms_and_erf_keep_their_digits_for_any_argument(element, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    sizes = np.geomspace(4 * float(limits.tiny), float(limits.max) / 2, 2000)
    near_one = 1 + np.geomspace(limits.eps, 1, 500) * rng.choice([-1, 1], 500)
    x = np.concatenate([sizes, rng.uniform(0, 7, 4000), near_one, [0, 1, np.inf, np.nan]])
    x = np.concatenate([x, -x]).astype(dtype)[None]

    def functions(xp, x):
        return [xp.log(x), xp.log1p(x), xp.erf(x), xp.floor(x)]

    with np.errstate(all="ignore"):
        expected = functions(REFERENCE, x.astype(float))
    assert_allclose(compiled(functions, x, element=element), expected, rtol=4 * limits.eps)


@pytest.mark.parametrize(("element", "edge"), [(DOUBLE, 708.0), (SINGLE, 87.0)])
def test_exp_underflows_to_zero_and_overflows_to_infinity(element, edge):
    x = np.array([[-np.inf, -1e30, -2 * edge, -edge, edge, edge + 2, edge + 2.5, 1e30, np.inf]])
    expected = [[0, 0, 0, np.exp(-edge), np.exp(edge), *[np.inf] * 4]]
    assert_allclose(compiled(lambda xp, x: [xp.exp(x)], x, element=element)[0], expected, rtol=1e-6)


def test_what_is_detached_survives_a_change_of_its_operands():
    def overwriting(xp, a, b):
        kept = [xp.detached(x, [a]) for x in (a, a.mT, a @ b + 1.0, 2.0 * b)]
        assert kept[-1].stored is None  # it does not read `a`, and so can still be fused
        xp.assign([a.materialize()], [0.0 * a])
        return kept

    a, b = np.random.default_rng(0).normal(size=(2, 3, 3))
    assert_allclose(compiled(overwriting, a, b), [a, a.T, a @ b + 1, 2 * b], rtol=1e-13)


@pytest.mark.parametrize("place", [0, 5, 16, 20])
def test_a_nan_is_never_lost(place):
    x, y = np.linspace(-1, 1, 21)[None], np.full((1, 21), 0.25)
    x[0, place] = np.nan

    def with_nan(xp, x, y):
        pairs = [f(a, b) for f in (xp.maximum, xp.minimum) for a, b in ((x, y), (y, x), (x, 0.0))]
        return [*pairs, xp.max(x), xp.max(x.mT, -2), xp.tanh(x), xp.sigmoid(x), xp.exp(x)]

    assert_as_numpy(with_nan, x, y)


def test_iterating_assigns_all_numbers_at_once():
    def fibonacci(xp, x):
        return xp.iterate(10, lambda a, b: (b, a + b), xp.sum(x), xp.sum(x))

    assert_array_equal(np.ravel(compiled(fibonacci, np.ones((1, 1)))), [89, 144])


def test_what_a_branch_computed_is_computed_again_after_it():
    def branching(xp, x):
        doubled = 2.0 * x
        with xp.code.when(xp.sum(x) < 0.0):
            xp.evaluated(doubled)
        return [doubled + 1.0]

    assert_array_equal(compiled(branching, np.ones((2, 3)))[0], np.full((2, 3), 3.0))
