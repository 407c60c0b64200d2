"""A batch of runs in training: advance it, save it, restore it, and read the outcome."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from semdyn.arrays import Array
from semdyn.engine.descent import FullBatch, Shuffled
from semdyn.engine.flow import Flow
from semdyn.engine.network import assemble
from semdyn.engine.outcome import Outcome
from semdyn.engine.problem import Problem
from semdyn.engine.recorder import Recorder
from semdyn.engine.stepper import Stepper

STEPPERS: dict[str, type[Stepper]] = {"flow": Flow, "gd": FullBatch, "sgd": Shuffled}


class Training:
    """Trains runs of one layout together. No run's numbers depend on another's."""

    def __init__(
        self, problems: Sequence[Problem], *, device: str = "cpu", keep_states: bool = False
    ) -> None:
        self.problems = problems
        self.device = torch.device(device)
        network = assemble(problems, self.device)
        self.stepper = STEPPERS[network.layout.algorithm](network, problems, self.device)
        runs = self.stepper.runs
        runs["index"] = torch.arange(len(problems), device=self.device)
        self.recorder = Recorder(problems, runs["state"], keep_states)
        self.recorder.record |= {name: runs[name].clone() for name in ("state", "diverged")}

    @property
    def finished(self) -> bool:
        """Whether every run has reached its end."""
        return not len(self.stepper.runs["index"])

    @property
    def progress(self) -> float:
        """The share of the batch's training time that lies behind it."""
        runs = self.stepper.runs
        return 1 - float((1 - runs["clock"] / runs["end"]).nansum()) / len(self.problems)

    def advance(self) -> None:
        """Take one chunk of steps. Between two calls, `save` captures everything."""
        stepper, record = self.stepper, self.recorder.record
        path = stepper.advance()
        runs = stepper.runs
        self.recorder.observe(path, stepper.network, runs["index"])
        going = (runs["clock"] < runs["end"]).nonzero()[:, 0]
        if len(going) <= 0.8 * len(runs["index"]):
            for name in ("state", "diverged"):
                record[name][runs["index"]] = runs[name]
            stepper.keep(going)

    def save(self) -> dict[str, Array]:
        """All that changes in training. Restoring it continues bit for bit."""
        return {
            f"{owner}.{name}": part.cpu().numpy().copy()
            for owner, parts in (("runs", self.stepper.runs), ("record", self.recorder.record))
            for name, part in parts.items()
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Put a new training of the same problems where `save` was called."""
        self.stepper.keep(torch.tensor(saved["runs.index"], device=self.device))
        for owner, parts in (("runs", self.stepper.runs), ("record", self.recorder.record)):
            for name in parts:
                parts[name] = torch.tensor(saved[f"{owner}.{name}"], device=self.device)

    def outcome(self) -> Outcome:
        """What was recorded, once `finished`."""
        record = {name: part.cpu().numpy() for name, part in self.recorder.record.items()}
        for name in ("strength", "loss"):
            record[name][np.isinf(record[name])] = np.nan
        tick = np.array([problem.settings.tick for problem in self.problems])
        return Outcome(
            time=self.recorder.schedule.cpu().numpy() * tick[:, None],
            strength=record["strength"],
            loss=record["loss"],
            crossing=record["crossing"] * tick[:, None, None],
            diverged=record["diverged"],
            final=record["state"].astype(np.float64),
            states=record.get("states"),
        )


def train(
    problems: Sequence[Problem], *, device: str = "cpu", keep_states: bool = False
) -> Outcome:
    """Train a batch from start to end."""
    training = Training(problems, device=device, keep_states=keep_states)
    while not training.finished:
        training.advance()
    return training.outcome()
