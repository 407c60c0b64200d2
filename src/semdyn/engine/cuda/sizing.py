"""Decides how many GPU threads train one run. Planning imports this, so it needs no LLVM."""

from semdyn.engine.dynamics.layout import Layout

WARP = 32
BLOCK_SIZES = WARP, 2 * WARP, 4 * WARP, 8 * WARP
# A thread keeps about a hundred numbers in registers, and its code is unrolled.
THREAD_MULTIPLICATIONS, THREAD_STATE = 1200, 160
# A GPU reserves local memory for as many threads as it can hold, which at this size is 3 GB.
THREAD_BYTES = 12 * 1024
# A run gets a thread for this many multiplications in a step, or this much shared memory. Memory
# counts because few large blocks fit on a multiprocessor, so each must have more threads.
MULTIPLICATIONS_PER_THREAD, BYTES_PER_THREAD = 250, 400
# The shared memory that a block can have on an A100. An H100 holds more, and most others less.
SHARED_BYTES = 163 * 1024


def threads_per_run(layout: Layout) -> int:
    """Return 1 for a tiny network, whole warps for one that fits shared memory, and else 0."""
    size, few = working_bytes(layout), layout.multiplications <= THREAD_MULTIPLICATIONS
    if few and layout.state_size <= THREAD_STATE and size <= THREAD_BYTES:
        return 1
    if size > SHARED_BYTES:
        return 0
    steps = -(-layout.n_items // layout.batch_size) if layout.algorithm == "sgd" else 1
    useful = max(
        layout.multiplications / steps / MULTIPLICATIONS_PER_THREAD, size / BYTES_PER_THREAD
    )
    return max(threads for threads in BLOCK_SIZES if threads <= max(useful, WARP))


def working_bytes(layout: Layout) -> int:
    """Estimate a run's working memory. Only the generated kernel knows it exactly."""
    if layout.algorithm == "flow":
        states = 23  # its stages, the terms of its dense output, and three whole states
    elif not layout.network.steps_in_place:
        states = 2
    else:
        states = 1
    numbers = states * layout.state_size + layout.work.temporaries
    return numbers * (4 if layout.dtype == "float32" else 8)
