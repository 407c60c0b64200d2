"""The forms for other architectures, against checked values and the flow of their own weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp
from scipy.linalg import hadamard
from scipy.optimize import minimize_scalar
from scipy.special import expi, softmax

from semdyn import theory

pytestmark = pytest.mark.filterwarnings("error")

SIX_PLACES = {"rtol": 0, "atol": 6e-7}
COUNTS = np.array([[9, 4, 1, 1], [4, 1, 3, 1], [1, 3, 9, 2], [1, 1, 2, 9]])
VARIANCES = np.array([1, 0.5])


def flow(velocity, start, time):
    """The weights after some time, by SciPy."""
    solution = solve_ivp(
        lambda _, y: np.ravel(velocity(y.reshape(np.shape(start)))),
        (0, time),
        np.ravel(start),
        "DOP853",
        rtol=1e-12,
        atol=1e-15,
    )
    return solution.y[:, -1].reshape(np.shape(start))


def descent_of(loss):
    """Minus the gradient of an analytic function, exactly, by complex steps."""

    def velocity(weights):
        steps = 1e-30j * np.eye(weights.size).reshape(-1, *weights.shape)
        return [-1e30 * loss(weights + step).imag for step in steps]

    return velocity


def tied_product(time, table, start):
    eigenvalues, vectors = np.linalg.eigh(table)
    weights = vectors @ theory.tied_weights(time, eigenvalues, vectors.T @ start)
    return weights @ weights.mT


def test_the_checked_values_of_a_tied_embedding():
    """They are for the loss ¼‖M − K‖², so their times are twice ours and their losses half."""
    p = COUNTS / COUNTS.sum()
    q = np.outer(p.sum(axis=0), p.sum(axis=0))
    table = 2 * (p - q) / (p + q)
    eigenvalues = np.linalg.eigvalsh(table)[::-1]
    assert_allclose(eigenvalues, [2.348384, 1.578597, -0.751030, -1.270669], **SIX_PLACES)
    early, late = np.sum(theory.tied_weights([1, 1e9], eigenvalues, 0.1 * np.eye(4)) ** 2, axis=2)
    assert_allclose(early, [2.303536, 1.229506, 0.000490, 0.000062], **SIX_PLACES)
    assert_allclose(np.sum((eigenvalues - late) ** 2) / 4, 0.544661, **SIX_PLACES)
    product = tied_product(1, table, 0.1 * np.array([[1, 0], [0, 1], [1, 1], [-1, 2]]))
    assert_allclose(product[0, 0], 1.177866, **SIX_PLACES)
    assert_allclose(np.sum((table - product) ** 2) / 4, 0.620440, **SIX_PLACES)


@pytest.mark.parametrize("seed", range(10))
def test_a_tied_embedding_from_any_start(seed):
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    table = basis * rng.choice([-3, -1, 0, 0.5, 2, 4], 5) @ basis.T
    start = rng.normal(size=(5, rng.integers(1, 8))) * rng.choice([1e-3, 1, 3])
    start[:, -1] = start[:, 0]
    weights = flow(lambda w: 2 * (table - w @ w.T) @ w, start, 1.5)
    found = tied_product([0, 1.5], table, start)
    assert_allclose(found, [start @ start.T, weights @ weights.T], rtol=0, atol=1e-9)


def test_a_tied_embedding_keeps_its_digits_for_wide_spectra_tiny_starts_and_late_times():
    eigenvalues, time = (
        np.array([419, 300, 1, 1e-3, 0, -2711]),
        np.append(0, np.logspace(-4, 9, 27)),
    )
    strengths = np.sum(theory.tied_weights(time, eigenvalues, 1e-50 * np.eye(6)) ** 2, axis=2)
    expected = theory.deep_strength(2 * time[:, None], eigenvalues, 1e-100)
    assert_allclose(strengths, expected, rtol=1e-11, atol=1e-290)
    start = 1e-50 * np.random.default_rng(0).normal(size=(6, 3))
    weights = theory.tied_weights(1e9, eigenvalues, start)
    assert_allclose(weights @ weights.T, np.diag([419, 300, 1, 0, 0, 0]), atol=1e-10)
    start[0] = 0  # a mode that starts at exactly 0 stays there
    weights = theory.tied_weights(1e9, eigenvalues, start)
    assert_allclose(weights @ weights.T, np.diag([0, 300, 1, 1e-3, 0, 0]), atol=1e-10)


def population_loss(matrix, covariance, n_pairs=8):
    gamma = covariance @ (
        covariance * (1 + 1 / n_pairs) + np.trace(covariance) / n_pairs * np.eye(2)
    )
    terms = (
        covariance - 2 * covariance @ matrix @ covariance + matrix.T @ gamma @ matrix @ covariance
    )
    return np.trace(terms) / 2


def test_the_loss_optimum_and_plateaus_of_attention():
    matrices = np.array([[[0.5, 0.2], [-0.3, 1]], [[1, -2], [3, 0.1]]])
    expected = [0.2878125, population_loss(matrices[1], np.diag(VARIANCES))]
    assert_allclose(theory.attention_loss(matrices, VARIANCES, 8), expected, rtol=1e-14)
    s, gain = theory.attention_modes(VARIANCES, 8)
    assert_allclose(s / gain, [0.761905, 1.333333], **SIX_PLACES)
    plateaus = theory.attention_plateaus(VARIANCES[::-1], 8)
    assert_allclose(plateaus, [0.750, 0.369, 0.202], atol=5e-4)
    learned = [np.diag(s / gain * (np.arange(2) < n)) for n in range(3)]
    assert_allclose(plateaus, [population_loss(a, np.diag(VARIANCES)) for a in learned])


def test_separate_heads_learn_as_three_layers_and_merged_ones_as_two():
    s, gain = theory.attention_modes(VARIANCES, 8)
    half_times = theory.time_between(3, s, 1e-3, s / gain / 2, gain=gain)
    assert_allclose(half_times, [9.062512, 36.894979], **SIX_PLACES)
    descent = descent_of(lambda w: population_loss(np.diag(w.prod(axis=0)), np.diag(VARIANCES)))
    heads = flow(descent, np.full((3, 2), 0.1), half_times[0])
    assert_allclose(heads.prod(axis=0), theory.strength(3, half_times[0], s, 1e-3, gain=gain))
    gain = theory.attention_modes([1, 1], 8)[1][0]
    assert_allclose(theory.deep_strength(3, 2**0.5, 1e-4, gain=gain), 0.329281, **SIX_PLACES)


def test_a_sigmoid_for_each_mode_of_vector_targets_is_exact_only_for_long_contexts():
    def loss(weights):
        p, q, squares = *weights, VARIANCES**2
        own = -2 * p * q * squares + (p * q) ** 2 * VARIANCES**3 * (1 + 1 / n_pairs)
        return np.sum(own + p**2 * VARIANCES * (squares @ q**2) / n_pairs) / 2

    for n_pairs, true, sigmoid in [
        (8, [0.791084, 0.283748], [0.7619, 0.3894]),
        (np.inf, [0.999989, 0.430588], [0.999989, 0.430588]),
    ]:
        s, gain = theory.attention_modes(VARIANCES, n_pairs)
        assert_allclose(theory.deep_strength(8, s, 0.01, gain=gain), sigmoid, atol=5e-5)
        weights = flow(descent_of(loss), np.full((2, 2), 0.1), 8)
        assert_allclose(weights.prod(axis=0), true, **SIX_PLACES)


def test_a_shared_pathway_races_two_private_ones():
    gates, targets = np.array([[1, 1, 0], [1, 0, 1]]), np.array([3, 1])
    # The checked values are for the mean over the two contexts, which takes twice our time.
    strengths = theory.pathway_strengths([1e5, 0.5], targets @ gates, gates.T @ gates, 0.01)
    expected = [[0.995037, 2.004963, 0.004963], [0.403213, 0.169006, 0.023858]]
    assert_allclose(strengths, expected, **SIX_PLACES)
    assert_allclose(strengths[:, 0] / strengths[:, 1:].prod(axis=1), 100)
    descent = descent_of(lambda w: np.sum((targets - gates @ w.prod(axis=0)) ** 2) / 2)
    assert_allclose(strengths[1], flow(descent, np.full((2, 3), 0.1), 0.5).prod(axis=0), rtol=1e-9)


def test_pathways_that_are_never_on_together_learn_alone_from_any_small_start():
    time, s, start = np.linspace(0, 400, 81), np.array([3, 1, 2]), np.array([1e-200, 1e-8, 0])
    expected = theory.deep_strength(time[:, None], s, start, gain=2)
    assert_allclose(theory.pathway_strengths(time, s, 2 * np.eye(3), start), expected, rtol=1e-8)


def test_routing_through_a_shared_layer():
    def loss(weights):
        encoders, decoders, shared = weights[:4], weights[4:8], weights[8]
        routes = (encoders * shared * np.roll(decoders, -step, axis=0) for step in range(2))
        return sum(np.sum(([2, 1] - route) ** 2) for route in routes) / 2

    strengths = theory.routing_strengths(20 / 4**2, [2, 1], 0.2**3, n_domains=4, n_routes=2)
    assert_allclose(strengths, [1.999999, 0.526264], **SIX_PLACES)
    weights = flow(descent_of(loss), np.full((9, 2), 0.2), 20 / 4**2)
    assert_allclose(strengths, weights[0] * weights[6] * weights[8], rtol=1e-9)


def test_softmax_on_the_identity():
    assert_allclose(theory.softmax_strength(3, 4, 0.01), 1.830443, **SIX_PLACES)
    assert_allclose(theory.softmax_strength(1e4, 4, 0.01, decay=0.1), np.log(37))
    time = np.array([0, 1, 100, 130, 1e8])
    for start in 1e-100, 0.5:
        strength = theory.softmax_strength(time, 7, start)
        clock = (expi(strength) + 6 * np.log(strength)) / 14
        assert_allclose(clock - clock[0], time, rtol=1e-8)


@pytest.mark.parametrize("decay", [0, 0.2])
def test_softmax_from_a_hadamard_start(decay):
    start, modes = np.array([0.1, 0.01, 0.001]), hadamard(4)[:, 1:] / 2

    def velocity(layers):
        first, second = layers[0].T, layers[1]
        delta = np.eye(4) - softmax(second @ first, axis=0)
        return np.array([delta.T @ second, delta @ first.T]) - decay * layers

    first, second = flow(velocity, np.array([modes * start**0.5] * 2), 3)
    strengths = theory.hadamard_strengths(3, start, decay=decay)
    assert_allclose(second @ first.T, modes * strengths @ modes.T, atol=1e-9)
    if not decay:
        assert_allclose(strengths, [4.418569, 1.976836, 0.242737], **SIX_PLACES)


@pytest.mark.parametrize(
    ("alpha", "at_two", "best_time", "best", "final"),
    [
        (0.5, 0.829514, 2.707, 0.826066, 0.9),
        (1, 0.577717, 3.067, 0.567516, np.inf),
        (2, 0.355502, 2.394, 0.354071, 0.4),
    ],
)
def test_the_checked_values_of_double_descent(alpha, at_two, best_time, best, final):
    def error(time):
        return theory.regression_test_error(time, alpha, 0.2**0.5)

    assert_allclose(error([0, 2, np.inf]), [1.2, at_two, final], **SIX_PLACES)
    found = minimize_scalar(error, bounds=(1, 5), options={"xatol": 1e-7})
    assert_allclose(found.x, best_time, atol=5e-4)
    assert_allclose(found.fun, best, **SIX_PLACES)


def test_the_peak_of_double_descent_is_resolved():
    alpha = np.array([1e-3, 0.9999, 1.0001, 1e3])
    final = np.where(alpha < 1, 1 - alpha + 1 / (1 - alpha), alpha / (alpha - 1))
    assert_allclose(theory.regression_test_error(np.inf, alpha, 1), final, rtol=1e-10)

    def integrand(root):  # of the eigenvalue, at α = 1 and t = 10⁴
        left = np.exp(-1e4 * root**2)
        return (left**2 + (1 - left) ** 2 / root**2) * np.sqrt(4 - root**2) / np.pi

    expected = 1 + quad(integrand, 0, 2, points=[0.01, 0.1], limit=200)[0]
    assert_allclose(theory.regression_test_error(1e4, 1, 1), expected, rtol=1e-8)


def test_single_modes_give_a_frozen_recurrence_and_the_power_laws():
    lags = 0.8 ** np.arange(3)[::-1]
    strength = theory.deep_strength(2, lags @ [0.25, 0.5, 1], 0.01, gain=lags @ lags)
    assert_allclose(strength, 0.663892, **SIX_PLACES)
    s = 1 / np.arange(1, 1001)
    losses = np.sum((s - theory.deep_strength([[100], [1000]], s, 1e-8)) ** 2, axis=1) / 2
    assert_allclose(losses, [0.036528, 0.002581], **SIX_PLACES)
