"""A module trains as it does in plain torch, on every path that can take it."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds
from plain_modules import (
    FLOW,
    GD,
    SGD,
    Plain,
    begun,
    continued,
    named,
    on_path,
    paths_of,
    phase_for,
    phase_of,
    task_with,
)

from semdyn.data import Table
from semdyn.engine.dynamics import flow
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin, outcome_of, train

pytestmark = pytest.mark.usefixtures("float64")
ADAM = {"optimizer": "adam", "adam_eps": 1e-3}  # which keeps rounding from moving a dead weight
SMOOTH = ["tanh", "residual", "gated", "shared", "unused", "reservoir", "gru", "attention"]


def finish(trainer):
    while not trainer.finished:
        trainer.advance()
    return trainer


def assert_equals_torch(task, keys, blocks):
    """Returns the fastest path."""
    phase, runs = phase_of(task, keys, blocks), (3, 40)
    plain = [Plain(task.table, seed, blocks).train(keys) for seed in runs]
    for path in paths_of(phase):
        problems = begun(on_path(phase, path), *runs)
        trainer = finish(begin(problems))
        assert trainer.path == path
        outcome = outcome_of(problems, trainer)
        assert np.abs(outcome.final[0] - problems[0].state.values).max() > 1e-3
        for row, run in enumerate(plain):
            run.assert_equals(named(problems[row], outcome.final[row]))
    for row, run in enumerate(plain):
        assert outcome.loss[row, -1] == pytest.approx(run.recorded(keys)[0], abs=1e-10)
    return phase.settings.module.path


@pytest.mark.parametrize("seed", seeds(2, 4))
def test_random_modules_equal_plain_torch(seed):
    rng = np.random.default_rng([23, seed])

    def one_of(*values):
        return values[rng.integers(len(values))]

    keys = [GD, SGD, FLOW][seed % 3] | {"weight_decay": one_of(0, 0.1)}
    keys |= {} if seed % 3 == 2 else one_of({}, {"momentum": 0.5}, ADAM)
    sigmoid = {"output_activation": "sigmoid"}
    keys |= one_of({}, sigmoid, sigmoid | {"objective": "cross_entropy"})
    keys |= one_of({}, {"frozen": ("decode.bias",)}, {"frozen": ("encode",)})
    options = [name for name in ("inputs", "context", "frequencies", "observed") if one_of(0, 1)]
    blocks = " ".join(np.roll(SMOOTH, -2 * seed)[[0, 1, rng.integers(2, 6)]])
    assert assert_equals_torch(task_with(*options, seed=seed), keys, blocks) != "loop"


@pytest.mark.parametrize(
    ("blocks", "keys", "options", "path"),
    [
        ("shared unused reservoir relu", GD | {"weight_decay": 0.1}, [], "compiled"),
        ("gru", GD, ["inputs"], "compiled"),
        ("lazy root", SGD, ["inputs"], "torch"),
        ("branching unused", SGD | ADAM | {"weight_decay": 0.1}, [], "loop"),
        ("dropout tanh dropout", SGD, ["frequencies"], "loop"),
        ("batch_norm", GD | {"momentum": 0.5}, ["frequencies"], "loop"),
        ("centred", FLOW | {"t_max": 0.01}, ["frequencies"], "loop"),
        ("clamped", GD, [], "loop"),
        ("hooked", GD, [], "loop"),
        ("annealed", SGD, [], "loop"),
        ("chosen", GD, [], "loop"),
        ("rounded", GD, [], "loop"),
        ("spectral", GD, [], "loop"),
        ("complex", GD | ADAM, [], "loop"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_plain_torch_allows(blocks, keys, options, path):
    assert assert_equals_torch(task_with(*options), keys, blocks) == path


@pytest.mark.parametrize("blocks", ["gated", "batch_norm"])
def test_float32_is_near_float64(blocks):
    task = task_with()
    phase, plain = phase_of(task, GD | {"dtype": "float32"}, blocks), Plain(task.table, 1, blocks)
    plain.train(GD)
    for path in paths_of(phase):
        [problem] = begun(on_path(phase, path), 1)
        final = train([problem]).final[0]
        assert_array_equal(final, final.astype(np.float32))
        plain.assert_equals(named(problem, final), atol=1e-5)


def test_snapshots_read_the_predictions_in_evaluation_mode():
    task, blocks = task_with(), "batch_norm dropout"
    [problem] = begun(phase_of(task, GD, blocks), 2)
    outcome, plain = train([problem], keep_states=True), Plain(task.table, 2, blocks)
    u, _, vt = np.linalg.svd(task.table.values.T)
    network, weights = problem.layout.network, problem.state.basis.restore(outcome.states[0])
    response = network.respond(weights, task.patterns, 2)
    assert list(response.activities) == ["encode", "blocks.0", "blocks.1", "blocks", "decode"]
    for snapshot in range(3):
        loss, predictions = plain.recorded(GD)
        assert outcome.loss[0, snapshot] == pytest.approx(loss, abs=1e-10)
        strength = np.diag(u.T @ predictions.T @ vt.T)[:2]
        assert_allclose(outcome.strength[0, snapshot], strength, atol=1e-10)
        assert_allclose(response.predictions[snapshot], predictions.T, atol=1e-10)
        hidden = plain.module.encode(torch.eye(6)).detach()
        assert_allclose(response.activities["encode"][snapshot], hidden.T, atol=1e-10)
        module = network.rebuilt([matrices[snapshot] for matrices in weights], 2)
        assert_allclose(module(torch.eye(6)).detach(), predictions, atol=1e-10)
        plain.train(GD | {"epochs": 3})


@pytest.mark.parametrize("blocks", ["reservoir", "dropout batch_norm"])
def test_a_run_depends_on_no_neighbour_and_no_checkpoint(blocks):
    task = task_with()
    keys = GD | {"epochs": 40, "momentum": 0.5}
    phase = phase_of(task, keys, blocks)
    wild = phase_of(task, keys | {"learning_rate": 1e3}, blocks)
    for path in paths_of(phase)[:2]:
        [alone], [diverging] = begun(on_path(phase, path), 5), begun(on_path(wild, path), 1)
        problems = [diverging, alone, *begun(on_path(phase, path), 6)]
        first, second = begin(problems), begin(problems)
        first.advance()
        assert first.finished == (path == "compiled")
        second.restore(first.save())
        whole, resumed = (outcome_of(problems, finish(trainer)) for trainer in (first, second))
        assert whole.diverged.tolist() == [True, False, False]
        assert_array_equal(resumed.final, whole.final)
        assert_array_equal(resumed.loss, whole.loss)
        # Batched products may round otherwise at another size of the batch.
        assert_allclose(whole.final[1], train([alone]).final[0], 0, 1e-13 * (path == "torch"))


def test_a_factorisation_that_fails_ends_only_its_own_run():
    task = task_with()
    phase, wild = (phase_of(task, GD | {"learning_rate": rate}, "root") for rate in (0.03, 1e60))
    problems = [*begun(wild, 1), *begun(phase, 2)]
    outcome = train(problems)
    assert outcome.diverged.tolist() == [True, False]
    Plain(task.table, 2, "root").train(GD).assert_equals(named(problems[1], outcome.final[1]))


def test_phases_carry_on_the_buffers_the_noise_and_the_optimiser():
    task, blocks = task_with(), "batch_norm dropout reservoir"
    plain, problem, outcome = Plain(task.table, 4, blocks), None, None
    for keys in GD | ADAM, SGD | ADAM | {"frozen": ("blocks.0",)}, SGD | {"momentum": 0.5}:
        phase = phase_of(task, keys, blocks)
        problem = continued(problem, outcome, phase) if problem else begun(phase, 4)[0]
        outcome = train([problem])
        plain.train(keys).assert_equals(named(problem, outcome.final[0]))


@pytest.mark.parametrize(
    ("damage", "zeros"),
    [
        ({"lesion_units": 0.5}, {"encode.weight": 12, "encode.bias": 2}),
        ({"lesion_weights": 0.25, "lesion_layer": "decode"}, {"decode.weight": 5}),
        ({"lesion_weights": 0.4, "lesion_layer": "decode.bias"}, {"decode.bias": 2}),
        (
            {"lesion_units": 0.25, "lesion_layer": "blocks.0.gru"},
            {f"blocks.0.gru.weight_{n}_l0": 12 for n in ("ih", "hh")}
            | {f"blocks.0.gru.bias_{n}_l0": 3 for n in ("ih", "hh")},
        ),
    ],
)
def test_what_a_lesion_removes_stays_removed(damage, zeros):
    task, keys = task_with(), GD | {"momentum": 0.5, "epochs": 3}
    [problem] = begun(on_path(phase_of(task, keys | damage, "gru"), "torch"), 1)
    plain, start = Plain(task.table, 1, "gru"), named(problem, problem.state.values)
    assert {name: np.sum(w == 0) for name, w in start.items() if (w == 0).any()} == zeros
    for name, parameter in plain.module.named_parameters():
        plain.masks[name] = torch.tensor(start[name] != 0)
        parameter.data *= plain.masks[name]
    final = train([problem]).final[0]
    plain.train(keys).assert_equals(named(problem, final))
    if "lesion_units" in damage:
        response = problem.layout.network.respond(problem.state.basis.restore(final), {}, 1)
        silent = ~response.activities[damage.get("lesion_layer", "encode")].any(axis=1)
        assert silent.mean() == damage["lesion_units"]


def test_noise_reaches_only_the_matrices_under_a_name():
    task, damage = task_with(), {"weight_noise": 0.5, "lesion_layer": "blocks"}
    before, after = (
        named(problem, problem.state.values)
        for keys in (GD, GD | damage)
        for problem in begun(phase_of(task, keys, "gated", width=20), 1)
    )
    changes = {name: np.std(after[name] - before[name]) for name in before}
    noisy = {"blocks.0.gate.weight": 0.5, "blocks.0.left.weight": 0.5}
    assert changes == pytest.approx(dict.fromkeys(before, 0) | noisy, rel=0.15)


def test_values_of_a_number_share_one_program():
    layouts = [
        begin(begun(phase_of(task_with(), GD, gain=gain), 0)).batch.layout for gain in (0.7, 1.3)
    ]
    assert layouts[0] == layouts[1]


@pytest.mark.parametrize("path", ["compiled", "torch"])
def test_a_flow_that_slides_along_a_kink_ends(path, monkeypatch):
    if path == "torch":
        monkeypatch.setattr(flow, "SHORT_STEPS", 30)  # which saves time
    keys = FLOW | {"t_max": 1.0, "rtol": 1e-10}
    sliding, smooth = (
        begun(on_path(phase_for("zoo:Folded", Task(Table(sign * np.eye(2))), keys), path), 0)[0]
        for sign in (-1, 1)
    )
    outcome = train([sliding, smooth])
    assert outcome.diverged.tolist() == [True, False]
    assert outcome.final[:, 0] == pytest.approx([0, 1 - 0.5 * np.exp(-2)], abs=1e-7)
