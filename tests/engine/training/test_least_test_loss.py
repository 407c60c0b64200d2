"""The least test loss is followed during training, whatever the snapshots."""

import numpy as np
import pytest
import torch
from plain import autograd_descent, on_both_paths, patterns, predict, scipy_flow, seeds
from scipy.optimize import minimize_scalar

import semdyn
from semdyn.data import Table
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import train

KEYS = {"hidden": 3, "eps0": 0.01, "modes": 1, "snapshots": 2, "t_max": 6.0, "rtol": 1e-10}
# The table's shape, whether only some entries are tested, and keys.
KINDS = {
    "rotated": ((5, 12), False, {"hidden": 6}),
    "gram": ((14, 20), False, {}),
    "scattered": ((5, 12), True, {"hidden": 6}),
    "gram, scattered": ((14, 20), True, {}),
    "tanh": ((5, 12), False, {"activation": "tanh", "bias": True}),
    "shallow": ((4, 6), False, {"depth": 1}),
}


def overfitting(kind, seed=0, **keys):
    shape, scattered, own = KINDS[kind]
    rng = np.random.default_rng([9, seed])
    clean = 3 * np.outer(*(rng.normal(size=n) / n**0.5 for n in shape))
    noisy = clean + rng.normal(size=shape) / max(shape) ** 0.5
    test = np.where(rng.random(shape) < 0.5, clean, np.nan) if scattered else clean
    phase = Phase(Task(Table(noisy, test_values=test)), Settings.of(KEYS | own | keys))
    [problem] = start_runs([(phase, seed)])
    assert problem.layout.dense.gram == (kind.startswith("gram") and keys.get("algorithm") != "sgd")
    return problem


def loss_on_test(problem, weights):
    weights = [torch.tensor(w) for w in weights]
    outputs = predict(problem.settings.network, weights, patterns(problem)[0]).numpy().T
    return np.nansum((outputs - problem.task.table.test_values) ** 2) / 2


def some(quick):
    return [pytest.param(k, marks=[pytest.mark.slow] * (k not in quick)) for k in KINDS]


@pytest.mark.parametrize("kind", some(["gram", "scattered"]))
def test_descent_finds_the_least_of_all_epochs(kind):
    algorithm = "sgd" if kind == "tanh" else "gd"
    problem = overfitting(kind, algorithm=algorithm, learning_rate=0.05)
    losses = [loss_on_test(problem, w) for w in autograd_descent(problem, problem.state.weights)]
    assert 0 < np.argmin(losses) < 120
    for outcome in on_both_paths([problem]):
        expected = [min(losses), 0.05 * np.argmin(losses)]
        assert outcome.least_test_loss[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("kind", some(["rotated"]))
def test_the_flow_finds_the_least_within_its_steps(kind):
    problem = overfitting(kind)
    flow, times = scipy_flow(problem, problem.state.weights), np.linspace(0, 6, 61)
    near = times[np.argmin([loss_on_test(problem, flow(time)) for time in times])]
    best = minimize_scalar(lambda t: loss_on_test(problem, flow(t)), (near - 0.1, near, near + 0.1))
    for outcome in on_both_paths([problem]):
        assert outcome.least_test_loss[0, 0] == pytest.approx(best.fun, rel=1e-8)
        assert outcome.least_test_loss[0, 1] == pytest.approx(best.x, rel=1e-6)


def test_runs_without_a_test_or_with_another_kind_share_a_batch():
    problems = [
        overfitting(kind, algorithm="gd", learning_rate=0.05) for kind in ("rotated", "scattered")
    ]
    untested = Phase(Task(Table(problems[0].task.table.values)), problems[0].settings)
    together = train([*problems, *start_runs([(untested, 0)])]).least_test_loss
    for row, problem in enumerate(problems):
        assert together[row] == pytest.approx(train([problem]).least_test_loss[0], rel=1e-12)


@pytest.mark.parametrize("init", ["decoupled", "balanced"])
def test_its_twin_needs_no_snapshots_either(init):
    runs = semdyn.simulate(
        data={"model": "teacher", "n_items": 12, "n_features": 8},
        network={"init": init, "hidden": 8},
        train={"t_max": 200},
        record={"snapshots": 2},
        seeds=3,
    )
    for name in ("least_test_loss", "t_least_test_loss"):
        assert runs[f"{name}_theory"].values == pytest.approx(runs[name].values, rel=1e-5)


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_it_depends_neither_on_snapshots_nor_on_t_max(seed):
    data = {"model": "teacher", "n_items": 12, "n_features": 8, "holdout": 0.2}
    which = list(range(8 * seed, 8 * seed + 8))
    coarse = semdyn.simulate(data=data, train={"t_max": 300}, record={"snapshots": 2}, seeds=which)
    fine = semdyn.simulate(data=data, train={"t_max": 20}, record={"snapshots": 2001}, seeds=which)
    assert (fine.least_test_loss > 0.999 * fine.test_loss.min("snapshot")).all()
    assert (coarse.least_test_loss <= fine.test_loss.min("snapshot") * (1 + 1e-7)).all()
    early = (coarse.t_least_test_loss < 20).values
    assert early.sum() > 4
    for name in ("least_test_loss", "t_least_test_loss"):
        assert coarse[name].values[early] == pytest.approx(fine[name].values[early], rel=1e-5)
