"""One run's own torch module: built from its seed, and loaded with the weights of a state."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from semdyn.engine.dynamics.network import Parameter
from semdyn.engine.networks.spec import STEPS, Blueprint
from semdyn.engine.sandbox import reseed, sandbox, tensor_defaults
from semdyn.errors import InputError
from semdyn.usercode import quote_of_return

Result = TypeVar("Result")

# A check moves the weights by this much, so that no layer that starts at zero hides the others.
NUDGE = 0.01
# The attributes that every module has.
_MACHINERY = frozenset(vars(nn.Module()))
_PLAIN = frozenset({type(None), bool, int, str, bytes})
# How deep `_described` looks into an attribute.
_DEPTH = 6


def sandboxed(blueprint: Blueprint, dtype: str, action: Callable[[], Result]) -> Result:
    """Call `action` in a `sandbox`, and with a module's own imports."""
    # The module's file is loaded outside the sandbox, as it was for the plan.
    return blueprint.code.run(sandbox(dtype)(action))


class Instance:
    """A module as its constructor makes it from one seed. Build and call it `sandboxed`.

    Its *members* are its parameters, its buffers and its other attributes, by their dotted names.
    """

    def __init__(self, blueprint: Blueprint, seed: int, dtype: str = "float64") -> None:
        self.blueprint = blueprint
        reseed(seed)
        with tensor_defaults(torch.float64):
            self.module: nn.Module = blueprint.construct()
            if not isinstance(self.module, nn.Module):
                raise InputError(
                    f"{blueprint.reference} gives a {type(self.module).__name__}, which is no "
                    "torch.nn.Module. Derive the class from that."
                )
            if any(map(nn.parameter.is_lazy, self.module.parameters())):
                self._materialise()
        self.find_members()
        self.cast(dtype)

    def _materialise(self) -> None:
        """Give lazy layers their shapes, by a first call that changes no running mean."""
        n_items, _, n_inputs, n_context = self.blueprint.sizes
        patterns = [torch.eye(n_items, size) for size in (n_inputs, n_context) if size]
        self.module.eval()(*patterns)
        self.module.train()

    def find_members(self) -> None:
        """List the members anew, since a pass may have added some."""
        # Each member's dictionary, and its key there.
        self.homes: dict[str, tuple[dict[str, Any], str]] = {}
        for prefix, owner in self.module.named_modules(remove_duplicate=False):
            for home in owner._parameters, owner._buffers, vars(owner):
                for key in [key for key, _ in home.items() if key not in _MACHINERY]:
                    self.homes[f"{prefix}.{key}" if prefix else key] = home, key

    def __getitem__(self, name: str) -> Any:
        home, key = self.homes[name]
        return home[key] if key in home else None  # noqa: SIM401, as TorchScript's have no `get`

    def tensors(self) -> dict[str, Tensor]:
        """Return the members that are tensors."""
        members = {name: self[name] for name in self.homes}
        return {name: member for name, member in members.items() if isinstance(member, Tensor)}

    def put(self, parameter: Parameter, value: Any) -> None:
        """Put another object in the place of a member, under all its names."""
        for name in parameter.name, *parameter.aliases:
            home, key = self.homes[name]
            home[key] = value

    def cast(self, dtype: str, device: str = "cpu") -> None:
        """Convert all floating tensors. `Module.to` would leave out the plain attributes."""
        self.dtype: torch.dtype = getattr(torch, dtype)
        converted: dict[Tensor, Tensor] = {}
        for name, tensor in self.tensors().items():
            wanted = self.dtype if tensor.is_floating_point() else tensor.dtype
            if tensor.is_complex():
                wanted = self.dtype.to_complex()
            if tensor.dtype == wanted and device == "cpu":
                continue
            if isinstance(tensor, nn.Parameter):
                tensor.data = tensor.data.to(device, wanted)
            else:  # which may be a global of the user's, and must stay as it is
                home, key = self.homes[name]
                home[key] = converted.setdefault(tensor, tensor.to(device, wanted))

    def read(self, parameter: Parameter) -> Tensor:
        """Return a copy of a member, as the matrix that a state has for it."""
        if parameter == STEPS:
            return torch.zeros(parameter.matrix, dtype=self.dtype)
        value = self[parameter.name]
        tensor = torch.tensor(value, dtype=self.dtype) if _is_number(value) else real(value)
        if tensor.shape != parameter.shape:
            raise InputError(
                f"{self.blueprint.reference}: {parameter.name} has the shape "
                f"{tuple(tensor.shape)}, and had {parameter.shape} before. Keep it the same."
            )
        matrix = tensor.to(self.dtype, copy=True).reshape(parameter.matrix)
        # A batch norm's count hardly matters once it is so large.
        if _is_whole(value) and not parameter.name.endswith("num_batches_tracked"):
            self._refuse_rounding(parameter.name, value, matrix)
        return matrix

    def _refuse_rounding(self, name: str, whole: int | Tensor, matrix: Tensor) -> None:
        """Refuse whole numbers that a state would round. A counter would silently stop there."""
        numbers = whole.flatten().tolist() if isinstance(whole, Tensor) else [whole]
        if numbers != matrix.flatten().tolist():
            fix = "Use dtype: float64." if self.dtype == torch.float32 else "Keep it smaller."
            raise InputError(
                f"{self.blueprint.reference}: {name} has reached {max(numbers, key=abs):,}, which "
                f"a run's state cannot hold exactly. {fix}"
            )

    def load(self, parameters: Sequence[Parameter], weights: Sequence[Tensor]) -> None:
        """Set the members that a state holds. A parameter stays the same object, with its hooks."""
        for parameter, matrix in zip(parameters, weights, strict=True):
            if parameter == STEPS:
                continue
            old, new = self[parameter.name], matrix.detach().reshape(parameter.shape)
            if _is_number(old):
                number = float(new)
                self.put(parameter, type(old)(number) if number.is_integer() else number)
            elif isinstance(old, nn.Parameter):
                new = new.to(self.dtype, copy=True, memory_format=torch.contiguous_format)
                old.data = torch.view_as_complex(new) if old.is_complex() else new
            else:
                self.put(parameter, new.to(old.dtype, copy=True))

    def call(self, patterns: Sequence[Tensor]) -> Tensor:
        """Return the module's outputs for (item, input) patterns, or refuse what it returns.

        If it returns a list, those ticks stand side by side.
        """
        outputs = self.module(*patterns)
        if isinstance(outputs, list) and outputs:
            return torch.cat([self._checked(tick, patterns) for tick in outputs], 1)
        return self._checked(outputs, patterns)

    def _checked(self, outputs: Any, patterns: Sequence[Tensor]) -> Tensor:
        wanted, name = (len(patterns[0]), self.blueprint.sizes[1]), self.blueprint.reference
        if not isinstance(outputs, Tensor) or not outputs.is_floating_point():
            kind = outputs.dtype if isinstance(outputs, Tensor) else type(outputs).__name__
            fault = f"returns a {kind}. Return one tensor of real numbers, (item, feature)."
            raise InputError(f"{name}: forward{self._place} {fault}")
        if outputs.shape != wanted:
            raise InputError(
                f"{name}: forward{self._place} returns the shape {tuple(outputs.shape)} for inputs "
                f"of {tuple(patterns[0].shape)}. Return {wanted}, as (item, feature)."
            )
        return outputs.to(self.dtype)

    @property
    def _place(self) -> str:
        """The line at which `forward` returns, if that is the user's own."""
        code = getattr(self.module.forward, "__code__", None)
        return quote_of_return(code) if code else ""

    def call_watched(self, patterns: Sequence[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the outputs, and the (item, unit) activity of each submodule that has one.

        An activity is what a submodule returns at its last call, if that has a row for each item.
        Of a recurrent layer it is the output at the last tick.
        """
        activities: dict[str, Tensor] = {}

        def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
            while isinstance(output, tuple | list) and output:
                output = output[0]
            if isinstance(module, nn.RNNBase) and output.ndim == 3:
                output = output.select(int(module.batch_first), -1)
            if isinstance(output, Tensor) and output.shape[:1] == patterns[0].shape[:1]:
                activities[name] = real(output).reshape(len(output), -1).clone()

        with ExitStack() as hooks:
            for name, module in list(self.module.named_modules())[1:]:
                if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                    hooks.enter_context(module.register_forward_hook(partial(note, name)))
            return self.call(patterns), activities

    def description(self, without: Collection[str] = ()) -> dict[str, Hashable]:
        """Describe all that the module holds, by name, to tell whether two modules are the same.

        Of the members in `without`, only the shapes count.
        """
        members = {name: self[name] for name in self.homes}
        modules = dict(self.module.named_modules())
        # Whatever else refers to these is described by their names.
        named = {id(part): name for name, part in members.items() if isinstance(part, Tensor)}
        named |= {id(module): name for name, module in modules.items()}
        found: dict[str, Hashable] = {}
        for name, member in members.items():
            if name in without:
                found[name] = tuple(getattr(member, "shape", ()))
            elif isinstance(member, Tensor):
                found[name] = _content(member)
            else:
                found[name] = _described(member, named, _DEPTH)
        for name, module in modules.items():
            hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
            kind = type(module).__qualname__
            found[name] = kind, tuple(module._modules.keys()), _described(hooks, named, _DEPTH)
        return found


def differences(one: Mapping[str, Hashable], other: Mapping[str, Hashable]) -> set[str]:
    """Return the names at which two of `Instance.description` differ."""
    return {name for name in {*one, *other} if one.get(name) != other.get(name)}


def real(tensor: Tensor) -> Tensor:
    """Return a tensor's own memory, outside autograd, with complex numbers as pairs."""
    tensor = tensor.detach()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_whole(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.dtype in (torch.int32, torch.int64)
    return isinstance(value, int)


def _content(tensor: Tensor) -> Hashable:
    return tuple(tensor.shape), real(tensor.to_dense()).double().numpy().tobytes()


def _described(value: Any, named: Mapping[int, str], depth: int) -> Hashable:
    """Return something that is equal for objects with the same content."""
    if type(value) in _PLAIN:
        return value  # type: ignore[no-any-return]
    if id(value) in named:
        return "member", named[id(value)]
    if isinstance(value, Tensor):
        return _content(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if isinstance(value, float | complex | np.generic | range | slice | torch.dtype):
        return repr(value)
    if isinstance(value, type | ModuleType) or not depth:
        return getattr(value, "__name__", type(value).__name__)
    kind = getattr(value, "__qualname__", type(value).__qualname__)
    return str(kind), tuple(_described(part, named, depth - 1) for part in _parts(value))


def _parts(value: Any) -> list[Any]:
    """List what an object holds."""
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__.co_code, value.__code__.co_consts, value.__defaults__, *cells]
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, torch.Generator):
        return [value.get_state()]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    return [vars(value)] if hasattr(value, "__dict__") else []
