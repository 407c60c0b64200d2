"""Traces a torch module's forward and backward pass into graphs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from semdyn.arrays import Array
from semdyn.engine.graph import TensorGraph, trace
from semdyn.engine.networks.eager import Functional
from semdyn.engine.networks.instance import NUDGE, sandboxed
from semdyn.engine.networks.spec import ModuleSpec
from semdyn.engine.networks.traced import Showing


def graphs_of(
    spec: ModuleSpec, minibatches: Sequence[int]
) -> dict[Showing, tuple[TensorGraph, Array]]:
    """Return a graph and its constants for the whole table, and then for each size of minibatch.

    Raises `Unsupported` if the compiler cannot take the module.
    """
    whole = spec.blueprint.sizes[0], not spec.one_hot
    # The probe and the job share a cache, whose key must not have what the probe finds later.
    bare = ModuleSpec(spec.blueprint, spec.dtype, spec.parameters, spec.one_hot)
    bare = replace(bare, unused=spec.unused, fused=spec.fused, ticks=spec.ticks)
    showings = [whole, *((count, True) for count in minibatches)]
    return {showing: _graph(spec.blueprint.code.function, bare, showing) for showing in showings}


@lru_cache(maxsize=64)
def _graph(
    constructor: Callable[..., Any], spec: ModuleSpec, showing: Showing
) -> tuple[TensorGraph, Array]:
    """The constructor is part of the key, since code that is loaded anew may read other data."""
    return sandboxed(spec.blueprint, spec.dtype, partial(_trace, spec, *showing))


def _trace(spec: ModuleSpec, count: int, has_inputs: bool) -> tuple[TensorGraph, Array]:
    module, (n_items, n_features, n_inputs, n_context) = Functional(spec), spec.blueprint.sizes
    learning = [n for n in range(len(spec.parameters)) if n not in spec.still]

    def forward_and_backward(*matrices: Tensor) -> list[Tensor]:
        *weights, delta = matrices
        patterns = [matrix.T for matrix in weights[len(spec.parameters) :]]
        if not has_inputs:
            patterns.insert(0, torch.eye(n_items))
        leaves = [weights[index].requires_grad_() for index in learning]
        tensors = [m.reshape(p.shape) for p, m in zip(spec.parameters, weights, strict=False)]
        outputs = module(tensors, [part.contiguous() for part in patterns]).T
        return [outputs, *torch.autograd.grad((outputs * delta).sum(), leaves)]

    examples = []
    for parameter in spec.parameters:
        matrix = module.instance.read(parameter)
        if parameter.learns:
            matrix += NUDGE * torch.randn_like(matrix)
        examples.append(
            matrix.bool() if module.instance[parameter.name].dtype == torch.bool else matrix
        )
    heights = n_inputs if has_inputs else 0, n_context, n_features * spec.ticks
    examples += [torch.rand(height, count) for height in heights if height]
    return trace(forward_and_backward, examples)
