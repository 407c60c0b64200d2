"""The PTX that a GPU is given, interpreted, against autograd and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain import autograd_descent, drawn, parameters, problem_of, scipy_flow
from plain_modules import GD, Plain, begun, named, phase_of, task_with
from ptx_interpreter import Block

from semdyn.engine.compiler.context import Signature
from semdyn.engine.compiler.memory import HostMemory
from semdyn.engine.compiler.trainer import LoadedBatch
from semdyn.engine.cuda.kernel import KERNEL, fused_kernel
from semdyn.engine.paths import traced_batch
from semdyn.engine.training.batching import batch_of

pytestmark = pytest.mark.slow
KEYS = {"learning_rate": 0.3, "t_max": 0.6, "eps0": 0.3, "snapshots": 2, "rtol": 1e-6}


class Interpreted(LoadedBatch):
    path = "kernel"

    def __init__(self, problem, threads, change=lambda ptx: ptx):
        batch = traced_batch(batch_of([problem], keep_states=False))
        kernel = fused_kernel(Signature.of(batch), threads)
        super().__init__(batch, kernel.run)
        runs, status = self._runs.whole, HostMemory(kernel.status, 1).whole
        spaces = {"global": bytearray(runs.tobytes() + status.tobytes())}
        spaces |= {name: bytearray(b"\xff" * kernel.scratch_bytes) for name in ("shared", "local")}
        with np.errstate(all="ignore"):
            Block(change(kernel.ptx), spaces).run(KERNEL, threads, [0, runs.nbytes, 99])
        runs[:] = np.frombuffer(spaces["global"][: runs.nbytes])


@pytest.mark.parametrize(
    ("algorithm", "threads"),
    [("gd", 32), ("sgd", 8), ("flow", 4), ("gd", 1), ("sgd", 1), ("flow", 1)],
)
def test_the_ptx_trains_rightly_and_without_a_race(algorithm, threads):
    problem = problem_of(np.eye(4) + 0.2, algorithm=algorithm, **KEYS)  # three modes tie
    if algorithm == "flow":
        expected, tolerance = scipy_flow(problem, drawn(problem))(0.6), KEYS["rtol"]
    else:
        expected, tolerance = autograd_descent(problem, drawn(problem))[-1], 1e-12
    final = Interpreted(problem, threads).record()["state"][0]
    for ours, theirs in zip(parameters(problem, final), expected, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("threads", [1, 4])
def test_the_ptx_of_a_module_trains_rightly_and_without_a_race(threads, float64):
    task, keys = task_with("inputs"), GD | {"epochs": 2}
    [problem] = begun(phase_of(task, keys, "assorted"), 0)
    final = Interpreted(problem, threads).record()["state"][0]
    Plain(task.table, 0, "assorted").train(keys).assert_equals(named(problem, final), atol=1e-12)


def test_the_interpreter_sees_the_race_that_a_missing_barrier_leaves():
    problem = problem_of(np.eye(4) + 0.2, algorithm="gd", **KEYS)
    with pytest.raises(AssertionError, match="a race"):
        Interpreted(problem, 32, lambda ptx: "//".join(ptx.rsplit("bar.sync", 12)))
