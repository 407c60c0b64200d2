"""The stack of dense layers, with its forward and backward pass written out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.evaluation import Constants, Evaluation, block_of
from semdyn.engine.dynamics.network import Network, Parameter, Response, Work
from semdyn.engine.dynamics.objectives import Objective
from semdyn.engine.dynamics.ops import NUMPY, Matrix, Ops, Shape, correlate

MAX_COMPILED_DEPTH = 8  # above it, compiling takes seconds


@dataclass(frozen=True)
class Dense(Network):
    """A stack of dense layers. Its parameters are `w1`, `w2`, …, and then any `b1`, `b2`, …."""

    n_items: int
    n_features: int
    n_inputs: int | None  # None for one-hot inputs
    n_context: int  # further inputs, which enter at the second hidden layer
    widths: tuple[int, ...]  # units per layer, from input to output, after compression
    rotate_input: bool  # whether the first layer trains in the basis of the table's modes
    rotate_output: bool  # and likewise the last layer; see `training.basis`
    activations: tuple[str, ...]  # of each layer
    bias: bool
    narrowed: bool  # whether the first layer is stepped only in the span of the input patterns

    @property
    def depth(self) -> int:
        """The number of weight matrices."""
        return len(self.widths) - 1

    @property
    def functions(self) -> list[Activation]:
        """Each layer's activation."""
        return [ACTIVATIONS[name] for name in self.activations]

    @cached_property
    def gram(self) -> bool:
        """Whether training uses `GramEvaluation`, because that is exact here and costs less."""
        if not (self.rotate_input and self.depth == 2):
            return False
        first, hidden, last = self.widths
        return 2 * hidden * (first + last) < 3 * first * last

    @cached_property
    def parameters(self) -> list[Parameter]:
        return self._parameters(self.widths)

    @cached_property
    def table_shapes(self) -> list[Shape]:
        n_inputs = self.n_items if self.n_inputs is None else self.n_inputs
        parameters = self._parameters((n_inputs, *self.widths[1:-1], self.n_features))
        return [parameter.matrix for parameter in parameters]

    def _parameters(self, widths: Sequence[int]) -> list[Parameter]:
        matrices, biases = [], []
        for layer, (columns, rows) in enumerate(pairwise(widths), 1):
            if layer == 2:
                columns += self.n_context
            matrices.append(Parameter(f"w{layer}", (rows, columns), layer, units=rows))
            biases.append(Parameter(f"b{layer}", (rows,), layer, units=rows))
        return matrices + biases if self.bias else matrices

    def evaluate(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> Evaluation:
        form = GramEvaluation if self.gram else DenseEvaluation
        return form(self, xp, objective, constants, weights)

    def block(
        self,
        xp: Ops,
        objective: Objective,
        constants: Constants,
        weights: Sequence[Matrix],
        count: int,
    ) -> Matrix:
        """On a rotated side, the block needs only the leading units."""
        weights = list(weights)
        if self.rotate_input:
            weights[0] = xp.resized(weights[0], self.widths[1], min(count, self.widths[0]))
        if self.rotate_output:
            for last in self.select(self.depth):
                rows, columns = weights[last].shape[-2:]
                weights[last] = xp.resized(weights[last], min(count, rows), columns)
        *_, output = forward(xp, self.functions, weights, constants)
        return block_of(xp, constants, output.activity, count)

    def respond(self, weights: Sequence[Array], patterns: Constants, seed: int) -> Response:
        *hidden, last = forward(NUMPY, self.functions, weights, patterns)
        activities = {str(number): layer.activity for number, layer in enumerate(hidden, 1)}
        factors = output_factors(self.functions, weights, np.asarray(last.below))
        return Response(last.activity, activities, factors)

    def work(self, algorithm: str) -> Work:
        depth, columns, units = self.depth, self.output_shape[1], sum(self.widths[1:])
        sizes = [rows * inner for rows, inner in (p.matrix for p in self.parameters)]
        size = sum(sizes)
        if self.gram:
            first, hidden, last = self.widths
            multiplications = 2 * hidden**2 * (first + last)
            held = 2 * size + 2 * hidden**2
            return Work(multiplications, multiplications, held, depth, 20, 4, 4 * size)
        # With one-hot inputs, the first layer's weights are its drive.
        one_hot = self.n_inputs is None and algorithm != "sgd"
        multiplications = columns * (3 * sum(sizes[1:depth]) + (0 if one_hot else 2 * sizes[0]))
        layers = zip(self.widths[1:], self.functions, strict=True)
        curved = sum(width for width, f in layers if f.smooth and not f.linear)
        nonlinear = sum(not function.linear for function in self.functions)
        return Work(
            multiplications,
            effort=multiplications + columns * (5 * units + 40 * curved),
            temporaries=4 * columns * units,
            layers=depth,
            calls=4 + 4 * depth + 4 * nonlinear + 3 * depth * self.bias,
            products=3 * (depth - one_hot),
            elements=2 * size + columns * units * (2 + 12 * bool(nonlinear)),
        )

    @property
    def output_shape(self) -> Shape:
        return self.widths[-1], self.widths[0] if self.rotate_input else self.n_items

    @property
    def width(self) -> int:
        return self.widths[-2]

    @property
    def path(self) -> tuple[str, str]:
        if self.depth > MAX_COMPILED_DEPTH:
            return "torch", f"more than {MAX_COMPILED_DEPTH} layers take too long to compile"
        return "compiled", ""

    @cached_property
    def stepped(self) -> "Dense":
        if not self.narrowed:
            return self
        widths = self.n_items, *self.widths[1:]
        return replace(self, n_inputs=self.n_items, widths=widths, narrowed=False)

    @property
    def smooth(self) -> bool:
        return all(function.smooth for function in self.functions)

    @property
    def cheap_block(self) -> bool:
        return self.rotate_input and self.depth == 2

    @property
    def steps_in_place(self) -> bool:
        return not self.gram

    def mode_axis(self, index: int) -> int | None:
        """In the SVD basis, a mode is a column of the first layer and a row of the last."""
        if index == 0:
            return -2
        return -1 if index == self.depth - 1 else None


class Layer(NamedTuple):
    """A layer's response to some items. Each matrix has a column per item."""

    below: Matrix | None  # the layer's input; None for one-hot inputs
    drive: Matrix
    activity: Matrix


def forward(
    xp: Ops, functions: Sequence[Activation], weights: Sequence[Matrix], patterns: Constants
) -> Iterator[Layer]:
    """Yield each layer's response, first layer first.

    `weights` are the matrices and then any biases. `patterns` has the `inputs` and the `context`,
    if there are any.
    """
    below, biases = patterns.get("inputs"), weights[len(functions) :]
    for index, function in enumerate(functions):
        if index == 1 and "context" in patterns:
            below = xp.joined([below, patterns["context"]], -2)
        drive = weights[index] if below is None else weights[index] @ below
        if biases:
            drive = drive + biases[index]
        if not function.linear:
            # The bias is fused into the product, but a costly function gets a loop of its own.
            drive = xp.evaluated(drive)
        activity = function.forward(xp, drive)
        yield Layer(below, drive, activity)
        below = xp.evaluated(activity) if index + 1 < len(functions) else None


def backward(
    xp: Ops,
    functions: Sequence[Activation],
    weights: Sequence[Matrix],
    layers: Sequence[Layer],
    delta: Matrix,
) -> list[Matrix]:
    """Backpropagate a derivative by the last drive. Return the one by each layer's drive."""
    deltas = [xp.evaluated(delta)]
    for index in reversed(range(len(layers) - 1)):
        above, (_, drive, activity) = weights[index + 1], layers[index]
        gradient = xp.resized(above, above.shape[-2], activity.shape[-2]).mT @ deltas[0]
        deltas.insert(0, xp.evaluated(functions[index].backward(xp, gradient, drive, activity)))
    return deltas


def output_factors(
    functions: Sequence[Activation], weights: Sequence[Array], hidden: Array
) -> tuple[Array, Array] | None:
    """Return two thin NumPy matrices whose product is the predictions, or None if there are none.

    They exist if a hidden layer feeds linear output units. `hidden` is the activity that the last
    layer reads, (…, unit, item). The factors are (…, feature, k) and (…, k, item), where k counts
    the hidden units, and one more for a bias.
    """
    depth = len(functions)
    if depth == 1 or not functions[-1].linear:
        return None
    last = weights[depth - 1]
    if len(weights) == depth:
        return last, hidden
    ones = np.ones_like(hidden[..., :1, :])
    return np.concatenate([last, weights[-1]], axis=-1), np.concatenate([hidden, ones], axis=-2)


class DenseEvaluation(Evaluation):
    """A dense stack at given weights."""

    def __init__(
        self,
        dense: Dense,
        xp: Ops,
        objective: Objective,
        constants: Constants,
        weights: Sequence[Matrix],
    ) -> None:
        super().__init__(xp, objective, constants, weights)
        self.dense = dense
        self._forward()

    def _forward(self) -> None:
        functions = self.dense.functions
        self._layers = list(forward(self.xp, functions, self.weights, self.constants))
        _, drive, predictions = self._layers[-1]
        self.output = self.output_of(functions[-1], drive, predictions)

    def backward(self, delta: Matrix) -> list[Matrix]:
        deltas = backward(self.xp, self.dense.functions, self.weights, self._layers, delta)
        matrices = [
            delta if layer.below is None else correlate(delta, layer.below)
            for delta, layer in zip(deltas, self._layers, strict=True)
        ]
        return matrices + [self.xp.sum(delta, -1) for delta in deltas if self.dense.bias]


class GramEvaluation(DenseEvaluation):
    """Two linear layers in the SVD basis, where the targets are a diagonal matrix S.

    It never forms the residual S − W₂W₁, which is large. The directions are W₂ᵀS − (W₂ᵀW₂)W₁ and
    SW₁ᵀ − W₂(W₁W₁ᵀ), so two hidden × hidden Gram matrices are enough, and they give the loss too.
    """

    def _forward(self) -> None:
        xp, (first, second), values = self.xp, self.weights, self.constants["values"]
        transposed = xp.evaluated(first.mT)
        self._grams = xp.evaluated(first @ transposed), xp.evaluated(second.mT @ second)
        self._reading = xp.evaluated(self._mode_rows(transposed) * values.mT)  # SW₁ᵀ

    def _mode_rows(self, layer: Matrix) -> Matrix:
        """Return the rows of W₁ᵀ or of W₂ that belong to the table's modes."""
        return self.xp.resized(layer, self.constants["values"].shape[-1], layer.shape[-1])

    def loss(self) -> Matrix:
        xp, values = self.xp, self.constants["values"]
        squares = xp.sum(self._grams[0] * self._grams[1]) + xp.sum(values * values)
        return xp.maximum(
            0.5 * squares - xp.sum(self._reading * self._mode_rows(self.weights[1])), 0.0
        )

    @property
    def predictions(self) -> Matrix:
        return self.weights[1] @ self.weights[0]

    def test_loss(self) -> Matrix:
        if "test" in self.constants:
            return super().test_loss()
        xp, (first, second) = self.xp, self.weights
        reading = xp.evaluated(first @ self.constants["test_right"])
        writing = xp.evaluated(second.mT @ self.constants["test_left"])
        return 0.5 * xp.sum(self._grams[0] * self._grams[1]) - xp.sum(reading * writing)

    def negative_gradients(self) -> list[Matrix]:
        xp, (first, second) = self.xp, self.weights
        writing = self._mode_rows(second).mT * self.constants["values"]  # W₂ᵀS
        return [
            xp.resized(writing, *first.shape[-2:]) - self._grams[1] @ first,
            xp.resized(self._reading, *second.shape[-2:]) - second @ self._grams[0],
        ]

    def block(self, count: int) -> Matrix:
        return self.dense.block(self.xp, self.objective, self.constants, self.weights, count)
