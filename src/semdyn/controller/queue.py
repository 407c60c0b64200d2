"""A sweep's jobs, here and in SLURM's queue: finds them, and stops them."""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from semdyn.errors import SetbackError
from semdyn.store.folder import Store
from semdyn.store.rounds import Round
from semdyn.sweep.point import digest

# How long a job has to write its checkpoint once it is told to stop.
GRACE_SECONDS = 60
QUERY_SECONDS = 30


class QueueError(SetbackError):
    """SLURM gave no answer."""


@dataclass(frozen=True)
class Job:
    """A job that SLURM has not finished with."""

    id: str
    state: str
    reason: str


def job_prefix(store: Store) -> str:
    """What the names of this folder's jobs begin with. A copy of the folder has its own."""
    return f"semdyn-{digest(str(store.root.resolve()))[:10]}"


def slurm_jobs(store: Store) -> list[Job]:
    """The sweep's jobs in the queue. Raises `QueueError`."""
    try:
        if store.submitted.read_text() != job_prefix(store) or not shutil.which("squeue"):
            return []
    except FileNotFoundError:
        return []
    lines = _ask(
        ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%i|%T|%r|%j"]
    )
    rows, prefix = (line.split("|", 3) for line in lines.splitlines()), job_prefix(store)
    return [Job(*row[:3]) for row in rows if len(row) == 4 and row[3].startswith(prefix)]


def _ask(command: list[str]) -> str:
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=QUERY_SECONDS)
    except subprocess.TimeoutExpired:
        raise QueueError(f"{command[0]} gave no answer in {QUERY_SECONDS} s") from None
    if answer.returncode:
        raise QueueError(f"{command[0]} failed: {answer.stderr.strip()}")
    return answer.stdout


def _jobs_once_known(store: Store, patience: float, say: Callable[[str], None]) -> list[Job]:
    deadline, pause = time.monotonic() + patience, 1.0
    while True:
        try:
            return slurm_jobs(store)
        except QueueError as error:
            if time.monotonic() > deadline:
                raise
            say(f"{error}. Asking again in {pause:.0f} s.")
            time.sleep(pause)
            pause = min(2 * pause, 300)


def stop_jobs(store: Store, say: Callable[[str], None], patience: float = 10) -> None:
    """Stop all of the sweep's jobs, whoever started them, and wait for their checkpoints.

    If SLURM gives no answer for `patience` seconds, raises `QueueError`.
    """
    told: set[str] = set()
    while jobs := _jobs_once_known(store, patience, say):
        if new := [job.id for job in jobs if job.id not in told]:
            say(f"Stopping {len(new)} SLURM job{'s' * (len(new) > 1)}; their work is kept.")
            with suppress(QueueError):  # one may have ended just now; the queue will tell
                _ask(["scancel", *new])
                told.update(new)
        time.sleep(0.5)
    store.submitted.unlink(missing_ok=True)
    signs = (sign for round_ in Round.all(store) for sign in round_.progress().values())
    if processes := [process for sign in signs if (process := sign.process.handle())]:
        say(f"Stopping {len(processes)} job{'s' * (len(processes) > 1)}; their work is kept.")
        stop_processes(processes)


def stop_processes(processes: Iterable[psutil.Process]) -> None:
    """Terminate, wait, and only then kill."""
    left = [process for process in processes if process.pid != os.getpid()]
    for stop, patience in ((psutil.Process.terminate, GRACE_SECONDS), (psutil.Process.kill, 5)):
        for process in left:
            with suppress(psutil.Error):
                stop(process)
        deadline = time.monotonic() + patience
        while (left := [p for p in left if _running(p)]) and time.monotonic() < deadline:
            time.sleep(0.05)


def _running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
