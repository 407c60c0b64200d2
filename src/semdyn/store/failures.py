"""Records that jobs keep beside their results: failed runs, time used, and the doctor's findings.

Failed runs are tried again whenever the sweep is started or resumed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from semdyn.store.block import Runs
from semdyn.store.files import listed, read_if_sound, write_record
from semdyn.store.folder import Store


@dataclass(frozen=True, eq=False)
class Failure:
    """Some runs of one shard that failed in the same way."""

    runs: Runs
    error: str  # the last line of the exception
    log: str  # relative to the sweep's folder
    of_job: bool  # the whole job failed, and not these runs' own table or measure
    measure: str | None = None  # set if only this measure failed, and the runs are stored


def write_failures(store: Store, name: str, failures: Sequence[Failure]) -> None:
    """Replace a shard's record of failures."""
    if failures:
        write_record(store.failure(name), [vars(failure) for failure in failures])
    else:
        store.failure(name).unlink(missing_ok=True)


def failures_of(store: Store, name: str) -> list[Failure]:
    """Return a shard's recorded failures. The runs of a damaged record count as missing."""
    return [Failure(**entry) for entry in read_if_sound(store.failure(name)) or ()]


def read_failures(store: Store) -> list[Failure]:
    """Return the recorded failures of all shards."""
    names = (path.stem for path in listed(store.failures, ".json"))
    return [failure for name in names for failure in failures_of(store, name)]
