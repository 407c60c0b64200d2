"""Gradient flow by Dormand and Prince's eighth-order method, with a step size for each run."""

from collections.abc import Sequence

import torch
from torch import Tensor

from semdyn.engine.constants import first_steps
from semdyn.engine.path import Path
from semdyn.engine.problem import Problem
from semdyn.engine.stepper import Stepper
from semdyn.engine.tableau import END, ESTIMATES, OUTPUTS, STAGES, TABLEAU


class Flow(Stepper):
    """Errors are measured against each mode's own size, however small it still is."""

    def prepare(self, problems: Sequence[Problem]) -> None:
        """Note each run's first step, rate and tolerance."""
        self._tableau = torch.tensor(TABLEAU, dtype=self.dtype, device=self.device)
        self._outputs = torch.tensor(OUTPUTS, dtype=self.dtype, device=self.device)
        runs = self.runs
        weights = self.network.split(runs["state"])
        runs["rate"] = torch.empty_like(runs["state"])
        self._rate(runs["state"], runs["rate"])
        runs["rtol"] = self.column([problem.settings.train.rtol for problem in problems])
        runs["step"] = self.column(first_steps(problems).tolist())
        # What decays below its layer's starting size no longer needs relative accuracy.
        depth = self.network.layout.depth
        floor = torch.stack([layer.abs().amax((1, 2)) for layer in weights[:depth]], dim=1)
        runs["floor"] = floor.clamp(min=torch.finfo(self.dtype).tiny)

    def advance(self) -> Path:
        """Try a chunk of steps. One that misses the tolerance is tried again, shorter."""
        runs, chunk = self.runs, self.network.layout.chunk
        count, size = runs["state"].shape
        stages = runs["state"].new_empty((STAGES, count, size))
        bends = stages.new_empty((chunk, count, 6, size))
        states, clocks = [runs["state"]], [runs["clock"]]
        for index in range(chunk):
            self._attempt(stages, bends[index])
            states.append(runs["state"])
            clocks.append(runs["clock"])
        stalled = runs["clock"] + runs["step"] == runs["clock"]
        self.abandon(stalled & (runs["clock"] < runs["end"]))
        return Path(torch.stack(clocks, dim=1), torch.stack(states), bends=bends)

    def _attempt(self, stages: Tensor, bends: Tensor) -> None:
        runs = self.runs
        state, left = runs["state"], runs["end"] - runs["clock"]
        step = torch.minimum(runs["step"], left)
        length = step.to(self.dtype)[:, None]
        flat = stages.flatten(1)
        stages[0] = runs["rate"]
        for stage in range(1, STAGES):
            slope = (self._tableau[stage, :stage] @ flat[:stage]).view_as(state)
            trial = torch.addcmul(state, slope, length)
            self._rate(trial, stages[stage])
            if stage == END:
                new = trial
        outputs = (self._outputs @ flat).view(-1, *state.shape).mul_(length)

        sizes = torch.maximum(state.abs(), new.abs())
        fifth, third, within = self._relative(outputs[:ESTIMATES], sizes)
        at_end = fifth * (fifth / torch.hypot(fifth, 0.1 * third).clamp_(min=1e-300))
        error = (torch.maximum(at_end, within) / runs["rtol"]).nan_to_num_(nan=torch.inf)
        good = error <= 1
        factor = (0.9 * error ** (-1 / 8)).clamp_(0.2, 10)
        runs["step"] = torch.where(left > 0, step * factor, runs["step"])
        clock = torch.where(step == left, runs["end"], runs["clock"] + step)
        runs["clock"] = torch.where(good, clock, runs["clock"])
        runs["state"] = torch.where(good[:, None], new, state)
        runs["rate"] = torch.where(good[:, None], stages[END], runs["rate"])
        bends.copy_(outputs[ESTIMATES:].transpose(0, 1)).masked_fill_(~good[:, None, None], 0)

    def _rate(self, state: Tensor, out: Tensor) -> None:
        rates, _ = self.network.descent(self.network.split(state))
        torch.cat([rate.flatten(1) for rate in rates], dim=1, out=out)

    def _relative(self, errors: Tensor, sizes: Tensor) -> Tensor:
        """The largest of each of the (estimate, run, size) errors, relative to its mode's size.

        In the SVD basis a mode is a column of the first layer and a row of the last.
        """
        layout, worst = self.network.layout, []
        parts = self.network.split(errors.abs().flatten(0, 1))
        for index, (error, size) in enumerate(zip(parts, self.network.split(sizes), strict=True)):
            across = (1,) if index == 0 else (2,) if index == layout.depth - 1 else (1, 2)
            floor = self.runs["floor"][:, index % layout.depth, None, None]
            scale = torch.maximum(size.amax(across, keepdim=True), floor)
            ratio = error.amax(across, keepdim=True).unflatten(0, (ESTIMATES, -1)) / scale
            worst.append(ratio.amax((2, 3)))
        return torch.stack(worst).amax(0).double()
