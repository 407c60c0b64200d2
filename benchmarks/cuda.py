"""Times a whole GPU job against one CPU core, and against JAX on the same GPU.

    python benchmarks/cuda.py [ROW ...] [--cores N] [--device cpu]

The job's time has all but the loading of torch: starting its helpers, tables and starts, compiling
and checking the kernel, training, measures, and writing the shard. The core does the same on fewer
runs, with its code compiled beforehand. JAX is handed its tables and starts, only trains, and is
not charged for compiling. With `--device cpu` the CPU stands in for the GPU, on a few short runs.
The script exits with 1 if any results differ.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from common import ONE_THREAD, Timer, figure, print_table

os.environ.update(ONE_THREAD)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX and torch share the GPU

import embeddings
import numpy as np
from workloads import MODULES, WORKLOADS, Workload

from semdyn.engine.paths import kernel_refusals
from semdyn.job.device import HeldDevice, hold_device
from semdyn.job.spread import spread
from semdyn.planning.cost import CUDA_START_SECONDS
from semdyn.planning.cutting import cut
from semdyn.planning.options import GPU_CORES, JobOptions, local_options, usable_cores
from semdyn.store.block import Block, merge
from semdyn.store.folder import Store
from semdyn.store.origins import this_code
from semdyn.store.shards import write_shard

# A row of benchmarks/workloads.py, its runs on a GPU, and how many times as long each trains.
ROWS = {
    "gd-4x7": (32768, 1000),
    "gd-8x36": (16384, 300),
    "sgd-8x1000": (16384, 30),
    "tanh-8x1000": (16384, 300),
    "rumelhart-gd": (16384, 30),
    "rumelhart-sgd": (16384, 10),
    "rumelhart-sgd-adam": (16384, 10),
    "flow-8x1000": (16384, 1),
    "gd-64x4096": (256, 30),
    "gd-256x4096": (256, 30),
    **dict.fromkeys(MODULES, (4096, 30)),
    "attention-gd": (4096, 10),
}
# The weighted embedding's words, units, runs and steps: on a GPU, and where the CPU stands in.
EMBEDDING, EMBEDDING_SIZES = "embedding", {True: (10_000, 200, 16, 1000), False: (600, 20, 2, 16)}
# The core trains a multiple of so many runs, which fill its vector lanes, for about so long.
CORE_RUNS, CORE_SECONDS = 16, 5
# JAX gets as many runs as have so many numbers in their tables, weights and orders of items.
PEER_NUMBERS = 5e8
# The largest difference that counts as the same result, relative to values above 1.
EQUAL = {"gd": 1e-8, "sgd": 1e-8, "flow": 1e-6}


class Timing(NamedTuple):
    """A job that has been run."""

    seconds: float  # for each run
    planned: float  # for each run
    paths: set[str]
    results: Block


def job(workload: Workload, options: JobOptions, device: str, cores: int) -> Timing:
    """All the shards of a workload, one after another, on a device as torch names it."""
    manifests = cut([(workload.point, range(workload.runs))], options)
    blocks: list[Block] = []
    paths: set[str] = set()
    seconds = 0.0
    for manifest in manifests:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as scratch:
            began = time.perf_counter()
            with spread(cores, manifest, device, scratch=scratch) as work:
                while not work.finished:
                    work.step()
                write_shard(Store(Path(folder)), manifest, work.blocks, 0, [this_code()], {})
            seconds += time.perf_counter() - began
            blocks, paths = blocks + merge(work.blocks), paths | work.paths
    planned = sum(manifest.seconds - CUDA_START_SECONDS for manifest in manifests)
    return Timing(seconds / workload.runs, planned / workload.runs, paths, merge(blocks)[0])


def difference(results: Block, reference: Block) -> float:
    """The largest in the runs that both have; infinite if only one of the two has a NaN."""
    gaps = []
    for name in ("strength", "loss", "t_half"):
        theirs = reference.values[name]
        ours = results.values[name][: len(theirs)]
        gap = np.nan_to_num(np.abs(ours - theirs) / (1 + np.abs(theirs)), nan=np.inf)
        gaps.append(gap[~(np.isnan(ours) & np.isnan(theirs))].max(initial=0))
    return float(max(gaps))


def with_jax(workload: Workload, device: str) -> tuple[Timer, float]:
    """JAX's timer, and the final loss of the first."""
    import jax
    import peers
    import peers_jax
    import peers_modules
    import peers_patterns

    layout, card = workload.point.layout, jax.devices(device.partition(":")[0])[0]
    orders = workload.point.settings.end * layout.n_items * (layout.algorithm == "sgd")
    numbers = orders + 2 * layout.n_features * (layout.n_items + layout.network.width)
    count = int(min(workload.runs, PEER_NUMBERS / numbers))
    if not layout.is_dense:
        return peers_modules.with_jax(peers_modules.ModuleRuns.of(workload, count), [count], card)
    problems = workload.problems(count)
    if layout.n_inputs is not None:
        return peers_patterns.descend([problems], [count], card)
    given = peers.Given.of(problems)
    again, (first, second) = peers_jax.descend(given, [count], card)
    hidden = first[0] if given.settings.network.linear else np.tanh(first[0])
    return again, float(np.sum((given.table[0] - second[0] @ hidden) ** 2) / 2)


def sized(name: str, *, on_card: bool) -> Workload:
    """A row's workload."""
    workload, (runs, factor) = (WORKLOADS | MODULES)[name], ROWS[name]
    if not on_card:
        return replace(workload, runs=CORE_RUNS)
    longer = {k: factor * v for k, v in workload.train.items() if k in ("t_max", "epochs")}
    return replace(workload, runs=runs, train=workload.train | longer)


def embedding_row(options: JobOptions, device: str, cores: int, failed: list[str]) -> list[str]:
    """The weighted embedding. A core would take hours, so its time is scaled from a few steps."""
    on_card, few = device != "cpu", embeddings.PEER_STEPS
    words, units, runs, steps = EMBEDDING_SIZES[on_card]
    with tempfile.TemporaryDirectory() as folder:
        sweep = partial(embeddings.embedding, Path(folder), words, units, True)
        short, workload = sweep(1, few), sweep(runs, steps)
        same = job(short, options, device, cores)
        reference = job(short, JobOptions(), "cpu", 1)
        longer = job(sweep(1, 3 * few), JobOptions(), "cpu", 1)
        core = (longer.seconds - reference.seconds) / (2 * few) * steps
        card = job(workload, options, device, cores)
    gap, peer = difference(same.results, reference.results), None
    if find_spec("jax"):
        import jax

        place = jax.devices(device.partition(":")[0])[0]
        again, loss = embeddings.with_jax(short.problems(1)[0], few, place)
        peer = min(again() for _ in range(3)) / few * steps
        gap = float(np.max([gap, abs(loss / reference.results.values["final_loss"][0] - 1)]))
    if not gap < EQUAL["gd"]:
        failed.append(EMBEDDING)
    label = f"`gd` weighted embedding {words:,} × {words:,}, {units}, {runs}"
    return [label, f"{steps:,}", *cells(card, core, peer, gap, on_card)]


def cells(card: Timing, core: float, peer: float | None, gap: float, on_card: bool) -> list[str]:
    """A row from its path on. `core` and `peer` are seconds for a run."""
    return [
        ", ".join(sorted(card.paths)),
        *(figure(1e3 * each) if each else "–" for each in (core, card.seconds, peer)),
        *(f"{figure(each / card.seconds)}×" if each else "–" for each in (core, peer)),
        figure(card.seconds / card.planned) if on_card else "–",
        f"{gap:.0e}",
    ]


def rows(
    names: Sequence[str], claim: HeldDevice, cores: int, failed: list[str]
) -> Iterator[list[str]]:
    """One for each name. Those whose results differ are added to `failed`."""
    on_card = claim.device != "cpu"
    options = replace(local_options(device="cuda" if on_card else "cpu"), cores=cores, gpus=1)
    for name in names:
        if name == EMBEDDING:
            yield embedding_row(options if on_card else JobOptions(), claim.device, cores, failed)
            continue
        workload = sized(name, on_card=on_card)
        layout, few = workload.point.layout, replace(workload, runs=CORE_RUNS)
        job(few, JobOptions(), "cpu", 1)  # this compiles
        times = math.ceil(CORE_SECONDS / CORE_RUNS / job(few, JobOptions(), "cpu", 1).seconds)
        core = job(replace(few, runs=min(times * CORE_RUNS, workload.runs)), JobOptions(), "cpu", 1)
        card = job(workload, options if on_card else JobOptions(), claim.device, cores)
        gap, peer = difference(card.results, core.results), None
        if find_spec("jax") and layout.algorithm != "flow":
            again, loss = with_jax(workload, claim.device)
            peer = min(again() for _ in range(3))
            gap = float(np.max([gap, abs(loss - core.results.values["final_loss"][0])]))
        if not gap < EQUAL[layout.algorithm]:
            failed.append(name)
        steps = f"{workload.point.steps:,.0f}"
        yield [workload.label, steps, *cells(card, core.seconds, peer, gap, on_card)]


def main() -> int:
    """Print the table."""
    parser, names = argparse.ArgumentParser(description=__doc__), [*ROWS, EMBEDDING]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(names))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--cores", type=int, default=min(GPU_CORES, usable_cores()))
    chosen = parser.parse_args()
    unknown = set(chosen.rows) - set(names)
    if unknown:
        parser.error(f"there is no row {unknown.pop()}. Use {', '.join(names)}.")
    failed: list[str] = []
    began = time.perf_counter()
    with hold_device(chosen.device, "auto") as claim:
        if claim.fallback:
            parser.error("there is no usable card; `semdyn doctor` says why. Try --device cpu.")
        loading = time.perf_counter() - began
        print(f"{claim.processor} and {chosen.cores} cores; claiming it took {loading:.1f} s.")
        header = ["items × features, hidden, runs", "steps", "path"]
        header += [f"{who}, ms a run" for who in ("one core", "the job", "JAX")]
        header += ["against a core", "against JAX", "taken ÷ planned", "difference"]
        print_table(header, rows(chosen.rows or names, claim, chosen.cores, failed))
    for reason in kernel_refusals():
        print(f"A kernel was refused: {reason}")
    if failed:
        print(f"Results differ in: {', '.join(failed)}.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
