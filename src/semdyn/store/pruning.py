"""Frees what a sweep no longer uses, in an order that a kill may end at any step.

A shard counts while it has its sidecar. So a sidecar goes before its shard, and a partly used
shard goes only once its needed rows are committed under a new name. Until then both count, and
they hold the same numbers.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import SetbackError
from semdyn.store.block import Header, group_by_point, pairs
from semdyn.store.files import DamagedError, read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.shards import Shard, open_shard, verify, write_results
from semdyn.store.unused import Masks, Unused
from semdyn.store.usage import note_stored_hours
from semdyn.sweep.point import digest


def free(unused: Unused) -> None:
    """Delete it. The caller holds the lease, and no job of the sweep is alive."""
    store = unused.store
    for shard in unused.kept if unused.whole or unused.partly else ():
        try:
            verify(store, shard.name, shard.sha256)
        except DamagedError as error:  # what would go may be needed to make up for it
            raise SetbackError(f"{error}. Nothing was freed. Run `semdyn resume` first.") from None
    note_stored_hours(store, [*unused.kept, *unused.whole])
    if unused.whole:
        names = {*(read_if_sound(store.pruned) or ()), *(s.first_name for s in unused.whole)}
        write_record(store.pruned, sorted(names))
    for paths in unused.files.values():
        for path in paths:
            path.unlink(missing_ok=True)
    for folder in store.round_folders(store.logs):
        _remove_if_empty(folder)
    for shard in unused.whole:
        _delete(store, shard)
    for shard, masks in unused.partly.items():  # last, since it needs room on the disk
        _rewrite(store, shard, masks)
        _delete(store, shard)


def _delete(store: Store, shard: Shard) -> None:
    store.sidecar(shard.name).unlink()
    store.shard(shard.name).unlink()


def _remove_if_empty(folder: Path) -> None:
    for inner in folder.iterdir():
        if inner.is_dir() and not inner.is_symlink():
            _remove_if_empty(inner)
    with suppress(OSError):
        folder.rmdir()


def _rewrite(store: Store, shard: Shard, masks: Masks) -> None:
    """Commit some rows of a shard under a name that sorts where the old one does."""
    rows = {number: np.flatnonzero(mask) for number, mask in enumerate(masks) if mask.any()}
    headers = {n: _only(Header.from_json(shard.blocks[n]), own) for n, own in rows.items()}
    name = shard.first_name + digest([header.runs for header in headers.values()])[:8]
    with open_shard(store, shard.name) as file:
        groups = [(headers[n], partial(_read, file[f"block{n}"], rows[n])) for n in rows]
        size, sha256 = write_results(store, name, groups, shard.versions)
    smaller = replace(
        shard,
        name=name,
        size=size,
        sha256=sha256,
        blocks=[header.to_json() for header in headers.values()],
        original=(shard.first_name, shard.first_sha256),
    )
    write_record(store.sidecar(name), vars(smaller))


def _only(header: Header, rows: Array) -> Header:
    runs = pairs(header.runs)
    return replace(
        header,
        runs=group_by_point(runs[row] for row in rows.tolist()),
        diverged=np.flatnonzero(np.isin(rows, header.diverged)).tolist(),
    )


def _read(group: Any, rows: Array, variable: str, window: slice) -> Array:
    stretches = np.split(rows[window], np.flatnonzero(np.diff(rows[window]) > 1) + 1)
    return np.concatenate([group[variable][own[0] : own[-1] + 1] for own in stretches])
