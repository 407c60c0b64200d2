"""The work of a GPU job, spread over several cores.

Each helper process draws a slice of every batch. The job's own process, which alone holds the GPU,
joins the slices and trains them as one batch. It sends each helper the record of its slice, and the
helper measures that. Meanwhile the helpers have drawn their next slices.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields, replace
from multiprocessing.connection import wait
from typing import IO, Any

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.batch import Batch, Trainer, is_shared
from semdyn.engine.paths import trainer_for
from semdyn.job.helper import Helper, Update
from semdyn.job.work import RemoteError, RunId, ShardWork, describe, is_fault_of_runs, sound_sources
from semdyn.store.block import Block, SpillFile, group_by_point, pairs
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.folder import Store
from semdyn.store.manifest import Manifest
from semdyn.sweep.draws import Draws, flat, nested
from semdyn.sweep.point import digest

# A step waits this long for the helpers, and then returns so that the job can stop.
WAIT_SECONDS = 0.5


@dataclass(eq=False)
class _Slice:
    """One helper, with the state of its present slice."""

    helper: Helper
    finals: Mapping[RunId, Array]
    last: Update = field(default_factory=Update)
    runs: Sequence[RunId] = ()  # of its latest batch
    batch: Batch | None = None  # that batch, until it is trained
    record: Mapping[str, Array] = field(default_factory=dict)  # its record, once it is trained


class SpreadWork:
    """Like `ShardWork`, but leaves tables, starts and measures to helper processes."""

    def __init__(
        self,
        helpers: Sequence[Helper],
        manifest: Manifest,
        device: str,
        saved: Checkpoint | None,
        scratch: IO[bytes] | None,
        store: Store | None,
    ) -> None:
        saved = saved or Checkpoint([], {}, [], {}, 0, 0)
        self.device, self._n_runs = device, manifest.n_runs
        self.paths: set[str] = set()
        self.sources = sound_sources(store, manifest)
        self._results, self._stored = SpillFile(scratch), 0
        self._keep(saved.blocks)
        self._errors = {line: dict.fromkeys(pairs(runs)) for line, runs in saved.errors.items()}
        self._draws = flat(saved.draws)
        # The checkpoint's training state, until the first trainer has been restored from it.
        self._saved: Checkpoint | None = replace(saved, blocks=[])
        self._slices = [_Slice(helper, saved.finals) for helper in helpers]
        self._queue: deque[list[_Slice]] = deque()  # joined slices; the first is in training
        self._trainer: Trainer | None = None
        brief = replace(saved, blocks=[Block(block.header, {}) for block in saved.blocks], state={})
        given = {"manifest": manifest, "device": device, "saved": brief, "store": store}
        for index, helper in enumerate(helpers):
            helper.send(given | {"share": (index, len(helpers))})

    @property
    def blocks(self) -> list[Block]:
        """The results so far."""
        return self._results.blocks()

    @property
    def draws(self) -> Draws:
        """The fingerprints of the tables, starts and files behind the results."""
        return nested(self._draws)

    @property
    def errors(self) -> dict[str, list[RunId]]:
        """The runs that failed, by their error."""
        return {line: sorted(runs) for line, runs in self._errors.items()}

    @property
    def finished(self) -> bool:
        """Whether every run has its result or its error."""
        return all(each.last.finished for each in self._slices)

    @property
    def unmeasured(self) -> int:
        """The number of runs that have neither a result nor an error."""
        return self._n_runs - self._stored - sum(map(len, self._errors.values()))

    @property
    def progress(self) -> float:
        """The number of settled runs, plus fractions for those in training."""
        training = dict.fromkeys(self._queue[0], self._trainer.progress) if self._trainer else {}
        under_way = sum(
            np.interp(training.get(each, 0) if each.batch else 1, (0, 1), each.last.progress)
            for each in self._slices
        )
        return float(min(self._n_runs - self.unmeasured + under_way, self._n_runs))

    @property
    def pace(self) -> float:
        """The seconds of measuring per run, with all helpers at work."""
        return max(each.last.pace for each in self._slices) / len(self._slices)

    def step(self) -> None:
        """Receive the helpers' updates, and train a little once all of them wait for that."""
        working = {s.helper.connection: s for s in self._slices if not (s.batch or s.last.finished)}
        if not (working or self._queue):
            self._queue = self._joinable_groups()
        for connection in wait(working, 0 if self._queue else WAIT_SECONDS):
            self._receive(working[connection])  # type: ignore[index]
        if self._queue:
            self._train(self._queue[0])

    def checkpoint(self, seconds: float) -> Checkpoint:
        """Return all that a later job needs to continue from here.

        The state holds the records of slices that are being measured, and the trainer's state. Each
        name is prefixed with a digest of the slices' runs, so only a job with as many helpers finds
        them. Any other job keeps the finished results and trains those slices again.
        """
        saved = self._saved or Checkpoint([], {}, [], {}, 0, 0)
        training, state = pairs(saved.training), dict(saved.state)
        begun: list[tuple[list[_Slice], Mapping[str, Array]]] = [
            ([each], each.record) for each in self._slices if each.record
        ]
        if self._trainer:
            begun.append((self._queue[0], self._trainer.save()))
        for slices, arrays in begun:
            prefix = _prefix(slices, trained=not slices[0].batch)
            training += [run for each in slices for run in each.runs]
            state |= {prefix + name: array for name, array in arrays.items()}
        errors = {line: group_by_point(runs) for line, runs in self.errors.items()}
        finals = {run: final for each in self._slices for run, final in each.finals.items()}
        progress = max(saved.progress, self.progress)
        runs = group_by_point(dict.fromkeys(training))
        return Checkpoint(
            self.blocks, errors, runs, state, seconds, progress, finals, (), self.draws
        )

    def _keep(self, blocks: Sequence[Block]) -> None:
        self._results.add(blocks)
        self._stored += sum(len(seeds) for block in blocks for _, seeds in block.header.runs)

    def _receive(self, part: _Slice) -> None:
        update = part.helper.receive()
        part.last = replace(update, blocks=(), batch=None)
        self._keep(update.blocks)
        self._draws |= update.draws or {}
        for line, runs in (update.errors or {}).items():
            self._errors.setdefault(line, {}).update(dict.fromkeys(runs))
        if update.finals is not None:
            part.finals = update.finals
        if update.batch or update.finished:
            part.runs, part.batch, part.record = update.runs, update.batch, {}
        if part.batch:
            record = self._restored([part], trained=True)
            if record:
                self._send_record(part, record)

    def _joinable_groups(self) -> deque[list[_Slice]]:
        """Group the waiting slices for joining. Those of a checkpoint go first, and apart."""
        begun = set(pairs(self._saved.training)) if self._saved else set()
        groups = defaultdict(list)
        for each in self._slices:
            if each.batch:
                groups[each.runs[0] in begun, _join_key(each.batch)].append(each)
        return deque(groups[key] for key in sorted(groups, key=lambda key: not key[0]))

    def _train(self, slices: Sequence[_Slice]) -> None:
        """Take one step with some joined slices: begin, advance, or hand out their records."""
        trainer = self._trainer
        if not trainer:
            batches = [each.batch for each in slices if each.batch]
            with self._isolating():
                self._trainer = trainer_for(_joined(batches), self.device)
                self._trainer.restore(self._restored(slices, trained=False))
            self._saved = None
        elif not trainer.finished:
            with self._isolating():
                trainer.advance()
            self.paths.add(trainer.path)
        else:
            record, first = trainer.record(), 0
            for each in slices:
                rows = slice(first, first + len(each.runs))
                first = rows.stop
                self._send_record(each, {name: array[rows] for name, array in record.items()})
            self._queue.popleft()
            self._trainer = None

    @contextmanager
    def _isolating(self) -> Iterator[None]:
        """If the user's code raises in training, start again with each half of the joined slices.

        A single slice goes back to its helper with the error, and the helper halves its runs.
        """
        try:
            yield
        except (Exception, SystemExit) as error:
            if not is_fault_of_runs(error):
                raise
            self._trainer, slices = None, self._queue.popleft()
            half = len(slices) // 2
            if half:
                self._queue.extendleft([slices[half:], slices[:half]])
            else:
                slices[0].batch = None
                slices[0].helper.send(RemoteError(*describe(error)))

    def _send_record(self, part: _Slice, record: Mapping[str, Array]) -> None:
        part.batch, part.record = None, record
        part.helper.send(record)

    def _restored(self, slices: Sequence[_Slice], *, trained: bool) -> dict[str, Array]:
        """Return the checkpoint's record of exactly these slices, or else their trainer's state."""
        if not (self._saved and self._saved.state):
            return {}
        prefix, state = _prefix(slices, trained=trained), self._saved.state
        return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def _prefix(slices: Sequence[_Slice], *, trained: bool) -> str:
    return f"{digest([trained, [each.runs for each in slices]])}."


def _join_key(batch: Batch) -> Hashable:
    """Return what batches must have in common to be joined."""
    arrays = {**batch.constants, **batch.controls}
    shapes = frozenset((name, array.shape[1:]) for name, array in arrays.items())
    return batch.layout, batch.watched, batch.keep_states, shapes


def _joined(batches: Sequence[Batch]) -> Batch:
    def joined(parts: Sequence[Any]) -> Any:
        first = parts[0]
        if isinstance(first, Mapping):
            return {name: joined([part[name] for part in parts]) for name in first}
        if not isinstance(first, np.ndarray):
            return first
        if all(is_shared(part) and np.array_equal(part[0], first[0]) for part in parts):
            return np.broadcast_to(first[0], (sum(map(len, parts)), *first.shape[1:]))
        return np.concatenate(parts)

    return Batch(**joined([{f.name: getattr(b, f.name) for f in fields(b)} for b in batches]))


@contextmanager
def spread(
    cores: int,
    manifest: Manifest,
    device: str,
    saved: Checkpoint | None = None,
    scratch: IO[bytes] | None = None,
    store: Store | None = None,
) -> Iterator[ShardWork | SpreadWork]:
    """Yield the work of a manifest on some cores. Cores beyond the runs become extra threads."""
    count = min(cores, max(manifest.batch_sizes), manifest.n_runs)
    with ExitStack() as stack:
        if count == 1:
            work: ShardWork | SpreadWork = ShardWork(manifest, device, saved, scratch, store)
        else:
            helpers = [stack.enter_context(closing(Helper(cores // count))) for _ in range(count)]
            work = SpreadWork(helpers, manifest, device, saved, scratch, store)
        del saved  # closes its file, whose disk space is then freed when it is replaced
        yield work
