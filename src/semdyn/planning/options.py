"""The options that a sweep is run with, and their defaults on this machine."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from typing import Any, Self

import psutil

from semdyn.errors import InputError
from semdyn.store.files import read_if_sound, write_record
from semdyn.store.folder import Store
from semdyn.store.rounds import JobSettings
from semdyn.sweep.point import digest

# What a cluster job may use unless told: a small card's memory, or a modest share of a node's.
CLUSTER_MEMORY_GB = 16.0
# What the command line and config/config.yaml can both choose.
CHOICES = ("device", "runs_per_job", "job_minutes", "checkpoint_seconds", "memory_gb")
_LIST_GPUS = (
    "import torch\n"
    "for n in range(torch.cuda.device_count()):\n"
    "    print(torch.cuda.get_device_properties(n).total_memory)"
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where and in what jobs a sweep runs. They are stored for `resume`, and change no id."""

    device: str = "cpu"  # cpu or cuda: `auto` has been decided
    cores: int = 1  # on this machine
    gpus: int = 0  # on this machine
    memory_gb: float = CLUSTER_MEMORY_GB  # the most that one job may use
    runs_per_job: int | None = None
    job_minutes: float = 30.0
    checkpoint_seconds: float = 120.0
    profile: dict[str, Any] | None = None  # Snakemake's, on a cluster
    detached: bool = False
    on_end: str | None = None  # a shell command for when the sweep finishes or gives up
    environment: dict[str, str] | None = None  # the variables that chose the cluster

    @property
    def on_cluster(self) -> bool:
        """Whether jobs go to SLURM."""
        return self.profile is not None

    @property
    def slots(self) -> int:
        """The number of jobs that are worth having however little there is to do."""
        return 1 if self.on_cluster else min(self.cores, self.gpus or self.cores)

    @property
    def cut(self) -> str:
        """A digest of all that decides how runs are cut into shards."""
        return digest([self.device, self.slots, self.runs_per_job, self.job_minutes])

    def job_settings(self, setbacks: int = 0) -> JobSettings:
        """The part that the jobs of a round need."""
        return JobSettings(
            self.device, self.gpus > 0, self.checkpoint_seconds, self.job_minutes, setbacks
        )

    def write(self, store: Store) -> None:
        """Store them with the sweep."""
        write_record(store.options_file, vars(self))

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


def gpu_memories() -> list[int]:
    """The memory of each GPU that torch can use, in bytes. Loads torch only if there may be one."""
    if not shutil.which("nvidia-smi"):
        return []
    answer = subprocess.run([sys.executable, "-c", _LIST_GPUS], capture_output=True, text=True)
    return [int(line) for line in answer.stdout.split()]


def local_options(
    *, device: str = "auto", cores: int | None = None, memory_gb: float | None = None, **more: Any
) -> Options:
    """The options of a sweep that runs here."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"{device!r} is not a device. Use auto, cpu or cuda.", key="device")
    found = [] if device == "cpu" else gpu_memories()
    if device == "cuda" and not found:
        raise InputError(
            "torch finds no CUDA device on this machine. Install a CUDA build of torch, or use "
            "--device cpu."
        )
    return Options(
        device="cuda" if found else "cpu",
        cores=cores or usable_cores(),
        gpus=len(found),
        memory_gb=memory_gb or min([psutil.virtual_memory().total, *found]) / 1e9,
        **more,
    )
