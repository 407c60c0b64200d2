"""Runs Snakemake over one round, and watches it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from semdyn.bundled import SNAKEFILE
from semdyn.cluster.profile import write_profile
from semdyn.cluster.queue import ENDING, QueueError, announce_jobs, plain_environment, slurm_jobs
from semdyn.controller.recovery import stop_processes
from semdyn.monitor.progress_bar import ProgressBar
from semdyn.planning.options import Options
from semdyn.planning.plan import Plan
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.rounds import Round

SNAKEMAKE_LOG = "snakemake"
# Snakemake looks at the queue this many times before the controller gives up on its answer.
POLLS_OF_PATIENCE = 4


def run_round(round_: Round, plan: Plan, options: Options) -> None:
    """Run Snakemake until it ends, or has to be ended. Its jobs may outlive it."""
    store = round_.store
    on_cluster = options.on_cluster and bool(plan.manifests)
    write_profile(options if on_cluster else Options(gpus=options.gpus), round_.folder)
    # Paths are relative to the sweep's folder, so that no shell on the way sees a user's text.
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE)]
    command += ["--profile", str(round_.folder.relative_to(store.root))]
    command += ["--workflow-profile", "none"]
    command += ["--config", f"round=r{round_.name}", f"controller={os.getpid()}"]
    if plan.manifests and (plan.later or plan.ledger.sweep.refining):  # so draw nothing yet
        command += ["last_step=trained"]
    command += ["--nolock", "--drop-metadata"]  # the lease and the store do those jobs
    if on_cluster:
        command += ["--slurm-jobname-prefix", announce_jobs(store)]
        command += ["--slurm-logdir", str(store.slurm_logs(round_.name).relative_to(store.root))]
        command += ["--local-cores", str(options.cores)]
    else:
        command += ["--cores", str(options.cores)]

    log = store.log(round_.name, SNAKEMAKE_LOG)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = psutil.Popen(
            command,
            cwd=store.root,
            env=_environment(on_cluster),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        _watch(process, round_, plan, options if on_cluster else None)
    finally:
        # Snakemake holds no state, and asked nicely it would wait for its jobs to finish.
        children = []
        with suppress(psutil.Error):
            process.suspend()
            children = process.children(recursive=True)
            process.kill()
        process.wait()
        stop_processes(children)


def _environment(on_cluster: bool) -> dict[str, str]:
    environment = plain_environment()
    environment.pop("SNAKEMAKE_PROFILE", None)
    if "PYTHONPATH" in environment:  # Snakemake runs in another folder
        paths = environment["PYTHONPATH"].split(os.pathsep)
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    if on_cluster and "SLURM_JOB_ID" in environment:
        # The controller is itself a job. Its own allocation must not leak into its jobs' requests.
        kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")
        return {n: v for n, v in environment.items() if n in kept or not n.startswith("SLURM_")}
    return environment


def _watch(process: psutil.Popen, round_: Round, plan: Plan, cluster: Options | None) -> None:
    store, bar = round_.store, ProgressBar(plan, checkpointed_runs(round_.store))
    pending, finished = {manifest.name for manifest in plan.manifests}, set()
    watchdog = cluster and _Watchdog(round_, cluster)
    try:
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(timeout=watchdog.interval if watchdog else 0.1)
            ended = process.poll() is not None
            if pending:
                finished |= pending & {path.stem for path in store.shards.glob("*.json")}
                pending -= finished
                bar.show(finished, round_.progress(), last=not pending)
            ended = ended or round_.receipt("report").exists()  # it has only its exit left
            if ended or (watchdog and watchdog.stuck(all_stored=not pending)):
                return
    finally:
        if pending:
            bar.show(finished, {}, last=True)


class _Watchdog:
    """Notices a Snakemake that waits in vain. Ending its round early loses nothing.

    The SLURM plugin waits for ever on a job that vanished, was preempted, or that `sacct` calls
    `CANCELLED by 1000`, and it looks less and less often.
    """

    def __init__(self, round_: Round, options: Options) -> None:
        assert options.profile is not None
        self.round = round_
        poll = float(options.profile["slurm-init-seconds-before-status-checks"])
        self.interval, self._patience = max(poll / 2, 0.5), 10 + POLLS_OF_PATIENCE * poll
        self._last_job = time.monotonic()

    def stuck(self, *, all_stored: bool) -> bool:
        """Whether Snakemake is waiting for jobs that the queue no longer has."""
        if self.round.receipt("trained").exists():
            return False
        try:
            busy = any(job.state != ENDING for job in slurm_jobs(self.round.store))
            busy = busy or not self.round.receipt("started").exists()
        except QueueError:
            busy = True
        if busy:
            self._last_job = time.monotonic()
        return not busy and (all_stored or time.monotonic() - self._last_job > self._patience)
