"""Objectives, optimisers, schedules, rate factors and blocks equal a plain loop on every path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds
from plain_recipes import (
    FLOW,
    assert_equals_plain_loop,
    factor_at,
    problems_of,
    task_of,
    trained,
)

from semdyn.data import Table
from semdyn.engine.compiler import trainer as compiler
from semdyn.engine.dynamics.own import STEP_BASE
from semdyn.engine.dynamics.schedules import Schedule
from semdyn.engine.paths import path_and_reason
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin

BOTH = "compiled", "torch"
SGD = {"algorithm": "sgd", "batch_size": 2}
SOFTMAX = {"output_activation": "softmax"}
CROSS_ENTROPY = SOFTMAX | {"objective": "cross_entropy"}
DEEP = {"depth": 3, "bias": True, "activation": "tanh"}
MUON = {"optimizer": ("muon", {"momentum": 0.5})}
# A table's options, the keys of each phase, and the paths that must take them.
CASES = {
    "softmax": (["observed", "frequencies"], [SOFTMAX | {"bias": True}], BOTH),
    "cross-entropy": (["observed", "frequencies"], [CROSS_ENTROPY | SGD], BOTH),
    "flow": ([], [CROSS_ENTROPY | FLOW | {"rate_factor": {"1": 3}}], BOTH),
    "own flow": (["frequencies"], [SOFTMAX | FLOW | {"objective": "huber"}], BOTH),
    "rotated": ([], [{"schedule": "cosine", "warmup": 3, "rate_factor": {"2": 0.2}}], BOTH),
    "blocks": (["blocks", "frequencies"], [{"warmup": 2, "weight_decay": 0.1}], BOTH),
    "long": ([], [{"warmup": 3, "epochs": 270, "snapshots": 271}], BOTH),  # beyond `n_rates`
    "shuffled blocks": (
        ["blocks", "frequencies"],
        [SGD | {"schedule": "stairs", "weight_decay": 0.1, "momentum": 0.5}],
        BOTH,
    ),
    "test item": (["test_items", "inputs"], [{"objective": "cosine_gain"}], BOTH),
    "lesion": ([], [{"optimizer": "mixing"}, {"optimizer": "mixing", "lesion_weights": 0.3}], BOTH),
    "muon": ([], [MUON | {"bias": True}, {"bias": True, "optimizer": "muon"}], BOTH),
    "module": (
        ["blocks"],
        [{"module": "Gated", "rate_factor": {"read": 0.5, "read.bias": 3}} | MUON | CROSS_ENTROPY],
        BOTH,
    ),
    "batched": (
        [],
        [SGD | {"objective": "in_single_precision", "optimizer": "whitened"}],
        ["vmap"],
    ),
    "looped": ([], [SGD | {"objective": "branching", "optimizer": "clipped"}], ["loop"]),
    "looped module": (
        ["blocks"],
        [{"module": "Branching", "objective": "huber", "optimizer": "adam_by_hand", "warmup": 4}],
        ["loop"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_recipe_equals_a_plain_loop(name):
    options, phases, paths = CASES[name]
    assert_equals_plain_loop(task_of((5, 4), 0, *options), phases, paths)


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_drawn_recipes_equal_a_plain_loop(seed):
    rng = np.random.default_rng([13, seed])

    def one_of(*values):
        return values[rng.integers(len(values))]

    network = one_of({}, {"depth": 1, "bias": True}, DEEP, {"module": "Gated"})
    keys = network | one_of({}, SGD, SGD | {"batch_size": 1}) | {"weight_decay": one_of(0, 0.1)}
    huber = {"objective": ("huber", {"delta": rng.uniform(0.2, 1)})}
    keys |= one_of(huber, huber | SOFTMAX, CROSS_ENTROPY, {"output_activation": "sigmoid"})
    adam = {"optimizer": ("adam_by_hand", {"beta1": rng.uniform(0.5, 0.9)})}
    keys |= one_of(MUON, adam, {"optimizer": "mixing"}, {"momentum": 0.5})
    keys |= {
        "schedule": one_of("constant", "linear", "cosine", "stairs"),
        "warmup": one_of(0, 3, 9),
    }
    keys |= {"rate_factor": {"read" if "module" in keys else "1": rng.uniform(0.2, 2)}}
    options = [name for name in ("frequencies", "observed", "inputs", "blocks") if one_of(0, 1)]
    task = task_of(one_of((5, 4), (4, 9)), seed, *options, block_epochs=one_of(1, 2, 3))
    assert_equals_plain_loop(task, [keys], BOTH, seeds=[seed])


def test_an_optimiser_that_would_compile_slowly_for_all_parameters_is_batched():
    task, keys = task_of((3, 3), 0), {"optimizer": ("muon", {"iterations": 15})}
    few, many = (problems_of(task, keys | {"depth": n}, [0])[0].layout for n in (2, 8))
    assert path_and_reason(few, "cpu") == ("compiled", "")
    path, reason = path_and_reason(many, "cpu")
    assert path == "torch"
    assert "compile too slowly" in reason


def test_an_own_adam_is_the_built_in_one():
    task = task_of((5, 4), 0)
    own, ours = (
        trained(problems_of(task, {"optimizer": name}, [0]), "0")[0]
        for name in ("adam_by_hand", "adam")
    )
    assert_allclose(own.loss, ours.loss, rtol=1e-12)


@pytest.mark.parametrize(
    "common", [SOFTMAX | {"objective": "huber", "optimizer": "mixing"}, SGD | CROSS_ENTROPY]
)
def test_runs_side_by_side_keep_their_own_schedules_blocks_and_factors(common, monkeypatch):
    varied = [
        (1, {"schedule": "linear", "epochs": 9}),
        (3, {"schedule": "cosine", "epochs": 35, "rate_factor": {"1": 2}}),
        (2, {"warmup": 5, "epochs": 20}),
    ]
    problems = [
        problem
        for length, keys in varied
        for problem in problems_of(
            task_of((5, 4), 0, "blocks", "frequencies", block_epochs=length),
            keys | common,
            [0],
        )
    ]
    monkeypatch.setattr(compiler, "in_lanes", lambda batch: len(batch.state) > 1)
    for compiled in "10":
        together = trained(problems, compiled)[0]
        for row, problem in enumerate(problems):
            alone = trained([problem], compiled)[0]
            for name in "final", "time", "crossing":
                found, wanted = getattr(together, name)[row], getattr(alone, name)[0]
                assert_allclose(found, wanted, rtol=0 if compiled == "1" else 1e-11, err_msg=name)


@pytest.mark.parametrize(
    ("optimizer", "compiled"), [("muon", "1"), ("muon", "0"), ("langevin", "1")]
)
def test_a_checkpoint_resumes_bit_for_bit(optimizer, compiled, monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", compiled)
    monkeypatch.setattr(compiler, "BUDGET", 1e5)
    keys = {"optimizer": optimizer, "schedule": "cosine", "epochs": 40}
    problems = problems_of(task_of((5, 4), 0, "blocks"), keys, [0, 1])
    trainer = begin(problems)
    trainer.advance()
    assert not trainer.finished
    while not trainer.finished:
        saved, trainer = trainer.save(), begin(problems)
        trainer.restore(saved)
        trainer.advance()
    assert_array_equal(trainer.record()["state"], trained(problems, compiled)[0].final)


def test_an_optimisers_noise_follows_the_seed_alone():
    task, keys = task_of((5, 4), 0), {"optimizer": ("langevin", {"noise": 1e3}), "epochs": 9}
    keys |= {"learning_rate": 1e-7, "hidden": 40}
    problems = problems_of(task, keys, [3, 4])
    (together, path), (alone, _) = trained(problems), trained(problems[1:])
    assert path == "loop"
    assert_allclose(together.final[1], alone.final[0], rtol=0, atol=1e-14)
    size = problems[0].layout.size
    moved = (together.final - [problem.state.values for problem in problems])[:, :size]
    assert moved.std() == pytest.approx(1e-7 * 1e3 * 3, rel=0.1)  # nine independent steps
    assert abs(np.corrcoef(moved)[0, 1]) < 0.2


@pytest.mark.parametrize("compiled", "10")
def test_an_optimisers_step_goes_on_where_float32_cannot_add_one(compiled):
    keys = {"optimizer": "counting", "dtype": "float32", "depth": 1, "learning_rate": 1e-3}
    (problem,) = problems_of(task_of((5, 4), 0), keys | {"epochs": 12}, [0])
    problem.state.values[-2:] = 2**24 - STEP_BASE, STEP_BASE - 2  # after 2²⁴ − 2 steps
    steps = np.float32(2**24 - 1 + np.arange(12))
    moved = trained([problem], compiled)[0].final[0] - problem.state.values
    assert_allclose(moved[:-2], -1e-3 * (steps - 2**24).sum(), rtol=1e-4)


def test_a_run_that_overflows_does_not_stop_its_neighbours():
    task, keys = task_of((5, 4), 0), {"optimizer": "whitened"}
    healthy, wild = (problems_of(task, keys | {"learning_rate": r}, [0])[0] for r in (0.1, 1e200))
    together, alone = trained([healthy, wild])[0], trained([healthy])[0]
    assert together.diverged.tolist() == [False, True]
    assert_allclose(together.final[0], alone.final[0], rtol=1e-12)


@pytest.mark.parametrize("compiled", "10")
def test_an_own_loss_may_be_negative_and_rise_but_not_overflow(compiled):
    task, keys = task_of((5, 4), 0), {"objective": "rising_and_falling", "epochs": 60}
    problems = [problems_of(task, keys | {"learning_rate": r}, [0])[0] for r in (0.02, 1e60)]
    outcome, _ = trained(problems, compiled)
    assert (outcome.loss[0] < 0).all()
    assert (np.diff(outcome.loss[0]) > 1e-3).any()
    assert outcome.diverged.tolist() == [False, True]


@pytest.mark.parametrize("compiled", "10")
def test_softmax_loses_nothing_to_huge_drives(compiled):
    task = Task(Table(2 * np.eye(3)))
    keys = CROSS_ENTROPY | {"depth": 1, "init_std": 1e5, "epochs": 1, "snapshots": 2}
    (problem,) = problems_of(task, keys, [0])
    (drive,) = problem.state.weights
    gaps = drive.max(axis=0) - drive.diagonal()
    assert gaps.max() > 750  # so that the prediction underflows
    assert trained([problem], compiled)[0].loss[0, 0] == pytest.approx(2 * gaps.sum(), rel=1e-14)


def test_crossings_and_the_least_test_loss_are_timed_by_the_sum_of_the_rates():
    values = np.diag([2.0, 1.0])
    task = Task(Table(values, test_values=0.6 * values))
    keys = {"depth": 1, "init_std": 1e-12, "learning_rate": 0.2, "epochs": 90, "snapshots": 91}
    keys |= {"schedule": "cosine", "warmup": 5}
    outcome, _ = trained(problems_of(task, keys, [0]), "0")
    rates = 0.2 * np.array([factor_at(keys, epoch) for epoch in range(90)])
    times, learned = np.append(0, rates.cumsum()), np.append(0, 1 - np.cumprod(1 - rates))
    assert_allclose(outcome.time[0], times, rtol=1e-13)
    assert_allclose(outcome.crossing[0], [np.interp([0.01, 0.5, 0.99], learned, times)] * 2, 1e-8)
    assert outcome.least_test_loss[0, 1] == pytest.approx(times[np.abs(learned - 0.6).argmin()])


@pytest.mark.parametrize("seed", range(20))
def test_a_time_becomes_the_epochs_whose_rates_come_nearest(seed):
    rng = np.random.default_rng([14, seed])
    keys = {"schedule": str(rng.choice(["constant", "linear", "cosine"]))}
    keys["warmup"], elapsed = int(rng.choice([0, 7, 200])), rng.uniform(0.01, 60)

    def miss(epochs):
        return abs(sum(factor_at(keys | {"epochs": epochs}, k) for k in range(epochs)) - elapsed)

    epochs = Schedule(keys["schedule"], keys["warmup"]).epochs_for(elapsed)
    assert miss(epochs) <= min(miss(max(epochs - 1, 1)), miss(epochs + 1))
