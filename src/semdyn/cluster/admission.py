"""What `submit` finds out before anyone logs out: whether SLURM would start the sweep's jobs."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from semdyn.cluster.limits import Site
from semdyn.cluster.profile import PARTITION, write_profile
from semdyn.cluster.queue import QUERY_SECONDS, QueueError, Say, plain_environment
from semdyn.cluster.resources import gpus_asked, meant, text_of
from semdyn.cluster.sbatch_options import sbatch_options
from semdyn.cluster.submission import in_short, is_busy, is_quota, is_silence
from semdyn.errors import InputError, suggest
from semdyn.planning.options import JobOptions
from semdyn.planning.requests import Request, request
from semdyn.store.manifest import Manifest
from semdyn.wording import counted

# What a profile may fix, and the limit that holds for it.
_FIXED = {"runtime": "minutes", "mem_mb": "megabytes", "cpus_per_task": "threads"}
_UNAVAILABLE = "node configuration is not available"


def fitted(options: JobOptions, say: Say) -> JobOptions:
    """The options with the cluster's present limits. If it is silent or absent, they stay."""
    if options.profile is None or not shutil.which("sbatch"):
        return options
    site, rules = Site(options.profile), options.profile["set-resources"]
    try:
        train = rules["train"]
        by_default = PARTITION not in train and gpus_asked(train) == (None, 1)
        by_default = by_default and bool(site.partitions_of(train))
        if options.device == "auto" and by_default and not site.nodes_for(train):
            say("The default partition has no GPUs, so all jobs train on the CPU.")
            options = replace(options, device="cpu")
        if silence := site.accounting.silence:
            say(f"The limits of your QOS and account are unknown, since {silence}.")
            if options.limits:
                return options
        return replace(options, limits={rule: site.limits(job) for rule, job in rules.items()})
    except QueueError as error:
        say(f"The cluster's limits are unknown, since {error}.")
        return options


def admit(options: JobOptions, manifests: Iterable[Manifest], say: Say) -> None:
    """Raise `InputError` if Snakemake would refuse the profile, or SLURM a rule's largest job."""
    if options.profile is None:
        return
    settings, site = options.job_settings(), Site(options.profile)
    requests = sorted((request(m, settings) for m in manifests), key=lambda each: each.megabytes)
    largest = {each.rule: each for each in requests}
    try:
        _check_options(options.profile)
        for rule, job in options.profile["set-resources"].items():
            # A later round may use a rule that this plan does not, so try all that the site wrote.
            written = options.device == "auto" and job.keys() - {"gpu", "slurm_extra"}
            if rule in largest or written:
                _check_limits(site, job)
                _check_account(site, job)
                _try_out(site, job, largest.get(rule, Request(rule, 1, 1, 500)), say)
    except QueueError as error:
        say(f"The profile could not be tried out, since {error}. The controller waits for SLURM.")
    except InputError as error:
        raise InputError(f"The profile: {error} Nothing was submitted.") from None


def _check_options(profile: Mapping[str, Any]) -> None:
    from snakemake.cli import get_argument_parser

    def refuse(message: str) -> NoReturn:
        raise InputError(re.sub(r"^argument --([\w-]+)\S*:", r"\1:", message) + ".")

    with tempfile.TemporaryDirectory() as folder:
        write_profile(profile, Path(folder))
        parser = get_argument_parser(profiles=[folder])
        known = sorted(set(re.findall(r"--([a-z][\w-]+)", parser.format_usage())))
        for name in profile.keys() - set(known):
            if resource := meant(name):
                refuse(f"{name} is a resource. Write default-resources: {{{resource}: …}}")
        parser.error = refuse
        _, unknown = parser.parse_known_args([], env_vars={})
    for word in unknown[:1]:
        name = word.removeprefix("--").partition("=")[0]
        raise InputError(f"{name} is not one of Snakemake's options. {suggest(name, known)}")


def _explain(site: Site, job: Mapping[str, Any]) -> None:
    """Raise a plainer cause than sbatch's. Only sbatch decides: a site may reroute jobs."""
    for name in (names := site.partitions_of(job)):
        if name not in site.partitions:
            advice = suggest(name, site.partitions)
            raise InputError(f"{PARTITION}: this cluster has no partition {name}. {advice}")
    if names and not site.nodes_for(job):
        where = f"the partition {','.join(names)}"
        model, count = gpus_asked(job)
        if not count:
            raise InputError(f"{where} has no nodes.")
        cards = counted(count, f"{model} GPU" if model else "GPU")
        there = sorted({f"{n.partition} has {n.gres}" for n in site.nodes if n.has(None, 1)})
        raise InputError(
            f"no node of {where} has {cards}; {', '.join(there[:8]) or 'no partition has any'}. "
            f"Change {PARTITION} or the GPU, or set gpu: 0 to train on CPUs."
        )


def _check_limits(site: Site, job: Mapping[str, Any]) -> None:
    by_partition = site.limits_by_partition(job)
    where = f"the partition {','.join(by_partition)}"
    for name, kind in _FIXED.items():
        limits = [each.get(kind) for each in by_partition.values()]
        asked = job.get(name)
        if isinstance(asked, int) and limits and all(n and asked > n for n in limits):
            raise InputError(
                f"{name}: {asked:,} is above the {max(n or 0 for n in limits):,.0f} {kind} that "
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


def _try_out(site: Site, job: Mapping[str, Any], asked: Request, say: Say) -> None:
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
    refusal = in_short(said)
    if is_silence(said):
        raise QueueError(f"sbatch failed: {refusal}")
    _explain(site, job)
    nodes = site.nodes_for(job)
    if is_quota(said):
        if site.limits(job).get("jobs") == 0:
            raise InputError(
                f"your account may submit no jobs at all ({refusal}). Name another in "
                "slurm_account; `sacctmgr show associations user=$USER` lists yours."
            )
        say(f"Your quota of jobs is full for now, and the controller waits for room: {refusal}.")
    elif is_busy(said):
        say(f"SLURM takes no jobs for now, and the controller waits until it does: {refusal}.")
    elif _UNAVAILABLE in refusal and nodes and not any(kind.in_service for kind in nodes):
        say("No node that could take these jobs is in service. They will wait in the queue.")
    else:
        raise InputError(f"SLURM refuses `sbatch {options}`: {refusal}.")
