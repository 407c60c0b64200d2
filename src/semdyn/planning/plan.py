"""Plans the shards that would finish a sweep.

An `Outlook` tells where a plan's jobs run, why there, and how long they take side by side.
"""

import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.paths import path_and_reason
from semdyn.planning.cutting import cut_in_turns
from semdyn.planning.families import families
from semdyn.planning.options import JobOptions
from semdyn.planning.redrawing import expected_draws, refuse_changed_draws
from semdyn.planning.updating import refuse_newer
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger
from semdyn.store.manifest import Manifest
from semdyn.store.trainings import StoredTraining
from semdyn.sweep.point import Point
from semdyn.sweep.sweep import Sweep
from semdyn.wording import counted

RECORD_BYTES = 700  # of a point, as JSON
PATHS = ("compiled", "kernel", "torch", "loop")  # the fastest first


@dataclass(frozen=True, eq=False)
class Plan:
    """What is left of a sweep, cut into jobs."""

    ledger: Ledger
    manifests: Sequence[Manifest]  # the shards of the next round
    # Shards that wait for weights from the next round. They are estimates, and are cut again later.
    later: Sequence[Manifest] = ()

    @property
    def jobs(self) -> list[Manifest]:
        """The manifests of all rounds."""
        return [*self.manifests, *self.later]

    @property
    def done(self) -> int:
        """The number of runs that are stored, with all their phases and measures."""
        sweep = self.ledger.sweep
        return sweep.n_runs - int(sweep.in_any_phase(self.ledger.due).sum())

    @property
    def todo(self) -> int:
        """The number of runs that are not done."""
        return self.ledger.sweep.n_runs - self.done

    @property
    def trainings(self) -> int:
        """The phases of runs that are still to be trained. Shared ones count once."""
        return sum(job.n_runs if job.trainings is None else job.trainings for job in self.jobs)

    @property
    def seconds(self) -> float:
        """The expected time of all jobs together."""
        return sum(job.seconds for job in self.jobs)

    @property
    def memory(self) -> float:
        """The expected peak of the largest job, in bytes."""
        return max((job.memory for job in self.jobs), default=0)

    @property
    def disk(self) -> float:
        """The expected size of the new shards and records, and of the summary, in bytes."""
        if not self.jobs:
            return 0
        sweep = self.ledger.sweep
        # A point is in sweep.json, and in the manifest and the sidecar of each of its shards.
        records = len(sweep.points) + 2 * sum(len(job.points) for job in self.jobs)
        results = sum(
            8.0 * (point.numbers + point.kept_numbers) * len(seeds)
            for job in self.jobs
            for point, (_, seeds) in zip(job.points, job.runs, strict=True)
        )
        return sweep.summary_bytes + RECORD_BYTES * records + results


def free_bytes(path: Path) -> int:
    """Return the free space on the disk where a path is or would be. A quota may leave less."""
    return shutil.disk_usage(next(p for p in (path, *path.absolute().parents) if p.exists())).free


def with_frozen_autos(sweep: Sweep, stored: Mapping[str, Sequence[StoredTraining]]) -> Sweep:
    """Return the sweep with each `auto` as it was resolved for the stored runs.

    Added seeds then match the old ones. Stored trainings that are outdated are ignored.
    """
    if not stored:
        return sweep
    done: dict[str, Point] = {}

    def frozen(point: Point) -> Point:
        previous = done[point.previous.id] if point.previous else None
        if previous and previous is not point.previous:
            point = replace(point, previous=previous, network=previous.network)
        sound = (own.point for own in stored.get(point.training_id, ()) if not own.outdated_ways)
        old = next(sound, point)
        if old.resolved == point.resolved:
            return point
        sections = {"network": old.network, "train": old.train, "record": old.record}
        coordinates = {**point.coordinates, **old.coordinates}
        return replace(point, **sections, steps=old.steps, coordinates=coordinates)  # type: ignore[arg-type]

    for point in sweep.points:
        for phase in point.phases_after(lambda phase: phase.id in done):
            done[phase.id] = frozen(phase)
    return replace(sweep, points=[done[point.id] for point in sweep.points])


def make_plan(store: Store, ledger: Ledger, options: JobOptions, *, retry: bool = True) -> Plan:
    """Plan the runs that the ledger lacks.

    With `retry`, this is the plan with which a command starts. Without it, it is the plan of a
    later round, which leaves out the runs whose own table or measure has failed, and does not check
    the draws again.
    """
    wanted = ledger.due
    if wanted.any():
        refuse_newer(ledger)
    if retry:
        refuse_changed_draws(ledger)
    stored = ledger.trainings if wanted.any() else {}
    sweep = with_frozen_autos(ledger.sweep, stored)
    if sweep.phased:
        wanted |= _lacking_weights(sweep, wanted, stored)
    for failure in ledger.failures:
        if not (retry or failure.of_job):
            wanted.flat[ledger.index.find(failure.runs)[1]] = False

    # A shard that was cut before keeps its runs: that saves its checkpoint, and batches that stay
    # the same give the same bits however often the sweep is interrupted.
    kept, points = [], {point.id: point for point in sweep.points}
    for manifest, begun in _unfinished(store, ledger):
        places = ledger.index.find(manifest.runs)[1]
        as_before = (
            manifest.cut == options.cut
            and len(places) == manifest.n_runs
            and options.fits(manifest)
            and all(points.get(point.id) == point for point in manifest.points)
        )
        if (begun or as_before) and len(places) and wanted.flat[places].all():
            wanted.flat[places] = False
            kept.append(manifest)
    seeds = np.array(sweep.seeds)
    todo = [
        (sweep.points[i], seeds[wanted[i]].tolist())
        for i in np.flatnonzero(wanted.any(axis=1)).tolist()
    ]
    coming: dict[str, set[int]] = defaultdict(set)
    if sweep.phased:
        for manifest in kept:
            for point, (_, own) in zip(manifest.points, manifest.runs, strict=True):
                coming[point.training_id].update(own if point.keep != "none" else ())
    now, later = cut_in_turns(families(todo, stored, coming), options)
    if ledger.failed_measures:  # their runs are stored, perhaps in a shard of the same name
        attempt = 1 + max(shard.attempt for shard in ledger.shards)
        now = [replace(manifest, attempt=attempt) for manifest in now]
    draws = expected_draws(ledger)
    manifests = [manifest.held_to(draws) for manifest in (*kept, *now)]
    return Plan(ledger, sorted(manifests, key=lambda manifest: -manifest.seconds), later)


def _lacking_weights(
    sweep: Sweep, left: Array, stored: Mapping[str, Sequence[StoredTraining]]
) -> Array:
    """Return the mask, (point, seed), of runs that later phases need but that kept no weights.

    They must be trained again. Storing them once more, with weights, makes that the last time.
    """
    needed, lacking = np.zeros_like(left), np.zeros_like(left)
    for phase in reversed(range(sweep.chains.shape[1] - 1)):
        points, later = sweep.chains[:, phase], sweep.chains[:, phase + 1]
        np.logical_or.at(needed, points, left[later] | needed[later])
    for row in np.flatnonzero(needed.any(axis=1)).tolist():
        point = sweep.points[row]
        if point.trains and point.keep != "none":
            kept = [
                seed for own in stored.get(point.training_id, []) for seed in own.serves([], True)
            ]
            lacking[row] = needed[row] & ~np.isin(sweep.seeds, kept)
    return lacking


def _unfinished(store: Store, ledger: Ledger) -> list[tuple[Manifest, bool]]:
    """Return the stored manifests that have no shard, each with whether it has a checkpoint.

    Those with a checkpoint come first. Those of other versions are left out, since their
    checkpoints hold outdated work.
    """
    committed, found = {shard.name for shard in ledger.shards}, []
    for path in sorted(store.manifests.glob("*.json")):
        if path.stem not in committed:
            with suppress(DamagedError, FileNotFoundError):  # its runs are simply cut anew
                manifest = Manifest.read(store, path.stem)
                if manifest.versions == ledger.sweep.versions:
                    found.append((manifest, store.checkpoint(path.stem).exists()))
    return sorted(found, key=lambda pair: not pair[1])


_DEVICE_NAMES = {"cuda": "a GPU", "cpu": "the CPU"}


@dataclass(frozen=True)
class Outlook:
    """Describes some jobs under the options that they will run with."""

    jobs: Sequence[Manifest]
    options: JobOptions

    def on(self, device: str) -> list[Manifest]:
        """Return the jobs that run on a device."""
        return [job for job in self.jobs if job.device_under(self.options.device) == device]

    @property
    def device(self) -> str:
        """`cuda` if any job needs a GPU, and else `cpu`."""
        return "cuda" if self.on("cuda") else self.options.first_device

    @property
    def where(self) -> str:
        """The jobs in words, such as `3 on cuda and 12 on cpu`."""
        counts = {device: len(self.on(device)) for device in _DEVICE_NAMES}
        return " and ".join(f"{count:,} on {device}" for device, count in counts.items() if count)

    @property
    def lanes(self) -> int:
        """The most jobs that run at once."""
        if self.options.profile:
            cap = str(self.options.profile["jobs"])
            return int(cap) if cap.isdigit() else max(len(self.jobs), 1)  # "unlimited"
        return sum(self._slots(device) for device in _DEVICE_NAMES if self.on(device)) or 1

    @property
    def seconds(self) -> float:
        """The time from the start of the first job to the end of the last, without any queue."""
        times = [job.seconds for job in self.jobs]
        if self.options.on_cluster:
            return max([sum(times) / self.lanes, *times])
        busy = (
            sum(job.seconds for job in self.on(name)) / self._slots(name) for name in _DEVICE_NAMES
        )
        return max([*busy, *times])

    @property
    def reasons(self) -> list[str]:
        """Lines that say why runs go to their device. There are none without a GPU."""
        options, lines = self.options, []
        if options.device == "auto":
            for device, name in _DEVICE_NAMES.items():
                runs = sum((Counter(job.reasons) for job in self.on(device)), Counter())
                lines += [f"{counted(n, 'run')} on {name}: {why}" for why, n in runs.most_common()]
        elif options.device == "cuda" and self.jobs and options.cpu_rule == "train":
            lines.append(
                "every job asks for a GPU, as the profile says; set resources for train_cpu too, "
                "and the plan chooses for each shard"
            )
        if self.on("cuda"):
            lines.append("a GPU's speed is an assumption here; `semdyn doctor` measures it")
        return lines

    def paths(self, ledger: Ledger) -> dict[tuple[str, str], int]:
        """Count the whole runs by their path and its reason. The slowest phase decides."""
        found: dict[tuple[str, str], list[tuple[str, Sequence[int]]]] = defaultdict(list)
        for job in self.jobs:
            device = job.device_under(self.options.device)
            known: dict[Layout, tuple[str, str]] = {}
            for point, runs in zip(job.points, job.runs, strict=True):
                if point.layout not in known:
                    known[point.layout] = path_and_reason(point.layout.stepped, device)
                found[known[point.layout]].append(runs)
        kinds = sorted(found, key=lambda kind: (PATHS.index(kind[0]), kind[1]))
        ranks = np.zeros(ledger.due.shape, dtype=np.min_scalar_type(len(kinds)))
        for rank, kind in enumerate(kinds, 1):
            ranks.flat[ledger.index.find(found[kind])[1]] = rank
        sweep = ledger.sweep
        slowest = ranks[sweep.chains].max(axis=1)[sweep.in_any_phase(ledger.due)]
        counts = np.bincount(slowest, minlength=len(kinds) + 1)[1:].tolist()
        return {kind: count for kind, count in zip(kinds, counts, strict=True) if count}

    def _slots(self, device: str) -> int:
        return self.options.slots(device, beside_gpus=bool(self.on("cuda")))
