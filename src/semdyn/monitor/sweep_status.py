"""A sweep's status and its time left, from the disk and the queue alone."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from semdyn.cluster.queue import QueueError, SlurmJob, slurm_jobs
from semdyn.planning.cost import START_SECONDS
from semdyn.planning.refinement import describe_refinement
from semdyn.store.block import Status
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.lease import Process, holder
from semdyn.store.ledger import Ledger
from semdyn.store.rounds import Progress, Round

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

    @classmethod
    def read(cls, store: Store) -> Self:
        """The status now. What is alive is asked first, so an idle sweep's counts are final."""
        controller, jobs, queue_error = holder(store), [], None
        try:
            jobs = slurm_jobs(store)
        except QueueError as error:
            queue_error = str(error)
        pending: Pending = {}
        working: dict[str, Progress] = {}
        for round_ in Round.all(store)[-1:]:
            working = round_.progress()
            with suppress(DamagedError, FileNotFoundError):
                pending = round_.shards()
        ledger = Ledger.read(store, store.sweep())
        stored = {shard.name for shard in ledger.shards}
        pending = {name: size for name, size in pending.items() if name not in stored}
        return cls(store, ledger, controller, pending, working, jobs, queue_error)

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
    def seconds_left(self) -> float | None:
        """The plan's estimate, corrected by how finished shards compared with it."""
        if not self.pending:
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

    def to_json(self) -> dict[str, Any]:
        """The output of `status --json`. Counts are runs; `missing` includes running and queued."""
        ledger, controller = self.ledger, self.controller
        missing = ledger.count(Status.MISSING)
        running = sum(runs for name, (runs, _) in self.pending.items() if name in self.working)
        waiting = sum(runs for runs, _ in self.pending.values()) - running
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
            "queued": min(waiting, missing - running) if controller or self.jobs else 0,
            "seconds_left": self.seconds_left,
            "controller": controller and {"host": controller.host, "pid": controller.pid},
            "slurm_jobs": [vars(job) for job in self.jobs],
            "queue_error": self.queue_error,
            "failures": [
                {"runs": count, "error": failure.error, "log": str(self.store.root / failure.log)}
                for failure, count in ledger.standing_failures()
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
