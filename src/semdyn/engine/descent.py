"""Gradient descent, on the whole table or on shuffled items. The clock counts epochs."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from semdyn.engine.constants import BLOW_UP, ROUNDINGS, orders
from semdyn.engine.path import Path
from semdyn.engine.problem import Problem
from semdyn.engine.stepper import Stepper


class Epochs(Stepper):
    """All layers move at once, by the learning rate times minus the gradient."""

    stride = 8  # epochs from one look for crossings to the next

    def prepare(self, problems: Sequence[Problem]) -> None:
        """Note each run's learning rate and the scale of its loss."""
        runs = self.runs
        runs["rate"] = self.column([problem.settings.tick for problem in problems]).to(self.dtype)
        _, runs["objective"] = self.network.descent(self.network.split(runs["state"]))
        runs["scale"] = runs["objective"] + self.column([p.task.energy for p in problems])

    def advance(self) -> Path:
        """Train for a chunk of epochs."""
        runs, chunk = self.runs, self.network.layout.chunk
        epochs = runs["clock"][:, None] + torch.arange(chunk + 1, device=self.device)
        rates = (runs["rate"][:, None] * (epochs[:, 1:] <= runs["end"][:, None])).T.contiguous()
        states = runs["state"].new_empty((chunk + 1, *runs["state"].shape))
        states[0] = runs["state"]
        objectives = self.train(states, rates[:, :, None, None])

        clock = torch.minimum(epochs, runs["end"][:, None])
        runs["state"], runs["clock"] = states[-1].clone(), clock[:, -1].clone()
        if self.network.layout.monotone:
            rise = torch.cat([runs["objective"][None], objectives]).diff(dim=0).amax(0)
            runs["diverged"] |= rise > ROUNDINGS * torch.finfo(self.dtype).eps * runs["scale"]
        runs["diverged"] |= objectives.amax(0) > BLOW_UP * runs["scale"]
        runs["objective"] = objectives[-1]
        self.abandon(~torch.isfinite(runs["objective"]))
        return Path(clock, states, stride=self.stride)

    @abstractmethod
    def train(self, states: Tensor, rates: Tensor) -> Tensor:
        """Fill `states[1:]`, one epoch each; return objectives, (…, run), ending with the last."""


class FullBatch(Epochs):
    """`gd`: one step an epoch."""

    def train(self, states: Tensor, rates: Tensor) -> Tensor:
        """Each step writes straight into the next state."""
        network, objectives = self.network, []
        weights = network.split(states[0])
        for state, rate in zip(states[1:], rates, strict=True):
            directions, objective = network.descent(weights)
            moved = network.split(state)
            for weight, direction, out in zip(weights, directions, moved, strict=True):
                torch.addcmul(weight, direction, rate, out=out)
            weights = moved
            objectives.append(objective)
        return torch.stack([*objectives, network.descent(weights)[1]])


class Shuffled(Epochs):
    """`sgd`: every item once an epoch, `batch_size` at a step. The loss of a step is a sum."""

    stride = 1  # a strength jitters, and may be above a level for a single epoch

    def prepare(self, problems: Sequence[Problem]) -> None:
        """Note each run's seed, which decides its order of items."""
        super().prepare(problems)
        self.runs["seed"] = torch.tensor([problem.seed for problem in problems], device=self.device)

    def feed(self) -> None:
        """Draw the chunk's orders, (run, epoch, item)."""
        layout = self.network.layout
        runs = zip(self.runs["seed"].tolist(), self.runs["clock"].tolist(), strict=True)
        drawn = [orders(seed, int(done), layout.chunk, layout.n_items) for seed, done in runs]
        self.runs["order"] = torch.tensor(np.array(drawn), device=self.device)

    def train(self, states: Tensor, rates: Tensor) -> Tensor:
        """Present the items in each run's own order."""
        network, layout = self.network, self.network.layout
        count = layout.n_items
        state = states[0].clone()
        weights = network.split(state)
        one_hot = torch.eye(count, dtype=self.dtype, device=self.device)
        whole = {"inputs": one_hot.expand(len(state), -1, -1)} | network.data
        for epoch, rate in enumerate(rates):
            order = self.runs["order"][:, epoch, None]
            inputs, targets = (
                whole[name].take_along_dim(order, 2).split(layout.batch_size, 2)
                for name in ("inputs", "targets")
            )
            for shown, wanted in zip(inputs, targets, strict=True):
                part = replace(network, data=whole | {"inputs": shown, "targets": wanted})
                directions, _ = part.descent(weights, share=shown.shape[2] / count)
                for weight, direction in zip(weights, directions, strict=True):
                    weight.addcmul_(direction, rate)
            states[epoch + 1] = state
        return network.descent(weights)[1][None]
