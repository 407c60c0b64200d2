"""Times `module: tied` against JAX on one core: `python benchmarks/embeddings.py [ROW ...]`.

semdyn's time is a whole job's: the table, its eigenvectors, starts, training, snapshots, crossings
and measures. JAX is handed the table and a start, and only trains, with the gradient written by
hand or by `jax.grad`. Its steps are slow, so it takes only a few, before the job and after it. It
must then have the loss that semdyn has after as many.
"""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import Timer, figure, print_table, processor, timed, use_one_core

if __name__ == "__main__":
    use_one_core()

import numpy as np
from workloads import Workload

from semdyn.engine.training.problem import Problem

# By row: whether the loss is weighted, the runs, and their steps.
ROWS = {"unweighted": (False, 16, 1000), "weighted": (True, 2, 300)}
WORDS, UNITS, PEER_STEPS = 2000, 50, 10
TOPICS, DOCUMENTS, LENGTH = 20, 100, 2000


def write_text(folder: Path, words: int) -> Path:
    """Write documents whose words follow Zipf's law, each with the favourites of a topic."""
    rng, path = np.random.default_rng(0), folder / f"{words}.txt"
    topics = np.exp(rng.standard_normal((TOPICS, words))) / np.arange(10, words + 10)
    with path.open("w") as file:
        print(*range(words), file=file)
        for document in range(DOCUMENTS):
            shares = topics[document % TOPICS]
            print(*rng.choice(words, LENGTH, p=shares / shares.sum()), file=file)
    return path


def embedding(
    folder: Path, words: int, units: int, weighted: bool, runs: int, steps: int
) -> Workload:
    """A sweep over seeds, with a rate at which the first modes rise."""
    data = {"model": "corpus", "path": str(write_text(folder, words)), "vocabulary": words}
    network = {"module": "tied", "hidden": units, "eps0": 1e-3}
    train = {"algorithm": "gd", "learning_rate": (0.01 if weighted else 0.2) / words}
    return Workload(data | {"weighted": weighted}, network, train | {"epochs": steps}, runs)


def with_jax(
    problem: Problem, steps: int, device: Any = None, by_hand: bool = True
) -> tuple[Timer, float]:
    """JAX's timer for some steps of one run, and the loss after them."""
    import jax
    from peers_jax import fastest

    table, rate = problem.task.table, problem.settings.tick

    def loss(w: Any, values: Any, importance: Any) -> Any:
        squares = (values - w @ w.T) ** 2
        return (squares if importance is None else importance * squares).sum() / 2

    def gradient(w: Any, values: Any, importance: Any) -> Any:
        if not by_hand:
            return jax.grad(loss)(w, values, importance)
        if importance is None:
            return 2 * (w @ (w.T @ w) - values @ w)
        return 2 * (importance * (w @ w.T - values)) @ w

    def train(weights: Any, *fixed: Any) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, w: w - rate * gradient(w, *fixed), weights)

    given = problem.state.weights[0].T, table.values, table.entry_weights
    arguments = [None if part is None else part[None] for part in given]
    again, _, final = fastest({"plain": (train, arguments)}, [1], device)
    return again, float(loss(np.asarray(final[0]), *given[1:]))


def rows(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        weighted, runs, steps = ROWS[name]
        workload = embedding(folder, WORDS, UNITS, weighted, runs, steps)
        short = embedding(folder, WORDS, UNITS, weighted, 1, PEER_STEPS)
        ours = short.run().values["final_loss"][0]  # this also compiles
        (problem,), timers = short.problems(1), []
        for by_hand in True, False:
            again, theirs = with_jax(problem, PEER_STEPS, by_hand=by_hand)
            assert abs(ours / theirs - 1) < 1e-10, (ours, theirs)
            timers.append(again)
        _ = workload.point  # planning is no part of a job
        before = [again() for again in timers]
        job = timed(workload.run)[0] / runs / steps
        peers = np.mean([before, [again() for again in timers]], axis=0) / PEER_STEPS
        ratios = [f"{figure(peer / job)}×" for peer in peers]
        yield [f"{name}, {runs} runs of {steps:,} steps", figure(1e3 * job), *ratios]


def peak_megabytes(folder: Path, runs: int) -> float:
    """The most memory that this process holds during a weighted job, by Linux's own count."""
    workload = embedding(folder, WORDS, UNITS, True, runs, 2)
    _ = workload.point
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of planning
    workload.run()
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3


def memory_rows(folder: Path) -> Iterator[list[str]]:
    for runs in 2, 16:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            yield [str(runs), figure(fresh.submit(peak_megabytes, folder, runs).result())]


if __name__ == "__main__":
    chosen = sys.argv[1:] or [*ROWS, "memory"]
    print(processor())
    with TemporaryDirectory() as scratch:
        if "memory" in chosen and sys.platform == "linux":
            print_table(["weighted runs", "peak memory of the job, MB"], memory_rows(Path(scratch)))
        header = [f"{WORDS:,} words, {UNITS} units", "semdyn, ms a step"]
        header += ["against JAX by hand", "against `jax.grad`"]
        if ROWS.keys() & chosen:
            print_table(header, rows(Path(scratch), [name for name in chosen if name in ROWS]))
