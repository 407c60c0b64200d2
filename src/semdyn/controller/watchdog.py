"""The watchdog of a round on SLURM, which notices when Snakemake waits in vain."""

import time
from contextlib import suppress
from typing import NamedTuple

from semdyn.cluster.admission import with_cluster_limits
from semdyn.cluster.queue import COMPLETING, QueueError, Say, SlurmJob, scancel, slurm_jobs
from semdyn.controller.post_mortem import SNAKEMAKE_LOG
from semdyn.planning.options import JobOptions
from semdyn.store.rounds import Round

# How long the controller waits for a SLURM that does not answer, or that lets no job start.
OUTAGE_SECONDS = 12 * 3600
# How many of its own polls Snakemake gets to notice that the queue is empty.
SNAKEMAKE_POLLS = 4
# A running job renews its heartbeat within this time.
HEARTBEAT_SECONDS = 45
MAX_PAUSE_SECONDS = 120


class RoundEnd(NamedTuple):
    """The end of a round."""

    obstacle: str | None = None  # why no job could start, if waiting has not helped


class Watchdog:
    """Ends a round that cannot advance. That loses nothing, since the next round goes on.

    Snakemake's SLURM plugin waits for ever on a job that vanished, was preempted, that `sacct`
    calls `CANCELLED by 1000`, that a node could not launch, or that asks for more than the site
    gives. So the watchdog looks at the queue itself. To spare SLURM, it does not ask while any job
    sends heartbeats, and otherwise asks less and less often.
    """

    def __init__(self, round_: Round, options: JobOptions, poll: float, say: Say) -> None:
        self._round, self._options, self._poll, self._say = round_, options, poll, say
        self._began = self._asked_at = time.monotonic()
        self._heartbeat_mtime: int | None = None
        self._heartbeat_at: float = -HEARTBEAT_SECONDS
        self._problem: str | None = None
        self._problem_since = self._began
        self._all_stored_since: float | None = None
        self._said: set[str] = set()

    def check(self, *, all_stored: bool) -> RoundEnd | None:
        """Return the end of the round if it is due, or None. It is cheap to call often."""
        now = time.monotonic()
        refusal = self._round.refusal()
        if refusal:
            self._say_once(f"SLURM takes no further job for now, so the rest wait: {refusal}.")
        if all_stored:
            if self._all_stored_since is None:
                self._all_stored_since = now
            pause = (now - self._all_stored_since) / 2
        elif self._has_heartbeat(now):
            self._problem = None
            return None
        else:
            pause = max(2 * self._poll, (now - self._began) / 4)
        if now - self._asked_at < min(pause, MAX_PAUSE_SECONDS):
            return None
        self._asked_at = now
        try:
            jobs = [job for job in slurm_jobs(self._round.store) if job.state != COMPLETING]
        except QueueError as error:
            return self._wait_out(str(error), now)
        if all_stored:
            return None if jobs else RoundEnd()
        self._cancel_failed_launches(jobs)
        return self._check_queue(jobs, refusal, now)

    def _cancel_failed_launches(self, jobs: list[SlurmJob]) -> None:
        """Snakemake then submits them again. Each time costs a retry, which bounds the repeats."""
        failed = [job for job in jobs if job.launch_failed]
        if not failed:
            return
        store, text = self._round.store, f"SLURM could not launch a job: {failed[0].reason}"
        with suppress(OSError), store.log(self._round.name, SNAKEMAKE_LOG).open("a") as log:
            print(f"\n{text}", file=log)  # for `last_error`
        with suppress(QueueError):
            scancel(store, failed)
        self._say_once(f"{text}. It is cancelled, to be tried again.")

    def _check_queue(
        self, jobs: list[SlurmJob], refusal: str | None, now: float
    ) -> RoundEnd | None:
        if jobs and all(job.never_starts for job in jobs):
            if with_cluster_limits(self._options, self._say).limits != self._options.limits:
                self._say("The cluster's limits have changed. The jobs are fitted to them anew.")
                return RoundEnd()
            self._say_once(f"SLURM lets no job start: {jobs[0].reason}.")
            return self._wait_out(f"SLURM let no job start: {jobs[0].reason}", now)
        if jobs or not self._round.receipt("started").exists():
            self._problem = None
            return None
        if refusal:
            return self._wait_out(f"SLURM took no job: {refusal}", now)
        if self._duration_of("empty queue", now) > 10 + SNAKEMAKE_POLLS * self._poll:
            return RoundEnd()
        return None

    def _wait_out(self, obstacle: str, now: float) -> RoundEnd | None:
        if self._duration_of("obstacle", now) > OUTAGE_SECONDS:
            return RoundEnd(f"for {OUTAGE_SECONDS // 3600} hours, {obstacle}")
        return None

    def _duration_of(self, problem: str, now: float) -> float:
        """Note the present problem, and return for how long it has been the same."""
        if self._problem != problem:
            self._problem, self._problem_since = problem, now
        return now - self._problem_since

    def _has_heartbeat(self, now: float) -> bool:
        """Return whether a job has reported lately. Only a change counts, since clocks disagree."""
        folder = self._round.heartbeats
        try:
            mtime = folder.stat().st_mtime_ns
            if mtime != self._heartbeat_mtime:
                self._heartbeat_mtime, self._heartbeat_at = mtime, now
            return now - self._heartbeat_at < HEARTBEAT_SECONDS and any(folder.iterdir())
        except OSError:
            return False

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)
