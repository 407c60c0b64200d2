"""A batch of runs on the torch path. They train side by side, on the CPU or on CUDA."""

from collections.abc import Mapping, Sequence

import torch

from semdyn.arrays import Array
from semdyn.engine.descent import FullBatch, Shuffled
from semdyn.engine.flow import Flow
from semdyn.engine.network import assemble
from semdyn.engine.problem import Problem
from semdyn.engine.recorder import Recorder
from semdyn.engine.replay import Replay, replays
from semdyn.engine.stepper import Stepper

STEPPERS: dict[str, type[Stepper]] = {"flow": Flow, "gd": FullBatch, "sgd": Shuffled}


class TorchBatch:
    """Runs that have ended leave the batch."""

    def __init__(self, problems: Sequence[Problem], device: str, keep_states: bool) -> None:
        self.count, self.device = len(problems), torch.device(device)
        network = assemble(problems, self.device)
        self.stepper = STEPPERS[network.layout.algorithm](network, problems, self.device)
        runs = self.stepper.runs
        runs["index"] = torch.arange(self.count, device=self.device)
        self.recorder = Recorder(problems, runs["state"], keep_states)
        self.recorder.record |= {name: runs[name].clone() for name in ("state", "diverged")}
        self._replay: Replay | None = None

    @property
    def finished(self) -> bool:
        """Whether every run has reached its end."""
        return not len(self.stepper.runs["index"])

    @property
    def progress(self) -> float:
        """The share of the batch's training time that lies behind it."""
        runs = self.stepper.runs
        return 1 - float((1 - runs["clock"] / runs["end"]).nansum()) / self.count

    def advance(self) -> None:
        """Take one chunk of steps."""
        stepper, record = self.stepper, self.recorder.record
        stepper.feed()
        if self._replay is None and replays(stepper.network.layout, self.device):
            self._replay = Replay(stepper)
        path = (self._replay or stepper).advance()
        runs = stepper.runs
        self.recorder.observe(path, stepper.network, runs["index"])
        # Weights that die away would stay subnormal for ever, and that is slow on Intel processors.
        for state in (runs[name] for name in ("state", "rate") if name in runs):
            state.masked_fill_(state.abs() < torch.finfo(state.dtype).tiny, 0)
        going = (runs["clock"] < runs["end"]).nonzero()[:, 0]
        if len(going) <= 0.8 * len(runs["index"]):
            for name in ("state", "diverged"):
                record[name][runs["index"]] = runs[name]
            stepper.keep(going)
            self._replay = None

    def save(self) -> dict[str, Array]:
        """All that changes in training."""
        return {
            f"{owner}.{name}": part.cpu().numpy().copy()
            for owner, parts in (("runs", self.stepper.runs), ("record", self.recorder.record))
            for name, part in parts.items()
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Take up what `save` gave, if this path gave it."""
        if "runs.index" not in saved:
            return
        self.stepper.keep(torch.tensor(saved["runs.index"], device=self.device))
        for owner, parts in (("runs", self.stepper.runs), ("record", self.recorder.record)):
            for name in parts:
                parts[name] = torch.tensor(saved[f"{owner}.{name}"], device=self.device)

    def record(self) -> dict[str, Array]:
        """What was recorded, by the stepper's clock."""
        return {name: part.cpu().numpy() for name, part in self.recorder.record.items()}
