"""Checks that SLURM would start a sweep's jobs, while the user is still there to hear of it."""

import math
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from semdyn.cluster.limits import Site
from semdyn.cluster.profile import PARTITION, write_profile
from semdyn.cluster.queue import QUERY_SECONDS, QueueError, Say, plain_environment
from semdyn.cluster.resources import gpu_request, is_formula, resource_named, text_of
from semdyn.cluster.submission import is_busy, is_quota, is_unanswered, one_line
from semdyn.errors import InputError, suggest
from semdyn.planning.options import JobOptions, Request, request
from semdyn.store.manifest import Manifest
from semdyn.wording import counted

# The resources that a profile may set, each with the limit that applies to it.
_LIMIT_OF = {"runtime": "minutes", "mem_mb": "megabytes", "cpus_per_task": "threads"}
_UNAVAILABLE = "node configuration is not available"
# The options that the plugin sets itself, and so refuses in slurm_extra.
_RESERVED = re.compile(
    r"--(?:job-name|output|error|export|comment|workdir|account|partition|mem|mem-per-cpu|ntasks"
    r"|ntasks-per-gpu|cpus-per-task|cpus-per-gpu|time|constraint|qos|nodes|clusters|gres|gpus)"
    r"(?=[=\s])|--parsable|-J|-[oeDApnctCN](?=\s)"
)
_GRES = re.compile(r"\w+(:[\w.]+)?(:\d+[TGM]?)?")


def with_cluster_limits(options: JobOptions, say: Say) -> JobOptions:
    """Return the options with the cluster's present limits, or unchanged if SLURM cannot tell."""
    if options.profile is None or not shutil.which("sbatch"):
        return options
    site, rules = Site(options.profile), options.profile["set-resources"]
    try:
        if options.device == "auto" and _default_partition_lacks_gpus(site, rules["train"]):
            say("The default partition has no GPUs, so all jobs train on the CPU.")
            options = replace(options, device="cpu")
        if site.accounting.error:
            say(f"The limits of your QOS and account are unknown, since {site.accounting.error}.")
            if options.limits:
                return options
        return replace(options, limits={rule: site.limits(job) for rule, job in rules.items()})
    except QueueError as error:
        say(f"The cluster's limits are unknown, since {error}.")
        return options


def _default_partition_lacks_gpus(site: Site, train: Mapping[str, Any]) -> bool:
    """This applies only to a profile that has chosen neither a partition nor particular GPUs."""
    if PARTITION in train or gpu_request(train) != (None, 1):
        return False
    return bool(site.partitions_of(train)) and not site.nodes_for(train)


def admit(options: JobOptions, manifests: Iterable[Manifest], say: Say) -> None:
    """Raise `InputError` if Snakemake would refuse the profile, or SLURM a rule's largest job."""
    if options.profile is None:
        return
    settings, site = options.job_settings(), Site(options.profile)
    requests = [request(manifest, settings) for manifest in manifests]
    largest = {each.rule: each for each in sorted(requests, key=lambda each: each.megabytes)}
    try:
        _check_snakemake_options(options.profile)
        for rule, job in options.profile["set-resources"].items():
            # A later round may use a rule that this plan does not, so try all that the site set up.
            set_up_by_site = options.device == "auto" and job.keys() - {"gpu", "slurm_extra"}
            if rule in largest or set_up_by_site:
                _check_limits(site, job)
                _check_account(site, job)
                _test_submission(site, job, largest.get(rule, Request(rule, 1, 1, 500)), say)
    except QueueError as error:
        say(f"The profile could not be tried out, since {error}. The controller waits for SLURM.")
    except InputError as error:
        raise InputError(f"The profile: {error} Nothing was submitted.") from None


def _check_snakemake_options(profile: Mapping[str, Any]) -> None:
    from snakemake.cli import get_argument_parser

    def refuse(message: str) -> NoReturn:
        raise InputError(re.sub(r"^argument --([\w-]+)\S*:", r"\1:", message) + ".")

    with tempfile.TemporaryDirectory() as folder:
        write_profile(profile, Path(folder))
        parser = get_argument_parser(profiles=[folder])
        known = sorted(set(re.findall(r"--([a-z][\w-]+)", parser.format_usage())))
        for name in profile.keys() - set(known):
            resource = resource_named(name)
            if resource:
                refuse(f"{name} is a resource. Write default-resources: {{{resource}: …}}")
        parser.error = refuse
        _, unknown = parser.parse_known_args([], env_vars={})
    if unknown:
        name = unknown[0].removeprefix("--").partition("=")[0]
        raise InputError(f"{name} is not one of Snakemake's options. {suggest(name, known)}")


def _check_partitions(site: Site, job: Mapping[str, Any]) -> None:
    """Raise a plainer error than sbatch's, if the job's partitions or their GPUs do not exist.

    Call it only after sbatch has refused, since a site may reroute jobs from unknown partitions.
    """
    names = site.partitions_of(job)
    for name in names:
        if name not in site.partitions:
            advice = suggest(name, site.partitions)
            raise InputError(f"{PARTITION}: this cluster has no partition {name}. {advice}")
    if names and not site.nodes_for(job):
        where = f"the partition {','.join(names)}"
        model, count = gpu_request(job)
        if not count:
            raise InputError(f"{where} has no nodes.")
        gpus = counted(count, f"{model} GPU" if model else "GPU")
        offers = {f"{node.partition} has {node.gres}" for node in site.nodes if node.has(None, 1)}
        elsewhere = ", ".join(sorted(offers)[:8]) if offers else "no partition has any"
        raise InputError(
            f"no node of {where} has {gpus}; {elsewhere}. "
            f"Change {PARTITION} or the GPU, or set gpu: 0 to train on CPUs."
        )


def _check_limits(site: Site, job: Mapping[str, Any]) -> None:
    by_partition = site.limits_by_partition(job)
    where = f"the partition {','.join(by_partition)}"
    for name, unit in _LIMIT_OF.items():
        asked = job.get(name)
        limits = [each.get(unit) for each in by_partition.values()]
        highest = max((limit or math.inf for limit in limits), default=math.inf)
        if isinstance(asked, int) and asked > highest:
            raise InputError(
                f"{name}: {asked:,} is above the {highest:,.0f} {unit} that "
                f"your jobs get in {where}. Lower it, or leave it out: semdyn then stays within."
            )


def _check_account(site: Site, job: Mapping[str, Any]) -> None:
    """The plugin refuses an account that the database lacks, even where SLURM would take it."""
    known = sorted({row["Account"] for row in site.accounting.associations})
    for account in re.findall(r"[^,\s]+", text_of(job, "slurm_account")):
        if known and account.lower() not in map(str.lower, known):
            raise InputError(
                f"slurm_account: you have no account {account}. {suggest(account, known)}"
            )


def _test_submission(site: Site, job: Mapping[str, Any], asked: Request, say: Say) -> None:
    """Try a job with `sbatch --test-only`. A refusal that will pass by itself is only reported."""
    options = sbatch_options(site.profile, job, asked, site.partitions_of(job))
    try:
        answer = subprocess.run(
            f"sbatch {options} --output=/dev/null --test-only --wrap=true",
            shell=True,  # as the plugin does, for slurm_extra
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=QUERY_SECONDS,
            env=plain_environment(),
        )
    except subprocess.TimeoutExpired:
        raise QueueError(f"sbatch gave no answer in {QUERY_SECONDS} s") from None
    if not answer.returncode:
        return
    said = answer.stderr.strip() or answer.stdout  # as a site's wrapper may do
    refusal = one_line(said)
    if is_unanswered(said):
        raise QueueError(f"sbatch failed: {refusal}")
    _check_partitions(site, job)
    nodes = site.nodes_for(job)
    if is_quota(said):
        if site.limits(job).get("jobs") == 0:
            raise InputError(
                f"your account may submit no jobs at all ({refusal}). Name another in "
                "slurm_account; `sacctmgr show associations user=$USER` lists yours."
            )
        say(f"Your quota of jobs is full for now, and the controller waits: {refusal}.")
    elif is_busy(said):
        say(f"SLURM takes no jobs for now, and the controller waits until it does: {refusal}.")
    elif _UNAVAILABLE in refusal and nodes and not any(kind.in_service for kind in nodes):
        say("No node that could take these jobs is in service. They will wait in the queue.")
    else:
        raise InputError(f"SLURM refuses `sbatch {options}`: {refusal}.")


def sbatch_options(
    profile: Mapping[str, Any], job: Mapping[str, Any], asked: Request, partitions: Sequence[str]
) -> str:
    """Return the options with which Snakemake's SLURM plugin will submit a job, as shell text.

    It raises `InputError` where the plugin would refuse. The plugin has no public way to ask for
    either, so tests/cluster/test_sites.py compares this function with it.
    """
    extra, gres, model = (text_of(job, name) for name in ("slurm_extra", "gres", "gpu_model"))
    _check_plugin_rules(extra, gres)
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
    options |= _core_options(numbers, asked.threads, on_gpu=bool(gpus) or "gpu" in gres)
    # As in the plugin, a count below 1 asks for nothing.
    words = [
        f"--{name}={value}"
        for name, value in options.items()
        if value and (isinstance(value, str) or value > 0)
    ]
    words += [f"--{name}" for name in ("requeue", "no-requeue") if profile.get(f"slurm-{name}")]
    return f"{shlex.join(words)} {extra}".strip()


def _core_options(numbers: Mapping[str, Any], threads: int, *, on_gpu: bool) -> dict[str, Any]:
    if on_gpu:
        tasks = {"ntasks-per-gpu": numbers.get("tasks_per_gpu", numbers.get("tasks"))}
    else:
        tasks = {"ntasks": numbers.get("tasks") or 1}
    if on_gpu and numbers.get("cpus_per_gpu") and not numbers.get("cpus_per_task"):
        return tasks | {"cpus-per-gpu": numbers["cpus_per_gpu"]}
    return tasks | {"cpus-per-task": numbers.get("cpus_per_task") or threads}


def _check_plugin_rules(extra: str, gres: str) -> None:
    reserved = _RESERVED.search(extra)
    if reserved:
        resource = resource_named(reserved[0].lstrip("-"))
        advice = f"Write the resource {resource}." if resource else "Snakemake sets it."
        raise InputError(f"{reserved[0]} is not allowed in slurm_extra. {advice}")
    if gres and not _GRES.fullmatch(gres):
        raise InputError(
            f"gres: Snakemake cannot send {gres}. Besides a GPU, give one resource, as name:count."
        )
