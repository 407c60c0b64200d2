"""A sweep's jobs in SLURM's queue: names them, finds them and cancels them."""

import getpass
import os
import shutil
import subprocess
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from semdyn.errors import SetbackError
from semdyn.store.files import DamagedError, read_record, write_record
from semdyn.store.folder import Store

Say = Callable[[str], None]  # tells the user
# How long a job has to write its checkpoint once it is told to stop.
GRACE_SECONDS = 60
QUERY_SECONDS = 30
# The state of a job that has been told to end. On a sick node it can last for days.
ENDING = "COMPLETING"


class QueueError(SetbackError):
    """SLURM gave no answer."""


@dataclass(frozen=True)
class SlurmJob:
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
    """The environment, less the defaults with which people narrow what SLURM's commands see."""
    filters = ("SQUEUE_", "SCANCEL_", "SACCT_")
    return {name: value for name, value in os.environ.items() if not name.startswith(filters)}


def slurm_jobs(store: Store) -> list[SlurmJob]:
    """The sweep's jobs in the queue. Raises `QueueError`."""
    if not ((prefix := _prefix(store)) and shutil.which("squeue")):
        return []
    user = getpass.getuser()
    lines = _ask(["squeue", "--noheader", "--all", f"--user={user}", "--format=%i|%T|%r|%j"])
    rows = (line.split("|", 3) for line in lines.splitlines())
    return [SlurmJob(*row[:3]) for row in rows if len(row) == 4 and row[3].startswith(prefix)]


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


def _jobs_once_known(store: Store, patience: float, say: Say) -> list[SlurmJob]:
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


def cancel_jobs(store: Store, say: Say, patience: float) -> None:
    """Cancel the sweep's jobs, whoever submitted them, and wait for their checkpoints.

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
