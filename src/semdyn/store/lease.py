"""The lease: a lock that allows one controller per sweep, also across login nodes.

File locks cannot be trusted on a shared disk, and a lock file outlives a killed process. So a lease
is a numbered file, `lease/N.json`, and only the highest number counts. It names the holder's
process, and the folder, so that a copy of a running sweep is not locked.

**Taking it.** A controller checks that the latest lease has no live holder. It writes its record to
a temporary draft, creates the file N + 1 exclusively, and renames the draft onto it. Of several
that race for a number only one can create it. Between the creation and the rename the file is
empty, so readers look for a draft before they take it for released. The winner then checks that no
higher number exists, since it may have been slow enough to create a number that others have used
and deleted. Only then does it delete the older leases.

**Holding it.** A thread touches the file twice a second. On the holder's own host, it counts as
alive if its process is. Other hosts go by the file's age. Their clocks may disagree with the
disk's, so a lease that looks stale is watched for some seconds, and is alive if its time changes.

**Losing it.** The same thread sends the holder SIGTERM when a higher number appears, as after a
suspension that looked like death, or when `semdyn cancel` creates `N.stop`.

**Releasing it.** The holder empties the file, which works on a full disk too. The file stays, so
the numbers keep rising.
"""

import os
import signal
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from semdyn.errors import InputError
from semdyn.store.files import (
    FULL_DISK,
    TEMPORARY,
    DamagedError,
    dump_record,
    files_in,
    read_record,
    temporary_for,
)
from semdyn.store.folder import Store

HEARTBEAT_SECONDS = 0.5
# A process on another host is taken for dead after this long without a heartbeat.
STALE_SECONDS = 90
# How long a lease that looks stale is watched for a beat: to report on it, and to take it over.
GLANCE_SECONDS, TAKEOVER_SECONDS = 3.0, 10.0


class BusyError(InputError):
    """The sweep has a live controller."""


@dataclass(frozen=True)
class Process:
    """Identifies a process, and tells it from a later one with the same pid."""

    host: str
    pid: int
    born: float  # seconds after the host's boot, which no change of its clock moves

    @classmethod
    def current(cls) -> Self:
        """Return the calling process."""
        return cls(socket.gethostname(), os.getpid(), _born(psutil.Process()))

    def handle(self) -> psutil.Process | None:
        """Return psutil's handle if the process is alive on this host, and else None."""
        with suppress(psutil.Error):
            if self.host == socket.gethostname():
                process = psutil.Process(self.pid)
                if abs(_born(process) - self.born) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                    return process
        return None


def _born(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _generations(store: Store) -> list[Path]:
    """Return the lease files, in the order of their numbers."""
    numbered = (path for path in files_in(store.leases, ".json") if path.stem.isdigit())
    return sorted(numbered, key=lambda path: int(path.stem))


def _modified(path: Path) -> float:
    with path.open("rb") as file:  # on opening, NFS asks its server and not its cache
        return os.fstat(file.fileno()).st_mtime


def disk_time(store: Store) -> float:
    """Return the present time by the disk's clock, which stamps the folder's files.

    This host's clock may be far from it, so the time is read off the controller's last heartbeat.
    Without a controller, this host's clock is used.
    """
    with suppress(FileNotFoundError):
        if holder(store):
            return _modified(_generations(store)[-1])
    return time.time()


def heartbeat(store: Store) -> dict[str, Any]:
    """Return the record by which this process says that it works in a folder."""
    return {"process": vars(Process.current()), "folder": store.identity()}


def living(store: Store, record: Mapping[str, Any], age: float) -> Process | None:
    """Return the process that wrote a heartbeat `age` seconds ago, if it is alive.

    A heartbeat that was copied here from another folder gives None.
    """
    process = Process(**record["process"])
    local = process.host == socket.gethostname()
    alive = process.handle() is not None if local else abs(age) < STALE_SECONDS
    return process if alive and store.has_identity(record["folder"]) else None


def _holder(store: Store, path: Path, watch_seconds: float) -> Process | None:
    """Return the live holder of a lease file, if it has one.

    An empty file has been released, unless a live process is about to rename its draft onto it. The
    drafts are read before the file, so a rename in between is seen in one of the two.
    """
    drafts = []
    with suppress(FileNotFoundError):
        if not path.read_bytes():
            drafts = list(store.leases.glob(f".{path.name}.*{TEMPORARY}"))
    writers = (_live_writer(store, file, watch_seconds) for file in (*drafts, path))
    return next(filter(None, writers), None)


def _live_writer(store: Store, path: Path, watch_seconds: float) -> Process | None:
    """Return the process that a lease file names, if it is alive.

    A file that looks stale may only be stamped by another clock, so it is watched for a beat.
    """
    with suppress(DamagedError, FileNotFoundError):
        first, record = _modified(path), read_record(path)
        process = living(store, record, age=0)
        if not process or living(store, record, time.time() - first):
            return process
        deadline = time.monotonic() + watch_seconds
        while time.monotonic() < deadline:
            time.sleep(HEARTBEAT_SECONDS / 5)
            if _modified(path) != first:
                return living(store, read_record(path), age=0)
    return None


def holder(store: Store) -> Process | None:
    """Return the sweep's live controller, if it has one."""
    generations = _generations(store)
    return _holder(store, generations[-1], GLANCE_SECONDS) if generations else None


def ask_to_stop(store: Store) -> None:
    """Ask the controller, on whatever host, to stop its jobs and end."""
    for path in _generations(store)[-1:]:
        with suppress(FileExistsError, FileNotFoundError):
            try:
                path.with_suffix(".stop").touch()
            except OSError as error:
                if error.errno not in FULL_DISK:
                    raise
                # A full quota of files still allows a second name for one.
                os.link(path, path.with_suffix(".stop"))


class Lease:
    """A controller's exclusive hold on a sweep, from its construction until `release`.

    Construction raises `BusyError` if the sweep has a live controller. The holder is sent SIGTERM
    if it is asked to stop, or finds that it has been replaced.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        store.leases.mkdir(parents=True, exist_ok=True)
        earlier = _generations(store)
        process = _holder(store, earlier[-1], TAKEOVER_SECONDS) if earlier else None
        if process:
            raise self._refusal(process)
        self.path = store.leases / f"{int(earlier[-1].stem) + 1 if earlier else 1}.json"
        draft = temporary_for(self.path)
        try:
            draft.write_text(dump_record(heartbeat(store)))
            self.path.touch(exist_ok=False)  # unlike a rename, this fails if the name is taken
            draft.replace(self.path)
        except FileExistsError:
            raise self._refusal(holder(store)) from None
        finally:
            draft.unlink(missing_ok=True)
        if self.replaced:
            raise self._refusal(holder(store))
        for path in earlier:
            path.with_suffix(".stop").unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        self._released = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    @property
    def replaced(self) -> bool:
        """Whether another controller has taken over."""
        return _generations(self.store)[-1:] != [self.path]

    @property
    def revoked(self) -> bool:
        """Whether the controller has been asked to stop, or replaced."""
        return self.replaced or self.path.with_suffix(".stop").exists()

    def release(self) -> None:
        """Give the sweep up. Emptying the file works even on a full disk."""
        if self._released.is_set():  # by now the path may be that of a new folder's lease
            return
        self._released.set()
        with suppress(FileNotFoundError):
            os.truncate(self.path, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _beat(self) -> None:
        told = False
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # a shared disk may be away for a moment
                if not told and self.revoked:
                    told = True
                    os.kill(os.getpid(), signal.SIGTERM)
                os.utime(self.path)

    def _refusal(self, process: Process | None) -> BusyError:
        who = f" (pid {process.pid} on {process.host})" if process else ""
        elsewhere = process is not None and process.host != socket.gethostname()
        wait = f" If it has died, try again in {STALE_SECONDS} s." if elsewhere else ""
        return BusyError(
            f"{self.store.root} is already running{who}. Watch it with `semdyn status`, or stop it "
            f"with `semdyn cancel`.{wait}"
        )
