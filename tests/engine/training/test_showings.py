"""Under `sgd`, a frequency is how often an item is shown."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds
from plain_phases import BASE, assert_equals_autograd, run

from semdyn.data import Table
from semdyn.engine.compiler import trainer
from semdyn.engine.dynamics.descent import Showings
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin, outcome_of, train

ADAM = BASE | {"algorithm": "sgd", "optimizer": "adam", "learning_rate": 0.01, "weight_decay": 0.1}
VALUES = np.random.default_rng(0).random((5, 3))


def patterns(items, frequencies=None):
    return Task(Table(VALUES[items], inputs=np.eye(5)[items], frequencies=frequencies))


def weighted(*frequencies):
    return patterns(np.arange(5), np.array(frequencies, float))


def assert_same_weights(task, other, keys):
    ours, theirs = (run([(each, keys)], seed=3)[0][1] for each in (task, other))
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("batch_size", [1, pytest.param(7, marks=pytest.mark.slow)])
def test_a_whole_frequency_is_as_many_copies(batch_size):
    counts = [30, 0, 1, 2, 0]
    copies = patterns(np.repeat(np.arange(5), counts))
    assert_same_weights(weighted(*counts), copies, ADAM | {"batch_size": batch_size})


def test_an_item_at_0_is_as_if_absent():
    assert_same_weights(
        weighted(0, 0.3, 0, 1.5, 0.2), patterns([1, 3, 4], np.r_[0.3, 1.5, 0.2]), ADAM
    )


def test_items_are_shown_as_often_as_their_frequencies_say_and_rare_ones_take_turns():
    frequencies = np.r_[3, 0, 2.5, 0.001, np.full(100, 0.2)]
    showings = Showings.of(frequencies, seed=0, epochs_before=10**11)
    counts = np.array([np.bincount(showings.items(n), minlength=104) for n in range(1000)])
    assert_array_equal(counts.sum(axis=0), 1000 * frequencies)
    assert (np.abs(counts - frequencies) < 1).all()
    assert counts[:, 4:].sum(axis=1).max() < 40
    assert showings.total(617) == counts[:617].sum()


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_drawn_frequencies_equal_autograd_through_phases(seed):
    rng = np.random.default_rng(seed)
    keys = ADAM | [{}, {"optimizer": "plain", "momentum": 0.5, "hidden": 2}][seed % 2]
    keys |= {"batch_size": [1, 3, 1, 100][seed]}
    rare = Table(VALUES, frequencies=rng.random(5) / 3)  # some of its epochs are empty
    masked = Table(VALUES, frequencies=rng.integers(1, 9, 5) / 2, observed=VALUES < 0.8)
    assert_equals_autograd([(Task(t), keys) for t in (rare, Table(VALUES), masked)], seed)


def test_two_phases_have_the_bits_of_one():
    task = weighted(0.1, 2.7, 0, 1, 0.5)
    whole, parts = (run([(task, ADAM | {"epochs": n}) for n in ns]) for ns in ([12], [5, 7]))
    for found, expected in zip(parts[-1][1], whole[-1][1], strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("compiled", ["1", "0"])
def test_a_run_keeps_its_bits_beside_longer_epochs_and_through_checkpoints(compiled, monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", compiled)
    rng, settings = np.random.default_rng(1), Settings.of(ADAM | {"epochs": 40, "batch_size": 2})
    tasks = [weighted(*rng.random(5) * scale) for scale in [0.3, 1, 5] * 3]
    problems = start_runs([(Phase(task, settings), seed) for seed, task in enumerate(tasks)])
    monkeypatch.setattr(trainer, "in_lanes", lambda batch: len(batch.state) > 1)
    whole = train(problems)
    assert_allclose(train(problems[:1]).final[0], whole.final[0], 0, 1e-13 * (compiled == "0"))

    monkeypatch.setattr(trainer, "BUDGET", 1e6)
    resumed, stops = begin(problems), 0
    while not resumed.finished:
        saved, resumed, stops = resumed.save(), begin(problems), stops + 1
        resumed.restore(saved)
        resumed.advance()
    assert stops > 2
    assert_array_equal(outcome_of(problems, resumed).final, whole.final)
