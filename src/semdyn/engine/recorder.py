"""Reads snapshots and crossing times off the path while the batch trains."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from semdyn.engine import constants
from semdyn.engine.constants import HALVINGS, SECANTS
from semdyn.engine.network import Network
from semdyn.engine.path import Path
from semdyn.engine.problem import Problem

# Numbers gathered at a time, which bounds the memory that many snapshots in one chunk take.
GATHER = 2**19


class Recorder:
    """Holds a row for every run of the batch, also for those that have left it."""

    def __init__(self, problems: Sequence[Problem], state: Tensor, keep_states: bool) -> None:
        layout, count, device = problems[0].layout, len(problems), state.device
        self.modes = layout.modes
        self.schedule = torch.tensor(constants.schedules(problems), device=device)
        self.levels = torch.tensor(constants.levels(problems), device=device)
        blocks = {tie for p in problems for tie in p.task.modes.ties if tie[0] < self.modes}
        self.ties = {
            tie: torch.tensor([tie in p.task.modes.ties for p in problems], device=device)
            for tie in sorted(blocks)
        }

        def blank(*shape: int) -> Tensor:
            return torch.full((count, *shape), torch.nan, dtype=torch.float64, device=device)

        self.record = {
            "strength": blank(layout.snapshots, self.modes),
            "loss": blank(layout.snapshots),
            "crossing": blank(self.modes, 3),
            "taken": torch.zeros(count, dtype=torch.int64, device=device),
        }
        if keep_states:
            self.record["states"] = blank(layout.snapshots, layout.size)

    def observe(self, path: Path, network: Network, index: Tensor) -> None:
        """Record what happened along `path`, whose rows are the runs `index`."""
        piece = max(len(index), GATHER // network.layout.size)
        schedule, taken = self.schedule[index], self.record["taken"]
        reached = (schedule <= path.clock[:, -1:]).sum(1)
        slots = torch.arange(schedule.shape[1], device=index.device)
        due = (slots >= taken[index, None]) & (slots < reached[:, None])
        taken[index] = reached
        for found in _pieces(due, piece):
            rows, slots = found.unbind(1)
            runs, part = index[rows], network.take(rows)
            state = path.at(rows, schedule[rows, slots])
            self.record["strength"][runs, slots] = self._strengths(part, state, runs)
            self.record["loss"][runs, slots] = part.loss(part.split(state)).double()
            if "states" in self.record:
                self.record["states"][runs, slots] = state.double()

        levels = self.levels[index]
        waiting = self.record["crossing"][index].isnan() & ~levels.isnan()
        if not waiting.any():
            return
        looks = path.states[:: path.stride]
        strengths = torch.stack([self._strengths(network, state, index) for state in looks])
        crossed, look = (strengths[..., None] >= levels).max(0)
        for found in _pieces(crossed & waiting, piece):
            rows, modes, kinds = found.unbind(1)
            after = look[rows, modes, kinds]
            before = (after - 1).clamp(min=0)
            level = levels[rows, modes, kinds]
            below, above = (strengths[side, rows, modes] - level for side in (before, after))
            gap_at = partial(self._gap, network.take(rows), index[rows], modes, level)
            clock = _locate(path, rows, gap_at, before * path.stride, below, above)
            clock = torch.where(after == 0, path.clock[rows, 0], clock)
            self.record["crossing"][index[rows], modes, kinds] = clock

    def _gap(
        self, network: Network, runs: Tensor, modes: Tensor, level: Tensor, state: Tensor
    ) -> Tensor:
        return self._strengths(network, state, runs).gather(1, modes[:, None])[:, 0] - level

    def _strengths(self, network: Network, state: Tensor, runs: Tensor) -> Tensor:
        """(run, mode). Tied modes have the singular values of their block, largest first."""
        block = network.block(network.split(state)).double()
        strengths = block.diagonal(dim1=1, dim2=2).clone()
        for (start, stop), members in self.ties.items():
            tied = block[:, start:stop, start:stop]
            # A diverged run's entries must not reach LAPACK, and its strengths stay NaN.
            values = torch.linalg.svdvals(tied.nan_to_num(0, 0, 0)) + 0 * tied.sum((1, 2))[:, None]
            strengths[:, start:stop] = values.where(members[runs, None], strengths[:, start:stop])
        return strengths[:, : self.modes]


def _pieces(mask: Tensor, size: int) -> Sequence[Tensor]:
    found = mask.nonzero()
    return found.split(size) if len(found) else ()


def _locate(
    path: Path,
    rows: Tensor,
    gap_at: Callable[[Tensor], Tensor],
    steps: Tensor,
    below: Tensor,
    above: Tensor,
) -> Tensor:
    """The clock's reading at which a gap closes that is `below` at `steps`, `above` a stride on."""
    span = path.stride
    while span := span // 2:
        gap = gap_at(path.states[steps + span, rows])
        early = gap < 0
        steps = steps + span * early
        below, above = gap.where(early, below), above.where(early, gap)

    # Descent has no states between epochs, and is interpolated along a straight line.
    low, high = torch.zeros_like(below), torch.ones_like(below)
    guess, was_early = below / (below - above), torch.zeros_like(below, dtype=torch.bool)
    for iteration in range(0 if path.bends is None else HALVINGS + SECANTS):
        fraction = (low + high) / 2 if iteration < HALVINGS else guess
        gap = gap_at(path.within(rows, steps, fraction))
        early = gap < 0
        # The Illinois rule: an end that stays twice counts half, so that both ends close in.
        weight = 1 - 0.5 * ((early == was_early) & (iteration > HALVINGS))
        low, high = fraction.where(early, low), high.where(early, fraction)
        below, above = gap.where(early, below * weight), (above * weight).where(early, gap)
        guess, was_early = torch.lerp(low, high, below / (below - above)), early
    return torch.lerp(path.clock[rows, steps], path.clock[rows, steps + 1], guess)
