"""Loss, gradient and modes of one network in written code. `engine.network` is its reference."""

from collections.abc import Callable
from typing import TypeAlias

from semdyn.engine.compiled.activations import ACTIVATIONS
from semdyn.engine.compiled.code import Index, Value
from semdyn.engine.compiled.frame import Frame
from semdyn.engine.compiled.matrix import Matrix, copy, each, product, total

# What to store for a weight, given minus the loss's gradient there and the weight itself.
Update: TypeAlias = Callable[[Value, Value], Value]


def square(value: Value) -> Value:
    """value²."""
    return value * value


class Network:
    """Any depth, activation and inputs, shown some items. Without `inputs` they are one-hot."""

    def __init__(self, frame: Frame, targets: Matrix, inputs: Matrix | None) -> None:
        self.frame, self.layout, self.scratch = frame, frame.layout, frame.scratch
        self.targets, self.inputs = targets, inputs
        self.outputs, self.deltas = (
            [self.scratch.new(units, targets.columns) for units in self.layout.widths[1:]]
            for _ in range(2)
        )

    def _activation(self, layer: int) -> str:
        layout = self.layout
        return layout.output_activation if layer == layout.depth - 1 else layout.activation

    def _activity(self, weights: list[Matrix], layer: int) -> Matrix:
        """A layer's output, (unit, item). One-hot inputs only read the first weights out."""
        plain = self._activation(0) == "linear" and not self.layout.bias
        return weights[0] if layer == 0 and self.inputs is None and plain else self.outputs[layer]

    def predict(self, state: Index) -> None:
        """Fill in each layer's activity."""
        weights, depth, below = self.frame.split(state), self.layout.depth, self.inputs
        for layer in range(depth):
            out, drive = self._activity(weights, layer), weights[layer]
            if below is not None:
                product(self.scratch, out, (drive, below))
                drive = out
            if self.layout.bias:
                each(
                    out, Value.__add__, drive, weights[depth + layer].spread(out.rows, out.columns)
                )
                drive = out
            if (activation := self._activation(layer)) != "linear":
                each(out, ACTIVATIONS[activation][0], drive)
            below = out
        assert below is not None
        each(self.deltas[-1], Value.__sub__, self.targets, below)

    def forward(self, state: Index) -> Value:
        """The loss. `backward` and `block` go on from what this leaves in scratch memory."""
        self.predict(state)
        return 0.5 * total(square, self.deltas[-1])

    def backward(self, state: Index, out: Index, update: Update) -> None:
        """Write every weight's update to `out`, which may be `state` itself."""
        weights, results, depth = self.frame.split(state), self.frame.split(out), self.layout.depth
        for layer in reversed(range(depth)):
            delta = self.deltas[layer]
            if (activation := self._activation(layer)) != "linear":
                slope = ACTIVATIONS[activation][1]
                each(delta, lambda d, a, slope=slope: d * slope(a), delta, self.outputs[layer])
            if layer:
                product(self.scratch, self.deltas[layer - 1], (weights[layer].T, delta))
            below = self._activity(weights, layer - 1) if layer else self.inputs
            if below is None:
                each(results[layer], update, delta, weights[layer])
            else:
                product(self.scratch, results[layer], (delta, below.T), update, weights[layer])
            if self.layout.bias:
                each(ones := self.scratch.new(delta.columns, 1), lambda: 1.0)
                bias = depth + layer
                product(self.scratch, results[bias], (delta, ones), update, weights[bias])

    def block(self, state: Index, out: Matrix) -> None:
        """The watched corner of UᵀWV, read off the predictions."""
        data, count = self.frame.data, self.frame.watched
        block = self._activity(self.frame.split(state), self.layout.depth - 1)
        if "left" in data:
            turned = self.scratch.new(count, block.columns)
            product(self.scratch, turned, (data["left"].T, block))
            block = turned
        rows = min(count, block.rows)
        if "right" in data:
            factors = block.part(rows, block.columns), data["right"]
            product(self.scratch, out.part(rows, count), factors)
        else:
            columns = min(count, block.columns)
            copy(out.part(rows, columns), block.part(rows, columns))


def corner(frame: Frame, state: Index, out: Matrix) -> None:
    """`block` for two linear layers in the SVD basis, straight from the weights."""
    first, second = frame.split(state)
    rows, columns = min(frame.watched, second.rows), min(frame.watched, first.columns)
    factors = second.part(rows, first.rows), first.part(first.rows, columns)
    product(frame.scratch, out.part(rows, columns), factors)


class GramNetwork:
    """Two linear layers in the SVD basis. Never forms the residual, which is large."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.scratch = frame, frame.scratch
        first, hidden, last = frame.layout.widths
        self.grams = [self.scratch.new(hidden, hidden) for _ in range(2)]
        self.turned = self.scratch.new(first, hidden)  # W₁ᵀ
        # W₂ᵀS and SW₁ᵀ. Beyond the table's modes they stay zero.
        self.drives = self.scratch.new(hidden, first), self.scratch.new(last, hidden)

    def forward(self, state: Index) -> Value:
        """The loss. `backward` goes on from what this leaves in scratch memory."""
        (first, second), values = self.frame.split(state), self.frame.data["values"]
        count, hidden = values.columns, first.rows
        copy(self.turned, first.T)
        product(self.scratch, self.grams[0], (first, self.turned))
        product(self.scratch, self.grams[1], (second.T, second))
        drive, held = self.drives[1].part(count, hidden), self.turned.part(count, hidden)
        each(drive, Value.__mul__, held, values.T.spread(count, hidden))
        size = total(Value.__mul__, *self.grams) + total(square, values)
        return (0.5 * size - total(Value.__mul__, drive, second.part(count, hidden))).at_least(0.0)

    def backward(self, state: Index, out: Index, update: Update) -> None:
        """Write every weight's update to `out`, which must not be `state`."""
        weights, values = self.frame.split(state), self.frame.data["values"]
        (first, second), count = weights, values.columns
        drive, held = self.drives[0].part(first.rows, count), second.part(count, first.rows)
        each(drive, Value.__mul__, held.T, values.spread(first.rows, count))
        pairs = (self.grams[1], first), (second, self.grams[0])
        for result, factors, *given in zip(
            self.frame.split(out), pairs, self.drives, weights, strict=True
        ):
            product(self.scratch, result, factors, lambda p, d, w: update(d - p, w), *given)

    def block(self, state: Index, out: Matrix) -> None:
        """The watched corner of UᵀWV."""
        corner(self.frame, state, out)


def whole(frame: Frame) -> Network | GramNetwork:
    """The network that is shown all items at once."""
    if frame.layout.gram:
        return GramNetwork(frame)
    return Network(frame, frame.data["targets"], frame.data.get("inputs"))
