"""The bodies of Snakemake's rules: train a shard, write the summary, draw the figures."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from semdyn.job.runner import run_shard
from semdyn.job.supervisor import supervise
from semdyn.store.files import checksum, write_record
from semdyn.store.folder import Store
from semdyn.store.job_records import read_findings
from semdyn.store.ledger import Ledger
from semdyn.store.rounds import Round
from semdyn.store.shards import discard


def round_of(wildcards: Any) -> Round:
    """Return the round that a Snakemake job belongs to."""
    return Round(Store(Path(wildcards.prefix)), wildcards.round)


def set_up(snakemake: Any) -> Round:
    """Send all output of a rule's script to its log, even that of C code, and return its round."""
    # Loading the libraries makes millions of objects that stay, so look for garbage less often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    round_ = round_of(snakemake.wildcards)
    # Snakemake deletes the declared log before a retry, and the first error would go with it. So
    # the declared log is only a link to the real one.
    declared = Path(snakemake.log[0])
    path = round_.store.log(round_.name, declared.stem)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    with suppress(OSError):  # a requeued job finds the link there, and some disks have no links
        declared.symlink_to(os.path.relpath(path, declared.parent))
    return round_


def train(round_: Round, shard: str, cores: int) -> None:
    """Train a shard. A job that stops at a checkpoint fails, so that it is tried again."""
    supervise(round_, shard)
    if read_findings(round_.store) is not None:  # this is the trial sweep of `semdyn doctor`
        from semdyn.job.examination import examine_apart

        examine_apart(round_.store, needs_gpu=round_.settings().device == "cuda")
    if not run_shard(round_, shard, cores):
        sys.exit(1)


def summarise(store: Store, workers: int) -> None:
    """Write summary.nc. A shard that proves damaged is set aside for the next round."""
    from semdyn.summary.build import from_shards
    from semdyn.summary.netcdf import write_netcdf

    summary, ledger = from_shards(store, Ledger.read(store, store.sweep()), workers)
    for error in ledger.damage:
        print(f"{error}. It is set aside.")
        discard(store, error)
    write_netcdf(summary, store.summary)


def draw(store: Store, workers: int = 1) -> None:
    """Draw the figures and the report from summary.nc, and record which results they show."""
    from semdyn.figures.report import publish
    from semdyn.summary.netcdf import read_netcdf
    from semdyn.summary.trajectories import trajectories

    summary = read_netcdf(store.summary)
    sweep = store.sweep()
    series = trajectories(store, Ledger.read(store, sweep))
    paths, problems = publish(summary, series, store, workers, sweep.cells)
    files = {str(path.relative_to(store.root)): checksum(path) for path in (store.summary, *paths)}
    record = {"state": summary.attrs["state"], "files": files, "problems": problems}
    write_record(store.published, record)
