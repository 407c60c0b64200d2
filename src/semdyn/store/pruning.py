"""Finds and frees what a sweep, as last started, will never read again.

A kill at any step loses nothing. A shard counts while it has its sidecar, so a sidecar is deleted
before its shard. A partly used shard is deleted only once its needed rows are committed under a new
name. Until then both count, and they hold the same numbers.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import SetbackError
from semdyn.store.block import Header, group_by_point, pairs
from semdyn.store.files import DamagedError, files_in, read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.job_records import note_stored_hours
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import Round
from semdyn.store.shards import Shard, open_shard, verify, write_results
from semdyn.store.trainings import StoredTraining
from semdyn.sweep.point import WEIGHTS, digest

Masks = Sequence[Array]  # for each block of a shard, which of its rows stay
_SHARD_NAME = re.compile(r"[0-9a-f]{16}")
_STORED_NAME = re.compile(r"((shards|checkpoints)-)?[0-9a-f]{16,24}")


@dataclass(frozen=True, eq=False)
class Unused:
    """What `prune` frees. Only files with semdyn's own names are ever listed."""

    store: Store
    kept: Sequence[Shard]  # all that stay, whole or in part
    whole: Sequence[Shard]  # those that go
    partly: Mapping[Shard, Masks]  # those that are written again with fewer runs
    files: Mapping[str, Sequence[Path]]  # all else, by kind

    @classmethod
    def find(cls, ledger: Ledger) -> Self:
        """Find what a ledger's sweep has no use for. This reads only records and sizes."""
        store, manifests = ledger.store, _unfinished_manifests(ledger)
        sources = {name for manifest in manifests for name in manifest.sources or ()}
        masks = _needed_rows(ledger, sources)
        kept = _without_copies(masks, sources)
        partly = {shard: masks[shard] for shard in kept if not all(map(np.all, masks[shard]))}
        whole = [shard for shard in ledger.shards if shard not in kept]

        # A damaged shard is the controller's to deal with.
        pending = {m.name for m in manifests} | {error.path.stem for error in ledger.damage}
        committed = {shard.name for shard in ledger.shards}
        unchanged = {shard.name for shard in kept if shard not in partly}
        sweep = ledger.sweep
        points = [*sweep.points, *(point for manifest in manifests for point in manifest.points)]
        points += store.candidates().points if sweep.refinement else []
        inputs = {name for point in points for name in point.input_digests}
        set_aside = [
            p for end in (".nc", ".json", ".npz") for p in _files_except(store.damaged, end, ())
        ]
        files = {
            "checkpoints": _files_except(store.checkpoints, ".npz", pending),
            "manifests": _files_except(store.manifests, ".json", pending | unchanged),
            "inputs": _files_except(store.inputs.folder, ".npz", inputs),
            "logs": list(_unused_logs(ledger, pending | {shard.first_name for shard in kept})),
            "files set aside": [] if ledger.left.any() else set_aside,
            "leftovers": [
                *_files_except(store.shards, ".nc", pending | committed),
                *store.temporary_files(),
            ],
        }
        if store.candidates_file.exists() and not sweep.refinement:
            files["leftovers"].append(store.candidates_file)
        return cls(store, list(kept), whole, partly, files)

    @property
    def runs(self) -> int:
        """The number of stored results to be freed. Each phase of a run counts."""
        whole = sum(len(pairs(block["runs"])) for shard in self.whole for block in shard.blocks)
        return whole + sum(int((~mask).sum()) for masks in self.partly.values() for mask in masks)

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes to be freed, by kind. Those in partly used shards are estimated."""
        store, sizes = self.store, {}
        if self.whole:
            sidecars = _bytes(store.sidecar(shard.name) for shard in self.whole)
            sizes["shards"] = sidecars + sum(shard.size for shard in self.whole)
        if self.partly:
            sizes["parts of shards"] = sum(
                _row_bytes(Header.from_json(block)) * int((~mask).sum())
                for shard, masks in self.partly.items()
                for block, mask in zip(shard.blocks, masks, strict=True)
            )
        return sizes | {kind: _bytes(paths) for kind, paths in self.files.items() if paths}


def _unfinished_manifests(ledger: Ledger) -> list[Manifest]:
    """Return the manifests that a further round may continue, with their checkpoints."""
    if not ledger.due.any():
        return []
    store, found = ledger.store, []
    committed = {shard.name for shard in ledger.shards}
    for path in _files_except(store.manifests, ".json", committed):
        with suppress(DamagedError, FileNotFoundError):
            manifest = Manifest.read(store, path.stem)
            wanted = len(ledger.index.find(manifest.runs)[0]) > 0
            if wanted and manifest.versions == ledger.sweep.versions:
                found.append(manifest)
    return found


def _needed_rows(ledger: Ledger, sources: Collection[str]) -> dict[Shard, Masks]:
    """Mark the rows that hold the sweep's results, and those that would spare it training."""
    masks = {
        shard: [
            np.full(sum(len(seeds) for _, seeds in block["runs"]), shard.name in sources)
            for block in shard.blocks
        ]
        for shard in ledger.shards
    }
    for location in ledger.locations:
        masks[location.shard][location.block][location.rows] = True
    if not all(mask.all() for own in masks.values() for mask in own):  # else no points are parsed
        for stored, seeds in _reusable(ledger, masks):
            masks[stored.shard][stored.block][[stored.rows[seed] for seed in seeds]] = True
    return dict(masks)


def _reusable(
    ledger: Ledger, results: Mapping[Shard, Masks]
) -> Iterator[tuple[StoredTraining, set[int]]]:
    """Yield the seeds to keep of trainings that were stored with other measures or versions.

    All copies of a run stay until it is finished. After that, a copy stays if it has kept more
    weights than the run's results have, since a further phase or measure could continue from them.
    """
    sweep, seeds = ledger.sweep, np.array(ledger.sweep.seeds)
    wanted: dict[str, set[int]] = defaultdict(set)
    unfinished: dict[str, set[int]] = defaultdict(set)
    for point, own, left in zip(sweep.points, sweep.wanted, ledger.due, strict=True):
        wanted[point.training_id].update(seeds[own].tolist())
        unfinished[point.training_id].update(seeds[left].tolist())
    coming = {p.training_id for p in ledger.store.candidates().points} if sweep.refining else set()
    for name, copies in ledger.trainings.items():
        for stored in copies:
            yield stored, {*stored.seeds} if name in coming else unfinished[name] & {*stored.seeds}
        with_weights = [s for s in copies if s.weights != "none" and not s.outdated_ways]
        lacking = set(wanted[name])
        for weights in reversed(WEIGHTS):
            alike = [stored for stored in with_weights if stored.weights == weights]
            for stored in alike:
                mask = results[stored.shard][stored.block]
                lacking -= {seed for seed, row in stored.rows.items() if mask[row]}
            for stored in alike:
                yield stored, lacking & {*stored.seeds}
                lacking -= {*stored.seeds}


def _without_copies(masks: dict[Shard, Masks], sources: Collection[str]) -> dict[Shard, None]:
    """Return the shards that stay, in order.

    A `prune` that was killed may have left a shard in two forms, of which one holds all runs of the
    other. The smallest form that has all needed runs stays, and its entry in `masks` is updated.
    """
    forms = defaultdict(list)
    for shard in masks:
        forms[shard.first_name, shard.first_sha256].append(shard)
    kept = []
    for own in forms.values():
        if len(own) == 1:
            kept += own if any(map(np.any, masks[own[0]])) else []
            continue
        runs = {shard: [pairs(block["runs"]) for block in shard.blocks] for shard in own}
        needed = {
            block[row]
            for shard in own
            for block, mask in zip(runs[shard], masks[shard], strict=True)
            for row in np.flatnonzero(mask).tolist()
        }
        if any(shard.name in sources for shard in own):  # a job is yet to read it
            kept += own
            masks |= {s: [np.ones_like(mask) for mask in masks[s]] for s in own}
        elif needed:
            enough = [s for s in own if needed <= {run for block in runs[s] for run in block}]
            best = min(enough, key=lambda shard: sum(map(len, runs[shard])))
            masks[best] = [np.array([run in needed for run in block]) for block in runs[best]]
            kept.append(best)
    return dict.fromkeys(kept)


def _unused_logs(ledger: Ledger, shards: Collection[str]) -> Iterator[Path]:
    """Yield the logs of jobs on other shards than these, and of rounds with only such jobs.

    The rounds since the last start keep their logs, since `status` may point to them.
    """
    store = ledger.store
    recent = {round_.name for round_ in Round.all(store)}
    for folder in store.round_folders(store.logs):
        if folder.name in recent:
            continue
        about = {
            path: {*_SHARD_NAME.findall(str(path.relative_to(folder)))}
            for path in sorted(folder.rglob("*.log"))
        }
        jobs = [path for path, names in about.items() if names]
        stale = [path for path in jobs if about[path].isdisjoint(shards)]
        if stale and stale == jobs:
            yield from (path for path, names in about.items() if not names)
        yield from stale  # last, since only they show that the round's other logs are unused


def _files_except(folder: Path, suffix: str, names: Collection[str]) -> list[Path]:
    """Return the files that semdyn has stored in a folder, except those with some names."""
    paths = files_in(folder, suffix)
    return [path for path in paths if _STORED_NAME.fullmatch(path.stem) and path.stem not in names]


def _row_bytes(header: Header) -> int:
    shapes = ([header.sizes[dim] for dim in v.dims] for v in header.variables.values())
    return 8 * sum(map(math.prod, shapes))


def _bytes(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):  # the sweep may be running
            total += path.lstat().st_size
    return total


def free(unused: Unused) -> None:
    """Delete what is unused. The caller holds the lease, and no job of the sweep is alive."""
    store = unused.store
    if unused.whole or unused.partly:
        try:
            for shard in unused.kept:
                verify(store, shard.name, shard.sha256)
        except DamagedError as error:  # what would be deleted may be needed to make up for it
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
    for shard, masks in unused.partly.items():  # last, since it needs space on the disk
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
    headers = {
        n: _header_of_rows(Header.from_json(shard.blocks[n]), own) for n, own in rows.items()
    }
    name = shard.first_name + digest([header.runs for header in headers.values()])[:8]
    with open_shard(store, shard.name) as file:
        groups = [(headers[n], partial(_read_rows, file[f"block{n}"], rows[n])) for n in rows]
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


def _header_of_rows(header: Header, rows: Array) -> Header:
    runs = pairs(header.runs)
    return replace(
        header,
        runs=group_by_point(runs[row] for row in rows.tolist()),
        diverged=np.flatnonzero(np.isin(rows, header.diverged)).tolist(),
    )


def _read_rows(group: Any, rows: Array, variable: str, window: slice) -> Array:
    stretches = np.split(rows[window], np.flatnonzero(np.diff(rows[window]) > 1) + 1)
    return np.concatenate([group[variable][own[0] : own[-1] + 1] for own in stretches])
