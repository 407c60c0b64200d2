"""The `sbatch` that Snakemake calls: the real one, waiting out a full quota or a silent SLURM.

Snakemake would count each refusal as a failed try of the job. This runs once for each job, so it
imports little.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

FIRST_PAUSE, LONGEST_PAUSE = 2, 60
# The sweep's folder, for the plugin: it makes paths absolute, and refuses one with %j in it.
HERE = "/proc/self/cwd/"
SILENCE = re.compile(
    "Unable to contact|timed out|temporarily|Zero Bytes|Connection (refused|reset)|connect failure"
    "|in standby mode|Communication connection|Protocol authentication"
)
_DRAINED = "inactive or drain"
_POLICY = "violates accounting/QOS policy"
# The line that names which of the site's limits a job has met.
_LIMIT = re.compile(r"error: ((?:QOS|Assoc|Max)\w+)$", re.MULTILINE)
# In the job, this would put a shell above Snakemake, and SIGTERM would end the job at once.
_STEP_BY_SHELL = b" --slurm-jobstep-pass-command-as-script"


def is_quota(refusal: str) -> bool:
    """Whether sbatch says that too many jobs are in the queue."""
    limit = _LIMIT.search(refusal)
    return "Submit" in limit[1] if limit else _POLICY in refusal


def will_pass(refusal: str) -> bool:
    """Whether sbatch refused for a reason that ends without any change to the job."""
    return is_quota(refusal) or _DRAINED in refusal or bool(SILENCE.search(refusal))


def in_short(refusal: str) -> str:
    """What sbatch said, in one line."""
    noise = r"^(sbatch: (error: )?)?(Batch job submission failed: |allocation failure: )?"
    lines = (re.sub(noise, "", line).strip() for line in refusal.splitlines())
    return "; ".join(line for line in lines if line and not line.startswith('Try "sbatch'))[:300]


def _literal(arguments: list[str], script: bytes) -> tuple[list[str], bytes]:
    """The call, such that neither SLURM nor a shell reads anything into the folder's name."""
    folder = f"{Path.cwd()}/"
    special = "\\" if "\\" in folder else "%"  # in --output, a backslash switches % off
    folder = folder.replace(special, 2 * special)
    waited_for = rb"(--wait-for-files ).*?(\.snakemake/tmp\.\w+)['\"]"
    script = re.sub(waited_for, rb"\1\2", script).replace(_STEP_BY_SHELL, b"")
    return [word.replace(HERE, folder) for word in arguments], script


def _descends_from(pid: int) -> bool:
    """It looks no further up than it must, since login nodes hide other users' processes."""
    process: psutil.Process | None = psutil.Process()
    with suppress(psutil.Error):
        while process := process and process.parent():
            if process.pid == pid:
                return True
    return False


def main(arguments: list[str]) -> int:
    """Submit a job. While it waits, a note in `$SEMDYN_REFUSALS` says why."""
    script = sys.stdin.buffer.read() if "/dev/stdin" in arguments else b""
    arguments, script = _literal(arguments, script)
    note, pause = Path(os.environ["SEMDYN_REFUSALS"], f"{os.getpid()}.txt"), FIRST_PAUSE
    controller = int(os.environ["SEMDYN_CONTROLLER"])
    try:
        # Once the controller is dead, nobody would know of the job.
        while _descends_from(controller):
            answer = subprocess.run(["sbatch", *arguments], input=script, capture_output=True)
            refusal = answer.stderr.decode(errors="replace")
            if not (answer.returncode and will_pass(refusal)):
                sys.stdout.buffer.write(answer.stdout)
                sys.stderr.write(f"sbatch: error: {in_short(refusal)}" * bool(answer.returncode))
                return answer.returncode
            with suppress(OSError):
                note.parent.mkdir(exist_ok=True)
                note.write_text(in_short(refusal))
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        return 1
    finally:
        note.unlink(missing_ok=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
