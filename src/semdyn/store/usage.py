"""Usage counts the hours of all jobs, including those that failed or were stopped."""

import os
import platform
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from semdyn.store.checkpoint import checkpoint_indices
from semdyn.store.files import DamagedError, listed, read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.origins import Origin, origins_from
from semdyn.store.shards import Shard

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
    records = map(read_if_sound, listed(store.usage, ".json"))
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
