"""What each rule's script calls, with the `snakemake` object that it is given."""

import os
import sys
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
    """Send all output to the rule's log, also that of libraries."""
    with Path(snakemake.log[0]).open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    return round_of(snakemake.wildcards)


def train(snakemake: Any) -> None:
    """Train a shard. A job that stops at a checkpoint fails, so that it is tried again."""
    if not run_shard(_begin(snakemake), snakemake.wildcards.shard, snakemake.threads):
        sys.exit(1)


def summarise(snakemake: Any) -> None:
    """Reduce the shards to summary.nc."""
    publishing.summarise(_begin(snakemake).store, snakemake.threads)


def draw(snakemake: Any) -> None:
    """Draw the figures and the report."""
    publishing.draw(_begin(snakemake).store)
