"""The options that a sweep is run with, and their defaults on this machine.

A `Request` holds the threads, time and memory that a shard's job asks SLURM for.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import psutil

from semdyn.data.limits import memory_limit
from semdyn.errors import InputError
from semdyn.planning.cost import Machine
from semdyn.planning.gpus import float64_speed, survey
from semdyn.store.files import read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import JobSettings
from semdyn.sweep.point import digest

# A job asks for this many times its estimate, plus time for the node to get going.
TIME_MARGIN, MEMORY_MARGIN, START_MINUTES = 2.0, 1.5, 5
# Two Snakemake processes stand between SLURM and the job's own.
WRAPPER_MB = 400
# A GPU job also holds torch's CUDA libraries and a context, and so does the process that checks
# its kernel. Each of its cores has a helper process.
CUDA_MB, HELPER_MB = 4000, 250
# Each further attempt asks for this factor more, up to a limit beyond which queues may refuse.
GROWTH, MAX_GROWTH = 1.5, 4.0


class Request(NamedTuple):
    """A job's rule in the Snakefile, and its resources."""

    rule: str
    threads: int
    minutes: int  # a job that needs longer goes on from its checkpoint
    megabytes: int


def request(manifest: Manifest, settings: JobSettings, attempt: int = 1) -> Request:
    """Return the resources for one attempt at a shard, within the limits of its rule."""
    device = manifest.device_under(settings.device)
    rule = rule_of(device, settings.cpu_rule)
    growth = min(GROWTH ** (attempt - 1 + settings.setbacks), MAX_GROWTH)
    minutes = TIME_MARGIN * min(manifest.seconds / 60, settings.job_minutes) + START_MINUTES
    megabytes = MEMORY_MARGIN * manifest.memory / 1e6 + _overhead(device, manifest.threads)
    asked = {
        "threads": manifest.threads,
        "minutes": growth * minutes,
        "megabytes": growth * megabytes,
    }
    limits = settings.limits.get(rule, {})
    return Request(
        rule, *(int(min(math.ceil(n), limits.get(k, math.inf))) for k, n in asked.items())
    )


def rule_of(device: str, cpu_rule: str) -> str:
    """Return the Snakemake rule that trains on a device."""
    return cpu_rule if device == "cpu" else "train"


def most_minutes(limits: Mapping[str, float]) -> float:
    """Return the longest job whose request fits the limits; at least a quarter of the limit."""
    limit = limits.get("minutes", math.inf)
    return max((limit - START_MINUTES) / TIME_MARGIN, limit / 4)


def most_bytes(limits: Mapping[str, float], device: str, threads: int) -> float:
    """Return the memory that the limits leave for a job's own work."""
    return 1e6 * max(limits.get("megabytes", math.inf) - _overhead(device, threads), 0)


def _overhead(device: str, threads: int) -> int:
    if device == "cuda":
        return WRAPPER_MB + CUDA_MB + HELPER_MB * threads
    return WRAPPER_MB


# What a cluster job may use unless told: a small GPU's memory, or a modest share of a node's.
CLUSTER_MEMORY_GB = 16.0
# What the command line and config/config.yaml can both choose.
CHOICES = ("device", "runs_per_job", "job_minutes", "checkpoint_seconds", "memory_gb")
# The cores of a GPU job, for its tables, starts and measures.
GPU_CORES = 4


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """Where a sweep runs, and in what jobs. These are stored for `resume`, and change no id."""

    device: str = "cpu"  # cpu, cuda, or auto if the plan chooses for each shard
    cores: int = 1  # on this machine
    gpus: int = 0  # on this machine
    gpu_speed: float = 1.0  # of the slowest of them, as `float64_speed` gives it
    gpu_memory_gb: float | None = None  # of the smallest
    passed_over: Sequence[str] = ()  # why the other GPUs of this machine are not used
    memory_gb: float = CLUSTER_MEMORY_GB  # the most that one job may use
    runs_per_job: int | None = None
    job_minutes: float = 30.0
    checkpoint_seconds: float = 120.0
    profile: dict[str, Any] | None = None  # Snakemake's, on a cluster
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # see `JobSettings`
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
        """The cores of a GPU job. Locally with `auto`, GPU jobs take at most half of all."""
        if self.profile:
            chosen = str(self.profile.get("set-threads", {}).get("train"))
            most = self._limits("cuda").get("threads", GPU_CORES)
            return max(1, int(chosen) if chosen.isdigit() else min(GPU_CORES, int(most)))
        share = self.cores // max(self.gpus, 1)
        return max(1, min(share // 2, GPU_CORES) if self.device == "auto" else min(share, 8))

    @property
    def cores_beside_gpus(self) -> int:
        """The cores of this machine that are left when every GPU has a job."""
        return max(self.cores - self.gpus * self.gpu_cores, 0)

    def machine(self, device: str) -> Machine:
        """Return the resources of a job on a device."""
        if device == "cpu":
            return Machine(device)
        return Machine(device, self.gpu_cores, self.gpu_speed, self.memory_on(device))

    def slots(self, device: str, *, beside_gpus: bool = False) -> int:
        """Return how many jobs on a device should run side by side, however little is to do."""
        if self.on_cluster:
            return 1
        if device == "cuda":
            return min(self.cores, self.gpus or self.cores)
        if beside_gpus and self.cores_beside_gpus:
            return self.cores_beside_gpus
        return self.cores

    def rule(self, manifest: Manifest) -> str:
        """Return the Snakemake rule that runs a shard."""
        return rule_of(manifest.device_under(self.device), self.cpu_rule)

    def minutes_on(self, device: str) -> float:
        """Return the length of a job, within what its partition allows."""
        return min(self.job_minutes, most_minutes(self._limits(device)))

    def memory_on(self, device: str) -> float:
        """Return the bytes that a job may use, within what its partition and its GPU allow."""
        gigabytes = self.memory_gb
        if device == "cuda" and self.gpu_memory_gb:
            gigabytes = min(gigabytes, self.gpu_memory_gb)
        return min(1e9 * gigabytes, most_bytes(self._limits(device), device, self.gpu_cores))

    def fits(self, manifest: Manifest) -> bool:
        """Whether a shard that was cut earlier is within the memory that a job has now."""
        return manifest.memory <= self.memory_on(manifest.device_under(self.device))

    def _limits(self, device: str) -> Mapping[str, float]:
        return self.limits.get(rule_of(device, self.cpu_rule), {})

    @cached_property
    def cut(self) -> str:
        """A digest of all that decides how runs are cut into shards."""
        slots = self.slots(self.first_device)
        gpus = [self.gpus, self.gpu_cores] if self.device == "auto" else []
        return digest([self.device, slots, self.runs_per_job, self.job_minutes, *gpus])

    def job_settings(self, setbacks: int = 0) -> JobSettings:
        """Return the options that the jobs of a round need."""
        times = self.checkpoint_seconds, self.job_minutes
        return JobSettings(self.device, self.gpus > 0, *times, setbacks, self.cpu_rule, self.limits)

    def write(self, store: Store) -> None:
        """Store the options in the sweep's folder."""
        write_record(store.options_file, asdict(self))

    @classmethod
    def read(cls, store: Store) -> Self:
        """Read the options with which the sweep was last started."""
        record = read_if_sound(store.options_file)
        if record is None:
            raise InputError(
                f"{store.options_file} is missing or damaged. Run or submit the sweep file again; "
                "finished runs are kept."
            )
        return cls(**record)


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if sys.platform == "linux" else psutil.cpu_count() or 1


def local_options(
    *, device: str = "auto", cores: int | None = None, memory_gb: float | None = None, **more: Any
) -> JobOptions:
    """Return the options for a sweep on this machine, with the GPUs that `device` admits."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"{device!r} is not a device. Use auto, cpu or cuda.", key="device")
    found = [] if device == "cpu" else survey()
    gpus, objections = [], []
    for verdict in found:
        objection = verdict.objection(device)
        if objection:
            objections.append(objection)
        else:
            gpus.append(verdict.gpu)
    if device == "cuda" and not gpus:
        absent = "torch finds no CUDA device on this machine. Install a CUDA build of torch."
        raise InputError(f"{' '.join(objections) or absent} Or use --device cpu.")
    gpu_gb = min((gpu.memory / 1e9 for gpu in gpus), default=None)
    return JobOptions(
        device=device if gpus else "cpu",
        cores=cores or usable_cores(),
        gpus=len(gpus),
        gpu_speed=min(map(float64_speed, gpus), default=1.0),
        gpu_memory_gb=None if memory_gb else gpu_gb,
        memory_gb=memory_gb or memory_limit() / 1e9,
        passed_over=objections,
        **more,
    )
