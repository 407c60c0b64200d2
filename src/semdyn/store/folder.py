"""The layout of a sweep's folder, and the frozen sweep and inputs in it."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Self

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.store.files import (
    DamagedError,
    files_in,
    is_record,
    is_temporary,
    read_arrays,
    read_record,
    write_arrays,
    write_record,
)
from semdyn.sweep.point import digest_arrays
from semdyn.sweep.sweep import Sweep
from semdyn.usercode import PLACES

# What Snakemake's rules declare. `prefix` is empty, or a sweep's folder with a slash.
RECEIPT = "{prefix}work/{round}/{step}.done"
LOG = "{prefix}work/{round}/{step}.log"
_ROUND_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]+")
_SHARD_RECORD = re.compile(r"[0-9a-f]{16}\.json")


@dataclass(frozen=True)
class _Entry:
    """An attribute of `Store` that is a fixed path under its root."""

    relative: str

    def __get__(self, store: "Store", owner: type) -> Path:
        return store.root / self.relative


@dataclass(frozen=True)
class Store:
    """A sweep's folder, with the path of everything in it. It can be moved or copied."""

    root: Path

    sweep_file = _Entry("sweep.json")  # the sweep as last started
    options_file = _Entry("options.json")  # how it was started
    source_file = _Entry("source.json")  # the sweep file's path, relative to the folder
    candidates_file = _Entry("candidates.json")  # all points that a refined sweep may come to have
    findings = _Entry("findings.json")  # only in the trial sweep of `semdyn doctor`
    manifests = _Entry("manifests")  # what each shard's job is to do
    checkpoints = _Entry("checkpoints")  # unfinished shards
    shards = _Entry("shards")  # finished shards, and their sidecars
    failures = _Entry("failures")  # since the sweep was last started or resumed
    damaged = _Entry("damaged")  # files that were set aside
    usage = _Entry("usage")  # each job's time
    pruned = _Entry("pruned.json")  # the names of the shards that `prune` has deleted
    summary = _Entry("summary.nc")
    figures = _Entry("figures")
    report = _Entry("report.html")
    published = _Entry("published.json")  # which results those three were made from
    work = _Entry("work")  # a folder for each round
    leases = _Entry("lease")  # who controls the sweep
    submitted = _Entry("lease/submitted")  # SLURM is asked for jobs only while this exists
    interpreter = _Entry("lease/python")  # the last controller's, for a pull from another host
    logs = _Entry("logs")  # a folder for each round
    controller_log = _Entry("logs/controller.log")  # where a detached controller writes
    snakemake = _Entry(".snakemake")
    mirror_index = _Entry("mirror.json")  # in a mirror of another host's folder: what it has
    mirror_address = _Entry("remote.json")  # and the address of that folder

    @classmethod
    def entries(cls) -> set[str]:
        """Return the names in a sweep's folder that belong to semdyn."""
        paths = (entry.relative for entry in vars(Store).values() if isinstance(entry, _Entry))
        return {"inputs", *(path.partition("/")[0] for path in paths)}

    @property
    def holds_sweep(self) -> bool:
        """Whether semdyn has begun a sweep here. Any record shows it, since some may be damaged."""
        first = (self.sweep_file, self.options_file, self.source_file, self.findings)
        rest = (path for f in (self.manifests, self.shards) for path in f.glob("*.json"))
        return any(map(is_record, chain(first, rest)))

    @classmethod
    def existing(cls, root: Path | str) -> Self:
        """Return the store of a sweep that has been started, or raise `InputError`."""
        store = cls(Path(root))
        if not (store.sweep_file.exists() and store.holds_sweep):
            inside = sorted(path.parent for path in store.root.glob("*/sweep.json"))
            example = inside[0] if inside else "results/coherence"
            raise InputError(f"{root} holds no sweep. Give a sweep's folder, such as {example}.")
        return store

    def identity(self) -> dict[str, Any]:
        """Return the inode and the path, by which a heartbeat tells this folder from a copy."""
        return {"inode": self.root.stat().st_ino, "path": str(self.root.resolve())}

    def has_identity(self, identity: Mapping[str, Any]) -> bool:
        """Whether the inode or the path matches.

        A move keeps the inode, and a file system that renumbers its inodes keeps the path.
        """
        return any(identity[name] == value for name, value in self.identity().items())

    def log(self, round_name: str, step: str) -> Path:
        """Return the log of a step, over all attempts. The log that a rule declares links to it."""
        return self.logs / round_name / f"{step}.log"

    def slurm_logs(self, round_name: str) -> Path:
        """Return the folder of SLURM's own logs for a round's jobs."""
        return self.log(round_name, "slurm").with_suffix("")

    def shard(self, name: str) -> Path:
        return self.shards / f"{name}.nc"

    def sidecar(self, name: str) -> Path:
        return self.shards / f"{name}.json"

    def manifest(self, name: str) -> Path:
        return self.manifests / f"{name}.json"

    def checkpoint(self, name: str) -> Path:
        return self.checkpoints / f"{name}.npz"

    def failure(self, name: str) -> Path:
        return self.failures / f"{name}.json"

    @property
    def inputs(self) -> "FrozenInputs":
        """The copies of input tables and of users' code."""
        return FrozenInputs(self.root / "inputs")

    def freeze(self, sweep: Sweep) -> None:
        """Store a sweep with copies of all its inputs, so that jobs never read the user's files.

        sweep.json is written last, so it never names an input that is not there.
        """
        inputs, whole = self.inputs, sweep.candidates or sweep
        for name, point in {n: p for p in whole.points for n in p.input_digests}.items():
            inputs.keep(name, point.inputs[name])
        if sweep.candidates:
            write_record(self.candidates_file, sweep.candidates.to_json())
        write_record(self.sweep_file, sweep.to_json())

    def sweep(self) -> Sweep:
        """Read the sweep as it was last started."""
        return self._read_sweep(self.sweep_file)

    def candidates(self) -> Sweep:
        """Read the sweep of all points that refinement chooses from."""
        return self._read_sweep(self.candidates_file)

    def _read_sweep(self, path: Path) -> Sweep:
        try:
            return Sweep.from_json(read_record(path), self.inputs)
        except (DamagedError, FileNotFoundError) as error:
            raise InputError(
                f"{error}. Run or submit the sweep file again; finished runs are kept."
            ) from None

    def set_aside(self, path: Path) -> None:
        """Move a damaged file out of the way. It is kept, under `damaged/`."""
        with suppress(FileNotFoundError):
            self.damaged.mkdir(exist_ok=True)
            path.replace(self.damaged / f"{path.parent.name}-{path.name}")

    @staticmethod
    def round_folders(folder: Path) -> list[Path]:
        """Return the rounds' folders in `work` or `logs`, oldest first."""
        return [path for path in files_in(folder, "") if _ROUND_NAME.fullmatch(path.name)]

    def temporary_files(self) -> list[Path]:
        """Return the files that are being written, or whose writer was killed."""
        names = self.entries() - {self.leases.name}
        found = (self.root.glob(pattern) for n in names for pattern in (f".{n}.*", f"{n}/.*"))
        return sorted(filter(is_temporary, chain.from_iterable(found)))

    def tidy(self) -> None:
        """Remove what earlier controllers and their jobs left behind. All must have ended."""
        for folder in (*self.round_folders(self.work), self.snakemake):
            shutil.rmtree(folder, ignore_errors=True)
        failures = [p for p in files_in(self.failures, ".json") if _SHARD_RECORD.fullmatch(p.name)]
        for path in (*failures, *self.temporary_files()):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class FrozenInputs(Mapping[str, Mapping[str, Array]]):
    """The stored copies of inputs: named arrays, by the digest of their content.

    Each is read and checked against its digest when it is first needed.
    """

    folder: Path
    _loaded: dict[str, Mapping[str, Array]] = field(default_factory=dict, compare=False, repr=False)

    def __getitem__(self, name: str) -> Mapping[str, Array]:
        if name not in self._loaded:
            path = self.folder / f"{name}.npz"
            damage = DamagedError(path, "is damaged. Run or submit the sweep file again")
            try:
                arrays = dict(read_arrays(path))
            except (DamagedError, FileNotFoundError):
                raise damage from None
            if digest_arrays(arrays) != name:
                raise damage
            self._loaded[name] = arrays
        return self._loaded[name]

    def __iter__(self) -> Iterator[str]:
        return (path.stem for path in self.folder.glob("*.npz"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def keep(self, name: str, arrays: Mapping[str, Array]) -> None:
        """Store arrays unless a sound copy exists. A user's code is stored again if it moved."""
        with suppress(DamagedError):
            if bytes(self[name].get(PLACES, b"")) == bytes(arrays.get(PLACES, b"")):
                return
        write_arrays(self.folder / f"{name}.npz", arrays.items())
        self._loaded.pop(name, None)
