"""A sweep's jobs, here and in SLURM's queue: finds them, and stops them."""

import getpass
import os
import shutil
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from semdyn.errors import SetbackError
from semdyn.store.files import DamagedError, read_record, write_record
from semdyn.store.folder import Store
from semdyn.store.rounds import Round

# How long a job has to write its checkpoint once it is told to stop.
GRACE_SECONDS = 60
QUERY_SECONDS = 30
# The state of a job that has been told to end. On a sick node it can last for days.
ENDING = "COMPLETING"


class QueueError(SetbackError):
    """SLURM gave no answer."""


@dataclass(frozen=True)
class Job:
    """A job that SLURM has not finished with."""

    id: str
    state: str
    reason: str


def _prefix(store: Store) -> str | None:
    with suppress(DamagedError, FileNotFoundError):
        if store.has_identity((record := read_record(store.submitted))["folder"]):
            return str(record["prefix"])
    return None


def announce_jobs(store: Store) -> str:
    """Note that jobs are about to be queued. Returns what their names must begin with."""
    prefix = _prefix(store) or f"semdyn-{uuid.uuid4().hex[:10]}"
    write_record(store.submitted, {"prefix": prefix, "folder": store.identity()})
    return prefix


def plain_environment() -> dict[str, str]:
    """This process's, less the defaults with which people narrow what SLURM's commands see."""
    filters = ("SQUEUE_", "SCANCEL_", "SACCT_")
    return {name: value for name, value in os.environ.items() if not name.startswith(filters)}


def slurm_jobs(store: Store) -> list[Job]:
    """The sweep's jobs in the queue. Raises `QueueError`."""
    if not ((prefix := _prefix(store)) and shutil.which("squeue")):
        return []
    lines = _ask(
        ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%i|%T|%r|%j"]
    )
    rows = (line.split("|", 3) for line in lines.splitlines())
    return [Job(*row[:3]) for row in rows if len(row) == 4 and row[3].startswith(prefix)]


def _ask(command: list[str]) -> str:
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, timeout=QUERY_SECONDS, env=plain_environment()
        )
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
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    while jobs := _jobs_once_known(store, patience, say):
        ids = [job.id for job in jobs]
        if time.monotonic() > deadline:
            if any(job.state != ENDING for job in jobs):
                raise QueueError(f"SLURM does not cancel the jobs {', '.join(ids)}.")
            say(f"The jobs {', '.join(ids)} hang in {ENDING}. Going on without them.")
            break
        if not told.issuperset(ids):
            say(f"Stopping {len(ids)} SLURM job{'s' * (len(ids) > 1)}; their work is kept.")
            told.update(ids)
        if live := [job.id for job in jobs if job.state != ENDING]:
            with suppress(QueueError):  # one may have ended just now; the queue will tell
                _ask(["scancel", *live])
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
