"""What the speed benchmarks share: one core, a clock and Markdown tables."""

import gc
import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")
Timer = Callable[[], float]
TURNS_SECONDS = 15
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def use_one_core() -> None:
    """Set the process up as a job is, on one core. Call it before any library loads."""
    gc.set_threshold(100_000)
    os.environ.update(ONE_THREAD)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def timed(
    work: Callable[[], Result], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[float, Result]:
    """The least time that `work` takes, and its result. Work of two seconds is not repeated."""
    times: list[float] = []
    while True:
        began = clock()
        result = work()
        times.append(clock() - began)
        if len(times) >= repeats or times[-1] > 2:
            return min(times), result


def timer(
    work: Callable[[], object], runs: int, clock: Callable[[], float] = time.process_time
) -> Timer:
    """What does some runs' work once more, and gives its seconds for each."""
    return lambda: timed(work, 1, clock)[0] / runs


def in_turns(*timers: Timer) -> list[float]:
    """The least of each timer. They take turns, so that a busy spell cannot fall on one alone."""
    turns: list[list[float]] = []
    end = time.perf_counter() + TURNS_SECONDS
    while len(turns) < 3 or time.perf_counter() < end:
        turns.append([each() for each in timers])
    return list(map(min, zip(*turns, strict=True)))


def processor() -> str:
    """The processor's name."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
