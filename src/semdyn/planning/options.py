"""The options that a sweep is run with, and their defaults on this machine."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import psutil

from semdyn.data.limits import memory_limit
from semdyn.errors import InputError
from semdyn.planning.cards import float64_speed, survey
from semdyn.planning.cost import Machine
from semdyn.planning.requests import most_bytes, most_minutes, rule_of
from semdyn.store.files import read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import JobSettings
from semdyn.sweep.point import digest

# What a cluster job may use unless told: a small card's memory, or a modest share of a node's.
CLUSTER_MEMORY_GB = 16.0
# What the command line and config/config.yaml can both choose.
CHOICES = ("device", "runs_per_job", "job_minutes", "checkpoint_seconds", "memory_gb")
# The cores of a GPU job, for its tables, starts and measures.
GPU_CORES = 4


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """Where and in what jobs a sweep runs. They are stored for `resume`, and change no id."""

    device: str = "cpu"  # cpu, cuda, or auto if the plan chooses for each shard
    cores: int = 1  # on this machine
    gpus: int = 0  # on this machine
    gpu_speed: float = 1.0  # of the slowest of them, as `cards.float64_speed` gives it
    gpu_memory_gb: float | None = None  # of the smallest
    passed_over: Sequence[str] = ()  # why the other cards of this machine are not used
    memory_gb: float = CLUSTER_MEMORY_GB  # the most that one job may use
    runs_per_job: int | None = None
    job_minutes: float = 30.0
    checkpoint_seconds: float = 120.0
    profile: dict[str, Any] | None = None  # Snakemake's, on a cluster
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # as `JobSettings`'
    detached: bool = False
    on_end: str | None = None  # a shell command for when the sweep finishes or gives up
    environment: dict[str, str] | None = None  # the variables that chose the cluster

    @property
    def on_cluster(self) -> bool:
        """Whether jobs go to SLURM."""
        return self.profile is not None

    @property
    def first_device(self) -> str:
        """The device for which all runs are priced, before the plan moves any."""
        return "cpu" if self.device == "auto" else self.device

    @property
    def cpu_rule(self) -> str:
        """Snakemake's rule for shards that need no GPU. A profile without it has only `train`."""
        has_it = not self.profile or "train_cpu" in self.profile.get("set-resources", {})
        return "train_cpu" if has_it else "train"

    @cached_property
    def gpu_cores(self) -> int:
        """The cores of a GPU job. Here, cards take at most half of them if the others can train."""
        if self.profile:
            chosen = str(self.profile.get("set-threads", {}).get("train"))
            most = self._limits("cuda").get("threads", GPU_CORES)
            return max(1, int(chosen) if chosen.isdigit() else min(GPU_CORES, int(most)))
        share = self.cores // max(self.gpus, 1)
        return max(1, min(share // 2, GPU_CORES) if self.device == "auto" else min(share, 8))

    @property
    def cores_beside_gpus(self) -> int:
        """The cores of this machine that are left when every card has a job."""
        return max(self.cores - self.gpus * self.gpu_cores, 0)

    def machine(self, device: str) -> Machine:
        """What a job on a device works with."""
        if device == "cpu":
            return Machine(device)
        return Machine(device, self.gpu_cores, self.gpu_speed, self.memory_on(device))

    def slots(self, device: str, *, beside_gpus: bool = False) -> int:
        """The number of jobs on a device that are worth having however little there is to do."""
        if self.on_cluster:
            return 1
        if device == "cuda":
            return min(self.cores, self.gpus or self.cores)
        return (beside_gpus and self.cores_beside_gpus) or self.cores

    def rule(self, manifest: Manifest) -> str:
        """Snakemake's rule for a shard."""
        return rule_of(manifest.device_under(self.device), self.cpu_rule)

    def minutes_on(self, device: str) -> float:
        """The length of a job, within what its partition allows."""
        return min(self.job_minutes, most_minutes(self._limits(device)))

    def memory_on(self, device: str) -> float:
        """The bytes that a job may use, within what its partition and its card allow."""
        card = self.gpu_memory_gb if device == "cuda" else None
        own = 1e9 * min(self.memory_gb, card or math.inf)
        return min(own, most_bytes(self._limits(device), device, self.gpu_cores))

    def fits(self, manifest: Manifest) -> bool:
        """Whether a shard that was cut earlier is within the memory that a job has now."""
        return manifest.memory <= self.memory_on(manifest.device_under(self.device))

    def _limits(self, device: str) -> Mapping[str, float]:
        return self.limits.get(rule_of(device, self.cpu_rule), {})

    @cached_property
    def cut(self) -> str:
        """A digest of all that decides how runs are cut into shards."""
        slots = self.slots(self.first_device)
        cards = [self.gpus, self.gpu_cores] * (self.device == "auto")
        return digest([self.device, slots, self.runs_per_job, self.job_minutes, *cards])

    def job_settings(self, setbacks: int = 0) -> JobSettings:
        """The part that the jobs of a round need."""
        times = self.checkpoint_seconds, self.job_minutes
        return JobSettings(self.device, self.gpus > 0, *times, setbacks, self.cpu_rule, self.limits)

    def write(self, store: Store) -> None:
        """Store them with the sweep."""
        write_record(store.options_file, asdict(self))

    @classmethod
    def read(cls, store: Store) -> Self:
        """The options that the sweep was last started with."""
        if (record := read_if_sound(store.options_file)) is None:
            raise InputError(
                f"{store.options_file} is missing or damaged. Run or submit the sweep file again; "
                "finished runs are kept."
            )
        return cls(**record)


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if sys.platform == "linux" else psutil.cpu_count() or 1


def local_options(
    *, device: str = "auto", cores: int | None = None, memory_gb: float | None = None, **more: Any
) -> JobOptions:
    """The options of a sweep that runs here."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"{device!r} is not a device. Use auto, cpu or cuda.", key="device")
    found = [] if device == "cpu" else survey()
    cards = [each.card for each in found if not each.objection(device)]
    objections = [objection for each in found if (objection := each.objection(device))]
    if device == "cuda" and not cards:
        absent = "torch finds no CUDA device on this machine. Install a CUDA build of torch."
        raise InputError(f"{' '.join(objections) or absent} Or use --device cpu.")
    card_gb = min((card.memory / 1e9 for card in cards), default=None)
    return JobOptions(
        device=device if cards else "cpu",
        cores=cores or usable_cores(),
        gpus=len(cards),
        gpu_speed=min(map(float64_speed, cards), default=1.0),
        gpu_memory_gb=None if memory_gb else card_gb,
        memory_gb=memory_gb or memory_limit() / 1e9,
        passed_over=objections,
        **more,
    )
