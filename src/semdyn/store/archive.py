"""Named arrays on disk, without pickle. They are written and read one at a time."""

import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.store.files import DamagedError, replacing


@dataclass(frozen=True, eq=False)
class Deferred(Mapping[str, Array]):
    """Arrays that are read whenever they are asked for, and are not kept."""

    readers: Mapping[str, Callable[[], Array]]

    def __getitem__(self, name: str) -> Array:
        return self.readers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


def write_arrays(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Store an archive that `numpy.load` opens."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(path: Path) -> Deferred:
    """The arrays that `write_arrays` stored, once each has matched its checksum.

    The file stays open for as long as any of its arrays can be asked for.
    """

    def read(name: str) -> Array:
        with _blaming(path), archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    file = path.open("rb")
    weakref.finalize(read, file.close)
    with _blaming(path):
        archive = zipfile.ZipFile(file)
        if archive.testzip() is not None:
            raise zipfile.BadZipFile
    return Deferred({name.removesuffix(".npy"): partial(read, name) for name in archive.namelist()})


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception:  # zipfile has a different error for each field that can be garbled
        raise DamagedError(path, "is cut short or does not match its checksum") from None
