"""What 10, 100 and 1,000 phases cost: `python benchmarks/many_phases.py [PHASESxPOINTS ...]`.

Each phase is five epochs in which another item is more frequent, so that training is next to
nothing. Every step runs in a process of its own, on one core.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ONE_THREAD, figure, print_table

SIZES = ("10x5", "100x5", "1000x5", "100x50")
SWEEP = """
data: {model: four_items}
network: {eps0: {geomspace: [1e-4, 1e-2, POINTS]}}
train: {algorithm: gd, learning_rate: 0.05, epochs: 5}
record: {snapshots: 5}
seeds: 2
phases:
"""
OPEN_ROUND = """
from pathlib import Path
from scale import Store, open_round
round_ = open_round(Path("many.yaml"), Store(Path("results/many")), [], None)
print(round_.name, *round_.shards())
"""
# The bodies of Snakemake's rules, with the libraries that a rule's script loads.
RULE = """
import gc, sys, snakemake.script
from semdyn.controller.rules import *
gc.set_threshold(100_000)
store = Store(Path("results/many"))
"""
JOB = RULE + "assert run_shard(Round(store, sys.argv[1]), sys.argv[2])"
STEPS = {
    "summary": ("-c", RULE + "summarise(store, 1)"),
    "report": ("-c", RULE + "draw(store)"),
    "`status`": ("-m", "semdyn", "status", "results/many"),
    "`pull`": ("-m", "semdyn", "pull", "results/many", "--to", "pulled.nc"),
}


def measure(folder: Path, *arguments: str) -> tuple[str, str]:
    """A Python command's CPU time and peak memory, and its output."""
    path = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": path, "TQDM_DISABLE": "1"}
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
    assert process.stdout
    output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    cost = f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"
    return cost, output.decode()


def row(size: str) -> list[str]:
    phases, points = map(int, size.split("x"))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        lines = (f"  p{n}: {{frequency: {{{1 + n % 4}: 2}}}}\n" for n in range(phases))
        (folder / "many.yaml").write_text(SWEEP.replace("POINTS", str(points)) + "".join(lines))
        plan = "-m", "semdyn", "plan", "many.yaml", "--json", "--device", "cpu", "--cores", "1"
        planning, facts = measure(folder, *plan)
        job, _ = measure(folder, "-c", JOB, *measure(folder, "-c", OPEN_ROUND)[1].split())
        later = [measure(folder, *arguments)[0] for arguments in STEPS.values()]
        files = {p.name: p.stat().st_size for p in (folder / "results").glob("many/*.json")}
        disk = sum(p.stat().st_size for p in (folder / "results").rglob("*") if p.is_file())
    planned = json.loads(facts)
    promise = f"{planned['device_hours'] * 3600:.1f} s, {planned['peak_memory_bytes'] / 1e6:.0f} MB"
    sizes = (f"{figure(n / 1e6)} MB" for n in (files["sweep.json"], disk, planned["disk_bytes"]))
    return [f"{phases:,} × {points}", planning, job, promise, *later, *sizes]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", metavar="PHASESxPOINTS", default=SIZES)
    header = "phases × points", "`plan`", "job", "as planned", *STEPS, "sweep.json", "folder"
    print_table([*header, "as planned"], map(row, parser.parse_args().sizes))
