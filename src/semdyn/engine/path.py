"""The stretch of weights that a stepper has just covered, readable at any time within it."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Path:
    """Consecutive steps of every run in a batch. A step that was not taken has no duration."""

    clock: Tensor  # (run, node), float64
    states: Tensor  # (node, run, size)
    # Steps from one look for crossings to the next; a power of two that divides their number.
    stride: int = 1
    # (step, run, 6, size): the dense output's terms beyond a straight line between the nodes.
    bends: Tensor | None = None

    def within(self, rows: Tensor, steps: Tensor, fraction: Tensor) -> Tensor:
        """The state of each of `rows` at a fraction of one of its steps."""
        x = fraction.to(self.states.dtype)[:, None]
        state = torch.lerp(self.states[steps, rows], self.states[steps + 1, rows], x)
        if self.bends is not None:
            # x(1 − x), x²(1 − x), x²(1 − x)², …: the basis of Dormand and Prince's interpolant.
            basis = torch.cat([x, 1 - x] * 3 + [x], dim=1).cumprod(1)[:, None, 1:]
            state += torch.bmm(basis, self.bends[steps, rows])[:, 0]
        return state

    def at(self, rows: Tensor, clock: Tensor) -> Tensor:
        """The state of each of `rows` at a reading of its clock."""
        nodes = self.clock[rows]
        steps = (torch.searchsorted(nodes, clock[:, None]) - 1).clamp_(min=0)
        before, after = nodes.gather(1, steps)[:, 0], nodes.gather(1, steps + 1)[:, 0]
        return self.within(rows, steps[:, 0], ((clock - before) / (after - before)).nan_to_num_())
