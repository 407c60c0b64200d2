"""What each rule's script calls, with the `snakemake` object that it is given."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from semdyn.controller import publishing
from semdyn.job.runner import run_shard
from semdyn.store.folder import Store
from semdyn.store.rounds import Round


def round_of(wildcards: Any) -> Round:
    """The round that a job belongs to."""
    return Round(Store(Path(wildcards.prefix)), wildcards.round)


def _begin(snakemake: Any) -> Round:
    """Send all output to the step's log, also that of libraries."""
    # Loading the libraries makes millions of objects that stay, so look for garbage less often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    round_, declared = round_of(snakemake.wildcards), Path(snakemake.log[0])
    # Snakemake deletes the declared log before a retry, and the first error would go with it.
    path = round_.store.log(round_.name, declared.stem)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    with suppress(OSError):  # a requeued job finds the link there, and some disks have none
        declared.symlink_to(os.path.relpath(path, declared.parent))
    return round_


def train(snakemake: Any) -> None:
    """Train a shard. A job that stops at a checkpoint fails, so that it is tried again."""
    if not run_shard(_begin(snakemake), snakemake.wildcards.shard):
        sys.exit(1)


def summarise(snakemake: Any) -> None:
    """Reduce the shards to summary.nc."""
    publishing.summarise(_begin(snakemake).store, snakemake.threads)


def draw(snakemake: Any) -> None:
    """Draw the figures and the report."""
    publishing.draw(_begin(snakemake).store, snakemake.threads)
