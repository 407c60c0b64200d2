"""What each of dask's processes does. It is a module of its own so that they load no xarray."""

from collections.abc import Mapping, Sequence

from semdyn.arrays import Array
from semdyn.store.files import DamagedError
from semdyn.store.folder import Store
from semdyn.store.shards import read_values, verify

# A shard's name and checksum, and the variables to read from each of some blocks.
Request = tuple[str, str, Mapping[int, Sequence[str]]]
Answer = dict[int, dict[str, Array]] | DamagedError


def read_checked(store: Store, requests: Sequence[Request]) -> list[Answer]:
    """Check each shard's every byte, and only then read it."""
    answers: list[Answer] = []
    for name, sha256, wanted in requests:
        try:
            verify(store, name, sha256)
            answers.append(read_values(store, name, wanted))
        except DamagedError as error:
            answers.append(error)
    return answers
