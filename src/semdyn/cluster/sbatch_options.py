"""The options with which Snakemake's SLURM plugin will submit a job, for `submit` to try out.

The plugin has no public way to ask. tests/controller/test_sites.py holds these to what it writes.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from semdyn.cluster.resources import is_formula, meant, text_of
from semdyn.errors import InputError
from semdyn.planning.requests import Request

# The options that the plugin sets itself, and so refuses in slurm_extra.
_RESERVED = re.compile(
    r"--(?:job-name|output|error|export|comment|workdir|account|partition|mem|mem-per-cpu|ntasks"
    r"|ntasks-per-gpu|cpus-per-task|cpus-per-gpu|time|constraint|qos|nodes|clusters|gres|gpus)"
    r"(?=[=\s])|--parsable|-J|-[oeDApnctCN](?=\s)"
)
_GRES = re.compile(r"\w+(:[\w.]+)?(:\d+[TGM]?)?")


def sbatch_options(
    profile: Mapping[str, Any], job: Mapping[str, Any], asked: Request, partitions: Sequence[str]
) -> str:
    """What a job asks of SLURM, as text for a shell. Raises `InputError` where the plugin would."""
    extra, gres, model = (text_of(job, name) for name in ("slurm_extra", "gres", "gpu_model"))
    _check(extra, gres)
    numbers = {"runtime": asked.minutes, "mem_mb": asked.megabytes}
    numbers |= {name: value for name, value in job.items() if not is_formula(value)}
    gpus = numbers.get("gpu")
    options = {
        "account": re.split(r"[,\s]", text_of(job, "slurm_account"))[0],
        "partition": ",".join(partitions),
        "time": numbers["runtime"],
        "constraint": text_of(job, "constraint"),
        "qos": profile.get("slurm-qos") or text_of(job, "qos"),
        "reservation": profile.get("slurm-reservation"),
        "nodes": numbers.get("nodes"),
        "gres": gres,
        "gpus": f"{model}:{gpus}" if model else gpus,
    }
    if numbers.get("mem_mb_per_cpu"):
        options["mem-per-cpu"] = numbers["mem_mb_per_cpu"]
    else:
        options["mem"] = numbers["mem_mb"]
    options |= _cores(numbers, asked.threads, on_gpu=bool(gpus) or "gpu" in gres)
    # As in the plugin, a count below 1 asks for nothing.
    given = {name: v for name, v in options.items() if v and (isinstance(v, str) or v > 0)}
    words = [f"--{name}={value}" for name, value in given.items()]
    words += [f"--{name}" for name in ("requeue", "no-requeue") if profile.get(f"slurm-{name}")]
    return f"{shlex.join(words)} {extra}".strip()


def _cores(numbers: Mapping[str, Any], threads: int, *, on_gpu: bool) -> dict[str, Any]:
    if on_gpu:
        tasks = {"ntasks-per-gpu": numbers.get("tasks_per_gpu", numbers.get("tasks"))}
    else:
        tasks = {"ntasks": numbers.get("tasks") or 1}
    if on_gpu and numbers.get("cpus_per_gpu") and not numbers.get("cpus_per_task"):
        return tasks | {"cpus-per-gpu": numbers["cpus_per_gpu"]}
    return tasks | {"cpus-per-task": numbers.get("cpus_per_task") or threads}


def _check(extra: str, gres: str) -> None:
    if reserved := _RESERVED.search(extra):
        resource = meant(reserved[0].lstrip("-"))
        advice = f"Write the resource {resource}." if resource else "Snakemake sets it."
        raise InputError(f"{reserved[0]} is not allowed in slurm_extra. {advice}")
    if gres and not _GRES.fullmatch(gres):
        raise InputError(
            f"gres: Snakemake cannot send {gres}. Besides a GPU, give one resource, as name:count."
        )
