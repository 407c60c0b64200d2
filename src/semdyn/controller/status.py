"""A sweep's status and its time left, from the disk and the queue alone."""

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from semdyn.cluster.queue import QueueError, SlurmJob, slurm_jobs
from semdyn.controller.progress import Pending, measuring_time, wall_time, work_left
from semdyn.planning.cost import START_SECONDS
from semdyn.planning.refinement import describe_refinement
from semdyn.store.block import Status
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.files import DamagedError, read_if_sound
from semdyn.store.folder import Store
from semdyn.store.lease import Process, holder
from semdyn.store.ledger import Ledger
from semdyn.store.origins import remarks
from semdyn.store.rounds import Progress, Round
from semdyn.wording import counted, sentence

# Shards shorter than this say more about start-up than about the device's speed.
CALIBRATING_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class SweepStatus:
    """A sweep's stored runs, its controller and its jobs, at one moment."""

    store: Store
    ledger: Ledger
    controller: Process | None = None
    pending: Pending = field(default_factory=dict)  # of the last round
    working: Mapping[str, Progress] = field(default_factory=dict)  # running jobs, by shard
    jobs: Sequence[SlurmJob] = ()
    queue_error: str | None = None
    refusal: str | None = None  # why sbatch takes no further job for now

    @classmethod
    def read(cls, store: Store, recent: Self | None = None) -> Self:
        """Read the present status.

        It looks for live processes before it counts the shards, so that the counts of an idle sweep
        are final. To spare SLURM, it reuses the queue of a `recent` status, unless the controller
        has changed since, or jobs have begun or ceased to run.
        """
        controller = holder(store)
        pending: Pending = {}
        working, refusal = {}, None
        rounds = Round.all(store)
        if rounds:
            working = rounds[-1].progress()
            if controller:
                refusal = rounds[-1].refusal()
            with suppress(DamagedError, FileNotFoundError):
                pending = rounds[-1].shards()
        if recent and (recent.controller, bool(recent.working)) == (controller, bool(working)):
            jobs, queue_error = recent.jobs, recent.queue_error
        else:
            try:
                jobs, queue_error = slurm_jobs(store), None
            except QueueError as error:
                jobs, queue_error = [], str(error)
        ledger = Ledger.read(store, store.sweep())
        if controller:  # a shared disk may show a shard only after its sidecar
            damage = [error for error in ledger.damage if error.path.stem not in pending]
            ledger = replace(ledger, damage=damage)
        stored = {shard.name for shard in ledger.shards}
        pending = {name: size for name, size in pending.items() if name not in stored}
        return cls(store, ledger, controller, pending, working, jobs, queue_error, refusal)

    @property
    def active(self) -> bool:
        """Whether a controller or any job is alive."""
        return bool(self.controller or self.jobs or self.working)

    @property
    def complete(self) -> bool:
        """Whether all runs are stored, and summary.nc and the report show them."""
        return self.ledger.complete and self.published

    @cached_property
    def published(self) -> bool:
        """Whether summary.nc and the report show what is stored."""
        return self.ledger.is_published(self.store, every_byte=False)

    @property
    def figure_problems(self) -> list[str]:
        """A message for each figure that the report lacks."""
        record = read_if_sound(self.store.published) if self.published else None
        return list(record.get("problems", [])) if record else []

    @property
    def obstacle(self) -> str | None:
        """SLURM's reason why no job can start. None if one runs, or only waits for its turn."""
        if self.working or not all(job.blocked for job in self.jobs):
            return None
        return ", ".join(dict.fromkeys(job.reason for job in self.jobs)) or self.refusal

    @property
    def remarks(self) -> list[str]:
        """Notes on jobs that train, or trained, in a slower or other way than was planned."""
        fallbacks = Counter(text for job in self.working.values() for text in job.fallbacks)
        of_running_jobs = [
            f"{sentence(text).rstrip('.')} ({counted(count, 'running job')})."
            for text, count in fallbacks.items()
        ]
        return [*of_running_jobs, *remarks(self.ledger.used)]

    @property
    def seconds_left(self) -> float | None:
        """The plan's estimate, scaled by how long the finished shards took against theirs.

        It is None if no job can start.
        """
        if not self.pending or self.obstacle:
            return 0.0 if self.ledger.complete else None
        ratios = [
            shard.seconds / (shard.estimate - START_SECONDS)
            for shard in self.ledger.used
            if max(shard.seconds, shard.estimate - START_SECONDS) > CALIBRATING_SECONDS
        ]
        ratio = statistics.median(ratios) if ratios else 1
        running = {name: job.runs for name, job in self.working.items()}
        runs_done = checkpointed_runs(self.store) | running
        pending = {
            name: (runs, START_SECONDS + (seconds - START_SECONDS) * ratio)
            for name, (runs, seconds) in self.pending.items()
        }
        training = wall_time(work_left(pending, runs_done), len(self.working))
        return max(training, measuring_time(pending, self.working))

    def _runs_of(self, shards: Iterable[str]) -> int:
        """Count the whole runs in some pending shards. A shard's own count is of phases."""
        if not self.ledger.sweep.phased:
            return sum(self.pending[name][0] for name in shards)
        manifests = filter(None, (read_if_sound(self.store.manifest(name)) for name in shards))
        return self.ledger.missing_among([run for each in manifests for run in each["runs"]])

    def to_json(self) -> dict[str, Any]:
        """Return the status for `--json`. Counts are runs; `missing` has running and queued too."""
        ledger, controller = self.ledger, self.controller
        missing = ledger.count(Status.MISSING)
        running = self._runs_of(self.pending.keys() & self.working.keys())
        waiting = self._runs_of(self.pending) - running if controller or self.jobs else 0
        running = min(running, missing)
        return {
            "name": ledger.sweep.name,
            "runs": ledger.sweep.n_runs,
            "done": ledger.count(Status.DONE),
            "missing": missing,
            "diverged": ledger.count(Status.DIVERGED),
            "failed": ledger.count(Status.FAILED),
            "active": self.active,
            "published": self.published,
            "running": running,
            "queued": min(waiting, missing - running),
            "seconds_left": self.seconds_left,
            "controller": {"host": controller.host, "pid": controller.pid} if controller else None,
            "slurm_jobs": [vars(job) for job in self.jobs],
            "queue_error": self.queue_error,
            "refusal": self.refusal,
            "obstacle": self.obstacle,
            "remarks": self.remarks,
            "failures": [
                {"runs": count, "error": failure.error, "log": str(self.store.root / failure.log)}
                for failure, count in ledger.standing_failures()
            ],
            "failed_measures": [
                each._asdict() | {"log": str(self.store.root / each.log) if each.log else each.log}
                for each in ledger.failed_measures
            ],
            "refinement": describe_refinement(ledger.sweep) if ledger.sweep.refinement else None,
            "damaged": [str(error) for error in ledger.damage],
        }
