"""The sweeps and the options that parsed arguments name."""

import gc
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from semdyn.cluster.profile import cluster_options
from semdyn.errors import InputError
from semdyn.planning.cards import survey
from semdyn.planning.options import CHOICES, JobOptions, local_options, usable_cores
from semdyn.planning.refinement import latest_round
from semdyn.store.folder import Store
from semdyn.store.outputs import check_folder
from semdyn.store.ownership import check_owner
from semdyn.sweep.expansion import load
from semdyn.sweep.sweep import Sweep

# A login node is shared: the summary takes no more of it than this, unless told.
LOGIN_CORES = 4


def options_of(arguments: Namespace, *, cluster: bool) -> JobOptions:
    """The options that the command line gives."""
    chosen = {name: value for name in CHOICES if (value := getattr(arguments, name)) is not None}
    if not cluster:
        options = local_options(cores=arguments.cores, **chosen)
        for objection in options.passed_over:
            print(f"A GPU is left out. {objection}", file=sys.stderr)
        return options
    cores = arguments.cores or min(usable_cores(), LOGIN_CORES)
    return cluster_options(arguments.profile, cores=cores, **chosen)


def plans_for_cluster(arguments: Namespace) -> bool:
    """Whether `plan` is for a cluster. A login node has no GPU, so there a plan for CUDA is."""
    wants_card = arguments.device == "cuda"
    return arguments.profile is not None or (wants_card and all(it.unusable for it in survey()))


def load_all(
    paths: Sequence[Path], results: Path, settings: Sequence[str] = ()
) -> list[tuple[Store, Sweep]]:
    """Every sweep with its store. All are checked before any starts."""
    if blocking := next((p for p in (results, *results.parents) if p.is_file()), None):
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
        check_folder(store := Store(results / name))
        sweeps.append((store, latest_round(store, sweep)))
        check_owner(*sweeps[-1])
    return sweeps


def local_store(folder: str, command: str) -> Store:
    """The sweep in a folder, for a command that cannot reach another host."""
    host, colon, there = folder.partition(":")
    if colon and "/" not in host and not Path(folder).exists():
        line = shlex.join(["ssh", host, "semdyn", command, there])
        raise InputError(f"{command} works only on this machine's folders. Use `{line}`.")
    return Store.existing(folder)
