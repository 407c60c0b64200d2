"""Names, finds and cancels a sweep's jobs in SLURM's queue.

Before it submits, the controller writes a submission record into the sweep's folder, with a unique
prefix for the jobs' names, their users and their cluster. Any later process finds the jobs by that
record, even if the controller was killed. A copy of the folder has another identity, and so does
not claim the original's jobs.
"""

import os
import re
import shutil
import subprocess
import time
import unicodedata
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from semdyn.errors import SetbackError
from semdyn.store.files import DamagedError, read_record, write_record
from semdyn.store.folder import Store
from semdyn.wording import counted

Say = Callable[[str], None]  # shows the user a message
# How long a job has to write its checkpoint once it is told to stop.
GRACE_SECONDS = 60
QUERY_SECONDS = 30
# The state of a job that has been told to end. On a sick node it can last for days.
COMPLETING = "COMPLETING"
CLUSTERS = "SLURM_CLUSTERS"
# Reasons for pending that pass as other jobs end, and reasons that never pass. See squeue(1).
_WAITS_ITS_TURN = re.compile(
    r"^(None|Priority|Resources|Prolog|Cleaning|Licenses|BeginTime)$|MaxJobs|Per(User|Account)"
    r"|Grp(?!Wall|.*(?<!Run)Minutes)"
)
_NEVER_STARTS = re.compile(
    r"Partition(Time|Node)Limit|Per(Job|Node)|MaxMemPerLimit|^QOSMin|^Invalid|NotAllowed"
    r"|BadConstraints|NeverSatisfied"
)
# SLURM holds a job for ever once a node has failed to launch it, as when a Prolog fails.
_LAUNCH_FAILED = re.compile(r"requeued[ _]held|JobHoldMaxRequeue")
# The part of a job's name that marks it as ours. The plugin adds the underscore, and an id.
_MARK = r"semdyn-[0-9a-f]{10}_"


class QueueError(SetbackError):
    """One of SLURM's commands failed, or gave no answer."""


@dataclass(frozen=True)
class SlurmJob:
    """A job in the queue, as squeue shows it."""

    id: str
    state: str
    reason: str
    user: str = ""

    @property
    def blocked(self) -> bool:
        """Whether it waits for something other than its turn."""
        return self.state == "PENDING" and not _WAITS_ITS_TURN.search(self.reason)

    @property
    def never_starts(self) -> bool:
        """Whether it asks for what the site's rules never give."""
        return self.state == "PENDING" and bool(_NEVER_STARTS.search(self.reason))

    @property
    def launch_failed(self) -> bool:
        """Whether SLURM holds it because a node could not launch it."""
        return self.state == "PENDING" and bool(_LAUNCH_FAILED.search(self.reason))


def _submission_record(store: Store) -> dict[str, Any] | None:
    """Return the prefix, users and cluster of the sweep's jobs, or None if it has no jobs."""
    with suppress(DamagedError, FileNotFoundError):
        record = read_record(store.submitted)
        if store.has_identity(record["folder"]):
            # A record of format 1 or 2 names neither the users nor the cluster.
            owner = store.submitted.stat().st_uid
            return {"users": [owner], "clusters": os.environ.get(CLUSTERS), **record}
    return None


def _new_prefix(store: Store) -> str:
    """Make a unique prefix for job names. The sweep's name leads, since squeue shows 8 letters.

    The plugin allows 50 ASCII letters, digits, `_` and `-`, none of which is special to a shell.
    """
    decomposed = unicodedata.normalize("NFKD", store.root.resolve().name)
    letters = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", letters).strip("_-")[:32]
    return f"{name or 'sweep'}-semdyn-{uuid.uuid4().hex[:10]}"


def announce_jobs(store: Store) -> str:
    """Record that jobs are about to be queued, and return the prefix for their names."""
    record = _submission_record(store)
    if record is None:
        record = {"prefix": _new_prefix(store), "users": []}
    record["users"] = sorted({*record["users"], os.getuid()})
    record |= {"folder": store.identity(), "clusters": os.environ.get(CLUSTERS)}
    write_record(store.submitted, record)
    return str(record["prefix"])


def out_of_sight(store: Store) -> bool:
    """Return whether the sweep may have jobs, but this machine has no squeue to look for them."""
    return bool(_submission_record(store)) and not shutil.which("squeue")


def forget_jobs(store: Store) -> None:
    """Delete the submission record, unless it may cover jobs that this process cannot see."""
    record = _submission_record(store)
    if not record or (record["users"] == [os.getuid()] and not out_of_sight(store)):
        store.submitted.unlink(missing_ok=True)


def plain_environment() -> dict[str, str]:
    """Return the environment without the variables that filter what SLURM's commands see."""
    filters = ("SQUEUE_", "SCANCEL_", "SACCT_", "SINFO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(filters)}


def submit_environment() -> dict[str, str]:
    """Return the variables that choose the cluster and sbatch's defaults. `resume` needs them."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == CLUSTERS or name.startswith("SBATCH_")
    }


def restore_environment(chosen: Mapping[str, str]) -> None:
    """Make this process, and all that it starts, reach the cluster as `submit` did."""
    if CLUSTERS not in chosen:
        os.environ.pop(CLUSTERS, None)
    os.environ.update(chosen)


def slurm_jobs(store: Store) -> list[SlurmJob]:
    """Return the sweep's jobs in the queue, whoever submitted them. Raises `QueueError`."""
    record = _submission_record(store)
    if not (record and shutil.which("squeue")):
        return []
    users = ",".join(map(str, record["users"]))
    command = ["squeue", "--noheader", "--all", f"--user={users}", "--format=%i|%T|%r|%u|%j"]
    rows = (line.split("|", 4) for line in _ask_cluster_of(record, command).splitlines())
    ours = (row for row in rows if len(row) == 5 and row[4].startswith(record["prefix"]))
    return [SlurmJob(*row[:4]) for row in ours]


def _ask_cluster_of(record: Mapping[str, Any], command: list[str]) -> str:
    environment = plain_environment()
    environment.pop(CLUSTERS, None)
    if record["clusters"]:
        environment[CLUSTERS] = record["clusters"]
    return ask(command, environment)


def ask(command: list[str], environment: Mapping[str, str] | None = None) -> str:
    """Run one of SLURM's commands, and return what it prints. Raises `QueueError`."""
    if environment is None:
        environment = plain_environment()
    try:
        answer = subprocess.run(
            command,
            capture_output=True,
            errors="surrogateescape",  # as in paths
            timeout=QUERY_SECONDS,
            env=environment,
        )
    except subprocess.TimeoutExpired:
        raise QueueError(f"{command[0]} gave no answer in {QUERY_SECONDS} s") from None
    except FileNotFoundError:
        raise QueueError(f"there is no {command[0]} on this machine") from None
    if answer.returncode:
        raise QueueError(f"{command[0]} failed: {answer.stderr.strip()}")
    return answer.stdout


def _slurm_jobs_with_retries(store: Store, patience: float, say: Say) -> list[SlurmJob]:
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
    reported: set[str] = set()
    began = time.monotonic()
    while True:
        jobs = _slurm_jobs_with_retries(store, patience, say)
        if not jobs:
            return
        ids = [job.id for job in jobs]
        live = [job for job in jobs if job.state != COMPLETING]
        waited = time.monotonic() - began
        if waited > 2 * GRACE_SECONDS:
            if live:
                raise QueueError(f"SLURM does not cancel the jobs {', '.join(ids)}.")
            say(f"The jobs {', '.join(ids)} hang in {COMPLETING}. Going on without them.")
            return
        # Cancel first: after Ctrl-C or a hang-up, there may be no output left to write to.
        if live:
            scancel(store, live)
        if not reported.issuperset(ids):
            say(f"Stopping {counted(len(ids), 'SLURM job')}; their work is kept.")
            reported.update(ids)
        time.sleep(max(0.5, waited / 3))


def cancel_orphans(store: Store, say: Say) -> bool:
    """Cancel the user's jobs from an earlier folder at this path, which was deleted or moved.

    Returns whether there were any. Nothing is waited for, since they have nowhere to save work.
    """
    if not shutil.which("squeue"):
        return False
    command = ["squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%i|%j|%Z"]
    row = rf"^(\d+)\|([\w-]*{_MARK})[\w-]*\|{re.escape(str(store.root.resolve()))}$"
    try:
        found = re.findall(row, ask(command), re.MULTILINE)
        # Read it only now, since a new controller writes it before it submits.
        record = _submission_record(store)
        ids = [job for job, name in found if not (record and name.startswith(record["prefix"]))]
        if ids:
            ask(["scancel", *ids])
    except QueueError as error:
        say(f"Jobs of a deleted folder at {store.root} may still be queued, since {error}.")
        return False
    if ids:
        say(f"Cancelled {counted(len(ids), 'SLURM job')} of the deleted folder {store.root}.")
    return bool(ids)


def scancel(store: Store, jobs: list[SlurmJob]) -> None:
    """Tell SLURM to end some of the sweep's jobs, without waiting for that."""
    record = _submission_record(store)
    if record is None:
        return
    try:
        _ask_cluster_of(record, ["scancel", *(job.id for job in jobs)])
    except QueueError as error:  # one may have ended just now; the queue will tell
        if "permission denied" in str(error).lower():
            owners = " and ".join(sorted({job.user for job in jobs}))
            raise QueueError(
                f"The jobs of {store.root} belong to {owners}, and SLURM lets nobody else stop "
                "them. They go on. Ask their owner to run `semdyn cancel`."
            ) from None
