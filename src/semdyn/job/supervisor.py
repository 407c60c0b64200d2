"""The parent of a job's process, which outlives a crash and records the signal that caused it."""

import faulthandler
import os
import signal
import sys
from contextlib import suppress

from semdyn.store.rounds import Round

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def supervise(round_: Round, shard: str) -> None:
    """Fork, and return only in the child.

    The parent passes stop signals on, waits for the child, and records an abrupt death. It exits
    with 0 only if the child did and has left a shard or a record of failures. Call this before any
    thread or CUDA context exists.
    """
    round_.note_death(shard)  # of an earlier attempt, if its supervisor died with it
    sys.stdout.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until they can be passed on
    child = os.fork()
    if child:
        for kind in STOP_SIGNALS:
            signal.signal(kind, lambda number, _: _pass_on(child, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if not child:
        faulthandler.enable()  # the log then shows the line that crashed
        return
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(OSError):  # the disk may be full
        round_.note_death(shard, _cause(status))
        if status < 0:
            print(f"The job died of {_cause(status)}.", flush=True)
    # A run may also have ended the process with status 0, and then the shard is not there.
    os._exit(int(status != 0 or not _settled(round_, shard)))


def _settled(round_: Round, shard: str) -> bool:
    return round_.store.sidecar(shard).exists() or round_.store.failure(shard).exists()


def _pass_on(child: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, number)


def _cause(status: int) -> str:
    if status >= 0:
        return f"an abrupt exit with status {status}"
    name = next((kind.name for kind in signal.Signals if kind == -status), "a signal")
    return f"{name} (signal {-status}, {str(signal.strsignal(-status)).lower()})"
