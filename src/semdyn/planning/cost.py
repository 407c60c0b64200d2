"""The cost model: what a run takes in time, memory and disk.

The CPU's constants are fitted by benchmarks/estimates.py. They decide how runs are cut into batches
and shards, and what a job asks of SLURM.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from semdyn.engine.cuda.sizing import threads_per_run
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.paths import path_of
from semdyn.engine.training.phase import architecture_of
from semdyn.sweep.point import Point

# Python and its libraries in a job: seconds to load, and bytes once loaded.
START_SECONDS = 2.0
START_BYTES = 4.5e8
# Snakemake's start, the summary and the figures: seconds for a sweep, and for each of its runs.
ROUND_SECONDS, SUMMARY_SECONDS = 6.0, 1e-5
RATES_PER_FLOW_STEP = 15
# Input patterns are decomposed several times: one of their entries costs as much as this many.
PATTERN_PASSES = 4
# The bytes that the torch path gathers at a time to take snapshots.
RECORDER_BYTES = 6e7
# The compiled path: seconds for each unit of `Layout.effort`, and to compile a layer.
EFFORT_SECONDS = 5e-11
COMPILE_SECONDS = 0.05
# Its runs train one by one, so a batch only has to be large enough to share NumPy's calls.
COMPILED_BATCH_BYTES = 3e7
COMPILED_BATCH_RUNS = 1024
# A job cannot stop while it draws a batch.
BUSY_SECONDS = 1.0
# A later phase: seconds for its batch, and for a run that goes on with its table or with another.
PHASE_SECONDS, CONTINUING_SECONDS, TURNING_SECONDS = 3e-3, 1e-4, 6e-4
# The test loss: its effort for an entry, its share of an epoch where Gram matrices give it, and
# what a step of the flow costs in such evaluations.
TEST_EFFORT, GRAM_TEST_SHARE, TESTS_PER_FLOW_STEP = 15, 0.1, 8
# The cost of an epoch of `sgd` that shows no item, as a share of a full one.
EMPTY_EPOCH = 0.12
# Torch code, which is a module or the user's objective or optimiser. Once in a job: seconds and
# bytes to import torch, and seconds to import its tracer.
TORCH_START_SECONDS, TORCH_BYTES, TRACER_START_SECONDS = 2.0, 2.5e8, 1.3
# Seconds to build a run's module, and for each of its weights.
MODULE_SECONDS, MODULE_WEIGHT_SECONDS = 7e-4, 2e-8
# Seconds to trace and compile as much as one dense layer, for descent. The flow takes three times.
TRACING_SECONDS = 0.1
# A pass through `vmap` or a loop costs this many operations, beyond twice its own.
WRAPPING_CALLS = 60
# A loop gains little from a larger batch, and must be able to stop within these seconds.
LOOP_BATCH_RUNS, LOOP_BUSY_SECONDS = 16, 5.0

# The GPU's figures are assumptions, for one like an A100. `semdyn doctor` measures them.
CUDA_START_SECONDS = 12.0  # torch with CUDA, a context, and the job's helpers
KERNEL_START_SECONDS = 5.0  # compiling a kernel, and checking it against the CPU
# Seconds for each unit of `Layout.effort`: on a full GPU, a fifth of its peak; and in one thread.
KERNEL_EFFORT_SECONDS, THREAD_EFFORT_SECONDS = 1e-12, 2e-9
KERNEL_BATCH_RUNS = 65536
# What a GPU job's own process cannot leave to its helpers: seconds for a run, and for each number
# that passes through. These two are measured.
HANDING_SECONDS, PASSING_SECONDS = 3e-5, 2e-8


@dataclass(frozen=True)
class Device:
    """Rates at which a device works through the engine's tensor operations."""

    call: float  # seconds that an operation takes, however small
    matrix: float  # seconds for each matrix of a batched product, however small
    element: float  # seconds for each element that an operation writes
    flop: float  # seconds for each multiplication and addition in a product
    batch_bytes: float  # the parameters of a batch that it works on best
    batch_runs: int


# One core, fitted by benchmarks/estimates.py; and the assumed GPU.
DEVICES = {
    "cpu": Device(9e-6, 2.7e-7, 8e-10, 6e-11, 6e5, 1024),
    "cuda": Device(1.2e-5, 2e-9, 2e-11, 1e-12, 1.3e8, 16384),
}


class Machine(NamedTuple):
    """The resources that a job works with."""

    device: str
    cores: int = 1  # that share its tables, starts and measures
    speed: float = 1.0  # of its GPU in float64, against the assumed one
    memory: float = math.inf  # bytes


class Cost(NamedTuple):
    """The cost of one run of a point."""

    training_seconds: float  # whatever its batch
    host_seconds: float  # for its start and its measures
    batch_seconds: float  # shared by the runs of its batch
    table_seconds: float  # shared by the runs on its table
    memory: float  # bytes while it trains
    disk: float  # bytes of results
    best_batch: int
    loading_seconds: float = 0  # for torch, once in a job

    @property
    def own_seconds(self) -> float:
        """The time that the run shares with no other."""
        return self.training_seconds + self.host_seconds

    @classmethod
    def of(cls, point: Point, machine: Machine, *, trained: bool = True) -> Self:
        """Estimate a run's cost. If it is not `trained`, it is taken from the store and measured.

        The first half prices the work on the host: the table and its SVD, the start, and the
        measures. The second prices training, on the engine path that the machine would take.
        """
        layout = point.layout
        entries, rank = layout.n_items * layout.n_features, min(layout.n_items, layout.n_features)
        across = layout.network.width
        if layout.is_dense and layout.dense.depth > 1:
            across = layout.dense.widths[1]
        drawn = ((layout.n_inputs or layout.n_items) + layout.n_features) * across
        entries += PATTERN_PASSES * layout.n_items * (layout.n_inputs or 0)
        stored, snapshots = point.numbers, point.keeps_states or point.keep == "snapshots"
        states = layout.snapshots * layout.size if snapshots else 0
        table = 1.5e-4 + entries * (8e-9 + 5e-11 * rank) + rank**2 * (7e-8 + 1.3e-10 * rank)
        starting = 6e-5 + drawn * (1.5e-8 + 1.2e-10 * (rank + across))
        if not (layout.is_dense or point.previous):
            starting += MODULE_SECONDS + MODULE_WEIGHT_SECONDS * layout.size
        if point.previous:
            starting += CONTINUING_SECONDS if point.same_task else TURNING_SECONDS
        measuring = 2.5e-8 * stored + 4e-8 * layout.snapshots * min(rank, across)
        measuring += 1e-3 * (len(point.extra) + (point.data.name == "planted"))
        if point.keeps_states:
            measuring += 1e-10 * layout.snapshots * entries * across
        if point.tested:  # the test values in the run's basis, and their loss at each snapshot
            starting += table
            measuring += 2e-3 + 4e-9 * layout.snapshots * entries
        if point.masked and trained:  # an SVD of the predictions at each snapshot
            thin = layout.is_dense and layout.dense.functions[-1].linear
            side = min(rank, across) if thin else rank
            lines = layout.n_items + layout.n_features
            measuring += layout.snapshots * (8e-5 + 1e-9 * lines * side * min(side, 64))
        if has_exact_twin(point):
            lines = layout.dense.widths[0] + layout.dense.widths[-1] + across
            measuring += 6e-3 + 250 * lines * across**2 * 2e-10  # as many QR decompositions
        if not layout.is_dense:
            measuring += architecture_of(point.settings).twin_seconds(layout)
        held: float = 8 * (3 * entries + rank**2 + 2 * drawn + 2 * states + 3 * stored)
        held += 8 * 8 * layout.snapshots * min(rank, across)  # the closed form of every mode
        held += 8 * 3 * layout.n_rates  # in the batch, in the back end, and on the way there
        if layout.narrowed:
            held += 8 * (6 * layout.size + states)

        layout = layout.stepped
        steps = priced_steps(point) if trained else 0.0
        if layout.algorithm == "flow" and layout.is_dense and layout.dense.depth > 2:
            steps *= 0.7  # that count assumes the largest curvature all the way
        path, host = path_of(layout, machine.device), (starting + measuring) / machine.cores
        speed = machine.speed if layout.dtype == "float64" else 1.0
        if machine.device == "cuda":
            host += HANDING_SECONDS + PASSING_SECONDS * (stored + states + 3 * layout.state_size)
        if path == "kernel":
            effort, memory = _effort(layout, steps), held + 8 * (6 * layout.state_size + states)
            training = effort * KERNEL_EFFORT_SECONDS / speed
            # However few its runs, a batch takes as long as one of them does on its own threads.
            batch = KERNEL_START_SECONDS + effort * THREAD_EFFORT_SECONDS / threads_per_run(layout)
            if _has_torch_code(layout):
                batch += _tracing_seconds(layout)
            # Should the kernel be refused, torch must have memory for the same batch.
            working = _with_torch(layout, steps, DEVICES["cuda"], speed)[2]
            best = max(1, min(KERNEL_BATCH_RUNS, machine.memory / 2 / (8 * working)))
        elif path == "compiled":
            training = _effort(layout, steps) * EFFORT_SECONDS
            if layout.algorithm == "sgd":  # shuffling the items
                training += 4e-8 * layout.n_items * steps
            memory = held + 8 * 6 * layout.state_size
            best = min(COMPILED_BATCH_RUNS, COMPILED_BATCH_BYTES / memory)
            best = max(1, min(best, BUSY_SECONDS / (table + starting + measuring)))
            # A job compiles a layout once, so of many short batches each pays only a part.
            compiling = COMPILE_SECONDS * (layout.work.layers + 2 * (layout.algorithm == "flow"))
            batch = 1e-3 + min(compiling, 0.5 * best * (training + starting + measuring))
            if _has_torch_code(layout) and trained:
                batch = _tracing_seconds(layout)
            # Scratch memory, and the SVD's, is needed once for a batch.
            memory += 8 * (40 * layout.size + 3 * entries + 4 * rank**2) / best
        else:
            device = DEVICES[machine.device]
            if layout.network.path[0] == "loop":  # its modules stay on the CPU
                device, speed = DEVICES["cpu"], 1.0
            training, batch, working = _with_torch(layout, steps, device, speed)
            memory = held + 8 * working
            best = max(1, min(device.batch_runs, device.batch_bytes / 8 / layout.size))
            if path == "loop":
                epoch = _loop_seconds(layout)
                training += epoch * steps
                best = max(1, min(best, LOOP_BATCH_RUNS, LOOP_BUSY_SECONDS / epoch / layout.chunk))
            memory += RECORDER_BYTES / best
        disk = 8 * (stored + point.kept_numbers) + 40
        loading = _loading_seconds(layout, path, machine.device)
        return cls(training, host, batch, table / machine.cores, memory, disk, int(best), loading)


def priced_steps(point: Point) -> float:
    """Return a run's work in plain steps: more with a test loss, less if `sgd` skips items."""
    layout, share = point.layout.stepped, min(point.shown + EMPTY_EPOCH, 1)
    if point.tested and _gram(layout):
        share += GRAM_TEST_SHARE
    elif point.tested:
        looks = TESTS_PER_FLOW_STEP / RATES_PER_FLOW_STEP if layout.algorithm == "flow" else 1
        effort = TEST_EFFORT * math.prod(layout.network.output_shape)
        share += looks * effort / layout.effort / max(point.shown, 1)
    return point.steps * share


def has_exact_twin(point: Point) -> bool:
    """Whether a point's twin is likely to need `measures.exact`, which outweighs a small run."""
    layout, init = point.layout, point.network.get("init", "gaussian")
    if not layout.is_dense:
        return False
    if layout.dense.depth == 2:
        solved = init != "gaussian" and (init != "decoupled" or point.previous)
    else:
        solved = layout.dense.depth == 1 and (point.weighted or point.start or point.previous)
    plain = layout.state_size == layout.size and not layout.dense.bias
    return bool(solved and plain and all(function.linear for function in layout.dense.functions))


def _has_torch_code(layout: Layout) -> bool:
    return not layout.is_dense or bool(layout.own_functions)


def _loading_seconds(layout: Layout, path: str, device: str) -> float:
    """Return the time to import what torch code needs. A GPU job's start has torch itself."""
    if not _has_torch_code(layout):
        return 0.0
    tracer = TRACER_START_SECONDS if path in ("compiled", "kernel") else 0.0
    return tracer + (TORCH_START_SECONDS if device == "cpu" else 0.0)


def _tracing_seconds(layout: Layout) -> float:
    return TRACING_SECONDS * layout.work.layers * (3 if layout.algorithm == "flow" else 1)


def _loop_seconds(layout: Layout) -> float:
    """Return the time for the calls that an epoch, or a step of the flow, makes for one run."""
    calls = sum(own.facts.work.calls / 2 for own in layout.own_functions.values())
    if layout.network.path[0] == "loop":  # which makes one forward pass in each mode
        calls += 1.5 * (2 * layout.network.work(layout.algorithm).calls + WRAPPING_CALLS)
    passes = {"flow": RATES_PER_FLOW_STEP, "gd": 1, "sgd": -(-layout.n_items // layout.batch_size)}
    return passes[layout.algorithm] * calls * DEVICES["cpu"].call


def _effort(layout: Layout, steps: float) -> float:
    """Return the `Layout.effort` of training a run and recording it."""
    if layout.algorithm != "flow":
        return steps * layout.effort
    looks = layout.snapshots + 10 * layout.modes  # each costs about half a gradient
    return (steps * RATES_PER_FLOW_STEP + looks / 2) * layout.effort


def _with_torch(
    layout: Layout, steps: float, device: Device, speed: float
) -> tuple[float, float, float]:
    """Return the torch path's seconds per run and per batch, and the numbers held per run."""
    calls, products, elements = layout.work.calls, layout.work.products, layout.work.elements
    chunks = layout.chunk * (8 if layout.algorithm == "flow" else 1)
    working = (chunks + 40) * layout.state_size + 4 * (0 if _gram(layout) else elements)
    if _has_torch_code(layout):
        calls, elements = 2 * calls + WRAPPING_CALLS, 2 * elements
    slots = layout.state_size // layout.size - 1  # momentum has one, and Adam two
    if slots:
        calls += 8 * slots**2 * len(layout.shapes) / 2
        elements += 3 * slots**2 * layout.size
    evaluations, flops = steps, layout.multiplications / speed
    looks = 2 * layout.snapshots + 15 * layout.modes  # the recorder's own evaluations
    look = products * device.matrix + elements * device.element + flops / 3 * device.flop
    if layout.algorithm == "flow":
        look += 8 * layout.size * device.element  # the dense output
        evaluations *= RATES_PER_FLOW_STEP
        calls, elements = calls + 9, elements + 9 * layout.size
    elif layout.algorithm == "sgd":
        shown = -(-layout.n_items // layout.batch_size)
        calls, products = (calls + 2) * shown + 8, products * (shown + 1)
        elements += 2 * layout.size * shown
    each = products * device.matrix + elements * device.element + flops * device.flop
    return evaluations * each + looks * look, evaluations * calls * device.call + 0.02, working


def _gram(layout: Layout) -> bool:
    return layout.is_dense and layout.dense.gram
