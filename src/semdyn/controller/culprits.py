"""The search for runs that kill their job. Their shard is split until they are alone."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semdyn.cluster.queue import Say
from semdyn.controller.post_mortem import last_error
from semdyn.job.salvage import salvage
from semdyn.planning.cutting import parts
from semdyn.planning.options import JobOptions
from semdyn.store.checkpoint import checkpointed_runs
from semdyn.store.failures import Failure, failures_of, write_failures
from semdyn.store.manifest import Manifest
from semdyn.store.rounds import Death, Round
from semdyn.sweep.sweep import Sweep
from semdyn.wording import counted

# Deaths without progress after which a shard is split, and after which a single run is blamed.
# One may be a node's fault. A part starts with one, since it comes from a shard that died.
TO_SPLIT, TO_BLAME = 2, 3
# A round costs a wait in the queue, so a shard is cut in more than two.
PARTS = 8
# Where most runs kill their job, splitting stops at this many parts. `resume` goes on from there.
MOST_PARTS = 256
# As Python, the card's driver, cuBLAS and torch's allocator for the host say it.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError\b|out of memory|OUT_OF_MEMORY|_ALLOC_FAILED|can't allocate memory"
)
_BY_THE_SITE = re.compile(r"DUE TO (NODE FAILURE|PREEMPTION|JOB REQUEUE)|'NODE_FAIL'")


class Culprits:
    """The deaths of each shard's jobs, over the rounds of one controller."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._deaths: dict[str, list[Death]] = defaultdict(list)
        self._parts: set[str] = set()

    def died(self, round_: Round, shard: str) -> bool:
        """Whether a job of the shard died, or ran out of memory, in a round."""
        return bool(round_.deaths(shard)) or _ran_out_of_memory(round_, shard) is not None

    def pursue(
        self, round_: Round, unfinished: Sequence[Manifest], sweep: Sweep, options: JobOptions
    ) -> bool:
        """Split or blame the shards that have died often enough. Returns whether there were any.

        No job of the round may be alive.
        """
        checkpointed, acted = checkpointed_runs(round_.store), False
        for manifest in unfinished:
            name, progress = manifest.name, checkpointed.get(manifest.name, 0)
            round_.note_death(name)
            new = round_.deaths(name)
            seen = [death for death in new if death.cause]
            if seen != new and _BY_THE_SITE.search(last_error(round_, [name])[0]):
                new = seen  # no run is to blame, and a split would drop those in mid-training
            if error := _ran_out_of_memory(round_, name):
                new.append(Death(error, progress))
            deaths = [death for death in self._deaths[name] + new if death.checkpointed >= progress]
            self._deaths[name] = deaths
            needed = (TO_SPLIT if manifest.n_runs > 1 else TO_BLAME) - (name in self._parts)
            if new and len(deaths) >= needed:
                self._act(round_, replace(manifest, cut=options.cut), deaths, sweep)
                acted = True
        return acted

    def _act(self, round_: Round, manifest: Manifest, deaths: list[Death], sweep: Sweep) -> None:
        store, name = round_.store, manifest.name
        log = store.log(round_.name, name)
        if not (cause := next((death.cause for death in deaths[::-1] if death.cause), None)):
            line, log = last_error(round_, [name])
            cause = f"a signal, most likely SIGKILL ({line})"
        if manifest.n_runs == 1:
            rest, error = manifest, f"{_run_name(sweep, manifest)} kills its job with {cause}"
        elif (salvaged := salvage(store, manifest)) is None:
            return
        elif len(self._parts) < MOST_PARTS:
            pieces = parts(salvaged, PARTS) or [salvaged]
            for piece in pieces:
                piece.write(store)
            self._parts.update(piece.name for piece in pieces)
            write_failures(store, name, [])
            self._say(
                f"A job died of {cause}. Looking for the cause among its "
                f"{counted(salvaged.n_runs, 'unfinished run')}, in {counted(len(pieces), 'job')}."
            )
            return
        else:
            rest, error = salvaged, f"some of these runs kill their job with {cause}"
            rest.write(store)
        failure = Failure(rest.runs, error, str(log.relative_to(store.root)), of_job=False)
        write_failures(store, name, [failure])


def _ran_out_of_memory(round_: Round, shard: str) -> str | None:
    errors = (failure.error for failure in failures_of(round_.store, shard) if failure.of_job)
    return next(filter(_OUT_OF_MEMORY.search, errors), None)


def _run_name(sweep: Sweep, manifest: Manifest) -> str:
    """A manifest's only run, as `--where` would select it."""
    [(point, [seed])] = manifest.runs
    ids, values = [each.id for each in sweep.points], []
    if point in ids:  # or else the sweep has been edited since
        places = np.unravel_index(list(sweep.cells).index(ids.index(point)), sweep.shape)
        axes = zip(sweep.dims, sweep.dimensions, places, strict=True)
        values = [f"{dim}={keys[dim][int(place)]}" for dim, keys, place in axes]
    return f"the run {', '.join([*values, f'seed={seed}'])}"
