"""The `sbatch` that Snakemake calls. It submits a job exactly once, and prints only its id.

It waits out a full quota or a SLURM that does not answer, since Snakemake would count each refusal
as a failed attempt. It runs once for each job, so it imports little.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from semdyn.bundled import SLURM_COMMANDS

FIRST_PAUSE, LONGEST_PAUSE = 2, 60
# Stands for the sweep's folder in paths that the plugin gets. The plugin would make a relative
# path absolute, and then refuse a folder with %j in its name.
SWEEP_FOLDER = "/proc/self/cwd/"
# The variables by which SLURM's commands find their cluster.
CONNECTION_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
# These patterns are SLURM's own words, from its slurm_errno.c. A request that got no answer may
# have been queued all the same.
_UNANSWERED = re.compile(
    "Unable to contact|Socket timed out|Zero Bytes|Connection (refused|reset|timed out)"
    "|in standby mode|Communication (connection|shutdown) failure|Message (send|receive) failure"
    "|Unexpected (message|missing socket)|Insane message|Protocol authentication"
    "|Resource temporarily unavailable|[Rr]ate limit exceeded"
)
_BUSY = re.compile(
    "MaxJobCount limit|Unable to create job record|inactive or drain|System submissions disabled"
    "|Requested nodes are busy|Required ports are in use"
)
_POLICY = "violates accounting/QOS policy"
# What sbatch puts before its own reason, for a real job and with --test-only.
_FAILED = "(?:Batch job submission failed|allocation failure): "
# The line that names which of the site's limits a job has met.
_LIMIT = re.compile(r"error: ((?:QOS|Assoc|Max)\w+)$", re.MULTILINE)
_JOB_ID = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?\s*$", re.MULTILINE)
# In the job, this would put a shell above Snakemake, and SIGTERM would end the job at once.
_STEP_BY_SHELL = b" --slurm-jobstep-pass-command-as-script"


def _reason(refusal: str) -> str:
    """Return SLURM's own reason for a refusal. The site's notices before it may say anything."""
    reasons = re.findall(f"{_FAILED}(.*)", refusal)
    if not reasons:
        reasons = refusal.strip().splitlines()
    return str(reasons[-1]) if reasons else ""


def is_unanswered(refusal: str) -> bool:
    """Return whether sbatch got no answer from SLURM."""
    return bool(_UNANSWERED.search(_reason(refusal)))


def is_busy(refusal: str) -> bool:
    """Return whether the cluster or the partition takes nobody's jobs for now."""
    return bool(_BUSY.search(_reason(refusal)))


def is_quota(refusal: str) -> bool:
    """Return whether the user has too many jobs in the queue."""
    if _POLICY not in _reason(refusal):
        return False
    limits = _LIMIT.findall(refusal)
    return not limits or "Submit" in limits[-1]


def will_pass(refusal: str) -> bool:
    """Return whether sbatch refused for a reason that ends without any change to the job."""
    return is_quota(refusal) or is_busy(refusal) or is_unanswered(refusal)


def one_line(refusal: str) -> str:
    """Shorten sbatch's message to one line. Of a long one it keeps the end, with the reason."""
    noise = f"^(sbatch: (error: )?)?({_FAILED})?"
    lines = (re.sub(noise, "", line).strip() for line in refusal.splitlines())
    text = "; ".join(line for line in lines if line and not line.startswith('Try "sbatch'))
    return text if len(text) <= 250 else f"…{text[-250:]}"


def _escape_folder(arguments: list[str], script: bytes) -> tuple[list[str], bytes]:
    """Rewrite sbatch's arguments and script so that nothing interprets the folder's name.

    In the arguments, SLURM would expand `%j` and the like. In the script, the plugin quotes the
    absolute path after `--wait-for-files` wrongly for some names, so that path is made relative.
    """
    folder = f"{Path.cwd()}/"
    special = "\\" if "\\" in folder else "%"  # in --output, a backslash switches % off
    folder = folder.replace(special, 2 * special)
    waited_for = rb"(--wait-for-files ).*?(\.snakemake/tmp\.\w+)['\"]"
    script = re.sub(waited_for, rb"\1\2", script).replace(_STEP_BY_SHELL, b"")
    return [word.replace(SWEEP_FOLDER, folder) for word in arguments], script


def _with_our_srun(script: bytes) -> bytes:
    """Make a job's script save the node's connection variables, for our `srun` to restore."""
    saved = " ".join(f'SEMDYN_{name}="${name}"' for name in CONNECTION_VARIABLES)
    line = f'export {saved} PATH={shlex.quote(str(SLURM_COMMANDS))}:"$PATH"'
    shebang, _, rest = script.partition(b"\n")
    return b"\n".join([shebang, os.fsencode(line), rest])


def _descends_from(pid: int) -> bool:
    """Stop at the ancestor that is sought, since login nodes hide other users' processes."""
    with suppress(psutil.Error):
        ancestor = psutil.Process().parent()
        while ancestor is not None:
            if ancestor.pid == pid:
                return True
            ancestor = ancestor.parent()
    return False


class RefusalError(Exception):
    """One of SLURM's commands has failed. The message is what it said."""


def _run(command: list[str], script: bytes = b"") -> str:
    answer = subprocess.run(command, input=script, capture_output=True)
    printed = answer.stdout.decode(errors="replace")
    if answer.returncode:  # a site's wrapper may give its reason on stdout
        raise RefusalError(answer.stderr.decode(errors="replace").strip() or printed)
    return printed


class Submission:
    """Puts one job into the queue exactly once, over as many calls of sbatch as it takes.

    A call that timed out may have queued the job. From then on, each attempt first looks for the
    job in the queue, and afterwards cancels any duplicate.
    """

    def __init__(self, arguments: list[str], script: bytes) -> None:
        self._arguments, self._script = arguments, script
        self._may_be_queued = False

    def attempt(self) -> str:
        """Submit the job, unless an earlier call did. Returns its id, or raises `RefusalError`."""
        queued = self._queued() if self._may_be_queued else []
        job = queued[0] if queued else self._submit()
        if self._may_be_queued:  # SLURM may handle a lost request only after it answered squeue
            with suppress(RefusalError):
                duplicates = [other for other in self._queued() if other != job]
                if duplicates:
                    _run(["scancel", *duplicates])
        return job

    def _submit(self) -> str:
        try:
            printed = _run(["sbatch", *self._arguments], self._script)
        except RefusalError as refusal:
            if is_unanswered(str(refusal)):
                self._may_be_queued = True
            raise
        ids: list[str] = _JOB_ID.findall(printed)
        if len(set(ids)) != 1:  # a site's banner hides the id
            self._may_be_queued = True
            ids = self._queued()
        if not ids:
            raise RefusalError(f"it queued no job, and said: {printed}")
        return ids[0]

    def _queued(self) -> list[str]:
        """Return the ids of this shard's live jobs. The plugin names the shard in the comment."""
        name, comment = (self._option(option) for option in ("--job-name", "--comment"))
        lines = _run(["squeue", "--noheader", "--all", f"--name={name}", "--format=%i|%T|%k"])
        rows = re.findall(r"^(\d+)\|(\w+)\|(.*)$", lines, re.MULTILINE)
        live = (job for job, state, text in rows if comment in text and state != "COMPLETING")
        return sorted(live, key=int)

    def _option(self, name: str) -> str:
        return self._arguments[self._arguments.index(name) + 1]


def _retry(attempt: Callable[[], str]) -> str:
    """Repeat an attempt while its refusal will pass. A note in `$SEMDYN_REFUSALS` says why."""
    note, pause = Path(os.environ["SEMDYN_REFUSALS"], f"{os.getpid()}.txt"), FIRST_PAUSE
    try:
        # Once the controller is dead, nobody would know of the job.
        while _descends_from(int(os.environ["SEMDYN_CONTROLLER"])):
            try:
                return attempt()
            except RefusalError as refusal:
                if not will_pass(str(refusal)):
                    raise
                with suppress(OSError):
                    note.parent.mkdir(exist_ok=True)
                    note.write_text(one_line(str(refusal)))
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        raise RefusalError("the controller has ended")
    finally:
        note.unlink(missing_ok=True)


def main(arguments: list[str], script: bytes) -> int:
    """Submit a job's script, and return the exit status."""
    arguments, script = _escape_folder(arguments, script)
    try:
        print(_retry(Submission(arguments, _with_our_srun(script)).attempt))
    except RefusalError as refusal:
        print(f"sbatch: error: {one_line(str(refusal))}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], sys.stdin.buffer.read()))
