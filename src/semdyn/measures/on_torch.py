"""What the measures do with torch. Only modules, own objectives and `network` import this."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from semdyn.arrays import Array
from semdyn.engine.dynamics.activations import ACTIVATIONS, Activation
from semdyn.engine.dynamics.dense import forward
from semdyn.engine.dynamics.ops import Matrix
from semdyn.engine.eager.trainer import TORCH
from semdyn.engine.networks.ticks import ModuleEvaluation
from semdyn.engine.sandbox import reseed, sandbox
from semdyn.engine.training.problem import Problem

Result = TypeVar("Result")


class DenseModule(nn.Module):
    """A dense stack in float64. Its parameters are `w1`, `w2`, …, and then any `b1`, `b2`, …."""

    def __init__(self, functions: Sequence[Activation], weights: Sequence[Array]) -> None:
        super().__init__()
        self.activations = [
            name for f in functions for name in ACTIVATIONS if ACTIVATIONS[name] is f
        ]
        for layer, matrix in enumerate(weights[: len(functions)], 1):
            self.register_parameter(f"w{layer}", nn.Parameter(torch.tensor(matrix)))
        for layer, column in enumerate(weights[len(functions) :], 1):
            self.register_parameter(f"b{layer}", nn.Parameter(torch.tensor(column[:, 0])))

    def forward(self, inputs: Tensor, context: Tensor | None = None) -> Tensor:
        """Return the outputs, (…, feature), for inputs (…, input) and any context."""
        weights = [parameter.reshape(len(parameter), -1) for parameter in self.parameters()]
        patterns = {
            name: part.reshape(-1, part.shape[-1]).T.to(weights[0].dtype)
            for name, part in {"inputs": inputs, "context": context}.items()
            if part is not None
        }
        functions = [ACTIVATIONS[name] for name in self.activations]
        *_, last = forward(TORCH, functions, weights, patterns)
        outputs: Tensor = last.activity.T
        return outputs.reshape(*inputs.shape[:-1], -1)


def as_in_training(problem: Problem, action: Callable[[], Result]) -> Result:
    """Call `action` with the default dtype that a run's module needs, and noise from its seed."""
    spec = problem.settings.module
    with sandbox(spec.dtype if spec else "float64"):
        reseed(problem.seed)
        return spec.blueprint.code.run(action) if spec else action()


class _Differentiable(ModuleEvaluation):
    """A module on the whole table, with a gradient that autograd can differentiate again."""

    def __init__(self, problem: Problem, module: nn.Module, parameters: Sequence[Tensor]) -> None:
        task, table = problem.task, problem.task.table
        # An item that does not count gets the targets of one that does. The user's objective may
        # have no second derivative at a test item's zeros.
        counts = np.asarray(task.importance.any(axis=1))
        targets = table.training_values[np.where(counts, np.arange(len(counts)), counts.argmax())]
        given = {"targets": targets, "importance": task.importance}
        constants = {name: _tensor(part).T for name, part in given.items()}
        super().__init__(TORCH, problem.layout.loss, constants, parameters)
        inputs = np.eye(task.shape.n_items) if table.inputs is None else table.inputs
        patterns = [_tensor(part) for part in (inputs, table.context) if part is not None]
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernel has no second derivative
            returned = module(*patterns)
        self._drive = (torch.cat(returned, 1) if isinstance(returned, list) else returned).T
        activation = ACTIVATIONS[problem.settings.network.output_activation]
        self.outputs = self.outputs_of(activation, self._drive)

    def backward(self, delta: Matrix) -> list[Matrix]:
        return _derivatives(self._drive, self.weights, delta, create_graph=True)


def hessian(
    problem: Problem, module: nn.Module, indices: Sequence[int]
) -> Callable[[Array], Array]:
    """Return the product of the loss's Hessian with a vector. Use both within `as_in_training`.

    `module` gives the output units' drive. The vector has the entries of the parameters `indices`.
    """
    named = problem.layout.network.parameters
    parameters = [module.get_parameter(named[index].name) for index in indices]
    gradient = -_flat(_Differentiable(problem, module, parameters).negative_gradients())

    def times(vector: Array) -> Array:
        return _flat(_derivatives(gradient, parameters, _tensor(vector))).double().numpy()

    return times


def _derivatives(
    of: Tensor, by: Sequence[Tensor], weights: Tensor, create_graph: bool = False
) -> list[Tensor]:
    """Return the derivatives of Σ weights · `of`, with zeros for what it does not depend on."""
    if not of.requires_grad:
        return [torch.zeros_like(tensor) for tensor in by]
    return list(
        torch.autograd.grad(
            of, by, weights, retain_graph=True, create_graph=create_graph, materialize_grads=True
        )
    )


def _flat(tensors: Sequence[Tensor]) -> Tensor:
    parts = (torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in tensors)
    return torch.cat([part.reshape(-1) for part in parts])


def _tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.get_default_dtype()).contiguous()
