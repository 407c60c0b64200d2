"""A network's forward pass, loss, gradient and modes.

A run's `constants` are these, all in the basis of training:

- `targets` (output, item), or in the Gram form just its diagonal, `values` (1, mode);
- `inputs` (input, item), unless they are one-hot;
- `context` (context input, item), if any inputs enter at the second hidden layer;
- `importance` (1 or output, item): each entry's weight in the loss, unless all are 1;
- `entry_weights` (output, item): that without the frequencies, for `minibatch_importance`;
- `left` (output, mode) and `right` (item, mode), where that side is not rotated;
- `weight_decay`, if there is any;
- `intact0`, `intact1`, …: 0 for each removed entry of a matrix or bias, if it has lost any;
- `test`, if the run is tested: the test values, shaped like `targets`. The Gram form has them as
  the product of `test_left` and `test_right`ᵀ;
- `tested`, a mask, if only some entries are tested. It and `test` are then in the table's own
  basis, and `test_outputs` and `test_inputs` rotate the predictions back to that basis.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.objectives import OBJECTIVES, Output
from semdyn.engine.dynamics.ops import Matrix, Ops, correlate

Constants: TypeAlias = Mapping[str, Matrix]
# The constants that have a column for each item.
PER_ITEM = ("inputs", "targets", "context", "importance", "entry_weights")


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
            below = xp.stacked(below, patterns["context"])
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


class Network:
    """A dense network at given weights, evaluated on the items in `constants`.

    The forward pass is made once, on construction, and the loss, the gradient and the modes share
    it.
    """

    def __init__(
        self, xp: Ops, layout: Layout, constants: Constants, weights: Sequence[Matrix]
    ) -> None:
        self.xp, self.layout, self.constants, self.weights = xp, layout, constants, weights
        self._forward()

    def _forward(self) -> None:
        xp, functions, targets = self.xp, self.layout.functions, self.constants["targets"]
        self._layers = list(forward(xp, functions, self.weights, self.constants))
        _, drive, predictions = self._layers[-1]
        error = xp.evaluated(targets - predictions, predictions)
        self._output = Output(functions[-1], drive, predictions, targets, error)

    def loss(self) -> Matrix:
        """Return the loss, summed over items and features."""
        losses = OBJECTIVES[self.layout.objective].loss(self.xp, self._output)
        return self.xp.sum(self._weighted(losses))

    def ceiling(self) -> Matrix | None:
        """Return a cheap upper bound on the loss, or None if the objective has none."""
        ceiling = OBJECTIVES[self.layout.objective].ceiling
        if ceiling is None:
            return None
        return self.xp.sum(self._weighted(ceiling(self.xp, self._output)))

    @property
    def predictions(self) -> Matrix:
        """The outputs, (output, item)."""
        return self._output.predictions

    def test_loss(self) -> Matrix:
        """Return half the squared error on the test entries, without the constant `test_beyond`."""
        constants, predictions = self.constants, self.predictions
        if "test_outputs" in constants:
            predictions = constants["test_outputs"] @ predictions
        if "test_inputs" in constants:
            predictions = predictions @ constants["test_inputs"]
        error = predictions - constants["test"]
        if "tested" in constants:
            error = error * constants["tested"]
        return 0.5 * self.xp.sum(error * error)

    def _weighted(self, entries: Matrix) -> Matrix:
        return entries * self.constants["importance"] if "importance" in self.constants else entries

    def penalised(self, loss: Matrix) -> Matrix:
        """Add the penalty of weight decay to a loss. The sum is what training lowers."""
        if "weight_decay" not in self.constants:
            return loss
        decay = self.constants["weight_decay"]
        return loss + 0.5 * decay * sum(self.xp.sum(part * part) for part in self.weights)

    def directions(self, share: Matrix = 1) -> list[Matrix]:
        """Return minus the objective's gradient for each of `weights`, with 0 where they are fixed.

        `share` is the fraction of an epoch that is shown, and so the fraction of the penalty that
        applies.
        """
        directions = self._negative_gradients()
        for index, weights in enumerate(self.weights):
            if "weight_decay" in self.constants:
                decay = -share * self.constants["weight_decay"]
                directions[index] = self.xp.add_product(directions[index], decay, weights)
            intact = self.constants.get(f"intact{index}")
            if intact is not None:
                directions[index] = directions[index] * intact
            if index % self.layout.depth in self.layout.frozen:
                directions[index] = 0.0 * weights
        return directions

    def _negative_gradients(self) -> list[Matrix]:
        xp, layout = self.xp, self.layout
        delta = self._weighted(OBJECTIVES[layout.objective].delta(xp, self._output))
        deltas = backward(xp, layout.functions, self.weights, self._layers, delta)
        matrices = [
            delta if layer.below is None else correlate(delta, layer.below)
            for delta, layer in zip(deltas, self._layers, strict=True)
        ]
        return matrices + [xp.sum(delta, -1) for delta in deltas if layout.bias]

    def block(self, count: int) -> Matrix:
        """Return the leading count × count block of UᵀWV, whose diagonal has the strengths."""
        return _block(self.xp, self.constants, self.predictions, count)


class GramNetwork(Network):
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

    def _negative_gradients(self) -> list[Matrix]:
        xp, (first, second) = self.xp, self.weights
        writing = self._mode_rows(second).mT * self.constants["values"]  # W₂ᵀS
        return [
            xp.resized(writing, *first.shape[-2:]) - self._grams[1] @ first,
            xp.resized(self._reading, *second.shape[-2:]) - second @ self._grams[0],
        ]

    def block(self, count: int) -> Matrix:
        return mode_block(self.xp, self.layout, self.constants, self.weights, count)


def network(xp: Ops, layout: Layout, constants: Constants, state: Sequence[Matrix]) -> Network:
    """Evaluate the network at a state's matrices, in whichever form is cheaper."""
    form = GramNetwork if layout.gram else Network
    return form(xp, layout, constants, state[: len(layout.shapes)])


def mode_block(
    xp: Ops, layout: Layout, constants: Constants, weights: Sequence[Matrix], count: int
) -> Matrix:
    """Compute only `Network.block`. On a rotated side, that needs only the leading units."""
    weights = list(weights)
    if layout.rotate_input:
        weights[0] = xp.resized(weights[0], layout.widths[1], min(count, layout.widths[0]))
    if layout.rotate_output:
        for last in range(layout.depth - 1, len(weights), layout.depth):  # the matrix, its bias
            rows, columns = weights[last].shape[-2:]
            weights[last] = xp.resized(weights[last], min(count, rows), columns)
    *_, output = forward(xp, layout.functions, weights, constants)
    return _block(xp, constants, output.activity, count)


def _block(xp: Ops, constants: Constants, predictions: Matrix, count: int) -> Matrix:
    if "left" in constants:
        predictions = constants["left"].mT @ predictions
    if "right" in constants:
        rows, items = predictions.shape[-2:]
        predictions = xp.resized(predictions, min(count, rows), items) @ constants["right"]
    return xp.resized(predictions, count, count)  # a table may have fewer modes than are watched
