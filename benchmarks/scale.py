"""A million runs: how long planning, status and aggregation take, and how much memory.

It first plans three large sweeps. Then it trains 10⁴ points × 100 seeds of a small network for
real, and writes about 2 GB to FOLDER.
The 2,000 shards are trained by one process per core, since a job's start-up would dwarf them;
`--through-snakemake` also runs the million through `semdyn run`, in shards of the usual size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from semdyn.controller.recovery import freeze
from semdyn.job.runner import run_shard
from semdyn.planning.options import JobOptions, usable_cores
from semdyn.planning.plan import make_plan
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.rounds import Round
from semdyn.sweep.expansion import load

SWEEP = """
data: {model: four_items}
network: {hidden: 4, eps0: {geomspace: [1e-4, 1e-2, 100]}, imbalance: {linspace: [0, 0.01, 100]}}
train: {algorithm: gd, learning_rate: 0.1, t_max: 10}
record: {modes: 2, snapshots: 20}
seeds: 100
"""
SHARDS = 2000
# Sweeps that are only planned. Each point of the last has a model of its own.
PLANNED = {
    "a million seeds": "data: {model: four_items}\nseeds: 1000000",
    "100,000 networks": """
        data: {model: four_items}
        network: {eps0: {geomspace: [1e-8, 1e-2, 400]}, imbalance: {linspace: [0, 0.01, 250]}}
    """,
    "100,000 planted tables": """
        data:
          model: planted
          n_items: {linspace: [200, 1190, 100]}
          aspect: 0.625
          coherence: {linspace: [0.25, 4, 1000]}
        record: {modes: 1, snapshots: 20}
    """,
}
HEADER = "time | CPU time | peak memory |\n|---|---|---|---|"
# What a job reads before it trains: the Snakefile's library, its manifest and its round's terms.
JOB_START = (
    "import sys; from pathlib import Path; from semdyn.controller import dag\n"
    "store = dag.Store(Path(sys.argv[1]))\n"
    "dag.Manifest.read(store, sys.argv[3]); dag.Round(store, sys.argv[2]).settings()"
)


def measure(title: str, *arguments: object) -> None:
    """Print a Python command's wall and CPU time, and the peak memory of its largest process."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    # `status` gives 1 here, since no controller has written the summary.
    if os.waitstatus_to_exitcode(status) not in (0, int("status" in command)):
        raise SystemExit(f"{command} failed")
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    print(
        f"| {title} | {wall:,.1f} s | {cpu:,.1f} s | {usage.ru_maxrss / 1e3:,.0f} MB |", flush=True
    )


def train_quietly(round_: Round, name: str) -> bool:
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        return run_shard(round_, name)


def open_round(path: Path, store: Store, settings: list[str], runs_per_job: int | None) -> Round:
    sweep, options = load(path, settings), JobOptions(runs_per_job=runs_per_job)
    freeze(store, sweep, options)
    round_ = Round.new(store)
    round_.open(
        make_plan(store, Ledger.read(store, sweep), options).manifests, options.job_settings()
    )
    return round_


def plans(folder: Path) -> None:
    print(f"| `plan` for | {HEADER}")
    for title, text in PLANNED.items():
        path = folder / "planned.yaml"
        path.write_text(text)
        measure(title, "-m", "semdyn", "plan", path, "--results", folder)
    print()


def benchmark(folder: Path, seeds: int, through_snakemake: bool) -> None:
    path, semdyn = folder / "million.yaml", ("-m", "semdyn")
    path.write_text(SWEEP.replace("seeds: 100", f"seeds: {seeds}"))
    store, runs = Store(folder / "million"), 10_000 * seeds
    plan = (*semdyn, "plan", path, "--results", folder)
    print(f"| {runs:,} runs | {HEADER}")
    measure("`plan`, nothing done", *plan)

    small = open_round(path, Store(folder / "small"), ["eps0=1e-3", "imbalance=0"], runs // SHARDS)
    round_ = open_round(path, store, [], runs // SHARDS)
    for title, each in (("one point", small), (f"{SHARDS:,} shards", round_)):
        place = (each.store.root, each.name, next(iter(each.shards())))
        measure(f"a job's start-up, in a sweep of {title}", "-c", JOB_START, *place)
    with ProcessPoolExecutor(usable_cores(), mp_context=get_context("spawn")) as pool:
        assert all(pool.map(partial(train_quietly, round_), round_.shards()))

    measure("`plan`, all done", *plan)
    measure("`status`", *semdyn, "status", store.root)
    pull = (*semdyn, "pull", store.root, "--to", folder / "pulled.nc")
    measure(f"the summary of {SHARDS:,} shards, checked and written", *pull)
    measure("the same with `--trajectories`", *pull, "--trajectories")
    measure("the same with `--trajectories --reduce`", *pull, "--trajectories", "--reduce")
    if through_snakemake:
        measure(
            "`run`, from nothing to the report", *semdyn, "run", path, "--results", folder / "run"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="default: a temporary one")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--through-snakemake", action="store_true")
    parser.add_argument("--only", choices=["plans", "runs"], help="one of the two tables")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if arguments.only != "runs":
            plans(folder)
        if arguments.only != "plans":
            benchmark(folder, arguments.seeds, arguments.through_snakemake)


if __name__ == "__main__":
    main()
