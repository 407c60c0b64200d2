"""Strengths and times against SciPy's integrators and against published values."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp

from semdyn import theory

pytestmark = pytest.mark.filterwarnings("error")


def integrate(depth, times, s, start, gain=1.0, decay=0.0):
    """Integrate the mode's equation; in ln a beyond depth 1, so that tiny starts keep digits."""

    def rate(_, y):
        if depth == 1:
            return s - (gain + decay) * y
        a = np.exp(y)
        return depth * (a ** (1 - 2 / depth) * (s - gain * a) - decay)

    first = start if depth == 1 else np.log(start)
    path = solve_ivp(rate, (0, times[-1]), [first], "DOP853", times, rtol=1e-13, atol=1e-13).y[0]
    return path if depth == 1 else np.exp(path)


@pytest.mark.parametrize(
    ("depth", "s", "start", "gain", "decay", "end"),
    [
        (1, 2.0, 1e-3, 1.0, 0.0, 5),
        (1, 2.0, -3.0, 0.5, 0.3, 9),
        (1, 2.0, 7.0, 2.0, 0.0, 3),
        (1, 2.0, 1.0, 0.0, 0.0, 3),
        (2, 2.0, 1e-6, 1.0, 0.0, 8),
        (2, 1.0, 1e-300, 1.0, 0.0, 360),
        (2, 2.0, 1e-3, 0.4, 0.5, 8),
        (2, 2.0, 50.0, 1.5, 0.0, 2),
        (2, 0.5, 0.2, 1.0, 0.5, 30),
        (2, 0.5, 0.2, 2.0, 1.5, 30),
        (2, 0.0, 0.2, 1.0, 0.0, 30),
        (3, 2.0, 1e-3, 1.0, 0.0, 8),
        (3, 2.0, 1.5, 0.7, 0.0, 2),
        (3, 2.0, 90.0, 0.7, 0.0, 1),
        (3, 0.0, 0.5, 2.0, 0.0, 9),
        (3, 1e-17, 0.5, 2.0, 0.0, 9),
        (4, 1.0, 1e-4, 1.3, 0.0, 60),
        (7, 3.0, 0.01, 1.0, 0.0, 3),
        (7, 0.5, 2.0, 1.0, 0.0, 3),
    ],
)
def test_strength_solves_its_equation(depth, s, start, gain, decay, end):
    times = np.linspace(0, end, 201)
    found = theory.strength(depth, times, s, start, gain=gain, decay=decay)
    assert_allclose(found, integrate(depth, times, s, start, gain, decay), rtol=1e-9)


@pytest.mark.parametrize("depth", [1, 2, 3, 6])
def test_strength_at_the_extremes(depth):
    starts = np.array([1e-300, 1e-8, 1.0, 2.0, 1e8])
    assert_allclose(theory.strength(depth, 0, 2.0, starts), starts, rtol=1e-12)
    assert_allclose(theory.strength(depth, [[1e300], [np.inf]], 2.0, starts), 2.0, rtol=1e-14)
    assert np.isnan(
        theory.strength(depth, [np.nan, 1, 1], [1, np.nan, 1], [0.1, 0.1, np.nan])
    ).all()


@pytest.mark.parametrize("start", [1e-8, 1e8])
def test_strength_keeps_its_digits_however_much_has_faded(start):
    times = np.geomspace(1e-15, 30, 200)
    with localcontext(prec=50):
        fading, a = [(-2 * Decimal(time)).exp() for time in times], Decimal(start)
        exact = [float(a / (left + a * (1 - left))) for left in fading]
    assert_allclose(theory.strength(2, times, 1.0, start), exact, rtol=1e-15)


@pytest.mark.parametrize("depth", [2, 3])
def test_a_deep_mode_never_leaves_zero(depth):
    assert (theory.strength(depth, [0, 1, 1e9, np.inf], 2.0, 0.0) == 0).all()
    assert np.isnan(theory.strength(depth, 1.0, 2.0, -0.1))
    assert np.isnan(theory.time_between(depth, 2.0, [0.0, -0.1], 1.0)).all()


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_broadcasting_equals_one_call_per_entry(depth):
    time, s = np.array([0.1, 2.0, 9.0])[:, None, None], np.array([0.0, 1.0, 3.0])[:, None]
    start, gain = np.array([1e-4, 0.5, 4.0]), np.array([1.0, 0.5, 2.0])
    each = np.vectorize(lambda t, s, a, g: theory.strength(depth, t, s, a, gain=g))
    assert_allclose(theory.strength(depth, time, s, start, gain=gain), each(time, s, start, gain))


@pytest.mark.parametrize(
    ("depth", "decay"), [(1, 0.0), (1, 0.2), (2, 0.0), (2, 0.2), (3, 0.0), (4, 0.0), (9, 0.0)]
)
@pytest.mark.parametrize(("x", "y"), [(1e-60, 1e-30), (1e-9, 0.4), (0.3, 0.31), (0.6, 1.29)])
def test_time_between_is_the_integral_of_one_over_speed(depth, decay, x, y):
    s, gain = 2.0, 1.3

    def slowness(log):
        a = np.exp(log)
        return a / (depth * a ** (2 - 2 / depth) * (s - gain * a) - depth * decay * a)

    expected = quad(slowness, np.log(x), np.log(y), epsabs=0, epsrel=1e-12)[0]
    found = theory.time_between(depth, s, x, y, gain=gain, decay=decay)
    assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_time_between_without_a_rise(depth):
    assert (theory.time_between(depth, 1.0, [0.5, 0.7, 3.0], [0.5, 0.2, 2.0]) == 0).all()
    never = theory.time_between(depth, [1, 1, 0, np.nan, 1], 0.1, [1.0, 2.0, 0.5, 0.5, np.nan])
    assert np.isnan(never).all()


def test_decay_beyond_depth_two_has_no_closed_form():
    assert np.isnan(theory.strength(3, 1.0, 1.0, 0.1, decay=[0, 0.1])).tolist() == [False, True]
    assert np.isnan(theory.time_between(3, 1, 0.1, 0.2, decay=[0, 0.1])).tolist() == [False, True]


@pytest.mark.parametrize("depth", [1, 2, 3, 5])
@pytest.mark.parametrize("decay", [0.0, 0.3, 1.2, 2.5])
def test_fixed_point_is_where_a_large_start_settles(depth, decay):
    settled = integrate(depth, [60.0], 2.0, 9.0, 0.8, decay)[0]
    assert_allclose(theory.fixed_point(depth, 2.0, gain=0.8, decay=decay), settled, atol=1e-10)


@pytest.mark.parametrize(
    ("depth", "ratios"),
    [(2, [0.665701, 0.399301, 0.221791, 0.060478]), (1, [0.997839, 0.997818, 0.997818, 0.997818])],
)
def test_transition_ratios(depth, ratios):
    found = theory.transition(depth, 1.0, [1e-4, 1e-8, 1e-16, 1e-64]).transition_ratio
    assert_allclose(found, ratios, atol=5e-7)


def test_transition_times_are_crossings_of_the_undecayed_goal():
    assert np.isnan(theory.transition(2, 2.0, 1e-5, 0.05, gain=0.5, decay=0.5).t_tot)
    times = theory.transition(2, 2.0, 1e-5, 0.05, gain=0.5, decay=0.05)
    crossings = [times.t_tot - times.t_trans, times.t_half, times.t_tot]
    assert_allclose(integrate(2, crossings, 2.0, 1e-5, 0.5, 0.05), [0.2, 2, 3.8], rtol=1e-9)


def test_transition_of_unusual_modes():
    assert theory.transition(2, 1.0, 0.1).transition_ratio == 1
    assert np.isnan(theory.transition(2, [0.0, 1.0], [0.1, 0.0])).all()
    late, early = theory.transition(3, 1.0, [1e-90, 1e-3]).t_trans
    assert late == early


def test_loss_is_that_of_the_table():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4, 6))
    v, s, ut = np.linalg.svd(table, full_matrices=False)
    a = rng.uniform(size=4)
    assert_allclose(theory.loss(s, a), np.sum((table - (v * a) @ ut) ** 2) / 2)


@pytest.mark.parametrize(("sigma", "bound"), [(1e-2, 6e-3), (1e-4, 2e-4), (1e-6, 9e-6)])
def test_effective_starts_predict_networks_trained_from_random_weights(sigma, bound):
    s, hidden = np.sqrt([7.0, 3.0, 1.0, 1.0]), 16
    weights = np.random.default_rng(0).normal(scale=sigma, size=(2, 64, hidden, 4))

    def flow(_, y):
        reading, writing = y.reshape(weights.shape)
        error = np.diag(s) - writing.mT @ reading
        return np.ravel([writing @ error, reading @ error.mT])

    times = np.linspace(0, 11, 150)
    path = solve_ivp(flow, (0, 11), weights.ravel(), "DOP853", times, rtol=1e-9, atol=1e-16).y
    trained = np.prod(path.T.reshape(-1, *weights.shape), axis=1).sum(axis=-2)

    def median_gap(start):
        expected = theory.deep_strength(times[:, None, None], s, start)
        return np.median(np.abs(trained - expected).max(axis=0), axis=0) / s

    own, mean = median_gap(theory.effective_start(*weights)), median_gap(hidden * sigma**2 / 2)
    assert own[0] < bound
    assert 0.025 < mean[0] < 0.1
    assert own[1] < mean[1] / 3


def test_modes_beyond_the_hidden_layer_start_at_zero():
    reading = np.array([[3.0, 1.0, 5.0], [0.0, 2.0, 7.0]])
    assert_allclose(theory.effective_start(reading, reading), [9, 4, 0])
