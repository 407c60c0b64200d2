"""The resources that a profile gives a rule: their names, SLURM's units, and GPU requests."""

import math
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from semdyn.errors import InputError, suggest

Resources = dict[str, Any]
GPU_KEYS = ("gpu", "gpu_model", "cpus_per_gpu", "tasks_per_gpu")
# What Snakemake or its SLURM plugin reads. They silently ignore anything else.
_KNOWN = (
    *("slurm_partition", "slurm_account", "slurm_extra", "qos", "constraint", "gres", *GPU_KEYS),
    *("runtime", "mem_mb", "mem", "mem_mib", "mem_mb_per_cpu", "cpus_per_task", "nodes", "tasks"),
    *("tmpdir", "disk_mb", "disk", "disk_mib"),
)
# The names that sbatch and other pipelines have for them.
_ALIASES = {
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
_GPU_GRES = re.compile(r"gpu(?::(?!\d+$)(?P<model>[^:]+))?(?::(?P<count>\d+))?")
_GPU_OPTION = re.compile(r"(?:-G |--gpus-per-node=)(\S+)")


def unquoted(value: Any) -> str:
    """Strip the inner quotes that a resource has because Snakemake evaluates it as Python."""
    text = str(value)
    return text[1:-1] if text[:1] in ("'", '"') and text[-1] == text[0] else text


def is_formula(value: Any) -> bool:
    """Return whether Snakemake computes a resource for each job, as in `attempt * 60`."""
    names = r"\b(attempt|threads|input\.|wildcards\.|m(in|ax)\()|^[\d\s.()]+[*+/][\d\s.*+/()-]+$"
    return isinstance(value, str) and unquoted(value) == value and bool(re.search(names, value))


def text_of(job: Mapping[str, Any], name: str) -> str:
    """Return a resource as sbatch will get it, or "" if it is absent or a formula."""
    value = job.get(name, "")
    return "" if is_formula(value) else os.path.expandvars(unquoted(value))


def minutes_of(text: str) -> int | None:
    """Parse a time as SLURM or Snakemake writes it, and round it up. Other text gives None.

    Example:
        >>> [minutes_of(text) for text in ("90", "90:30", "1:30:00", "2-12", "1h30m")]
        [90, 91, 90, 3600, 90]
    """
    if re.fullmatch(_NUMBER, text):
        return math.ceil(float(text))
    slurm_time = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if slurm_time:
        days, parts = slurm_time[1], slurm_time[2].split(":")
        units = "hms" if days or len(parts) == 3 else "ms"
        terms = [(days or 0, "d"), *zip(parts, units, strict=False)]
    elif re.fullmatch(rf"(?:{_NUMBER} ?(?:{_UNIT}) ?)+", text.lower()):
        terms = re.findall(rf"({_NUMBER}) ?(\w)", text.lower())
    else:
        return None
    return math.ceil(sum(float(count) * _SECONDS[unit] for count, unit in terms) / 60)


def megabytes_of(text: str) -> int | None:
    """Parse a size as SLURM does, where 1G is 1024. Other text gives None."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([KMGT])(?:I?B)?)?", text.upper())
    if match is None:
        return None
    return math.ceil(float(match[1]) * 1024.0 ** ("KMGT".index(match[2] or "M") - 1))


def resource_named(name: str) -> str | None:
    """Return the Snakemake resource for a profile key, resolving aliases such as `time`."""
    name = name.replace("-", "_")
    if name in _KNOWN:
        return name
    return next((resource for resource, aliases in _ALIASES.items() if name in aliases), None)


def read_resources(given: Mapping[str, Any], custom: Collection[str]) -> Resources:
    """Check a rule's resources, and turn their times and sizes into minutes and megabytes.

    `custom` names the further resources that the profile itself defines, under `resources`.
    """
    _check_names(given, custom)
    resources = {name: value for name, value in given.items() if value is not None}
    if "gpu" in given and not given["gpu"]:  # false and null as well
        resources["gpu"] = 0
    if not str(resources.get("gpu", 0)).isdigit():
        raise InputError("gpu: give a number; 0 is for no GPU. A kind of GPU goes in gpu_model.")
    for name, parse, example in (
        ("runtime", minutes_of, 'minutes, or a time such as "1:30:00", "2-12" or 2h'),
        *((size, megabytes_of, "megabytes, or a size such as 16G") for size in _SIZES),
    ):
        if name in resources and not is_formula(resources[name]):
            value = resources.pop(name)
            number = parse(unquoted(value).strip())
            if number is None:  # 0 is allowed, and asks for nothing
                raise InputError(f"{name}: cannot use {value!r}. Give {example}.")
            resources[name if name in ("runtime", "mem_mb_per_cpu") else "mem_mb"] = number
    for name in ("gpu", "cpus_per_task", "cpus_per_gpu", "nodes", "tasks", "tasks_per_gpu"):
        if name in resources and not is_formula(resources[name]):
            value = resources[name]
            if not re.fullmatch(r"-?\d+", str(value)):
                raise InputError(f"{name}: cannot use {value!r}. Give a whole number.")
            resources[name] = int(value)
    return resources


def _check_names(given: Mapping[str, Any], custom: Collection[str]) -> None:
    for name in given:
        if name in _CLUSTERS:
            raise InputError(f"{name}: squeue would not see those jobs. Export SLURM_CLUSTERS.")
        if name not in (*_KNOWN, *custom):
            resource = resource_named(str(name))
            advice = f"Write {resource}." if resource else suggest(str(name), _KNOWN)
            raise InputError(f"{name} is not a resource, and SLURM would not hear of it. {advice}")


def _split_gres(job: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Return the entry of `gres` that asks for GPUs, or "", and the other entries."""
    entries = [entry for entry in unquoted(job.get("gres", "")).split(",") if entry]
    gpus = next((entry for entry in entries if _GPU_GRES.fullmatch(entry)), "")
    return gpus, [entry for entry in entries if entry != gpus]


def gpu_request(job: Mapping[str, Any]) -> tuple[str | None, int]:
    """Return the GPU model that a job asks for, if any, and the number of GPUs."""
    option = _GPU_OPTION.search(unquoted(job.get("slurm_extra", "")))
    gres = _GPU_GRES.fullmatch(f"gpu:{option[1]}" if option else _split_gres(job)[0])
    if gres:
        return gres["model"], int(gres["count"] or 1)
    model = unquoted(job["gpu_model"]) if "gpu_model" in job else None
    return model, job.get("gpu", 1 if model else 0)


def mentions_gpu(job: Mapping[str, Any]) -> bool:
    """Return whether the resources say anything of GPUs, even that there are none."""
    return "gpu" in job or gpu_request(job)[1] > 0


def without_gpu(job: Mapping[str, Any]) -> Resources:
    """Return the resources without any request for a GPU."""
    rest = {name: value for name, value in job.items() if name not in (*GPU_KEYS, "gres")}
    _, other_gres = _split_gres(job)
    if other_gres:
        rest["gres"] = ",".join(other_gres)
    return rest


def with_option(job: Mapping[str, Any], option: str) -> Resources:
    """Return the resources with one more option for sbatch."""
    return {**job, "slurm_extra": repr(f"{unquoted(job.get('slurm_extra', ''))} {option}".strip())}


def for_the_plugin(job: Mapping[str, Any]) -> Resources:
    """Rewrite a GPU request in a form that Snakemake's SLURM plugin passes on correctly."""
    gpu_gres, other_gres = _split_gres(job)
    model, count = gpu_request(job)
    if gpu_gres and (job.get("gpu") or "gpu_model" in job):
        name = "gpu" if job.get("gpu") else "gpu_model"
        raise InputError(f"{name} and gres would both be sent. Keep one.")
    if model and not re.fullmatch(r"[\w.+-]+", model):
        raise InputError(f"{model!r} is no kind of GPU. `sinfo -o %G` lists them.")
    if not gpu_gres and "gpu_model" not in job:
        return dict(job)
    if not count:
        return without_gpu(job) | {"gpu": 0}
    # The plugin refuses a model such as a100-80gb, and a list in gres. sbatch has other options
    # that mean the same, and the plugin does not inspect those.
    if re.search(r"[+-]", model or "") or (gpu_gres and other_gres):
        option = "--gpus-per-node=" if gpu_gres else "-G "
        gpus = f"{model}:{count}" if model else count
        return with_option(without_gpu(job), f"{option}{gpus}")
    return dict(job) if gpu_gres else {**job, "gpu": count}
