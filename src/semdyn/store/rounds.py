"""A round: one Snakemake invocation, over the shards that the store lacked at its start."""

import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from semdyn.store.files import DamagedError, read_record, write_record
from semdyn.store.folder import RECEIPT, Store
from semdyn.store.lease import Process, heartbeat, living
from semdyn.store.manifest import Manifest


@dataclass(frozen=True)
class JobSettings:
    """The settings that all jobs of a round share. None of them changes a run's id."""

    device: str  # cpu or cuda
    local_gpu: bool  # whether each takes one of the controller's own cards
    checkpoint_seconds: float
    job_minutes: float
    setbacks: int  # earlier rounds in a row that finished nothing


@dataclass(frozen=True)
class Progress:
    """A live job's progress, from its last heartbeat."""

    process: Process
    runs: float  # finished, with parts of those in training
    unmeasured: int  # runs
    pace: float  # seconds that a run's measures have taken so far


@dataclass(frozen=True)
class Round:
    """A round's folder of receipts: all that rules declare, since Snakemake deletes outputs."""

    store: Store
    name: str

    @classmethod
    def new(cls, store: Store) -> Self:
        """A round that no Snakemake has seen. Names sort by time."""
        now = time.time()
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
        return cls(store, f"{stamp}-{int(now % 1 * 1000):03}{uuid.uuid4().hex[:3]}")

    @classmethod
    def all(cls, store: Store) -> list[Self]:
        """The rounds since the sweep was last started or resumed, oldest first."""
        return [cls(store, path.parent.name) for path in sorted(store.work.glob("*/terms.json"))]

    @property
    def folder(self) -> Path:
        """The folder of its receipts and heartbeats."""
        return self.store.work / self.name

    def receipt(self, step: str) -> Path:
        """The file that tells Snakemake that a step is done."""
        return self.store.root / RECEIPT.format(prefix="", round=self.name, step=step)

    def open(self, manifests: Sequence[Manifest], settings: JobSettings) -> None:
        """Freeze the round."""
        for manifest in manifests:
            manifest.write(self.store)
        shards = {manifest.name: [manifest.n_runs, manifest.seconds] for manifest in manifests}
        write_record(self.folder / "shards.json", shards)
        write_record(self.folder / "terms.json", vars(settings))

    def settings(self) -> JobSettings:
        """The settings of its jobs."""
        return JobSettings(**read_record(self.folder / "terms.json"))

    def shards(self) -> Mapping[str, tuple[int, float]]:
        """Each shard's number of runs and expected seconds. Jobs never read this: it grows."""
        return {name: tuple(row) for name, row in read_record(self.folder / "shards.json").items()}

    def report(self, shard: str, runs: float, unmeasured: int, pace: float) -> None:
        """Say that this process is working on a shard, and how far it is."""
        content = heartbeat(self.store) | {"runs": runs, "unmeasured": unmeasured, "pace": pace}
        write_record(self.folder / "progress" / f"{shard}.json", content, durable=False)

    def retire(self, shard: str) -> None:
        """Remove the heartbeat of a shard's job."""
        (self.folder / "progress" / f"{shard}.json").unlink(missing_ok=True)

    def progress(self) -> dict[str, Progress]:
        """The jobs that are alive, by shard."""
        found = {}
        for path in (self.folder / "progress").glob("*.json"):
            with suppress(DamagedError, OSError):
                content = read_record(path)
                if process := living(self.store, content, path.stat().st_mtime):
                    measuring = content.get("unmeasured", 0), content.get("pace", 0)
                    found[path.stem] = Progress(process, content["runs"], *measuring)
        return found
