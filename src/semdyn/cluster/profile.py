"""Snakemake profiles: ours, with a site's laid over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
from ruamel.yaml import YAML

from semdyn.bundled import PROFILES
from semdyn.errors import InputError
from semdyn.planning.options import CLUSTER_MEMORY_GB, Options
from semdyn.store.files import replacing
from semdyn.sweep.yaml_file import read_yaml

Settings = Mapping[str, Any]
# Snakemake's own names for a profile's file, in its order of preference.
NAMES = ("profile.v9+.yaml", "config.v9+.yaml", "config.v8+.yaml", "profile.yaml", "config.yaml")
_TABLES = ("default-resources", "set-resources", "set-threads", "resources")
_REFUSED = {
    "slurm-array-jobs": "job arrays fail good tasks and can hang; use --job-minutes for fewer jobs",
    "groups": "group jobs add up their GPUs; use --job-minutes for fewer jobs",
    "immediate-submit": "semdyn has to see its jobs end",
    "directory": "semdyn runs Snakemake in the sweep's folder",
    "snakefile": "semdyn brings its own",
    "slurm-jobname-prefix": "semdyn finds a sweep's jobs by their names",
}


def read_profile(folder: Path) -> dict[str, Any]:
    """A profile, with `a=1` lists and `rule:a=1` lists turned into mappings."""
    path = next((p for p in (*(folder / n for n in NAMES), folder) if p.is_file()), None)
    if path is None:
        raise InputError(
            f"--profile {folder}: there is no config.yaml in it. `semdyn init` makes a profile."
        )
    profile = {
        str(name).replace("_", "-"): value
        for name, value in read_yaml(path, typed=True).items()
        if value is not None
    }
    for name, reason in _REFUSED.items():
        if name in profile:
            raise InputError(f"{path}: {name}: remove it: {reason}.")
    for name in _TABLES:
        if not isinstance(entries := profile.get(name, {}), Mapping):
            profile[name] = _table(entries if isinstance(entries, list) else [entries], path, name)
    for rule, resources in profile.get("set-resources", {}).items():
        if rule != "train" or not isinstance(resources, Mapping | None):
            raise InputError(
                f"{path}: set-resources: only the rule train goes to the cluster. Write "
                "set-resources: {train: {runtime: 60}}, or use default-resources."
            )
    return profile


def _table(entries: list[Any], path: Path, name: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for entry in entries:
        place, equals, value = str(entry).partition("=")
        if not equals:
            raise InputError(f"{path}: {name}: cannot read {entry!r}. Write it as name=value.")
        rule, _, key = place.rpartition(":")
        resources = table.setdefault(rule, {}) if rule else table
        resources[key] = int(value) if value.isdigit() else value
    return table


def _merged(below: Settings, above: Settings) -> dict[str, Any]:
    result = dict(below)
    for name, value in above.items():
        if isinstance(value, Mapping):
            result[name] = _merged(result.get(name) or {}, value)
        elif name == "gpu" and not value:  # false and null as well
            result[name] = 0
        elif value is not None:
            result[name] = value
    return result


def _job_resources(profile: Settings) -> dict[str, Any]:
    general = _merged({}, profile.get("default-resources", {}))
    return _merged(general, profile.get("set-resources", {}).get("train") or {})


def _unquoted(value: Any) -> str:
    """A resource less its inner quotes, which are there since Snakemake evaluates it as Python."""
    text = str(value)
    return text[1:-1] if text[:1] in ("'", '"') and text[-1] == text[0] else text


def _check(site: Path | None, profile: Settings, job: Settings, by_gres: bool) -> None:
    jobs = str(profile.get("jobs", 1))
    some_jobs = jobs == "unlimited" or (jobs.isdigit() and int(jobs))
    for wrong, message in (
        (profile.get("executor", "slurm") != "slurm", "executor: semdyn submits to SLURM only"),
        (not some_jobs, "jobs: give a number above 0"),
        (not str(job.get("gpu", 0)).isdigit(), "gpu: give a number; 0 is for no GPU"),
        (by_gres and str(job.get("gpu", 0)) != "0", "gpu and gres would both be sent. Keep one"),
        (
            job.keys() & {"cluster", "clusters", "slurm_cluster"},
            "clusters: squeue would not see those jobs. Export SLURM_CLUSTERS instead",
        ),
    ):
        if wrong:
            raise InputError(f"--profile {site}: {message}.")


def cluster_options(
    site: Path | None, *, device: str, memory_gb: float | None = None, **more: Any
) -> Options:
    """The options of a sweep that goes to SLURM."""
    ours, theirs = read_profile(PROFILES / "slurm"), read_profile(site) if site else {}
    job, chosen = _job_resources(ours), _job_resources(theirs)
    # With both `gpu` and `gres` set, both would be sent. A site that names either, decides.
    by_gres = "gpu" in str(chosen.get("gres"))
    if by_gres or "gpu" in chosen or "gpu_model" in chosen:
        del job["gpu"]
    _check(site, theirs, chosen, by_gres)
    if "--signal" not in (extra := _unquoted(chosen.get("slurm_extra", "--signal"))):
        chosen["slurm_extra"] = repr(f"{extra} {_unquoted(job['slurm_extra'])}")
    # Only training goes to the cluster, so what a site says of all jobs overrules our estimates.
    job |= chosen
    profile = _merged(ours, theirs) | {"set-resources": {"train": job}}
    profile.pop("default-resources", None)
    has_gpu = by_gres or str(job.get("gpu", 0)) != "0" or "gpu_model" in job
    if device == "auto":
        device = "cuda" if has_gpu else "cpu"
    return Options(device=device, memory_gb=memory_gb or CLUSTER_MEMORY_GB, profile=profile, **more)


def write_profile(options: Options, folder: Path) -> None:
    """Write the profile of one round."""
    limits = {"gpu": options.gpus, "mem_mb": psutil.virtual_memory().total // 10**6}
    profile = options.profile or read_profile(PROFILES / "local") | {"resources": limits}
    with replacing(folder / "config.yaml", durable=False) as temporary:
        YAML(typ="safe", pure=True).dump(profile, temporary)
