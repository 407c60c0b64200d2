"""The cause of a failure that left no record, as the logs tell it."""

import re
from collections.abc import Sequence
from pathlib import Path

from semdyn.store.rounds import Round

SNAKEMAKE_LOG = "snakemake"
# Most telling first: what SLURM, the kernel or sbatch said, and then any error at all.
_PATTERNS = (
    re.compile(r"error: (.*(?:oom.kill|[Ee]xceeded.*memory|DUE TO [A-Z ]+).*)"),
    re.compile(r"(sbatch: error: .*?)(?:'\.)?$"),
    re.compile(r"(died with <Signals\.\w+: \d+>)"),
    re.compile(r"(SLURM-job '\d+' failed.*?status is: '\w+')"),
    re.compile(r"^([\w.]*(?:Error|Exception)\b.*: \S.*|.*(?:error:|Killed).*)"),
)


def last_error(round_: Round, steps: Sequence[str]) -> tuple[str, Path]:
    """The line that best says what went wrong, and its log: a step's, SLURM's or Snakemake's."""
    store = round_.store
    logs = [store.log(round_.name, step) for step in steps]
    of_slurm = store.slurm_logs(round_.name).glob(f"*/*{steps[0]}*/*.log")
    logs += sorted(of_slurm, key=lambda path: (len(path.name), path.name))[-1:]
    logs += [store.log(round_.name, SNAKEMAKE_LOG)]
    for log in logs:
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        for pattern in _PATTERNS:
            if found := [match[1] for match in map(pattern.search, lines) if match]:
                return found[-1].strip()[:300], log
    return "the job ended without a message", logs[-1]
