"""A run's module at the start of training, and rebuilt from its weights afterwards."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn

from semdyn.arrays import Array
from semdyn.engine.networks.eager import noise_seed
from semdyn.engine.networks.instance import Instance, differences, real, sandboxed
from semdyn.engine.networks.spec import ModuleSpec, names_of
from semdyn.engine.sandbox import reseed
from semdyn.errors import InputError


def own_weights(spec: ModuleSpec, seeds: Sequence[int]) -> list[Array]:
    """Return the weights that the constructor draws from each seed: (run, row, column) matrices.

    Unless each run gets its own module, one stands in for all. So this raises `InputError` for a
    seed at which the module differs in a way that the probe has not seen.
    """
    weights = [np.zeros((len(seeds), *parameter.matrix)) for parameter in spec.parameters]
    held = names_of(spec.parameters)

    def draw() -> None:
        usual = None if spec.path == "loop" else Instance(spec.blueprint, 0).description(held)
        for row, seed in enumerate(seeds):
            instance = Instance(spec.blueprint, seed)
            differing = differences(usual, instance.description(held)) if usual else None
            if differing:
                raise InputError(
                    f"{spec.blueprint.reference}: {min(differing)} is the same for the first "
                    f"seeds, but not for seed {seed}. Keep the number that decides it in a buffer."
                )
            for parameter, matrices in zip(spec.parameters, weights, strict=True):
                matrices[row] = instance.read(parameter).numpy()

    sandboxed(spec.blueprint, "float64", draw)
    return weights


def own_tensors(spec: ModuleSpec, seed: int) -> dict[str, Array]:
    """Return all the tensors of a new module by name, whether or not a state holds them."""

    def read() -> dict[str, Array]:
        return {
            name: real(tensor.to_dense()).double().flatten().numpy()
            for name, tensor in Instance(spec.blueprint, seed).tensors().items()
            if tensor.numel()
        }

    return sandboxed(spec.blueprint, "float64", read)


def rebuilt(spec: ModuleSpec, weights: Sequence[Array], seed: int) -> nn.Module:
    """Return a new module of the run `seed`, with given matrices and in evaluation mode."""

    def build() -> nn.Module:
        instance = Instance(spec.blueprint, seed, spec.dtype)
        instance.load(spec.parameters, [torch.tensor(matrix) for matrix in weights])
        return instance.module.eval()

    return sandboxed(spec.blueprint, spec.dtype, build)


def responses(
    spec: ModuleSpec, weights: Sequence[Array], patterns: Mapping[str, Array], seed: int
) -> tuple[Array, dict[str, Array]]:
    """Return the (…, feature, item) outputs and the (…, unit, item) activities, as `respond` does.

    They are NaN where the weights are not finite.
    """
    leading = weights[0].shape[:-2]
    inputs = patterns["inputs"] if "inputs" in patterns else np.eye(spec.blueprint.sizes[0])
    given = [inputs, patterns["context"]] if "context" in patterns else [inputs]
    count, items = math.prod(leading), inputs.shape[1]
    sizes = {"": spec.blueprint.sizes[1], **dict(spec.activities)}
    found = {name: np.full((count, units, items), np.nan) for name, units in sizes.items()}
    flat = [np.reshape(matrix, (count, *matrix.shape[-2:])) for matrix in weights]

    def show() -> None:
        instance = Instance(spec.blueprint, seed, spec.dtype)
        instance.module.eval()
        for row in range(count):
            own = [torch.tensor(matrices[row]) for matrices in flat]
            if not all(matrix.isfinite().all() for matrix in own):
                continue
            instance.load(spec.parameters, own)
            reseed(noise_seed(spec, seed, own, training=False))
            shown = [torch.tensor(part.T, dtype=instance.dtype).contiguous() for part in given]
            outputs, activities = instance.call_watched(shown)
            for name, activity in (activities | {"": outputs.detach()[:, -sizes[""] :]}).items():
                if activity.shape == (items, sizes.get(name)):
                    found[name][row] = activity.numpy().T

    sandboxed(spec.blueprint, spec.dtype, show)
    found = {name: part.reshape(*leading, *part.shape[1:]) for name, part in found.items()}
    return found.pop(""), found
