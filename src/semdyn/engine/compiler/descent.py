"""The loop of gradient descent in written code, on the whole table or on shuffled items."""

import math

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.recorder import Recorder
from semdyn.engine.compiler.shuffle import shuffle
from semdyn.engine.compiler.value import DOUBLE, Index, Mutable, Value, vector
from semdyn.engine.dynamics import searches
from semdyn.engine.dynamics.descent import descend, diverged, finite, minibatch_importance
from semdyn.engine.dynamics.network import PER_ITEM, Network, network
from semdyn.engine.dynamics.ops import Matrix


class CompiledDescent:
    """Writes the routine that takes runs from their clocks' reading on, epoch by epoch."""

    def __init__(self, kernel: Context) -> None:
        self.kernel, self.recorder, self.code = kernel, Recorder(kernel), kernel.code
        self.layout, self.xp, self.target = kernel.layout, kernel.xp, kernel.target
        self.objective, self.scale = (kernel.run.new(name=name) for name in ("objective", "scale"))
        # The watched block: at this epoch, at the one before, and when crossings were last sought.
        # Only what is `_needed` of them is kept up.
        self.block, self.previous, self.anchor = (
            kernel.scratch.new(kernel.watched, kernel.watched) for _ in range(3)
        )
        self.strengths = kernel.scratch.new(kernel.watched)

    def write(self, steps: Value) -> Value:
        """Take at most `steps` epochs, and return how many.

        A call begins by looking at the epoch where the last one ended, which changes nothing.
        """
        with self.target.together():
            return self._train(steps).cast("sitofp", DOUBLE)

    def _train(self, steps: Value) -> Value:
        kernel, code, layout, xp, target = self.kernel, self.code, self.layout, self.xp, self.target
        # A step of the Gram form reads the state here and writes the next one there; then the two
        # change places. Other steps work in place.
        offsets = [kernel.new_row(layout.state_size).offset for _ in range(1 + layout.gram)]
        self.swapped = [code.variable(offset) for offset in offsets if layout.gram]
        self.here: Index = (self.swapped or offsets)[0]
        self.there: Index = (self.swapped or offsets)[-1]
        target.copy(kernel.row(self.here), kernel.state)
        kept = kernel.clock, kernel.diverged, self.objective, self.scale
        clock, lost, last, scale = variables = [code.variable(field[0]) for field in kept]
        live, epochs = code.variable(kernel.ended[0].equals(0.0)), code.variable(0)
        safe, upcoming = code.variable(0.0), code.variable(0.0)
        self.readers = {
            name: target.column_reader(kernel.fields[name], live)
            for name in PER_ITEM
            if name in kernel.fields and layout.algorithm == "sgd"
        }
        with code.repeat(lambda: target.any(live)):
            constants = kernel.constants()
            whole = network(xp, layout, constants, kernel.matrices(self.here))
            loss = self._loss(whole, live, clock >= upcoming, scale)
            objective, first = whole.penalised(loss), clock.equals(0.0)
            scale.set(first.pick(objective + constants["energy"], scale))
            rising = diverged(layout, objective, first.pick(objective, last), scale)
            lost.set(rising.pick(1.0, lost))
            last.set(objective)
            if "least" in kernel.fields:
                self.recorder.note_test(whole.test_loss(), clock, live)

            # Once every level is crossed, only a snapshot needs the modes.
            with code.when(target.any(live & ((safe < math.inf) | (clock >= upcoming)))):
                block = whole.block(kernel.watched)
                now = block.stored or block.view(self.block)
                self._observe(now, live, clock, loss, safe, upcoming)

            unfinished = finite(objective) & (clock < constants["end"])
            going, ended = live & unfinished & (epochs < steps), unfinished.pick(0.0, 1.0)
            with target.each_run(live & ~going):  # its lane idles from now on
                target.copy(kernel.state, kernel.row(self.here))
                for field, value in zip([*kept, kernel.ended], [*variables, ended], strict=True):
                    field[0] = target.own(value)
            live.set(going)
            with code.when(target.any(going)):
                if layout.algorithm == "sgd":
                    self._shuffled(going, clock)
                else:
                    self._step(whole)
                clock.set(clock + 1.0)
                epochs.set(epochs + 1)
        return epochs

    def _loss(self, whole: Network, live: Value, due: Value, scale: Value) -> Value:
        """The loss, or else a ceiling on it, which is never recorded.

        Between snapshots, a loss that may rise is needed only to rule out divergence.
        """
        if self.layout.monotone or (ceiling := whole.ceiling()) is None:
            return whole.loss()  # type: ignore[no-any-return]
        loss, most = self.code.variable(ceiling), whole.penalised(ceiling)
        with self.code.when(
            self.target.any(live & (due | diverged(self.layout, most, most, scale)))
        ):
            loss.set(whole.loss())
        return loss.now()

    def _step(self, shown: Network, share: Matrix = 1, moving: Value | None = None) -> None:
        """One step, of all runs in the lanes or of those that are `moving`."""
        layout, kernel, old = self.layout, self.kernel, self.kernel.matrices(self.here)
        new, outs = descend(shown, old, share), kernel.matrices(self.there)
        if moving is not None:
            new = [self.xp.where(moving, *pair) for pair in zip(new, old, strict=True)]
        slots = layout.slots(range(len(new)))
        # The last layer goes first: with one-hot inputs, its gradient may read the first one.
        for weights in reversed(range(len(slots))):
            places = [weights, *slots[weights]]
            self.xp.assign([outs[place].view() for place in places], [new[n] for n in places])
        others = [offset.now() for offset in reversed(self.swapped)]
        for offset, other in zip(self.swapped, others, strict=True):
            offset.set(other)

    def _needed(self, block: Buffer) -> Buffer:
        """The part of a block of UᵀWV that the strengths depend on."""
        return block if "ties" in self.kernel.fields else block.diagonal

    def _observe(
        self, now: Buffer, live: Value, clock: Value, loss: Value, safe: Mutable, upcoming: Mutable
    ) -> None:
        """Take the snapshots that are due, and look for crossings if the modes have drifted far."""
        code, target, recorder, xp = self.code, self.target, self.recorder, self.xp
        now, previous, anchor = map(self._needed, (now, self.previous, self.anchor))
        drift = searches.drift(xp, xp.of(anchor), xp.of(now))  # in the precision of the first
        due, near = live & (clock >= upcoming), live & ~(drift < safe)
        with code.when(target.any(due | near)):
            target.copy(self._needed(self.block), now)
            recorder.read(self.block, self.strengths)
        with target.each_run(due):
            with recorder.due(target.own(clock)):
                recorder.take(self.here, target.own(loss), self.strengths)
            target.set_own(upcoming, recorder.upcoming())
        with code.when(target.any(near)):  # a needless look changes nothing for the others
            target.copy(anchor, now)
            safe.set(self._cross(clock, live))
        target.copy(previous, now)

    def _cross(self, clock: Value, live: Value) -> Value:
        """Record the levels crossed in the last epoch. Returns the safe drift of the others."""
        code, recorder, xp = self.code, self.recorder, self.xp
        before, safe = self.kernel.scratch.new(self.kernel.watched), code.variable(math.inf)
        for place, mode, level in recorder.waiting():
            gap = self.strengths[mode] - level
            safe.set(safe.at_most((gap < 0.0).pick(searches.safe_drift(xp, gap), math.inf)))
            with code.when(self.target.any(crossed := live & (gap >= 0.0))):
                recorder.read(self.previous, before)
                time = searches.between_epochs(xp, clock, before[mode] - level, gap)
                recorder.crossing[place] = crossed.pick(time, recorder.crossing[place])
        return safe

    def _shuffled(self, going: Value, clock: Value) -> None:
        """Show the epoch's items, `batch_size` at a step."""
        kernel, code, layout = self.kernel, self.code, self.layout
        size = min(layout.batch_size, kernel.most_shown)
        order, count = kernel.scratch.new(kernel.most_shown + size), kernel.scratch.new()
        stream = kernel.run.new(8, name="stream")
        with self.target.each_run(going), self.target.alone():
            count[0] = code.real(shuffle(kernel, stream, self.target.own(clock), order))
        if layout.resampled:
            self._uneven_steps(going, order, count[0], size)
            return
        whole_steps = layout.n_items - layout.n_items % size
        for start, stop in (0, whole_steps), (whole_steps, layout.n_items):
            width = min(size, stop - start)
            for first in code.range(start, stop, max(width, 1)):
                constants = self._minibatch(going, order, first, width)
                shown = network(self.xp, layout, constants, kernel.matrices(self.here))
                self._step(shown, width / layout.n_items)

    def _uneven_steps(self, going: Value, order: Buffer, count: Value, size: int) -> None:
        """The steps of an epoch whose `count` of items is known only as the code runs.

        Every minibatch has `size` columns, of which those past the count have no weight. A run
        whose epoch is over stands still until those in the other lanes are through.
        """
        kernel, code, xp = self.kernel, self.code, self.xp
        first, filled = code.variable(0), kernel.new_row(size)
        with code.repeat(lambda: self.target.any(going & (count > code.real(first)))):
            left = count - code.real(first)
            for place in code.range(0, size):
                filled[place] = (left > code.real(place)).pick(1.0, 0.0)
            constants = self._minibatch(going, order, first.now(), size)
            importance = minibatch_importance(xp, constants["importance"], xp.of(filled))
            constants["importance"] = importance
            shown = network(xp, self.layout, constants, kernel.matrices(self.here))
            share = left.at_most(float(size)) / constants["mean_shown"]
            self._step(
                shown, code.converted(share, vector(kernel.precision, share.width)), left > 0
            )
            first.set(first + size)

    def _minibatch(self, going: Value, order: Buffer, first: Index, size: int) -> dict[str, Matrix]:
        """The constants, with only the columns of some items: `size` of each run's `order`."""
        kernel, fields = self.kernel, self.kernel.fields
        heights = {"inputs": self.layout.n_items} | {n: fields[n].rows for n in self.readers}
        shown = {n: kernel.new_row(rows * size).shaped(rows, size) for n, rows in heights.items()}
        if "inputs" not in fields:
            self.target.each([shown["inputs"]], lambda: [0.0])
        for place in self.code.range(0, size):
            item = order[first + place].integer()
            for name, view in shown.items():
                if name in self.readers:
                    self.readers[name](view.part(view.rows, 1, 0, place), item)
                else:  # one-hot inputs, where each run sets an entry of its own
                    with self.target.each_run(going):
                        view.store(self.target.own(item), place, 1.0)
        return kernel.constants() | {name: self.xp.of(view) for name, view in shown.items()}
