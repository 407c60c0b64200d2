"""A torch module as plain data: how to build it, and what the probe has found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

from semdyn.engine.dynamics.network import Parameter, Work
from semdyn.usercode import BoundFunction

# The arguments that a constructor is given, if it has parameters of these names.
SUPPLIED = ("n_items", "n_features", "n_inputs", "n_context")
# A module on the loop path has one more tensor in its state, without a name: its count of steps,
# from which its noise is seeded. It has two digits, in the base `own.STEP_BASE`.
STEPS = Parameter("", (2,), 0, learns=False)
_UNKNOWN = Work(0, 0, 0, 0, 0, 0, 0)


def names_of(parameters: Iterable[Parameter]) -> set[str]:
    """Return all the names that some parameters have in their module."""
    return {name for each in parameters if each != STEPS for name in (each.name, *each.aliases)}


class Blueprint(NamedTuple):
    """How to build a module."""

    code: BoundFunction  # its constructor, with the values of its keys
    sizes: tuple[int, int, int, int]  # the values of `SUPPLIED`

    @property
    def reference(self) -> str:
        """Its name in messages."""
        return self.code.reference

    def construct(self) -> Any:
        """Call the constructor, and return whatever it gives."""
        return self.code(**dict(zip(SUPPLIED, self.sizes, strict=True)))


@dataclass(frozen=True)
class ModuleSpec:
    """A module, with what the probe has found out about it for one phase."""

    blueprint: Blueprint
    dtype: str
    # All of its parameters, and then the buffers and attributes that change or differ by seed.
    parameters: tuple[Parameter, ...]
    one_hot: bool  # whether its inputs are
    activities: tuple[tuple[str, int], ...] = ()  # submodules and their units, in call order
    path: str = "loop"  # the fastest that can take it: `compiled`, `torch` or `loop`
    reason: str = ""  # why no faster one can
    work: Work = _UNKNOWN
    unused: tuple[int, ...] = ()  # the parameters that no pass can reach
    # Whether training must keep the items of no weight from it, since they would affect the others.
    hides_items: bool = False
    fused: bool = False  # whether it may have layers that `unfused` must write out
    no_flow: str = ""  # why it has no gradient flow, if it has none
    ticks: int = 1  # the outputs that it returns, if it returns a list
    given_std: float = 0  # the root mean square of the user's own start for seed 0, if there is one

    @property
    def still(self) -> list[int]:
        """The indices of the parameters that no step moves."""
        return [n for n, each in enumerate(self.parameters) if not each.learns or n in self.unused]

    def to_json(self) -> dict[str, Any]:
        """Return it as plain data, without the code."""
        data = {entry.name: _listed(getattr(self, entry.name)) for entry in fields(self)[1:]}
        return data | {"sizes": list(self.blueprint.sizes)}

    @classmethod
    def from_json(cls, code: BoundFunction, data: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        found = {name: _tupled(value) for name, value in data.items()}
        blueprint = Blueprint(code, found.pop("sizes"))
        found["parameters"] = tuple(Parameter(*each) for each in found["parameters"])
        found["work"] = Work(*found["work"])
        return cls(blueprint, **found)


def _listed(value: Any) -> Any:
    return [_listed(part) for part in value] if isinstance(value, tuple) else value


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
