import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import FOUR_ITEMS, parameters, problem_of

from semdyn.data import Table
from semdyn.data.modes import decompose, modes_of
from semdyn.engine.training.train import begin, outcome_of, train
from semdyn.seeding import Stream, generator

ALGORITHMS = ["flow", "gd", "sgd"]


def mixed_batch(algorithm):
    rng = np.random.default_rng(1)
    tables = [FOUR_ITEMS, rng.normal(size=(4, 7)) / 2, FOUR_ITEMS - FOUR_ITEMS.mean(0), FOUR_ITEMS]
    return [
        problem_of(table, algorithm=algorithm, seed=n, eps0=0.1**n / 100, t_max=4.0 + 3 * n,
             learning_rate=0.08 / (1 + n), weight_decay=0.1 * (n == 1))
        for n, table in enumerate(tables)
    ]  # fmt: skip


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_a_run_does_not_depend_on_its_batch(algorithm, path):
    problems = mixed_batch(algorithm)
    together = train(problems)
    for row, problem in enumerate(problems):
        alone = train([problem])
        for name in ("time", "strength", "loss", "crossing", "final"):
            tolerance = 1e-7 if algorithm == "flow" else 1e-11
            assert_allclose(getattr(together, name)[row], getattr(alone, name)[0], atol=tolerance)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_saving_and_restoring_at_every_chunk_changes_no_bit(algorithm, path, monkeypatch):
    problems = mixed_batch(algorithm)
    uninterrupted = train(problems, keep_states=True)
    monkeypatch.setattr("semdyn.engine.compiler.trainer.BUDGET", 2e4)
    training, restarts = begin(problems, keep_states=True), 0
    while not training.finished:
        training.advance()
        saved = training.save()
        training = begin(problems, keep_states=True)
        training.restore(saved)
        restarts += 1
    assert restarts > 3
    for name, expected in vars(uninterrupted).items():
        assert_array_equal(getattr(outcome_of(problems, training), name), expected)


def random_problem(seed, **keys):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=rng.integers(2, 12, size=2))
    hidden, eps0 = int(rng.integers(1, 9)), 10 ** rng.uniform(-8, 0.5)
    return table, {"hidden": hidden, "eps0": eps0, "t_max": 6.0, "seed": seed, "modes": 2} | keys


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_flow_never_raises_the_loss_and_conserves_the_imbalance(seed, path):
    table, keys = random_problem(seed, snapshots=60)
    problem = problem_of(table, **keys)
    outcome = train([problem], keep_states=True)
    assert np.diff(outcome.loss[0]).max() < 1e-12 * outcome.loss[0, 0]
    first, second = parameters(problem, outcome.states[0])
    imbalance = first @ first.mT - second.mT @ second
    assert np.abs(imbalance - imbalance[0]).max() < 1e-6


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_relabelling_items_permutes_the_results(seed):
    table, keys = random_problem(seed, init="decoupled")
    order = np.random.default_rng(seed).permutation(len(table))
    maps = []
    for values in (table, table[order]):
        problem = problem_of(values, **keys)
        first, second = parameters(problem, train([problem], keep_states=True).states[0])
        maps.append(second @ first)
    assert_allclose(maps[0][:, :, order], maps[1], atol=1e-7)


@pytest.mark.parametrize("init", ["decoupled", "gaussian"])
def test_the_start_has_the_stated_strength_and_imbalance(init):
    problem = problem_of(
        np.eye(1) * 2, init=init, hidden=40_000, eps0=0.1, imbalance=0.5, t_max=1.0
    )
    first, second = problem.state.weights
    assert np.sum(first**2) - np.sum(second**2) == pytest.approx(0.5, rel=0.03)
    balanced = problem_of(np.eye(1) * 2, init=init, hidden=40_000, eps0=0.1, t_max=1.0)
    assert balanced.effective_start[0] == pytest.approx(0.1, rel=0.03)


def test_float32_keeps_four_digits_down_to_its_smallest_start():
    keys = {"eps0": 1e-30, "t_max": 45.0, "rtol": 1e-6, "hidden": 8}
    single, double = (
        train([problem_of(FOUR_ITEMS, dtype=d, **keys)]) for d in ("float32", "float64")
    )
    assert_allclose(single.crossing, double.crossing, rtol=1e-4, equal_nan=False)


@pytest.mark.parametrize("seed", range(5))
def test_signs_and_tied_vectors_do_not_depend_on_the_features_basis(seed):
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(7, 7)))[0]
    modes = decompose(turn @ FOUR_ITEMS.T)
    wavelets = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 0, 0], [0, 0, 1, -1]]).T
    assert modes.ties == ((2, 4),)
    assert_allclose(modes.v, wavelets / np.linalg.norm(wavelets, axis=0), atol=1e-13)
    assert_allclose(modes.u * modes.s @ modes.v.T, turn @ FOUR_ITEMS.T, atol=1e-13)


@pytest.mark.parametrize("seed", range(6))
def test_modes_found_in_the_span_of_long_inputs_are_those_of_the_whole_correlation(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 5)
    drawn = rng.normal(size=(4, rank)) @ rng.normal(size=(rank, 9))
    for table in (
        Table(FOUR_ITEMS, inputs=drawn, frequencies=rng.integers(0, 3, 4) + np.eye(4)[0]),
        Table(FOUR_ITEMS, inputs=rng.permutation(FOUR_ITEMS, axis=1)),  # two modes tie
    ):
        found, whole = modes_of(table), decompose(table.correlation)
        assert found.ties == whole.ties
        for name in ("u", "s", "v"):
            assert_allclose(getattr(found, name), getattr(whole, name), rtol=0, atol=1e-11)


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**32, 2**70])
def test_a_stream_is_numpy_s_for_its_number_and_the_seed(seed):
    assert generator(seed, Stream.WEIGHTS).random() == np.random.default_rng([1, seed]).random()


@pytest.mark.parametrize("smallest", [0.02, 1e-4, 1e-8])
def test_weak_modes_keep_their_digits(smallest):
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(rng.normal(size=(n, 6)))[0] for n in (30, 6))
    values = np.geomspace(1, smallest, 6)
    assert_allclose(decompose(u * values @ v.T).s, values, rtol=1e-11, atol=1e-15)


@pytest.mark.slow
def test_weights_that_die_away_do_not_linger_as_subnormal_numbers(path):
    keys = {"algorithm": "gd", "learning_rate": 0.05, "weight_decay": 7.0, "t_max": 200.0}
    state = np.abs(train([problem_of(FOUR_ITEMS, **keys)]).final)
    tiny = np.finfo(float).tiny
    assert state.max() < 1e-300
    assert not np.any((state > 0) & (state < tiny))
    assert tiny / 2 > 0  # the caller's arithmetic is as it was
