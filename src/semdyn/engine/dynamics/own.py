"""The user's own objective and optimiser. Importing this needs no torch, and only calling does."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from semdyn.arrays import Array
from semdyn.engine.dynamics.evaluation import Constants
from semdyn.engine.dynamics.network import Work
from semdyn.engine.dynamics.objectives import Output
from semdyn.engine.dynamics.ops import Matrix, Ops, Shape
from semdyn.engine.graph import TensorGraph
from semdyn.usercode import BoundFunction

# A count of steps is kept in two parts, split at this number. In one, float32 would stop at 2²⁴.
STEP_BASE = 2**20


class Facts(NamedTuple):
    """What the probe has found out about a function."""

    path: str  # the fastest that can take it: `compiled`, `torch` or `loop`
    reason: str  # why no faster one can; or else why `vmap` cannot, if it cannot
    batches: bool  # whether `vmap` takes it
    work: Work  # for the whole table, or for one step of all parameters
    per_item: bool = False  # whether an objective gives each item's loss, and not each entry's
    keeps_slots: bool = False  # whether an optimiser takes `slots`

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"work": list(self.work)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "work": Work(*data["work"])})


@dataclass(frozen=True)
class OwnFunction:
    """A user's function, which torch calls, or else the graphs that stand for it in compiled code.

    It is used in several *calls*, each a name that `own_calls.composed` knows and a shape. The
    graphs hold none of its numbers, so values of its parameters that give equal graphs share a
    program.
    """

    function: BoundFunction | None
    facts: Facts
    # By the name of the constant that has their numbers.
    graphs: tuple[tuple[str, TensorGraph], ...] = ()

    calls: ClassVar[tuple[str, ...]]

    @property
    def path(self) -> tuple[str, str]:
        """The fastest path that can take it, and why no faster one can."""
        name = self.function.reference if self.function else ""
        return self.facts.path, f"{name}: {self.facts.reason}"

    def traced(
        self, shapes: Iterable[tuple[int, ...]], dtype: str
    ) -> tuple[Self, dict[str, Array]]:
        """Return it as graphs for some shapes, and the constants that these need."""
        from semdyn.engine.dynamics.own_calls import graph_of

        assert self.function
        found = {
            f"{call} {shape}": graph_of(self.function, call, shape, dtype)
            for shape in shapes
            for call in self.calls
        }
        graphs = tuple((name, graph) for name, (graph, _) in found.items())
        constants = {name: numbers[None] for name, (_, numbers) in found.items()}
        return replace(self, function=None, graphs=graphs), constants

    def _apply(
        self,
        xp: Ops,
        constants: Constants,
        call: str,
        shape: tuple[int, ...],
        inputs: Sequence[Matrix],
        seeds: Sequence[Sequence[int]] | None = None,
    ) -> Sequence[Matrix]:
        if self.function is None:
            name = f"{call} {shape}"
            return dict(self.graphs)[name].run(xp, inputs, constants[name])
        from semdyn.engine.dynamics.own_calls import for_all_runs

        return for_all_runs(self.function, call, shape, inputs, self.facts.batches, seeds)


@dataclass(frozen=True)
class OwnObjective(OwnFunction):
    """A function of `outputs` and `targets`, which supplies both parts of an `Objective`.

    An entry of no importance counts for nothing even where the function has no value, as for a test
    item, whose targets are all 0.
    """

    calls = "losses", "gradient"

    def loss(self, xp: Ops, out: Output) -> Matrix:
        inputs = out.predictions, out.targets
        (losses,) = self._apply(xp, out.constants, "losses", _shape(out), inputs)
        if "importance" not in out.constants:
            return losses
        weight = xp.broadcast(out.constants["importance"], *losses.shape[-2:])
        return xp.where(weight > 0.0, losses, 0.0)

    def delta(self, xp: Ops, out: Output) -> Matrix:
        features, items = _shape(out)
        importance = out.constants.get("importance")
        weight = xp.constant(1.0, out.predictions) if importance is None else importance
        weight = xp.broadcast(weight, 1 if self.facts.per_item else features, items)
        inputs = out.predictions, out.targets, weight
        (gradient,) = self._apply(xp, out.constants, "gradient", (features, items), inputs)
        if importance is not None:
            counts = xp.broadcast(weight, features, items) > 0.0
            gradient = xp.where(counts | (abs(gradient) < math.inf), gradient, 0.0)
        if out.activation.coupled:  # which reads it twice
            gradient = xp.evaluated(gradient)
        return out.activation.backward(xp, -gradient, out.drive, out.predictions)


def _shape(out: Output) -> Shape:
    features, items = out.predictions.shape[-2:]
    return features, items


@dataclass(frozen=True)
class OwnOptimizer(OwnFunction):
    """A function of one parameter's `gradient`, in the place of an `Optimizer`.

    Its slots are the user's two, if the function takes them, and then the count of its steps in
    two parts: a multiple of `STEP_BASE`, and the rest.
    """

    calls = ("direction",)
    keys: ClassVar[tuple[str, ...]] = ("learning_rate",)
    monotone: ClassVar[bool] = False

    def slots(self, shape: Shape) -> list[Shape]:
        count = [(1, 1), (1, 1)]
        return [shape, shape, *count] if self.facts.keeps_slots else count

    def continues(self, before: object) -> bool:
        """Return whether it takes over the slots of an earlier phase. Its keys may have changed."""
        if not (isinstance(before, OwnOptimizer) and before.function and self.function):
            return False
        return before.function.unbound == self.function.unbound

    def step(
        self,
        xp: Ops,
        keys: Constants,
        index: int,
        shape: tuple[int, ...],
        direction: Matrix,
        old: Sequence[Matrix],
    ) -> list[Matrix]:
        weights, *slots, high, low = old
        carry = xp.where(low < STEP_BASE, 0.0, low)
        high, low = high + carry, low - carry + 1.0
        step = xp.evaluated(high + low, high, low)
        seeds = None
        if self.function and not self.facts.batches:
            columns = (part.flatten().tolist() for part in (keys["seed"], high, low))
            seeds = [(int(seed), index, int(a + b)) for seed, a, b in zip(*columns, strict=True)]
        inputs = xp.evaluated(-direction), weights, *slots, step
        results = self._apply(xp, keys, "direction", shape, inputs, seeds)
        # An entry of a result may depend on any entry of the weights, which are about to change.
        uphill, *slots = (xp.detached(result, old) for result in results)
        intact = keys.get(f"intact{index}")
        if intact is not None:  # a zero gradient need not give a zero direction
            uphill = xp.where(intact > 0.0, uphill, 0.0)
        return [xp.add_product(weights, -keys["learning_rate"], uphill), *slots, high, low]
