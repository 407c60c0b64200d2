"""The layout of a run: everything that decides its arrays' shapes and the code that trains it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from semdyn.arrays import Array
from semdyn.engine.dynamics.dense import Dense
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.network import Network, Work
from semdyn.engine.dynamics.objectives import OBJECTIVES, Objective
from semdyn.engine.dynamics.ops import Matrix, Ops, Shape
from semdyn.engine.dynamics.optimizers import Optimizer
from semdyn.engine.dynamics.own import OwnFunction, OwnObjective, OwnOptimizer


@dataclass(frozen=True)
class Layout:
    """A network in its basis of training, and how it learns. Runs of one layout can share a batch.

    A run's state is one flat row: the matrices of `shapes`, and then the optimiser's slots for
    each.
    """

    n_items: int
    n_features: int
    n_inputs: int | None  # None for one-hot inputs
    n_context: int  # further inputs, which say in what context an item is shown
    network: Network
    objective: str  # a name in `OBJECTIVES`, or that of `own_objective`
    optimizer: Optimizer | OwnOptimizer
    frozen: tuple[int, ...]  # the indices in `shapes` of the matrices that do not learn
    lesioned: bool  # whether some weights have been removed
    algorithm: str
    batch_size: int
    resampled: bool  # whether `sgd` shows items as often as their frequencies say
    dtype: str
    snapshots: int
    modes: int
    own_objective: OwnObjective | None = None
    n_rates: int = 0  # with a schedule, the epochs that have a rate of their own, rounded up
    n_blocks: int = 0  # of items that are shown in turn

    @property
    def is_dense(self) -> bool:
        """Whether the network is the stack of dense layers, which most of the theory is about."""
        return isinstance(self.network, Dense)

    @property
    def dense(self) -> Dense:
        """The network, for code that serves only the dense stack."""
        assert isinstance(self.network, Dense), "this needs a dense network"
        return self.network

    @property
    def narrowed(self) -> bool:
        """Whether the first layer is stepped only in the span of the input patterns."""
        return self.network.stepped is not self.network

    @cached_property
    def stepped(self) -> "Layout":
        """The layout that a back end is given. If `narrowed`, it has only one input per item."""
        if not self.narrowed:
            return self
        return replace(self, n_inputs=self.n_items, network=self.network.stepped)

    @property
    def loss(self) -> Objective:
        """The objective."""
        own = self.own_objective
        return Objective(own.loss, own.delta) if own else OBJECTIVES[self.objective]

    @property
    def own_functions(self) -> dict[str, OwnFunction]:
        """The user's objective and optimiser, if any, by their keys."""
        both = {"objective": self.own_objective, "optimizer": self.optimizer}
        return {key: own for key, own in both.items() if isinstance(own, OwnFunction)}

    def traced(self, minibatches: Sequence[int]) -> tuple["Layout", dict[str, Array]]:
        """Return the layout with graphs in place of all torch code, and the graphs' constants.

        `minibatches` are the numbers of items in a step of `sgd`. Raises `Unsupported`.
        """
        network, constants = self.network.traced(minibatches)
        objective, optimizer = self.own_objective, self.optimizer
        if objective:
            counts = dict.fromkeys([self.n_items, *minibatches])
            objective, more = objective.traced([(self.n_features, n) for n in counts], self.dtype)
            constants = constants | more
        if isinstance(optimizer, OwnOptimizer):
            learning = (p for n, p in enumerate(self.network.parameters) if n not in self.frozen)
            optimizer, more = optimizer.traced(dict.fromkeys(p.shape for p in learning), self.dtype)
            constants = constants | more
        if network is self.network and not self.own_functions:
            return self, {}
        return replace(
            self, network=network, own_objective=objective, optimizer=optimizer
        ), constants

    def evaluate(self, xp: Ops, constants: Constants, state: Sequence[Matrix]) -> Evaluation:
        """Evaluate the network at a state's matrices."""
        return self.network.evaluate(xp, self.loss, constants, state[: len(self.shapes)])

    def block(self, xp: Ops, constants: Constants, state: Sequence[Matrix], count: int) -> Matrix:
        """Compute only `Evaluation.block`, which may cost less."""
        return self.network.block(xp, self.loss, constants, state[: len(self.shapes)], count)

    @cached_property
    def shapes(self) -> list[Shape]:
        """The shape of the matrix of each of the network's parameters."""
        return [parameter.matrix for parameter in self.network.parameters]

    @property
    def table_shapes(self) -> list[Shape]:
        """Those shapes in the table's own basis."""
        return self.network.table_shapes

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

    @property
    def monotone(self) -> bool:
        """Whether every epoch of healthy training lowers the objective. A kink can raise it."""
        descends = self.algorithm == "gd" and self.optimizer.monotone
        return descends and self.network.smooth and self.bounded

    @property
    def bounded(self) -> bool:
        """Whether healthy training keeps the objective near its starting value, or below.

        Nothing is known of the user's own. And while one block is learned, the others are not.
        """
        return not (self.own_objective or self.n_blocks)

    @property
    def columns(self) -> int:
        """The number of input patterns in a pass over the whole table."""
        return self.network.output_shape[1]

    @cached_property
    def work(self) -> Work:
        """What one gradient over all items takes: of the network, and of the user's functions."""
        parts = [self.network.work(self.algorithm)]
        for key, own in self.own_functions.items():
            work = own.facts.work
            if key == "optimizer" and self.algorithm == "sgd":
                steps = -(-self.n_items // self.batch_size)
                work = work._replace(effort=steps * work.effort, elements=steps * work.elements)
            parts.append(work)
        return Work(*map(sum, zip(*parts, strict=True)))

    @property
    def multiplications(self) -> int:
        """The multiplications in the matrix products of that gradient."""
        return self.work.multiplications

    @cached_property
    def effort(self) -> float:
        """The compiled path's estimated time for one gradient or epoch, in multiplications."""
        effort = self.work.effort + 500
        if self.objective != "squared":
            effort += 40 * self.columns * self.network.output_shape[0]
        update = 8 * self.state_size
        if self.state_size > 2 * self.size:  # Adam takes a square root and a quotient per weight
            update += 50 * self.size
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
