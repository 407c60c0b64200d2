"""Gradient descent on torch, on the whole table or on shuffled minibatches."""

import math

import numpy as np
import torch
from torch import Tensor

from semdyn.engine.dynamics import searches
from semdyn.engine.dynamics.descent import descend, diverged, finite, minibatch_importance
from semdyn.engine.dynamics.evaluation import PER_ITEM
from semdyn.engine.eager.trainer import TORCH, Tensors, TorchTrainer, packed


class TorchDescent(TorchTrainer):
    """Trains a batch by descent. All its runs are at the same epoch, and no chunk passes a run's
    end.

    A chunk's history has a *node* for each epoch from its first to its last, inclusive. Its tensors
    are (node, row, …).
    """

    def prepare(self) -> None:
        state = TORCH.unpack(self.runs["state"], self.layout.state_shapes)
        start = self.layout.evaluate(TORCH, self.constants, state)
        self.constants["scale"] = start.penalised(start.loss()) + self.constants["energy"]

    def next_chunk(self) -> tuple[Tensors, int]:
        runs, live = self.runs, ~self.runs["ended"]
        steps = min(self.layout.chunk, int((self.constants["end"] - runs["clock"])[live].min()))
        if self.layout.algorithm == "sgd":
            done, passes = int(runs["clock"][0]), self.batch.most_shown / self.layout.n_items
            steps = min(steps, math.ceil(self.layout.chunk / passes))
            orders = [self.batch.orders(row, done, steps) for row in runs["index"].tolist()]
            runs = runs | {"orders": torch.tensor(np.array(orders), device=self.device)}
        return runs, steps

    def chunk(self, runs: Tensors, steps: int) -> Tensors:
        layout, constants, watched = self.layout, self.constants, self.batch.watched
        state = [part.contiguous() for part in TORCH.unpack(runs["state"], layout.state_shapes)]
        blocks = runs["state"].new_empty((steps + 1, len(runs["state"]), watched, watched))
        losses, objectives, states, tests = [], [], [], []
        for epoch in range(steps + 1):
            whole = layout.evaluate(TORCH, constants, state)
            blocks[epoch] = whole.block(watched)
            losses.append(whole.loss())
            objectives.append(whole.penalised(losses[-1]))
            if "least" in self.recorded:
                tests.append(whole.test_loss())
            if self.batch.keep_states:
                states.append(packed(whole.weights))
            if epoch == steps:
                break
            changes = self._changes(runs["clock"], epoch)
            if layout.algorithm == "sgd":
                state = self._sgd_epoch(constants | changes, state, runs["orders"][:, epoch, None])
            else:
                state = descend(layout, whole.given(changes) if changes else whole, state)

        objective, clock = torch.stack(objectives), runs["clock"] + steps
        previous = torch.cat([objective[:1], objective[:-1]])
        lost = diverged(layout, objective, previous, constants["scale"]).any(0)
        is_finite = finite(objective)
        beyond_end = (~is_finite).cumsum(0) > (
            ~is_finite
        ).int()  # after the first that is not finite
        series = {"loss": losses, "states": states, "test_loss": tests}
        history = {name: torch.stack(nodes) for name, nodes in series.items() if nodes}
        history["block"] = blocks
        return {
            "state": packed(state),
            "clock": clock,
            "diverged": runs["diverged"] | lost,
            "ended": runs["ended"] | (clock >= constants["end"]) | ~is_finite.all(0),
        } | {name: nodes.masked_fill_(beyond_end, torch.nan) for name, nodes in history.items()}

    def _changes(self, first: Tensor, epoch: int) -> Tensors:
        """Return the constants that a schedule and blocks set, in an epoch of the chunk."""
        layout, constants, changes = self.layout, self.constants, {}
        if layout.n_rates:
            place = (first + epoch).clamp(max=layout.n_rates - 1).long()
            changes["learning_rate"] = constants["rates"].gather(2, place)
        if layout.n_blocks:
            block = ((first + epoch) // constants["block_epochs"]).long() % layout.n_blocks
            if layout.algorithm == "sgd":  # whose orders have only the block's items
                changes["mean_shown"] = constants["mean_shown"].gather(2, block)
            else:
                before, after = (constants["turns"].take_along_dim(block + n, 1) for n in (0, 1))
                changes["importance"] = constants["importance"] * (after > before)
        return changes

    def _sgd_epoch(self, whole: Tensors, state: list[Tensor], order: Tensor) -> list[Tensor]:
        """Return the state after a step on each `batch_size` of the items in `order`."""
        layout = self.layout
        if "inputs" not in whole:
            one_hot = torch.eye(layout.n_items, dtype=self.dtype, device=self.device)
            whole = whole | {"inputs": one_hot.expand(len(order), -1, -1)}
        names = [name for name in PER_ITEM if name in whole]
        if layout.resampled:
            return self._uneven_steps(state, order, whole, names)
        columns = (whole[n].take_along_dim(order, 2).split(layout.batch_size, 2) for n in names)
        for parts in zip(*columns, strict=True):
            minibatch = layout.evaluate(TORCH, whole | dict(zip(names, parts, strict=True)), state)
            state = descend(layout, minibatch, state, share=parts[0].shape[2] / layout.n_items)
        return state

    def _uneven_steps(
        self, state: list[Tensor], order: Tensor, whole: Tensors, names: list[str]
    ) -> list[Tensor]:
        """Do the same for epochs that differ in length. A run whose epoch is over stands still."""
        layout, longest = self.layout, int((order >= 0).sum(2).max())
        for first in range(0, longest, layout.batch_size):
            items = order[..., first : min(first + layout.batch_size, longest)]
            filled = (items >= 0).to(self.dtype)
            parts = {name: whole[name].take_along_dim(items.clamp(min=0), 2) for name in names}
            parts["importance"] = minibatch_importance(TORCH, parts, filled)
            share = (TORCH.sum(filled) / whole["mean_shown"]).to(self.dtype)
            moved = descend(layout, layout.evaluate(TORCH, whole | parts, state), state, share)
            state = [new.where(share > 0, old) for new, old in zip(moved, state, strict=True)]
        return state

    def observe(self, history: Tensors, live: Tensor) -> None:
        blocks = history["block"]
        first = self.runs["clock"] - (len(blocks) - 1)
        rows, slots = self.due(first, live).nonzero().unbind(1)
        if len(rows):
            nodes = (self.constants["snapshot_clocks"] - first)[rows, 0, slots].long()
            taken = {
                n: history[n][nodes, rows] for n in ("block", "loss", "states") if n in history
            }
            self.snapshot(rows, slots, **taken)
        if "test_loss" in history:
            rows = live.nonzero()[:, 0]
            lowest, node = history["test_loss"][:, rows].nan_to_num(torch.inf, torch.inf).min(0)
            self.note_test(rows, lowest, first[rows] + node)
        self._record_crossings(blocks, first, live)

    def _record_crossings(self, blocks: Tensor, first: Tensor, live: Tensor) -> None:
        levels, waiting = self.constants["levels"], self.waiting(live)
        if not waiting.any():
            return
        gaps = self.strengths(blocks[0], slice(None))[..., None] - levels
        far = searches.block_drift(TORCH, blocks, blocks[0]).amax(0) < searches.safe_drift(
            TORCH, gaps
        )
        near = (waiting & ~far).flatten(1).any(1).nonzero()[:, 0]
        if not len(near):
            return
        strengths = self.strengths(blocks[:, near], near)
        reached = strengths.nan_to_num(-torch.inf).amax(0)[..., None] >= levels[near]
        places, modes, kinds = (reached & waiting[near]).nonzero().unbind(1)
        rows = near[places]
        gaps = strengths[:, places, modes] - levels[rows, modes, kinds]
        after = (gaps >= 0).max(0, keepdim=True).indices
        below, above = (gaps.gather(0, node)[0] for node in ((after - 1).clamp(min=0), after))
        clock = searches.interpolate_crossing(TORCH, first[rows, 0, 0] + after[0], below, above)
        self.recorded["crossing"][self.runs["index"][rows], modes, kinds] = clock
