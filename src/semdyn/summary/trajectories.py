"""The time series of a sweep as lazy arrays, read from the shards a chunk at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.base import tokenize
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.shards import open_shard, read_rows, verify
from semdyn.summary.provenance import provenance
from semdyn.summary.template import Template, place

CHUNK_BYTES = 32 * 2**20
OPEN_SHARDS = 16
_ROWS = 2**32  # an address is its location's number times this, plus its row


def trajectories(store: Store, ledger: Ledger) -> xr.Dataset:
    """Return the lazy dataset of `status` and all variables that the summary leaves out.

    Each run of the grid gets an address, which says where it is stored, or −1. Every variable is a
    dask map over the array of addresses, so a chunk reads only the shards that hold its runs.
    """
    store, locations = Store(store.root.absolute()), ledger.locations
    template = Template(ledger.sweep, (location.header for location in locations))
    addresses = np.full((len(ledger.sweep.points) + 1) * len(ledger.sweep.seeds), -1)
    for number, location in enumerate(locations):
        addresses[location.places] = number * _ROWS + location.rows
    runs = template.spread(np.where(addresses < 0, -1, np.arange(len(addresses))))
    addresses = template.spread(addresses)

    stored = [set(template.names_in(location.header)) for location in locations]
    arrays = {}
    for name, variable in template.variables.items():
        if variable.in_summary:
            continue
        shape = template.shape(name)
        load: Callable[[Array], Array]
        if name == "epoch" and template.counts_epochs:
            indices, load = runs, template.epochs
        else:
            sources = [
                (at.shard.name, at.shard.sha256, at.block) if name in names else None
                for at, names in zip(locations, stored, strict=True)
            ]
            indices, load = addresses, _Loader(store, name, shape, sources)
        token = tokenize(str(store.root), ledger.state, name)
        chunks = chunk_shape(addresses.shape, CHUNK_BYTES // (8 * math.prod(shape)))
        where = dask.array.from_array(indices, chunks=chunks, name=f"address-{token}")
        arrays[name] = where.map_blocks(
            load,
            name=f"{name}-{token}",
            chunks=where.chunks + tuple((size,) for size in shape),
            new_axis=range(where.ndim, where.ndim + len(shape)),
            meta=np.empty((0,) * (where.ndim + len(shape))),
        )
    return template.dataset(arrays, ledger.status).assign_attrs(
        provenance(ledger.used, ledger.failed_measures)
    )


def chunk_shape(shape: Sequence[int], cells: int) -> tuple[int, ...]:
    """Return a chunk of about `cells` cells that are adjacent in C order, as a shard's runs are."""
    chunks: list[int] = []
    for size in reversed(shape):
        chunks.insert(0, max(1, min(size, cells)))
        cells //= size
    return tuple(chunks)


@dataclass(frozen=True, eq=False)
class _Loader:
    """Reads one variable for a chunk of addresses."""

    store: Store
    variable: str
    shape: tuple[int, ...]
    sources: Sequence[tuple[str, str, int] | None]  # each location's shard, checksum and block

    def __call__(self, addresses: Array) -> Array:
        numbers, rows = np.divmod(addresses.ravel(), _ROWS)
        values = np.full((addresses.size, *self.shape), np.nan)
        for number in np.unique(numbers[numbers >= 0]):
            source = self.sources[number]
            if source:
                name, sha256, block = source
                version = _verified(self.store, name, sha256)
                places = np.flatnonzero(numbers == number)
                span = slice(rows[places].min(), rows[places].max() + 1)
                with NETCDF4_PYTHON_LOCK:  # xarray's own: dask may call this from many threads
                    read = read_rows(_open(self.store, name, version), block, self.variable, span)
                place(values, places, read[rows[places] - span.start])
        return values.reshape(*addresses.shape, *self.shape)


_OPEN: dict[tuple[Store, str, int], Any] = {}


def _open(store: Store, name: str, version: int) -> Any:
    """Open a shard. The last few stay open, since opening one takes longer than reading from it."""
    key = store, name, version
    _OPEN[key] = _OPEN.pop(key) if key in _OPEN else open_shard(store, name)  # the newest is last
    if len(_OPEN) > OPEN_SHARDS:
        _OPEN.pop(next(iter(_OPEN))).close()
    return _OPEN[key]


def _verified(store: Store, name: str, sha256: str) -> int:
    """Verify a shard's checksum once after each change to its file. Returns the time of that."""
    path = store.shard(name)
    changed = path.stat().st_ctime_ns if path.exists() else 0
    try:
        _verify_once(store, name, sha256, changed)
    except DamagedError as error:
        raise InputError(f"{error}. `semdyn resume {store.root}` trains its runs again.") from None
    return changed


@lru_cache(maxsize=100_000)
def _verify_once(store: Store, name: str, sha256: str, changed: int) -> None:
    verify(store, name, sha256)
