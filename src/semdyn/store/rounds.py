"""A round: one Snakemake invocation, over the shards that the store lacked at its start."""

import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.files import DamagedError, files_in, read_if_sound, read_record, write_record
from semdyn.store.folder import RECEIPT, Store
from semdyn.store.lease import Process, disk_time, heartbeat, living
from semdyn.store.manifest import Manifest


@dataclass(frozen=True)
class JobSettings:
    """The settings that all jobs of a round share. None of them changes a run's id."""

    device: str  # cpu, cuda, or auto where each manifest says
    local_gpu: bool  # whether each takes one of the controller's own GPUs
    checkpoint_seconds: float
    job_minutes: float
    setbacks: int  # earlier rounds in a row that finished nothing
    cpu_rule: str = "train"  # the rule of the shards that need no GPU
    # The most that SLURM gives a job of each rule: any of minutes, megabytes and threads.
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """A live job's progress, from its last heartbeat."""

    process: Process
    runs: float  # finished runs, plus fractions for those in training
    unmeasured: int  # runs with neither a result nor an error
    pace: float  # seconds that a run's measures have taken so far
    fallbacks: Sequence[str] = ()  # why it trains in a slower way than was planned


@dataclass(frozen=True)
class Death:
    """The abrupt end of a job that was running."""

    cause: str | None  # such as "SIGSEGV (signal 11, segmentation fault)", if anyone saw it
    checkpointed: float  # the runs that its shard's checkpoint held by then


@dataclass(frozen=True)
class Round:
    """One round, and its folder of receipts and heartbeats.

    Snakemake deletes a rule's outputs when its job starts or fails. So rules declare only the
    receipts in this folder, and never a shard.
    """

    store: Store
    name: str

    @classmethod
    def new(cls, store: Store) -> Self:
        """Return a round with a name that no Snakemake has seen. Names sort by time."""
        now = time.time()
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
        return cls(store, f"{stamp}-{int(now % 1 * 1000):03}{uuid.uuid4().hex[:3]}")

    @classmethod
    def all(cls, store: Store) -> list[Self]:
        """Return the rounds since the sweep was last started or resumed, oldest first."""
        folders = files_in(store.work, "")
        return [cls(store, path.name) for path in folders if (path / "terms.json").exists()]

    @property
    def folder(self) -> Path:
        """The folder of its receipts and heartbeats."""
        return self.store.work / self.name

    @property
    def heartbeats(self) -> Path:
        """The folder in which each job at work keeps a record of its progress."""
        return self.folder / "progress"

    def receipt(self, step: str) -> Path:
        """Return the file that tells Snakemake that a step is done."""
        return self.store.root / RECEIPT.format(prefix="", round=self.name, step=step)

    def open(self, manifests: Sequence[Manifest], settings: JobSettings) -> None:
        """Write the manifests and the settings. The round counts once terms.json exists."""
        for manifest in manifests:
            manifest.write(self.store)
        shards = {manifest.name: [manifest.n_runs, manifest.seconds] for manifest in manifests}
        write_record(self.folder / "shards.json", shards)
        write_record(self.folder / "terms.json", vars(settings))

    def settings(self) -> JobSettings:
        """Read the settings of the round's jobs."""
        return JobSettings(**read_record(self.folder / "terms.json"))

    def shards(self) -> Mapping[str, tuple[int, float]]:
        """Read each shard's number of runs and expected seconds.

        Jobs never read this file, because it grows with the sweep.
        """
        return {name: tuple(row) for name, row in read_record(self.folder / "shards.json").items()}

    def claimed(self) -> set[str]:
        """Return the shards whose jobs have left a receipt."""
        steps = {path.name.partition(".")[0] for path in files_in(self.folder, ".done")}
        return steps & self.shards().keys()

    def report(
        self, shard: str, runs: float, unmeasured: int, pace: float, fallbacks: Sequence[str] = ()
    ) -> None:
        """Write the heartbeat that says that this process works on a shard, and how far it is."""
        numbers = {"runs": runs, "unmeasured": unmeasured, "pace": pace, "fallbacks": fallbacks}
        write_record(self._heartbeat(shard), heartbeat(self.store) | numbers, durable=False)

    def retire(self, shard: str) -> None:
        """Remove the heartbeat of a shard's job."""
        self._heartbeat(shard).unlink(missing_ok=True)

    def progress(self) -> dict[str, Progress]:
        """Return the progress of the jobs that are alive, by shard."""
        found, paths = {}, files_in(self.heartbeats, ".json")
        now = disk_time(self.store) if paths else 0
        for path in paths:
            with suppress(DamagedError, OSError):
                content = read_record(path)
                process = living(self.store, content, now - path.stat().st_mtime)
                if process:
                    measuring = content.get("unmeasured", 0), content.get("pace", 0)
                    fallbacks = content.get("fallbacks", ())
                    found[path.stem] = Progress(process, content["runs"], *measuring, fallbacks)
        return found

    def note_death(self, shard: str, cause: str | None = None) -> None:
        """Record a death if the shard's last job, which must have ended, left its heartbeat.

        A job that ends in an orderly way, even by an exception, removes its heartbeat.
        """
        if self._heartbeat(shard).exists():
            death = Death(cause, checkpointed_runs(self.store).get(shard, 0))
            write_record(self._deaths(shard), [vars(d) for d in (*self.deaths(shard), death)])
            self.retire(shard)

    def deaths(self, shard: str) -> list[Death]:
        """Return the deaths of a shard's jobs in this round, in order."""
        return [Death(**entry) for entry in read_if_sound(self._deaths(shard)) or ()]

    @property
    def refusals(self) -> Path:
        """The folder of notes on jobs that sbatch refuses for the moment."""
        return self.folder / "refusals"

    def refusal(self) -> str | None:
        """Return why the next job waits to be submitted, if it does."""
        for path in files_in(self.refusals, ".txt"):
            with suppress(FileNotFoundError):
                reason = path.read_text()
                if reason:
                    return reason
        return None

    def _heartbeat(self, shard: str) -> Path:
        return self.heartbeats / f"{shard}.json"

    def _deaths(self, shard: str) -> Path:
        return self.folder / "deaths" / f"{shard}.json"
