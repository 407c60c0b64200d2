"""The order of an epoch's items in written code. It is the one that `Batch.orders` gives."""

from semdyn.backends.compiled.kernel import Kernel
from semdyn.backends.compiled.memory import View
from semdyn.backends.compiled.value import DOUBLE, INTEGER, Value, Variable

# NumPy's PCG64 is a linear congruence on 128 bits, with this multiplier.
MULTIPLIER, WIDE = 0x2360ED051FC65DA44385DF649FCCF645, "i128"
EMPTY = 2.0  # above every random number


def shuffle(kernel: Kernel, stream: View, order: View) -> None:
    """Sort the items by the next numbers of a stream of `stream_words`, into a row one longer.

    Uniform numbers are sorted in linear time: each goes to the slot that its size points to, and
    pushes larger ones on.
    """
    code, count = kernel.code, kernel.layout.n_items
    numbers, items = (kernel.scratch.new(3 * count) for _ in range(2))
    kernel.target.each([numbers], lambda: [EMPTY])
    state, increment = code.variable(_joined(stream, 0)), _joined(stream, 4)
    for new in code.range(0, count):
        state.set(state * MULTIPLIER + increment)
        number, item = map(code.variable, (_uniform(state), code.index(new).cast("sitofp", DOUBLE)))
        slot = code.variable((number * (2.0 * count)).integer())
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


def _joined(words: View, first: int) -> Value:
    a, b, c, d = (words[first + n].integer().cast("zext", WIDE) << 32 * n for n in range(4))
    return a | b | c | d


def _uniform(state: Variable) -> Value:
    """The 53 highest bits of PCG64's output, as a number in [0, 1)."""
    high, low = (part.cast("trunc", INTEGER) for part in (state >> 64, state))
    mixed = high ^ low
    return (mixed.intrinsic("fshr", mixed, high >> 58) >> 11).cast("sitofp", DOUBLE) * 2.0**-53
