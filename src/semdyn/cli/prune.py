"""The command `prune`."""

import os
import shlex
import textwrap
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
from semdyn.terminal import text_table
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
        unused = _find_unused(store)
        print(_describe(unused))
        if unused.sizes:
            print(f"Nothing was deleted. `semdyn prune {shlex.quote(str(store.root))} --yes` does.")
        return True
    if not all(os.access(path, os.W_OK) for path in (store.root, store.shards) if path.exists()):
        raise SetbackError(f"You may not write to {store.root}. Ask its owner to prune it.")
    with Lease(store):
        _check_no_jobs(store)
        unused = _find_unused(store)
        print(_describe(unused))
        if unused.sizes:
            free(unused)
            print("Freed.")
    return True


def _find_unused(store: Store) -> Unused:
    ledger = Ledger.read(store, store.sweep())
    refuse_newer(ledger)
    return Unused.find(ledger)


def _check_no_jobs(store: Store) -> None:
    """The lease is not enough: jobs outlive a killed controller, and go on reading the folder."""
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


def _describe(unused: Unused) -> str:
    root, sizes = unused.store.root, unused.sizes
    if not sizes:
        return f"{root} holds nothing that its sweep does not use."
    counts = {kind: len(paths) for kind, paths in unused.files.items()}
    counts |= {"shards": len(unused.whole), "parts of shards": len(unused.partly)}
    rows = [(kind, f"{counts[kind]:,}", size(n_bytes)) for kind, n_bytes in sizes.items()]
    lines = [
        f"{root}: the sweep, as last started, does not use {size(sum(sizes.values()))}",
        textwrap.indent(text_table(rows, right=[1, 2]), "  "),
    ]
    if unused.runs:
        lines.append(
            f"The shards hold {counted(unused.runs, 'result')} of other values, seeds, measures or "
            "versions. A sweep that asks for those again will have to train them."
        )
    return "\n".join(lines)
