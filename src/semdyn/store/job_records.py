"""Records that jobs keep beside their results: failed runs, time used, and the doctor's findings.

Failed runs are tried again whenever the sweep is started or resumed.

Usage counts the hours of all jobs, including those that failed or were stopped.

Findings are what `semdyn doctor` learns about a machine, also through a job on a cluster.
"""

import os
import platform
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from semdyn.store.block import Runs
from semdyn.store.checkpoint import checkpoint_indices
from semdyn.store.files import DamagedError, files_in, read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.origins import Origin, origins_from
from semdyn.store.shards import Shard


@dataclass(frozen=True, eq=False)
class Failure:
    """Some runs of one shard that failed in the same way."""

    runs: Runs
    error: str  # the last line of the exception
    log: str  # relative to the sweep's folder
    of_job: bool  # the whole job failed, and not these runs' own table or measure
    measure: str | None = None  # set if only this measure failed, and the runs are stored


def write_failures(store: Store, name: str, failures: Sequence[Failure]) -> None:
    """Replace a shard's record of failures."""
    if failures:
        write_record(store.failure(name), [vars(failure) for failure in failures])
    else:
        store.failure(name).unlink(missing_ok=True)


def failures_of(store: Store, name: str) -> list[Failure]:
    """Return a shard's recorded failures. The runs of a damaged record count as missing."""
    return [Failure(**entry) for entry in read_if_sound(store.failure(name)) or ()]


def read_failures(store: Store) -> list[Failure]:
    """Return the recorded failures of all shards."""
    names = (path.stem for path in files_in(store.failures, ".json"))
    return [failure for name in names for failure in failures_of(store, name)]


# A killed job's record lacks at most this many seconds, or a hundredth of its time if that is more.
NOTE_SECONDS = 5.0


class Usage(NamedTuple):
    """The time that one job has worked on a shard."""

    shard: str
    seconds: float
    cores: int
    gpus: int
    job: str = ""  # its host and id, as in its `Origin`

    def write(self, store: Store, name: str, *, durable: bool) -> None:
        """Store the record under a name of its own, so that no two jobs write to one file."""
        write_record(store.usage / f"{self.shard}-{name}.json", self._asdict(), durable=durable)


class Hours(NamedTuple):
    """A sweep's use of cores and GPUs."""

    core_hours: float
    gpu_hours: float


@contextmanager
def metered(store: Store, shard: str, cores: int, device: str) -> Iterator[None]:
    """Keep a record of this job's time, from a thread, so that a kill loses little of it."""
    began, name, ended = time.monotonic(), uuid.uuid4().hex[:12], threading.Event()
    job = f"{platform.node()} {os.environ.get('SLURM_JOB_ID', f'pid {os.getpid()}')}"

    def note() -> None:
        usage = Usage(shard, time.monotonic() - began, cores, int(device != "cpu"), job)
        with suppress(OSError):  # a full disk must not hide the job's own outcome
            usage.write(store, name, durable=False)

    def keep_noting() -> None:
        while not ended.wait(max(NOTE_SECONDS, (time.monotonic() - began) / 100)):
            note()

    thread = threading.Thread(target=keep_noting, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        note()


def hours_used(store: Store, shards: Sequence[Shard]) -> Hours:
    """Return the hours of all jobs in a folder, whatever became of their results."""
    recorded = _recorded(store)
    usages = [*recorded, *_unrecorded(store, shards, recorded)]
    return Hours(
        sum(usage.seconds * usage.cores for usage in usages) / 3600,
        sum(usage.seconds * usage.gpus for usage in usages) / 3600,
    )


def note_stored_hours(store: Store, shards: Sequence[Shard]) -> None:
    """Record the time that only shards and checkpoints hold, so that they can be deleted."""
    for usage in _unrecorded(store, shards, _recorded(store)):
        usage.write(store, uuid.uuid4().hex[:12], durable=True)


def _recorded(store: Store) -> list[Usage]:
    records = map(read_if_sound, files_in(store.usage, ".json"))
    return [Usage(**record) for record in records if record]


def _unrecorded(store: Store, shards: Sequence[Shard], recorded: Sequence[Usage]) -> list[Usage]:
    """Return the time in shards and checkpoints that no job's record covers.

    Formats 1 to 3 have no such records. A salvaged shard's time is recorded under the name of the
    shard that it came from.
    """
    seconds: dict[str, float] = defaultdict(float)
    for usage in recorded:
        seconds[usage.shard] += usage.seconds
    jobs = {usage.job for usage in recorded}
    stored: dict[str, tuple[float, Sequence[Origin]]] = {
        name: (index["seconds"], origins_from(index.get("origins", ())))
        for name, index in checkpoint_indices(store).items()
    }
    stored |= {shard.first_name: (shard.seconds, shard.origins) for shard in shards}
    found = []
    for name, (total, origins) in stored.items():
        last = origins[-1]
        salvaged = name not in seconds and f"{last.host} {last.job}" in jobs
        if total - seconds[name] > 1e-6 and not salvaged:
            cores = 1
            with suppress(DamagedError, FileNotFoundError):
                cores = Manifest.read(store, name).threads
            found.append(Usage(name, total - seconds[name], cores, int(last.device == "cuda")))
    return found


class Diagnosis(NamedTuple):
    """One thing that was checked. If it is not sound, the text says what to fix."""

    topic: str
    text: str
    sound: bool = True


def write_findings(store: Store, findings: Iterable[Diagnosis]) -> None:
    """Store findings in a sweep's folder. An empty list asks its job to examine the node."""
    write_record(store.findings, list(findings))


def read_findings(store: Store) -> list[Diagnosis] | None:
    """Return the stored findings, or None for an ordinary sweep."""
    rows = read_if_sound(store.findings)
    return None if rows is None else [Diagnosis(*row) for row in rows]
