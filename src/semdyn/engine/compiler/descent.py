"""Emits the training loop of gradient descent, on the whole table or on shuffled minibatches."""

import math
from collections.abc import Iterator

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.ir import DOUBLE, INTEGER, Index, Mutable, Value, vector
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.recorder import Recorder
from semdyn.engine.dynamics import searches
from semdyn.engine.dynamics.descent import (
    descend,
    diverged,
    epochs_shown,
    finite,
    minibatch_importance,
    times_shown,
)
from semdyn.engine.dynamics.evaluation import PER_ITEM, Constants, Evaluation
from semdyn.engine.dynamics.ops import Matrix

# NumPy's PCG64 is a linear congruential generator on 128 bits, with this multiplier.
PCG64_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
EMPTY = 2.0  # marks a free slot while sorting: it is above every random number


class CompiledDescent:
    """Emits the routine that trains runs epoch by epoch, from wherever their clocks stand.

    Each iteration evaluates the network on the whole table, checks for divergence, records what is
    due, and then takes the epoch's steps. A run that ends is saved at once, and its lane idles
    until the others have ended too.
    """

    def __init__(self, context: Context) -> None:
        self.context, self.recorder, self.code = context, Recorder(context), context.code
        self.layout, self.xp, self.target = context.layout, context.xp, context.target
        self.objective = context.run.new(name="objective")
        self.scale = context.run.new(name="scale")
        # The watched block of UᵀWV: at this epoch, at the one before, and at the last search for
        # crossings. Only their `_needed` parts are kept up to date.
        self.block, self.previous, self.anchor = (
            context.scratch.new(context.watched, context.watched) for _ in range(3)
        )
        self.strengths = context.scratch.new(context.watched)

    def write(self, steps: Value) -> Value:
        """Emit the routine's body. It trains for at most `steps` epochs, and returns their count.

        A call begins by observing again the epoch at which the last call ended, which changes
        nothing.
        """
        with self.target.all_lanes():
            return self._train(steps).cast("sitofp", DOUBLE)

    def _train(self, steps: Value) -> Value:
        context, code, layout = self.context, self.code, self.layout
        xp, target = self.xp, self.target
        # A step of the Gram form reads the state at `source` and writes the next at `destination`.
        # Then the two offsets are swapped. Other steps work in place.
        self.source: Index = context.new_row(layout.state_size).offset
        self.destination, self.swapped = self.source, []
        if not layout.network.steps_in_place:
            second = context.new_row(layout.state_size).offset
            self.swapped = [code.variable(self.source), code.variable(second)]
            self.source, self.destination = self.swapped
        target.copy(context.row(self.source), context.state)
        # These persist in the run's memory between calls, and are variables during one.
        kept = context.clock, context.diverged, self.objective, self.scale
        variables = [code.variable(field[0]) for field in kept]
        clock, has_diverged, last_objective, scale = variables
        live, epochs = code.variable(context.ended[0].equals(0.0)), code.variable(0)
        safe = code.variable(0.0)  # the drift of the block below which no level can be crossed
        upcoming = code.variable(0.0)  # the clock at the next snapshot
        self.readers = {
            name: target.column_reader(context.fields[name], live)
            for name in PER_ITEM
            if name in context.fields and layout.algorithm == "sgd"
        }
        with code.repeat(lambda: target.any(live)):
            constants = context.constants()
            full_batch = layout.evaluate(xp, constants, context.matrices(self.source))
            loss = self._loss(full_batch, live, clock >= upcoming, scale)
            objective, first = full_batch.penalised(loss), clock.equals(0.0)
            scale.set(first.select(objective + constants["energy"], scale))
            rising = diverged(layout, objective, first.select(objective, last_objective), scale)
            has_diverged.set(rising.select(1.0, has_diverged))
            last_objective.set(objective)
            if "least" in context.fields:
                self.recorder.note_test(full_batch.test_loss(), clock, live)

            # Once every level is crossed, only a snapshot needs the modes.
            with code.when(target.any(live & ((safe < math.inf) | (clock >= upcoming)))):
                block = full_batch.block(context.watched)
                now = block.stored
                if now is None:
                    now = block.materialize(self.block)
                self._observe(now, live, clock, loss, safe, upcoming)

            unfinished = finite(objective) & (clock < constants["end"])
            going, ended = live & unfinished & (epochs < steps), unfinished.select(0.0, 1.0)
            with target.each_run(live & ~going):  # save the run; its lane idles from now on
                target.copy(context.state, context.row(self.source))
                for field, value in zip([*kept, context.ended], [*variables, ended], strict=True):
                    field[0] = target.own(value)
            live.set(going)
            with code.when(target.any(going)):
                changes = self._changes(going, clock)
                if layout.algorithm == "sgd":
                    self._sgd_epoch(going, clock, changes)
                else:
                    self._step(full_batch.given(changes))
                clock.set(clock + 1.0)
                epochs.set(epochs + 1)
        return epochs

    def _loss(self, full_batch: Evaluation, live: Value, due: Value, scale: Value) -> Value:
        """Return the loss, or a cheap upper bound on it where that is enough.

        Between snapshots, a loss that is allowed to rise is needed only to rule out divergence. The
        bound is never recorded.
        """
        ceiling = None if self.layout.monotone else full_batch.ceiling()
        if ceiling is None:
            return full_batch.loss()  # type: ignore[no-any-return]
        loss, most = self.code.variable(ceiling), full_batch.penalised(ceiling)
        with self.code.when(
            self.target.any(live & (due | diverged(self.layout, most, most, scale)))
        ):
            loss.set(full_batch.loss())
        return loss.now()

    def _changes(self, going: Value, clock: Value) -> dict[str, Matrix]:
        """Return the constants that a schedule and blocks set in this epoch."""
        context, layout, target = self.context, self.layout, self.target
        fields, changes = context.fields, {}
        if layout.n_rates:
            changes["learning_rate"] = rate = self.code.variable(fields["learning_rate"][0])
            with target.each_run(going):
                place = target.own(clock).at_most(layout.n_rates - 1.0).integer()
                target.set_own(rate, fields["rates"][place])
        if layout.n_blocks and layout.algorithm == "sgd":  # whose orders have only its items
            changes["mean_shown"] = shown = self.code.variable(1.0)
            with target.each_run(going):
                _, block, _ = _place_in_blocks(context, target.own(clock))
                target.set_own(shown, fields["mean_shown"][block])
        elif layout.n_blocks:
            members = context.new_row(layout.n_items)
            with target.each_run(going):
                _, block, _ = _place_in_blocks(context, target.own(clock))
                turns = (fields["turns"].part(1, layout.n_items, block + n) for n in (0, 1))
                target.elementwise([members], lambda before, after: [after - before], *turns)
            changes["importance"] = self.xp.wrap(fields["importance"]) * self.xp.wrap(members)
        return changes

    def _step(self, current: Evaluation, share: Matrix = 1, moving: Value | None = None) -> None:
        """Emit one step, for all runs in the lanes or only for those that are `moving`."""
        layout, context, old = self.layout, self.context, self.context.matrices(self.source)
        new, outs = descend(layout, current, old, share), context.matrices(self.destination)
        if moving is not None:
            new = [self.xp.where(moving, *pair) for pair in zip(new, old, strict=True)]
        slots = layout.slots(range(len(new)))
        # The last layer goes first: with one-hot inputs, its gradient may read the first one.
        for weights in reversed(range(len(slots))):
            places = [weights, *slots[weights]]
            self.xp.assign(
                [outs[place].materialize() for place in places], [new[n] for n in places]
            )
        others = [offset.now() for offset in reversed(self.swapped)]
        for offset, other in zip(self.swapped, others, strict=True):
            offset.set(other)

    def _needed(self, block: Buffer) -> Buffer:
        """Return the part of a block of UᵀWV that the strengths depend on."""
        return block if "ties" in self.context.fields else block.diagonal

    def _observe(
        self, now: Buffer, live: Value, clock: Value, loss: Value, safe: Mutable, upcoming: Mutable
    ) -> None:
        """Take any due snapshots, and search for crossings if the block has drifted far."""
        code, target, recorder, xp = self.code, self.target, self.recorder, self.xp
        now, previous, anchor = map(self._needed, (now, self.previous, self.anchor))
        drift = searches.block_drift(
            xp, xp.wrap(anchor), xp.wrap(now)
        )  # in the precision of the first
        due, near = live & (clock >= upcoming), live & ~(drift < safe)
        with code.when(target.any(due | near)):
            target.copy(self._needed(self.block), now)
            recorder.read(self.block, self.strengths)
        with target.each_run(due):
            with recorder.due(target.own(clock)):
                recorder.take(self.source, target.own(loss), self.strengths)
            target.set_own(upcoming, recorder.upcoming())
        with code.when(target.any(near)):  # the other lanes search too, and find nothing
            target.copy(anchor, now)
            safe.set(self._record_crossings(clock, live))
        target.copy(previous, now)

    def _record_crossings(self, clock: Value, live: Value) -> Value:
        """Record the levels crossed in the last epoch, and return the safe drift for the rest."""
        code, recorder, xp = self.code, self.recorder, self.xp
        before, safe = self.context.scratch.new(self.context.watched), code.variable(math.inf)
        for place, mode, level in recorder.waiting():
            gap = self.strengths[mode] - level
            safe.set(safe.at_most((gap < 0.0).select(searches.safe_drift(xp, gap), math.inf)))
            crossed = live & (gap >= 0.0)
            with code.when(self.target.any(crossed)):
                recorder.read(self.previous, before)
                time = searches.interpolate_crossing(xp, clock, before[mode] - level, gap)
                recorder.crossing[place] = crossed.select(time, recorder.crossing[place])
        return safe

    def _sgd_epoch(self, going: Value, clock: Value, changes: Constants) -> None:
        """Shuffle the epoch's items, and take a step on each `batch_size` of them."""
        context, code, layout = self.context, self.code, self.layout
        size = min(layout.batch_size, context.most_shown)
        order, count = context.scratch.new(context.most_shown + size), context.scratch.new()
        stream = context.run.new(8, name="stream")
        with self.target.each_run(going), self.target.single_thread():
            count[0] = code.real(_shuffle(context, stream, self.target.own(clock), order))
        if layout.resampled:
            self._uneven_steps(going, order, count[0], size, changes)
            return
        in_full_steps = layout.n_items - layout.n_items % size
        # First the full minibatches, and then a shorter one for the items that are left.
        for start, stop in (0, in_full_steps), (in_full_steps, layout.n_items):
            width = min(size, stop - start)
            for first in code.range(start, stop, max(width, 1)):
                constants = {**self._minibatch(going, order, first, width), **changes}
                minibatch = layout.evaluate(self.xp, constants, context.matrices(self.source))
                self._step(minibatch, width / layout.n_items)

    def _uneven_steps(
        self, going: Value, order: Buffer, count: Value, size: int, changes: Constants
    ) -> None:
        """Emit the steps of an epoch whose `count` of items is known only when the code runs.

        Every minibatch has `size` columns, and those past the count have no weight. A run whose
        epoch is over stands still until the other lanes have finished theirs.
        """
        context, code, xp = self.context, self.code, self.xp
        first, filled = code.variable(0), context.new_row(size)
        with code.repeat(lambda: self.target.any(going & (count > code.real(first)))):
            left = count - code.real(first)
            for place in code.range(0, size):
                filled[place] = (left > code.real(place)).select(1.0, 0.0)
            constants = {**self._minibatch(going, order, first.now(), size), **changes}
            constants["importance"] = minibatch_importance(xp, constants, xp.wrap(filled))
            minibatch = self.layout.evaluate(xp, constants, context.matrices(self.source))
            share = left.at_most(float(size)) / constants["mean_shown"]
            self._step(
                minibatch, code.converted(share, vector(context.precision, share.width)), left > 0
            )
            first.set(first + size)

    def _minibatch(self, going: Value, order: Buffer, first: Index, size: int) -> dict[str, Matrix]:
        """Return the constants with only the columns of the items `order[first : first + size]`."""
        context, fields = self.context, self.context.fields
        heights = {"inputs": self.layout.n_items} | {n: fields[n].rows for n in self.readers}
        minibatch = {
            n: context.new_row(rows * size).reshaped(rows, size) for n, rows in heights.items()
        }
        if "inputs" not in fields:
            self.target.elementwise([minibatch["inputs"]], lambda: [0.0])
        for place in self.code.range(0, size):
            item = order[first + place].integer()
            for name, buffer in minibatch.items():
                if name in self.readers:
                    self.readers[name](buffer.part(buffer.rows, 1, 0, place), item)
                else:  # one-hot inputs, where each run sets an entry of its own
                    with self.target.each_run(going):
                        buffer.store(self.target.own(item), place, 1.0)
        return context.constants() | {
            name: self.xp.wrap(buffer) for name, buffer in minibatch.items()
        }


def _shuffle(context: Context, stream: Buffer, epoch: Value, order: Buffer) -> Index:
    """Emit the shuffle of an epoch's items into `order`, and return their count.

    The order is that of `Batch.orders`: each showing draws a uniform number from `stream`, which
    holds the run's `stream_words`, and the showings are sorted by these. The sort takes linear
    time. A number goes to the slot that its size points to, in a table with gaps, and pushes larger
    ones along. `order` needs one spare entry at its end.
    """
    code = context.code
    count: Index = context.layout.n_items
    if context.layout.resampled:
        total = code.variable(0)
        for index in code.range(0, count):
            total.set(total + _times_shown(context, index, epoch))
        count = total.now()
    numbers, items = (context.scratch.new(3 * context.most_shown) for _ in range(2))
    context.target.elementwise([numbers], lambda: [EMPTY])
    state, increment = code.variable(_load_128_bits(stream, 0)), _load_128_bits(stream, 4)
    for new in _showings(context, epoch):
        state.set(state * PCG64_MULTIPLIER + increment)
        number, item = map(code.variable, (_uniform(state), code.real(new)))
        slot = code.variable((number * code.real(2 * count)).integer())
        with code.repeat(lambda: number < EMPTY):  # noqa: B023
            earlier = number < numbers[slot]
            for slots, carried in (numbers, number), (items, item):
                there = slots[slot]
                slots[slot] = earlier.select(carried, there)
                carried.set(earlier.select(there, carried))
            slot.set(slot + 1)
    for word in range(4):  # save the generator's state
        stream[word] = (state >> 32 * word).cast("trunc", "i32").cast("uitofp", DOUBLE)
    place = code.variable(0)
    # Close the gaps. An empty slot is copied too, and then overwritten by the next.
    for index in code.range(0, 3 * count):
        order[place] = items[index]
        place.set(place + (numbers[index] < EMPTY).cast("zext", INTEGER))
    return count


def _showings(context: Context, epoch: Value) -> Iterator[Index]:
    """Emit a loop that yields each item as often as the epoch shows it."""
    for item in context.code.range(0, context.layout.n_items):
        times = _times_shown(context, item, epoch) if context.layout.resampled else 1
        for _ in context.code.range(0, times):
            yield item


def _times_shown(context: Context, item: Index, epoch: Value) -> Index:
    fields, n_blocks, earlier = context.fields, context.layout.n_blocks, epoch.integer()
    frequency, credit = (fields[name][item].integer() for name in ("frequency", "credit"))
    if n_blocks:
        cycles, block, within = _place_in_blocks(context, epoch)
        turns = [fields["turns"].load(row, item).integer() for row in (block, block + 1, n_blocks)]
        earlier = epochs_shown(cycles, within, fields["block_epochs"][0].integer(), turns)
        frequency = frequency * (turns[1] - turns[0])
    return times_shown(frequency, credit, earlier)  # type: ignore[no-any-return]


def _place_in_blocks(context: Context, epoch: Value) -> tuple[Value, Value, Value]:
    """Return the cycles through all blocks before an epoch, its block, and its place in that."""
    length = context.fields["block_epochs"][0]
    turn = (epoch / length).integer()
    cycles, block = divmod(turn, context.layout.n_blocks)
    return cycles, block, epoch.integer() - turn * length.integer()


def _load_128_bits(words: Buffer, first: int) -> Value:
    a, b, c, d = (words[first + n].integer().cast("zext", "i128") << 32 * n for n in range(4))
    return a | b | c | d


def _uniform(state: Mutable) -> Value:
    """Return PCG64's output for a state: its highest 53 bits, as a number in [0, 1)."""
    high, low = (part.cast("trunc", INTEGER) for part in (state >> 64, state))
    mixed = high ^ low
    return (mixed.intrinsic("fshr", mixed, high >> 58) >> 11).cast("sitofp", DOUBLE) * 2.0**-53
