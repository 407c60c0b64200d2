"""Every key of a phase against plain autograd with torch.optim, weight for weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import FOUR_ITEMS, seeds
from plain_phases import (
    BASE,
    FLOW,
    SHAPES,
    SIGMOID,
    assert_equals_autograd,
    drawn_phases,
    run,
    task_of,
)

from semdyn.data import Table
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import continue_run, start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import train

# The network's keys; then the table's options and the keys of a second phase. Unless its keys say
# otherwise a network is linear, where the SVD basis would be silently wrong.
ALONE = {
    "another table": ({}, [], {}),
    "frequencies": ({}, ["frequencies"], {}),
    "mask": ({}, ["observed"], {}),
    "momentum": ({"momentum": 0.8}, [], {}),
    "adam": ({"optimizer": "adam"}, [], {}),
    "adam's keys": ({"optimizer": "adam"}, [], {"beta1": 0.0, "beta2": 0.9, "adam_eps": 1e-3}),
    "then adam": ({}, [], {"optimizer": "adam"}),
    "then momentum": ({}, [], {"momentum": 0.8}),
    "cross-entropy": (SIGMOID, [], {"objective": "cross_entropy"}),
    "frozen": ({"bias": True}, [], {"frozen": (1,)}),
    "lesion_units": ({}, [], {"lesion_units": 0.4}),
    "lesion_weights": ({}, [], {"lesion_weights": 0.4, "lesion_layer": 2}),
    "weight_noise": ({}, [], {"weight_noise": 0.1}),
    "widths": ({"depth": 3, "hidden": {1: 2, 2: 5}, "eps0": 0.3}, [], {}),
    "balanced": ({"init": "balanced", "imbalance": -0.5}, [], {}),
    "shallow": ({"depth": 1, "momentum": 0.5}, [], {}),
}


@pytest.mark.parametrize("shape", ["wide", pytest.param("tall", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ALONE)
def test_each_key_alone(name, shape):
    rng, (shared, options, second) = np.random.default_rng(0), ALONE[name]
    first, then = task_of(SHAPES[shape], rng), task_of(SHAPES[shape], rng, *options)
    assert_equals_autograd([(first, BASE | shared), (then, BASE | shared | second)])


@pytest.mark.parametrize("seed", seeds(2, 24))
def test_drawn_combinations(seed):
    assert_equals_autograd(drawn_phases(seed), seed)


def with_long_inputs(rng, rank):
    inputs = rng.normal(size=(4, rank)) @ rng.normal(size=(rank, 11)) / 8
    inputs[1] *= 1e-12
    return Task(Table(rng.random((4, 6)) / 2, inputs=inputs, frequencies=np.arange(4.0)))


@pytest.mark.parametrize(
    ("keys", "narrowed"),
    [
        ({}, True),
        ({"algorithm": "sgd", "activation": "tanh", "bias": True}, True),
        ({"activation": "relu", "bias": True}, True),
        ({"depth": 1}, True),
        ({"momentum": 0.5}, False),
        ({"optimizer": "adam"}, False),
        ({"weight_decay": 0.1}, False),
        ({"lesion_weights": 0.3}, False),
    ],
    ids=str,
)
def test_long_inputs_are_stepped_in_their_span_only_where_that_is_exact(keys, narrowed):
    rng = np.random.default_rng(0)
    phases = [(with_long_inputs(rng, rank), BASE | keys) for rank in (4, 2)]
    assert_equals_autograd(phases)
    (problem,) = start_runs([(Phase(phases[0][0], Settings.of(BASE | keys)), 0)])
    assert problem.layout.stepped.dense.widths[0] == (4 if narrowed else 11)


def test_weights_kept_from_long_inputs_are_whole_at_every_snapshot(path):
    task = with_long_inputs(np.random.default_rng(0), 3)
    problems = start_runs([(Phase(task, Settings.of(BASE)), seed) for seed in range(3)])
    states = train(problems, keep_states=True).states
    assert_array_equal(states[:, 0], [problem.state.values for problem in problems])
    halfway = run([(task, BASE | {"epochs": 6})], seed=2)[0][2].final[0]
    assert_allclose(states[2, 1], halfway, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "keys",
    [
        {"eps0": 1e-60},
        {"algorithm": "sgd", "momentum": 0.5},
        {"algorithm": "sgd", "optimizer": "adam"},
    ],
    ids=str,
)
def test_two_like_phases_are_one_long_one_bit_for_bit(keys, path):
    task, compiled = Task(Table(FOUR_ITEMS)), str(int(path == "compiled"))
    halves = run([(task, BASE | keys | {"epochs": n}) for n in (7, 0, 33)], compiled=compiled)
    (whole,) = run([(task, BASE | keys | {"epochs": 40})], compiled=compiled)
    assert_array_equal(halves[-1][2].final, whole[2].final)


def test_a_flow_in_two_phases_keeps_the_digits_of_modes_that_are_still_tiny():
    keys = BASE | FLOW | {"init": "decoupled", "eps0": 1e-60, "hidden": 4, "modes": 4, "rtol": 1e-9}
    task = Task(Table(FOUR_ITEMS))
    *_, (_, _, outcome) = run([(task, keys | {"t_max": t}) for t in (35.0, 45.0)])
    s = np.sqrt([7, 3, 1, 1])
    assert_allclose(outcome.crossing[0, 1:, 1] + 35, (np.log(s / 1e-60) / (2 * s))[1:], rtol=1e-8)


def damaged(seed, **keys):
    task, base = Task(Table(FOUR_ITEMS)), BASE | {"hidden": 20, "bias": True, "epochs": 3}
    (_, before, _), (begun, ended, _) = run([(task, base), (task, base | keys)], seed)
    return before, begun, ended


@pytest.mark.parametrize("seed", range(3))
def test_a_larger_lesion_removes_what_a_smaller_one_did_and_it_stays_removed(seed):
    gone = []
    for share in (0.25, 0.5, 1):
        before, begun, ended = damaged(seed, lesion_weights=share, lesion_layer=2)
        gone.append(begun[1] == 0)
        assert gone[-1].mean() == share
        assert_array_equal(ended[1] == 0, gone[-1])
        assert_allclose(begun[1][~gone[-1]], before[1][~gone[-1]], atol=1e-14)
    assert (gone[0] <= gone[1]).all()
    _, _, (first, second, bias, _) = damaged(seed, lesion_units=0.25)
    units = (first == 0).all(axis=1)
    assert units.sum() == 5
    assert_array_equal([(second == 0).all(axis=0), bias[:, 0] == 0], [units, units])


def test_noise_has_its_size_and_touches_one_layer():
    before, begun, _ = damaged(0, weight_noise=0.3, lesion_layer=2)
    assert_allclose(begun[0], before[0], atol=1e-14)
    assert np.std(begun[1] - before[1]) == pytest.approx(0.3, rel=0.2)  # of 140 numbers


def test_a_run_that_diverged_stays_so_in_later_phases(path):
    task, other = Task(Table(FOUR_ITEMS)), Task(Table(FOUR_ITEMS / 2))
    (problem,) = start_runs([(Phase(task, Settings.of(BASE)), 0)])
    lost = problem.end(np.full(problem.layout.state_size, np.nan))
    for keys in ({}, {"epochs": 0, "lesion_units": 0.5}, FLOW | {"t_max": 0.0}):
        outcome = train([continue_run(lost, Phase(other, Settings.of(BASE | keys)))])
        assert outcome.diverged[0]
        assert np.isnan(outcome.loss).all()


@pytest.mark.parametrize(
    ("shape", "hidden", "imbalance"),
    [((4, 9), 3, 0.0), ((4, 9), 12, 0.0), ((4, 9), 4, 2.0), ((4, 9), 7, -0.5), ((30, 3), 6, 1e-3)],
)
def test_a_balanced_start_is_exactly_so_and_as_strong_as_asked(shape, hidden, imbalance):
    task = task_of(shape, np.random.default_rng(0))
    keys = BASE | {"init": "balanced", "hidden": hidden, "imbalance": imbalance, "eps0": 1e-3}
    problems = start_runs([(Phase(task, Settings.of(keys)), seed) for seed in range(200)])
    first, second = (
        np.array([p.state.weights[0] for p in problems]),
        np.array([p.state.weights[1] for p in problems]),
    )
    balance = first @ first.mT - second.mT @ second
    assert np.abs(balance - imbalance * np.eye(hidden)).max() < 1e-14
    if not imbalance:
        reading = (first @ task.modes.v[:, 0] + task.modes.u[:, 0] @ second) / 2
        assert np.mean(np.sum(reading**2, axis=1)) == pytest.approx(1e-3, rel=0.15)
