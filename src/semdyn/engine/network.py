"""A batch of networks as torch sees them: loss, gradient and modes, written out by hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from semdyn.engine import constants
from semdyn.engine.layout import Layout
from semdyn.engine.problem import Problem

# Each activation, and its slope as a function of its own output.
ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "tanh": (torch.tanh, lambda out: 1 - out * out),
    "sigmoid": (torch.sigmoid, lambda out: out * (1 - out)),
    "relu": (torch.relu, torch.sign),
}


@dataclass(frozen=True)
class Network:
    """Any depth, activation and inputs. Parameters are lists in the order of `layout.shapes`.

    `data` holds `constants.of_networks` as tensors.
    """

    layout: Layout
    watched: int  # modes in `block`
    data: dict[str, Tensor]

    def take(self, rows: Tensor) -> Self:
        """The networks of some runs, which may repeat."""
        return replace(self, data={name: part[rows] for name, part in self.data.items()})

    def split(self, state: Tensor) -> list[Tensor]:
        """Views of (run, size) parameters as matrices."""
        shapes = self.layout.shapes
        parts = state.split([rows * columns for rows, columns in shapes], dim=1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]

    def loss(self, weights: list[Tensor]) -> Tensor:
        """Half the summed squared error, (run,)."""
        return _half_square(self._error(self._activities(weights)[-1]))

    def block(self, weights: list[Tensor]) -> Tensor:
        """The watched corner of UᵀWV, (run, mode, mode), read off the predictions."""
        count, depth = self.watched, self.layout.depth
        weights = list(weights)
        if self.layout.rotate_input:
            weights[0] = weights[0][:, :, :count]
        if self.layout.rotate_output:
            for last in range(depth - 1, len(weights), depth):  # the matrix, then its bias
                weights[last] = weights[last][:, :count]
        block = self._activities(weights)[-1]
        if "right" in self.data:
            block = block @ self.data["right"]
        if "left" in self.data:
            block = self.data["left"].mT @ block
        if block.shape[1:] != (count, count):  # more modes are asked for than the table can have
            block = pad(block, (0, count - block.shape[2], 0, count - block.shape[1]))
        return block

    def descent(self, weights: list[Tensor], share: float = 1) -> tuple[list[Tensor], Tensor]:
        """Minus the gradient of the objective, and the objective: the loss plus any penalty.

        `share` is the part of an epoch that `data` holds, and so of the penalty that applies.
        """
        rates, objective = self._descent(weights)
        if (decay := self.data.get("decay")) is not None:
            for rate, weight in zip(rates, weights, strict=True):
                rate.addcmul_(weight, decay, value=-share)
                objective = objective + share * decay[:, 0, 0] * _half_square(weight)
        return rates, objective

    def _descent(self, weights: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        activities = self._activities(weights)
        delta = self._error(activities[-1])
        loss = _half_square(delta)
        matrices: list[Tensor] = []
        biases: list[Tensor] = []
        for layer in reversed(range(self.layout.depth)):
            if (activation := self._activation(layer)) != "linear":
                delta = delta * ACTIVATIONS[activation][1](activities[layer])
            below = activities[layer - 1] if layer else self.data.get("inputs")
            matrices.insert(0, delta if below is None else torch.bmm(delta, below.mT))
            if self.layout.bias:
                biases.insert(0, delta.sum(2, keepdim=True))
            if layer:
                delta = torch.bmm(weights[layer].mT, delta)
        return matrices + biases, loss

    def _activation(self, layer: int) -> str:
        layout = self.layout
        return layout.output_activation if layer == layout.depth - 1 else layout.activation

    def _activities(self, weights: list[Tensor]) -> list[Tensor]:
        """Each layer's output, (run, unit, item)."""
        activities, below = [], self.data.get("inputs")
        for layer in range(self.layout.depth):
            below = weights[layer] if below is None else torch.bmm(weights[layer], below)
            if self.layout.bias:
                below = below + weights[self.layout.depth + layer]
            if (activation := self._activation(layer)) != "linear":
                below = ACTIVATIONS[activation][0](below)
            activities.append(below)
        return activities

    def _error(self, predictions: Tensor) -> Tensor:
        return self.data["targets"] - predictions


class GramNetwork(Network):
    """Two linear layers in the SVD basis. Never forms the residual, which is large."""

    def loss(self, weights: list[Tensor]) -> Tensor:
        """Half the summed squared error, (run,)."""
        return self._terms(weights)[-1]

    def _descent(self, weights: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        first, second = weights
        first_gram, second_gram, drive, loss = self._terms(weights)
        values = self.data["values"]
        count = values.shape[1]
        first_rate = torch.bmm(second_gram.neg_(), first)
        first_rate[:, :, :count] += drive
        second_rate = torch.bmm(second, first_gram.neg_())
        second_rate[:, :count].addcmul_(first[:, :, :count].mT, values[:, :, None])
        return [first_rate, second_rate], loss

    def _terms(self, weights: list[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """W₁W₁ᵀ, W₂ᵀW₂, W₂ᵀS and the loss."""
        first, second = weights
        values = self.data["values"]
        count = values.shape[1]
        first_gram, second_gram = torch.bmm(first, first.mT), torch.bmm(second.mT, second)
        drive = second[:, :count].mT * values[:, None]
        fit = (drive * first[:, :, :count]).sum((1, 2))
        size = (first_gram * second_gram).sum((1, 2)) + (values * values).sum(1)
        return first_gram, second_gram, drive, (size / 2 - fit).clamp_(min=0)


def _half_square(matrices: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(matrices, dim=(1, 2))
    return norm.square_().mul_(0.5)


def assemble(problems: Sequence[Problem], device: torch.device) -> Network:
    """The networks of runs that share a layout."""
    layout, watched = problems[0].layout, constants.watched(problems)
    arrays = constants.of_networks(problems, watched)
    dtype = getattr(torch, layout.dtype)
    data = {name: torch.tensor(part, dtype=dtype, device=device) for name, part in arrays.items()}
    return (GramNetwork if layout.gram else Network)(layout, watched, data)
