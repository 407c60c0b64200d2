"""Gradient flow in written code: the method and the error control of `engine.flow`."""

import math
import sys

from semdyn.arrays import Array
from semdyn.engine.compiled.code import FLAG, INTEGER, REAL, Index, Value, reals
from semdyn.engine.compiled.frame import Frame
from semdyn.engine.compiled.matrix import LANES, Matrix, copy, each, spans, total
from semdyn.engine.compiled.network import corner, whole
from semdyn.engine.compiled.recorder import Recorder
from semdyn.engine.constants import HALVINGS, SECANTS
from semdyn.engine.tableau import END, ESTIMATES, OUTPUTS, STAGES, TABLEAU


class Flow:
    """Writes the routine that takes a run from its clock's reading on, step by step."""

    def __init__(self, frame: Frame, recorder: Recorder) -> None:
        self.frame, self.recorder, self.code = frame, recorder, frame.code
        self.layout, self.network = frame.layout, whole(frame)
        code, new, size = frame.code, frame.scratch.new, frame.layout.size
        self.step = frame.run.new(name="step")
        self.old, self.new, self.trial = (new(size) for _ in range(3))
        self.stages = [new(size) for _ in range(STAGES)]
        self.outputs = [new(size) for _ in OUTPUTS]  # the error estimates, then six bends
        self.block = new(frame.watched, frame.watched)
        self.before, self.after, self.within = (new(frame.watched) for _ in range(3))
        self.length, self.bent = new(), new()  # of the present step; whether its bends are known

        self.forward = code.routine(self.network.forward, INTEGER)
        self.read = code.routine(lambda state: self.network.block(state, self.block), INTEGER)
        self.rate = code.routine(self._rate, INTEGER, INTEGER)
        self.interpolate = code.routine(self._interpolate, REAL)

    def write(self) -> None:
        """A call begins by looking at the state where the last one ended, which changes nothing."""
        frame, code, recorder = self.frame, self.code, self.recorder
        clock, end = code.variable(frame.clock[0]), frame.data["end"][0]
        copy(self.old, frame.state)
        loss = self.rate(self.old.offset, self.stages[0].offset)
        self.read(self.old.offset)
        recorder.read(self.block, self.before)
        with recorder.due(clock):
            recorder.take(self.old.offset, loss, self.block)
        for place, mode, level in recorder.waiting():
            with code.when(self.before[mode] >= level):
                recorder.crossing[place] = clock

        going = code.variable(1, FLAG)
        with code.repeat(lambda: going):
            left = end - clock
            self.length[0] = length = self.step[0].at_most(left)
            error = self._attempt()
            factor = 0.9 / error.sqrt().sqrt().sqrt()
            self.step[0] = length * factor.at_least(0.2).at_most(10.0)
            with code.when(error <= 1.0):
                reached = length.equals(left).pick(end, clock + length)
                self._record(clock, reached)
                clock.set(reached)
                copy(self.old, self.new)
                copy(self.stages[0], self.stages[END])
            stalled = (clock + self.step[0]).equals(clock) & (clock < end)
            frame.diverged[0] = stalled.pick(1.0, 0.0)
            frame.ended[0] = (stalled | (clock >= end)).pick(1.0, 0.0)
            going.set(frame.ended[0].equals(0.0) & (frame.fuel[0] > 0.0))
        copy(frame.state, self.old)
        frame.clock[0] = clock

    def _rate(self, state: Index, out: Index) -> Value:
        data, loss = self.frame.data, self.forward(state)
        if "decay" in data:
            decay = data["decay"][0]
            self.network.backward(state, out, lambda direction, w: direction - decay * w)
        else:
            self.network.backward(state, out, lambda direction, _: direction)
        self.frame.burn(self.layout.effort)
        return loss

    def _combine(self, out: Matrix, weights: Array, start: Matrix | None = None) -> None:
        """out = start + the step's length × a weighted sum of the stages."""
        used, length = weights.nonzero()[0], self.length[0]

        def combined(*values: Value) -> Value:
            first, *others = (v * float(w) for v, w in zip(values, weights[used], strict=False))
            change = length * sum(others, first)
            return values[-1] + change if start else change

        each(out, combined, *(self.stages[stage] for stage in used), *([start] if start else []))

    def _stage(self, stage: int) -> None:
        state = self.new if stage == END else self.trial
        self._combine(state, TABLEAU[stage], self.old)
        self.rate(state.offset, self.stages[stage].offset)

    def _attempt(self) -> Value:
        """Take a step into `new` and `block`. Returns its error, in units of the tolerance."""
        for stage in range(1, STAGES):
            self._stage(stage)
            if stage == END:
                self.read(self.new.offset)
        for out, weights in zip(self.outputs[:ESTIMATES], OUTPUTS, strict=False):
            self._combine(out, weights)
        fifth, third, within = self._relative()
        both = (fifth * fifth + 0.01 * third * third).sqrt().at_least(1e-300)
        # Maxima pass over NaN, and products with zero do not.
        unsound = total(lambda a, b: (a + b) * 0.0, self.outputs[0], self.outputs[2])
        at_end = fifth * (fifth / both)
        error = at_end.at_least(within) / self.frame.data["rtol"][0] + unsound + at_end * 0.0
        return error.equals(error).pick(error, math.inf)

    def _relative(self) -> list[Value]:
        """The largest error of each estimate, relative to its mode's size."""
        frame, code, depth = self.frame, self.code, self.layout.depth
        worst = [code.variable(0.0) for _ in range(ESTIMATES)]
        states = (frame.split(m.offset) for m in (self.old, self.new, *self.outputs[:ESTIMATES]))
        for index, parts in enumerate(zip(*states, strict=True)):
            # Arranged so that a mode is a column. An inner layer or a bias counts as one.
            if index == depth - 1 > 0:
                parts = tuple(part.T for part in parts)
            elif index:
                parts = tuple(part.shaped(part.rows * part.columns, 1) for part in parts)
            floor = frame.data["floor"][index % depth].at_least(sys.float_info.min)
            for column, width in spans(code, parts[0].columns, LANES):
                size = code.variable(floor, reals(width))
                errors = [code.variable(0.0, reals(width)) for _ in worst]
                for row in code.range(0, parts[0].rows):
                    for largest, part in zip((size, size, *errors), parts, strict=True):
                        largest.set(largest.at_least(abs(part.load(row, column, width))))
                for largest, error in zip(worst, errors, strict=True):
                    largest.set(largest.at_least((error / size).fold(Value.at_least)))
        return list(worst)

    def _interpolate(self, x: Value) -> None:
        """Put the state at a fraction of the present step into `trial`."""
        with self.code.when(self.bent[0].equals(0.0)):  # only a step that is looked into pays
            for out, weights in zip(self.outputs[ESTIMATES:], OUTPUTS[ESTIMATES:], strict=True):
                self._combine(out, weights)
            self.bent[0] = 1.0
        rest = 1.0 - x

        def dense(old: Value, new: Value, *bends: Value) -> Value:
            curve = bends[-1]
            for order in reversed(range(len(bends) - 1)):
                curve = bends[order] + curve * (rest if order % 2 else x)
            return rest * old + x * (new + rest * curve)

        each(self.trial, dense, self.old, self.new, *self.outputs[ESTIMATES:])

    def _record(self, began: Value, reached: Value) -> None:
        """Note what lies within the step that has just been taken."""
        code, recorder, trial = self.code, self.recorder, self.trial.offset
        recorder.read(self.block, self.after)
        self.bent[0] = 0.0
        with recorder.due(reached) as time:
            self.interpolate((time - began) / (reached - began))
            loss = self.forward(trial)
            self.read(trial)
            recorder.take(trial, loss, self.block)
        for place, mode, level in recorder.waiting():
            with code.when(self.after[mode] >= level):
                recorder.crossing[place] = began + self._locate(mode, level) * (reached - began)
        copy(self.before, self.after)

    def _locate(self, mode: Index, level: Value) -> Value:
        """The fraction of the step at which a mode reaches a level."""
        code, trial = self.code, self.trial.offset
        below, above = (code.variable(side[mode] - level) for side in (self.before, self.after))
        low, high, guess = (code.variable(start) for start in (0.0, 1.0, 0.5))
        was_early = code.variable(0, FLAG)
        for turn in code.range(0, HALVINGS + SECANTS):
            assert isinstance(turn, Value)
            fraction = (turn < HALVINGS).pick(0.5 * (low + high), guess)
            self.interpolate(fraction)
            if self.layout.rotate_input and self.layout.depth == 2:
                corner(self.frame, trial, self.block)
            else:
                self.forward(trial)
                self.read(trial)
            self.recorder.read(self.block, self.within)
            gap = self.within[mode] - level
            early = gap < 0.0
            # The Illinois rule: an end that stays twice counts half, so that both ends close in.
            weight = (early.equals(was_early) & (turn > HALVINGS)).pick(0.5, 1.0)
            low.set(early.pick(fraction, low))
            high.set(early.pick(high, fraction))
            below.set(early.pick(gap, below * weight))
            above.set(early.pick(above * weight, gap))
            guess.set(low + (high - low) * (below / (below - above)))
            was_early.set(early)
        return guess
