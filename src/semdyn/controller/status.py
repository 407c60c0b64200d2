"""How far a sweep is, from the disk and the queue alone."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from semdyn.controller.queue import Job, QueueError, slurm_jobs
from semdyn.planning.cost import START_SECONDS
from semdyn.planning.refining import verdict
from semdyn.store.block import Status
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
            working = {name: sign for name, sign in round_.progress().items() if sign.alive}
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
    def seconds_left(self) -> float | None:
        """The plan's estimate, corrected by how finished shards compared with it."""
        if not self.pending:
            return 0.0 if self.ledger.complete else None
        ratios = [
            shard.seconds / (shard.estimate - START_SECONDS)
            for shard in self.ledger.used
            if shard.estimate - START_SECONDS > CALIBRATING_SECONDS
        ]
        return seconds_left(self.pending, self.working) * statistics.median(ratios or [1])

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


def seconds_left(
    pending: Mapping[str, tuple[int, float]], working: Mapping[str, Progress]
) -> float:
    """The expected time to finish some shards, with as many jobs at once as there are now."""
    left = [
        seconds * (1 - (working[name].runs / runs if name in working else 0))
        for name, (runs, seconds) in pending.items()
    ]
    return max(sum(left) / max(len(working), 1), max(left, default=0))
