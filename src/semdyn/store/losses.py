"""Tells a folder that has lost its shards from one whose runs are yet to be trained."""

import json

import numpy as np

from semdyn.errors import InputError
from semdyn.store.block import Status
from semdyn.store.files import listed, read_if_sound
from semdyn.store.folder import Store
from semdyn.store.lease import holder
from semdyn.store.ledger import Ledger
from semdyn.wording import counted


def open_ledger(store: Store) -> Ledger:
    """A folder's ledger. Raises `InputError` if all of its shards have been lost."""
    ledger = Ledger.read(store, store.sweep())
    if not ledger.shards and (loss := lost_shards(ledger)):
        raise InputError(loss)
    return ledger


def lost_shards(ledger: Ledger) -> str | None:
    """The message for a folder that lacks shards which it once had, as after a partial copy."""
    store = ledger.store
    if not ledger.left.any() or not (what := _lacking(ledger)) or holder(store):
        return None
    rest = " summary.nc has the summary as last run." if store.summary.exists() else ""
    return (
        f"{store.root} lacks {what}, where its results are kept. Copy the whole folder, or have "
        f"`semdyn resume` train those runs again.{rest}"
    )


def _lacking(ledger: Ledger) -> str | None:
    import netCDF4

    store = ledger.store
    if not store.shards.exists():
        published = read_if_sound(store.published)
        if store.source_file.exists() or (published and published["state"] != ledger.state):
            return "shards/"
    if ledger.damage and not ledger.shards and not listed(store.shards, ".nc"):
        return "the .nc files in shards/"
    known = {shard.first_name for shard in ledger.shards} | {*(read_if_sound(store.pruned) or ())}
    known |= {error.path.stem for error in ledger.damage}
    known |= {path.stem.removeprefix("shards-") for path in listed(store.damaged, ".json")}
    try:
        with netCDF4.Dataset(store.summary) as summary:
            groups = json.loads(getattr(summary, "trained_by", "[]"))
            if not (groups or known):  # formats 1 and 2 do not name their shards
                stored = np.isin(summary["status"][:], [Status.DONE, Status.DIVERGED]).any()
                return "the files in shards/" if stored else None
    except (OSError, RuntimeError):  # there is no summary, or a damaged one
        return None
    lost = {name for group in groups for name in group["shards"]} - known
    return f"{counted(len(lost), 'shard')} in shards/" if lost else None
