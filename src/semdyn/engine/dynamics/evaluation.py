"""A network at given weights: its loss, its gradient and its modes.

A run's `constants` are these, all in the basis of training:

- `targets` (output, item), or in the Gram form just its diagonal, `values` (1, mode);
- `inputs` (input, item), unless they are one-hot;
- `context` (context input, item), if any inputs enter at the second hidden layer;
- `importance` (1 or output, item): each entry's weight in the loss, unless all are 1;
- `entry_weights` (output, item): that without the frequencies, for `minibatch_importance`;
- `left` (output, mode) and `right` (item, mode), where that side is not rotated;
- `weight_decay`, if there is any, and the optimiser's `keys`;
- `rates` (1, epoch), with a schedule: each epoch's `learning_rate`. The last holds from then on;
- `rate_factor0`, `rate_factor1`, …: a factor on the rate of a matrix or bias, if it has one;
- `intact0`, `intact1`, …: 0 for each removed entry of a matrix or bias, if it has lost any;
- `test`, if the run is tested: the test values, shaped like `targets`. The Gram form has them as
  the product of `test_left` and `test_right`ᵀ;
- `tested`, a mask, if only some entries are tested. It and `test` are then in the table's own
  basis, and `test_outputs` and `test_inputs` rotate the predictions back to that basis.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Self, TypeAlias

from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.objectives import Objective, Output
from semdyn.engine.dynamics.ops import Matrix, Ops

Constants: TypeAlias = Mapping[str, Matrix]
# The constants that have a column for each item.
PER_ITEM = ("inputs", "targets", "context", "importance", "entry_weights")


class Evaluation(ABC):
    """A network at given weights, evaluated on the items in `constants`.

    The forward pass is made once, and the loss, the gradient and the modes share it. A subclass
    sets `output` by that pass, and writes the `backward` one. Where it knows a faster way to the
    loss or the gradient, it overrides `loss` or `negative_gradients`.
    """

    output: Output

    def __init__(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> None:
        self.xp, self.objective, self.constants, self.weights = xp, objective, constants, weights
        # By parameter, a flag for the runs whose pass did not use it. A step then leaves it alone.
        self.unused: dict[int, Matrix] = {}

    def output_of(self, activation: Activation, drive: Matrix, predictions: Matrix) -> Output:
        """Compare the output units' response with the targets."""
        error = self.xp.evaluated(self.constants["targets"] - predictions, predictions)
        return Output(activation, drive, predictions, error, self.constants)

    def given(self, changes: Constants) -> Self:
        """Return the evaluation with other constants, which the forward pass must not depend on."""
        changed = copy(self)
        changed.constants = {**self.constants, **changes}
        return changed

    def for_training(self) -> "Evaluation":
        """Return the evaluation that a step follows.

        It is another one only for a module that has a training mode, with dropout for example. Its
        `weights` then have whatever the pass has changed, such as running means.
        """
        return self

    @abstractmethod
    def backward(self, delta: Matrix) -> list[Matrix]:
        """Turn a derivative by the output units' drive into one by each of `weights`."""

    def negative_gradients(self) -> list[Matrix]:
        """Return minus the loss's gradient for each of `weights`."""
        output = self.output._replace(constants=self.constants)  # which `given` may have changed
        return self.backward(self.objective.delta(self.xp, output))

    def loss(self) -> Matrix:
        """Return the loss, summed over items and features."""
        return self.xp.sum(self.output.weighted(self.objective.loss(self.xp, self.output)))

    def ceiling(self) -> Matrix | None:
        """Return a cheap upper bound on the loss, or None if the objective has none."""
        ceiling = self.objective.ceiling
        if ceiling is None:
            return None
        return self.xp.sum(self.output.weighted(ceiling(self.xp, self.output)))

    @property
    def predictions(self) -> Matrix:
        """The outputs, (output, item)."""
        return self.output.predictions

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

    @property
    def decaying(self) -> Sequence[Matrix]:
        """Those of `weights` that the penalty of weight decay counts."""
        return self.weights

    def penalised(self, loss: Matrix) -> Matrix:
        """Add the penalty of weight decay to a loss. The sum is what training lowers."""
        if "weight_decay" not in self.constants:
            return loss
        decay = self.constants["weight_decay"]
        return loss + 0.5 * decay * sum(self.xp.sum(part * part) for part in self.decaying)

    def directions(self, frozen: Collection[int], share: Matrix = 1) -> list[Matrix]:
        """Return minus the objective's gradient for each of `weights`, with 0 where they are fixed.

        `share` is the fraction of an epoch that is shown, and so the fraction of the penalty that
        applies.
        """
        directions = self.negative_gradients()
        for index, weights in enumerate(self.weights):
            if "weight_decay" in self.constants:
                decay = -share * self.constants["weight_decay"]
                directions[index] = self.xp.add_product(directions[index], decay, weights)
            intact = self.constants.get(f"intact{index}")
            if intact is not None:
                directions[index] = directions[index] * intact
            if index in self.unused:
                directions[index] = self.xp.where(self.unused[index], 0.0, directions[index])
            if index in frozen:
                directions[index] = 0.0 * weights
        return directions

    def block(self, count: int) -> Matrix:
        """Return the leading count × count block of UᵀWV, whose diagonal has the strengths."""
        return block_of(self.xp, self.constants, self.predictions, count)


def block_of(xp: Ops, constants: Constants, predictions: Matrix, count: int) -> Matrix:
    """Project predictions on the leading `count` modes of the table, on both sides."""
    if "left" in constants:
        predictions = constants["left"].mT @ predictions
    if "right" in constants:
        rows, items = predictions.shape[-2:]
        predictions = xp.resized(predictions, min(count, rows), items) @ constants["right"]
    return xp.resized(predictions, count, count)  # a table may have fewer modes than are watched
