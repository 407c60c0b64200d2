"""Gradient flow on torch, with a step size for each run."""

from collections.abc import Sequence

import torch
from torch import Tensor

from semdyn.engine.dynamics import flow, searches
from semdyn.engine.eager.trainer import TORCH, Tensors, TorchTrainer, packed, rows_of

# The most numbers that are gathered at once. It bounds the memory of a chunk with many snapshots.
GATHER = 2**19


class TorchFlow(TorchTrainer):
    """Integrates the flow for a batch, and is the `flow.Stages` of its steps.

    A chunk's history has a *node* before and after each attempted step: `clocks` (row, node) and
    `states` (node, row, …). It also has the dense output's `terms` (step, term, row, …). A rejected
    step has no duration, and nor has any step of a run that is at its end.
    """

    def prepare(self) -> None:
        self._tableau = torch.tensor(flow.TABLEAU, dtype=self.dtype, device=self.device)
        self._rows = [weights[:row] for row, weights in enumerate(self._tableau)]
        self.runs |= {"rate": packed(self._directions(self.runs["state"]))}
        self.runs |= {"proposal": self.constants["first_step"]}
        if "short_step" in self.constants:
            self.runs |= {"short_steps": torch.zeros_like(self.runs["clock"])}

    def _directions(self, state: Tensor) -> list[Tensor]:
        weights = TORCH.unpack(state, self.layout.shapes)
        return flow.velocities(self.layout, self.layout.evaluate(TORCH, self.constants, weights))

    def evaluate(self, stage: int, state: Tensor) -> Tensor:
        rates = [rate.flatten(1) for rate in self._directions(state)]
        torch.cat(rates, dim=1, out=self._stages[stage, :, 0])
        return state

    def combine(self, row: int) -> Tensor:
        total = torch.matmul(self._rows[row], self._stages[:row].flatten(1))
        return total.view(self._stages.shape[1:])

    def rounded(self, number: Tensor) -> Tensor:
        return number.to(self.dtype)

    def chunk(self, runs: Tensors, steps: int) -> Tensors:
        states, clocks = [runs["state"]], [runs["clock"]]
        rate, proposal, short_steps = runs["rate"], runs["proposal"], runs.get("short_steps")
        self._stages = rate.new_empty((flow.STAGES, *rate.shape))
        terms = rate.new_empty((steps, len(flow.DENSE_OUTPUT), *rate.shape))
        weights, stalled = self._tableau[flow.DENSE_OUTPUT.start :], runs["diverged"]
        for step_terms in terms:
            self._stages[0] = rate
            step = flow.attempt(
                TORCH, self.layout, self.constants, self, states[-1], clocks[-1], proposal
            )
            if short_steps is not None:
                short_steps, step = flow.crawling(TORCH, self.constants, step, short_steps)
            torch.matmul(weights, self._stages.flatten(1), out=step_terms.flatten(1))
            step_terms.mul_(step.length).masked_fill_(~step.accepted, 0)
            rate = self._stages[flow.END].where(step.accepted, rate)
            states.append(step.state.where(step.accepted, states[-1]))
            clocks.append(step.clock)
            proposal, stalled = step.proposal, stalled | step.stalled
        return {
            "state": states[-1],
            "clock": clocks[-1],
            "rate": rate,
            "proposal": proposal,
            "diverged": stalled,
            "ended": stalled | (clocks[-1] >= self.constants["end"]),
            "clocks": torch.cat(clocks, dim=2)[:, 0],
            "states": torch.stack(states),
            "terms": terms,
        } | ({} if short_steps is None else {"short_steps": short_steps})

    def observe(self, history: Tensors, live: Tensor) -> None:
        clocks = history["clocks"]
        for rows, slots in self._pieces(self.due(clocks[:, :1, None], live)):
            time, nodes = self.constants["snapshot_clocks"][rows, :, slots], clocks[rows]
            steps = (torch.searchsorted(nodes, time) - 1).clamp_(min=0)
            began, reached = nodes.gather(1, steps), nodes.gather(1, steps + 1)
            fraction = ((time - began) / (reached - began)).nan_to_num_()
            state = self._interpolate(self._step(history, rows, steps[:, 0]), fraction)
            weights = TORCH.unpack(state, self.layout.shapes)
            current = self.layout.evaluate(TORCH, self._constants(rows), weights)
            self.snapshot(
                rows, slots, current.block(self.batch.watched), loss=current.loss(), states=state
            )
        if "least" in self.recorded:
            self._seek_least(history, live.nonzero()[:, 0])
        self._record_crossings(history, live)

    def _record_crossings(self, history: Tensors, live: Tensor) -> None:
        clocks, levels, waiting = history["clocks"], self.constants["levels"], self.waiting(live)
        if not waiting.any():
            return
        blocks = torch.stack([self._block(self.constants, state) for state in history["states"]])
        gaps = self.strengths(blocks, slice(None))[..., None] - levels
        crossed, nodes = (gaps >= 0).max(0)
        for rows, modes, kinds in self._pieces(crossed & waiting):
            after = nodes[rows, modes, kinds]
            steps = (after - 1).clamp(min=0)
            below, above = (gaps[node, rows, modes, kinds] for node in (steps, after))
            step, level = self._step(history, rows, steps), levels[rows, modes, kinds]
            fraction = self._locate(step, rows, modes, level, below, above)
            clock = torch.lerp(clocks[rows, steps], clocks[rows, after], fraction)
            clock = clock.where(after > 0, clocks[rows, 0])
            self.recorded["crossing"][self.runs["index"][rows], modes, kinds] = clock

    def _seek_least(self, history: Tensors, rows: Tensor) -> None:
        clocks, zero = history["clocks"], history["clocks"].new_zeros(len(rows))
        self.note_test(rows, self._test_curve(history, rows, 0).at(zero), clocks[rows, 0])
        for step in range(len(history["terms"])):
            curve = self._test_curve(history, rows, step)
            first_slope, last_slope = curve.slope(zero), curve.slope(zero + 1)
            last = curve.at(zero + 1)
            so_far = self.recorded["least"][self.runs["index"][rows], 0]
            dips = searches.may_hold_minimum(first_slope, last_slope, last, so_far)
            if dips.any():
                some = rows[dips]
                curve = self._test_curve(history, some, step)
                fraction = curve.lowest(TORCH, first_slope[dips], last_slope[dips])
                clock = torch.lerp(clocks[some, step], clocks[some, step + 1], fraction)
                self.note_test(some, curve.at(fraction), clock)
            self.note_test(rows, last, clocks[rows, step + 1])

    def _test_curve(self, history: Tensors, rows: Tensor, step: int) -> searches.LossCurve:
        """Return the test loss of `rows` within one step of a chunk."""
        constants = self._constants(rows)
        parts = self._step(history, rows, torch.full_like(rows, step))

        def loss_at(fraction: Tensor) -> Tensor:
            weights = TORCH.unpack(self._interpolate(parts, fraction), self.layout.shapes)
            loss: Tensor = self.layout.evaluate(TORCH, constants, weights).test_loss()
            return loss.flatten().double()

        return searches.LossCurve(loss_at, self.layout.dtype)

    def _locate(
        self, step: Sequence[Tensor], rows: Tensor, modes: Tensor, level: Tensor, *gaps: Tensor
    ) -> Tensor:
        constants = self._constants(rows)

        def gap_at(fraction: Tensor) -> Tensor:
            block = self._block(constants, self._interpolate(step, fraction))
            return self.strengths(block, rows).gather(1, modes[:, None])[:, 0] - level

        fraction: Tensor = searches.find_root(TORCH, gap_at, *gaps)
        return fraction

    def _pieces(self, mask: Tensor) -> list[tuple[Tensor, ...]]:
        """Return the indices at which a mask is set, in pieces of bounded size."""
        found, size = mask.nonzero(), max(len(mask), GATHER // self.layout.size)
        return [piece.unbind(1) for piece in found.split(size) if len(piece)]

    def _constants(self, rows: Tensor) -> Tensors:
        return {name: rows_of(self.constants[name], rows) for name in self.batch.constants}

    def _step(self, history: Tensors, rows: Tensor, steps: Tensor) -> list[Tensor]:
        """Gather one step for each of `rows`: its two end states, and its dense output's terms."""
        states = history["states"]
        terms = (term[steps, rows] for term in history["terms"].unbind(1))
        return [states[steps, rows], states[steps + 1, rows], *terms]

    def _interpolate(self, step: Sequence[Tensor], fraction: Tensor) -> Tensor:
        old, new, *terms = step
        state: Tensor = flow.interpolate(
            TORCH, old, new, terms, fraction.to(self.dtype).view(-1, 1, 1)
        )
        return state

    def _block(self, constants: Tensors, state: Tensor) -> Tensor:
        weights = TORCH.unpack(state, self.layout.shapes)
        block: Tensor = self.layout.block(TORCH, constants, weights, self.batch.watched)
        return block
