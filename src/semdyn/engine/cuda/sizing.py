"""How many threads of a card train one run."""

from semdyn.engine.dynamics.layout import Layout

WARP = 32
BLOCKS = WARP, 2 * WARP, 4 * WARP, 8 * WARP
# A thread keeps about a hundred numbers in registers, and its code is unrolled.
THREAD_MULTIPLICATIONS, THREAD_STATE = 1200, 160
# A card sets a thread's own memory aside for as many threads as it can hold: 3 GB for this much.
THREAD_BYTES = 12 * 1024
# What is worth one more thread: multiplications in a step, or shared memory. Few large blocks fit
# a multiprocessor, and so each must bring more threads.
MULTIPLICATIONS_A_THREAD, BYTES_A_THREAD = 250, 400
# The shared memory that a block can have on an A100. An H100 holds more, and most others less.
SHARED_BYTES = 163 * 1024


def threads_per_run(layout: Layout) -> int:
    """1 for a tiny network, a warp or several for one that fits shared memory, and else 0."""
    size, few = working_bytes(layout), layout.multiplications <= THREAD_MULTIPLICATIONS
    if few and layout.state_size <= THREAD_STATE and size <= THREAD_BYTES:
        return 1
    if size > SHARED_BYTES:
        return 0
    steps = -(-layout.n_items // layout.batch_size) if layout.algorithm == "sgd" else 1
    worth = max(layout.multiplications / steps / MULTIPLICATIONS_A_THREAD, size / BYTES_A_THREAD)
    return max(threads for threads in BLOCKS if threads <= max(worth, WARP))


def working_bytes(layout: Layout) -> int:
    """About how much memory a run works on. Only the written kernel tells exactly."""
    states = 23 if layout.algorithm == "flow" else 2 if layout.gram else 1
    if layout.gram:
        others = 2 * layout.size + 2 * layout.widths[1] ** 2
    else:
        others = 4 * layout.columns * sum(layout.widths[1:])
    return (states * layout.state_size + others) * (4 if layout.dtype == "float32" else 8)
