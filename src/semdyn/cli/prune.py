"""The command `prune`."""

import os
import shlex
from argparse import Namespace

from semdyn.cli.arguments import local_store
from semdyn.cluster.queue import out_of_sight, slurm_jobs
from semdyn.errors import InputError, SetbackError
from semdyn.planning.updating import refuse_newer
from semdyn.store.folder import Store
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.pruning import Unused, free
from semdyn.store.rounds import Round
from semdyn.wording import counted, size


def prune(arguments: Namespace) -> bool:
    """Say what a sweep no longer uses, and with `--yes` free it."""
    store = local_store(arguments.folder, "prune")
    if store.mirror_index.exists():
        raise InputError(
            f"{store.root} is a mirror that `pull` keeps. Prune the sweep where it ran, and the "
            "next pull follows."
        )
    if not arguments.yes:
        if _describe(_unused(store)):
            print(f"Nothing was deleted. `semdyn prune {shlex.quote(str(store.root))} --yes` does.")
        return True
    if not all(os.access(path, os.W_OK) for path in (store.root, store.shards) if path.exists()):
        raise SetbackError(f"You may not write to {store.root}. Ask its owner to prune it.")
    with Lease(store):
        _refuse_jobs(store)
        if _describe(unused := _unused(store)):
            free(unused)
            print("Freed.")
    return True


def _unused(store: Store) -> Unused:
    ledger = Ledger.read(store, store.sweep())
    refuse_newer(ledger)
    return Unused.find(ledger)


def _refuse_jobs(store: Store) -> None:
    """Jobs outlive a controller that is killed, and go on reading the folder."""
    if out_of_sight(store):
        raise InputError(
            f"{store.root} may still have jobs on SLURM, and there is no squeue on this machine. "
            "Prune it on the cluster's login node."
        )
    if slurm_jobs(store) or any(round_.progress() for round_ in Round.all(store)):
        raise InputError(
            f"{store.root} has jobs that are queued or running. Wait for them, or stop them with "
            "`semdyn cancel`."
        )


def _describe(unused: Unused) -> bool:
    """Print what is unused, and return whether there is anything."""
    root, sizes = unused.store.root, unused.sizes
    if not sizes:
        print(f"{root} holds nothing that its sweep does not use.")
        return False
    counts = {kind: len(paths) for kind, paths in unused.files.items()}
    counts |= {"shards": len(unused.whole), "parts of shards": len(unused.partly)}
    print(f"{root}: the sweep, as last started, does not use {size(sum(sizes.values()))}")
    for kind, count in sizes.items():
        print(f"  {kind:<16}{counts[kind]:>7,}{size(count):>11}")
    if unused.runs:
        print(
            f"The shards hold {counted(unused.runs, 'result')} of other values, seeds, measures or "
            "versions. A sweep that asks for those again will have to train them."
        )
    return True
