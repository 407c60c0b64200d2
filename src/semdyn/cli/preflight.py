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
    """The sweeps' plans. Refuses a run that fits no job, and results that do not fit the disk."""
    plans = [
        (store, make_plan(store, Ledger.read(store, sweep), options)) for store, sweep in sweeps
    ]
    if plans and (lack := lack_of_space(plans[0][0], sum(plan.disk for _, plan in plans))):
        raise InputError(lack)
    for store, plan in plans:
        if note := takeover(store, plan.ledger):
            say(note)
        announce(plan.ledger, say)
    return [plan for _, plan in plans]


def lack_of_space(store: Store, needed: float) -> str | None:
    """The message for results that do not fit on a store's disk."""
    if needed <= (free := free_bytes(store.root)):
        return None
    return (
        f"The results would take {size(needed)}, and the disk of {store.root.parent} has "
        f"{size(free)} free. Give --results on a larger disk, make room, or record fewer "
        "seeds, snapshots or extra measures."
    )


def takeover(store: Store, ledger: Ledger) -> str | None:
    """The message for a sweep that would put a vanished file's results out of the summary."""
    stored = (seeds for shard in ledger.shards for b in shard.blocks for _, seeds in b["runs"])
    if sum(map(len, stored)) == sum(len(location.rows) for location in ledger.locations):
        return None  # which spares reading the folder's sweep
    with suppress(InputError):  # a damaged one is no loss
        new, old = ledger.sweep, store.sweep()
        if old.source == new.source:
            return None
        if not all(
            np.isin(at.rows, ledger.index.find(at.shard.blocks[at.block]["runs"])[0]).all()
            for at in replace(ledger, sweep=old).locations
        ):
            return (
                f"{store.root} holds the results of {old.source or 'another sweep'}, and "
                f"{new.source} replaces their summary and report. Those runs stay stored until "
                "the folder is pruned."
            )
    return None
