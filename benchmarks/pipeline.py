"""Times `semdyn run --cores 2` from process start to figures: `python benchmarks/pipeline.py`.

Times are by the wall clock, so the machine must be quiet.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from common import ONE_THREAD, figure, print_table, timed

os.environ.update(ONE_THREAD)

import numpy as np
import peers
import psutil
from workloads import WORKLOADS, Workload

from semdyn.store.folder import Store
from semdyn.store.shards import scan

CORES, RUNS, LONG_RUNS = 2, 4096, 3200
SEMDYN = [sys.executable, "-m", "semdyn"]
FOUR_RUNS = {"data": {"model": "four_items"}, "network": {"eps0": [1e-4, 1e-8]}, "seeds": 2}
# What a dense sweep and its figures cannot do without.
LIBRARIES = (
    "llvmlite.binding, pydantic, netCDF4, xarray, dask.array, snakemake.cli, matplotlib.figure"
)
PARTS = ("four", "small", "tenfold", "long", "help")


@dataclass(frozen=True)
class Taken:
    """What a `semdyn run` took."""

    seconds: float
    working: float  # seconds that its jobs spent on tables, training and measures
    memory: float  # the largest peak of a training job, in bytes


def run(workload: Workload, runs: int, folder: Path) -> Taken:
    """Run a sweep, or run it again."""
    file, log = folder / f"{workload.point.id}-{runs}.yaml", folder / "log"
    file.write_text(json.dumps(workload.document(runs)))
    command = [*SEMDYN, "run", file.name, "--cores", str(CORES), "--device", "cpu"]
    began, memory = time.perf_counter(), 0
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        while process.poll() is None:
            memory = max([memory, *_peaks(process.pid)])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
    seconds = time.perf_counter() - began
    if process.returncode:
        raise RuntimeError(f"semdyn run failed:\n{log.read_text()}")
    shards, _ = scan(Store(folder / "results" / file.stem))
    return Taken(seconds, sum(shard.seconds for shard in shards), memory)


def _peaks(pid: int) -> Iterator[int]:
    """The most memory that each training job below a process has held so far."""
    with suppress(psutil.Error, OSError, IndexError):  # they come and go
        for child in psutil.Process(pid).children(recursive=True):
            if any(word.endswith("train_shard.py") for word in child.cmdline()):
                status = Path(f"/proc/{child.pid}/status").read_text()
                yield 1024 * int(status.split("VmHWM:")[1].split()[0])


def _clocks(command: Sequence[str], folder: Path) -> tuple[float, float]:
    """The seconds that a command takes by the wall clock, and the CPU time of all its processes."""
    before = os.times()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    spent = np.subtract(os.times(), before)
    return spent[4], spent[2] + spent[3]


def four_runs(folder: Path) -> Iterator[tuple[str, str]]:
    """The wait for the smallest sweep, against that for importing its libraries: the best of 3."""
    (folder / "four.yaml").write_text(json.dumps(FOUR_RUNS))
    command = [*SEMDYN, "run", "four.yaml", "--cores", str(CORES), "--device", "cpu", "--results"]
    imports, runs = [], []
    for repeat in range(3):
        imports.append(_clocks([sys.executable, "-c", f"import {LIBRARIES}"], folder))
        runs.append(_clocks([*command, f"four-{repeat}"], folder))
    best = zip(("wall clock", "CPU time"), np.min(runs, 0), np.min(imports, 0), strict=True)
    for clock, taken, imported in best:
        ratio = f"{figure(taken / imported)}× the import of its libraries"
        yield f"four runs, {clock}", f"{figure(taken)} s, {ratio}"


def rows(parts: Sequence[str], folder: Path) -> Iterator[tuple[str, str]]:
    """What is measured, and its figure."""
    if "four" in parts:
        yield from four_runs(folder)
    workload = WORKLOADS["gd-8x1000"]
    if {"small", "tenfold"} & set(parts):
        given = peers.Given.of(workload.problems(1))
        loop = timed(lambda: peers.autograd(given, 0), 5)[0] * RUNS / CORES
        small = run(workload, RUNS, folder)
        yield f"{RUNS:,} runs of `gd` 8 × 1000", f"{figure(small.seconds)} s"
        yield f"the autograd loop on {CORES} cores, from one run's time", f"{figure(loop)} s"
        yield "against that loop", f"{figure(loop / small.seconds)}×"
        again = run(workload, RUNS, folder)
        yield "the same again, with nothing to do", f"{figure(again.seconds)} s"
        if "tenfold" in parts:
            large = run(workload, 10 * RUNS, folder)
            ratio = f"{figure(large.seconds)} s, {figure(large.seconds / small.seconds)}× the time"
            yield "ten times the runs", ratio
            peaks = " and ".join(figure(taken.memory / 1e6) for taken in (small, large))
            yield "peak memory of a job, in both", f"{peaks} MB"
    if "long" in parts:
        long = run(WORKLOADS["gd-64x4096"], LONG_RUNS, folder)
        yield f"{LONG_RUNS:,} runs of `gd` 64 × 4096", f"{figure(long.seconds)} s"
        share = long.working / CORES / long.seconds
        yield "its share in tables, training and measures", f"{share:.0%}"
    if "help" in parts:
        command = [*SEMDYN, "--help"]
        seconds, _ = timed(lambda: subprocess.check_output(command), 5, time.perf_counter)
        yield "`semdyn --help`", f"{figure(seconds)} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts
    unknown = set(chosen) - set(PARTS)
    if unknown:
        parser.error(f"there is no part {unknown.pop()}. Use {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as temporary:
        header = f"`semdyn run --cores {CORES}`", "measured"
        print_table(header, rows(chosen or PARTS, Path(temporary)))
