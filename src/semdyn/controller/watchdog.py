"""The watchdog of a round on SLURM, which notices when Snakemake waits in vain."""

import time
from contextlib import suppress
from typing import NamedTuple

from semdyn.cluster.admission import fitted
from semdyn.cluster.queue import ENDING, QueueError, Say, SlurmJob, cancel, slurm_jobs
from semdyn.controller.post_mortem import SNAKEMAKE_LOG
from semdyn.planning.options import JobOptions
from semdyn.store.rounds import Round

# How long the controller waits for a SLURM that is silent, or that lets no job start.
OUTAGE_SECONDS = 12 * 3600
# Snakemake looks at the queue this many times before the controller gives up on its answer.
POLLS_OF_PATIENCE = 4
# A job at work renews its heartbeat within this time, and the queue need not be asked.
BEAT_SECONDS = 45
LONGEST_PAUSE = 120


class Ending(NamedTuple):
    """The end of a round."""

    obstacle: str | None = None  # why no job could start, if waiting has not helped


class Watchdog:
    """Ends a round that cannot advance. That loses nothing.

    The SLURM plugin waits for ever on a job that vanished, was preempted, that `sacct` calls
    `CANCELLED by 1000`, that a node could not launch, or that asks for more than the site gives.
    """

    def __init__(self, round_: Round, options: JobOptions, poll: float, say: Say) -> None:
        self._round, self._options, self._poll, self._say = round_, options, poll, say
        self._began = self._asked = time.monotonic()
        self._beat: tuple[int | None, float] = None, -BEAT_SECONDS  # its stamp, and when it came
        self._state: tuple[str | None, float] = None, self._began  # what is amiss, and since when
        self._stored: float | None = None  # since when every shard has been
        self._told: set[str] = set()

    def verdict(self, *, all_stored: bool) -> Ending | None:
        """The end of the round, if it is due. Call it often: it asks the queue seldom."""
        now = time.monotonic()
        if refusal := self._round.refusal():
            self._tell(f"SLURM takes no further job for now, so the rest wait: {refusal}.")
        if all_stored:
            self._stored = self._stored or now
            pause = (now - self._stored) / 2
        elif self._beats(now):
            self._state = None, now
            return None
        else:
            pause = max(2 * self._poll, (now - self._began) / 4)
        if now - self._asked < min(pause, LONGEST_PAUSE):
            return None
        self._asked = now
        try:
            jobs = [job for job in slurm_jobs(self._round.store) if job.state != ENDING]
        except QueueError as error:
            return self._waited(str(error), now)
        if all_stored:
            return None if jobs else Ending()
        self._cancel_stranded(jobs)
        return self._judge(jobs, refusal, now)

    def _cancel_stranded(self, jobs: list[SlurmJob]) -> None:
        """Snakemake then submits them again, at the cost of a try, which bounds the repeats."""
        stranded = [job for job in jobs if job.stranded]
        if not stranded:
            return
        store, text = self._round.store, f"SLURM could not launch a job: {stranded[0].reason}"
        with suppress(OSError), store.log(self._round.name, SNAKEMAKE_LOG).open("a") as log:
            print(f"\n{text}", file=log)  # for `last_error`
        with suppress(QueueError):
            cancel(store, stranded)
        self._tell(f"{text}. It is cancelled, to be tried again.")

    def _judge(self, jobs: list[SlurmJob], refusal: str | None, now: float) -> Ending | None:
        if jobs and all(job.hopeless for job in jobs):
            if fitted(self._options, self._say).limits != self._options.limits:
                self._say("The cluster's limits have changed. The jobs are fitted to them anew.")
                return Ending()
            self._tell(f"SLURM lets no job start: {jobs[0].reason}.")
            return self._waited(f"SLURM let no job start: {jobs[0].reason}", now)
        if jobs or not self._round.receipt("started").exists():
            self._state = None, now
            return None
        if refusal:
            return self._waited(f"SLURM took no job: {refusal}", now)
        return (
            Ending() if self._lasted("empty", now) > 10 + POLLS_OF_PATIENCE * self._poll else None
        )

    def _waited(self, obstacle: str, now: float) -> Ending | None:
        over = self._lasted("obstacle", now) > OUTAGE_SECONDS
        return Ending(f"for {OUTAGE_SECONDS // 3600} hours, {obstacle}") if over else None

    def _lasted(self, state: str, now: float) -> float:
        if self._state[0] != state:
            self._state = state, now
        return now - self._state[1]

    def _beats(self, now: float) -> bool:
        """Whether a job has reported lately. Only a change counts, since clocks disagree."""
        with suppress(OSError):
            if (stamp := self._round.heartbeats.stat().st_mtime_ns) != self._beat[0]:
                self._beat = stamp, now
            return now - self._beat[1] < BEAT_SECONDS and any(self._round.heartbeats.iterdir())
        return False

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._say(text)
