"""Gradient descent in written code, on the whole table or on shuffled items."""

import math
import sys

from semdyn.engine.compiled.code import FLAG, Index, Value
from semdyn.engine.compiled.frame import Frame
from semdyn.engine.compiled.matrix import copy, each, total
from semdyn.engine.compiled.network import Network, Update, square, whole
from semdyn.engine.compiled.recorder import Recorder
from semdyn.engine.constants import BLOW_UP, ROUNDINGS

# Items whose order is drawn for one call.
ORDERED = 2**14


class Descent:
    """Writes the routine that takes a run from its clock's reading on, epoch by epoch."""

    def __init__(self, frame: Frame, recorder: Recorder) -> None:
        self.frame, self.recorder, self.code = frame, recorder, frame.code
        self.layout, self.network, scratch = frame.layout, whole(frame), frame.scratch
        self.objective, self.scale = (frame.run.new(name=name) for name in ("objective", "scale"))
        count = frame.watched
        # The watched block: at this epoch, at the one before, and when crossings were last sought.
        self.block, self.previous, self.anchor = (scratch.new(count, count) for _ in range(3))
        if self.layout.algorithm == "sgd":
            items = self.layout.n_items
            self.orders = scratch.new(math.ceil(ORDERED / items), items, name="orders")

    def write(self) -> None:
        """A call begins by looking at the epoch where the last one ended, which changes nothing."""
        frame, code, layout = self.frame, self.code, self.layout
        here, there = (code.variable(frame.scratch.new(layout.size).offset) for _ in range(2))
        copy(frame.flat(here), frame.state)
        clock, epochs = code.variable(frame.clock[0]), code.variable(0)
        slack, going = code.variable(0.0), code.variable(1, FLAG)
        with code.repeat(lambda: going):
            loss = self.network.forward(here)
            sound = self._check(here, clock, loss)
            self.network.block(here, self.block)
            with self.recorder.due(clock):
                self.recorder.take(here, loss, self.block)
            # No strength moves further than its block does, so most epochs need no closer look.
            moved = total(lambda now, then: square(now - then), self.block, self.anchor)
            with code.when(~(moved < slack * slack)):
                slack.set(self._cross(clock))
            copy(self.previous, self.block)

            unfinished = sound & (clock < frame.data["end"][0])
            frame.ended[0] = unfinished.pick(0.0, 1.0)
            going.set(unfinished & ((frame.fuel[0] > 0.0) | epochs.equals(0)))
            if layout.algorithm == "sgd":
                going.set(going & (epochs < self.orders.rows))
            with code.when(going):
                if layout.algorithm == "sgd":
                    self._shuffled(here, epochs)
                else:
                    self.network.backward(here, there, self._update(1.0))
                    both = here + there
                    here.set(both - here)
                    there.set(both - there)
                clock.set(clock + 1.0)
                epochs.set(epochs + 1)
                frame.burn(layout.effort + frame.watched**2 * layout.widths[-2])
        copy(frame.state, frame.flat(here))
        frame.clock[0] = clock

    def _update(self, share: float) -> Update:
        """`share` is the part of an epoch that a step shows, and so of the penalty that applies."""
        data = self.frame.data
        rate = data["tick"][0]
        if "decay" not in data:
            return lambda direction, weight: weight + rate * direction
        decay = share * data["decay"][0]
        return lambda direction, weight: weight + rate * (direction - decay * weight)

    def _check(self, state: Index, clock: Value, loss: Value) -> Value:
        """Mark a run whose objective has risen. Returns whether that is still finite."""
        frame, layout, objective = self.frame, self.layout, loss
        if "decay" in frame.data:
            objective += 0.5 * frame.data["decay"][0] * total(square, frame.flat(state))
        with self.code.when(clock.equals(0.0)):
            self.objective[0], self.scale[0] = objective, objective + frame.data["energy"][0]
        finite = objective < math.inf
        diverged = ~finite | (objective > BLOW_UP * self.scale[0])
        if layout.monotone:
            rounding = ROUNDINGS * sys.float_info.epsilon * self.scale[0]
            diverged |= objective - self.objective[0] > rounding
        with self.code.when(diverged):
            frame.diverged[0] = 1.0
        self.objective[0] = objective
        return finite

    def _cross(self, clock: Value) -> Value:
        """Record the levels crossed in the last epoch. Returns how far off the nearest other is."""
        code, recorder = self.code, self.recorder
        before, after = (self.frame.scratch.new(self.frame.watched) for _ in range(2))
        recorder.read(self.block, after)
        copy(self.anchor, self.block)
        nearest = code.variable(math.inf)
        for place, mode, level in recorder.waiting():
            above = after[mode] - level
            with code.when(above < 0.0):
                nearest.set(nearest.at_most(-0.999 * above))
            with code.when(above >= 0.0):
                # Descent has no states between epochs, and is interpolated along a straight line.
                recorder.read(self.previous, before)
                below = before[mode] - level
                between = clock - 1.0 + below / (below - above)
                recorder.crossing[place] = clock.equals(0.0).pick(0.0, between)
        return nearest

    def _shuffled(self, state: Index, epoch: Index) -> None:
        """Every item once, `batch_size` at a step."""
        frame, code, layout = self.frame, self.code, self.layout
        whole_steps = layout.n_items - layout.n_items % layout.batch_size
        for start, stop in (0, whole_steps), (whole_steps, layout.n_items):
            if not (size := min(layout.batch_size, stop - start)):
                continue
            inputs, targets = (frame.scratch.new(layout.widths[end], size) for end in (0, -1))
            network = Network(frame, targets, inputs)
            for first in code.range(start, stop, size):
                for column in code.range(0, size):
                    item = self.orders.load(epoch, first + column).integer()
                    shown, wanted = (
                        part.part(part.rows, 1, 0, column) for part in (inputs, targets)
                    )
                    copy(wanted, frame.data["targets"].part(wanted.rows, 1, 0, item))
                    if "inputs" in frame.data:
                        copy(shown, frame.data["inputs"].part(shown.rows, 1, 0, item))
                    else:
                        each(shown, lambda: 0.0)
                        shown.store(item, 0, 1.0)
                network.predict(state)
                network.backward(state, state, self._update(size / layout.n_items))
