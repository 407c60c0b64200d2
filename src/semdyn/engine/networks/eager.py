"""Calls a torch module for a batch of runs: for all at once by `vmap`, or for one after another."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.objectives import Objective, Output
from semdyn.engine.dynamics.ops import Matrix, Ops
from semdyn.engine.dynamics.own import STEP_BASE
from semdyn.engine.networks.instance import Instance, real, sandboxed
from semdyn.engine.networks.spec import STEPS, ModuleSpec
from semdyn.engine.networks.ticks import ModuleEvaluation
from semdyn.engine.networks.unfused import unfused
from semdyn.engine.sandbox import reseed, tensor_defaults
from semdyn.errors import InputError
from semdyn.seeding import Stream

_LinAlgError: type[RuntimeError] = torch.linalg.LinAlgError  # type: ignore[attr-defined]
# The derivative by each of the weights, and the flags of `Evaluation.unused`.
Derivatives: TypeAlias = tuple[list[Tensor], dict[int, Tensor]]


class Pass(NamedTuple):
    """A forward pass for some runs. Every tensor has a leading axis of runs."""

    outputs: Tensor  # (run, feature, item), with any ticks one below another
    weights: Sequence[Tensor]  # with whatever the pass has changed
    backward: Callable[[Tensor], Derivatives]  # takes a derivative by the outputs


class _Call(NamedTuple):
    """One run's part in a training pass of the loop."""

    row: int
    instance: Instance
    items: Tensor | slice
    outputs: Tensor
    noise_seed: int


def noise_seed(spec: ModuleSpec, seed: int, weights: Sequence[Tensor], training: bool) -> int:
    """Return the seed of a forward pass, which depends only on its run's seed and its steps."""
    high, low = weights[-1].flatten().tolist() if spec.parameters[-1] == STEPS else (0, 0)
    words = [Stream.NOISE, seed, int(high) * STEP_BASE + int(low), int(training)]
    return int(np.random.SeedSequence(words).generate_state(1)[0])


class Loop:
    """Calls each run's own module in turn, as plain torch would.

    The modules stay on the CPU, so that their noise is the same whatever device has the weights.
    `constants["run"]` has each row's index into `seeds`.
    """

    def __init__(self, spec: ModuleSpec, seeds: Sequence[int]) -> None:
        self.spec, self.seeds = spec, seeds
        self._instances: dict[int, Instance] = {}

    def instance(self, run: int) -> Instance:
        if run not in self._instances:
            self._instances[run] = Instance(self.spec.blueprint, self.seeds[run], self.spec.dtype)
        return self._instances[run]

    def forward(self, constants: Constants, weights: Sequence[Tensor], training: bool) -> Pass:
        """Make a pass in training or in evaluation mode. A run that has overflowed gives NaN."""
        action = partial(self._forward, constants, weights, training)
        return sandboxed(self.spec.blueprint, self.spec.dtype, action)

    def _forward(self, constants: Constants, weights: Sequence[Tensor], training: bool) -> Pass:
        spec, device = self.spec, weights[0].device
        runs = constants["run"].flatten().long().tolist()
        matrices = [matrix.cpu().clone() for matrix in weights]
        healthy = torch.cat([matrix.flatten(1) for matrix in matrices], 1).isfinite().all(1)
        height = spec.blueprint.sizes[1] * spec.ticks
        outputs = torch.zeros(len(runs), height, constants["targets"].shape[-1])
        outputs[~healthy] = torch.nan
        calls = []
        for row in healthy.nonzero()[:, 0].tolist():
            instance, own = self.instance(runs[row]), [matrix[row] for matrix in matrices]
            items = self._shown(constants, row) if training else slice(None)
            patterns = [part[items].clone() for part in self._patterns(constants, row)]
            if not len(patterns[0]):
                continue
            instance.load(spec.parameters, own)
            instance.module.train(training)
            seed = noise_seed(spec, self.seeds[runs[row]], own, training)
            reseed(seed)
            try:
                result = instance.call(patterns)
            except _LinAlgError:  # which must not end the other runs
                outputs[row] = torch.nan
                continue
            outputs[row][:, items] = result.detach().T
            if training:
                calls.append(_Call(row, instance, items, result, seed))
                self._keep_changes(instance, own)

        def backward(delta: Tensor) -> Derivatives:
            return sandboxed(spec.blueprint, spec.dtype, partial(self._backward, calls, delta))

        return Pass(outputs.to(device), [matrix.to(device) for matrix in matrices], backward)

    def _backward(self, calls: Sequence[_Call], delta: Tensor) -> Derivatives:
        parameters, device, delta = self.spec.parameters, delta.device, delta.cpu().clone()
        gradients = [torch.zeros(len(delta), *parameter.matrix) for parameter in parameters]
        unused = torch.ones(len(parameters), len(delta), 1, 1, dtype=torch.bool)
        for row, instance, items, outputs, seed in calls:
            reseed(seed + 1)  # a hook, or a function's own backward pass, may draw noise too
            instance.module.zero_grad()
            if outputs.requires_grad:
                torch.autograd.backward((outputs * delta[row][:, items].T).sum())
            for index, parameter in enumerate(parameters):
                found = instance[parameter.name].grad if parameter.learns else None
                if found is not None:
                    gradients[index][row] = real(found.to_dense()).reshape(parameter.matrix)
                    unused[index, row] = False
        flags = {index: rows.to(device) for index, rows in enumerate(unused) if rows.any()}
        return [gradient.to(device) for gradient in gradients], flags

    def _patterns(self, constants: Constants, row: int) -> list[Tensor]:
        """Return one run's (item, input) inputs, and any context."""
        given = [constants[n][row].T.cpu() for n in ("inputs", "context") if n in constants]
        if "inputs" not in constants:
            given.insert(0, torch.eye(self.spec.blueprint.sizes[0]))
        return [part.contiguous() for part in given]

    def _shown(self, constants: Constants, row: int) -> Tensor | slice:
        """Return the items that a run trains on. Spare columns and test items have no weight."""
        if self.spec.hides_items and "importance" in constants:
            items: Tensor = (constants["importance"][row] > 0).any(0).nonzero()[:, 0].cpu()
            return items
        return slice(None)

    def _keep_changes(self, instance: Instance, weights: Sequence[Tensor]) -> None:
        """Write into one run's weights what its training pass has changed, and count the step."""
        for parameter, matrix in zip(self.spec.parameters, weights, strict=True):
            if parameter == STEPS:
                high, low = matrix.flatten().tolist()
                matrix[:, 0] = torch.tensor(divmod(high * STEP_BASE + low + 1, STEP_BASE))
                continue
            # No state holds this flag, so a change would be lost at the next phase or restart.
            member = instance[parameter.name]
            if parameter.layer and member.requires_grad != parameter.learns:
                raise InputError(
                    f"{self.spec.blueprint.reference} sets requires_grad of {parameter.name} in "
                    "forward. Leave it on, and list it under frozen in the phases that need it."
                )
            matrix.copy_(instance.read(parameter))


class Functional:
    """One module that serves all runs, as a function of their matrices and their patterns."""

    def __init__(self, spec: ModuleSpec, device: str = "cpu") -> None:
        self.instance = sandboxed(spec.blueprint, spec.dtype, lambda: Instance(spec.blueprint, 0))
        self.instance.cast(spec.dtype, device)
        self._context = unfused if spec.fused else nullcontext
        self._held = [(each, self.instance[each.name].dtype) for each in spec.parameters]

    def __call__(self, weights: Sequence[Tensor], patterns: Sequence[Tensor]) -> Tensor:
        """Return the (item, feature) outputs. The weights have their parameters' true shapes."""
        for (parameter, dtype), tensor in zip(self._held, weights, strict=True):
            self.instance.put(parameter, tensor if tensor.dtype == dtype else tensor.to(dtype))
        with self._context():
            return self.instance.call(patterns)


class Batched:
    """Calls one module for all runs at once.

    Only the forward pass goes through `vmap`. Autograd records the batched operations that come out
    of it, and so runs the backward pass without Python.
    """

    def __init__(self, spec: ModuleSpec, seeds: Sequence[int], device: str = "cpu") -> None:
        self.spec, self._loop, self._device = spec, Loop(spec, seeds), device
        self._function, self._dtype = Functional(spec, device), getattr(torch, spec.dtype)
        self._learning = [n for n in range(len(spec.parameters)) if n not in spec.still]

    @cached_property
    def _one_hot(self) -> Tensor:
        return torch.eye(self.spec.blueprint.sizes[0], dtype=self._dtype, device=self._device)

    def forward(self, constants: Constants, weights: Sequence[Tensor], training: bool) -> Pass:
        try:
            with torch.inference_mode(False), tensor_defaults(self._dtype, self._device):
                return self.spec.blueprint.code.run(partial(self._forward, constants, weights))
        except _LinAlgError:  # some run has overflowed, and the others must go on
            return self._loop.forward(constants, weights, training=True)

    def _forward(self, constants: Constants, weights: Sequence[Tensor]) -> Pass:
        # Autograd takes no tensor that was made in inference mode, so all are copied.
        runs, pairs = len(weights[0]), zip(self.spec.parameters, weights, strict=True)
        tensors = [matrix.reshape(runs, *parameter.shape).clone() for parameter, matrix in pairs]
        leaves = [tensors[index].requires_grad_() for index in self._learning]
        patterns = [
            constants[name].mT.clone(memory_format=torch.contiguous_format)
            for name in ("inputs", "context")
            if name in constants
        ]
        axes: list[int | None] = [0] * len(patterns)
        if "inputs" not in constants:
            patterns, axes = [self._one_hot.clone(), *patterns], [None, *axes]
        outputs = torch.vmap(self._function, (0, axes))(tensors, patterns).mT

        def backward(delta: Tensor) -> Derivatives:
            with torch.inference_mode(False):
                found = torch.autograd.grad((outputs * delta.clone()).sum(), leaves)
            gradients = dict(zip(self._learning, found, strict=True))
            return [
                gradients[n].reshape(matrix.shape) if n in gradients else torch.zeros_like(matrix)
                for n, matrix in enumerate(weights)
            ], {}

        return Pass(outputs.detach(), weights, backward)


class EagerEvaluation(ModuleEvaluation):
    """A module at given weights, on torch. Its pass is made only when something needs it."""

    def __init__(
        self,
        caller: Loop | Batched,
        activation: str,
        xp: Ops,
        objective: Objective,
        constants: Constants,
        weights: Sequence[Matrix],
        training: bool = False,
    ) -> None:
        super().__init__(xp, objective, constants, weights)
        self._caller, self._activation, self._training = caller, activation, training

    @cached_property
    def _pass(self) -> Pass:
        return self._caller.forward(self.constants, self.weights, self._training)

    @cached_property
    def outputs(self) -> list[Output]:  # type: ignore[override]
        return self.outputs_of(ACTIVATIONS[self._activation], self._pass.outputs)

    def for_training(self) -> Evaluation:
        if isinstance(self._caller, Batched):  # the probe has found its two modes to be the same
            return self
        arguments = self.xp, self.objective, self.constants, self.weights
        other = EagerEvaluation(self._caller, self._activation, *arguments, training=True)
        other.weights = other._pass.weights
        return other

    @property
    def decaying(self) -> Sequence[Matrix]:
        parameters = self._caller.spec.parameters
        return [
            w for w, parameter in zip(self.weights, parameters, strict=True) if parameter.learns
        ]

    def backward(self, delta: Matrix) -> list[Matrix]:
        gradients, self.unused = self._pass.backward(delta)
        return gradients
