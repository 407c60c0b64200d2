"""A run has the same bits alone, in any lane, beside any neighbours and at any vector width."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from plain import FOUR_ITEMS, problem_of, seeds
from plain_phases import drawn_phases

from semdyn.engine.compiler import trainer
from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.train import begin, outcome_of, train

KEYS = {"algorithm": "gd", "learning_rate": 0.1, "t_max": 6.0, "eps0": 1e-3}


@pytest.fixture
def trained(monkeypatch):
    def outcome(problems, *, lanes):
        monkeypatch.setattr(trainer, "in_lanes", lambda batch: lanes)
        return train(problems, keep_states=True)

    return outcome


def assert_same(ours, theirs, rows=slice(None)):
    for name, expected in vars(theirs).items():
        assert_array_equal(getattr(ours, name), expected[rows], err_msg=name)


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_drawn_runs_have_the_same_bits_in_lanes(seed, trained):
    task, keys = next(p for p in drawn_phases(seed)[::-1] if p[1]["algorithm"] != "flow")
    epochs = np.random.default_rng(seed).integers(0, 40, 11).tolist()
    phases = [Phase(task, Settings.of(keys | {"epochs": count})) for count in epochs]
    problems = start_runs(list(zip(phases, range(11), strict=True)))
    assert_same(trained(problems, lanes=True), trained(problems, lanes=False))


@pytest.mark.parametrize("algorithm", ["gd", pytest.param("sgd", marks=pytest.mark.slow)])
def test_neighbours_that_diverge_end_early_or_tie_otherwise_change_nothing(algorithm, trained):
    rng, keys = np.random.default_rng(0), KEYS | {"algorithm": algorithm}
    tables = [np.eye(4, 7) + 0.2, FOUR_ITEMS, rng.normal(size=(4, 7)) / 2]
    changes = [{}, {"learning_rate": 2.0, "t_max": 200.0}, {"t_max": 0.5}, {"eps0": 0.5}]
    problems = [problem_of(tables[n % 3], seed=n, **keys | changes[n % 4]) for n in range(12)]
    alone = trained(problems, lanes=False)
    assert alone.diverged.sum() == 3
    untied = np.arange(2, 12, 3)  # by themselves, they get code that follows only the diagonal
    for order in (np.arange(12), rng.permutation(12)[:9], untied):
        assert_same(trained([problems[row] for row in order], lanes=True), alone, order)


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [False, True])
def test_the_width_of_a_processors_vectors_changes_no_bit(lanes, trained, monkeypatch):
    table = np.random.default_rng(0).random((13, 21)) / 4
    problems = [problem_of(table, hidden=11, activation="tanh", bias=True, **KEYS)]
    outcomes = []
    for vectors in (4, 16), (8, 32):
        monkeypatch.setattr(trainer, "vectors", lambda vectors=vectors: vectors)
        monkeypatch.setattr(trainer, "_compiled", trainer.lru_cache(trainer._compiled.__wrapped__))
        outcomes.append(trained(problems, lanes=lanes))
    assert_same(*outcomes)


@pytest.mark.parametrize("vectors", [(4, 16), (8, 32)])
@pytest.mark.parametrize(
    "keys", [{}, pytest.param({"batch_size": 3, "dtype": "float32"}, marks=pytest.mark.slow)]
)
def test_each_lane_is_shown_its_own_items(vectors, keys, trained, monkeypatch):
    """Every run has its own patterns, whose lengths leave a remainder at either width."""
    monkeypatch.setattr(trainer, "vectors", lambda: vectors)
    monkeypatch.setattr(trainer, "_compiled", trainer.lru_cache(trainer._compiled.__wrapped__))
    rng, keys = np.random.default_rng(0), KEYS | keys | {"algorithm": "sgd", "t_max": 1.0}
    keys |= {"output_activation": "sigmoid"}
    problems = [
        problem_of(rng.random((7, 19)), inputs=rng.random((7, 5)), seed=n, **keys) for n in range(9)
    ]
    assert_same(trained(problems, lanes=True), trained(problems, lanes=False))


def test_a_layer_of_32_units_has_the_same_bits_in_lanes(trained):
    problems = [problem_of(FOUR_ITEMS, hidden=32, activation="tanh", bias=True, **KEYS)]
    assert_same(trained(problems, lanes=True), trained(problems, lanes=False))


def test_a_checkpoint_from_the_lanes_goes_on_outside_them(trained, monkeypatch):
    problems = [problem_of(FOUR_ITEMS, seed=seed, **KEYS) for seed in range(9)]
    whole = trained(problems, lanes=True)
    monkeypatch.setattr(trainer, "BUDGET", 3e5)
    stopped = begin(problems, keep_states=True)
    stopped.advance()
    assert 0 < stopped.progress < 0.8
    monkeypatch.setattr(trainer, "in_lanes", lambda batch: False)
    resumed = begin(problems, keep_states=True)
    resumed.restore(stopped.save())
    assert resumed.progress == stopped.progress
    while not resumed.finished:
        resumed.advance()
    assert_same(outcome_of(problems, resumed), whole)


def test_lanes_are_used_only_where_they_would_be_busy():
    def chosen(*lengths, **keys):
        problems = [problem_of(FOUR_ITEMS, **KEYS | keys | {"t_max": t}) for t in lengths]
        return trainer.in_lanes(batch_of(problems, keep_states=False))

    assert chosen(*[6.0] * 8)
    assert not chosen(6.0)
    assert not chosen(60.0, *[1.0] * 7)
    assert not chosen(*[6.0] * 8, algorithm="flow")
    assert not chosen(*[6.0] * 8, hidden=1000)
