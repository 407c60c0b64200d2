"""Takes stock of a module's members, to find those that a run's state must hold."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from semdyn.arrays import Array
from semdyn.engine.dynamics.network import Parameter
from semdyn.engine.networks.instance import Instance, differences, real
from semdyn.engine.networks.module import with_given
from semdyn.engine.networks.spec import Blueprint, names_of
from semdyn.errors import InputError, suggest

# The seeds that are compared: for a small module, and for one with more than `LARGE` weights.
SEEDS, FEW_SEEDS, LARGE = 32, 4, 100_000


class Inventory:
    """The members of a module, compared over several seeds. Make and use it `sandboxed`.

    Raises `InputError` if the module has nothing to train, or cannot be built anew for each run.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.name = blueprint, blueprint.reference
        self.first = Instance(blueprint, 0)
        self.parameters = self._parameters()
        self.buffers = {name for name, _ in self.first.module.named_buffers(remove_duplicate=False)}
        self.varying: set[str] = set()  # all but parameters that differs by seed
        self._irregular: set[str] = set()  # those of them that differ in kind or shape too
        self._refuse_unrepeatable()
        self._compare_seeds()

    def _parameters(self) -> tuple[Parameter, ...]:
        """List the module's parameters. A layer is a submodule that has some of its own."""
        module, layer = self.first.module, 0
        found: dict[int, Parameter] = {}
        for prefix, owner in module.named_modules(remove_duplicate=False):
            # Each parameter of the user's top module, or of a list, is a layer by itself.
            loose = isinstance(owner, nn.ParameterList | nn.ParameterDict)
            loose = loose or (owner is module and not isinstance(owner, nn.Linear))
            begun = False
            for name, tensor in owner.named_parameters(prefix, False, remove_duplicate=False):
                if id(tensor) in found:
                    known = found[id(tensor)]
                    found[id(tensor)] = known._replace(aliases=(*known.aliases, name))
                elif tensor.numel():
                    if loose or not begun:
                        layer, begun = layer + 1, True
                    shape, learns = tuple(real(tensor).shape), tensor.requires_grad
                    units = _units(owner, shape)
                    found[id(tensor)] = Parameter(name, shape, layer, learns, (), *units)
        if not any(parameter.learns for parameter in found.values()):
            raise InputError(
                f"{self.name} has no parameter that learns. Keep layers in attributes or in an "
                "nn.ModuleList, and tensors in an nn.Parameter."
            )
        return tuple(found.values())

    def refuse_shared_memory(self, used: Instance) -> None:
        """Refuse a view of a parameter, which would not follow it from one step to the next.

        A view is safe if a pass replaces it, as `spectral_norm` does. `used` has made one pass.
        """
        before, after = (_sharing_memory(each, self.parameters) for each in (self.first, used))
        if before & after:
            parameter, other = min(before & after)
            raise InputError(
                f"{self.name}: {parameter} and {other} are two tensors in the same memory. "
                f"To tie them, use {parameter} for both in forward. Otherwise clone one."
            )

    def _refuse_unrepeatable(self) -> None:
        again = Instance(self.blueprint, 0)
        for name in (parameter.name for parameter in self.parameters):
            if name in again.homes and again[name] is self.first[name]:
                fix = "Make it in the constructor, so that each run has its own."
                raise InputError(f"{self.name}: all runs would share {name}. {fix}")
        differing = differences(self.first.description(), again.description())
        if differing:
            raise InputError(
                f"{self.name} gives two values of {min(differing)} for one seed. Draw random "
                "numbers from the global generator of torch or NumPy, which is seeded for each run."
            )

    def _compare_seeds(self) -> None:
        names = names_of(self.parameters)
        usual = self.first.description(without=names)
        size = sum(tensor.numel() for tensor in self.first.module.parameters())
        for seed in range(1, SEEDS if size <= LARGE else FEW_SEEDS):
            other = Instance(self.blueprint, seed)
            differing = differences(usual, other.description(without=names))
            theirs = {name for name, tensor in other.module.named_parameters() if tensor.numel()}
            reshaped = differing & (names | theirs)
            if reshaped:
                raise InputError(
                    f"{self.name}: the shape of {min(reshaped)} depends on the seed. Make it the "
                    "same for all, and mask what a run does not use."
                )
            self.varying |= differing
            self._irregular |= {name for name in differing if not self.keeps_form(name, other)}

    def can_hold(self, name: str) -> bool:
        """Return whether a member is a tensor that a state of any dtype can hold."""
        tensor = self.first[name] if name in self.first.homes else None
        if not isinstance(tensor, Tensor) or name in self._irregular:
            return False
        plain = tensor.layout == torch.strided and not (tensor.is_complex() or tensor.requires_grad)
        if not (plain and tensor.numel() and tensor.isfinite().all()):
            return False
        return tensor.is_floating_point() or bool(tensor.double().abs().max() <= 2**24)

    def keeps_form(self, name: str, other: Instance) -> bool:
        """Return whether a member is a number here and in `other`, or a tensor of one shape."""
        if name not in self.first.homes or name not in other.homes:
            return False
        ours, theirs = self.first[name], other[name]
        if isinstance(ours, int | float):
            return isinstance(theirs, int | float) and bool(np.isfinite([ours, theirs]).all())
        if not (isinstance(ours, nn.Parameter) or self.can_hold(name)):
            return False
        return isinstance(theirs, Tensor) and theirs.shape == ours.shape

    def held(self, names: Iterable[str]) -> tuple[Parameter, ...]:
        """Return the parameters, followed by the other members that have some names."""
        wanted = {*names} - names_of(self.parameters)
        members = {name: self.first[name] for name in self.first.homes}
        # Tensors are told apart by identity, so that one with several names is held once.
        keys = {n: id(member) if isinstance(member, Tensor) else n for n, member in members.items()}
        others: dict[Hashable, Parameter] = {}
        for name in (name for name in members if name in wanted and keys[name] not in others):
            shape = tuple(getattr(members[name], "shape", ()))
            aliases = tuple(n for n in members if keys[n] == keys[name] and n != name)
            units = shape[0] if shape else 0
            others[keys[name]] = Parameter(name, shape, 0, False, aliases, units)
        return *self.parameters, *others.values()

    def set_by(self, arrays: Mapping[str, Array]) -> Collection[str]:
        """Check a user's start. Return the buffers that it changes."""
        known, names = self.first.module.state_dict(), []
        for name, array in arrays.items():
            if name not in known or name not in self.first.homes:
                raise InputError(f"{self.name} has no place for {name}. {suggest(name, known)}")
            tensor = self.first[name]
            if isinstance(tensor, nn.Parameter):
                continue
            # A file may have been saved in float32.
            own = real(tensor.to_dense()).numpy()
            if any(np.array_equal(array, own.astype(t)) for t in (np.float64, np.float32)):
                continue
            if not self.can_hold(name):
                fix = "differs from what the constructor makes, and cannot be set. Remove it."
                raise InputError(f"{name} {fix}")
            names.append(name)
        held = self.held(names)
        with_given(held, [self.first.read(parameter).numpy() for parameter in held], arrays)
        return names


def _sharing_memory(instance: Instance, parameters: Iterable[Parameter]) -> set[tuple[str, str]]:
    """Return the names of each parameter and of each other tensor that lies in its memory."""
    tensors = {name: t for name, t in instance.tensors().items() if t.layout == torch.strided}
    pairs = set()
    for parameter, (name, other) in product(parameters, tensors.items()):
        own = tensors[parameter.name]
        same = own.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
        if same and own is not other and np.shares_memory(real(own), real(other)):
            pairs.add((parameter.name, name))
    return pairs


def _units(owner: nn.Module, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return how many units a parameter feeds, and the axis of its matrix along which they lie."""
    if isinstance(owner, nn.Embedding | nn.EmbeddingBag):
        return shape[1], 1
    if isinstance(owner, nn.RNNBase | nn.RNNCellBase):
        return (0 if getattr(owner, "proj_size", 0) else owner.hidden_size), 0
    if not shape or isinstance(owner, nn.MultiheadAttention) or getattr(owner, "transposed", False):
        return 0, 0
    return shape[0], 0
