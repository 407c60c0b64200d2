"""The loop of gradient flow in written code."""

from collections.abc import Callable

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.memory import LINE
from semdyn.engine.compiler.recorder import Recorder
from semdyn.engine.compiler.tracing import Traced
from semdyn.engine.compiler.value import DOUBLE, FLAG, INTEGER, Index, Value
from semdyn.engine.dynamics import flow, searches
from semdyn.engine.dynamics.network import mode_block, network
from semdyn.engine.dynamics.ops import Matrix

NOWHERE = -1  # as an offset


class CompiledFlow:
    """Writes the routine that takes a run from its clock's reading on, step by step.

    It is also its own `flow.Stages`. What several places need is written once, as a routine.
    """

    def __init__(self, kernel: Context) -> None:
        self.kernel, self.recorder, self.code = kernel, Recorder(kernel), kernel.code
        self.layout, self.xp, self.copy = kernel.layout, kernel.xp, kernel.target.copy
        # Rows are padded with zeros to whole vectors, so no loop needs code for a remainder.
        code, new, size = kernel.code, kernel.scratch.new, LINE * -(-kernel.layout.size // LINE)
        self.proposal = kernel.run.new(name="proposal")
        self.old, self.new, self.trial = (kernel.new_row(size) for _ in range(3))
        self.stages = [kernel.new_row(size) for _ in range(flow.END + 1)]
        self.stages += self.stages[1 : flow.STAGES - flow.END]  # nothing reads these by then
        self.terms = [kernel.new_row(size) for _ in flow.DENSE_OUTPUT]
        self.block = new(kernel.watched, kernel.watched)
        self.before, self.after, self.within = (new(kernel.watched) for _ in range(3))
        self.length, self.has_terms = new(), new()  # of the present step

        self.rate = code.routine(self._respond, INTEGER, INTEGER)
        self.look: Callable[..., Value] = lambda state: self.rate(state, NOWHERE)
        # Only where it saves most of the work is it worth its time to compile.
        corner = self.layout.rotate_input and self.layout.depth == 2
        self.glance = code.routine(self._glance, INTEGER) if corner else self.look
        self.interpolate = code.routine(self._interpolate, DOUBLE)
        if "least" in kernel.fields:
            self.test_loss = code.routine(self._test_loss, INTEGER)

    def write(self, steps: Value) -> Value:
        """Try at least one step and at most `steps`, and return how many.

        A call begins by looking at the state where the last one ended, which changes nothing.
        """
        kernel, code, recorder, xp = self.kernel, self.code, self.recorder, self.xp
        clock, constants = code.variable(kernel.clock[0]), kernel.constants()
        with code.when(self.proposal[0].equals(0.0)):
            self.proposal[0] = constants["first_step"]
        self.copy(kernel.row(self.old.offset), kernel.state)
        self.rate(self.old.offset, self.stages[0].offset)
        self.glance(self.old.offset)
        recorder.read(self.block, self.before)
        with recorder.due(clock):
            self._take(self.old.offset)
        for place, mode, level in recorder.waiting():
            with code.when(self.before[mode] >= level):
                recorder.crossing[place] = clock
        if "least" in kernel.fields:
            recorder.note_test(self.test_loss(self.old.offset), clock)

        going, tried = code.variable(1, FLAG), code.variable(0)
        with code.repeat(lambda: going):
            began, old = clock.now(), xp.of(self.old)
            step = flow.attempt(xp, self.layout, constants, self, old, began, self.proposal[0])
            self.length[0], self.proposal[0] = step.length, step.proposal
            with code.when(step.accepted):
                self._record(began, step.clock)
                self.copy(self.old, self.new)
                self.copy(self.stages[0], self.stages[flow.END])
            clock.set(step.clock)
            ended = step.stalled | (step.clock >= constants["end"])
            kernel.diverged[0], kernel.ended[0] = step.stalled.pick(1.0, 0.0), ended.pick(1.0, 0.0)
            tried.set(tried + 1)
            going.set(~ended & (tried < steps))
        self.copy(kernel.state, kernel.row(self.old.offset))
        kernel.clock[0] = clock
        return tried.cast("sitofp", DOUBLE)

    def evaluate(self, stage: int, state: Traced) -> Traced:
        view = state.view(self.new if stage == flow.END else self.trial)
        self.rate(view.offset, self.stages[stage].offset)
        return state

    def combine(self, row: int) -> Matrix:
        weights = zip(self.stages, flow.TABLEAU[row].tolist(), strict=True)
        first, *others = (weight * self.xp.of(stage) for stage, weight in weights if weight)
        return sum(others, first)

    def rounded(self, number: Value) -> Value:
        return self.code.converted(number, self.kernel.precision)

    def _respond(self, state: Index, out: Value) -> Value:
        """Write the rate at a state to `out`; or, for `NOWHERE`, `look` at that state.

        To look is to put the block of UᵀWV into `block`, and to return the loss. Both share one
        routine so that the forward pass is compiled once.
        """
        kernel, loss = self.kernel, self.code.variable(0.0)
        seen = network(self.xp, self.layout, kernel.constants(), kernel.matrices(state))
        with self.code.when(out.equals(NOWHERE)):
            self.xp.assign([self.block], [seen.block(kernel.watched)])
            loss.set(seen.loss())
        with self.code.when(~out.equals(NOWHERE)):
            for room, direction in zip(kernel.matrices(out), seen.directions(), strict=True):
                self.xp.assign([room.view()], [direction])
        return loss

    def _glance(self, state: Index) -> None:
        """`look` without the loss."""
        kernel, weights = self.kernel, self.kernel.matrices(state)
        block = mode_block(self.xp, self.layout, kernel.constants(), weights, kernel.watched)
        block.view(self.block)

    def _interpolate(self, fraction: Value) -> None:
        """Put the state at a fraction of the present step into `trial`."""
        with self.code.when(self.has_terms[0].equals(0.0)):  # only a step that is looked into pays
            for row, term in zip(flow.DENSE_OUTPUT, self.terms, strict=True):
                (self.length[0] * self.combine(row)).view(term)
            self.has_terms[0] = 1.0
        old, new, *terms = map(self.xp.of, (self.old, self.new, *self.terms))
        flow.interpolate(self.xp, old, new, terms, fraction).view(self.trial)

    def _record(self, began: Value, reached: Value) -> None:
        """Note what lies within the step that has just been taken."""
        recorder = self.recorder
        self.glance(self.new.offset)
        recorder.read(self.block, self.after)
        self.has_terms[0] = 0.0
        with recorder.due(reached) as time:
            self.interpolate((time - began) / (reached - began))
            self._take(self.trial.offset)
        for place, mode, level in recorder.waiting():
            with self.code.when(self.after[mode] >= level):
                recorder.crossing[place] = began + self._locate(mode, level) * (reached - began)
        self.copy(self.before, self.after)
        if "least" in self.kernel.fields:
            self._seek_least(began, reached)

    def _test_loss(self, state: Index) -> Matrix:
        kernel = self.kernel
        return network(self.xp, self.layout, kernel.constants(), kernel.matrices(state)).test_loss()

    def _seek_least(self, began: Value, reached: Value) -> None:
        def loss_at(fraction: Value) -> Value:
            self.interpolate(fraction)
            return self.test_loss(self.trial.offset)

        curve, last = (
            searches.LossCurve(loss_at, self.layout.dtype),
            self.test_loss(self.new.offset),
        )
        slopes = curve.slope(0.0), curve.slope(1.0)
        with self.code.when(searches.dips(*slopes, last, self.kernel.fields["least"][0])):
            fraction = curve.lowest(self.xp, *slopes)
            self.recorder.note_test(loss_at(fraction), began + fraction * (reached - began))
        self.recorder.note_test(last, reached)

    def _take(self, state: Index) -> None:
        loss = self.look(state)
        self.recorder.read(self.block, self.within)
        self.recorder.take(state, loss, self.within)

    def _locate(self, mode: Index, level: Value) -> Matrix:
        def gap_at(fraction: Value) -> Value:
            self.interpolate(fraction)
            self.glance(self.trial.offset)
            self.recorder.read(self.block, self.within)
            return self.within[mode] - level

        gaps = (side[mode] - level for side in (self.before, self.after))
        return searches.within_step(self.xp, gap_at, *gaps)
