"""The time that a round still needs, and the progress bar that shows it."""

import shutil
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tqdm import tqdm

from semdyn.planning.plan import Plan
from semdyn.store.rounds import Progress

Pending = Mapping[str, tuple[int, float]]  # the runs and expected seconds of unfinished shards
# In a log file a bar cannot be redrawn, so it gets a new line, at most this often.
LOG_SECONDS = 5.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} runs [{elapsed}{postfix}]"


def work_left(pending: Pending, runs_done: Mapping[str, float]) -> list[float]:
    """Return the seconds that each shard is expected to need for the rest of its runs."""
    return [
        seconds * (1 - runs_done.get(name, 0) / runs) for name, (runs, seconds) in pending.items()
    ]


def wall_time(seconds: Sequence[float], jobs: int) -> float:
    """Return the time that shards of these durations take, with `jobs` of them running at once."""
    return max(sum(seconds) / max(jobs, 1), max(seconds, default=0))


def measuring_time(pending: Pending, working: Mapping[str, Progress]) -> float:
    """Return the wall time that the measures still need, at the pace of the running jobs."""
    paced = {name: job for name, job in working.items() if name in pending and job.pace}
    typical_pace = statistics.median(job.pace for job in paced.values()) if paced else 0
    seconds = [
        paced[name].pace * paced[name].unmeasured if name in paced else typical_pace * runs
        for name, (runs, _) in pending.items()
    ]
    return wall_time(seconds, len(working))


class ProgressBar:
    """A round's bar. It counts runs, but estimates time by their cost, which varies 100-fold."""

    def __init__(self, plan: Plan, checkpointed: Mapping[str, float]) -> None:
        sweep = plan.ledger.sweep
        self._name, self._total, self._done_before = sweep.name, sweep.n_runs, plan.done
        self._shards = {job.name: (job.n_runs, job.seconds) for job in plan.manifests}
        # A shard counts each phase of a run, and the bar only whole runs.
        self._runs_per_phase = 1.0
        if sweep.phased:
            self._runs_per_phase = plan.todo / max(sum(job.n_runs for job in plan.jobs), 1)
        self._runs_done = dict(checkpointed)  # by shard
        self._total_work = sum(work_left(self._shards, checkpointed))
        self._began = time.monotonic()
        self._on_terminal = sys.stderr.isatty()
        self._shown_at, self._shown_count = -LOG_SECONDS, -1

    def show(self, finished: set[str], working: Mapping[str, Progress], *, last: bool) -> None:
        """Redraw the bar, given the round's finished shards and its running jobs."""
        elapsed = time.monotonic() - self._began
        pending = {name: size for name, size in self._shards.items() if name not in finished}
        for name, job in working.items():
            self._runs_done[name] = max(job.runs, self._runs_done.get(name, 0))
        phases = sum(self._shards[name][0] for name in finished)
        phases += int(sum(self._runs_done.get(name, 0) for name in pending))
        count = self._done_before + int(phases * self._runs_per_phase + 1e-9)
        too_soon = elapsed - self._shown_at < max(LOG_SECONDS, elapsed / 20) and not last
        if not self._on_terminal and (too_soon or count == self._shown_count):
            return
        self._shown_at, self._shown_count = elapsed, count

        line = tqdm.format_meter(
            count,
            self._total,
            elapsed,
            ncols=min(100, shutil.get_terminal_size().columns - 1),
            prefix=self._name,
            bar_format=_FORMAT,
            postfix=f"{tqdm.format_interval(self._seconds_left(pending, working, elapsed))} left",
        )
        if self._on_terminal:
            line = f"\r{line}"
        end = "" if self._on_terminal and not last else "\n"
        with suppress(OSError):  # a log on a full disk is no reason to stop the jobs
            print(line, end=end, file=sys.stderr, flush=True)

    def _seconds_left(
        self, pending: Pending, working: Mapping[str, Progress], elapsed: float
    ) -> float:
        seconds = work_left(pending, self._runs_done)
        work_done = self._total_work - sum(seconds)
        if work_done > self._total_work / 5:  # by now the pace so far is the better guide
            training = elapsed * sum(seconds) / work_done
        else:
            training = wall_time(seconds, len(working))
        return max(training, measuring_time(pending, working))
