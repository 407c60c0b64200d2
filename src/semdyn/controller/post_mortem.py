"""Why a job died: the cause in its logs, and the search for the runs that kill it.

A job that crashes or is killed records no failure. `last_error` then looks for the cause in the
logs. If the jobs of one shard keep dying, `CulpritSearch` splits the shard until the run at fault
is alone, so that all other runs still get their results.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.cluster.queue import Say
from semdyn.planning.cutting import parts
from semdyn.planning.options import JobOptions
from semdyn.store.checkpoint import checkpointed_runs, salvage
from semdyn.store.job_records import Failure, failures_of, write_failures
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import Death, Round
from semdyn.sweep.sweep import Sweep
from semdyn.wording import counted

SNAKEMAKE_LOG = "snakemake"
# Deaths without progress after which a shard is split, and after which a single run is blamed.
# One death may be a node's fault.
DEATHS_TO_SPLIT, DEATHS_TO_BLAME = 2, 3
# Each round costs a wait in the queue, so a shard is cut into more than two.
PARTS_PER_SPLIT = 8
# Where most runs kill their job, splitting stops at this many parts. `resume` goes on from there.
MAX_PARTS = 256

_ENDED_BY_SLURM = r"error: (.*(?:oom.kill|[Ee]xceeded.*memory|DUE TO [A-Z ]+).*)"
# The most informative come first.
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
_FOLLOW_UP_ERRORS = re.compile(
    r"^(?:WorkflowError:\nAt least one job did not complete.*|RuleException:$"
    r"|CalledProcessError in .*:$|.*(?:task \d+: Exited with exit code|returned non-zero exit).*)",
    re.MULTILINE,
)
# In the words of Python, the CUDA driver, cuBLAS and torch's CPU allocator.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError\b|out of memory|OUT_OF_MEMORY|_ALLOC_FAILED|can't allocate memory"
)
_CAUSED_BY_THE_CLUSTER = re.compile(r"DUE TO (NODE FAILURE|PREEMPTION|JOB REQUEUE)|'NODE_FAIL'")


def last_error(round_: Round, steps: Sequence[str]) -> tuple[str, Path]:
    """Return the line that best explains why a step failed, and the log that has it.

    A step is a shard's name, `summary` or `report`. SLURM's own reason for ending the job comes
    first, then the errors in the job's logs, and last those in Snakemake's.
    """
    store = round_.store
    logs = [store.log(round_.name, step) for step in steps]
    attempts = store.slurm_logs(round_.name).glob(f"*/*{steps[0]}*/*.log")  # named by job id
    slurm_log = max(attempts, key=lambda path: (len(path.name), path.name), default=None)
    if slurm_log:
        line = _last_match([_ENDED_BY_SLURM], _read_log(slurm_log))
        if line:
            return line, slurm_log
        logs.append(slurm_log)
    for log in logs:
        line = _last_match([*_CAUSES, _ANY_ERROR], _read_log(log))
        if line:
            return line, log

    snakemake_log = store.log(round_.name, SNAKEMAKE_LOG)
    text = _without_other_shards(_read_log(snakemake_log), steps)
    line = _last_match([*_CAUSES, _JOB_STATE, _ANY_ERROR], text)
    if line.endswith("status is: 'FAILED'"):
        if slurm_log is None:
            return f"{line}. It wrote no log: can the nodes write to this folder?", snakemake_log
        last_output = _last_match([r"\S.*"], _read_log(slurm_log))
        if last_output:
            return f"the job failed after it printed: {last_output}", slurm_log
    return line or "the job ended without a message", snakemake_log


def _read_log(log: Path) -> str:
    if not log.exists():
        return ""
    return _FOLLOW_UP_ERRORS.sub("", log.read_text(errors="replace"))


def _last_match(patterns: Sequence[str], text: str) -> str:
    """Return, as one line, the last match of the first pattern that matches; or else ""."""
    for pattern in patterns:
        matches = re.findall(pattern, text, re.MULTILINE)
        if matches:
            return " ".join(matches[-1].split())[:300]
    return ""


def _without_other_shards(text: str, steps: Sequence[str]) -> str:
    """Remove the reports on other shards' failures from Snakemake's log."""
    entries = re.split(r"^(?=\[\w{3} \w{3} .*\]$|Error in rule )", text, flags=re.MULTILINE)
    return "".join(
        entry
        for entry in entries
        if not entry.startswith("Error in rule train") or any(step in entry for step in steps)
    )


def job_died(round_: Round, shard: str) -> bool:
    """Return whether a job of the shard died, or ran out of memory, in this round."""
    return bool(round_.deaths(shard)) or _out_of_memory_error(round_, shard) is not None


def _out_of_memory_error(round_: Round, shard: str) -> str | None:
    errors = (failure.error for failure in failures_of(round_.store, shard) if failure.of_job)
    return next(filter(_OUT_OF_MEMORY.search, errors), None)


class CulpritSearch:
    """Counts the deaths of each shard's jobs over the rounds, and splits or blames the shard."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._deaths: dict[str, list[Death]] = defaultdict(list)
        self._parts: set[str] = set()  # the shards that came from a split

    def advance(
        self, round_: Round, unfinished: Sequence[Manifest], sweep: Sweep, options: JobOptions
    ) -> bool:
        """Split or blame the shards that have died often enough, and return whether any had.

        No job of the round may be alive. A death stops counting once the shard's checkpoint has
        moved past it.
        """
        checkpointed = checkpointed_runs(round_.store)
        acted = False
        for manifest in unfinished:
            name = manifest.name
            progress = checkpointed.get(name, 0)
            new = _new_deaths(round_, name, progress)
            deaths = [death for death in self._deaths[name] + new if death.checkpointed >= progress]
            self._deaths[name] = deaths
            needed = DEATHS_TO_SPLIT if manifest.n_runs > 1 else DEATHS_TO_BLAME
            if name in self._parts:  # the death of the shard that it came from counts as one
                needed -= 1
            if new and len(deaths) >= needed:
                self._split_or_blame(round_, replace(manifest, cut=options.cut), deaths, sweep)
                acted = True
        return acted

    def _split_or_blame(
        self, round_: Round, manifest: Manifest, deaths: list[Death], sweep: Sweep
    ) -> None:
        store, name = round_.store, manifest.name
        causes = [death.cause for death in deaths if death.cause]
        if causes:
            cause, log = causes[-1], store.log(round_.name, name)
        else:
            line, log = last_error(round_, [name])
            cause = f"a signal, most likely SIGKILL ({line})"

        def blame(culprits: Manifest, error: str) -> None:
            failure = Failure(culprits.runs, error, str(log.relative_to(store.root)), of_job=False)
            write_failures(store, name, [failure])

        if manifest.n_runs == 1:
            blame(manifest, f"{_run_name(sweep, manifest)} kills its job with {cause}")
            return
        unfinished = salvage(store, manifest)  # this stores the runs that the checkpoint holds
        if unfinished is None:
            return
        if len(self._parts) >= MAX_PARTS:
            unfinished.write(store)
            blame(unfinished, f"some of these runs kill their job with {cause}")
            return
        pieces = parts(unfinished, PARTS_PER_SPLIT) or [unfinished]
        for piece in pieces:
            piece.write(store)
            self._parts.add(piece.name)
        write_failures(store, name, [])
        self._say(
            f"A job died of {cause}. Looking for the cause among its "
            f"{counted(unfinished.n_runs, 'unfinished run')}, in {counted(len(pieces), 'job')}."
        )


def _new_deaths(round_: Round, shard: str, progress: float) -> list[Death]:
    """Return the deaths of a shard's jobs in this round that one of its runs may have caused."""
    round_.note_death(shard)
    deaths = round_.deaths(shard)
    explained = [death for death in deaths if death.cause]
    if explained != deaths and _CAUSED_BY_THE_CLUSTER.search(last_error(round_, [shard])[0]):
        deaths = explained  # no run is to blame, and a split would drop those in mid-training
    error = _out_of_memory_error(round_, shard)
    if error:
        deaths.append(Death(error, progress))
    return deaths


def _run_name(sweep: Sweep, manifest: Manifest) -> str:
    """Name a manifest's only run, as `--where` would select it."""
    [(point_id, [seed])] = manifest.runs
    ids = [point.id for point in sweep.points]
    values = []
    if point_id in ids:  # or else the sweep has been edited since
        indices = np.unravel_index(list(sweep.cells).index(ids.index(point_id)), sweep.shape)
        axes = zip(sweep.dims, sweep.dimensions, indices, strict=True)
        values = [f"{dim}={keys[dim][int(index)]}" for dim, keys, index in axes]
    return f"the run {', '.join([*values, f'seed={seed}'])}"
