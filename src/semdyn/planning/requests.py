"""A `Request` holds the threads, time and memory that a shard's job asks SLURM for."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from semdyn.store.manifest import Manifest
from semdyn.store.rounds import JobSettings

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
