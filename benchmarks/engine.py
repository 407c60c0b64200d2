"""Times semdyn against its peers on one core: `python benchmarks/engine.py [ROW ...]`.

semdyn's time is a job's: tables, starts, SVD, training, snapshots, crossings and measures. The
peers are handed tables and starts. Their cost is linear in the runs, so they are timed on a few.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from common import figure, in_turns, print_table, processor, timed, timer, use_one_core

use_one_core()

import numpy as np  # noqa: E402
import peers  # noqa: E402
import scipy.linalg  # noqa: E402
from workloads import WORKLOADS, Workload  # noqa: E402

from semdyn.arrays import Array  # noqa: E402
from semdyn.engine.compiler.trainer import CompiledTrainer  # noqa: E402
from semdyn.engine.training.batching import batch_of  # noqa: E402
from semdyn.engine.training.problem import Problem  # noqa: E402
from semdyn.engine.training.train import train  # noqa: E402
from semdyn.store.block import Block  # noqa: E402

# The largest difference in any weight that counts as the same result.
EQUAL = 1e-9


@cache
def product_rate() -> float:
    """Multiplications a second in a large matrix product."""
    matrix = np.random.default_rng(0).random((1024, 1024))
    other = matrix.copy()
    return 1024**3 / timed(lambda: matrix @ other, 10)[0]


def ours(workload: Workload) -> tuple[float, Block]:
    """Seconds a run, and the results. A first job does the compiling."""
    workload.run()
    seconds, block = timed(workload.run, 5)
    return seconds / workload.runs, block


def share(workload: Workload, seconds: float) -> str:
    """The products in the gradients and in the table's Gram matrix, against `product_rate`."""
    layout = workload.point.layout
    gradients = workload.point.settings.end
    if layout.algorithm == "flow":
        batch = CompiledTrainer(batch_of(workload.problems(1), keep_states=False))
        while not batch.finished:
            batch.advance()
        gradients = batch.steps * 15
    gram = layout.n_items**2 * layout.n_features / 2
    return f"{(gradients * layout.multiplications + gram) / seconds / product_rate():.0%}"


def difference(problem: Problem, block: Block, weights: peers.Pair) -> float:
    """How far a peer's final weights and loss are from ours. Raises unless they are equal."""
    layers = problem.state.basis.restore(train([problem]).final[0])
    first, second = weights
    hidden = first if problem.settings.network.linear else np.tanh(first)
    loss = np.sum((problem.task.table.values.T - second @ hidden) ** 2) / 2
    gaps = [np.abs(a - b).max() for a, b in zip(layers, weights, strict=True)]
    worst = float(np.max([*gaps, abs(loss - block.values["final_loss"][0])]))
    if not worst < EQUAL:
        raise RuntimeError(f"a peer's result differs from semdyn's by {worst:.1e}.")
    return worst


def descent_row(workload: Workload) -> list[str]:
    """Against autograd and JAX."""
    from peers_jax import descend

    block, problems = workload.run(), workload.problems(max(workload.batches))
    given = peers.Given.of(problems)
    looped, weights = timed(lambda: peers.autograd(given, 0), 2)
    again, (first, second) = descend(given, workload.batches)
    seconds, mapped = in_turns(timer(workload.run, workload.runs), again)
    worst = max(difference(problems[0], block, w) for w in (weights, (first[0], second[0])))
    return [
        *(figure(1e3 * time) for time in (seconds, looped, mapped)),
        *(f"{figure(ratio)}×" for ratio in (looped / seconds, mapped / seconds)),
        share(workload, seconds),
        f"{worst:.0e}",
    ]


def pattern_row(workload: Workload) -> list[str]:
    """Against JAX, on networks where the table's SVD is of little or no help."""
    from peers_patterns import descend

    block = workload.run()
    count, phases = max(workload.batches), range(len(workload.point.chain))
    again, loss = descend([workload.problems(count, phase) for phase in phases], workload.batches)
    seconds, mapped = in_turns(timer(workload.run, workload.runs), again)
    gap = abs(loss - block.values["final_loss"][-workload.runs])
    if not gap < EQUAL:
        raise RuntimeError(f"JAX's final loss differs from semdyn's by {gap:.1e}.")
    times = (figure(1e3 * time) for time in (seconds, mapped))
    return [*times, f"{figure(mapped / seconds)}×", f"{gap:.0e}"]


def flow_row(workload: Workload) -> list[str]:
    """Against SciPy and diffrax. Errors are those of the strengths at the snapshots, over s."""
    from peers_flow import integrate

    seconds, block = ours(workload)
    problems = workload.problems(max(workload.batches))
    tight = replace(workload, train=workload.train | {"rtol": 1e-13})
    exact = train(tight.problems(len(problems))).strength

    def error(strengths: Array) -> float:
        values = block.values["singular_value"][: len(exact), None]
        return float(np.max(np.abs(strengths[: len(exact)] - exact) / values))

    goal = error(block.values["strength"])
    found = integrate(problems, error, goal)
    return [
        *(f"{figure(1e3 * time)} ({gap:.0e})" for time, gap in [(seconds, goal), *found.values()]),
        f"{figure(min(found.values())[0] / seconds)}×",
        share(workload, seconds),
    ]


def coherence_row(workload: Workload) -> list[str]:
    """Against drawing the table and decomposing it, with no training at all."""
    seconds, block = ours(workload)
    model = workload.point.build_model()
    floor, (_, values, _) = timed(
        lambda: scipy.linalg.svd(model.table(0).values.T, False, check_finite=False), 2
    )
    found = block.values["singular_value"][0]
    np.testing.assert_allclose(found, values[: len(found)], rtol=EQUAL)
    return [
        *(figure(1e3 * time) for time in (seconds, floor)),
        f"{seconds / floor:.2f}×",
        share(workload, seconds),
        f"{block.values['converged'].sum():.0f} of {workload.runs}",
    ]


RATE = "share of product rate"
TABLES = [
    (
        ("gd", "sgd", "tanh"),
        descent_row,
        ["autograd, ms", "JAX, ms", "against autograd", "against JAX", RATE, "difference"],
    ),
    (("rumelhart", "replay"), pattern_row, ["JAX, ms", "against JAX", "difference"]),
    (("flow",), flow_row, ["SciPy, ms", "diffrax, ms", "against the faster", RATE]),
    (("coherence",), coherence_row, ["table and SVD, ms", "time taken", RATE, "converged"]),
]


def main(names: Sequence[str]) -> None:
    """Print the tables."""
    packages = ("numpy", "scipy", "torch", "llvmlite", "jax", "diffrax")
    print(f"One core of {processor()}; {', '.join(f'{p} {version(p)}' for p in packages)}.")
    print(f"A large matrix product runs at {2e-9 * product_rate():.1f} GFLOP/s. Times are per run.")
    for kinds, row, header in TABLES:
        chosen = [WORKLOADS[name] for name in names if name.startswith(kinds)]
        if chosen:
            print_table(
                ["items × features, hidden, runs", "semdyn, ms", *header],
                ([workload.label, *row(workload)] for workload in chosen),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(WORKLOADS))
    rows = parser.parse_args().rows
    unknown = set(rows) - set(WORKLOADS)
    if unknown:
        parser.error(f"there is no row {unknown.pop()}. Use {', '.join(WORKLOADS)}.")
    main(rows or list(WORKLOADS))
