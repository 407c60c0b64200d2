"""Calls the user's objective or optimiser on torch: to trace it, or for a batch of runs.

The engine holds matrices with a column for each item. The user's function sees copies of them, in
the shapes that the manual promises, so it may change them in place.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from semdyn.arrays import Array
from semdyn.engine.graph import TensorGraph, trace
from semdyn.engine.sandbox import reseed, sandbox, tensor_defaults
from semdyn.seeding import Stream
from semdyn.usercode import BoundFunction

Call: TypeAlias = Callable[..., list[Tensor]]
Seeds: TypeAlias = Sequence[Sequence[int]]  # for each run, the numbers that decide its noise


class WrongResult(ValueError):
    """A function has returned something else than it should. The message follows its name."""


def losses(function: BoundFunction, outputs: Tensor, targets: Tensor) -> list[Tensor]:
    """Return one run's losses: (feature, item) for each entry's, or (1, item) for each item's."""
    features, items = outputs.shape
    result = function(outputs=_copy(outputs.T), targets=_copy(targets.T))
    shapes = (items, features), (items,), (items, 1)
    if not isinstance(result, Tensor) or result.shape not in shapes:
        raise WrongResult(
            f"returned {_described(result)}. Return a tensor with each entry's loss, "
            f"{items, features}, or with each item's, {(items,)}, and leave their sum to semdyn."
        )
    return [result.reshape(items, -1).T.to(outputs.dtype)]


def gradient(losses_of: Call, outputs: Tensor, targets: Tensor, weight: Tensor) -> list[Tensor]:
    """Return the derivative by the outputs of the sum of the losses, each times its `weight`.

    If autograd is following the outputs already, the derivative can be differentiated again.
    """
    again = outputs.requires_grad
    with torch.enable_grad():
        if not again:
            outputs = outputs.detach().requires_grad_()
        (each,) = losses_of(outputs, targets)
        if not each.requires_grad:
            raise WrongResult("has no gradient. Compute the loss from outputs, with torch.")
        return list(torch.autograd.grad(each, outputs, weight, create_graph=again))


def direction(function: BoundFunction, shape: tuple[int, ...], *matrices: Tensor) -> list[Tensor]:
    """Return the direction for one parameter of one run, followed by any new slots.

    `matrices` are its gradient, its weights, any two slots, and the step. `shape` is its own.
    """
    gradient, weights, *slots = (_copy(matrix.reshape(shape)) for matrix in matrices[:-1])
    step = _copy(matrices[-1].reshape(()))
    result = function(gradient=gradient, weights=weights, step=step, slots=slots)
    parts = [result]
    if function.takes("slots"):
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not (is_pair and isinstance(result[1], tuple | list) and len(result[1]) == 2):
            raise WrongResult(
                f"returned {_described(result)}. It takes slots, so return the direction and both "
                "slots, as (direction, (first, second))."
            )
        parts = [result[0], *result[1]]
    for name, part in zip(("its direction", "a slot", "a slot"), parts, strict=False):
        if not isinstance(part, Tensor) or part.shape != shape:
            fix = f"Return a tensor of the gradient's shape, {shape}."
            raise WrongResult(f"returned {_described(part)} as {name}. {fix}")
    return [part.reshape(matrices[0].shape).to(matrices[0].dtype) for part in parts]


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def _described(result: Any) -> str:
    if isinstance(result, Tensor):
        return f"the shape {tuple(result.shape)}" if result.ndim else "a single number"
    return "nothing" if result is None else f"a {type(result).__name__}"


def composed(
    function: BoundFunction,
    call: str,
    shape: tuple[int, ...],
    over_runs: Callable[[Call], Call] = lambda of_one_run: of_one_run,
) -> Call:
    """Return the call `losses`, `gradient` or `direction`, as a function of matrices.

    `over_runs` makes it serve a batch. Autograd then differentiates all runs' losses at once.
    """
    if call == "direction":
        return over_runs(partial(direction, function, shape))
    losses_of = over_runs(partial(losses, function))
    return partial(gradient, losses_of) if call == "gradient" else losses_of


def examples(
    function: BoundFunction, call: str, shape: tuple[int, ...], dtype: str, seed: int = 0
) -> list[Tensor]:
    """Return unremarkable arguments for a call. Make them inside `function.run`."""
    kind = getattr(torch, dtype)
    matrix = math.prod(shape[:1]), math.prod(shape[1:])
    count = 4 if call == "direction" and function.takes("slots") else 2
    tensors = [_random(matrix, kind, 4 * seed + number) for number in range(count)]
    if call == "direction":
        signed = [tensor - 0.5 for tensor in tensors[:2]]
        return [*signed, *tensors[2:], torch.full((1, 1), 3.0 + seed, dtype=kind)]
    if call == "gradient":
        tensors.append(_random(losses(function, *tensors)[0].shape, kind, 4 * seed + 2))
    return tensors


def _random(shape: Sequence[int], dtype: torch.dtype, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    return 0.1 + 0.8 * torch.rand(shape, dtype=dtype, generator=generator, device="cpu")


def graph_of(
    function: BoundFunction, call: str, shape: tuple[int, ...], dtype: str
) -> tuple[TensorGraph, Array]:
    """Trace a call, and return its graph and constants. Raises `Unsupported`."""
    return _graph_of(function, call, shape, dtype, function.function)


@lru_cache(maxsize=256)
def _graph_of(
    function: BoundFunction, call: str, shape: tuple[int, ...], dtype: str, loaded: object
) -> tuple[TensorGraph, Array]:
    """`loaded` is there for the cache: code that is loaded again may have read other numbers."""
    of_one_run = composed(function, call, shape)
    with sandbox(dtype):
        return function.run(lambda: trace(of_one_run, examples(function, call, shape, dtype)))


def for_all_runs(
    function: BoundFunction,
    call: str,
    shape: tuple[int, ...],
    inputs: Sequence[Tensor],
    batches: bool,
    seeds: Seeds | None = None,
) -> list[Tensor]:
    """Make a call on (run, row, column) tensors: by `vmap` if it `batches`, and else in a loop.

    A run whose first input is not finite gets NaN, and the function sees ordinary numbers in its
    place. Some of torch's functions, such as the SVD, raise an error for a NaN, which would cost
    the other runs their training.
    """
    if inputs[0].ndim == 2:  # a single run
        results = for_all_runs(function, call, shape, [x[None] for x in inputs], batches=False)
        return [result[0] for result in results]
    dtype, device = inputs[0].dtype, inputs[0].device
    over_runs = torch.vmap if batches else partial(_in_a_loop, seeds)
    of_all_runs = composed(function, call, shape, over_runs)

    @tensor_defaults(dtype, str(device) if batches else "cpu")
    def action() -> list[Tensor]:
        sound = inputs[0].sum((1, 2), keepdim=True).isfinite()
        if device.type == "cpu" and sound.all():  # a GPU would have to be waited for
            return of_all_runs(*map(torch.clone, inputs))  # autograd takes no inference tensor
        shown = [x.where(sound, _stand_in(x.shape[1:], dtype, device)) for x in inputs]
        return [x.where(sound, torch.nan) for x in of_all_runs(*shown)]

    # The first `run` loads the user's file, which must find torch's defaults as the plan did.
    with torch.inference_mode(False):
        return function.run(action)


@lru_cache(maxsize=64)
def _stand_in(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    return _random(shape, dtype, 0).to(device)


def _in_a_loop(seeds: Seeds | None, of_one_run: Call) -> Call:
    """Do as `torch.vmap` does, for one run after another. Noise is always the CPU's."""

    def looped(*tensors: Tensor) -> list[Tensor]:
        results = []
        with sandbox(str(tensors[0].dtype).removeprefix("torch.")):
            for run, own in enumerate(zip(*(tensor.cpu() for tensor in tensors), strict=True)):
                if seeds:
                    sequence = np.random.SeedSequence([Stream.UPDATE, *seeds[run]])
                    reseed(int(sequence.generate_state(1, np.uint64)[0]))
                results.append(of_one_run(*own))
        return [torch.stack(parts).to(tensors[0].device) for parts in zip(*results, strict=True)]

    return looped
