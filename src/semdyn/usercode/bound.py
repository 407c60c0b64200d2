"""A function or class together with the values that a sweep gives to its parameters."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from semdyn.usercode.function import Function
from semdyn.usercode.loading import Result


@dataclass(frozen=True)
class BoundFunction:
    """A module's class, an objective, an optimiser or a schedule, with its arguments.

    It can be hashed and pickled, and imports nothing until its function is needed.

    Example:
        >>> huber = BoundFunction.of(UserFunction.read("mine.py:huber", folder), {"delta": 2})
        >>> huber.run(lambda: huber(outputs=outputs, targets=targets))
    """

    unbound: Function
    literals: tuple[tuple[str, str], ...] = ()  # each argument's name, and its value as Python text

    @classmethod
    def of(cls, function: Function, arguments: Mapping[str, Any]) -> Self:
        """Bind arguments, which may be numbers, text, None, and lists or dicts of those."""
        return cls(function, tuple((name, repr(arguments[name])) for name in sorted(arguments)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.unbound, self.literals)

    @property
    def reference(self) -> str:
        """Its name in messages, such as `hub.py:Hub`."""
        return self.unbound.reference

    @property
    def function(self) -> Callable[..., Any]:
        """The function or class itself."""
        return self.unbound.function

    @property
    def arguments(self) -> dict[str, Any]:
        """A fresh copy of the arguments that the sweep gives."""
        return {name: ast.literal_eval(text) for name, text in self.literals}

    @cached_property
    def _immutable_arguments(self) -> dict[str, Any] | None:
        arguments = self.arguments
        return None if any(isinstance(v, list | dict) for v in arguments.values()) else arguments

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.unbound.parameters())

    def takes(self, name: str) -> bool:
        """Return whether it has a parameter of this name."""
        return name in self._names

    def __call__(self, **supplied: Any) -> Any:
        """Call it with its arguments, and with those of `supplied` that it takes.

        The call is not isolated, so that it costs little. Make it inside `run`.
        """
        wanted = {name: value for name, value in supplied.items() if name in self._names}
        return self.function(**(self._immutable_arguments or self.arguments), **wanted)

    def run(self, action: Callable[[], Result]) -> Result:
        """Call `action` with the code's own imports and working folder in force."""
        return self.unbound.run(action)
