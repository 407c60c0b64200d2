"""A sweep's jobs in SLURM's queue: names them, finds them and cancels them."""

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

Say = Callable[[str], None]  # tells the user
# How long a job has to write its checkpoint once it is told to stop.
GRACE_SECONDS = 60
QUERY_SECONDS = 30
# The state of a job that has been told to end. On a sick node it can last for days.
ENDING = "COMPLETING"
CLUSTERS = "SLURM_CLUSTERS"
# Reasons for pending that pass as other jobs end, and reasons that never do. See squeue(1).
_TURN = re.compile(
    r"^(None|Priority|Resources|Prolog|Cleaning|Licenses|BeginTime)$|MaxJobs|Per(User|Account)"
    r"|Grp(?!Wall|.*(?<!Run)Minutes)"
)
_NEVER = re.compile(
    r"Partition(Time|Node)Limit|Per(Job|Node)|MaxMemPerLimit|^QOSMin|^Invalid|NotAllowed"
    r"|BadConstraints|NeverSatisfied"
)
# SLURM holds a job for ever once a node has failed to launch it, as when a Prolog fails.
_NOT_LAUNCHED = re.compile(r"requeued[ _]held|JobHoldMaxRequeue")
# The part of a job's name that marks it as ours. The plugin adds the underscore, and an id.
_MARK = r"semdyn-[0-9a-f]{10}_"


class QueueError(SetbackError):
    """SLURM gave no answer."""


@dataclass(frozen=True)
class SlurmJob:
    """A job that SLURM has not finished with."""

    id: str
    state: str
    reason: str
    user: str = ""

    @property
    def blocked(self) -> bool:
        """Whether it waits for something other than its turn."""
        return self.state == "PENDING" and not _TURN.search(self.reason)

    @property
    def hopeless(self) -> bool:
        """Whether it asks for what the site's rules never give."""
        return self.state == "PENDING" and bool(_NEVER.search(self.reason))

    @property
    def stranded(self) -> bool:
        """Whether SLURM holds it because a node could not launch it."""
        return self.state == "PENDING" and bool(_NOT_LAUNCHED.search(self.reason))


def _submitted(store: Store) -> dict[str, Any] | None:
    """How the sweep's jobs are named, whose they are, and on which cluster."""
    with suppress(DamagedError, FileNotFoundError):
        if store.has_identity((record := read_record(store.submitted))["folder"]):
            owner = store.submitted.stat().st_uid  # for a record of format 1 or 2
            return {"users": [owner], "clusters": os.environ.get(CLUSTERS), **record}
    return None


def _new_prefix(store: Store) -> str:
    """The start of the jobs' names. The sweep's comes first, since squeue shows eight letters.

    The plugin allows 50 ASCII letters, digits, `_` and `-`, none of which a shell reads.
    """
    decomposed = unicodedata.normalize("NFKD", store.root.resolve().name)
    letters = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", letters).strip("_-")[:32]
    return f"{name or 'sweep'}-semdyn-{uuid.uuid4().hex[:10]}"


def announce_jobs(store: Store) -> str:
    """Note that jobs are about to be queued. Returns what their names must begin with."""
    record = _submitted(store) or {"prefix": _new_prefix(store), "users": []}
    record["users"] = sorted({*record["users"], os.getuid()})
    record |= {"folder": store.identity(), "clusters": os.environ.get(CLUSTERS)}
    write_record(store.submitted, record)
    return str(record["prefix"])


def out_of_sight(store: Store) -> bool:
    """Whether the sweep may have jobs in a queue that this machine has no means to ask."""
    return bool(_submitted(store)) and not shutil.which("squeue")


def forget_jobs(store: Store) -> None:
    """Stop asking SLURM for the sweep's jobs, unless some may have been hidden from us."""
    record = _submitted(store)
    if not record or (record["users"] == [os.getuid()] and not out_of_sight(store)):
        store.submitted.unlink(missing_ok=True)


def plain_environment() -> dict[str, str]:
    """The environment, less the defaults with which people narrow what SLURM's commands see."""
    filters = ("SQUEUE_", "SCANCEL_", "SACCT_", "SINFO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(filters)}


def chosen_environment() -> dict[str, str]:
    """The variables that choose the cluster and sbatch's defaults. `resume` needs them again."""
    return {n: value for n, value in os.environ.items() if n == CLUSTERS or n.startswith("SBATCH_")}


def restore_environment(chosen: Mapping[str, str]) -> None:
    """Make this process, and all that it starts, reach the cluster as `submit` did."""
    if CLUSTERS not in chosen:
        os.environ.pop(CLUSTERS, None)
    os.environ.update(chosen)


def slurm_jobs(store: Store) -> list[SlurmJob]:
    """The sweep's jobs in the queue, whoever submitted them. Raises `QueueError`."""
    if not ((record := _submitted(store)) and shutil.which("squeue")):
        return []
    users = ",".join(map(str, record["users"]))
    command = ["squeue", "--noheader", "--all", f"--user={users}", "--format=%i|%T|%r|%u|%j"]
    rows = (line.split("|", 4) for line in _ask_about(record, command).splitlines())
    ours = (row for row in rows if len(row) == 5 and row[4].startswith(record["prefix"]))
    return [SlurmJob(*row[:4]) for row in ours]


def _ask_about(record: Mapping[str, Any], command: list[str]) -> str:
    environment = {name: v for name, v in plain_environment().items() if name != CLUSTERS}
    return ask(
        command, environment | ({CLUSTERS: record["clusters"]} if record["clusters"] else {})
    )


def ask(command: list[str], environment: Mapping[str, str] | None = None) -> str:
    """What one of SLURM's commands prints. Raises `QueueError`."""
    environment = environment or plain_environment()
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
    began = time.monotonic()
    while jobs := _jobs_once_known(store, patience, say):
        ids = [job.id for job in jobs]
        if (waited := time.monotonic() - began) > 2 * GRACE_SECONDS:
            if any(job.state != ENDING for job in jobs):
                raise QueueError(f"SLURM does not cancel the jobs {', '.join(ids)}.")
            say(f"The jobs {', '.join(ids)} hang in {ENDING}. Going on without them.")
            break
        # Cancel first: after Ctrl-C or a hang-up, there may be no output left to write to.
        if live := [job for job in jobs if job.state != ENDING]:
            cancel(store, live)
        if not told.issuperset(ids):
            say(f"Stopping {counted(len(ids), 'SLURM job')}; their work is kept.")
            told.update(ids)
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
        record = _submitted(store)  # only now: a new controller writes it before it submits
        ids = [job for job, name in found if not (record and name.startswith(record["prefix"]))]
        if ids:
            ask(["scancel", *ids])
    except QueueError as error:
        say(f"Jobs of a deleted folder at {store.root} may still be queued, since {error}.")
        return False
    if ids:
        say(f"Cancelled {counted(len(ids), 'SLURM job')} of the deleted folder {store.root}.")
    return bool(ids)


def cancel(store: Store, jobs: list[SlurmJob]) -> None:
    """Tell SLURM to end some of the sweep's jobs."""
    try:
        if record := _submitted(store):
            _ask_about(record, ["scancel", *(job.id for job in jobs)])
    except QueueError as error:  # one may have ended just now; the queue will tell
        if "permission denied" in str(error).lower():
            owners = " and ".join(sorted({job.user for job in jobs}))
            raise QueueError(
                f"The jobs of {store.root} belong to {owners}, and SLURM lets nobody else stop "
                "them. They go on. Ask their owner to run `semdyn cancel`."
            ) from None
