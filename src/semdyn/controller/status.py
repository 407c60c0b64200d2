"""A sweep's status and its time left, from the disk and the queue alone."""

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from semdyn.cluster.queue import QueueError, SlurmJob, slurm_jobs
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
Pending = Mapping[str, tuple[int, float]]  # unfinished shards: their runs and expected seconds


@dataclass(frozen=True, eq=False)
class SweepStatus:
    """A sweep's stored runs, its controller and its jobs, at one moment."""

    store: Store
    ledger: Ledger
    controller: Process | None = None
    pending: Pending = field(default_factory=dict)  # of the last round
    working: Mapping[str, Progress] = field(default_factory=dict)
    jobs: Sequence[SlurmJob] = ()
    queue_error: str | None = None
    refusal: str | None = None  # why sbatch takes no further job for now

    @classmethod
    def read(cls, store: Store, recent: Self | None = None) -> Self:
        """The status now. What is alive is asked first, so an idle sweep's counts are final.

        A `recent` status stands in for the queue, unless the controller or the last job has ended.
        """
        controller, refusal = holder(store), None
        pending: Pending = {}
        working: dict[str, Progress] = {}
        for round_ in Round.all(store)[-1:]:
            working, refusal = round_.progress(), round_.refusal() if controller else None
            with suppress(DamagedError, FileNotFoundError):
                pending = round_.shards()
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
    def obstacle(self) -> str | None:
        """SLURM's reason, if no job is at work and none is only waiting for its turn."""
        if self.working or not all(job.blocked for job in self.jobs):
            return None
        return ", ".join(dict.fromkeys(job.reason for job in self.jobs)) or self.refusal

    @property
    def remarks(self) -> list[str]:
        """Why jobs train or trained in a slower way than was planned, and what else differs."""
        live = Counter(fallback for job in self.working.values() for fallback in job.fallbacks)
        return [
            *(
                f"{sentence(text).rstrip('.')} ({counted(n, 'running job')})."
                for text, n in live.items()
            ),
            *remarks(self.ledger.used),
        ]

    @property
    def seconds_left(self) -> float | None:
        """The plan's estimate, corrected by how finished shards compared with it.

        It is None where no job can start.
        """
        if not self.pending or self.obstacle:
            return 0.0 if self.ledger.complete else None
        ratios = [
            shard.seconds / (shard.estimate - START_SECONDS)
            for shard in self.ledger.used
            if max(shard.seconds, shard.estimate - START_SECONDS) > CALIBRATING_SECONDS
        ]
        behind = checkpointed_runs(self.store) | {n: job.runs for n, job in self.working.items()}
        ratio = statistics.median(ratios or [1])
        pending = {
            name: (runs, START_SECONDS + (seconds - START_SECONDS) * ratio)
            for name, (runs, seconds) in self.pending.items()
        }
        training = wall_time(work_left(pending, behind), len(self.working))
        return max(training, measuring_time(pending, self.working))

    def _runs_of(self, shards: Iterable[str]) -> int:
        """The whole runs that some pending shards work on. A shard itself counts each phase."""
        if not self.ledger.sweep.phased:
            return sum(self.pending[name][0] for name in shards)
        manifests = filter(None, (read_if_sound(self.store.manifest(name)) for name in shards))
        return self.ledger.missing_among([run for each in manifests for run in each["runs"]])

    def to_json(self) -> dict[str, Any]:
        """The output of `status --json`. Counts are runs; `missing` includes running and queued."""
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
            "controller": controller and {"host": controller.host, "pid": controller.pid},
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
                each._asdict() | {"log": each.log and str(self.store.root / each.log)}
                for each in ledger.failed_measures
            ],
            "refinement": ledger.sweep.refinement and describe_refinement(ledger.sweep),
            "damaged": [str(error) for error in ledger.damage],
        }


def work_left(pending: Pending, behind: Mapping[str, float]) -> list[float]:
    """The expected seconds that each shard still needs, given the runs that it has behind it."""
    return [seconds * (1 - behind.get(name, 0) / runs) for name, (runs, seconds) in pending.items()]


def measuring_time(pending: Pending, working: Mapping[str, Progress]) -> float:
    """The wall time that the measures still need, at the pace of the jobs at work."""
    paced = {name: job for name, job in working.items() if name in pending and job.pace}
    pace = statistics.median([job.pace for job in paced.values()] or [0])
    seconds = [
        paced[name].pace * paced[name].unmeasured if name in paced else pace * runs
        for name, (runs, _) in pending.items()
    ]
    return wall_time(seconds, len(working))


def wall_time(seconds: Sequence[float], jobs: int) -> float:
    """The time that some shards take with so many jobs at once."""
    return max(sum(seconds) / max(jobs, 1), max(seconds, default=0))
