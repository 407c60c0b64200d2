"""What the training algorithms have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from semdyn.engine.network import Network
from semdyn.engine.path import Path
from semdyn.engine.problem import Problem


class Stepper(ABC):
    """Advances a batch by one chunk of steps at a time, without waiting on the device.

    All that changes is in `runs`, one row per run, so that it can be saved, restored and thinned.
    """

    def __init__(self, network: Network, problems: Sequence[Problem], device: torch.device) -> None:
        self.network = network
        self.device = device
        self.dtype: torch.dtype = getattr(torch, network.layout.dtype)
        self.runs: dict[str, Tensor] = {
            "state": torch.tensor(
                np.stack([problem.state for problem in problems]), dtype=self.dtype, device=device
            ),
            "clock": self.column([0.0] * len(problems)),
            "end": self.column([problem.settings.end for problem in problems]),
            "diverged": torch.zeros(len(problems), dtype=torch.bool, device=device),
        }
        self.prepare(problems)

    def column(self, values: Sequence[float]) -> Tensor:
        """One float64 number per run."""
        return torch.tensor(values, dtype=torch.float64, device=self.device)

    def keep(self, rows: Tensor) -> None:
        """Drop all other runs from the batch."""
        self.network = self.network.take(rows)
        self.runs = {name: part[rows] for name, part in self.runs.items()}

    def abandon(self, lost: Tensor) -> None:
        """End the runs that cannot go on, as diverged."""
        runs = self.runs
        runs["diverged"] = runs["diverged"] | lost
        runs["end"] = torch.where(lost, runs["clock"], runs["end"])

    def feed(self) -> None:  # noqa: B027
        """Put into `runs` what the next chunk needs from the host."""

    @abstractmethod
    def prepare(self, problems: Sequence[Problem]) -> None:
        """Add the algorithm's own entries to `runs`."""

    @abstractmethod
    def advance(self) -> Path:
        """Take `layout.chunk` steps. A run at its end stays there."""
