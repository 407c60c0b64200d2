"""How many threads of a card train one run."""

from semdyn.dynamics.layout import Layout

WARP, MAX_THREADS = 32, 256
# A thread keeps about a hundred numbers in registers, and its code is unrolled.
THREAD_MULTIPLICATIONS, THREAD_STATE = 1200, 160
# Multiplications in a step that are worth one more thread.
SHARE = 250
# The shared memory that a block can have on every card since the A100. Older ones hold less.
SHARED_BYTES = 99 * 1024


def threads_per_run(layout: Layout) -> int:
    """1 for a tiny network, a warp or several for one that fits shared memory, and else 0."""
    if layout.multiplications <= THREAD_MULTIPLICATIONS and layout.state_size <= THREAD_STATE:
        return 1
    if _numbers(layout) * (4 if layout.dtype == "float32" else 8) > SHARED_BYTES:
        return 0
    steps = -(-layout.n_items // layout.batch_size) if layout.algorithm == "sgd" else 1
    threads = WARP
    while threads < MAX_THREADS and 2 * threads * SHARE <= layout.multiplications / steps:
        threads *= 2
    return threads


def _numbers(layout: Layout) -> int:
    """About how many numbers a run works on. Only the written kernel tells exactly."""
    copies = 26 if layout.algorithm == "flow" else 2 if layout.gram else 1
    if layout.gram:
        return (copies + 2) * layout.state_size + 2 * layout.widths[1] ** 2
    return copies * layout.state_size + 4 * layout.columns * sum(layout.widths[1:])
