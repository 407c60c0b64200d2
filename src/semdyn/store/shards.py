"""Shards: netCDF4 files of results, each committed by a sidecar.

A shard is committed in two atomic steps:

1. `NAME.nc` is written under a temporary name, closed, hashed, synced and renamed.
2. The sidecar `NAME.json` is written in the same way. It holds the file's size and SHA-256, and the
   headers of its blocks.

Only the sidecar makes a shard count. A kill before the second step leaves a file that nobody reads
and that the next attempt replaces; the job's checkpoint is deleted only after both steps. A
committed shard is never edited.

Sidecars say which runs are where, so `scan` opens no netCDF file and compares only sizes. Whoever
reads values calls `verify` first, which checks every byte. The controller sets a damaged shard
aside, sidecar first, and its runs then count as missing.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.store.block import HELD_BYTES, LAST_VALUES, Block, Header, Status, grouped, pairs
from semdyn.store.files import (
    FORMAT,
    DamagedError,
    checksum,
    files_in,
    netcdf_errors,
    read_record,
    replacing,
    write_record,
)
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.origins import Origin, origins_from
from semdyn.sweep.draws import Draws
from semdyn.sweep.point import points_to_json
from semdyn.sweep.versions import Versions

# A shard's name and checksum, and the variables to read from each of some blocks.
ReadRequest = tuple[str, str, Mapping[int, Sequence[str]]]
Values = dict[int, dict[str, Array]]  # by block and variable
Reader = Callable[[str, slice], Array]  # gives a variable's values for some runs


@dataclass(frozen=True, eq=False)
class Shard:
    """A committed shard, as its sidecar describes it."""

    name: str
    size: int
    sha256: str
    blocks: Sequence[Mapping[str, Any]]  # `Header`s as JSON
    points: Sequence[Mapping[str, Any]]  # as `points_to_json` gives them, with each `auto` resolved
    seconds: float  # the time that its jobs took
    estimate: float  # the time that the plan expected
    origins: Sequence[Origin]  # the jobs that worked on it, or on the shards that it reused
    versions: Versions = field(default_factory=dict)  # of its measures and its training
    draws: Draws = field(default_factory=dict)  # the fingerprints of its tables and starts
    attempt: int = 0  # as in its manifest
    original: Sequence[str] | None = None  # its name and SHA-256 before `prune` took runs out

    @property
    def first_name(self) -> str:
        """The name under which its job stored it."""
        return self.original[0] if self.original else self.name

    @property
    def first_sha256(self) -> str:
        """The checksum with which its job stored it."""
        return self.original[1] if self.original else self.sha256


def write_shard(
    store: Store,
    manifest: Manifest,
    blocks: Sequence[Block],
    seconds: float,
    origins: Sequence[Origin],
    draws: Draws,
) -> None:
    """Write a shard, and then the sidecar that makes it count."""
    name, groups = manifest.name, grouped(blocks)
    readers = [(group.header, group.read) for group in groups]
    size, sha256 = write_results(store, name, readers, manifest.versions)
    stored = {point for group in groups for point, _ in group.header.runs}
    shard = Shard(
        name=name,
        size=size,
        sha256=sha256,
        blocks=[group.header.to_json() for group in groups],
        points=points_to_json([point for point in manifest.points if point.id in stored]),
        seconds=seconds,
        estimate=manifest.seconds,
        origins=origins,
        versions=manifest.versions,
        draws=draws,
        attempt=manifest.attempt or 0,
    )
    write_record(store.sidecar(name), vars(shard))


def write_results(
    store: Store, name: str, groups: Sequence[tuple[Header, Reader]], versions: Versions
) -> tuple[int, str]:
    """Write a shard's netCDF file. Returns its size and checksum, for the sidecar."""
    import netCDF4

    with replacing(store.shard(name)) as temporary:
        with netcdf_errors(temporary), netCDF4.Dataset(temporary, "w") as file:
            file.format_version = FORMAT
            file.versions = json.dumps(versions)
            for index, (header, read) in enumerate(groups):
                _write_group(file.createGroup(f"block{index}"), header, read)
        return temporary.stat().st_size, checksum(temporary)


def _write_group(group: Any, header: Header, read: Reader) -> None:
    runs = pairs(header.runs)
    for dim, size in {"run": len(runs), **header.sizes}.items():
        group.createDimension(dim, size)
    ids = np.array([point for point, _ in runs], dtype="S")
    group.createDimension("id_character", ids.itemsize)
    point = group.createVariable("point", "S1", ("run", "id_character"))
    point[:] = ids[:, None].view("S1")
    group.createVariable("seed", "i8", ("run",))[:] = [seed for _, seed in runs]
    status = np.full(len(runs), Status.DONE, dtype=np.int8)
    status[list(header.diverged)] = Status.DIVERGED
    group.createVariable("status", "i1", ("run",))[:] = status
    stored = {}
    for name, variable in header.variables.items():
        stored[name] = group.createVariable(name, "f8", ("run", *variable.dims), fill_value=False)
        stored[name].setncatts({"long_name": variable.long_name, "units": variable.units})
    for name, variable in stored.items():
        step = math.ceil(HELD_BYTES / 8 / max(math.prod(variable.shape[1:]), 1))
        for low in range(0, len(runs), step):
            window = slice(low, min(low + step, len(runs)))
            variable[window] = read(name, window)


def read_sidecar(store: Store, name: str) -> Shard:
    """Read a sidecar. Raises `DamagedError` unless its shard exists and has the right size."""
    record, path = read_record(store.sidecar(name)), store.shard(name)
    shard = Shard(**record | {"origins": origins_from(record.get("origins", ()))})
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        raise DamagedError(path, "is missing") from None
    if size != shard.size:
        raise DamagedError(path, f"has {size:,} bytes of {shard.size:,}")
    return shard


def scan(store: Store) -> tuple[list[Shard], list[DamagedError]]:
    """Return the committed shards and the damage to the others, from sidecars and sizes alone."""
    shards, damage = [], []
    for path in files_in(store.shards, ".json"):
        try:
            shards.append(read_sidecar(store, path.stem))
        except DamagedError as error:
            damage.append(error)
        except FileNotFoundError:  # set aside by the controller just now
            continue
    return shards, damage


def verify(store: Store, name: str, sha256: str) -> None:
    """Raise `DamagedError` unless every byte of a shard is as it was written."""
    path = store.shard(name)
    try:
        if checksum(path) != sha256:
            raise DamagedError(path, "does not match its checksum")
    except FileNotFoundError:
        raise DamagedError(path, "is missing") from None


def discard(store: Store, damage: DamagedError) -> None:
    """Set a damaged shard aside, so that its runs count as missing."""
    store.set_aside(store.sidecar(damage.path.stem))
    store.set_aside(store.shard(damage.path.stem))


def open_shard(store: Store, name: str) -> Any:
    """Open a shard as a `netCDF4.Dataset`. The caller has verified it."""
    import netCDF4

    file = netCDF4.Dataset(store.shard(name))
    file.set_auto_maskandscale(False)
    return file


def read_rows(file: Any, block: int, variable: str, rows: slice = slice(None)) -> Array:
    """Read some runs' values of one of `Header.readable` from an open shard."""
    stored = file[f"block{block}"].variables
    if variable in stored:
        return np.asarray(stored[variable][rows])
    return np.asarray(stored[LAST_VALUES[variable]][rows, -1])


def read_values(store: Store, request: ReadRequest) -> Values | DamagedError:
    """Verify a shard and read some of its variables. Damage is returned, and not raised."""
    name, sha256, wanted = request
    try:
        verify(store, name, sha256)
    except DamagedError as error:
        return error
    with open_shard(store, name) as file:
        return {block: {v: read_rows(file, block, v) for v in wanted[block]} for block in wanted}
