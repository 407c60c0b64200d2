"""Turns the arguments that several commands share into sweeps, stores and job options."""

import gc
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from semdyn.cluster.profile import cluster_options
from semdyn.errors import InputError
from semdyn.planning.options import CHOICES, JobOptions, local_options, usable_cores
from semdyn.planning.refinement import latest_round
from semdyn.store.folder import Store
from semdyn.store.outputs import check_folder, check_owner
from semdyn.sweep.expansion import load
from semdyn.sweep.sweep import Sweep

# A login node is shared, so semdyn uses no more of its cores than this unless it is told to.
LOGIN_CORES = 4


def job_options(arguments: Namespace, *, cluster: bool) -> JobOptions:
    """Return the job options that the command line gives, for a cluster or for this machine."""
    given = {name: getattr(arguments, name) for name in CHOICES}
    chosen = {name: value for name, value in given.items() if value is not None}
    if not cluster:
        options = local_options(cores=arguments.cores, **chosen)
        for objection in options.passed_over:
            print(f"A GPU is left out. {objection}", file=sys.stderr)
        return options
    cores = arguments.cores or min(usable_cores(), LOGIN_CORES)
    return cluster_options(arguments.profile, cores=cores, **chosen)


def load_sweeps(
    paths: Sequence[Path], results: Path, settings: Sequence[str] = ()
) -> list[tuple[Store, Sweep]]:
    """Load each sweep file, and pair it with its store. All are checked, and nothing is written."""
    blocking = next(filter(Path.is_file, (results, *results.parents)), None)
    if blocking:
        raise InputError(f"--results {results}: {blocking} is a file. Give a folder.")
    gc.set_threshold(100_000)  # a large sweep makes millions of objects that stay
    found: dict[str, tuple[Path, Sweep]] = {}
    for path in dict.fromkeys(paths):
        sweep = load(path, settings, min(usable_cores(), LOGIN_CORES))
        if sweep.name in found:
            raise InputError(
                f"{path}: name: {found[sweep.name][0]} is called {sweep.name} too, and they would "
                "share a folder. Give one of them another name."
            )
        found[sweep.name] = path, sweep
    sweeps = []
    for name, (_, sweep) in found.items():
        store = Store(results / name)
        check_folder(store)
        latest = latest_round(store, sweep)
        check_owner(store, latest)
        sweeps.append((store, latest))
    return sweeps


def local_store(folder: str, command: str) -> Store:
    """Open a sweep's folder for a command that cannot reach other hosts. It refuses HOST:DIR."""
    host, colon, there = folder.partition(":")
    if colon and "/" not in host and not Path(folder).exists():
        line = shlex.join(["ssh", host, "semdyn", command, there])
        raise InputError(f"{command} works only on this machine's folders. Use `{line}`.")
    return Store.existing(folder)
