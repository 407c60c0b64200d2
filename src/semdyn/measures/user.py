"""A user's own function as a measure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.engine.training.settings import Settings
from semdyn.keys import key
from semdyn.measures.measure import Measure, Variable
from semdyn.measures.run import Run
from semdyn.measures.supplied import ALWAYS, UNLESS_GIVEN, Supply
from semdyn.usercode import UserFunction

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
        result, stem = self.code.call(self._given, supply), self.code.name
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
