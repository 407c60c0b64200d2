"""Reads a site's Snakemake profile, and lays it over semdyn's own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from ruamel.yaml import YAML

from semdyn.bundled import PROFILES
from semdyn.cluster.queue import submit_environment
from semdyn.cluster.resources import (
    Resources,
    for_the_plugin,
    gpu_request,
    mentions_gpu,
    read_resources,
    with_option,
    without_gpu,
)
from semdyn.errors import InputError
from semdyn.planning.options import CLUSTER_MEMORY_GB, JobOptions
from semdyn.store.files import replacing
from semdyn.store.manifest import Manifest
from semdyn.sweep.yaml_file import read_yaml

Settings = Mapping[str, Any]
# Snakemake's own names for a profile's file, in its order of preference.
FILE_NAMES = (
    "profile.v9+.yaml",
    "config.v9+.yaml",
    "config.v8+.yaml",
    "profile.yaml",
    "config.yaml",
)
RULES = ("train", "train_cpu")
PARTITION = "slurm_partition"
# This leaves 20 s for a checkpoint before the time limit. USR1 would kill the job's Snakemake.
SIGNAL = "--signal=TERM@20"
# The least time between two of Snakemake's polls of the queue, for short jobs and for long ones.
POLL = "slurm-init-seconds-before-status-checks"
SHORT_POLL_SECONDS, LONG_POLL_SECONDS = 30, 60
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
    """Read a profile, and turn its lists of `a=1` and `rule:a=1` into mappings."""
    candidates = [*(folder / name for name in FILE_NAMES), folder]
    path = next(filter(Path.is_file, candidates), None)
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
        entries = profile.get(name, {})
        if not isinstance(entries, Mapping):
            profile[name] = _table(entries if isinstance(entries, list) else [entries], path, name)
    for name, kind in (("set-resources", Mapping | None), ("set-threads", int | str | None)):
        for rule, value in profile.get(name, {}).items():
            if rule not in (RULES if name == "set-resources" else (*RULES, "summarise", "draw")):
                raise InputError(
                    f"{path}: {name}: {rule}: only the rule train and the rule train_cpu go to the "
                    f"cluster. Write {name}: {{train: …}}."
                )
            if not isinstance(value, kind):
                example = "{runtime: 60}" if name == "set-resources" else 4
                raise InputError(f"{path}: {name}: {rule}: write it as {rule}: {example}.")
    return profile


def _table(entries: list[Any], path: Path, name: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for entry in entries:
        place, equals, value = str(entry).partition("=")
        if not equals:
            raise InputError(f"{path}: {name}: cannot read {entry!r}. Write it as name=value.")
        rule, _, key = place.strip().rpartition(":")
        resources = table.setdefault(rule, {}) if rule else table
        resources[key] = int(value) if value.isdigit() else value
    return table


def _resources_by_rule(site: Settings) -> dict[str, Resources]:
    """Return the resources of each rule that may go to the cluster.

    `train` asks for one GPU unless the site says otherwise. `train_cpu` exists if the site names
    it, or has said nothing specific to training, GPUs or partitions. Otherwise the site's settings
    may suit only GPU jobs, and `train` takes every shard.
    """
    custom = site.get("resources", {})
    defaults = read_resources(site.get("default-resources", {}), custom)
    given = {
        rule: read_resources(resources or {}, custom)
        for rule, resources in site.get("set-resources", {}).items()
    }
    # Only training goes to the cluster, so what a site says of all jobs overrules our estimates.
    train = defaults | given.get("train", {})
    rules = {"train": for_the_plugin(train if mentions_gpu(train) else train | {"gpu": 1})}
    if "train_cpu" in given or not (
        given.get("train") or mentions_gpu(train) or PARTITION in train
    ):
        cpu = given.get("train_cpu", {})
        if gpu_request(cpu)[1]:
            raise InputError("train_cpu is for jobs without a GPU. Ask for one under train.")
        rules["train_cpu"] = without_gpu(defaults | cpu) | {"gpu": 0}
    return {
        rule: job if "--signal" in str(job.get("slurm_extra")) else with_option(job, SIGNAL)
        for rule, job in rules.items()
    }


def _check_executor(profile: Settings) -> None:
    jobs = str(profile.get("jobs", 1))
    if profile.get("executor", "slurm") != "slurm":
        raise InputError("executor: semdyn submits to SLURM only.")
    if not (jobs == "unlimited" or (jobs.isdigit() and int(jobs))):
        raise InputError("jobs: give a number above 0.")


def cluster_options(
    site: Path | None, *, device: str, memory_gb: float | None = None, **more: Any
) -> JobOptions:
    """Return the options of a sweep that goes to SLURM, given the folder of the site's profile."""
    theirs = read_profile(site) if site else {}
    try:
        _check_executor(theirs)
        rules = _resources_by_rule(theirs)
    except InputError as error:
        raise InputError(f"--profile {site}: {error}") from None
    profile = read_profile(PROFILES / "slurm") | theirs | {"set-resources": rules}
    profile.pop("default-resources", None)
    threads = profile.pop("set-threads", None)
    if threads:
        profile["set-threads"] = {rule: count for rule, count in threads.items() if count}
    if device == "auto" and not gpu_request(rules["train"])[1]:
        device = "cpu"
    elif device == "auto" and "train_cpu" not in rules:
        device = "cuda"
    return JobOptions(
        device=device,
        memory_gb=memory_gb or CLUSTER_MEMORY_GB,
        profile=profile,
        environment=submit_environment(),
        **more,
    )


def round_profile(options: JobOptions, manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Return the profile of a round. A round that trains nothing runs on this machine."""
    local = read_profile(PROFILES / "local")
    if options.profile is None or not manifests:
        megabytes = psutil.virtual_memory().total // 10**6
        return local | {"resources": {"gpu": options.gpus, "mem_mb": megabytes}}
    long = max(manifest.seconds for manifest in manifests) >= 2 * LONG_POLL_SECONDS
    poll = LONG_POLL_SECONDS if long else SHORT_POLL_SECONDS
    return local | {POLL: poll, "seconds-between-status-checks": poll} | options.profile


def write_profile(profile: Settings, folder: Path) -> None:
    """Write a profile for Snakemake to read."""
    with replacing(folder / "config.yaml", durable=False) as temporary:
        yaml = YAML(typ="safe", pure=True)
        yaml.version = (1, 1)  # which Snakemake reads, and where a bare `no` is not a name
        yaml.dump(dict(profile), temporary)
