"""The workloads that semdyn and its peers are timed on, and how semdyn runs them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from semdyn.engine.training.phase import Phase, architecture_of
from semdyn.engine.training.problem import Problem, start_runs
from semdyn.job.work import ShardWork
from semdyn.planning.cutting import cut
from semdyn.planning.families import Todo
from semdyn.planning.options import JobOptions
from semdyn.store.block import Block, merge
from semdyn.sweep.expansion import expand
from semdyn.sweep.point import Point
from semdyn.sweep.yaml_file import read_yaml

HERE = Path(__file__).parent
EXAMPLES, FILES = HERE.parent / "config" / "examples", ("path", "groups_from")


@dataclass(frozen=True)
class Workload:
    """A sweep of one point, or of one chain of phases."""

    data: dict[str, Any]
    network: dict[str, Any]
    train: dict[str, Any]
    runs: int
    # Runs that a peer may map over at once. It gets the fastest, and is timed on that many.
    batches: tuple[int, ...] = (1,)
    phases: dict[str, Any] = field(default_factory=dict)

    def document(self, runs: int) -> dict[str, Any]:
        """Its sweep file."""
        sections = {"data": self.data, "network": self.network, "train": self.train, "seeds": runs}
        return sections | ({"phases": self.phases} if self.phases else {})

    @cached_property
    def point(self) -> Point:
        """Its one point, or that of its last phase."""
        return expand({"name": "benchmark"} | self.document(self.runs), HERE).points[-1]

    @property
    def label(self) -> str:
        """What it is, for a table."""
        layout, network = self.point.layout, self.point.settings.network
        if not layout.is_dense:
            return f"`{layout.algorithm}` {network.module.partition(':')[2]}, {self.runs}"
        details = "" if network.linear else f" with `{network.activation}`"
        if layout.objective != "squared":
            details += ", cross-entropy and Adam"
        if self.phases:
            details += f" in {len(self.phases)} phases"
        hidden = "-".join(map(str, network.widths))
        shape = f"{layout.n_items} × {layout.n_features}"
        return f"`{layout.algorithm}`{details} {shape}, {hidden}, {self.runs}"

    def problems(self, count: int, phase: int = 0) -> list[Problem]:
        """Its first runs, as if they began with one of its phases."""
        point = self.point.chain[phase]
        model, architecture = point.build_model(), architecture_of(point.settings)
        tasks = [architecture.task(model.table(point.table_seed(seed))) for seed in range(count)]
        return start_runs([(Phase(task, point.settings), seed) for seed, task in enumerate(tasks)])

    def run(self) -> Block:
        """Its results. Those of its last phase come last."""
        return merge(job([(point, range(self.runs)) for point in self.point.chain]))[-1]


def job(todo: Todo) -> list[Block]:
    """Do what a job does: draw tables and starts, decompose, train, record and measure."""
    blocks = []
    for manifest in cut(todo, JobOptions()):
        work = ShardWork(manifest, "cpu")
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
RUMELHART = {"model": "rumelhart_patterns.py:patterns"}
SIGMOID: dict[str, Any] = {"depth": 3, "hidden": 15, "bias": True, "init_std": 0.1}
SIGMOID |= {"activation": "sigmoid", "output_activation": "sigmoid"}
PLAIN: dict[str, Any] = {"learning_rate": 0.1, "epochs": 1000}
ADAM: dict[str, Any] = {
    "learning_rate": 0.001,
    "epochs": 1000,
    "objective": "cross_entropy",
    "optimizer": "adam",
}
REPLAY = read_yaml(EXAMPLES / "replay.yaml")

WORKLOADS = {
    "gd-4x7": Workload({"model": "four_items"}, {"hidden": 4}, SMALL, 1024, (64, 1024)),
    "gd-8x36": Workload(tree(8, 36), H16, SMALL, 256, (1, 16, 256)),
    "gd-8x1000": Workload(tree(8, 1000), H16, SMALL, 128, (1, 8)),
    "gd-64x4096": Workload(tree(64, 4096), H64, LARGE, 16),
    "gd-256x4096": Workload(tree(256, 4096), H16, LARGE, 16),
    "sgd-8x1000": Workload(tree(8, 1000), H16, SMALL | {"algorithm": "sgd"}, 128, (1, 4)),
    "tanh-8x1000": Workload(tree(8, 1000), H16 | {"activation": "tanh"}, SMALL, 128, (1, 8)),
    **{
        f"rumelhart-{algorithm}{suffix}": Workload(
            RUMELHART, SIGMOID, train | {"algorithm": algorithm}, 32, (1, 8)
        )
        for suffix, train in {"": PLAIN, "-adam": ADAM}.items()
        for algorithm in ("sgd", "gd")
    },
    "replay": Workload(
        REPLAY["data"] | {key: str(EXAMPLES / REPLAY["data"][key]) for key in FILES},
        REPLAY["network"],
        REPLAY["train"],
        32,
        (1, 8),
        REPLAY["phases"] | {"replay": {"frequency": {"fish": 0.2, "plants": 0}}},
    ),
    "flow-8x1000": Workload(tree(8, 1000), H16, FLOW, 128, (4,)),
    "flow-64x4096": Workload(tree(64, 4096), H64, FLOW, 16),
    "coherence": Workload(PLANTED, {"hidden": 4}, {"algorithm": "flow", "t_max": 3000}, 4),
}


def _module(name: str, rate: float, data: dict[str, Any] = RUMELHART, **keys: Any) -> Workload:
    network = {"module": f"small_modules.py:{name}"} | keys
    train = PLAIN | {"algorithm": "gd", "learning_rate": rate}
    return Workload(data, network, train, 32, (1, 8, 32))


_COMPILED = {
    "layers": _module("ThreeLayers", 0.1, output_activation="sigmoid"),
    "tied": _module("Autoencoder", 0.0002, {"model": "rumelhart_patterns.py:echo"}),
    "softmax": _module("Classifier", 0.05),
    "gated": _module("Pathways", 0.005),
    "recurrent": _module("Settling", 0.001),
}
MODULES = {
    f"{name}-{algorithm}": replace(workload, train=workload.train | {"algorithm": algorithm})
    for name, workload in _COMPILED.items()
    for algorithm in ("gd", "sgd")
}
_ATTENTION = _module("Tokens", 0.001)
MODULES["attention-gd"] = replace(_ATTENTION, train=_ATTENTION.train | {"epochs": 200})
