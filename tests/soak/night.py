"""A bad night: trials one after another, with faults at random moments until enough have hit."""

import random
import sys
import time
import traceback
from collections import Counter
from contextlib import nullcontext, suppress
from itertools import count

import psutil
from soak.faults import OF_A_JOB, OF_THE_CONTROLLER, WEIGHTS, sprung
from soak.trial import Trial, site

from semdyn.store.rounds import Round

# The chance that a further fault follows within a second, while semdyn deals with the last.
FOLLOWED = 0.7
# A sweep that gets no further for this long, or over this many restarts, has failed its trial.
STALL_SECONDS, FUTILE_RESTARTS = 600, 3


class Night:
    """The trials of one place and seed. It strikes until `wanted` faults have hit, or `until`."""

    def __init__(self, place, seed, wanted, until):
        self.place, self.seed, self.wanted, self.until = place, seed, wanted, until
        self.name = f"{place}-{seed}"
        self.rng = random.Random(self.name)
        self.faults, self.tally, self.failures = Counter(), Counter(), []

    @property
    def striking(self):
        return self.faults.total() < self.wanted and time.time() < self.until

    def run(self, sweeps, folder, references):
        """Returns itself, with what it has counted."""
        folder = folder / self.name
        folder.mkdir()
        with site(folder / "site") if self.place == "slurm" else nullcontext() as cluster:
            for number in count(1):
                if not self.striking:
                    return self
                sweep = sweeps[(self.seed + number - 1) % len(sweeps)]
                earlier, own = references / "earlier" / sweep.stem, f"{number}-{sweep.stem}"
                trial = Trial(sweep, earlier, folder / own, self.place, cluster, self.rng)
                try:
                    with trial:
                        self._see_through(trial)
                        trial.check_finished(references / sweep.stem)
                    self._say(trial, "equals the undisturbed sweep")
                except Exception:
                    self.failures.append(trial.folder)
                    self._say(trial, f"FAILED\n{traceback.format_exc()}")
                self.tally += trial.tally + Counter(sweeps=1)
        return self

    def _say(self, trial, text):
        print(time.strftime("%H:%M:%S"), self.name, trial.folder.name, text, file=sys.stderr)

    def _see_through(self, trial):
        moments, restarts, last_news = Moments(trial), 0, time.monotonic()
        trial.start()
        while True:
            status = trial.exit_status()
            if status == 0:
                break
            if status is not None:
                if not (trial.signalled or trial.disk_filled):
                    trial.tally["times that the controller gave up"] += 1
                    self._say(trial, f"the controller gave up, with status {status}")
                restarts += 1
                assert restarts <= FUTILE_RESTARTS, "resuming does not finish the sweep"
                trial.start()
            for fault in sprung(trial):
                self.faults[fault.__name__] += 1
                self._say(trial, fault.__name__)
            for job in moments.due():
                last_news = time.monotonic()
                if self.striking and self._strike(trial, job):
                    restarts = 0
                    trial.check_nothing_lost()
            assert time.monotonic() - last_news < STALL_SECONDS, "the sweep has stalled"
            time.sleep(0.1)

    def _strike(self, trial, job):
        """A burst of faults. Returns how many hit."""
        hits, weights = 0, dict(WEIGHTS[self.place])
        while self.striking and any(weights.values()):
            [fault] = self.rng.choices(list(weights), list(weights.values()))
            weights[fault] = 0
            if not fault(trial, job):
                continue
            hits += 1
            self.faults[fault.__name__] += 1
            self._say(trial, f"{fault.__name__} {job.shard if job and fault in OF_A_JOB else ''}")
            trial.signalled |= fault in OF_THE_CONTROLLER
            if job and fault in OF_A_JOB:
                job.struck = True
            if self.rng.random() > FOLLOWED:
                break
            time.sleep(self.rng.random() ** 3)
        trial.tally["bursts"] += bool(hits)
        return hits


class Moments:
    """Draws when to strike. Time is a process's CPU time, so that the machine's load plays no part.

    Most jobs are struck soon after they have saved some work, so that the sweep advances, and the
    others as they begin. Some controllers are struck as they start, or once all is trained.
    """

    def __init__(self, trial):
        self.trial, self.rng = trial, trial.rng
        self._saved, self._fuses, self._seen = {}, {}, set()

    def due(self):
        """The jobs whose moment has come, with None for the controller."""
        trial, rng = self.trial, self.rng
        for job in trial.jobs():
            saved = self._checkpoint_time(job)
            early = job not in self._saved and rng.random() < 0.15
            if (self._saved.setdefault(job, saved) != saved or early) and job not in self._seen:
                self._light(job, job.process, rng.uniform(0, 0.3))
        if trial.controller not in self._seen:
            self._light(trial.controller, trial.controller, rng.uniform(0, 8))
        for round_ in Round.all(trial.store)[-1:]:
            if round_ not in self._seen and trial.store.log(round_.name, "report").exists():
                self._seen.add(round_)
                if rng.random() < 0.6:
                    time.sleep(rng.uniform(0, 2))
                    yield None
        for target, (process, limit) in list(self._fuses.items()):
            with suppress(psutil.NoSuchProcess):
                if sum(process.cpu_times()[:2]) < limit:
                    continue
                yield None if target is process else target
            del self._fuses[target]

    def _light(self, target, process, seconds):
        self._seen.add(target)
        with suppress(psutil.NoSuchProcess):
            self._fuses[target] = process, sum(process.cpu_times()[:2]) + seconds

    def _checkpoint_time(self, job):
        with suppress(FileNotFoundError):
            return self.trial.store.checkpoint(job.shard).stat().st_mtime_ns
        return None
