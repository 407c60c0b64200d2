"""The largest curvature of the objective, by Lanczos iteration.

For a dense network, products with the Hessian come from the complex-step derivative of the
gradient: for a tiny h, Im ∇L(w + ih·v)/h is Hv, with no cancellation. A module or an objective that
is written in torch gets them from autograd.
"""

from collections.abc import Callable

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.dense import DenseEvaluation
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run
from semdyn.seeding import Stream, generator

# The imaginary step h. Nothing is subtracted, so it can be tiny without losing digits.
STEP = 1e-100
# Taken off every weight, so that a relu whose drive is exactly 0 stays off, as in training.
RELU_OFFSET = 1e-150
# An eigenvalue is found when its residual is this share of the Hessian's norm.
TOLERANCE = 1e-7
# The iterations after which the residual is checked.
CHECKS = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)


class Sharpness(Measure):
    """The largest eigenvalue of the objective's Hessian, over the weights that can learn."""

    name = "sharpness"
    any_network = True
    needs_states = True
    variables = {"sharpness": Variable(("snapshot",), "largest curvature of the objective")}

    def measure(self, run: Run) -> dict[str, Array]:
        free = _free(run)
        if not free.any():
            return {}
        start = free * generator(0, Stream.ORDER).standard_normal(len(free))
        if run.settings.module or "objective" in run.settings.code:
            parts = [_by_autograd(run, snapshot, free, start) for snapshot in range(len(run.time))]
        else:
            parts = [_by_complex_step(run, chunk, free, start) for chunk in run.chunks()]
        return {"sharpness": np.concatenate(parts) + run.settings.train.weight_decay}


def _free(run: Run) -> Array:
    """Return a flat mask of the weights and biases that are neither frozen nor removed."""
    layout, intact = run.problem.layout, run.problem.state.intact
    learning = [
        np.full(shape, index not in layout.frozen) & intact.get(index, True)
        for index, shape in enumerate(layout.table_shapes)
    ]
    return np.concatenate([part.ravel() for part in learning])


def _by_autograd(run: Run, snapshot: int, free: Array, start: Array) -> Array:
    """Return the loss's largest curvature at one snapshot, (1,)."""
    from semdyn.measures.on_torch import as_in_training, hessian

    layout, module = run.problem.layout, run.settings.module
    learning = [index for index in range(len(layout.shapes)) if index not in layout.frozen]
    owners = np.repeat(range(len(layout.shapes)), np.prod(layout.table_shapes, axis=1))
    kept = np.isin(owners, learning)
    tolerance = max(TOLERANCE, 100 * float(np.finfo(module.dtype if module else float).eps))

    def search() -> Array:
        times = hessian(run.problem, run.at(snapshot).drive_module(), learning)
        return _largest_eigenvalues(
            lambda rows, vectors: times(vectors[0]) * free[None, kept], start[None, kept], tolerance
        )

    return as_in_training(run.problem, search)


def _by_complex_step(run: Run, snapshots: slice, free: Array, start: Array) -> Array:
    """Return the loss's largest curvature at some snapshots."""
    table, layout = run.table, run.problem.layout
    given = {"inputs": table.inputs, "context": table.context, "targets": table.training_values}
    given["importance"] = run.problem.task.importance
    constants = {name: part.T for name, part in given.items() if part is not None}
    weights = _flatten(run.at(snapshots).weights) - RELU_OFFSET

    def hessian_times(rows: Array, vectors: Array) -> Array:
        moved = NUMPY.unpack((weights[rows] + 1j * STEP * vectors)[:, None], layout.table_shapes)
        evaluation = DenseEvaluation(layout.dense, NUMPY, layout.loss, constants, moved)
        downhill = evaluation.negative_gradients()
        return np.asarray(_flatten([part.imag for part in downhill]) * (free / -STEP))

    return _largest_eigenvalues(hessian_times, np.tile(start, (len(weights), 1)))


def _flatten(parts: list[Array]) -> Array:
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


def _largest_eigenvalues(
    multiply: Callable[[Array, Array], Array], start: Array, tolerance: float = TOLERANCE
) -> Array:
    """Return the largest eigenvalue of several symmetric operators, one for each row of `start`.

    `multiply(rows, vectors)` applies the operators of some rows. Each row iterates until its
    residual is within the tolerance. Lost orthogonality only repeats eigenvalues that have been
    found already, so no basis is kept.
    """
    found, rows = np.empty(len(start)), np.arange(len(start))
    vector, previous = start / np.linalg.norm(start, axis=1, keepdims=True), np.zeros_like(start)
    diagonal, off_diagonal = np.zeros((2, len(start), CHECKS[-1]))
    for step in range(CHECKS[-1]):
        image = multiply(rows, vector) - off_diagonal[rows, step - 1, None] * previous
        along = np.sum(image * vector, axis=1)
        image -= along[:, None] * vector
        size = np.linalg.norm(image, axis=1)
        # An iteration that has run out of directions repeats an entry, which adds no larger value.
        diagonal[rows, step] = np.where(vector.any(axis=1), along, diagonal[rows, 0])
        off_diagonal[rows, step] = size
        vector, previous = image / np.where(size > 0, size, 1)[:, None], vector
        count = step + 1
        if count in CHECKS:
            lower = diagonal[rows, None, :count] * np.eye(count)
            lower += off_diagonal[rows, None, :count] * np.eye(count, k=-1)
            values, vectors = np.linalg.eigh(lower)
            found[rows] = values[:, -1]
            unfinished = size * np.abs(vectors[:, -1, -1]) > tolerance * np.abs(values).max(axis=1)
            rows, vector, previous = rows[unfinished], vector[unfinished], previous[unfinished]
            if not len(rows):
                break
    return found
