"""Launches a whole chunk of steps as one CUDA graph. `SEMDYN_CUDA_GRAPHS=1` turns it on.

A small network's kernels take less time to run than to launch one by one.
"""

import os
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from semdyn.engine.layout import Layout
from semdyn.engine.path import Path
from semdyn.engine.stepper import Stepper

# A graph keeps all the memory that its chunk touches, and a larger network gains little.
MAX_SIZE = 2**13

Chunk: TypeAlias = Callable[[], tuple[Path, dict[str, Tensor]]]


def replays(layout: Layout, device: torch.device) -> bool:
    """Whether batches of a layout are launched as graphs."""
    wanted = os.environ.get("SEMDYN_CUDA_GRAPHS") == "1"
    return wanted and device.type == "cuda" and layout.size <= MAX_SIZE


def capture(chunk: Chunk, device: torch.device) -> Chunk:
    """`chunk` as a graph. Every call reads the same tensors, and overwrites the same results."""
    with torch.cuda.device(device):
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            chunk()  # libraries set themselves up on first use, which a graph cannot hold
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            results = chunk()

    def replay() -> tuple[Path, dict[str, Tensor]]:
        with torch.cuda.device(device):
            graph.replay()
        return results

    return replay


class Replay:
    """A stepper's `advance`, captured. It holds until runs leave the batch."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper, runs = stepper, stepper.runs
        self.inputs = inputs = {name: part.clone() for name, part in runs.items()}

        def chunk() -> tuple[Path, dict[str, Tensor]]:
            stepper.runs = {name: part.clone() for name, part in inputs.items()}
            return stepper.advance(), stepper.runs

        self.chunk = capture(chunk, stepper.device)
        stepper.runs = runs

    def advance(self) -> Path:
        """As `Stepper.advance`."""
        for name, part in self.inputs.items():
            part.copy_(self.stepper.runs[name])
        path, runs = self.chunk()
        self.stepper.runs = dict(runs)
        return path
