"""The layout of a run: all that decides the shapes of its arrays and the code that steps it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.ops import Matrix, Shape
from semdyn.engine.dynamics.optimizers import Optimizer


@dataclass(frozen=True)
class Layout:
    """A network in the basis where it is trained. Runs of one layout can share a batch.

    A run's state is one row: the matrices of `shapes`, and then the optimiser's slots for each.
    """

    n_items: int
    n_features: int
    n_inputs: int | None  # None for one-hot inputs
    n_context: int  # further inputs, which enter at the second hidden layer
    widths: tuple[int, ...]  # units per layer, from input to output, after compression
    rotate_input: bool
    rotate_output: bool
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
        """The layout that a back end is given: with `narrowed`, one input for each item."""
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
        """`shapes` in the table's own basis."""
        return self._shapes((self.n_inputs or self.n_items, *self.widths[1:-1], self.n_features))

    def _shapes(self, widths: Sequence[int]) -> list[Shape]:
        pairs = enumerate(pairwise(widths))
        matrices = [(rows, columns + self.n_context * (n == 1)) for n, (columns, rows) in pairs]
        return matrices + [(rows, 1) for rows, _ in matrices if self.bias]

    @cached_property
    def state_shapes(self) -> list[Shape]:
        """`shapes`, and then those of the optimiser's slots."""
        slots = self.optimizer.slots
        return self.shapes + [slot for shape in self.shapes for slot in slots(shape)]

    def slots(self, state: Sequence[Matrix]) -> list[list[Matrix]]:
        """The slots of each weight matrix and bias, from all the matrices of a state."""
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
        """Whether two hidden × hidden Gram matrices cost less than the residual."""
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
        """The number of patterns that the network is shown for the whole table."""
        return self.widths[0] if self.rotate_input else self.n_items

    @cached_property
    def multiplications(self) -> int:
        """The multiplications of the matrix products in the gradient over all items."""
        if self.gram:
            first, hidden, last = self.widths
            return 2 * hidden**2 * (first + last)
        first, *others = (rows * inner for rows, inner in self.shapes[: self.depth])
        read_out = self.n_inputs is None and self.algorithm != "sgd"
        return self.columns * (3 * sum(others) + (0 if read_out else 2 * first))

    @cached_property
    def effort(self) -> float:
        """The compiled path's time for one gradient or epoch, counted in multiplications."""
        layers = zip(self.widths[1:], self.functions, strict=True)
        curved = sum(units for units, f in layers if f.smooth and not f.linear)
        outputs = 0 if self.gram else self.columns * sum(self.widths[1:])
        curved += self.widths[-1] * (self.objective != "squared")
        # A square root and a division for each weight cost about as much as 60 multiplications.
        update = 8 * self.state_size + 50 * self.size * (self.state_size > 2 * self.size)
        effort = self.multiplications + 5 * outputs + 40 * self.columns * curved + 500
        if self.algorithm == "sgd":
            steps = -(-self.n_items // self.batch_size)
            return 1.4 * effort + steps * (update + 500)
        return effort + update * (3 if self.algorithm == "flow" else 0.75)

    @property
    def chunk(self) -> int:
        """The steps that the torch path takes between two looks. Large networks keep fewer."""
        if self.algorithm == "flow":
            return 8 if self.size <= 2**16 else 1
        return 32 if self.size <= 2**16 else 8
