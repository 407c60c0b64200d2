"""The interface of a network: named parameters, a forward pass, gradients, and what they cost."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from semdyn.arrays import Array
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.objectives import Objective
from semdyn.engine.dynamics.ops import Matrix, Ops, Shape
from semdyn.errors import InputError, suggest


class Parameter(NamedTuple):
    """One tensor of a run's state: a parameter, or a buffer that is the run's own."""

    name: str
    shape: tuple[int, ...]
    layer: int  # counted from 1; 0 for a buffer
    learns: bool = True
    aliases: tuple[str, ...] = ()  # its other names, if it is shared
    # The units that it feeds, and the axis along which they lie. The gates of a recurrent layer
    # repeat them.
    units: int = 0
    unit_axis: int = 0
    reads: int = 0  # the layer whose removed units must take its columns with them, if any

    @property
    def matrix(self) -> Shape:
        """The shape of the matrix that holds it. A vector is a column."""
        return math.prod(self.shape[:1]), math.prod(self.shape[1:])


def select(parameters: Sequence[Parameter], which: int | str) -> tuple[int, ...]:
    """Return the indices of the parameters of a layer, by its number, or under a name.

    The name is that of a parameter or of a submodule. In an `nn.Sequential` names are numbers too,
    and count only where no layer has that number. Raises `InputError` if nothing is found.
    """
    layers, word = _by_layer(parameters), str(which)
    if word.isdecimal() and int(word) in layers:
        return layers[int(word)]
    members = _by_name(parameters)
    if word in members:
        return members[word]
    if word.isdecimal():
        raise InputError(f"there is no layer {word} among {len(layers)}. Count them from 1.")
    raise InputError(f"the network has no parameters under {word!r}. {suggest(word, members)}")


def check_selection(parameters: Sequence[Parameter], chosen: Collection[int | str]) -> None:
    """Refuse what `select` cannot find, and numbers of which it would misread some.

    Whoever writes [0, 1] for an `nn.Sequential` means two names, and 1 is also a layer's number.
    """
    found = {str(which): select(parameters, which) for which in chosen}
    layers, members = _by_layer(parameters), _by_name(parameters)
    names = [word for word in found if word.isdecimal() and int(word) not in layers]
    doubtful = [word for word in found if members.get(word, found[word]) != found[word]]
    if names and doubtful:
        raise InputError(
            f"{names[0]} is a submodule's name, but {doubtful[0]} would be read as a layer's "
            "number. Count all layers from 1, or name their parameters, such as "
            f"{parameters[members[doubtful[0]][0]].name}."
        )


def _by_layer(parameters: Sequence[Parameter]) -> dict[int, tuple[int, ...]]:
    layers: dict[int, tuple[int, ...]] = {}
    for index, parameter in enumerate(parameters):
        if parameter.layer:
            layers[parameter.layer] = *layers.get(parameter.layer, ()), index
    return layers


def _by_name(parameters: Sequence[Parameter]) -> dict[str, tuple[int, ...]]:
    members: dict[str, dict[int, None]] = {}
    for index, parameter in enumerate(parameters):
        for name in (parameter.name, *parameter.aliases):
            words = name.split(".")
            first = 1 if parameter.layer else len(words)  # a buffer is found by its own name alone
            for length in range(first, len(words) + 1):
                members.setdefault(".".join(words[:length]), {})[index] = None
    return {name: tuple(indices) for name, indices in members.items() if name}


class Work(NamedTuple):
    """What one gradient over all items takes, apart from the objective and the update."""

    multiplications: int  # in matrix products
    effort: float  # the compiled path's time, in multiplications
    temporaries: int  # the numbers that compiled code holds meanwhile
    layers: float  # the time to compile, in dense layers
    # On torch: the operations, those of them that are matrix products, and the elements written.
    calls: float
    products: float
    elements: float


class Response(NamedTuple):
    """A network's response to some items, in NumPy. Leading axes are those of the weights."""

    predictions: Array  # (…, feature, item)
    activities: Mapping[str, Array]  # (…, unit, item), by a layer's number or a submodule's name
    factors: tuple[Array, Array] | None = None  # thin matrices whose product is `predictions`


class Network(ABC):
    """A network as a back end sees it, in its basis of training. It is hashable and picklable.

    A run's weights are a list of matrices, one for each of `parameters`. `networks.architecture`
    has what comes before and after training: the start, the basis, damage and theory.
    """

    @property
    @abstractmethod
    def parameters(self) -> Sequence[Parameter]:
        """Its parameters, with the shapes that they have in the basis of training."""

    @property
    def table_shapes(self) -> list[Shape]:
        """The shapes of its matrices in the table's own basis."""
        return [parameter.matrix for parameter in self.parameters]

    def select(self, which: int | str) -> tuple[int, ...]:
        """Return the indices of the parameters of a layer, or under a name. See `select`."""
        return select(self.parameters, which)

    @abstractmethod
    def evaluate(
        self, xp: Ops, objective: Objective, constants: Constants, weights: Sequence[Matrix]
    ) -> Evaluation:
        """Make the forward pass on the items in `constants`."""

    def block(
        self,
        xp: Ops,
        objective: Objective,
        constants: Constants,
        weights: Sequence[Matrix],
        count: int,
    ) -> Matrix:
        """Compute only `Evaluation.block`."""
        return self.evaluate(xp, objective, constants, weights).block(count)

    def respond(self, weights: Sequence[Array], patterns: Constants, seed: int) -> Response:
        """Show some items to the network of the run `seed`, in evaluation mode.

        `weights` are in the table's own basis, and may have leading axes. `patterns` has the
        `inputs`, unless they are one-hot, and any `context`, with a column for each item.
        """
        raise NotImplementedError

    @abstractmethod
    def work(self, algorithm: str) -> Work:
        """Return what a gradient takes."""

    @property
    @abstractmethod
    def output_shape(self) -> Shape:
        """The output units and the input patterns of a pass over the whole table."""

    @property
    def width(self) -> int:
        """About how many units feed the output units. It serves only estimates of cost."""
        return self.output_shape[0]

    @property
    def path(self) -> tuple[str, str]:
        """The fastest path that can take it, `compiled`, `torch` or `loop`, and why no faster."""
        return "compiled", ""

    def traced(self, minibatches: Sequence[int]) -> tuple["Network", dict[str, Array]]:
        """Return the network that compiled code evaluates, and rows of constants for each run.

        `minibatches` are the numbers of items that a step of `sgd` may show it.
        """
        return self, {}

    def on_torch(self, seeds: Sequence[int], device: str) -> tuple["Network", dict[str, Array]]:
        """Return the network that torch evaluates for some runs, and more (run, …) constants."""
        return self, {}

    @property
    def stepped(self) -> "Network":
        """The network with its first layer within the span of the inputs, where that saves work."""
        return self

    @property
    def smooth(self) -> bool:
        """Whether its gradient is known to be the true one of a loss without kinks."""
        return False

    @property
    def cheap_block(self) -> bool:
        """Whether `block` saves most of the work of `evaluate`."""
        return False

    @property
    def steps_in_place(self) -> bool:
        """Whether compiled code may overwrite the weights, last layer first, as it steps."""
        return True

    def mode_axis(self, index: int) -> int | None:
        """Return the axis of a matrix along which one mode lies, if modes lie apart in it.

        The flow measures errors against each mode's own size, and otherwise against the matrix's.
        """
        return None
