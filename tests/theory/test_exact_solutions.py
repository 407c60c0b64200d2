"""The solutions beyond the paper, against SciPy's integrator on the weights and worked values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from semdyn import theory
from semdyn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

FOUR_ITEMS = np.array(
    [[1, 1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 1, 0, 0], [1, 0, 1, 0, 0, 1, 0], [1, 0, 1, 0, 0, 0, 1]]
)


def integrate(times, table, w1, w2, decay=0.0):
    def layers(y):
        first, second = np.split(y, [w1.size], axis=-1)
        return first.reshape(y.shape[:-1] + w1.shape), second.reshape(y.shape[:-1] + w2.shape)

    def rate(_, y):
        first, second = layers(y)
        error = table.T - second @ first
        return np.append(second.T @ error, error @ first.T) - decay * y

    y = np.append(w1, w2)
    return layers(solve_ivp(rate, (0, times[-1]), y, "DOP853", times, rtol=1e-12, atol=1e-15).y.T)


def balanced_start(rng, items, units, features, size, imbalance):
    def frame(rows):
        return np.linalg.qr(rng.normal(size=(rows, rows)))[0] @ np.eye(rows, units)

    strengths = size * rng.random(units) * (np.arange(units) < min(items, features))
    first, second = (
        np.sqrt(np.hypot(strengths, imbalance / 2) + x * imbalance / 2) for x in (1, -1)
    )
    hidden = frame(units)
    return hidden * first @ frame(items).T, frame(features) * second @ hidden.T


def assert_same_network(found, expected):
    """Equal up to a rotation of the hidden layer."""
    ours, theirs = (np.concatenate([w1.mT, w2], axis=-2) for w1, w2 in (found, expected))
    assert_allclose(ours @ ours.mT, theirs @ theirs.mT, rtol=0, atol=1e-8)


def test_a_worked_example():
    start = [[1.25, 0], [0, 1]], [[0, 0], [0.45, 0], [-0.6, 0]]
    w1, w2 = theory.balanced_weights(1, [[2, 0, 1], [1, 1, -1]], *start)
    expected = [
        [1.8568522681, 0.9913392363],
        [0.1384112832, 0.8443894832],
        [0.7396237525, -0.7721367967],
    ]
    assert_allclose(w2 @ w1, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_rank_width_and_size(seed):
    rng = np.random.default_rng(seed)
    items, features, rank = rng.integers(1, 6, 3)
    imbalance = rng.choice([0, 0, 0.01, 2, -0.5])
    units = rng.integers(1, 1 + (items if imbalance > 0 else features if imbalance else 16))
    table = rng.normal(size=(items, rank)) @ rng.normal(size=(rank, features)) / 2
    table = np.linalg.qr(table)[0] @ np.eye(min(table.shape), features) if seed % 4 == 3 else table
    start = balanced_start(rng, items, units, features, rng.choice([1e-4, 1, 30]), imbalance)
    decay, times = 0 if imbalance else rng.choice([0, 0.3]), np.linspace(0, 8, 9)
    found = theory.balanced_weights(times, table, *start, decay=decay)
    assert_same_network(found, integrate(times, table, *start, decay))


def test_a_tiny_start_keeps_the_weak_modes_digits():
    s, times = np.array([3, 1, 0.5]), np.linspace(0, 260, 53)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0] * 1e-50
    w1, w2 = theory.balanced_weights(times, np.diag(s), turn, turn.T)
    expected = s / (1 + (s / 1e-100 - 1) * np.exp(-2 * s * times[:, None]))
    assert_allclose(np.diagonal(w2 @ w1, axis1=1, axis2=2), expected, rtol=1e-10)


def test_a_sequence_of_tables():
    rng = np.random.default_rng(0)
    tables, start = rng.normal(size=(3, 3, 4)), balanced_start(rng, 3, 3, 4, 0.01, 0.2)
    found = theory.balanced_sequence([[1, 2], [2.5, 3], [4, 7]], tables, [2, 3], *start)
    for index, times in enumerate(([1, 2], [0.5, 1], [1, 4])):
        expected = integrate(times, tables[index], *start)
        assert_same_network([part[index] for part in found], expected)
        start = [part[-1] for part in expected]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w1": np.diag([1, 2])}, "no multiple of I"),
        ({"w1": 2 * np.eye(2), "decay": 0.1}, "δ = 3"),
        ({"table": np.eye(3, 2)}, "do not fit"),
        ({"time": -1}, "negative"),
    ],
)
def test_what_has_no_solution_is_refused(changes, message):
    arguments = {"time": 1, "table": np.eye(2), "w1": np.eye(2), "w2": np.eye(2)}
    with pytest.raises(InputError, match=message):
        theory.balanced_weights(**arguments | changes)


@pytest.mark.parametrize(
    ("s", "start", "imbalance", "gain"),
    [(1, 1e-3, 2, 1), (2, 1e-30, -1e-12, 1), (2, 1e-100, 50, 0.3), (1, 9, 0.1, 2), (0, 1, 1, 1)],
)
def test_a_mode_with_imbalance_solves_its_equation(s, start, imbalance, gain):
    def rate(_, a):
        return np.hypot(imbalance, 2 * a) * (s - gain * a)

    times, keys = np.linspace(0, 10, 21), {"gain": gain, "imbalance": imbalance}
    path = solve_ivp(rate, (0, 10), [start], "DOP853", times, rtol=1e-13, atol=1e-30).y[0]
    assert_allclose(
        theory.strength(2, times, s, start, **keys), path, rtol=1e-9, atol=1e-15 * start
    )
    if start < s:
        found = theory.transition(2, s, start, **keys)
        levels = theory.strength(2, [found.t_tot - found.t_trans, *found[:3:2]], s, start, **keys)
        assert_allclose(levels * gain / s, [0.01, 0.5, 0.99])


def test_imbalance_has_a_solution_only_at_depth_2_without_decay():
    assert theory.imbalanced_strength(1, 1, 1e-3, 2) == pytest.approx(0.9067143559, abs=1e-10)
    for depth, decay in (3, 0), (2, 0.1):
        for form, arguments in (theory.strength, (1, 1, 0.1)), (theory.time_between, (1, 0.1, 0.5)):
            found = form(depth, *arguments, decay=decay, imbalance=[0, 1])
            assert np.isnan(found).tolist() == [False, True]


def test_the_expected_teacher_loss_falls_and_rises():
    loss = theory.expected_teacher_loss([2.5, 15], 3, (100, 50), 1e-5)
    assert_allclose(loss / 4.5, [0.177, 5.53], rtol=3e-3)


@pytest.mark.parametrize(("shape", "noise"), [((300, 150), 1), ((100, 300), 0.5)])
def test_one_large_table_comes_near_the_expected_teacher_loss(shape, noise):
    rng, signal, times = np.random.default_rng(0), np.array([4, 2.5, 0.2]), np.linspace(0, 20, 21)
    items, features = (np.linalg.qr(rng.normal(size=(size, 3)))[0] for size in shape)
    teacher = items * signal @ features.T
    v, s, ut = np.linalg.svd(teacher + noise * rng.normal(size=shape) / shape[0] ** 0.5, False)
    strengths = theory.deep_strength(times[:, None], s, 1e-5)
    loss = theory.teacher_loss(v, strengths, ut.T, teacher)
    assert loss[3] == pytest.approx(np.sum((v * strengths[3] @ ut - teacher) ** 2) / 2)
    expected = theory.expected_teacher_loss(times, signal, shape, 1e-5, noise=noise)
    assert_allclose(loss, expected, rtol=0, atol=0.04 * loss.max())


def test_a_shallow_network_learns_each_item_at_its_frequency():
    p, start = np.array([1, 0.5, 0.1, 0]), np.full((4, 7), 0.2)
    found = theory.shallow_predictions([0, 2], FOUR_ITEMS, start, frequencies=p)
    assert_allclose(found[1] - FOUR_ITEMS, (start - FOUR_ITEMS) * np.exp(-2 * p)[:, None])


@pytest.mark.parametrize(("rank", "loss"), [(1, 1.038829), (2, 0.462268), (3, 0.141936)])
def test_the_best_predictions_under_zipfs_law(rank, loss):
    p = 1 / np.arange(1, 5)
    best = theory.best_predictions(FOUR_ITEMS, rank, frequencies=p)
    assert np.linalg.matrix_rank(best) == rank
    assert p @ np.sum((best - FOUR_ITEMS) ** 2, axis=1) / 2 == pytest.approx(loss, abs=1e-6)
