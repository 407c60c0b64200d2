"""Two-layer networks in the table's own basis: the peers' inputs, gradients and autograd loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import torch

from semdyn.arrays import Array
from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.problem import Problem
from semdyn.engine.training.settings import Settings

Pair: TypeAlias = tuple[Any, Any]


@dataclass(frozen=True)
class Given:
    """What a peer gets for nothing: semdyn's own tables, starts and item orders."""

    settings: Settings
    table: Array  # (run, feature, item)
    first: Array  # (run, unit, item)
    second: Array  # (run, feature, unit)
    order: Array  # (run, step): the items in the order that `sgd` shows them

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Self:
        """Those of some runs of one point."""
        settings, layout = problems[0].settings, problems[0].layout
        starts = [problem.state.weights for problem in problems]
        epochs = int(settings.end) * (layout.algorithm == "sgd")
        batch, rows = batch_of(problems, keep_states=False), range(len(problems))
        return cls(
            settings,
            np.array([problem.task.table.values.T for problem in problems]),
            np.array([first for first, _ in starts]),
            np.array([second for _, second in starts]),
            np.array([batch.orders(row, 0, epochs).ravel() if epochs else [] for row in rows], int),
        )


@dataclass(frozen=True)
class Form:
    """Minus the gradient, written by hand for NumPy or JAX. A peer gets whichever is fastest."""

    direction: Callable[[Any, Any, Any, Any], Pair]  # of the table, its transpose and both layers
    turned: bool = False  # whether it wants the second layer transposed

    def arranged(self, second: Any) -> Any:
        """Second layers as `direction` wants them, or the reverse."""
        return np.ascontiguousarray(np.asarray(second).mT if self.turned else second)

    def arguments(self, given: Given) -> tuple[Array, Array, Array, Array]:
        """Those of `direction` at the start, each with a leading axis of runs."""
        tall, wide = (np.ascontiguousarray(table) for table in (given.table, given.table.mT))
        return tall, wide, given.first, self.arranged(given.second)


def _residual(tall: Any, wide: Any, first: Any, second: Any) -> Pair:
    error = tall - second @ first
    return second.T @ error, error @ first.T


def _residual_turned(tall: Any, wide: Any, first: Any, second: Any) -> Pair:
    error = wide - first.T @ second
    return second @ error.T, first @ error


def _gram(tall: Any, wide: Any, first: Any, second: Any) -> Pair:
    back = (wide @ second).T - (second.T @ second) @ first
    return back, tall @ first.T - second @ (first @ first.T)


def _gram_turned(tall: Any, wide: Any, first: Any, second: Any) -> Pair:
    return second @ tall - (second @ second.T) @ first, first @ wide - (first @ first.T) @ second


def forms(given: Given) -> list[Form]:
    """Those worth trying. The Gram form needs a linear network, and few units to save work."""
    _, units, items = given.first.shape
    if given.settings.network.linear and 4 * units < items:
        return [Form(_residual), Form(_gram), Form(_gram_turned, turned=True)]
    return [Form(_residual), Form(_residual_turned, turned=True)]


def autograd(given: Given, run: int) -> Pair:
    """One run as published code trains it. Returns the final weights."""
    settings, table = given.settings, torch.tensor(given.table[run])
    first, second = (torch.tensor(w[run], requires_grad=True) for w in (given.first, given.second))
    online = settings.train.algorithm == "sgd"
    for step in given.order[run].tolist() if online else range(int(settings.end)):
        hidden, wanted = (first[:, step], table[:, step]) if online else (first, table)
        if not settings.network.linear:
            hidden = hidden.tanh()
        loss = 0.5 * torch.nn.functional.mse_loss(second @ hidden, wanted, reduction="sum")
        slopes = torch.autograd.grad(loss, (first, second))
        with torch.no_grad():
            for weight, slope in zip((first, second), slopes, strict=True):
                weight.sub_(slope, alpha=settings.tick)
    return first.detach().numpy(), second.detach().numpy()
