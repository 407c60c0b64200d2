"""The checks before sweeps start: that they fit, and whose summary they would replace."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from semdyn.errors import InputError
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import Plan, free_bytes, make_plan
from semdyn.planning.reasons import announce
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.sweep.sweep import Sweep
from semdyn.wording import size


def preflight(
    sweeps: Sequence[tuple[Store, Sweep]], options: JobOptions, say: Callable[[str], None]
) -> list[Plan]:
    """Return the sweeps' plans. Refuse a run that fits no job, and results that fit no disk."""
    plans = [
        (store, make_plan(store, Ledger.read(store, sweep), options)) for store, sweep in sweeps
    ]
    if plans:
        error = lack_of_space(plans[0][0], sum(plan.disk for _, plan in plans))
        if error:
            raise InputError(error)
    for store, plan in plans:
        note = takeover_note(store, plan.ledger)
        if note:
            say(note)
        announce(plan.ledger, say)
    return [plan for _, plan in plans]


def lack_of_space(store: Store, needed: float) -> str | None:
    """Return a message if `needed` bytes do not fit on the store's disk."""
    free = free_bytes(store.root)
    if needed <= free:
        return None
    return (
        f"The results would take {size(needed)}, and the disk of {store.root.parent} has "
        f"{size(free)} free. Give --results on a larger disk, free some space, or record fewer "
        "seeds, snapshots or extra measures."
    )


def takeover_note(store: Store, ledger: Ledger) -> str | None:
    """Return a message if a sweep takes over the folder of another file, and drops its results.

    That is allowed once the other file has vanished. Its runs stay stored, but leave the summary.
    """
    blocks = (block for shard in ledger.shards for block in shard.blocks)
    n_stored = sum(len(seeds) for block in blocks for _, seeds in block["runs"])
    if n_stored == sum(len(location.rows) for location in ledger.locations):
        return None  # every stored run is used, so there is no need to read the folder's sweep
    with suppress(InputError):  # a damaged sweep is no loss
        new, old = ledger.sweep, store.sweep()
        if old.source == new.source:
            return None
        keeps_all = all(
            np.isin(at.rows, ledger.index.find(at.shard.blocks[at.block]["runs"])[0]).all()
            for at in replace(ledger, sweep=old).locations
        )
        if not keeps_all:
            return (
                f"{store.root} holds the results of {old.source or 'another sweep'}, and "
                f"{new.source} replaces their summary and report. Those runs stay stored until "
                "the folder is pruned."
            )
    return None
