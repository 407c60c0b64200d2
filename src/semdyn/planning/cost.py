"""What a run costs in time, memory and disk."""

from dataclasses import dataclass
from typing import Self

from semdyn.engine.layout import Layout
from semdyn.sweep.point import Point

# Python, torch and netCDF4 in a job: seconds to load, and bytes once loaded.
START_SECONDS = 3.0
START_BYTES = 4e8
RATES_PER_FLOW_STEP = 15


@dataclass(frozen=True)
class Device:
    """Rates at which a device works through the engine's tensor operations."""

    call: float  # seconds that an operation takes, however small
    matrix: float  # seconds for each matrix of a batched product, however small
    element: float  # seconds for each element that an operation writes
    flop: float  # seconds for each multiplication and addition in a product
    batch_bytes: float  # the parameters of a batch that it works on best
    batch_runs: int


# One core, fitted by benchmarks/estimates.py. The GPU's figures are a guess for a datacentre card.
DEVICES = {
    "cpu": Device(6e-6, 1.5e-7, 5e-10, 1.3e-10, 6e5, 1024),
    "cuda": Device(1.2e-5, 2e-9, 2e-11, 1e-12, 1.3e8, 16384),
}


@dataclass(frozen=True)
class Cost:
    """The cost of one run of a point."""

    own_seconds: float  # whatever its batch
    batch_seconds: float  # shared by the runs of its batch
    table_seconds: float  # shared by the runs on its table
    memory: float  # bytes while it trains
    disk: float  # bytes of results
    best_batch: int

    @classmethod
    def of(cls, point: Point, device_name: str) -> Self:
        """Count operations, and price them."""
        layout, spec, device = point.layout, point.spec, DEVICES[device_name]
        calls, products, elements, flops = _evaluation(layout)
        evaluations = spec["steps"] * (RATES_PER_FLOW_STEP if layout.algorithm == "flow" else 1)
        if layout.algorithm == "flow":
            calls, elements = calls + 9, elements + 9 * layout.size
        elif layout.algorithm == "sgd":
            steps = -(-layout.n_items // layout.batch_size)
            calls, products = (calls + 2) * steps, products * steps
            elements += 2 * layout.size * steps
        each = products * device.matrix + elements * device.element + flops * device.flop
        looks = 2 * layout.snapshots + 15 * layout.modes  # the recorder's own evaluations

        entries, rank = layout.n_items * layout.n_features, min(layout.n_items, layout.n_features)
        across = layout.widths[1] if layout.depth > 1 else layout.widths[0]
        drawn = (layout.n_items + layout.n_features) * across
        stored = spec["numbers"]
        chunks = layout.chunk * (8 if layout.algorithm == "flow" else 1)
        working = (chunks + 40) * layout.size + 4 * (0 if layout.gram else elements)
        states = layout.snapshots * layout.size * spec["keeps_states"]
        return cls(
            own_seconds=(evaluations + looks) * each
            + 3e-4
            + drawn * (2e-8 + 3e-10 * (rank + across))
            + 3e-8 * stored
            + (3e-3 + 1e-10 * layout.snapshots * entries * across) * spec["keeps_states"],
            batch_seconds=evaluations * calls * device.call + 0.02,
            table_seconds=2e-4
            + entries * (8e-9 + 1.4e-10 * rank)
            + rank**2 * (1e-7 + 2e-10 * rank),
            memory=8 * (3 * entries + rank**2 + 2 * drawn + working + 2 * states + 3 * stored),
            disk=8 * stored + 40,
            best_batch=max(1, min(device.batch_runs, int(device.batch_bytes / 8 / layout.size))),
        )


def _evaluation(layout: Layout) -> tuple[float, float, float, float]:
    """Operations, matrix products, elements written and flops in one full gradient."""
    if layout.gram:
        first, hidden, last = layout.widths
        return 20, 4, 4 * layout.size, 2 * hidden**2 * (first + last)
    columns = layout.widths[0] if layout.rotate_input else layout.n_items
    matrices = layout.shapes[: layout.depth]
    one_hot = layout.n_inputs is None and layout.algorithm != "sgd"
    multiplied = matrices[1:] if one_hot else matrices
    bends = (layout.activation != "linear") * (layout.depth - 1)
    bends += layout.output_activation != "linear"
    units = sum(layout.widths[1:])
    return (
        4 + 4 * layout.depth + 4 * bends + 3 * layout.depth * layout.bias,
        3 * len(multiplied),
        2 * layout.size + columns * units * (2 + 12 * bool(bends)),
        3 * columns * sum(rows * inner for rows, inner in multiplied),
    )
