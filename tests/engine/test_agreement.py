"""The compiled path, torch and plain autograd give one answer, also where strengths oscillate."""

import numpy as np
import plain
import pytest
import torch
from numpy.testing import assert_allclose
from plain import (
    FOUR_ITEMS,
    autograd_descent,
    drawn,
    on_both_paths,
    parameters,
    problem_of,
    scipy_flow,
    seeds,
    strengths,
)
from scipy.optimize import brentq

import semdyn
from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.objectives import OBJECTIVES, Objective
from semdyn.engine.dynamics.optimizers import OPTIMIZERS, Optimizer

SHARES = np.array([0.01, 0.5, 0.99])


def drawn_problem(seed, algorithms):
    """Settings from all keys. Steps are long and starts large, so that strengths overshoot."""
    rng = np.random.default_rng([10, seed])

    def one_of(*values):
        return values[rng.integers(len(values))]

    table = one_of(FOUR_ITEMS, np.eye(5) + 0.2, *(rng.normal(size=rng.integers(2, 10, 2)),) * 3)
    table = 2 * table / np.linalg.norm(table, 2)
    algorithm, depth = one_of(*algorithms), one_of(1, 2, 2, 2, 3)
    inputs = np.linalg.qr(rng.normal(size=(len(table),) * 2))[0] * rng.uniform(0.6, 1, len(table))
    bias = one_of(False, False, True)
    rate = one_of(0.1, 0.25, 0.35) / (4 if bias else 1) / (2 if depth == 3 else 1)
    return problem_of(
        table,
        seed=seed,
        inputs=one_of(None, None, inputs),
        algorithm=algorithm,
        depth=depth,
        hidden=one_of(1, 2, 5, 9),
        activation=one_of("linear", "linear", "tanh", "sigmoid", *["relu"] * (algorithm != "flow")),
        output_activation=one_of("linear", "linear", "linear", "sigmoid"),
        bias=bias,
        init=one_of("gaussian", "gaussian", "decoupled"),
        eps0=one_of(1e-3, 0.05, 0.4),
        weight_decay=one_of(0.0, 0.0, 0.03),
        batch_size=one_of(1, 2, 3),
        learning_rate=rate,
        t_max=6.0 if algorithm == "flow" else 45 * rate,
        rtol=1e-10,
        modes=min(*table.shape, 3),
    )


def start_of(problem):
    return drawn(problem) if problem.settings.network.init == "gaussian" else problem.state.weights


def first_crossings(problem, history):
    """The first upward crossings, (mode, 3), and whether a strength falls back below a level."""
    curves, goals = np.swapaxes([strengths(problem, weights) for weights in history], 0, 1)
    count = problem.layout.modes
    gaps = curves[:, :count, None] - goals[0, :count, None] * SHARES
    times = np.full(gaps.shape[1:], np.nan)
    for mode, kind in np.argwhere((gaps >= 0).any(0)):
        gap = gaps[:, mode, kind]
        after = np.argmax(gap >= 0)
        times[mode, kind] = after and after - gap[after] / (gap[after] - gap[after - 1])
    return times * problem.settings.tick, ((gaps[:-1] >= 0) & (gaps[1:] < 0)).any()


def assert_descends_as_autograd(problem):
    history = autograd_descent(problem, start_of(problem))
    crossings, oscillates = first_crossings(problem, history)
    for outcome in on_both_paths([problem]):
        for ours, theirs in zip(parameters(problem, outcome.final[0]), history[-1], strict=True):
            assert_allclose(ours, theirs, rtol=0, atol=1e-10)
        assert_allclose(outcome.crossing[0], crossings, rtol=0, atol=1e-8)
    return oscillates


@pytest.mark.parametrize("seed", seeds(6, 24))
def test_drawn_descents_agree(seed):
    assert_descends_as_autograd(drawn_problem(seed, ["gd", "gd", "sgd"]))


def test_descents_agree_where_a_strength_rises_past_a_level_and_falls_back():
    keys = {"algorithm": "gd", "learning_rate": 0.35, "t_max": 14.0, "eps0": 0.3}
    problems = [problem_of(FOUR_ITEMS, seed=seed, **keys) for seed in range(6)]
    oscillating = [assert_descends_as_autograd(problem) for problem in problems]
    assert sum(oscillating) >= 3


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_drawn_flows_agree(seed):
    problem = drawn_problem(seed, ["flow"])
    reference, times = scipy_flow(problem, start_of(problem)), np.linspace(0, 6, 61)
    curves, goals = np.swapaxes([strengths(problem, reference(time)) for time in times], 0, 1)

    def gap(time, mode, level):
        return strengths(problem, reference(time))[0][mode] - level

    def crossing(mode, level):
        after = np.flatnonzero(curves[:, mode] >= level)
        if not after.size:
            return np.nan
        return after[0] and brentq(gap, *times[after[0] - 1 : after[0] + 1], args=(mode, level))

    modes = range(problem.layout.modes)
    expected = [[crossing(mode, level) for level in goals[0, mode] * SHARES] for mode in modes]
    for outcome in on_both_paths([problem]):
        for ours, theirs in zip(parameters(problem, outcome.final[0]), reference(6), strict=True):
            assert_allclose(ours, theirs, rtol=0, atol=1e-8)
        assert_allclose(outcome.crossing[0], expected, rtol=0, atol=1e-6)


@pytest.mark.slow
def test_a_sweep_from_large_starts_has_the_same_times_on_both_paths(monkeypatch):
    sweep = {
        "data": {"model": "four_items"},
        "network": {"eps0": 1},
        "train": {"algorithm": "gd", "learning_rate": 0.2, "t_max": 20},
        "seeds": 200,
    }
    results = []
    for compiled in "10":
        monkeypatch.setenv("SEMDYN_COMPILED", compiled)
        results.append(semdyn.simulate(sweep, device="cpu"))
    assert (results[0].status == 0).sum() > 100
    for name in ("status", "t_half", "t_tot", "t_trans"):
        assert_allclose(results[0][name], results[1][name], rtol=1e-9, atol=1e-9, err_msg=name)


# What a contributor would add: each is one object, and one line in a registry.
SILU = Activation(
    lambda xp, x: x * xp.sigmoid(x),
    lambda xp, gradient, x, y: gradient * (y + xp.sigmoid(x) * (1.0 - y)),
)
PSEUDO_HUBER = Objective(
    lambda xp, out: xp.sqrt(1.0 + out.error * out.error) - 1.0,
    lambda xp, out: out.backward(xp, out.error / xp.sqrt(1.0 + out.error * out.error)),
)


def adagrad(xp, constants, direction, weights, squares):
    squares = squares + direction * direction
    return weights + constants["learning_rate"] * direction / (xp.sqrt(squares) + 1e-10), squares


@pytest.mark.parametrize("algorithm", ["gd", "sgd"])
def test_a_new_activation_objective_and_optimiser_run_on_every_back_end(algorithm, monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "silu", SILU)
    monkeypatch.setitem(OBJECTIVES, "huber", PSEUDO_HUBER)
    monkeypatch.setitem(OPTIMIZERS, "adagrad", Optimizer(adagrad, slots=lambda shape: [shape]))
    monkeypatch.setitem(plain.FUNCTIONS, "silu", torch.nn.functional.silu)
    monkeypatch.setitem(plain.LOSSES, "huber", lambda y, t: (1 + (t - y) ** 2).sqrt() - 1)
    monkeypatch.setitem(plain.OPTIMIZERS, "adagrad", lambda w, train: torch.optim.Adagrad(w, 0.1))
    keys = {"algorithm": algorithm, "learning_rate": 0.1, "t_max": 3.0, "eps0": 0.05}
    # The last two are linear networks, which they must keep out of the SVD basis.
    for new in {"activation": "silu"}, {"objective": "huber"}, {"optimizer": "adagrad"}:
        assert_descends_as_autograd(problem_of(FOUR_ITEMS, **keys, **new))


@pytest.mark.parametrize("key", ["objective", "optimizer"])
def test_what_is_new_gets_no_twin(key, monkeypatch):
    from semdyn.measures.validity import predictable_start

    registry, default = {"objective": (OBJECTIVES, "squared"), "optimizer": (OPTIMIZERS, "plain")}[
        key
    ]
    monkeypatch.setitem(registry, "new", registry[default])
    keys = {"algorithm": "gd", "learning_rate": 0.001, "t_max": 3.0}
    assert np.isfinite(predictable_start(problem_of(FOUR_ITEMS, **keys))).all()
    assert np.isnan(predictable_start(problem_of(FOUR_ITEMS, **keys, **{key: "new"}))).all()
