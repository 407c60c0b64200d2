"""A user's own function as a measure, and the arguments that it can ask for by name.

docs/guide/own-code.md gives their shapes. All are copies, so that a measure cannot change
what the next one sees.
"""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.data.from_file import FromFile
from semdyn.data.user_model import SUPPLIED, UserModel
from semdyn.engine.networks import spec
from semdyn.engine.training.settings import Settings
from semdyn.errors import InputError
from semdyn.keys import declared, key, rounded
from semdyn.measures.measure import Measure, Variable, axis_names
from semdyn.measures.net import Net
from semdyn.measures.run import Run
from semdyn.measures.weights import Weights
from semdyn.usercode import UserFunction

# The keys that have no meaning for a module.
DENSE_KEYS = ("depth", "hidden", "activation", "bias", "eps0", "imbalance")


class Supply(NamedTuple):
    """One argument that a measure can ask for."""

    get: Callable[[Run], Any]
    reads: str = "none"  # as `Measure.reads`
    any_network: bool = True


def _forward(run: Run, net: Net) -> Callable[..., Array]:
    shape = run.problem.task.shape
    n_inputs = shape.n_items if shape.n_inputs is None else shape.n_inputs

    def forward(inputs: Any = None, context: Any = None, layer: int | str | None = None) -> Array:
        """Return the output, or a layer's activity, with a row for each row of `inputs`."""
        shown = net
        if context is not None and net.context is None:
            raise ValueError("forward: the network has no context inputs. Leave context out.")
        if inputs is not None:
            shown = replace(shown, inputs=_patterns(inputs, "inputs", n_inputs))
            if context is None and net.reads_context(layer):
                raise ValueError("forward: the network has context inputs. Give context too.")
        if context is not None:
            shown = replace(shown, context=_patterns(context, "context", shape.n_context))
        try:
            activity = shown.predictions if layer is None else shown.activity(layer)
        except InputError as error:
            raise ValueError(f"forward: {error}") from None
        return np.array(activity[..., 0] if np.ndim(inputs) == 1 else activity.mT, order="C")

    return forward


def _patterns(given: Any, name: str, length: int) -> Array:
    rows = np.atleast_2d(np.asarray(given, dtype=np.float64))
    if rows.shape[1:] != (length,):
        raise ValueError(f"forward: {name} has shape {np.shape(given)}. Give rows of {length}.")
    return rows


def _keys(run: Run) -> dict[str, Any]:
    """Return the point's keys, without those that only say how a file is read."""
    model, settings = run.model, run.settings
    network, keys = settings.network, dict[str, Any](model=model.name)
    for section in (network, settings.train, settings.record, settings.damage):
        keys |= {name: getattr(section, name) for name in declared(section)}
    del keys["keep"]  # no part of a point
    names = declared(Model if isinstance(model, FromFile | UserModel) else model)
    data = {name: getattr(model, name) for name in names if getattr(model, name) is not None}
    own: dict[str, Any] = {"aspect": model.shape[0] / model.shape[1]} if "aspect" in names else {}
    if isinstance(model, UserModel):
        defaults = UserFunction.attached(model.function, model.attachment).defaults(SUPPLIED)
        own = {"model": model.function} | defaults
        if model.arguments:
            own |= model.arguments
    if network.dense:
        keys |= {"eps0": rounded(network.start), "init_std": rounded(network.std)}
    else:
        keys = {name: value for name, value in keys.items() if name not in DENSE_KEYS}
    for code in settings.code.values():
        own |= code.unbound.defaults(spec.SUPPLIED) | code.arguments
    return deepcopy(keys | data | model.derived() | own)


def _from_table(name: str, default: Callable[[int, int], Array | None]) -> Supply:
    def get(run: Run) -> Array | None:
        part = getattr(run.table, name)
        return default(*run.table.values.shape) if part is None else part.copy()

    return Supply(get)


def _from_modes(name: str) -> Supply:
    def get(run: Run) -> Array:
        part: Array = getattr(run.modes, name)
        # A table with gaps has no modes. Those of its zero-filled copy are artefacts.
        return np.full_like(part, np.nan) if run.problem.task.shape.masked else part.copy()

    return Supply(get)


def _from_network(suffix: str, reads: str, net: Callable[[Run], Net]) -> dict[str, Supply]:
    def weights(run: Run) -> list[Array]:
        return [matrix.copy() for matrix in net(run).dense.layers]

    def biases(run: Run) -> list[Array]:
        return [column[..., 0].copy() for column in net(run).dense.biases]

    return {
        f"weights{suffix}": Supply(weights, reads, any_network=False),
        f"biases{suffix}": Supply(biases, reads, any_network=False),
        f"forward{suffix}": Supply(lambda run: _forward(run, net(run)), reads),
    }


# These are supplied even to a parameter that has a default, or a value in the sweep.
ALWAYS = {
    "table": Supply(lambda run: run.table.values.copy()),
    "singular_value": _from_modes("s"),
    "analyzers": _from_modes("v"),
    "synthesizers": _from_modes("u"),
    "time": Supply(lambda run: run.time.copy()),
    "strength": Supply(lambda run: run.outcome.strength[run.row].copy()),
    "loss": Supply(lambda run: run.outcome.loss[run.row].copy()),
    "predictions": Supply(lambda run: run.predictions.copy(), "final"),
    "w1": Supply(lambda run: Weights().measure(run)["w1"].copy(), "snapshots", False),
    "w2": Supply(lambda run: Weights().measure(run)["w2"].copy(), "snapshots", False),
    "seed": Supply(lambda run: run.problem.seed),
}
# These are supplied only to a parameter that has no default, and no value in the sweep.
UNLESS_GIVEN = {
    **_from_network("", "final", lambda run: run.final),
    **_from_network("_over_time", "snapshots", Run.at),
    "network": Supply(lambda run: run.final.module(), "final"),
    "inputs": _from_table("inputs", lambda items, features: np.eye(items)),
    "context": _from_table("context", lambda *shape: None),
    "frequencies": _from_table("frequencies", lambda items, features: np.ones(items)),
    "observed": _from_table("observed", lambda *shape: np.ones(shape, dtype=bool)),
    "test_values": _from_table("test_values", lambda *shape: None),
    "groups": Supply(lambda run: run.table.group_members()),
    "item_names": Supply(lambda run: list(axis_names(run.table, "item"))),
    "feature_names": Supply(lambda run: list(axis_names(run.table, "feature"))),
    "keys": Supply(_keys),
}


DIMS = ("snapshot", "mode", "item", "feature", "unit")


@dataclass(frozen=True, kw_only=True)
class UserMeasure(Measure):
    """A user's function, which returns a number, an array, `(dims, array)`, or a dict of those."""

    name = "function"
    variables = {}  # they are known only once it has run

    function: str = key("", "The function, as `file.py:name`.")
    arguments: dict[str, Any] | None = key(None, "Its parameters.")
    _dims: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def reads(self) -> str:
        read = {supply.reads for supply in self._supplied.values()}
        if "snapshots" in read:
            return "snapshots"
        return "final" if "final" in read else "none"

    @property
    def needs_states(self) -> bool:  # type: ignore[override]
        return self.reads == "snapshots"

    def misfit(self, settings: Settings) -> str | None:
        """Return which argument has no meaning for a network. The measure must be settled."""
        lacking = [name for name, supply in self._supplied.items() if not supply.any_network]
        if settings.network.dense or not lacking:
            return None
        return (
            f"it takes {lacking[0]}, which only a dense network has. For "
            f"{settings.network.module}, take network, forward or forward_over_time."
        )

    def settles_for(self, model: Model) -> Hashable:
        return ()

    def settle(self, model: Model, settings: Settings, folder: Path) -> Self:
        code = UserFunction.read(self.function, folder)
        arguments = code.settled(self._given, ALWAYS, UNLESS_GIVEN)
        return replace(
            self,
            function=code.reference,
            arguments=arguments if arguments else None,
            attachment=code.attachment,
        )

    @cached_property
    def code(self) -> UserFunction:
        """The function, as it was frozen when the sweep was planned."""
        return UserFunction.attached(self.function, self.attachment)

    @property
    def _given(self) -> dict[str, Any]:
        """The arguments that the sweep gives."""
        return {} if self.arguments is None else self.arguments

    @cached_property
    def _supplied(self) -> dict[str, Supply]:
        """The arguments that semdyn supplies to the function, by parameter."""
        valued = {*self.code.defaults(), *self._given}
        offered = {n: supply for n, supply in UNLESS_GIVEN.items() if n not in valued} | ALWAYS
        return {name: offered[name] for name in self.code.parameters() if name in offered}

    def describe(self, name: str, value: Array) -> Variable:
        return Variable(self._dims[name], name.replace("_", " "), bulky=value.size > 10_000)

    def measure(self, run: Run) -> dict[str, Array]:
        supply = {name: partial(part.get, run) for name, part in self._supplied.items()}
        call, stem = partial(self.code.call, self._given, supply), self.code.name
        if "network" in supply:
            from semdyn.measures.on_torch import as_in_training

            result = as_in_training(run.problem, call)
        else:
            result = call()
        if isinstance(result, Mapping):
            return {f"{stem}_{n}": self._read(f"{stem}_{n}", value) for n, value in result.items()}
        return {stem: self._read(stem, result)}

    def _read(self, name: str, value: Any) -> Array:
        """Check one of the function's results, note its dimensions, and return it as an array."""
        if value is None or not name.isidentifier():
            raise ValueError(
                f"{self.function} gave {name} = {value}; give numbers, under plain names."
            )
        dims = None
        if isinstance(value, tuple) and len(value) == 2 and np.asarray(value[0]).dtype.kind == "U":
            dims, value = tuple(np.atleast_1d(value[0]).tolist()), value[1]
        if hasattr(value, "detach"):  # a tensor of torch's
            value = value.detach().numpy()
        array = np.asarray(value).astype(np.float64, casting="same_kind")
        if dims is None:
            dims = tuple(f"{name}_dim{axis + 1}" for axis in range(array.ndim))
        elif len(set(dims)) != array.ndim or len(dims) != array.ndim or not {*dims} <= {*DIMS}:
            raise ValueError(
                f"{self.function} gave {name} the dimensions {dims}. Name each of its "
                f"{array.ndim} axes once, from {', '.join(DIMS)}."
            )
        self._dims[name] = dims
        return array
