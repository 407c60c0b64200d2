"""Takes over a sweep's folder, whatever was left in it: live jobs, late or damaged files."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psutil

from semdyn.cluster.queue import GRACE_SECONDS, Say, cancel_jobs, forget_jobs
from semdyn.errors import SetbackError
from semdyn.planning.options import JobOptions
from semdyn.planning.plan import with_frozen_autos
from semdyn.store.checkpoint import Checkpoint
from semdyn.store.files import DamagedError, files_in, replacing
from semdyn.store.folder import Store
from semdyn.store.lease import Lease
from semdyn.store.ledger import Ledger
from semdyn.store.outputs import check_folder
from semdyn.store.rounds import Round
from semdyn.store.shards import discard, read_sidecar, scan, verify
from semdyn.sweep.sweep import Sweep
from semdyn.wording import counted


@contextmanager
def take_control(store: Store, say: Say) -> Iterator[Lease]:
    """Take the sweep's lease, and stop any job that an earlier controller left running."""
    check_folder(store)
    with Lease(store) as lease:
        stop_jobs(store, say)
        forget_jobs(store)
        # `pull` over ssh uses this Python to summarise an unfinished sweep.
        with replacing(store.interpreter, durable=False) as temporary:
            temporary.write_text(sys.executable)
        yield lease


def freeze(store: Store, sweep: Sweep, options: JobOptions) -> None:
    """Store the sweep and its options in the folder. Jobs and `resume` read only this copy."""
    ledger = Ledger.read(store, sweep)  # this also refuses a folder of another format version
    options.write(store)
    store.freeze(with_frozen_autos(sweep, ledger.trainings))


def await_shards(store: Store, seconds: float, say: Say, claimed: Iterable[str] = ()) -> None:
    """Wait up to `seconds` for a shared disk to show the shards that other nodes have written.

    A shard is awaited if it looks damaged, as when only its sidecar is visible, or if it is among
    those that jobs have `claimed` to be done.
    """
    if not seconds:
        return
    whole, damage = scan(store)
    late = {*claimed, *(error.path.stem for error in damage)} - {shard.name for shard in whole}
    deadline = time.monotonic() + seconds
    late = {name for name in late if not _is_visible(store, name)}
    if late:
        say(f"Waiting up to {seconds:g} s for the disk to show {counted(len(late), 'shard')}.")
    while late and time.monotonic() < deadline:
        time.sleep(0.5)
        late = {name for name in late if not _is_visible(store, name)}


def _is_visible(store: Store, shard: str) -> bool:
    try:
        read_sidecar(store, shard)
    except FileNotFoundError:
        return store.failure(shard).exists()  # if all its runs failed, it has no sidecar
    except DamagedError:
        return False
    return True


def audit(store: Store, sweep: Sweep, say: Say, *, every_byte: bool = False) -> Ledger:
    """Report damaged shards and checkpoints, set them aside, and return the ledger.

    With `every_byte`, each shard in use is checked against its checksum, and each checkpoint is
    read. The checkpoints of shards that are stored by now are deleted.
    """
    ledger = Ledger.read(store, sweep)
    damage = []
    if every_byte:
        for shard in ledger.used:
            try:
                verify(store, shard.name, shard.sha256)
            except DamagedError as error:
                damage.append(error)
    ledger = ledger.without(damage)
    for found in ledger.damage:
        say(f"{found}. It is set aside, and its runs are trained again.")
        discard(store, found)
    stored = {shard.name for shard in ledger.shards}
    for path in files_in(store.checkpoints, ".npz"):
        try:
            if path.stem in stored:
                path.unlink(missing_ok=True)
            elif every_byte:
                Checkpoint.read(store, path.stem)
        except DamagedError as error:
            say(f"{error}. It is set aside, and its shard starts over.")
            store.set_aside(path)
    return ledger


def stop_jobs(store: Store, say: Say, patience: float = 10) -> None:
    """Stop the sweep's jobs, here and on SLURM, which has `patience` seconds to answer."""
    cancel_jobs(store, say, patience)
    jobs = (job for round_ in Round.all(store) for job in round_.progress().values())
    handles = (job.process.handle() for job in jobs)
    processes = [process for process in handles if process]
    if processes:
        say(f"Stopping {counted(len(processes), 'job')}; their work is kept.")
        stop_processes(processes)


def stop_processes(processes: Iterable[psutil.Process]) -> None:
    """Send SIGTERM, leave time for checkpoints, and then kill whatever is left."""
    left = [process for process in processes if process.pid != os.getpid()]
    for stop, patience in ((psutil.Process.terminate, GRACE_SECONDS), (psutil.Process.kill, 5)):
        for process in left:
            try:
                stop(process)
            except psutil.AccessDenied:
                raise SetbackError(
                    f"The job with pid {process.pid} belongs to {process.username()}, and goes on. "
                    "Ask its owner to run `semdyn cancel`."
                ) from None
            except psutil.Error:  # it has ended
                continue
        deadline = time.monotonic() + patience
        while any(map(_is_running, left)) and time.monotonic() < deadline:
            time.sleep(0.05)
        left = [process for process in left if _is_running(process)]


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
