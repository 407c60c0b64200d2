"""The shards that would finish a sweep."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semdyn.planning.cutting import cut
from semdyn.planning.options import Options
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.sweep.point import Point
from semdyn.sweep.sweep import Sweep


@dataclass(frozen=True, eq=False)
class Plan:
    """What is left of a sweep, cut into jobs."""

    ledger: Ledger
    manifests: Sequence[Manifest]

    @property
    def done(self) -> int:
        """The number of stored runs."""
        return int(self.ledger.finished.sum())

    @property
    def todo(self) -> int:
        """The number of runs that are not stored."""
        return self.ledger.sweep.n_runs - self.done

    @property
    def seconds(self) -> float:
        """The expected time of all jobs together."""
        return sum(manifest.seconds for manifest in self.manifests)

    @property
    def memory(self) -> float:
        """The expected peak of the largest job, in bytes."""
        return max((manifest.memory for manifest in self.manifests), default=0)

    @property
    def disk(self) -> float:
        """The expected size of the new shards, in bytes."""
        return sum(
            8.0 * point.numbers * len(seeds)
            for manifest in self.manifests
            for point, (_, seeds) in zip(manifest.points, manifest.runs, strict=True)
        )


def with_frozen_autos(sweep: Sweep, ledger: Ledger) -> Sweep:
    """The sweep with each `auto` as it was first resolved, so that added seeds match the old."""
    stored = _stored_points(ledger)
    return replace(sweep, points=[_frozen(p, stored.get(p.id, p)) for p in sweep.points])


def _frozen(point: Point, old: Point) -> Point:
    same = (old.network, old.train, old.record) == (point.network, point.train, point.record)
    return point if same else replace(old, inputs=point.inputs)


def _stored_points(ledger: Ledger) -> dict[str, Point]:
    stored = {data["id"]: data for shard in ledger.shards for data in shard.points}
    return {name: Point.from_json(data, {}) for name, data in stored.items()}


def make_plan(store: Store, ledger: Ledger, options: Options, *, retry: bool = True) -> Plan:
    """Unless `retry`, runs whose own table or measure has failed are left alone."""
    sweep = with_frozen_autos(ledger.sweep, ledger)
    wanted = ledger.left
    for failure in ledger.failures:
        if not (retry or failure.of_job):
            wanted.flat[ledger.index.find(failure.runs)[1]] = False

    # A shard that was cut before keeps its runs: that saves its checkpoint, and batches that stay
    # the same give the same bits however often the sweep is interrupted.
    kept, points = [], {point.id: point for point in sweep.points}
    for manifest, begun in _unfinished(store, ledger):
        places = ledger.index.find(manifest.runs)[1]
        as_before = manifest.cut == options.cut and len(places) == manifest.n_runs
        as_before = as_before and manifest.memory <= options.memory_gb * 1e9
        as_before = as_before and all(points.get(point.id) == point for point in manifest.points)
        if (begun or as_before) and len(places) and wanted.flat[places].all():
            wanted.flat[places] = False
            kept.append(manifest)
    seeds = np.array(sweep.seeds)
    todo = [
        (sweep.points[i], seeds[wanted[i]].tolist())
        for i in np.flatnonzero(wanted.any(axis=1)).tolist()
    ]
    manifests = sorted([*kept, *cut(todo, options)], key=lambda manifest: -manifest.seconds)
    return Plan(ledger, manifests)


def _unfinished(store: Store, ledger: Ledger) -> list[tuple[Manifest, bool]]:
    """Stored manifests without a shard, and whether each has a checkpoint; those that do first."""
    committed, found = {shard.name for shard in ledger.shards}, []
    for path in sorted(store.manifests.glob("*.json")):
        if path.stem not in committed:
            with suppress(DamagedError, FileNotFoundError):  # its runs are simply cut anew
                found.append(
                    (Manifest.read(store, path.stem), store.checkpoint(path.stem).exists())
                )
    return sorted(found, key=lambda pair: not pair[1])


def reasons(plan: Plan) -> list[str]:
    """Why a folder that has results would train anything."""
    ledger = plan.ledger
    lines = [f"{error}, and is redone" for error in ledger.damage]
    stored = _stored_points(ledger)
    if not stored:
        return lines
    keys = [_flat(point) for point in list(stored.values())[:_COMPARED]]
    counts: Counter[str] = Counter()
    compared = 0
    for point, left in zip(ledger.sweep.points, ledger.left.sum(axis=1), strict=True):
        if not left:
            continue
        if point.id in stored:
            counts["are seeds that their point lacks"] += left
        elif (compared := compared + 1) > _COMPARED:
            counts["are at other new points"] += left
        else:
            new = _flat(point)
            changes = (
                [k for k in sorted({*new, *old}) if new.get(k) != old.get(k)] for old in keys
            )
            nearest = min(changes, key=len)
            names = ", ".join(nearest)
            counts[f"are at points that differ from the nearest stored one in: {names}"] += left
    return lines + [f"{count:,} runs {why}" for why, count in counts.most_common()]


# Each new point is held against each stored one, so only so many of either are looked at.
_COMPARED = 500


def _flat(point: Point) -> dict[str, Any]:
    keys = {**point.network, **point.train, **point.record}
    return {
        "model": point.data[:2],
        "the content of an input file": point.data.input,
        "data_seed": point.data_seed,
        "extra": point.extra,
        "the algorithm's version": point.algorithm_version,
        **point.data.keys,
        **{name: value for name, value in keys.items() if name not in point.auto},
    }
