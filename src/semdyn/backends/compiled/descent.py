"""The loop of gradient descent in written code, on the whole table or on shuffled items."""

import math

from semdyn.backends.compiled.ir import FLAG, Index, Value
from semdyn.backends.compiled.kernel import Kernel
from semdyn.backends.compiled.loops import copy, each
from semdyn.backends.compiled.recorder import Recorder
from semdyn.dynamics import crossings
from semdyn.dynamics.descent import descend, diverged, finite
from semdyn.dynamics.network import PER_ITEM, Network, network

# Items whose order is drawn for one call.
ORDERED = 2**14


class CompiledDescent:
    """Writes the routine that takes a run from its clock's reading on, epoch by epoch."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.recorder, self.code = kernel, Recorder(kernel), kernel.code
        self.layout, self.xp, new = kernel.layout, kernel.xp, kernel.scratch.new
        self.objective, self.scale = (kernel.run.new(name=name) for name in ("objective", "scale"))
        # The watched block: at this epoch, at the one before, and when crossings were last sought.
        self.block, self.previous, self.anchor = (new(*[kernel.watched] * 2) for _ in range(3))
        if self.layout.algorithm == "sgd":
            items = self.layout.n_items
            self.orders = new(math.ceil(ORDERED / items), items, name="orders")

    def write(self) -> None:
        """A call begins by looking at the epoch where the last one ended, which changes nothing."""
        kernel, code, layout, xp = self.kernel, self.code, self.layout, self.xp
        # A step reads the state here and writes the next one there; then the two change places.
        offsets = [kernel.scratch.new(layout.state_size).offset for _ in range(2)]
        self.here, self.there = map(code.variable, offsets)
        copy(kernel.row(self.here), kernel.state)
        clock, epochs = code.variable(kernel.clock[0]), code.variable(0)
        safe, going = code.variable(0.0), code.variable(1, FLAG)
        with code.repeat(lambda: going):
            constants = kernel.constants()
            whole = network(xp, layout, constants, kernel.matrices(self.here))
            loss = whole.loss()
            sound = self._check(clock, whole.penalised(loss))
            xp.assign([self.block], [whole.block(kernel.watched)])
            with self.recorder.due(clock):
                self.recorder.take(self.here, loss, self.block)
            with code.when(~(crossings.drift(xp, xp.of(self.block), xp.of(self.anchor)) < safe)):
                safe.set(self._cross(clock))
            copy(self.previous, self.block)

            unfinished = sound & (clock < constants["end"])
            kernel.ended[0] = unfinished.pick(0.0, 1.0)
            going.set(unfinished & ((kernel.budget[0] > 0.0) | epochs.equals(0)))
            if layout.algorithm == "sgd":
                going.set(going & (epochs < self.orders.rows))
            with code.when(going):
                if layout.algorithm == "sgd":
                    self._shuffled(epochs)
                else:
                    self._step(whole)
                clock.set(clock + 1.0)
                epochs.set(epochs + 1)
                kernel.spend(layout.effort + kernel.watched**2 * layout.widths[-2])
        copy(kernel.state, kernel.row(self.here))
        kernel.clock[0] = clock

    def _step(self, shown: Network, share: float = 1) -> None:
        layout, here, there = self.layout, self.here.now(), self.there.now()
        new, outs = descend(shown, self.kernel.matrices(here), share), self.kernel.matrices(there)
        views = [out.view() for out in outs]
        for weights, slots in enumerate(layout.slots(range(len(new)))):
            places = [weights, *slots]
            self.xp.assign([views[place] for place in places], [new[place] for place in places])
        self.here.set(there)
        self.there.set(here)

    def _check(self, clock: Value, objective: Value) -> Value:
        """Mark a run that has diverged. Returns whether it can go on."""
        with self.code.when(clock.equals(0.0)):
            self.objective[0] = objective
            self.scale[0] = objective + self.kernel.fields["energy"][0]
        with self.code.when(diverged(self.layout, objective, self.objective[0], self.scale[0])):
            self.kernel.diverged[0] = 1.0
        self.objective[0] = objective
        sound: Value = finite(objective)
        return sound

    def _cross(self, clock: Value) -> Value:
        """Record the levels crossed in the last epoch. Returns the safe drift of the others."""
        code, recorder = self.code, self.recorder
        before, after = (self.kernel.scratch.new(self.kernel.watched) for _ in range(2))
        recorder.read(self.block, after)
        copy(self.anchor, self.block)
        safe = code.variable(math.inf)
        for place, mode, level in recorder.waiting():
            gap = after[mode] - level
            with code.when(gap < 0.0):
                safe.set(safe.at_most(crossings.safe_drift(self.xp, gap)))
            with code.when(gap >= 0.0):
                recorder.read(self.previous, before)
                below = before[mode] - level
                recorder.crossing[place] = crossings.between_epochs(self.xp, clock, below, gap)
        return safe

    def _shuffled(self, epoch: Index) -> None:
        """Show every item once, `batch_size` at a step."""
        kernel, code, layout, fields = self.kernel, self.code, self.layout, self.kernel.fields
        heights = {"inputs": layout.n_items} | {n: fields[n].rows for n in PER_ITEM if n in fields}
        whole_steps = layout.n_items - layout.n_items % layout.batch_size
        for start, stop in (0, whole_steps), (whole_steps, layout.n_items):
            if not (size := min(layout.batch_size, stop - start)):
                continue
            shown = {name: kernel.scratch.new(rows, size) for name, rows in heights.items()}
            for first in code.range(start, stop, size):
                for place in code.range(0, size):
                    item = self.orders.load(epoch, first + place).integer()
                    for name, view in shown.items():
                        column = view.part(view.rows, 1, 0, place)
                        if name in fields:
                            copy(column, fields[name].part(view.rows, 1, 0, item))
                        else:  # one-hot inputs
                            each([column], lambda: [0.0])
                            column.store(item, 0, 1.0)
                constants = kernel.constants() | {n: self.xp.of(view) for n, view in shown.items()}
                minibatch = network(self.xp, layout, constants, kernel.matrices(self.here))
                self._step(minibatch, size / layout.n_items)
