"""A helper: a process that draws and measures a share of a GPU job's runs, and trains none."""

import gc
import os
import subprocess
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from signal import SIG_BLOCK, SIG_DFL, SIG_SETMASK, SIGKILL, pthread_sigmask, raise_signal, signal
from typing import Any, NoReturn

from semdyn.arrays import Array
from semdyn.engine.batch import Batch, Trainer
from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.problem import Problem
from semdyn.errors import last_line
from semdyn.job.supervisor import STOP_SIGNALS
from semdyn.job.work import RunId, Work
from semdyn.store.block import Block
from semdyn.sweep.draws import Flat

THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Update:
    """What a helper says after each of its steps."""

    blocks: Sequence[Block] = ()  # the new ones
    errors: Mapping[str, Sequence[RunId]] | None = None  # all so far
    draws: Flat | None = None  # the new ones
    finals: Mapping[RunId, Array] | None = None  # all that it holds, if they have changed
    # A batch that it now waits to have trained, and its runs.
    batch: Batch | None = None
    runs: Sequence[RunId] = ()
    # Its progress beyond the settled runs: before that batch is trained, and after.
    progress: tuple[float, float] = (0, 0)
    pace: float = 0
    finished: bool = False
    failure: str | None = None  # the last line of what has ended it


class Helper:
    """The job's end of a helper. Its libraries get some `threads`."""

    def __init__(self, threads: int) -> None:
        self.connection, theirs = Pipe()
        variables = dict.fromkeys(THREAD_COUNTS, str(threads))
        variables["PYTHONPATH"] = os.pathsep.join(sys.path)
        # A stop is the job's to handle. The helper inherits the mask, and ends with its pipe.
        mask = pthread_sigmask(SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as h; h.main({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                env=os.environ | variables,
            )
        finally:
            pthread_sigmask(SIG_SETMASK, mask)
            theirs.close()

    def send(self, message: Any) -> None:
        """Give it the arguments of its `Work`, and later the record of each batch."""
        try:
            self.connection.send(message)
        except ConnectionError:
            self._follow()

    def receive(self) -> Update:
        """Its next update. If it has failed, so does the job."""
        try:
            update: Update = self.connection.recv()
        except (EOFError, OSError):
            self._follow()
        if update.failure:
            raise RuntimeError(f"a helper of the job failed: {update.failure}")
        return update

    def _follow(self) -> NoReturn:
        """End as the helper has, so that a run that kills it is found as on a CPU."""
        if (status := self._process.wait()) < 0:
            if -status != SIGKILL:
                signal(-status, SIG_DFL)
            raise_signal(-status)
        os._exit(status)

    def close(self) -> None:
        """End it. It holds nothing that a checkpoint needs."""
        self._process.kill()
        self._process.wait()
        self.connection.close()


@dataclass(eq=False)
class _Elsewhere:
    """A `Trainer` that waits for the job's own process to train its batch."""

    connection: Connection
    path: str = ""
    progress: float = 0
    finished: bool = False

    def advance(self) -> None:
        self._record: dict[str, Array] = self.connection.recv()
        self.progress, self.finished = 1, True

    def save(self) -> dict[str, Array]:
        return {}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """The job's own process saves and restores the training."""

    def record(self) -> dict[str, Array]:
        return self._record


class _Share(Work):
    """A helper's work. It hands on its batches and its results."""

    def __init__(self, connection: Connection, arguments: Mapping[str, Any]) -> None:
        self._connection, self._new = connection, Update()
        super().__init__(**arguments)
        self._new = Update()  # the job has the checkpoint's results already
        self._told: object = None

    def _keep(self, blocks: Iterable[Block]) -> None:
        self._new = replace(self._new, blocks=list(blocks))

    def _trainer(self, problems: Sequence[Problem], runs: list[RunId], states: bool) -> Trainer:
        self._new = replace(self._new, batch=batch_of(problems, states), runs=runs)
        return _Elsewhere(self._connection)

    def update(self) -> Update:
        """What is new since the last one."""
        new, self._new = self._new, Update()
        told, self._told = self._told, (len(self._finals), next(iter(self._finals), None))
        seen = self._check.seen  # to which another thread may be adding
        return replace(
            new,
            draws={key: seen.pop(key) for key in list(seen)},
            errors={line: list(runs) for line, runs in list(self.errors.items())},
            finals=None if told == self._told else self._finals,
            progress=(self._under_way(0 if new.batch else 1), self._under_way(1)),
            pace=self.pace,
            finished=self.finished,
        )


def main(descriptor: int) -> None:
    """A helper's process."""
    gc.set_threshold(100_000)  # a batch is many small objects, and none is garbage
    serve(Connection(descriptor))


def serve(connection: Connection) -> None:
    """Do the share of the work that the job sends."""
    try:
        work = _Share(connection, connection.recv())
        while not work.finished:
            connection.send(work.update())
            work.step()
        connection.send(work.update())
    except (EOFError, ConnectionError):  # the job has ended
        return
    except Exception as error:
        traceback.print_exc()
        connection.send(Update(failure=last_line(error)))
