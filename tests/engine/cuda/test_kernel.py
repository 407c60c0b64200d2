"""The fused CUDA kernel against autograd, on a simulated GPU and on any real one."""

import re
import subprocess
from importlib.metadata import distribution

import numpy as np
import plain_modules as modules
import plain_recipes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import FOUR_ITEMS, problem_of
from plain_phases import BASE, FLOW, SIGMOID, assert_equals_autograd, drawn_phases, task_of
from simulated_gpu import ORDERS

from semdyn.data import Table
from semdyn.engine.cuda.driver import DriverError
from semdyn.engine.cuda.sizing import threads_per_run, working_bytes
from semdyn.engine.cuda.trainer import kernel_of
from semdyn.engine.paths import path_of, traced_batch
from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin, outcome_of, train

pytestmark = pytest.mark.slow

PTXAS = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
SGD, DEEP = (
    {"algorithm": "sgd", "batch_size": 2},
    {"depth": 3, "hidden": {1: 2, 2: 5}, "bias": True},
)
ADAM = {"optimizer": "adam", "objective": "cross_entropy", "activation": "sigmoid"} | SIGMOID
DAMAGED = {"lesion_weights": 0.2, "weight_decay": 0.1, "frozen": (1,), "activation": "relu"}
# Between them these have every part of the maths: a table's shape, its options, keys, threads.
KINDS = {
    "gram": ((23, 9), [], {"hidden": 2, "momentum": 0.5}, 64),
    "shallow": ((3, 4), ["frequencies"], {"depth": 1}, 1),
    "online": ((5, 3), ["observed"], SGD | DAMAGED, 1),
    "rumelhart": ((5, 13), ["inputs", "context", "observed"], SGD | DEEP | ADAM, 32),
    "shown": ((4, 3), ["frequencies"], SGD | ADAM | {"hidden": 2, "weight_decay": 0.1}, 1),
    "adam": ((3, 2), ["inputs"], ADAM | {"hidden": 2}, 1),
    "damaged": ((9, 12), ["frequencies"], SGD | DAMAGED | {"hidden": 8}, 128),
    "flow-thread": ((2, 3), [], FLOW | {"hidden": 2}, 1),
    "flow-block": ((4, 9), [], FLOW | {"activation": "tanh", "bias": True}, 32),
}
TIED = np.eye(5) + 0.2  # one mode, and then four that tie
SHORT = {"learning_rate": 0.25, "t_max": 4.0, "eps0": 0.003, "snapshots": 3, "rtol": 1e-6}


def kind(name):
    shape, options, keys, threads = KINDS[name]
    task = task_of(shape, np.random.default_rng(0), *options)
    return task, BASE | {"epochs": 3, "eps0": 0.2} | keys, threads


def assert_assembles(problems, folder, architectures):
    kernel = kernel_of(traced_batch(batch_of(problems, keep_states=False)))
    (folder / "kernel.ptx").write_text(kernel.ptx)
    for architecture in architectures:
        command = [PTXAS, "--warning-as-error", f"--gpu-name={architecture}", "kernel.ptx"]
        subprocess.run(command, cwd=folder, check=True)


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_layout_equals_autograd_and_assembles(name, card, use_threads, tmp_path):
    task, keys, threads = kind(name)
    use_threads(threads)
    assert_equals_autograd([(task, keys)], paths="1", device="cuda")
    assert not card or card.launches
    problems = start_runs([(Phase(task, Settings.of(keys)), 0)])
    assert problems[0].layout.dense.gram == (name == "gram")
    assert_assembles(problems, tmp_path, ["sm_75", "sm_80", "sm_90", "sm_120"])


@pytest.mark.parametrize(
    ("keys", "threads"),
    [
        (SGD | {"objective": "cross_entropy", "optimizer": "mixing"}, 1),
        ({"objective": "huber", "optimizer": ("muon", {"iterations": 1})}, 32),
    ],
)
def test_a_whole_recipe_equals_a_plain_loop_and_assembles(
    keys, threads, card, use_threads, tmp_path
):
    use_threads(threads)
    task = plain_recipes.task_of((4, 3), 0, "blocks", "frequencies", block_epochs=1)
    keys = keys | {"output_activation": "softmax", "schedule": "cosine", "rate_factor": {"1": 2}}
    keys |= {"hidden": 2, "epochs": 4, "snapshots": 5}
    plain_recipes.assert_equals_plain_loop(task, [keys], ["kernel"], device="cuda")
    trainer = begin(plain_recipes.problems_of(task, keys, [0]), "cuda")
    (tmp_path / "kernel.ptx").write_text(kernel_of(trainer.batch).ptx)
    command = [PTXAS, "--warning-as-error", "--gpu-name=sm_90", "kernel.ptx"]
    subprocess.run(command, cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("blocks", "keys", "options", "threads"),
    [
        ("shared", modules.SGD | {"batch_size": 2, "momentum": 0.5}, [], 1),
        ("assorted", modules.SGD | {"batch_size": 1}, ["inputs", "context"], 32),
    ],
    ids=["thread", "warp"],
)
def test_a_module_equals_plain_torch_in_any_order_of_the_threads_and_assembles(
    blocks, keys, options, threads, card, use_threads, float64, tmp_path
):
    use_threads(threads)
    task = modules.task_with(*options)
    problems = modules.begun(modules.phase_of(task, keys, blocks), 0, 1)
    assert begin(problems, "cuda").path == "kernel"
    first, *others = in_every_order(card, problems) if card else [train(problems, device="cuda")]
    for seed, problem in enumerate(problems):
        plain = modules.Plain(task.table, seed, blocks).train(keys)
        plain.assert_equals(modules.named(problem, first.final[seed]))
    for outcome in others:
        assert_array_equal(outcome.final, first.final)
    assert_assembles(problems, tmp_path, ["sm_75", "sm_120"])


@pytest.mark.parametrize("seed", range(2))
def test_drawn_phases_equal_autograd(seed, card):
    assert_equals_autograd(drawn_phases(seed), seed, paths="1", device="cuda")


@pytest.mark.parametrize(
    ("algorithm", "threads", "dtype"),
    [("gd", 1, "float64"), ("gd", 64, "float64"), ("sgd", 1, "float32"), ("flow", 32, "float32")],
)
def test_the_record_is_that_of_torch(
    algorithm, threads, dtype, card, use_threads, monkeypatch, tmp_path
):
    use_threads(threads)
    keys = SHORT | {"algorithm": algorithm, "dtype": dtype, "hidden": 5, "modes": 3}
    problems = [problem_of(TIED, seed=seed, **keys) for seed in range(34 if threads == 1 else 2)]
    ours = train(problems, device="cuda", keep_states=True)
    assert_assembles(problems, tmp_path, ["sm_75", "sm_80", "sm_90", "sm_120"])
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    theirs = train(problems, keep_states=True)
    assert np.isfinite(theirs.crossing[:, :, :2]).all()
    tolerance = 1e-10 if dtype == "float64" else 1e-4
    for name, expected in vars(theirs).items():
        assert_allclose(getattr(ours, name), expected, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("algorithm", "threads"), [("sgd", 1), ("gd", 32), ("flow", 32)])
def test_the_least_test_loss_is_that_of_torch(algorithm, threads, card, use_threads, monkeypatch):
    use_threads(threads)
    table = Table(TIED + np.eye(5)[0], test_values=TIED / 2)
    keys = SHORT | {"algorithm": algorithm, "hidden": 2, "modes": 1, "learning_rate": 0.1}
    problems = start_runs([(Phase(Task(table), Settings.of(keys)), seed) for seed in range(2)])
    ours = train(problems, device="cuda").least_test_loss
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    assert ((ours[:, 1] > 0) & (ours[:, 1] < 4)).all()
    assert_allclose(ours, train(problems).least_test_loss, rtol=1e-7)


@pytest.mark.parametrize("threads", [1, 32])
def test_neither_launches_nor_a_checkpoint_change_a_bit(threads, card, use_threads):
    use_threads(threads)
    keys = SHORT | {"algorithm": "sgd", "epochs": None}
    problems = [problem_of(FOUR_ITEMS, **keys | {"t_max": t_max}) for t_max in (1.5, 0.5)]
    whole, stopped, resumed = (
        train(problems, device="cuda"),
        *(begin(problems, "cuda") for _ in "ab"),
    )
    stopped.steps_per_launch = 3
    stopped.advance()
    assert stopped.progress == 0.75
    resumed.restore(stopped.save())
    while not resumed.finished:
        resumed.steps_per_launch = 1
        resumed.advance()
    for name, expected in vars(whole).items():
        assert_array_equal(getattr(outcome_of(problems, resumed), name), expected, err_msg=name)


def in_every_order(card, problems):
    outcomes = []
    for card.order in ORDERS:
        card.fault = None
        outcomes.append(train(problems, device="cuda"))
    return outcomes


@pytest.mark.parametrize("name", ["gram", "rumelhart", "flow-block"])
def test_the_order_of_the_threads_changes_no_bit(name, simulated, use_threads, monkeypatch):
    monkeypatch.setattr("semdyn.engine.paths._kernel_serves", lambda *_: True)
    task, keys, threads = kind(name)
    use_threads(threads)
    first, *others = in_every_order(simulated, start_runs([(Phase(task, Settings.of(keys)), 0)]))
    for outcome in others:
        for variable, expected in vars(first).items():
            assert_array_equal(getattr(outcome, variable), expected, err_msg=variable)


def without(pattern, replacement, which):
    """A change to one of the places in the training routine that match a pattern."""

    def mutation(code):
        start = code.index("define double @advance")
        match = list(re.finditer(pattern, code[start : code.index("\n}", start)]))[which]
        return (
            code[: start + match.start()] + match.expand(replacement) + code[start + match.end() :]
        )

    return mutation


@pytest.mark.parametrize("order", ORDERS)
def test_the_comparison_fails_when_a_barrier_is_removed(order, simulated, use_threads, monkeypatch):
    monkeypatch.setattr("semdyn.engine.paths._kernel_serves", lambda *_: True)
    task, keys, threads = kind("gram")
    use_threads(threads)
    simulated.mutation, simulated.order = (
        without(r"call void @llvm.nvvm.barrier0\(\)", "", 3),
        order,
    )
    with pytest.raises((AssertionError, DriverError)):
        assert_equals_autograd([(task, keys)], paths="1", device="cuda")


@pytest.mark.parametrize("name", ["gram", "shallow"])
def test_the_comparison_fails_when_an_index_leaves_its_array(
    name, simulated, use_threads, monkeypatch
):
    monkeypatch.setattr("semdyn.engine.paths._kernel_serves", lambda *_: True)
    task, keys, threads = kind(name)
    use_threads(threads)
    # The copy of the state runs one entry too far, which changes no result.
    simulated.mutation = without(r"icmp slt", "icmp sle", 0)
    with pytest.raises(DriverError, match="ILLEGAL_ADDRESS"):
        assert_equals_autograd([(task, keys)], paths="1", device="cuda")
    assert simulated.fault == "an index left its array"


def test_the_estimate_of_shared_memory_is_near_the_kernels():
    for shape, keys in [
        ((8, 36), {"hidden": 16} | FLOW),
        ((64, 64), {"hidden": 8}),
        ((32, 36), ADAM),
    ]:
        phase = Phase(task_of(shape, np.random.default_rng(0)), Settings.of(BASE | keys))
        (problem,) = start_runs([(phase, 0)])
        kernel = kernel_of(batch_of([problem], keep_states=False))
        assert 2 / 3 < working_bytes(problem.layout) / kernel.shared_bytes < 1.5
    phase = modules.phase_of(
        task_of((32, 36), np.random.default_rng(0)), modules.GD, "gated", width=15
    )
    (problem,) = modules.begun(phase, 0)
    kernel = kernel_of(traced_batch(batch_of([problem], keep_states=False)))
    assert 2 / 3 < working_bytes(problem.layout) / kernel.shared_bytes < 1.5
    assert path_of(problem_of(np.eye(300), hidden=100).layout, "cuda") == "torch"


def test_a_tiny_network_with_many_tied_modes_is_not_left_to_one_thread():
    problem = problem_of(np.eye(64), hidden=1, modes=1, algorithm="gd", **SHORT)
    assert threads_per_run(problem.layout) == 1
    assert kernel_of(batch_of([problem], keep_states=False)).shared_bytes
