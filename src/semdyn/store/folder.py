"""Where everything lies in a sweep's folder, and the frozen sweep itself."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.store.archive import read_arrays, write_arrays
from semdyn.store.files import TEMPORARY, DamagedError, read_record, write_record
from semdyn.sweep.point import digest_arrays
from semdyn.sweep.sweep import Sweep

# What Snakemake's rules declare. `prefix` is empty, or a sweep's folder with a slash.
RECEIPT = "{prefix}work/{round}/{step}.done"
LOG = "{prefix}work/{round}/{step}.log"


@dataclass(frozen=True)
class Store:
    """A sweep's folder. No result depends on where it lies, so it can be moved."""

    root: Path

    @classmethod
    def existing(cls, root: Path | str) -> Self:
        """The store of a sweep that has been started."""
        store = cls(Path(root))
        if not store.sweep_file.exists():
            inside = sorted(path.parent for path in store.root.glob("*/sweep.json"))
            example = inside[0] if inside else "results/coherence"
            raise InputError(f"{root} holds no sweep. Give a sweep's folder, such as {example}.")
        return store

    def identity(self) -> dict[str, Any]:
        """Tells this folder from a copy of it. Records of what is alive carry it."""
        return {"inode": self.root.stat().st_ino, "path": str(self.root.resolve())}

    def has_identity(self, identity: Mapping[str, Any]) -> bool:
        """A move keeps the inode, and a disk that renumbers its inodes keeps the path."""
        return any(identity[name] == value for name, value in self.identity().items())

    @property
    def sweep_file(self) -> Path:
        """The sweep as last started."""
        return self.root / "sweep.json"

    @property
    def candidates_file(self) -> Path:
        """All the points that a refined sweep may come to have."""
        return self.root / "candidates.json"

    @property
    def options_file(self) -> Path:
        """How it was started."""
        return self.root / "options.json"

    @property
    def summary(self) -> Path:
        """The reduced results."""
        return self.root / "summary.nc"

    @property
    def report(self) -> Path:
        """The page that shows the figures."""
        return self.root / "report.html"

    @property
    def figures(self) -> Path:
        """The folder of figures."""
        return self.root / "figures"

    @property
    def published(self) -> Path:
        """Says which results the summary and the figures were made from."""
        return self.root / "published.json"

    @property
    def shards(self) -> Path:
        """The folder of shards and their sidecars."""
        return self.root / "shards"

    @property
    def manifests(self) -> Path:
        """The folder of what each shard's job is to do."""
        return self.root / "manifests"

    @property
    def checkpoints(self) -> Path:
        """The folder of unfinished shards."""
        return self.root / "checkpoints"

    @property
    def failures(self) -> Path:
        """The folder of what went wrong since the sweep was last started or resumed."""
        return self.root / "failures"

    @property
    def leases(self) -> Path:
        """The folder that says who controls the sweep."""
        return self.root / "lease"

    @property
    def work(self) -> Path:
        """The folder of rounds."""
        return self.root / "work"

    @property
    def submitted(self) -> Path:
        """Exists while the sweep may have jobs in SLURM's queue. Otherwise SLURM is not asked."""
        return self.leases / "submitted"

    @property
    def interpreter(self) -> Path:
        """Names the Python that last controlled the sweep, for a pull from another host."""
        return self.leases / "python"

    @property
    def controller_log(self) -> Path:
        """Where a detached controller writes."""
        return self.root / "logs" / "controller.log"

    def log(self, round_name: str, step: str) -> Path:
        """The log of a step, over all its attempts. The one that a rule declares links to it."""
        return self.root / "logs" / round_name / f"{step}.log"

    def slurm_logs(self, round_name: str) -> Path:
        """The folder of what SLURM itself writes for a round's jobs."""
        return self.log(round_name, "slurm").with_suffix("")

    def shard(self, name: str) -> Path:
        """A shard's results."""
        return self.shards / f"{name}.nc"

    def sidecar(self, name: str) -> Path:
        """The record that commits a shard."""
        return self.shards / f"{name}.json"

    def manifest(self, name: str) -> Path:
        """What a shard's job is to do."""
        return self.manifests / f"{name}.json"

    def checkpoint(self, name: str) -> Path:
        """How far a shard's job has come."""
        return self.checkpoints / f"{name}.npz"

    def failure(self, name: str) -> Path:
        """What went wrong in a shard."""
        return self.failures / f"{name}.json"

    @property
    def inputs(self) -> "FrozenInputs":
        """The copies of input tables and of users' code."""
        return FrozenInputs(self.root / "inputs")

    def freeze(self, sweep: Sweep) -> None:
        """Store a sweep and copies of all that it reads. From here on its files do not matter."""
        inputs, whole = self.inputs, sweep.candidates or sweep
        for name, point in {n: p for p in whole.points for n in p.input_digests}.items():
            inputs.keep(name, point.inputs[name])
        if sweep.candidates:
            write_record(self.candidates_file, sweep.candidates.to_json())
        write_record(self.sweep_file, sweep.to_json())

    def sweep(self) -> Sweep:
        """The sweep as last started."""
        return self._thaw(self.sweep_file)

    def candidates(self) -> Sweep:
        """What the sweep's refinement chooses from."""
        return self._thaw(self.candidates_file)

    def _thaw(self, path: Path) -> Sweep:
        try:
            return Sweep.from_json(read_record(path), self.inputs)
        except (DamagedError, FileNotFoundError) as error:
            raise InputError(
                f"{error}. Run or submit the sweep file again; finished runs are kept."
            ) from None

    def set_aside(self, path: Path) -> None:
        """Move a damaged file out of the way. It is kept, under `damaged/`."""
        with suppress(FileNotFoundError):
            (self.root / "damaged").mkdir(exist_ok=True)
            path.replace(self.root / "damaged" / f"{path.parent.name}-{path.name}")

    def tidy(self) -> None:
        """Remove what earlier controllers and their jobs left. None of them may still be alive."""
        for folder in (self.work, self.failures, self.root / ".snakemake"):
            shutil.rmtree(folder, ignore_errors=True)
        for pattern in (f".*{TEMPORARY}", f"*/.*{TEMPORARY}"):
            for path in self.root.glob(pattern):
                if path.parent != self.leases:
                    path.unlink(missing_ok=True)


@dataclass(frozen=True, eq=False)
class FrozenInputs(Mapping[str, Mapping[str, Array]]):
    """Named arrays by the digest of their content, read when first needed."""

    folder: Path
    _loaded: dict[str, Mapping[str, Array]] = field(default_factory=dict)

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
        """Store arrays, unless a sound copy is there."""
        try:
            self[name]
        except DamagedError:
            write_arrays(self.folder / f"{name}.npz", arrays.items())
