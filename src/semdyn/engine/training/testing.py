"""A run's test values in its basis, so that training can follow the test loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.data.modes import decompose
from semdyn.engine.training.problem import Problem


class Test(NamedTuple):
    """The constants that `Network.test_loss` reads, and what it leaves out."""

    constants: dict[str, Array]
    beyond: float  # the loss of the test values outside the basis, which no weight can change


def tests_of(problems: Sequence[Problem]) -> tuple[dict[str, Array], Array]:
    """Each `Test` of a batch, as arrays with a row for each run; no constants if none is tested."""
    given = [problem.task.table.test_values for problem in problems]
    if all(values is None for values in given):
        return {}, np.zeros(len(problems))
    scattered = any(values is not None and np.isnan(values).any() for values in given)
    tests = []
    for problem, values in zip(problems, given, strict=True):
        values = np.zeros_like(problem.task.table.values) if values is None else values
        tests.append((_scattered if scattered else _whole)(problem, values.T))
    constants = {}
    for name in tests[0].constants:
        arrays = [test.constants[name] for test in tests]
        shape = len(arrays[0]), max(1, *(array.shape[1] for array in arrays))
        constants[name] = np.array([padded(array, shape) for array in arrays])
    return constants, np.array([test.beyond for test in tests])


def _scattered(problem: Problem, values: Array) -> Test:
    """Single entries have a meaning only in the table's own basis, so predictions return to it."""
    layout, basis = problem.layout, problem.state.basis
    constants = {"test": np.nan_to_num(values), "tested": 1.0 - np.isnan(values)}
    if layout.rotate_output:
        constants["test_outputs"] = basis.outputs
    if layout.rotate_input:
        constants["test_inputs"] = basis.inputs.T
    return Test(constants, 0)


def _whole(problem: Problem, values: Array) -> Test:
    layout, basis, energy = problem.layout, problem.state.basis, np.sum(values**2) / 2
    if layout.rotate_output:
        values = basis.outputs.T @ values
    if layout.rotate_input:
        values = values @ basis.inputs
    if not layout.gram:
        return Test({"test": values}, energy - np.sum(values**2) / 2)
    modes = decompose(values)  # a teacher has few, and so costs a step next to nothing
    return Test({"test_left": modes.u * modes.s, "test_right": modes.v}, energy)
