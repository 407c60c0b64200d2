"""Why runs have no result. They are tried again whenever the sweep is started or resumed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from semdyn.store.block import Runs
from semdyn.store.files import DamagedError, read_record, write_record
from semdyn.store.folder import Store


@dataclass(frozen=True, eq=False)
class Failure:
    """Some runs of one shard that failed in the same way."""

    runs: Runs
    error: str  # its last line
    log: str  # relative to the sweep's folder
    of_job: bool  # the whole job failed, and not these runs' own table or measure


def write_failures(store: Store, name: str, failures: Sequence[Failure]) -> None:
    """Replace what is noted for a shard."""
    if failures:
        write_record(store.failure(name), [vars(failure) for failure in failures])
    else:
        store.failure(name).unlink(missing_ok=True)


def read_failures(store: Store) -> list[Failure]:
    """All that are noted."""
    failures = []
    for path in sorted(store.failures.glob("*.json")):
        with suppress(DamagedError, FileNotFoundError):  # their runs then count as missing
            failures += [Failure(**entry) for entry in read_record(path)]
    return failures
