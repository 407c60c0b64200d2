"""What a GPU needs of the torch path, as far as it can be shown without one."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from plain import FOUR_ITEMS, problem_of

import semdyn
from semdyn.engine.training.train import begin, train
from semdyn.sweep.guards import SMALLEST_START

ALGORITHMS = ["flow", "gd", "sgd"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_chunk_of_steps_never_reads_from_the_device(algorithm, monkeypatch):
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    # A tensor on the meta device has no values, so whatever would wait for them raises.
    problems = [problem_of(np.eye(2), algorithm=algorithm, learning_rate=0.1, t_max=5.0)]
    runs, _ = begin(problems).next_chunk()
    with torch.inference_mode():
        history = begin(problems, "meta").chunk({n: part.to("meta") for n, part in runs.items()}, 1)
    assert history["state"].is_meta


def test_drawing_the_next_batch_in_a_thread_changes_no_bit(monkeypatch):
    monkeypatch.setattr("semdyn.planning.cost.COMPILED_BATCH_RUNS", 2)
    sweep = {"data": {"model": "tree", "n_features": 20, "flip": [0.1, 0.2]}, "seeds": 5}
    plain = semdyn.simulate(sweep, device="cpu")
    monkeypatch.setattr("semdyn.job.work.draws_ahead", lambda _: True)
    assert np.isfinite(plain.strength).all()
    assert semdyn.simulate(sweep, device="cpu").equals(plain)


def test_float32_keeps_three_digits_at_its_smallest_start_outside_the_two_sided_basis():
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=(3, 9)), full_matrices=False)
    keys = {"algorithm": "sgd", "learning_rate": 0.1, "t_max": 40.0, "hidden": 8}
    single, double = (
        train(
            [problem_of(u * [3, 1, 0.5] @ vt, dtype=d, eps0=SMALLEST_START["float32"][1], **keys)]
        )
        for d in ("float32", "float64")
    )
    assert_allclose(single.crossing, double.crossing, rtol=1e-3, equal_nan=False)


@pytest.mark.parametrize("algorithm", ["gd", "flow"])
@pytest.mark.parametrize("allowed", ["high", "medium"])
def test_float32_is_never_multiplied_in_fewer_bits(algorithm, allowed, monkeypatch):
    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if function.__name__.endswith(("mm", "matmul")):
                seen.add(torch.backends.cuda.matmul.allow_tf32)
            return function(*arguments, **(keywords or {}))

    seen, keys = set(), {"algorithm": algorithm, "t_max": 1.0, "learning_rate": 0.1}
    monkeypatch.setenv("SEMDYN_COMPILED", "0")
    torch.set_float32_matmul_precision(allowed)  # TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1 means high
    try:
        with Watching():
            train([problem_of(FOUR_ITEMS, dtype="float32", **keys)])
        assert torch.get_float32_matmul_precision() == allowed
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {False}
