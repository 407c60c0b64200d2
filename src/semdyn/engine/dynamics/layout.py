"""The layout of a run: everything that decides its arrays' shapes and the code that trains it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.ops import Matrix, Shape
from semdyn.engine.dynamics.optimizers import Optimizer


@dataclass(frozen=True)
class Layout:
    """The structure of a network in its basis of training. Runs of one layout can share a batch.

    A run's state is one flat row: the matrices of `shapes`, and then the optimiser's slots for
    each.
    """

    n_items: int
    n_features: int
    n_inputs: int | None  # None for one-hot inputs
    n_context: int  # further inputs, which enter at the second hidden layer
    widths: tuple[int, ...]  # units per layer, from input to output, after compression
    rotate_input: bool  # whether the first layer trains in the basis of the table's modes
    rotate_output: bool  # and likewise the last layer; see `training.basis`
    activations: tuple[str, ...]  # of each layer
    bias: bool
    objective: str
    optimizer: Optimizer
    frozen: tuple[int, ...]  # the layers that do not learn, counted from 0
    lesioned: bool  # whether some weights have been removed
    algorithm: str
    batch_size: int
    resampled: bool  # whether `sgd` shows items as often as their frequencies say
    dtype: str
    snapshots: int
    modes: int
    narrowed: bool  # whether the first layer is stepped only in the span of the input patterns

    @cached_property
    def stepped(self) -> "Layout":
        """The layout that a back end is given. If `narrowed`, it has only one input per item."""
        if not self.narrowed:
            return self
        widths = self.n_items, *self.widths[1:]
        return replace(self, n_inputs=self.n_items, widths=widths, narrowed=False)

    @property
    def depth(self) -> int:
        """The number of weight matrices."""
        return len(self.widths) - 1

    @property
    def functions(self) -> list[Activation]:
        """Each layer's activation."""
        return [ACTIVATIONS[name] for name in self.activations]

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of each weight matrix, first layer first, and then of each bias."""
        return self._shapes(self.widths)

    @property
    def table_shapes(self) -> list[Shape]:
        """The shapes of the weights and biases in the table's own basis."""
        n_inputs = self.n_items if self.n_inputs is None else self.n_inputs
        return self._shapes((n_inputs, *self.widths[1:-1], self.n_features))

    def _shapes(self, widths: Sequence[int]) -> list[Shape]:
        pairs = enumerate(pairwise(widths))
        matrices = [
            (rows, columns + self.n_context if layer == 1 else columns)
            for layer, (columns, rows) in pairs
        ]
        return matrices + [(rows, 1) for rows, _ in matrices if self.bias]

    @cached_property
    def state_shapes(self) -> list[Shape]:
        """The shapes of the weights and biases, and then of the optimiser's slots."""
        slots = self.optimizer.slots
        return self.shapes + [slot for shape in self.shapes for slot in slots(shape)]

    def slots(self, state: Sequence[Matrix]) -> list[list[Matrix]]:
        """Group the slots among a state's matrices by the weight matrix or bias that they serve."""
        rest, slots = iter(state[len(self.shapes) :]), self.optimizer.slots
        return [list(islice(rest, len(slots(shape)))) for shape in self.shapes]

    @cached_property
    def size(self) -> int:
        """The number of weights and biases."""
        return sum(rows * columns for rows, columns in self.shapes)

    @cached_property
    def state_size(self) -> int:
        """The length of a state."""
        return sum(rows * columns for rows, columns in self.state_shapes)

    @cached_property
    def gram(self) -> bool:
        """Whether training uses `GramNetwork`, because that is exact here and costs less."""
        if not (self.rotate_input and self.depth == 2):
            return False
        first, hidden, last = self.widths
        return 2 * hidden * (first + last) < 3 * first * last

    @property
    def monotone(self) -> bool:
        """Whether every epoch of healthy training lowers the objective. A kink can raise it."""
        smooth = all(function.smooth for function in self.functions)
        return self.algorithm == "gd" and smooth and self.optimizer.monotone

    @property
    def columns(self) -> int:
        """The number of input patterns in a pass over the whole table."""
        return self.widths[0] if self.rotate_input else self.n_items

    @cached_property
    def multiplications(self) -> int:
        """The multiplications in the matrix products of one gradient over all items."""
        if self.gram:
            first, hidden, last = self.widths
            return 2 * hidden**2 * (first + last)
        first, *others = (rows * inner for rows, inner in self.shapes[: self.depth])
        if self.n_inputs is None and self.algorithm != "sgd":
            first = 0  # with one-hot inputs, the first layer's weights are its drive
        return self.columns * (3 * sum(others) + 2 * first)

    @cached_property
    def effort(self) -> float:
        """The compiled path's estimated time for one gradient or epoch, in multiplications."""
        layers = zip(self.widths[1:], self.functions, strict=True)
        curved = sum(units for units, f in layers if f.smooth and not f.linear)
        outputs = 0 if self.gram else self.columns * sum(self.widths[1:])
        if self.objective != "squared":
            curved += self.widths[-1]
        update = 8 * self.state_size
        if self.state_size > 2 * self.size:  # Adam takes a square root and a quotient per weight
            update += 50 * self.size
        effort = self.multiplications + 5 * outputs + 40 * self.columns * curved + 500
        if self.algorithm == "sgd":
            steps = -(-self.n_items // self.batch_size)
            return 1.4 * effort + steps * (update + 500)
        return effort + update * (3 if self.algorithm == "flow" else 0.75)

    @property
    def chunk(self) -> int:
        """The steps that torch takes between two observations. It keeps a history of them all."""
        if self.algorithm == "flow":
            return 8 if self.size <= 2**16 else 1
        return 32 if self.size <= 2**16 else 8
