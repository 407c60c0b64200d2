"""Starts Snakemake for one round, and waits until the round is over."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from semdyn.bundled import SLURM_COMMANDS, SNAKEFILE
from semdyn.cluster.profile import POLL, round_profile, write_profile
from semdyn.cluster.queue import CLUSTERS, Say, announce_jobs, plain_environment
from semdyn.cluster.submission import CONNECTION_VARIABLES, SWEEP_FOLDER
from semdyn.controller.post_mortem import SNAKEMAKE_LOG
from semdyn.controller.progress import ProgressBar
from semdyn.controller.recovery import stop_processes
from semdyn.controller.watchdog import RoundEnd, Watchdog
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import Plan
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.files import files_in
from semdyn.store.rounds import Round

# How often the controller looks at the sweep's folder: for local jobs, and at least on a cluster.
LOCAL_SECONDS, CLUSTER_SECONDS = 0.1, 5.0
# The summary of so few runs takes less time than loading its libraries, and gets no job of its own.
FEW_RUNS = 10_000


def run_round(round_: Round, plan: Plan, options: JobOptions, say: Say) -> RoundEnd:
    """Run Snakemake until it ends, or has to be ended. Jobs on a cluster may outlive it."""
    store = round_.store
    on_cluster = options.on_cluster and bool(plan.manifests)
    profile = round_profile(options, plan.manifests)
    write_profile(profile, round_.folder)
    command = _command(round_, plan, on_cluster=on_cluster)
    if on_cluster:
        command += _slurm_arguments(round_)
        command += ["--local-cores", str(options.cores)]
    else:
        command += ["--cores", str(options.cores)]

    log = store.log(round_.name, SNAKEMAKE_LOG)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = psutil.Popen(
            command,
            cwd=store.root,
            env=_cluster_environment(round_) if on_cluster else _environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        if not on_cluster:
            return _watch(process, round_, plan, LOCAL_SECONDS)
        poll = float(profile[POLL])
        watchdog = Watchdog(round_, options, poll, say)
        return _watch(process, round_, plan, min(poll / 2, CLUSTER_SECONDS), watchdog)
    finally:
        _kill(process)


def _command(round_: Round, plan: Plan, *, on_cluster: bool) -> list[str]:
    # Paths are relative to the sweep's folder, so that no shell on the way sees a user's text.
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE)]
    command += ["--profile", str(round_.folder.relative_to(round_.store.root))]
    command += ["--workflow-profile", "none"]
    command += ["--config", f"round=r{round_.name}", f"controller={os.getpid()}"]
    # Draw nothing yet if more is to come, or if a shared disk may be slow to show the shards.
    if on_cluster or (plan.manifests and (plan.later or plan.ledger.sweep.refining)):
        command += ["last_step=trained"]
    if plan.ledger.sweep.n_runs <= FEW_RUNS:
        command += ["before_drawing=trained"]
    return [*command, "--nolock", "--drop-metadata"]  # the lease and the store replace these


def _slurm_arguments(round_: Round) -> list[str]:
    store = round_.store
    logs = store.slurm_logs(round_.name).relative_to(store.root)
    arguments = ["--slurm-jobname-prefix", announce_jobs(store)]
    arguments += ["--slurm-pass-command-as-script"]  # which `cluster.submission` edits
    return [*arguments, "--slurm-logdir", f"{SWEEP_FOLDER}{logs}"]


def _environment() -> dict[str, str]:
    environment = plain_environment()
    environment.pop("SNAKEMAKE_PROFILE", None)
    if "PYTHONPATH" in environment:  # Snakemake runs in another folder
        paths = environment["PYTHONPATH"].split(os.pathsep)
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    return environment


def _cluster_environment(round_: Round) -> dict[str, str]:
    environment = _environment()
    if "SLURM_JOB_ID" in environment:
        # The controller is itself a job. Its own allocation must not leak into its jobs' requests.
        environment = {
            name: value
            for name, value in environment.items()
            if not name.startswith("SLURM_") or name in (*CONNECTION_VARIABLES, CLUSTERS)
        }
    return environment | {  # for `cluster.submission`
        "PATH": os.pathsep.join([str(SLURM_COMMANDS), environment["PATH"]]),
        "SEMDYN_PYTHON": sys.executable,
        "SEMDYN_CONTROLLER": str(os.getpid()),
        "SEMDYN_REFUSALS": str(round_.refusals.relative_to(round_.store.root)),
    }


def _watch(
    process: psutil.Popen,
    round_: Round,
    plan: Plan,
    interval: float,
    watchdog: Watchdog | None = None,
) -> RoundEnd:
    """Wait for the end of the round, and keep its progress bar up to date."""
    store = round_.store
    bar = ProgressBar(plan, checkpointed_runs(store))
    pending, finished = {manifest.name for manifest in plan.manifests}, set()
    try:
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(timeout=interval)
            ended = process.poll() is not None
            if pending:
                finished |= pending & {path.stem for path in files_in(store.shards, ".json")}
                pending -= finished
                bar.show(finished, round_.progress(), last=not pending)
            # With the report written, Snakemake has nothing left to do but exit.
            if ended or round_.receipt("report").exists():
                return RoundEnd()
            end = watchdog.check(all_stored=not pending) if watchdog else None
            if end is not None:
                return end
    finally:
        if pending:
            bar.show(finished, {}, last=True)


def _kill(snakemake: psutil.Popen) -> None:
    """Kill Snakemake, and stop its children so that they can write their checkpoints.

    Snakemake holds no state, and on SIGTERM it would wait for its jobs to finish. It is suspended
    first, so that it starts no child after they have been listed.
    """
    children = []
    with suppress(psutil.Error):
        snakemake.suspend()
        children = snakemake.children(recursive=True)
    with suppress(psutil.Error):  # whatever went wrong above, it must not stay suspended
        snakemake.kill()
    snakemake.wait()
    stop_processes(children)
