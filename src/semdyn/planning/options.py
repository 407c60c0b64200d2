"""How a sweep is run. None of it changes a run's id."""

from dataclasses import dataclass
from typing import Any, Self

from semdyn.errors import InputError
from semdyn.store.files import DamagedError, read_record, write_record
from semdyn.store.folder import Store
from semdyn.store.rounds import Terms
from semdyn.sweep.point import digest

JOB_MINUTES = 30.0
CHECKPOINT_SECONDS = 120.0
# What a cluster job may use unless told: a small card's memory, or a modest share of a node's.
CLUSTER_MEMORY_GB = 16.0
# What the command line and config/config.yaml can both choose.
CHOICES = ("device", "runs_per_job", "job_minutes", "checkpoint_seconds", "memory_gb")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Stored with the sweep, so that `resume` goes on as it was started."""

    device: str = "cpu"  # cpu or cuda: `auto` has been decided
    cores: int = 1  # on this machine
    gpus: int = 0  # on this machine
    memory_gb: float = CLUSTER_MEMORY_GB  # the most that one job may use
    runs_per_job: int | None = None
    job_minutes: float = JOB_MINUTES
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    profile: dict[str, Any] | None = None  # Snakemake's, on a cluster
    detached: bool = False

    @property
    def on_cluster(self) -> bool:
        """Whether jobs go to SLURM."""
        return self.profile is not None

    @property
    def slots(self) -> int:
        """How many jobs are worth having however little there is to do."""
        return 1 if self.on_cluster else min(self.cores, self.gpus or self.cores)

    @property
    def cut(self) -> str:
        """A digest of all that decides how runs are cut into shards."""
        return digest([self.device, self.slots, self.runs_per_job, self.job_minutes])

    def terms(self, setbacks: int = 0) -> Terms:
        """What the jobs of a round need to know of them."""
        return Terms(
            self.device, self.gpus > 0, self.checkpoint_seconds, self.job_minutes, setbacks
        )

    def write(self, store: Store) -> None:
        """Store them with the sweep."""
        write_record(store.options_file, vars(self))

    @classmethod
    def read(cls, store: Store) -> Self:
        """Those that the sweep was last started with."""
        try:
            return cls(**read_record(store.options_file))
        except (DamagedError, FileNotFoundError):
            raise InputError(
                f"{store.options_file} is missing or damaged. Run or submit the sweep file again; "
                "finished runs are kept."
            ) from None
