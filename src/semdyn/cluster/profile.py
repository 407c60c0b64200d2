"""Snakemake profiles: ours, with a site's laid over it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from ruamel.yaml import YAML

from semdyn.bundled import PROFILES
from semdyn.cluster.queue import chosen_environment
from semdyn.cluster.resources import (
    Resources,
    checked,
    for_the_plugin,
    gpus_asked,
    names_gpu,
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
NAMES = ("profile.v9+.yaml", "config.v9+.yaml", "config.v8+.yaml", "profile.yaml", "config.yaml")
RULES = ("train", "train_cpu")
PARTITION = "slurm_partition"
# Time to write a checkpoint before the limit. USR1 would kill Snakemake above the job.
SIGNAL = "--signal=TERM@20"
# The least time between two of Snakemake's questions to the queue, for short jobs and for long.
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


def _rules(theirs: Settings) -> dict[str, Resources]:
    """The resources of each rule that may go to the cluster."""
    counted = theirs.get("resources", {})
    general = checked(theirs.get("default-resources", {}), counted)
    own = {r: checked(given or {}, counted) for r, given in theirs.get("set-resources", {}).items()}
    # Only training goes to the cluster, so what a site says of all jobs overrules our estimates.
    train = general | own.get("train", {})
    rules = {"train": for_the_plugin(train if names_gpu(train) else train | {"gpu": 1})}
    if "train_cpu" in own or not (own.get("train") or names_gpu(train) or PARTITION in train):
        if gpus_asked(cpu := own.get("train_cpu", {}))[1]:
            raise InputError("train_cpu is for jobs without a GPU. Ask for one under train.")
        rules["train_cpu"] = without_gpu(general | cpu) | {"gpu": 0}
    return {
        rule: job if "--signal" in str(job.get("slurm_extra")) else with_option(job, SIGNAL)
        for rule, job in rules.items()
    }


def _check(profile: Settings) -> None:
    jobs = str(profile.get("jobs", 1))
    if profile.get("executor", "slurm") != "slurm":
        raise InputError("executor: semdyn submits to SLURM only.")
    if not (jobs == "unlimited" or (jobs.isdigit() and int(jobs))):
        raise InputError("jobs: give a number above 0.")


def cluster_options(
    site: Path | None, *, device: str, memory_gb: float | None = None, **more: Any
) -> JobOptions:
    """The options of a sweep that goes to SLURM."""
    theirs = read_profile(site) if site else {}
    try:
        _check(theirs)
        rules = _rules(theirs)
    except InputError as error:
        raise InputError(f"--profile {site}: {error}") from None
    profile = read_profile(PROFILES / "slurm") | theirs | {"set-resources": rules}
    profile.pop("default-resources", None)
    if threads := profile.pop("set-threads", None):
        profile["set-threads"] = {rule: count for rule, count in threads.items() if count}
    if device == "auto" and not gpus_asked(rules["train"])[1]:
        device = "cpu"
    elif device == "auto" and "train_cpu" not in rules:
        device = "cuda"
    return JobOptions(
        device=device,
        memory_gb=memory_gb or CLUSTER_MEMORY_GB,
        profile=profile,
        environment=chosen_environment(),
        **more,
    )


def round_profile(options: JobOptions, manifests: Sequence[Manifest]) -> dict[str, Any]:
    """The profile of a round. One that trains nothing runs here."""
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
