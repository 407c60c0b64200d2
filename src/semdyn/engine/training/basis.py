"""The basis in which a run trains: the table's singular vectors, extended to hold the weights.

**Rotation.** Let the table be USVᵀ. A linear network's loss is ½‖USVᵀ − W₂W₁‖². With A = W₁V and B
= UᵀW₂ for square U and V, that is ½‖S − BA‖², and gradient descent on A and B takes exactly the
same path. This is a change of variables, and holds from any start. It does not assume that the
modes are decoupled. It makes the targets diagonal, and gives each mode its own column of A and row
of B, so that a mode of size 1e-100 is not lost in the rounding errors of the others.
`networks.dense` decides which of the two sides may be rotated.

**Compression.** A table with 10,000 features and rank 8 gives only 8 columns of U. The rest of W₂
lies outside their span. It still counts in the loss and the predictions, but its targets are zero,
so a step only mixes its columns with each other. With 16 hidden units it therefore stays in the 16
dimensions where it began. So the basis is the table's 8 vectors and 16 more, and the last layer
trains with 24 rows in place of 10,000. The input side is compressed in the same way.

**Stored states** are in this basis, and its vectors are not stored with them. They are computed
again from the table and the starting weights. So every choice here must come out the same on any
machine, and is part of the stored format.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.task import Task

# Random columns count as linearly dependent on a table's if chance would bring them so close to its
# span less often than this.
COINCIDENCE = 1e-9


@dataclass(frozen=True, eq=False)
class Basis:
    """The basis in which one run trains. This class is the table's own, and rotates nothing."""

    layout: Layout
    task: Task

    def matrices(self, state: Array) -> list[Array]:
        """Unpack (…, size) states into a matrix for each parameter, in this basis."""
        return NUMPY.unpack(state[..., None, :], self.layout.shapes)

    def restore(self, state: Array) -> list[Array]:
        """Unpack states into a matrix for each parameter, in the table's own basis."""
        return [self.rotate_back(*part) for part in enumerate(self.matrices(state))]

    def rotate_back(self, index: int, matrix: Array) -> Array:
        """Rotate matrix `index` of `Layout.shapes`, or a slot of it, to the table's own basis."""
        return matrix


@dataclass(frozen=True, eq=False)
class SvdBasis(Basis):
    """A dense network's basis. Training needs none of its vectors, so they are found on demand."""

    # After a random start: the first layer's transpose and the last layer, as they were drawn. They
    # define the vectors beyond the table's span.
    drawn: tuple[Array | None, Array | None] = (None, None)
    # After `rotate_any`: the input and output vectors themselves.
    vectors: tuple[Array, Array] | None = None

    @cached_property
    def inputs(self) -> Array:
        """The vectors of a rotated input side, (input, width). Unused columns are zero."""
        if self.vectors:
            return self.vectors[0]
        return _extended_span(self.task.modes.v, self.drawn[0], self.layout.dense.widths[0])

    @cached_property
    def outputs(self) -> Array:
        """The vectors of a rotated output side, (feature, width). Unused columns are zero."""
        if self.vectors:
            return self.vectors[1]
        return _extended_span(self.task.span, self.drawn[1], self.layout.dense.widths[-1])

    def rotate_back(self, index: int, matrix: Array) -> Array:
        dense = self.layout.dense
        if dense.rotate_input and index == 0:
            matrix = matrix @ self.inputs.T
        if dense.rotate_output and dense.parameters[index].layer == dense.depth:
            matrix = self.outputs @ matrix
        return matrix


def rotate_any(
    layout: Layout, task: Task, groups: Sequence[Sequence[Array]]
) -> tuple[list[list[Array]], Basis]:
    """Rotate one run's weights, of any rank, into a basis that holds them. Return both.

    `groups` has a list for each weight matrix and bias: the matrix in the table's own basis, and
    then its slots.
    """
    parts, inputs, outputs = [list(group) for group in groups], np.empty(0), np.empty(0)
    if layout.dense.rotate_output:
        last = parts[layout.dense.depth - 1 :: layout.dense.depth]
        outputs = _spanning_vectors(
            task.span, [part for group in last for part in group], layout.dense.widths[-1]
        )
        for group in last:
            group[:] = [outputs.T @ part for part in group]
    if layout.dense.rotate_input:
        inputs = _spanning_vectors(
            task.modes.v, [part.T for part in parts[0]], layout.dense.widths[0]
        )
        parts[0] = [part @ inputs for part in parts[0]]
    return parts, SvdBasis(layout, task, vectors=(inputs, outputs))


def _spanning_vectors(span: Array, matrices: Sequence[Array], width: int) -> Array:
    """Return `width` vectors that begin with `span`, and span the columns of `matrices` too.

    The extra vectors are the polar factor of what lies outside the span. If the weights have low
    rank, QR would choose vectors by rounding errors, and a stored state would mean something else
    on another machine. The weights that the polar factor restores do not depend on rounding.
    """
    units, columns = len(span), np.hstack(matrices)
    if width == units:
        return completed(span)
    u, _, vt = np.linalg.svd(columns - span @ (span.T @ columns), full_matrices=False)
    beyond = u @ vt
    return padded(np.hstack([span, beyond - span @ (span.T @ beyond)]), (units, width))


def completed(span: Array) -> Array:
    """Extend a span to a square orthogonal matrix that is the same on every machine.

    The new columns come from random numbers with a fixed seed. If the table was itself drawn from
    those numbers, they add no direction, and the next seed is tried.
    """
    units = len(span)
    for seed in count():
        drawn = np.random.default_rng(seed).standard_normal((units, units))
        if _compress(drawn[None], span.T @ drawn[None], lambda: span, units)[1].all():
            break
    return _extended_span(span, drawn, units)


def rotate_random(
    layout: Layout, tasks: Sequence[Task], drawn: Sequence[Array]
) -> tuple[list[Array], list[Basis]]:
    """Rotate standard normal layers, (run, to, from), into their runs' bases. Return both.

    Random weights have full rank, so this can treat all runs at once and never form their basis
    vectors.
    """
    layers, last, independent = list(drawn), drawn[-1], np.ones(len(tasks), dtype=bool)
    if layout.dense.rotate_output:
        shared = tasks.count(tasks[0]) == len(tasks)
        inside = tasks[0].project(last) if shared else np.array([*map(Task.project, tasks, last)])
        layers[-1], independent = _compress(
            last, inside, lambda: [task.span for task in tasks], layout.dense.widths[-1]
        )
    first = layers[0].mT
    if layout.dense.rotate_input:
        spans = np.array([task.modes.v for task in tasks])
        rotated, input_independent = _compress(
            first, spans.mT @ first, lambda: spans, layout.dense.widths[0]
        )
        layers[0], independent = rotated.mT, independent & input_independent
    bases: list[Basis] = [
        SvdBasis(layout, task, (a, b)) for task, a, b in zip(tasks, first, last, strict=True)
    ]
    for run in np.flatnonzero(~independent).tolist():  # a table drawn from the same numbers
        groups, bases[run] = rotate_any(layout, tasks[run], [[layer[run]] for layer in drawn])
        for layer, (matrix,) in zip(layers, groups, strict=True):
            layer[run] = matrix
    return layers, bases


def orthonormal(matrix: Array) -> Array:
    """Return Q of the QR decomposition, made unique by giving R no negative diagonal entry."""
    q, r = np.linalg.qr(matrix)
    return np.asarray(q * _signs(r)[..., None, :])


def _signs(r: Array) -> Array:
    return np.where(np.diagonal(r, axis1=-2, axis2=-1) < 0, -1.0, 1.0)


def _extended_span(span: Array, drawn: Array | None, width: int) -> Array:
    """Append to a span the orthonormalised part of `drawn` outside it, and pad that to `width`."""
    if drawn is not None:
        drawn = drawn[:, : len(span) - span.shape[1]]
        beyond = orthonormal(drawn - span @ (span.T @ drawn))
        span = np.hstack([span, beyond - span @ (span.T @ beyond)])
    return padded(span, (len(span), width))


def _compress(
    drawn: Array, inside: Array, spans: Callable[[], Sequence[Array] | Array], width: int
) -> tuple[Array, Array]:
    """Return the coordinates of standard normal (run, unit, k) weights along `_extended_span`.

    The first coordinates are `inside`, the weights' projection on the span. The others are R of the
    QR decomposition of the remainder, whose Q has the extra vectors. That is well defined only if
    every column adds a direction to the span and the columns before it. The second result says for
    each run whether they all do.
    """
    (runs, units, columns), rank = drawn.shape, inside.shape[1]
    spare = min(units - rank, columns)
    result = np.zeros((runs, width, columns))
    result[:, :rank] = inside
    if not spare:
        return result, np.ones(runs, dtype=bool)
    r = None
    if units - rank >= 4 * columns + 16:
        # Such a tall random matrix is well conditioned, so Cholesky gives QR's R, and costs less.
        with suppress(np.linalg.LinAlgError):
            r = np.linalg.cholesky(drawn.mT @ drawn - inside.mT @ inside).mT
    if r is None:
        r = np.asarray(np.linalg.qr(drawn - np.asarray(spans()) @ inside, mode="r"))[:, :spare]
        r = r * _signs(r)[:, :, None]
    result[:, rank : rank + spare] = r
    # A pivot is the length of a normal vector in the d dimensions left, and is below x about as
    # often as x to the power d.
    least = COINCIDENCE ** (1 / (units - rank - np.arange(spare)))
    return result, (np.diagonal(r, axis1=1, axis2=2) > least).all(axis=1)
