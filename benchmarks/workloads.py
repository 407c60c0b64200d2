"""The workloads that semdyn and its peers are timed on, and how semdyn runs them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from semdyn.job.work import Work
from semdyn.planning.cutting import cut
from semdyn.planning.families import Todo
from semdyn.planning.options import Options
from semdyn.store.block import Block, merge
from semdyn.sweep.expansion import expand
from semdyn.sweep.point import Point
from semdyn.training.phase import Phase
from semdyn.training.problem import Problem, start_runs
from semdyn.training.task import Task


@dataclass(frozen=True)
class Workload:
    """A sweep of one point."""

    data: dict[str, Any]
    network: dict[str, Any]
    train: dict[str, Any]
    runs: int
    # Runs that a peer may map over at once. It gets the fastest, and is timed on that many.
    batches: tuple[int, ...] = (1,)

    def document(self, runs: int) -> dict[str, Any]:
        """Its sweep file."""
        return {"data": self.data, "network": self.network, "train": self.train, "seeds": runs}

    @cached_property
    def point(self) -> Point:
        """Its one point."""
        return expand({"name": "benchmark"} | self.document(self.runs), Path()).points[0]

    @property
    def label(self) -> str:
        """What it is, for a table."""
        layout, network = self.point.layout, self.point.settings.network
        bend = "" if network.linear else f" with `{network.activation}`"
        shape = f"{layout.n_items} × {layout.n_features}"
        return f"`{layout.algorithm}`{bend} {shape}, {network.units}, {self.runs}"

    def problems(self, count: int) -> list[Problem]:
        """Its first runs."""
        point, model = self.point, self.point.build_model()
        tasks = [Task(model.table(point.table_seed(seed))) for seed in range(count)]
        return start_runs([(Phase(task, point.settings), seed) for seed, task in enumerate(tasks)])

    def run(self) -> Block:
        """Its results."""
        return merge(job([(self.point, range(self.runs))]))[0]


def job(todo: Todo) -> list[Block]:
    """Do what a job does: draw tables and starts, decompose, train, record and measure."""
    blocks = []
    for manifest in cut(todo, Options()):
        work = Work(manifest, "cpu")
        while not work.finished:
            work.step()
        blocks += work.blocks
    return blocks


def tree(items: int, features: int) -> dict[str, Any]:
    """A table of its own for every seed, with singular values near 1."""
    return {"model": "tree", "n_items": items, "n_features": features, "scale": "per_feature"}


SMALL = {"algorithm": "gd", "learning_rate": 0.02, "t_max": 20}  # 1,000 steps
LARGE = {"algorithm": "gd", "learning_rate": 0.05, "t_max": 15}  # 300 steps
FLOW = {"algorithm": "flow", "t_max": 20}
H16, H64 = {"hidden": 16}, {"hidden": 64}
PLANTED = {"model": "planted", "n_items": 1000, "n_features": 1600, "coherence": 2}

WORKLOADS = {
    "gd-4x7": Workload({"model": "four_items"}, {"hidden": 4}, SMALL, 1024, (64, 1024)),
    "gd-8x36": Workload(tree(8, 36), H16, SMALL, 256, (1, 16, 256)),
    "gd-8x1000": Workload(tree(8, 1000), H16, SMALL, 128, (1, 8)),
    "gd-64x4096": Workload(tree(64, 4096), H64, LARGE, 16),
    "gd-256x4096": Workload(tree(256, 4096), H16, LARGE, 16),
    "sgd-8x1000": Workload(tree(8, 1000), H16, SMALL | {"algorithm": "sgd"}, 128, (1, 4)),
    "tanh-8x1000": Workload(tree(8, 1000), H16 | {"activation": "tanh"}, SMALL, 128, (1, 8)),
    "flow-8x1000": Workload(tree(8, 1000), H16, FLOW, 128, (4,)),
    "flow-64x4096": Workload(tree(64, 4096), H64, FLOW, 16),
    "coherence": Workload(PLANTED, {"hidden": 4}, {"algorithm": "flow", "t_max": 3000}, 4),
}
