"""The shape of a network in the basis where it is trained. Runs of one layout share a batch."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

from semdyn.engine.settings import Settings


@dataclass(frozen=True)
class Layout:
    """Everything about a run that decides the shapes of its tensors and the code that steps it."""

    n_items: int
    n_features: int
    n_inputs: int | None  # None for one-hot inputs
    widths: tuple[int, ...]  # units per layer, from input to output, after compression
    rotate_input: bool
    rotate_output: bool
    activation: str
    output_activation: str
    bias: bool
    algorithm: str
    batch_size: int
    dtype: str
    snapshots: int
    modes: int

    @classmethod
    def of(cls, shape: tuple[int, int], n_inputs: int | None, settings: Settings) -> Self:
        """The layout for a table of `shape`, (items, features)."""
        network, train = settings.network, settings.train
        n_items, n_features = shape
        hidden = [network.units] * (network.depth - 1) if network.depth > 1 else []
        rotate_output = network.output_activation == "linear"
        rotate_input = network.linear and n_inputs is None and train.algorithm != "sgd"

        # Weights outside the table's span compress to as many lines as their matrix is wide.
        # A decoupled start has none.
        def compressed(size: int, across: int) -> int:
            return min(size, min(shape) + (across if network.init == "gaussian" else 0))

        first, last = n_inputs or n_items, n_features
        if rotate_output:
            last = compressed(last, hidden[-1] if hidden else first)
        if rotate_input:
            first = compressed(first, hidden[0] if hidden else last)
        return cls(
            n_items=n_items,
            n_features=n_features,
            n_inputs=n_inputs,
            widths=(first, *hidden, last),
            rotate_input=rotate_input,
            rotate_output=rotate_output,
            activation=network.activation,
            output_activation=network.output_activation,
            bias=network.bias,
            algorithm=train.algorithm,
            batch_size=min(train.batch_size, n_items),
            dtype=train.dtype,
            snapshots=settings.record.snapshots,
            modes=settings.modes,
        )

    @property
    def depth(self) -> int:
        """The number of weight matrices."""
        return len(self.widths) - 1

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """The shape of each weight matrix, first layer first, and then of each bias."""
        matrices = [(rows, columns) for columns, rows in pairwise(self.widths)]
        return matrices + [(rows, 1) for rows, _ in matrices if self.bias]

    @cached_property
    def size(self) -> int:
        """The number of trained parameters."""
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def gram(self) -> bool:
        """Whether two hidden × hidden Gram matrices cost less than the residual."""
        if not (self.rotate_input and self.depth == 2):
            return False
        first, hidden, last = self.widths
        return 2 * hidden * (first + last) < 3 * first * last

    @property
    def monotone(self) -> bool:
        """Whether every epoch of healthy training lowers the objective. A kink can raise it."""
        return self.algorithm == "gd" and self.activation != "relu"

    @cached_property
    def multiplications(self) -> int:
        """Those of the matrix products in the gradient over all items."""
        if self.gram:
            first, hidden, last = self.widths
            return 2 * hidden**2 * (first + last)
        columns = self.widths[0] if self.rotate_input else self.n_items
        first, *others = (rows * inner for rows, inner in self.shapes[: self.depth])
        read_out = self.n_inputs is None and self.algorithm != "sgd"
        return columns * (3 * sum(others) + (0 if read_out else 2 * first))

    @cached_property
    def effort(self) -> float:
        """The compiled path's time for one gradient or epoch, counted in multiplications."""
        columns = self.widths[0] if self.rotate_input else self.n_items
        bent = sum(self.widths[1:-1]) * (self.activation in ("tanh", "sigmoid"))
        bent += self.widths[-1] * (self.output_activation != "linear")
        outputs = 0 if self.gram else columns * sum(self.widths[1:])
        effort = self.multiplications + 5 * outputs + 40 * columns * bent + 500
        if self.algorithm == "sgd":
            steps = -(-self.n_items // self.batch_size)
            return 1.4 * effort + steps * (8 * self.size + 500)
        return effort + self.size * (24 if self.algorithm == "flow" else 6)

    @property
    def chunk(self) -> int:
        """Steps between two looks at the weights on the torch path. Large networks keep fewer."""
        if self.algorithm == "flow":
            return 8 if self.size <= 2**16 else 1
        return 32 if self.size <= 2**16 else 8
