"""A whole chunk of steps, launched as one CUDA graph. `SEMDYN_CUDA_GRAPHS=1` turns it on.

A small network's kernels take less time to run than to launch one by one.
"""

import os
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from semdyn.engine.dynamics.layout import Layout

# A graph keeps all the memory that its chunk touches, and a larger network gains little.
MAX_SIZE = 2**13

Tensors: TypeAlias = dict[str, Tensor]
Chunk: TypeAlias = Callable[[Tensors], Tensors]


def uses_graphs(layout: Layout, device: torch.device) -> bool:
    """Whether batches of a layout are launched as graphs."""
    wanted = os.environ.get("SEMDYN_CUDA_GRAPHS") == "1"
    return wanted and device.type == "cuda" and layout.size <= MAX_SIZE and not layout.resampled


def captured(chunk: Chunk, example: Tensors) -> Chunk:
    """`chunk` as a graph, for tensors shaped like `example`. Each call overwrites its results."""
    inputs = {name: part.clone() for name, part in example.items()}
    replay, results = _capture(lambda: chunk(inputs), inputs["state"].device)

    def launch(given: Tensors) -> Tensors:
        for name, part in inputs.items():
            part.copy_(given[name])
        replay()
        return results

    return launch


def _capture(
    work: Callable[[], Tensors], device: torch.device
) -> tuple[Callable[[], None], Tensors]:
    with torch.cuda.device(device):
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            work()  # libraries set themselves up on first use, which a graph cannot hold
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            results = work()

    def replay() -> None:
        with torch.cuda.device(device):
            graph.replay()

    return replay, results
