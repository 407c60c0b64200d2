"""Compares the plan's time and memory with a job's: `python benchmarks/estimates.py [CASE ...]`.

Each sweep's first shard is trained on one core, in a process of its own, on both of the engine's
paths. Times leave out the job's start and include compiling.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from common import figure, print_table, timed, use_one_core

use_one_core()

import psutil  # noqa: E402
from workloads import FLOW, HERE, LARGE, RUMELHART, SMALL, WORKLOADS, tree  # noqa: E402

from semdyn.job.work import ShardWork  # noqa: E402
from semdyn.planning.cost import START_SECONDS, Cost, Machine  # noqa: E402
from semdyn.planning.cutting import cut  # noqa: E402
from semdyn.planning.options import JobOptions  # noqa: E402
from semdyn.sweep.expansion import expand  # noqa: E402
from semdyn.sweep.yaml_file import read_yaml  # noqa: E402

SHIPPED = Path(__file__).parents[1] / "config" / "sweeps"
# What a job has loaded before it trains.
LIBRARIES = (
    "netCDF4",
    "snakemake.script",
    "torch",
    "semdyn.engine.compiler.trainer",
)


def case(data: dict[str, Any], train: dict[str, Any], seeds: int, **network: Any) -> dict[str, Any]:
    """A sweep file."""
    return {"data": data, "network": network, "train": train, "seeds": seeds}


BRIEF = {"algorithm": "gd", "learning_rate": 0.001, "epochs": 200}
MUON = {"optimizer": "small_modules.py:muon"}
CASES = {
    "coherence": read_yaml(SHIPPED / "coherence.yaml") | {"seeds": 1},
    "transitions": read_yaml(SHIPPED / "transitions.yaml"),
    "tiny": case({"model": "four_items"}, SMALL, 2048),
    "small": case(tree(8, 1000), SMALL, 256, hidden=16),
    "wide": case(tree(64, 4096), LARGE, 12, hidden=64),
    "many-items": case(tree(512, 2048), FLOW, 4, hidden=16),
    "online": case(tree(16, 100), LARGE | {"algorithm": "sgd"}, 128),
    "tanh": case(tree(32, 200), FLOW | {"t_max": 5}, 16, activation="tanh", bias=True),
    "sigmoid": case(tree(16, 200), SMALL, 32, activation="sigmoid", output_activation="sigmoid"),
    "deep": case(tree(8, 64), {}, 32, depth=4, eps0=1e-2),
    "shallow": case(tree(128, 256), {}, 8, depth=1),
    "tied": case(tree(32, 1) | {"n_features": "inf"}, {}, 64),
    "weights": case(tree(16, 200), FLOW, 64) | {"record": {"extra": ["weights"]}},
    "balanced": case({"model": "four_items"}, SMALL, 256, init="balanced"),
    "long": case({"model": "four_items"}, SMALL | {"t_max": 2000}, 512, hidden=4),
    "gaps": case(tree(16, 200) | {"holdout": 0.2}, SMALL, 64, hidden=16),
    "teacher": case({"model": "teacher", "n_items": 50, "n_features": 100}, SMALL, 128, hidden=8),
    "rare": case(tree(64, 200) | {"zipf": 1}, LARGE | {"algorithm": "sgd"}, 64, hidden=16),
    "rumelhart": WORKLOADS["rumelhart-sgd"].document(128),
    "large": case(tree(256, 512), LARGE | {"t_max": 5}, 2, hidden=256),
    "recurrent": case(RUMELHART, FLOW | {"t_max": 2}, 16, module="small_modules.py:Settling"),
    "attention": case(RUMELHART, BRIEF, 16, module="small_modules.py:Tokens"),
    "dropout": case(RUMELHART, BRIEF, 4, module="small_modules.py:Dropping"),
    "muon": case(RUMELHART, BRIEF | MUON, 32, module="small_modules.py:Classifier"),
}


def job(name: str, path: str) -> tuple[int, float, float, float, float]:
    """Runs, planned and taken seconds, planned bytes, and the bytes that the process grew by."""
    os.environ["SEMDYN_COMPILED"] = str(int(path == "compiled"))
    sweep = expand({"name": "estimate"} | CASES[name], HERE)
    manifest = cut([(point, sweep.seeds) for point in sweep.points], JobOptions())[0]
    before = psutil.Process().memory_info().rss

    def train() -> None:
        with tempfile.TemporaryFile() as scratch:
            work = ShardWork(manifest, "cpu", scratch=scratch)
            while not work.finished:
                work.step()

    seconds, _ = timed(train)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    planned = manifest.seconds - START_SECONDS
    planned -= Cost.of(manifest.points[0], Machine("cpu")).loading_seconds
    return manifest.n_runs, planned, seconds, manifest.memory, peak - before


def rows(names: Sequence[str]) -> Iterator[list[str]]:
    """One for each sweep and path."""
    for library in LIBRARIES:
        import_module(library)
    loaded = psutil.Process().memory_info().rss
    for name in names:
        for path in ("compiled", "torch"):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                runs, planned, taken, memory, grown = pool.apply(job, (name, path))
            numbers = planned, taken, taken / planned, memory / 1e6, (loaded + grown) / 1e6
            yield [
                name,
                "default" if path == "compiled" else path,
                f"{runs:,}",
                *map(figure, numbers),
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    chosen = parser.parse_args().cases
    unknown = set(chosen) - set(CASES)
    if unknown:
        parser.error(f"there is no case {unknown.pop()}. Use {', '.join(CASES)}.")
    header = "sweep", "path", "runs", "planned, s", "taken, s", "ratio", "planned, MB", "peak, MB"
    print_table(header, rows(chosen or list(CASES)))
