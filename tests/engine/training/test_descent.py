import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from plain import (
    FOUR_ITEMS,
    autograd_descent,
    drawn,
    on_both_paths,
    parameters,
    patterns,
    predict,
    problem_of,
)

from semdyn.engine.training.train import train

rng = np.random.default_rng(0)
TABLES = {
    "wide": rng.normal(size=(5, 60)) / 4,
    "tall": rng.normal(size=(60, 5)) / 4,
    "square": rng.normal(size=(24, 24)) / 3,
    "deficient": rng.normal(size=(9, 3)) @ rng.normal(size=(3, 12)) / 5,
    "tied": FOUR_ITEMS,
}
SHORT = {"learning_rate": 0.05, "t_max": 5.0, "eps0": 1e-2}


def assert_equals_autograd(problem):
    start = drawn(problem) if problem.settings.network.init == "gaussian" else problem.state.weights
    history = autograd_descent(problem, start)
    assert np.abs(history[-1][0] - start[0]).max() > 1e-2, "the reference must learn something"
    for outcome in on_both_paths([problem], keep_states=True):
        assert_follows(problem, outcome, history)


def assert_follows(problem, outcome, history):
    network, table = problem.settings.network, problem.task.table
    inputs, targets = patterns(problem)
    assert not outcome.diverged[0]
    for snapshot, time in enumerate(outcome.time[0]):
        expected = history[round(time / problem.settings.train.learning_rate)]
        for ours, theirs in zip(
            parameters(problem, outcome.states[0, snapshot]), expected, strict=True
        ):
            assert_allclose(ours, theirs, rtol=0, atol=1e-10)
        predictions = predict(network, [torch.tensor(w) for w in expected], inputs).numpy()
        loss = np.sum((table.values.T - predictions) ** 2) / 2
        assert outcome.loss[0, snapshot] == pytest.approx(loss, abs=1e-10)
        u, _, vt = np.linalg.svd((targets.T @ inputs).numpy())
        fitted = np.linalg.lstsq(inputs.numpy(), predictions.T)[0].T
        assert outcome.strength[0, snapshot, 0] == pytest.approx(
            u[:, 0] @ fitted @ vt[0], abs=1e-10
        )


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("depth", "hidden"), [(1, 1), (2, 2), (2, 8), (2, 30), (3, 6)])
def test_gd_equals_autograd_on_the_unrotated_table(table, depth, hidden):
    assert_equals_autograd(
        problem_of(TABLES[table], algorithm="gd", depth=depth, hidden=hidden, **SHORT)
    )


def test_the_cases_above_cover_both_forms_of_the_gradient():
    forms = {
        problem_of(TABLES["square"], hidden=hidden, t_max=1).layout.dense.gram for hidden in (2, 30)
    }
    assert forms == {True, False}


@pytest.mark.parametrize("algorithm", ["gd", pytest.param("sgd", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"init": "decoupled"},
        {"init": "decoupled", "depth": 4, "hidden": 3},
        {"depth": 1, "weight_decay": 0.1},
        {"weight_decay": 0.2, "hidden": 2, "batch_size": 2},
        {"imbalance": -0.3, "batch_size": 99},
        {"activation": "tanh", "depth": 3, "bias": True, "batch_size": 3},
        {"activation": "sigmoid", "weight_decay": 0.05, "bias": True},
        {"activation": "relu"},
        {"activation": "sigmoid", "output_activation": "sigmoid", "bias": True},
        {"output_activation": "sigmoid", "init": "decoupled"},
        {"inputs": np.random.default_rng(1).normal(size=(5, 3)) / 2},
        {"inputs": np.random.default_rng(2).normal(size=(5, 7)) / 3, "activation": "tanh"},
    ],
    ids=lambda keys: "-".join(keys) or "plain",
)
def test_every_option_equals_autograd(algorithm, keys):
    assert_equals_autograd(problem_of(TABLES["wide"], algorithm=algorithm, seed=3, **SHORT | keys))


def test_crossings_lie_between_the_epochs_on_either_side(path):
    problem = problem_of(FOUR_ITEMS, algorithm="gd", learning_rate=0.05, t_max=15.0, snapshots=301)
    outcome = train([problem])
    for mode, value in enumerate([7**0.5, 3**0.5, 1, 1]):
        curve = outcome.strength[0, :, mode]
        for kind, level in enumerate([0.01 * value, value / 2, 0.99 * value]):
            after = np.argmax(curve >= level)
            pair = slice(after - 1, after + 1)
            expected = np.interp(level, curve[pair], outcome.time[0, pair])
            assert outcome.crossing[0, mode, kind] == pytest.approx(expected, abs=1e-12)


def test_snapshots_fall_on_whole_epochs_and_report_the_true_time(path):
    outcome = train(
        [problem_of(FOUR_ITEMS, algorithm="gd", learning_rate=0.3, t_max=1.0, snapshots=5)]
    )
    assert_allclose(outcome.time[0], [0, 0.3, 0.6, 0.6, 0.9])


def test_cross_entropy_that_blows_up_between_two_snapshots_is_diverged(path):
    keys = {"output_activation": "sigmoid", "objective": "cross_entropy", "optimizer": "adam"}
    keys |= {"algorithm": "gd", "epochs": 60}

    def outcome(snapshots):
        rates = np.geomspace(1, 8, 16).tolist()
        runs = [problem_of(FOUR_ITEMS, learning_rate=r, snapshots=snapshots, **keys) for r in rates]
        return train(runs)

    every, ends = outcome(61), outcome(2)
    beyond = every.loss > 10 * (every.loss[:, :1] + FOUR_ITEMS.sum() / 2)
    assert (beyond.any(axis=1) & ~beyond[:, -1]).any()
    assert not beyond[0].any()
    assert ends.diverged.tolist() == beyond.any(axis=1).tolist()
    assert_allclose(ends.loss, every.loss[:, ::60], rtol=1e-12)


def test_a_cycling_or_exploding_run_is_diverged_and_spares_its_batch(path):
    def run(relative):
        return problem_of(FOUR_ITEMS, algorithm="gd", learning_rate=relative / 7**0.5, t_max=60.0)

    outcome = train([run(0.5), run(1.2), run(5.0)])
    assert outcome.diverged.tolist() == [False, True, True]
    assert np.isfinite(outcome.loss[1]).all()
    assert np.isnan(outcome.loss[2, -1])
    assert_allclose(outcome.strength[0], train([run(0.5)]).strength[0], rtol=0, atol=1e-13)
