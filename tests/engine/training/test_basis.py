"""A change of basis loses nothing, whatever the table, the start and the phase."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain import drawn, problem_of
from plain_phases import BASE, assert_equals_autograd

from semdyn.data import Table
from semdyn.engine.training.own_start import OwnStart
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import continue_run, start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task


def from_seed(seed, size=10, rank=3):
    """A table whose modes are the first random columns that a seed gives."""
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0][:, :rank]
    return basis * np.arange(rank, 0, -1) @ basis.T


def from_start(items, features, hidden, digits=16):
    """A table whose modes lie along the Gaussian weights of seed 0."""
    rng = np.random.default_rng(1)  # the same stream as [1, 0]
    first, second = rng.normal(size=(hidden, items)), rng.normal(size=(features, hidden))
    return np.round(second[:, :2] @ first[:2] / np.sqrt(items * features), digits).T


def degenerate(rng):
    items, features = rng.choice([2, 5, 10, 40], 2)
    kinds = [
        lambda: from_seed(rng.integers(3), max(items, 4)),
        lambda: from_seed(0, 10, 1) + from_seed(1, 10, 1),
        lambda: from_start(items, features, 3, rng.choice([6, 16])),
        lambda: np.eye(items, features),
        lambda: np.ones((items, features)),
        lambda: np.zeros((items, features)),
        lambda: np.eye(items, features) * np.geomspace(1, 1e-14, features),
        lambda: np.random.default_rng(0).normal(size=(items, features)),
    ]
    return kinds[rng.integers(len(kinds))]()


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=1e-10)


@pytest.mark.parametrize("seed", range(150))
def test_weights_survive_a_start_and_a_change_of_table(seed):
    rng = np.random.default_rng([3, seed])
    values, depth = degenerate(rng), rng.choice([1, 2, 2, 3])
    keys = {"depth": depth, "hidden": 3, "init_std": 0.3, "modes": 1, "t_max": 1}
    keys |= [{}, {}, {"activation": "tanh"}, {"bias": True}][rng.integers(4)]
    problem = problem_of(values, **keys)
    weights = drawn(problem)
    assert_same(problem.state.weights, weights)

    if rng.random() < 0.5:  # of low rank, and within the table's span
        weights[0] = np.outer(rng.normal(size=len(weights[0])), values[:, 0])
    given = {f"w{number}": layer for number, layer in enumerate(weights[:depth], 1)}
    own = Phase(problem.task, Settings.of(keys | {"init": "own"}), OwnStart(attachment=given))
    [problem] = start_runs([(own, 0)])
    assert_same(problem.state.weights, weights)

    later = Table(-values, frequencies=rng.integers(2, size=len(values)) if seed % 2 else None)
    state = problem.end(problem.state.values)
    assert_same(continue_run(state, Phase(Task(later), own.settings)).state.weights, weights)


@pytest.mark.parametrize("values", [from_seed(0), from_start(40, 40, 3)], ids=["basis", "start"])
def test_training_on_a_table_of_our_own_random_numbers_equals_autograd(values):
    keys = BASE | {"hidden": 6 if len(values) == 10 else 3}
    assert_equals_autograd([(Task(Table(sign * values)), keys) for sign in (1, -1)], paths="0")


def test_stored_weights_keep_their_basis():
    """It is filled up from seed 0's numbers wherever those serve."""
    task = Task(Table(from_seed(5)))
    state = problem_of(task.table.values, hidden=6, t_max=1).state
    basis = continue_run(state, Phase(task, Settings.of({"hidden": 6, "modes": 1}))).state.basis
    columns = np.hstack([task.modes.u, np.random.default_rng(0).standard_normal((10, 10))[:, :7]])
    q, r = np.linalg.qr(columns)
    assert_allclose(basis.outputs, q * np.sign(np.diag(r)), atol=1e-12)
