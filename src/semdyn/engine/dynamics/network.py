"""A network's forward pass, loss, gradient and modes.

`constants` are a run's, in the basis of training:

- `targets` (output, item), or in the Gram form just its diagonal, `values` (1, mode);
- `inputs` (input, item), unless they are one-hot;
- `context` (context input, item), if any inputs enter at the second hidden layer;
- `importance` (1 or output, item): each entry's weight in the loss, unless all are 1;
- `left` (output, mode) and `right` (item, mode), where that side is not rotated;
- `weight_decay`, if there is any;
- `intact0`, `intact1`, …: 0 for each removed entry of a matrix or bias, if it has lost any;
- `test`, if the run is tested: the test values, like `targets`. If only some entries are, it and
  the mask `tested` are in the table's own basis, to which `test_outputs` and `test_inputs` lead.
  Otherwise the Gram form has it as the product of `test_left` and `test_right`ᵀ.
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
PER_ITEM = ("inputs", "targets", "context", "importance")


class Layer(NamedTuple):
    """A layer's response to some items. Matrices have a column for each."""

    below: Matrix | None  # what it reads; None for one-hot inputs
    drive: Matrix
    activity: Matrix


def forward(
    xp: Ops, functions: Sequence[Activation], weights: Sequence[Matrix], patterns: Constants
) -> Iterator[Layer]:
    """Each layer's response, first layer first. `weights` are the matrices, then any biases.

    `patterns` has the `inputs` and the `context`, if there are any.
    """
    below, biases = patterns.get("inputs"), weights[len(functions) :]
    for index, function in enumerate(functions):
        if index == 1 and "context" in patterns:
            below = xp.stacked(below, patterns["context"])
        drive = weights[index] if below is None else weights[index] @ below
        drive = drive + biases[index] if biases else drive
        # The bias is fused into the product. The long work of a function gets a loop of its own.
        drive = drive if function.linear else xp.evaluated(drive)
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
    """A derivative by each layer's drive, first layer first, from that by the last one's."""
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
    """A network of any depth, activation and inputs, at some weights and shown some items."""

    def __init__(
        self, xp: Ops, layout: Layout, constants: Constants, weights: Sequence[Matrix]
    ) -> None:
        self.xp, self.layout, self.constants, self.weights = xp, layout, constants, weights
        self._respond()

    def _respond(self) -> None:
        xp, functions, targets = self.xp, self.layout.functions, self.constants["targets"]
        self._layers = list(forward(xp, functions, self.weights, self.constants))
        _, drive, predictions = self._layers[-1]
        error = xp.evaluated(targets - predictions, predictions)
        self._output = Output(functions[-1], drive, predictions, targets, error)

    def loss(self) -> Matrix:
        """The loss, summed over the items and the features."""
        losses = OBJECTIVES[self.layout.objective].loss(self.xp, self._output)
        return self.xp.sum(self._weighted(losses))

    def ceiling(self) -> Matrix | None:
        """A cheaper number that `loss` never exceeds, if the objective has one."""
        ceiling = OBJECTIVES[self.layout.objective].ceiling
        return ceiling and self.xp.sum(self._weighted(ceiling(self.xp, self._output)))

    @property
    def predictions(self) -> Matrix:
        """The output for each item that it is shown."""
        return self._output.predictions

    def test_loss(self) -> Matrix:
        """½ the squared error on the test entries, less a constant."""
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
        """The objective that training lowers: the loss, plus the penalty of weight decay."""
        if (decay := self.constants.get("weight_decay")) is None:
            return loss
        return loss + 0.5 * decay * sum(self.xp.sum(part * part) for part in self.weights)

    def directions(self, share: Matrix = 1) -> list[Matrix]:
        """Minus the objective's gradient, for each of `weights`; 0 where they cannot move.

        `share` is the part of an epoch that is shown, and so of the penalty that applies.
        """
        directions = self._downhill()
        for index, weights in enumerate(self.weights):
            if "weight_decay" in self.constants:
                decay = -share * self.constants["weight_decay"]
                directions[index] = self.xp.add_product(directions[index], decay, weights)
            if (intact := self.constants.get(f"intact{index}")) is not None:
                directions[index] = directions[index] * intact
            if index % self.layout.depth in self.layout.frozen:
                directions[index] = 0.0 * weights
        return directions

    def _downhill(self) -> list[Matrix]:
        xp, layout = self.xp, self.layout
        delta = self._weighted(OBJECTIVES[layout.objective].delta(xp, self._output))
        deltas = backward(xp, layout.functions, self.weights, self._layers, delta)
        matrices = [
            delta if layer.below is None else correlate(delta, layer.below)
            for delta, layer in zip(deltas, self._layers, strict=True)
        ]
        return matrices + [xp.sum(delta, -1) for delta in deltas if layout.bias]

    def block(self, count: int) -> Matrix:
        """The leading count × count block of UᵀWV, whose diagonal is the modes' strengths."""
        return _block(self.xp, self.constants, self.predictions, count)


class GramNetwork(Network):
    """Two linear layers in the SVD basis. It never forms the residual, which is large."""

    def _respond(self) -> None:
        xp, (first, second), values = self.xp, self.weights, self.constants["values"]
        turned = xp.evaluated(first.mT)
        self._grams = xp.evaluated(first @ turned), xp.evaluated(second.mT @ second)
        self._reading = xp.evaluated(self._held(turned) * values.mT)  # SW₁ᵀ

    def _held(self, layer: Matrix) -> Matrix:
        """The rows of W₁ᵀ or of W₂ that belong to the table's modes."""
        return self.xp.resized(layer, self.constants["values"].shape[-1], layer.shape[-1])

    def loss(self) -> Matrix:
        xp, values = self.xp, self.constants["values"]
        squares = xp.sum(self._grams[0] * self._grams[1]) + xp.sum(values * values)
        return xp.maximum(0.5 * squares - xp.sum(self._reading * self._held(self.weights[1])), 0.0)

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

    def _downhill(self) -> list[Matrix]:
        xp, (first, second) = self.xp, self.weights
        writing = self._held(second).mT * self.constants["values"]  # W₂ᵀS
        return [
            xp.resized(writing, *first.shape[-2:]) - self._grams[1] @ first,
            xp.resized(self._reading, *second.shape[-2:]) - second @ self._grams[0],
        ]

    def block(self, count: int) -> Matrix:
        return mode_block(self.xp, self.layout, self.constants, self.weights, count)


def network(xp: Ops, layout: Layout, constants: Constants, state: Sequence[Matrix]) -> Network:
    """The network at the matrices of a state, in whichever form is cheaper."""
    form = GramNetwork if layout.gram else Network
    return form(xp, layout, constants, state[: len(layout.shapes)])


def mode_block(
    xp: Ops, layout: Layout, constants: Constants, weights: Sequence[Matrix], count: int
) -> Matrix:
    """`Network.block` alone. On a rotated side it needs only the leading units."""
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
