"""The order of an epoch's items in written code. It is the one that `Batch.orders` gives."""

from collections.abc import Iterator

from semdyn.engine.compiler.context import Context
from semdyn.engine.compiler.memory import Buffer
from semdyn.engine.compiler.value import DOUBLE, INTEGER, Index, Mutable, Value
from semdyn.engine.dynamics.descent import Showings, times_shown

# NumPy's PCG64 is a linear congruence on 128 bits, with this multiplier.
MULTIPLIER, WIDE = 0x2360ED051FC65DA44385DF649FCCF645, "i128"
EMPTY = 2.0  # above every random number


def shuffle(kernel: Context, stream: Buffer, epoch: Value, order: Buffer) -> Index:
    """Sort an epoch's items by the next numbers of a stream of `stream_words`; return their count.

    `order` must have room for one more. Uniform numbers are sorted in linear time: each goes to the
    slot that its size points to, and pushes larger ones on.
    """
    code = kernel.code
    count: Index = kernel.layout.n_items
    if kernel.layout.resampled:
        total = code.variable(0)
        for each in code.range(0, count):
            total.set(total + _times(kernel, each, epoch))
        count = total.now()
    numbers, items = (kernel.scratch.new(3 * kernel.most_shown) for _ in range(2))
    kernel.target.each([numbers], lambda: [EMPTY])
    state, increment = code.variable(_joined(stream, 0)), _joined(stream, 4)
    for new in _showings(kernel, epoch):
        state.set(state * MULTIPLIER + increment)
        number, item = map(code.variable, (_uniform(state), code.real(new)))
        slot = code.variable((number * code.real(2 * count)).integer())
        with code.repeat(lambda: number < EMPTY):  # noqa: B023
            earlier = number < numbers[slot]
            for slots, carried in (numbers, number), (items, item):
                there = slots[slot]
                slots[slot] = earlier.pick(carried, there)
                carried.set(earlier.pick(there, carried))
            slot.set(slot + 1)
    for word in range(4):
        stream[word] = (state >> 32 * word).cast("trunc", "i32").cast("uitofp", DOUBLE)
    place = code.variable(0)
    for index in code.range(0, 3 * count):
        order[place] = items[index]
        place.set(place + (numbers[index] < EMPTY).cast("zext", INTEGER))
    return count


def _showings(kernel: Context, epoch: Value) -> Iterator[Index]:
    """A loop over the items, which has each as often as the epoch shows it."""
    for item in kernel.code.range(0, kernel.layout.n_items):
        times = _times(kernel, item, epoch) if kernel.layout.resampled else 1
        for _ in kernel.code.range(0, times):
            yield item


def _times(kernel: Context, item: Index, epoch: Value) -> Index:
    frequency, credit = (kernel.fields[name][item].integer() for name in Showings._fields)
    return times_shown(frequency, credit, epoch.integer())  # type: ignore[no-any-return]


def _joined(words: Buffer, first: int) -> Value:
    a, b, c, d = (words[first + n].integer().cast("zext", WIDE) << 32 * n for n in range(4))
    return a | b | c | d


def _uniform(state: Mutable) -> Value:
    """The 53 highest bits of PCG64's output, as a number in [0, 1)."""
    high, low = (part.cast("trunc", INTEGER) for part in (state >> 64, state))
    mixed = high ^ low
    return (mixed.intrinsic("fshr", mixed, high >> 58) >> 11).cast("sitofp", DOUBLE) * 2.0**-53
