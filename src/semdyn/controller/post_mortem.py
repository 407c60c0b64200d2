"""The cause of a failure that left no record, as the logs tell it."""

import re
from collections.abc import Sequence
from pathlib import Path

from semdyn.store.rounds import Round

SNAKEMAKE_LOG = "snakemake"
_ENDED_BY_SLURM = r"error: (.*(?:oom.kill|[Ee]xceeded.*memory|DUE TO [A-Z ]+).*)"
# The most telling come first.
_CAUSES = (
    r"(sbatch: error: .*?)(?:'\.)?$",
    r"(died with <Signals\.\w+: \d+>)",
    r"^(SLURM could not launch .*)",
    r"Job submission failed with exception: (.*)",
    r"^([\w.]*(?:Error|Exception)\b.*: \S.*)",
    r"^(\w+(?:Error|Exception)(?: in .*)?:\n.+)",  # Snakemake gives the message a line of its own
)
_ANY_ERROR = r"^(.*(?:error:|fatal:|Killed|not found|No such file|Permission denied).*)"
_JOB_STATE = r"SLURM-job '\d+' failed.*?status is: '\w+'"
# Lines that only say that something else has failed.
_ECHOES = re.compile(
    r"^(?:WorkflowError:\nAt least one job did not complete.*|RuleException:$"
    r"|CalledProcessError in .*:$|.*(?:task \d+: Exited with exit code|returned non-zero exit).*)",
    re.MULTILINE,
)


def last_error(round_: Round, steps: Sequence[str]) -> tuple[str, Path]:
    """The line that best says what went wrong, and its log: a step's, SLURM's or Snakemake's."""
    store = round_.store
    tries = store.slurm_logs(round_.name).glob(f"*/*{steps[0]}*/*.log")
    slurm = max(tries, key=lambda path: (len(path.name), path.name), default=None)
    own = [store.log(round_.name, step) for step in steps]
    if slurm:
        if line := _last_match([_ENDED_BY_SLURM], _read(slurm)):
            return line, slurm
        own.append(slurm)
    for log in own:
        if line := _last_match([*_CAUSES, _ANY_ERROR], _read(log)):
            return line, log

    snakemake = store.log(round_.name, SNAKEMAKE_LOG)
    text = _without_other_shards(_read(snakemake), steps)
    line = _last_match([*_CAUSES, _JOB_STATE, _ANY_ERROR], text)
    if line.endswith("status is: 'FAILED'"):
        if slurm is None:
            return f"{line}. It wrote no log: can the nodes write to this folder?", snakemake
        if last_words := _last_match([r"\S.*"], _read(slurm)):
            return f"the job failed after it printed: {last_words}", slurm
    return line or "the job ended without a message", snakemake


def _read(log: Path) -> str:
    return _ECHOES.sub("", log.read_text(errors="replace")) if log.exists() else ""


def _last_match(patterns: Sequence[str], text: str) -> str:
    """The last match of the first pattern that has any, in one line; or else an empty string."""
    for pattern in patterns:
        if found := re.findall(pattern, text, re.MULTILINE):
            return " ".join(found[-1].split())[:300]
    return ""


def _without_other_shards(text: str, steps: Sequence[str]) -> str:
    """Snakemake's log, less its reports on the failures of other shards."""
    entries = re.split(r"^(?=\[\w{3} \w{3} .*\]$|Error in rule )", text, flags=re.MULTILINE)
    return "".join(
        entry
        for entry in entries
        if not entry.startswith("Error in rule train") or any(step in entry for step in steps)
    )
