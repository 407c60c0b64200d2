"""A helper process, which draws and measures a slice of a GPU job's runs but trains none.

`Helper` is the job's end of the pipe, and `serve` is the helper's. `job.spread` coordinates them.
"""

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
from semdyn.job.work import RemoteError, RunId, ShardWork
from semdyn.store.block import Block
from semdyn.sweep.draws import Flat

THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Update:
    """The message that a helper sends to the job after each of its steps."""

    blocks: Sequence[Block] = ()  # results since the last update
    errors: Mapping[str, Sequence[RunId]] | None = None  # all so far
    draws: Flat | None = None  # fingerprints since the last update
    finals: Mapping[RunId, Array] | None = None  # all its final states, if they have changed
    # A batch for the job to train, and its runs. The helper waits for the record.
    batch: Batch | None = None
    runs: Sequence[RunId] = ()
    # The partial progress of its unfinished runs: before that batch is trained, and after.
    progress: tuple[float, float] = (0, 0)
    pace: float = 0
    finished: bool = False
    failure: str | None = None  # the last line of the exception that has ended the helper


class Helper:
    """Starts a helper process, whose numerical libraries get `threads`, and talks to it."""

    def __init__(self, threads: int) -> None:
        self.connection, theirs = Pipe()
        variables = dict.fromkeys(THREAD_COUNTS, str(threads))
        variables["PYTHONPATH"] = os.pathsep.join(sys.path)
        # Only the job handles stop signals. The helper inherits this mask, and ends with its pipe.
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
        """Send the arguments of the helper's `ShardWork`, then each batch's record or error."""
        try:
            self.connection.send(message)
        except ConnectionError:
            self._exit_like_helper()

    def receive(self) -> Update:
        """Wait for the helper's next update. If the helper has failed, so does the job."""
        try:
            update: Update = self.connection.recv()
        except (EOFError, OSError):
            self._exit_like_helper()
        if update.failure:
            raise RuntimeError(f"a helper of the job failed: {update.failure}")
        return update

    def _exit_like_helper(self) -> NoReturn:
        """End the job with the signal or the status that ended the helper.

        The controller then isolates a run that crashes a helper, as it does one that crashes a job.
        """
        status = self._process.wait()
        if status < 0:
            if -status != SIGKILL:
                signal(-status, SIG_DFL)
            raise_signal(-status)
        os._exit(status)

    def close(self) -> None:
        """Kill the helper. It holds nothing that a checkpoint needs."""
        self._process.kill()
        self._process.wait()
        self.connection.close()


@dataclass(eq=False)
class _RemoteTrainer:
    """A `Trainer` that waits for the job's own process to train its batch."""

    connection: Connection
    path: str = ""
    progress: float = 0
    finished: bool = False

    def advance(self) -> None:
        answer = self.connection.recv()
        if isinstance(answer, RemoteError):
            raise answer
        self._record: dict[str, Array] = answer
        self.progress, self.finished = 1, True

    def save(self) -> dict[str, Array]:
        return {}

    def restore(self, saved: Mapping[str, Array]) -> None:
        """The job's own process saves and restores the training."""

    def record(self) -> dict[str, Array]:
        return self._record


class _HelperWork(ShardWork):
    """A `ShardWork` that sends its batches and its results to the job, in `Update`s."""

    def __init__(self, connection: Connection, arguments: Mapping[str, Any]) -> None:
        self._connection, self._pending = connection, Update()
        super().__init__(**arguments)
        self._pending = Update()  # the job has the checkpoint's results already
        self._finals_sent: object = None

    def _keep(self, blocks: Iterable[Block]) -> None:
        self._pending = replace(self._pending, blocks=list(blocks))

    def _trainer(self, problems: Sequence[Problem], runs: list[RunId], states: bool) -> Trainer:
        self._pending = replace(self._pending, batch=batch_of(problems, states), runs=runs)
        return _RemoteTrainer(self._connection)

    def update(self) -> Update:
        """Return what has happened since the last update."""
        new, self._pending = self._pending, Update()
        # Final states are only added or cleared, so their count and first key show any change.
        summary = len(self._finals), next(iter(self._finals), None)
        finals = None if summary == self._finals_sent else self._finals
        self._finals_sent = summary
        seen = self._check.seen  # to which another thread may be adding
        return replace(
            new,
            draws={key: seen.pop(key) for key in list(seen)},
            errors={line: list(runs) for line, runs in list(self.errors.items())},
            finals=finals,
            progress=(self._under_way(0 if new.batch else 1), self._under_way(1)),
            pace=self.pace,
            finished=self.finished,
        )


def main(descriptor: int) -> None:
    """Run a helper process on the pipe with this file descriptor."""
    gc.set_threshold(100_000)  # a batch is many small objects, and none is garbage
    serve(Connection(descriptor))


def serve(connection: Connection) -> None:
    """Do the slice of the work that the job sends, reporting after each step."""
    try:
        work = _HelperWork(connection, connection.recv())
        while not work.finished:
            connection.send(work.update())
            work.step()
        connection.send(work.update())
    except (EOFError, ConnectionError):  # the job has ended
        return
    except Exception as error:
        traceback.print_exc()
        connection.send(Update(failure=last_line(error)))
