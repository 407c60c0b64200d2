"""The progress bar of a controller."""

import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from tqdm import tqdm

from semdyn.controller.status import measuring_time, wall_time, work_left
from semdyn.planning.plan import Plan
from semdyn.store.rounds import Progress

# In a log file a bar cannot be redrawn, and becomes a line every so often.
LOG_SECONDS = 5.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} runs [{elapsed}{postfix}]"


class ProgressBar:
    """A round's bar. It counts runs, but reckons time by their cost, which varies a hundredfold."""

    def __init__(self, plan: Plan, checkpointed: Mapping[str, float]) -> None:
        sweep = plan.ledger.sweep
        self._name, self._runs, self._done = sweep.name, sweep.n_runs, plan.done
        self._shards = {m.name: (m.n_runs, m.seconds) for m in plan.manifests}
        # A shard counts each phase of a run, and the bar only whole runs.
        self._share = (
            plan.todo / max(sum(job.n_runs for job in plan.jobs), 1) if sweep.phased else 1
        )
        self._behind = dict(checkpointed)  # each shard's runs so far
        self._work = sum(work_left(self._shards, checkpointed))
        self._began, self._logged = time.monotonic(), -LOG_SECONDS
        self._on_terminal = sys.stderr.isatty()
        self._shown = -1

    def show(self, finished: set[str], working: Mapping[str, Progress], *, last: bool) -> None:
        """Redraw, given the round's finished shards and the jobs at work."""
        elapsed = time.monotonic() - self._began
        pending = {name: size for name, size in self._shards.items() if name not in finished}
        for name, job in working.items():
            self._behind[name] = max(job.runs, self._behind.get(name, 0))
        settled = sum(self._shards[name][0] for name in finished)
        settled += int(sum(self._behind.get(name, 0) for name in pending))
        count = self._done + int(settled * self._share + 1e-9)
        quiet = elapsed - self._logged < max(LOG_SECONDS, elapsed / 20) and not last
        if not self._on_terminal and (quiet or count == self._shown):
            return
        self._logged, self._shown = elapsed, count

        seconds = work_left(pending, self._behind)
        left, spent = wall_time(seconds, len(working)), self._work - sum(seconds)
        if spent > self._work / 5:  # from here on the pace so far is the better guide
            left = elapsed * sum(seconds) / spent
        left = max(left, measuring_time(pending, working))
        line = tqdm.format_meter(
            count,
            self._runs,
            elapsed,
            ncols=min(100, shutil.get_terminal_size().columns - 1),
            prefix=self._name,
            bar_format=_FORMAT,
            postfix=f"{tqdm.format_interval(left)} left",
        )
        end = "" if self._on_terminal and not last else "\n"
        with suppress(OSError):  # a log on a full disk is no reason to stop the jobs
            print("\r" * self._on_terminal + line, end=end, file=sys.stderr, flush=True)
