"""How far a sweep is, from the disk and the queue alone."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from semdyn.controller.publishing import is_published
from semdyn.controller.queue import Job, QueueError, slurm_jobs
from semdyn.planning.cost import START_SECONDS
from semdyn.planning.refining import verdict
from semdyn.store.block import Status
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.lease import Process, holder
from semdyn.store.ledger import Ledger
from semdyn.store.rounds import Progress, Round

# Shards shorter than this say more about start-up than about the device's speed.
CALIBRATING_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Report:
    """A sweep at one moment."""

    store: Store
    ledger: Ledger
    controller: Process | None
    pending: Mapping[str, tuple[int, float]]  # the last round's unfinished shards: runs, seconds
    working: Mapping[str, Progress]
    jobs: Sequence[Job]
    queue_error: str | None

    @classmethod
    def take(cls, store: Store) -> Self:
        """Look. Whatever is alive is asked first, so that an idle sweep's counts are final."""
        controller, jobs, queue_error = holder(store), [], None
        try:
            jobs = slurm_jobs(store)
        except QueueError as error:
            queue_error = str(error)
        pending: Mapping[str, tuple[int, float]] = {}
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
        return is_published(self.store, self.ledger, every_byte=False)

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
        behind = checkpointed_runs(self.store) | {n: sign.runs for n, sign in self.working.items()}
        ratio = statistics.median(ratios or [1])
        pending = {
            name: (runs, START_SECONDS + (seconds - START_SECONDS) * ratio)
            for name, (runs, seconds) in self.pending.items()
        }
        jobs = len(self.working)
        return max(
            wall_time(work_left(pending, behind), jobs),
            wall_time(measuring_left(pending, self.working), jobs),
        )

    def to_json(self) -> dict[str, Any]:
        """Counts of runs, unless named otherwise. `missing` includes `running` and `queued`."""
        ledger = self.ledger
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
            "queued": min(waiting, missing - running) if self.controller or self.jobs else 0,
            "seconds_left": self.seconds_left,
            "controller": self.controller
            and {"host": self.controller.host, "pid": self.controller.pid},
            "slurm_jobs": [vars(job) for job in self.jobs],
            "queue_error": self.queue_error,
            "failures": [
                {"runs": count, "error": failure.error, "log": str(self.store.root / failure.log)}
                for failure, count in ledger.standing_failures()
            ],
            "refinement": ledger.sweep.refinement and verdict(ledger.sweep),
            "damaged": [str(error) for error in ledger.damage],
        }


def work_left(pending: Mapping[str, tuple[int, float]], behind: Mapping[str, float]) -> list[float]:
    """The expected seconds that each shard still needs, given the runs that it has behind it."""
    return [seconds * (1 - behind.get(name, 0) / runs) for name, (runs, seconds) in pending.items()]


def measuring_left(
    pending: Mapping[str, tuple[int, float]], working: Mapping[str, Progress]
) -> list[float]:
    """The seconds that each shard's measures still need, at the pace of the jobs at work."""
    signs = {name: sign for name, sign in working.items() if name in pending and sign.pace}
    pace = statistics.median([sign.pace for sign in signs.values()] or [0])
    return [
        signs[name].pace * signs[name].unmeasured if name in signs else pace * runs
        for name, (runs, _) in pending.items()
    ]


def wall_time(seconds: Sequence[float], jobs: int) -> float:
    """How long some shards take with so many jobs at once."""
    return max(sum(seconds) / max(jobs, 1), max(seconds, default=0))
