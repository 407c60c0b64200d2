"""The resources that a profile gives a rule: their names, SLURM's units, and the ask for a GPU."""

import math
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from semdyn.errors import InputError, suggest

Resources = dict[str, Any]
GPU_KEYS = ("gpu", "gpu_model", "cpus_per_gpu", "tasks_per_gpu")
# What Snakemake or its SLURM plugin reads. They pass over anything else in silence.
_KNOWN = (
    *("slurm_partition", "slurm_account", "slurm_extra", "qos", "constraint", "gres", *GPU_KEYS),
    *("runtime", "mem_mb", "mem", "mem_mib", "mem_mb_per_cpu", "cpus_per_task", "nodes", "tasks"),
    *("tmpdir", "disk_mb", "disk", "disk_mib"),
)
# The names that sbatch and other pipelines have for them.
_MEANT = {
    "runtime": ("time", "time_min", "walltime", "timelimit", "time_limit", "minutes"),
    "mem_mb": ("memory", "mem_gb"),
    "mem_mb_per_cpu": ("mem_per_cpu",),
    "slurm_partition": ("partition", "queue"),
    "slurm_account": ("account",),
    "qos": ("slurm_qos",),
    "gpu": ("gpus", "nvidia_gpu"),
    "cpus_per_task": ("cpus", "cores", "threads"),
    "tasks": ("ntasks",),
}
_CLUSTERS = ("cluster", "clusters", "slurm_cluster")
_SIZES = ("mem_mb", "mem", "mem_mib", "mem_mb_per_cpu")
_NUMBER = r"\d+(?:\.\d+)?"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_UNIT = "d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?"
_TYPED = re.compile(r"gpu(?::(?!\d+$)(?P<model>[^:]+))?(?::(?P<count>\d+))?")
_ASK = re.compile(r"(?:-G |--gpus-per-node=)(\S+)")


def unquoted(value: Any) -> str:
    """A resource less its inner quotes, which are there since Snakemake evaluates it as Python."""
    text = str(value)
    return text[1:-1] if text[:1] in ("'", '"') and text[-1] == text[0] else text


def is_formula(value: Any) -> bool:
    """Whether Snakemake computes a resource for each job, as in `attempt * 60`."""
    names = r"\b(attempt|threads|input\.|wildcards\.|m(in|ax)\()|^[\d\s.()]+[*+/][\d\s.*+/()-]+$"
    return isinstance(value, str) and unquoted(value) == value and bool(re.search(names, value))


def text_of(job: Mapping[str, Any], name: str) -> str:
    """A resource as sbatch will get it. It is empty if the job lacks it, or computes it."""
    value = job.get(name, "")
    return "" if is_formula(value) else os.path.expandvars(unquoted(value))


def minutes_of(text: str) -> int | None:
    """A time as SLURM or Snakemake writes it, rounded up; None if it is neither.

    Example:
        >>> [minutes_of(text) for text in ("90", "90:30", "1:30:00", "2-12", "1h30m")]
        [90, 91, 90, 3600, 90]
    """
    if re.fullmatch(_NUMBER, text):
        return math.ceil(float(text))
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text):
        parts = [int(part) for part in match[2].split(":")]
        units = "hms" if match[1] or len(parts) == 3 else "ms"
        terms = [(match[1] or 0, "d"), *zip(parts, units, strict=False)]
    elif re.fullmatch(rf"(?:{_NUMBER} ?(?:{_UNIT}) ?)+", text.lower()):
        terms = re.findall(rf"({_NUMBER}) ?(\w)", text.lower())
    else:
        return None
    return math.ceil(sum(float(count) * _SECONDS[unit] for count, unit in terms) / 60)


def megabytes_of(text: str) -> int | None:
    """A size as SLURM reads it, where 1G is 1024; None if it is no size."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([KMGT])(?:I?B)?)?", text.upper())
    return match and math.ceil(float(match[1]) * 1024.0 ** ("KMGT".index(match[2] or "M") - 1))


def meant(name: str) -> str | None:
    """The resource that a name is, or is another word for."""
    name = name.replace("-", "_")
    return name if name in _KNOWN else next((k for k in _MEANT if name in _MEANT[k]), None)


def checked(given: Mapping[str, Any], counted: Collection[str]) -> Resources:
    """Resources with times and sizes as numbers. `counted` are the profile's own, with a cap."""
    for name in given:
        if name in _CLUSTERS:
            raise InputError(f"{name}: squeue would not see those jobs. Export SLURM_CLUSTERS.")
        if name not in (*_KNOWN, *counted):
            other = meant(str(name))
            advice = f"Write {other}." if other else suggest(str(name), _KNOWN)
            raise InputError(f"{name} is not a resource, and SLURM would not hear of it. {advice}")
    resources = {name: value for name, value in given.items() if value is not None}
    if "gpu" in given and not given["gpu"]:  # false and null as well
        resources["gpu"] = 0
    if not str(resources.get("gpu", 0)).isdigit():
        raise InputError("gpu: give a number; 0 is for no GPU. A kind of card goes in gpu_model.")
    for name, read, example in (
        ("runtime", minutes_of, 'minutes, or a time such as "1:30:00", "2-12" or 2h'),
        *((size, megabytes_of, "megabytes, or a size such as 16G") for size in _SIZES),
    ):
        if name in resources and not is_formula(value := resources[name]):
            if (number := read(unquoted(value).strip())) is None:  # 0 asks for nothing
                raise InputError(f"{name}: cannot use {value!r}. Give {example}.")
            del resources[name]
            resources[name if name in ("runtime", "mem_mb_per_cpu") else "mem_mb"] = number
    for name in ("gpu", "cpus_per_task", "cpus_per_gpu", "nodes", "tasks", "tasks_per_gpu"):
        if name in resources and not is_formula(value := resources[name]):
            if not re.fullmatch(r"-?\d+", str(value)):
                raise InputError(f"{name}: cannot use {value!r}. Give a whole number.")
            resources[name] = int(value)
    return resources


def _gres(job: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The entry of `gres` that asks for GPUs, if any, and the others."""
    entries = [entry for entry in unquoted(job.get("gres", "")).split(",") if entry]
    gpus = next((entry for entry in entries if _TYPED.fullmatch(entry)), "")
    return gpus, [entry for entry in entries if entry != gpus]


def gpus_asked(job: Mapping[str, Any]) -> tuple[str | None, int]:
    """The kind of card that a job asks for, if any, and how many."""
    passed_on = _ASK.search(unquoted(job.get("slurm_extra", "")))
    if match := _TYPED.fullmatch(f"gpu:{passed_on[1]}" if passed_on else _gres(job)[0]):
        return match["model"], int(match["count"] or 1)
    model = unquoted(job["gpu_model"]) if "gpu_model" in job else None
    return model, job.get("gpu", int(bool(model)))


def names_gpu(job: Mapping[str, Any]) -> bool:
    """Whether resources say anything of GPUs, even that there are none."""
    return "gpu" in job or gpus_asked(job)[1] > 0


def without_gpu(job: Mapping[str, Any]) -> Resources:
    """The same resources, less any ask for a GPU."""
    rest = {name: value for name, value in job.items() if name not in (*GPU_KEYS, "gres")}
    return rest | ({"gres": ",".join(others)} if (others := _gres(job)[1]) else {})


def with_option(job: Mapping[str, Any], option: str) -> Resources:
    """The same resources, with one more option for sbatch."""
    return {**job, "slurm_extra": repr(f"{unquoted(job.get('slurm_extra', ''))} {option}".strip())}


def for_the_plugin(job: Mapping[str, Any]) -> Resources:
    """The same ask for a GPU, in a form that Snakemake's SLURM plugin sends as it is meant."""
    (by_gres, others), (model, count) = _gres(job), gpus_asked(job)
    if by_gres and (job.get("gpu") or "gpu_model" in job):
        name = "gpu" if job.get("gpu") else "gpu_model"
        raise InputError(f"{name} and gres would both be sent. Keep one.")
    if model and not re.fullmatch(r"[\w.+-]+", model):
        raise InputError(f"{model!r} is no kind of GPU. `sinfo -o %G` lists them.")
    if not by_gres and "gpu_model" not in job:
        return dict(job)
    if not count:
        return without_gpu(job) | {"gpu": 0}
    # The plugin refuses a kind such as a100-80gb, and a list. sbatch has other words for both.
    if re.search(r"[+-]", model or "") or (by_gres and others):
        option = "--gpus-per-node=" if by_gres else "-G "
        return with_option(without_gpu(job), f"{option}{model + ':' if model else ''}{count}")
    return dict(job) if by_gres else {**job, "gpu": count}
