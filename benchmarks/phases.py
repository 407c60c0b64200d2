"""Times phases on one core: `python benchmarks/phases.py`.

First a run that is split into two phases against the same run in one, then the replay example
against an autograd loop. semdyn's time is a job's: tables, starts, training and all measures.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from common import figure, in_turns, print_table, timed, timer, use_one_core

use_one_core()

import numpy as np  # noqa: E402
import torch  # noqa: E402
from workloads import WORKLOADS, job  # noqa: E402

from semdyn.arrays import Array  # noqa: E402
from semdyn.engine.training.phase import Phase  # noqa: E402
from semdyn.engine.training.problem import start_runs  # noqa: E402
from semdyn.engine.training.task import Task  # noqa: E402
from semdyn.sweep.expansion import expand, load  # noqa: E402
from semdyn.sweep.point import Point  # noqa: E402
from semdyn.sweep.sweep import Sweep  # noqa: E402

REPLAY = Path(__file__).parents[1] / "config" / "examples" / "replay.yaml"


def run(sweep: Sweep) -> dict[tuple[str, int], float]:
    """Do a job's work. Returns each point's and seed's final loss."""
    return {
        run: loss
        for block in job([(point, sweep.seeds) for point in sweep.points])
        for run, loss in zip(
            ((name, seed) for name, seeds in block.header.runs for seed in seeds),
            block.values["final_loss"],
            strict=True,
        )
    }


def split_rows() -> Iterator[list[str]]:
    """Each phase gets half of the time, and half or all of the 100 snapshots."""
    for name in ("gd-4x7", "gd-8x36", "gd-8x1000", "gd-64x4096", "sgd-8x1000", "flow-8x1000"):
        workload = WORKLOADS[name]
        whole: dict[str, Any] = {"name": name} | workload.document(workload.runs)
        half = {"t_max": workload.train["t_max"] / 2}
        split = whole | {"phases": {"a": half, "b": half}}
        documents = whole, split | {"record": {"snapshots": 50}}, split
        sweeps = (expand(document, Path()) for document in documents)
        one, *two = in_turns(*(timer(partial(run, sweep), workload.runs) for sweep in sweeps))
        yield [workload.label, figure(1e3 * one), *(f"{t / one:.2f}×" for t in two)]


def autograd(point: Point, seed: int) -> float:
    """One run through all its phases as published code trains it. Returns the final loss."""
    tables = [phase.build_model().table(seed) for phase in point.chain]
    (problem,) = start_runs([(Phase(Task(tables[0]), point.chain[0].settings), seed)])
    first, second = (torch.tensor(w, requires_grad=True) for w in problem.state.weights)

    def loss_of(inputs: Any, targets: Any, frequencies: Any) -> Any:
        return (frequencies * (targets - inputs @ first.T @ second.T) ** 2).sum() / 2

    for phase, table in zip(point.chain, tables, strict=True):
        parts: list[Array] = [np.asarray(table.inputs), table.values, Task(table).frequencies]
        tensors = [torch.tensor(part) for part in parts]
        for _ in range(int(phase.settings.end)):
            slopes = torch.autograd.grad(loss_of(*tensors), (first, second))
            with torch.no_grad():
                for weight, slope in zip((first, second), slopes, strict=True):
                    weight.sub_(slope, alpha=phase.settings.tick)
    return float(loss_of(*tensors).detach())


def replay_rows() -> Iterator[list[str]]:
    """The example as shipped, and with one amount of replay alone, where nothing is shared."""
    sweep = load(REPLAY)
    point = sweep.points[-1]
    looped, loss = timed(lambda: autograd(point, sweep.seeds[0]), 2)
    alone = [(phase, sweep.seeds) for phase in point.chain]
    np.testing.assert_allclose(run(sweep)[point.id, sweep.seeds[0]], loss, rtol=1e-9, atol=1e-12)
    times = {
        f"as shipped, {sweep.n_runs} runs": timed(lambda: run(sweep), 3)[0] / sweep.n_runs,
        "with nothing to share": timed(lambda: job(alone), 3)[0] / len(sweep.seeds),
    }
    for label, ours in times.items():
        yield [label, figure(1e3 * ours), figure(1e3 * looped), f"{figure(looped / ours)}×"]


if __name__ == "__main__":
    in_two = "in two, with 100 snapshots in all", "with 100 in each"
    print_table(["items × features, hidden, runs", "one phase, ms", *in_two], split_rows())
    print_table(["replay.yaml", "semdyn, ms", "autograd, ms", "against autograd"], replay_rows())
