"""Emits the training loop of gradient flow."""

from collections.abc import Callable

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.ir import DOUBLE, FLAG, INTEGER, Index, Value
from semdyn.engine.compiler.memory import LINE
from semdyn.engine.compiler.recorder import Recorder
from semdyn.engine.compiler.tracing import Traced
from semdyn.engine.dynamics import flow, searches
from semdyn.engine.dynamics.ops import Matrix

NOWHERE = -1  # in place of the offset of an output


class CompiledFlow:
    """Emits the routine that integrates one run step by step, from wherever its clock stands.

    It is also the `flow.Stages` of its steps. A step evaluates the network 15 times, and the
    searches within it more often still. So what several places need is emitted once, as a routine
    that takes offsets in scratch memory.
    """

    def __init__(self, context: Context) -> None:
        self.context, self.recorder, self.code = context, Recorder(context), context.code
        self.layout, self.xp, self.copy = context.layout, context.xp, context.target.copy
        # Rows are padded with zeros to whole vectors, so no loop needs code for a remainder.
        code, new, size = context.code, context.scratch.new, LINE * -(-context.layout.size // LINE)
        self.proposal = context.run.new(name="proposal")
        self.old, self.new, self.trial = (context.new_row(size) for _ in range(3))
        self.stages = [context.new_row(size) for _ in range(flow.END + 1)]
        self.stages += self.stages[
            1 : flow.STAGES - flow.END
        ]  # reused: the late stages do not read them
        self.terms = [context.new_row(size) for _ in flow.DENSE_OUTPUT]
        self.block = new(context.watched, context.watched)
        # The strengths at the start of the current step, at its end, and at a time within it.
        self.before, self.after, self.within = (new(context.watched) for _ in range(3))
        self.length, self.has_terms = new(), new()  # of the current step

        self.rate = code.routine(self._rate_or_loss, INTEGER, INTEGER)
        self.block_and_loss: Callable[..., Value] = lambda state: self.rate(state, NOWHERE)
        # A routine for the block alone is worth compiling only where it saves most of the work.
        cheap_block = self.layout.network.cheap_block
        self.block_only = (
            code.routine(self._block_only, INTEGER) if cheap_block else self.block_and_loss
        )
        self.interpolate = code.routine(self._interpolate, DOUBLE)
        if "least" in context.fields:
            self.test_loss = code.routine(self._test_loss, INTEGER)

    def write(self, steps: Value) -> Value:
        """Emit the routine's body. It attempts from 1 to `steps` steps, and returns their count.

        A call begins by observing again the state in which the last call ended, which changes
        nothing.
        """
        context, code, recorder, xp = self.context, self.code, self.recorder, self.xp
        clock, constants = code.variable(context.clock[0]), context.constants()
        with code.when(self.proposal[0].equals(0.0)):
            self.proposal[0] = constants["first_step"]
        self.copy(context.row(self.old.offset), context.state)
        self.rate(self.old.offset, self.stages[0].offset)
        self.block_only(self.old.offset)
        recorder.read(self.block, self.before)
        with recorder.due(clock):
            self._snapshot(self.old.offset)
        for place, mode, level in recorder.waiting():
            with code.when(self.before[mode] >= level):
                recorder.crossing[place] = clock
        if "least" in context.fields:
            recorder.note_test(self.test_loss(self.old.offset), clock)

        going, tried = code.variable(1, FLAG), code.variable(0)
        with code.repeat(lambda: going):
            began, old = clock.now(), xp.wrap(self.old)
            step = flow.attempt(xp, self.layout, constants, self, old, began, self.proposal[0])
            if "short_step" in constants:
                count = context.run.new(name="short_steps")
                count[0], step = flow.crawling(xp, constants, step, count[0])
            self.length[0], self.proposal[0] = step.length, step.proposal
            with code.when(step.accepted):
                self._record(began, step.clock)
                self.copy(self.old, self.new)
                self.copy(self.stages[0], self.stages[flow.END])
            clock.set(step.clock)
            ended = step.stalled | (step.clock >= constants["end"])
            diverged_flag, ended_flag = step.stalled.select(1.0, 0.0), ended.select(1.0, 0.0)
            context.diverged[0], context.ended[0] = diverged_flag, ended_flag
            tried.set(tried + 1)
            going.set(~ended & (tried < steps))
        self.copy(context.state, context.row(self.old.offset))
        context.clock[0] = clock
        return tried.cast("sitofp", DOUBLE)

    def evaluate(self, stage: int, state: Traced) -> Traced:
        buffer = state.materialize(self.new if stage == flow.END else self.trial)
        self.rate(buffer.offset, self.stages[stage].offset)
        return state

    def combine(self, row: int) -> Matrix:
        weights = zip(self.stages, flow.TABLEAU[row].tolist(), strict=True)
        first, *others = (weight * self.xp.wrap(stage) for stage, weight in weights if weight)
        return sum(others, first)

    def rounded(self, number: Value) -> Value:
        return self.code.converted(number, self.context.precision)

    def _rate_or_loss(self, state: Index, out: Value) -> Value:
        """Store the rate of change of a state at `out`.

        If `out` is `NOWHERE`, store the state's block of UᵀWV in `block` instead, and return its
        loss. The two jobs share a routine so that the forward pass is compiled only once.
        """
        context, loss = self.context, self.code.variable(0.0)
        current = self.layout.evaluate(self.xp, context.constants(), context.matrices(state))
        with self.code.when(out.equals(NOWHERE)):
            self.xp.assign([self.block], [current.block(context.watched)])
            loss.set(current.loss())
        with self.code.when(~out.equals(NOWHERE)):
            velocities = flow.velocities(self.layout, current)
            for buffer, velocity in zip(context.matrices(out), velocities, strict=True):
                self.xp.assign([buffer.materialize()], [velocity])
        return loss

    def _block_only(self, state: Index) -> None:
        """Store a state's block of UᵀWV in `block`."""
        context, weights = self.context, self.context.matrices(state)
        block = self.layout.block(self.xp, context.constants(), weights, context.watched)
        block.materialize(self.block)

    def _interpolate(self, fraction: Value) -> None:
        """Store the state at a fraction of the current step in `trial`."""
        with self.code.when(self.has_terms[0].equals(0.0)):  # computed on first use in each step
            for row, term in zip(flow.DENSE_OUTPUT, self.terms, strict=True):
                (self.length[0] * self.combine(row)).materialize(term)
            self.has_terms[0] = 1.0
        old, new, *terms = map(self.xp.wrap, (self.old, self.new, *self.terms))
        flow.interpolate(self.xp, old, new, terms, fraction).materialize(self.trial)

    def _record(self, began: Value, reached: Value) -> None:
        """Record the snapshots, crossings and least test loss within an accepted step."""
        recorder = self.recorder
        self.block_only(self.new.offset)
        recorder.read(self.block, self.after)
        self.has_terms[0] = 0.0
        with recorder.due(reached) as time:
            self.interpolate((time - began) / (reached - began))
            self._snapshot(self.trial.offset)
        for place, mode, level in recorder.waiting():
            with self.code.when(self.after[mode] >= level):
                recorder.crossing[place] = began + self._locate(mode, level) * (reached - began)
        self.copy(self.before, self.after)
        if "least" in self.context.fields:
            self._seek_least(began, reached)

    def _test_loss(self, state: Index) -> Matrix:
        context = self.context
        return self.layout.evaluate(
            self.xp, context.constants(), context.matrices(state)
        ).test_loss()

    def _seek_least(self, began: Value, reached: Value) -> None:
        def loss_at(fraction: Value) -> Value:
            self.interpolate(fraction)
            return self.test_loss(self.trial.offset)

        curve = searches.LossCurve(loss_at, self.layout.dtype)
        last = self.test_loss(self.new.offset)
        slopes = curve.slope(0.0), curve.slope(1.0)
        with self.code.when(
            searches.may_hold_minimum(*slopes, last, self.context.fields["least"][0])
        ):
            fraction = curve.lowest(self.xp, *slopes)
            self.recorder.note_test(loss_at(fraction), began + fraction * (reached - began))
        self.recorder.note_test(last, reached)

    def _snapshot(self, state: Index) -> None:
        loss = self.block_and_loss(state)
        self.recorder.read(self.block, self.within)
        self.recorder.take(state, loss, self.within)

    def _locate(self, mode: Index, level: Value) -> Matrix:
        """Return the fraction of the current step at which a mode's strength crosses a level."""

        def gap_at(fraction: Value) -> Value:
            self.interpolate(fraction)
            self.block_only(self.trial.offset)
            self.recorder.read(self.block, self.within)
            return self.within[mode] - level

        gaps = (side[mode] - level for side in (self.before, self.after))
        return searches.find_root(self.xp, gap_at, *gaps)
