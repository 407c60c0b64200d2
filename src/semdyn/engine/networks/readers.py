"""Finds the linear layers that would still hear a module's removed units."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from semdyn.engine.dynamics.network import Parameter
from semdyn.engine.networks.instance import NUDGE, Instance
from semdyn.engine.networks.spec import Blueprint
from semdyn.engine.sandbox import reseed


def find_readers(
    blueprint: Blueprint, dtype: str, parameters: Sequence[Parameter], patterns: Sequence[Tensor]
) -> dict[str, int]:
    """Return the layer that each such `nn.Linear` reads, by the name of its weight.

    A unit without weights or bias has no drive, but a sigmoid turns that into ½. So a lesion must
    also remove the weights that carry the ½ on. To find them, we take every other unit from each
    linear layer in turn, and look for an input that is then constant in just those columns.
    """
    instance = Instance(blueprint, 0, dtype)
    modules = dict(instance.module.eval().named_modules())
    linear = {}
    for parameter in parameters:
        owner, _, name = parameter.name.rpartition(".")
        if name == "weight" and isinstance(modules[owner], nn.Linear) and not parameter.aliases:
            linear[parameter] = modules[owner]
    weights = [instance.read(parameter) for parameter in parameters]
    for parameter, matrix in zip(parameters, weights, strict=True):
        if parameter.learns:
            matrix += NUDGE * torch.randn_like(matrix)

    readers = {}
    for source in linear:
        candidates = {p: layer for p, layer in linear.items() if p.shape[1] == source.units}
        own = [each for each in parameters if each.layer == source.layer]
        if not candidates or any(each.units != source.units for each in own):
            continue
        removed = torch.arange(source.units) % 2 == 0
        lesioned = [
            matrix * ~removed[:, None] if each in own else matrix
            for each, matrix in zip(parameters, weights, strict=True)
        ]
        instance.load(parameters, lesioned)
        for reader, inputs in _inputs_of(candidates, instance, patterns).items():
            if _hears_constant(inputs, removed):
                readers[reader.name] = source.layer
    return readers


def _inputs_of(
    layers: dict[Parameter, nn.Module], instance: Instance, patterns: Sequence[Tensor]
) -> dict[Parameter, list[Tensor]]:
    """Return the rows that each layer is given at each of its calls in one pass."""
    rows: dict[Parameter, list[Tensor]] = defaultdict(list)

    def note(weight: Parameter, layer: nn.Module, inputs: Sequence[Tensor]) -> None:
        rows[weight] += [
            part.detach().reshape(-1, part.shape[-1]).clone() for part in inputs if part.numel()
        ]

    with ExitStack() as hooks:
        for weight, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(note, weight)))
        reseed(0)
        instance.call(patterns)
    return rows


def _hears_constant(calls: Sequence[Tensor], removed: Tensor) -> bool:
    """Return whether the removed columns hold one number at each call, which is not always 0."""
    heard = False
    for inputs in calls:
        level, rounding = inputs[0, 0], 4 * torch.finfo(inputs.dtype).eps
        constant = torch.isclose(inputs, level, rtol=rounding, atol=0).all(0)
        if not constant[removed].all():
            return False
        # A first state may be constant in every column, and then shows nothing.
        heard |= bool(level != 0) and torch.equal(constant, removed)
    return heard
