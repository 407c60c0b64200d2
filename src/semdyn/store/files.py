"""Atomic writes and checksummed files: a file is whole or absent, and damage is detected.

A *record* is a JSON file with the format version and a CRC-32 of its content. Named arrays go into
a zip archive without pickle, whose members have their own checksums and are read one at a time.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import uuid
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError, SetbackError

# The version of everything in a sweep's folder. docs/reference/datasets.md describes it.
FORMAT = 4
TEMPORARY = ".tmp"
_TEMPORARY_NAME = re.compile(r"\.(.+\.[0-9a-f]{12}|[0-9a-f]{32})\.tmp")
_RECORD_START = re.compile(rb'\{"format":\s*\d+,\s*"crc32":')
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DamagedError(Exception):
    """A stored file is not what was written."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


def temporary_for(path: Path) -> Path:
    """Return a hidden name beside a file, which no other process will choose."""
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:12]}{TEMPORARY}")


def is_temporary(path: Path) -> bool:
    """Whether a file has one of semdyn's temporary names."""
    return bool(_TEMPORARY_NAME.fullmatch(path.name))


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, then rename it to `path` in one atomic step.

    If `durable`, the file is synced before the rename and its folder after it, so that even a power
    cut leaves either the old file or the whole new one. A reader that has the old file open keeps
    reading the old file. If the body raises, `path` is left as it was.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_for(path)
    try:
        yield temporary
        if durable:
            _sync(temporary)
        temporary.replace(path)
        if durable:
            _sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def netcdf_errors(path: Path) -> Iterator[None]:
    """Blame a failed netCDF write on a full disk, which HDF5 calls "HDF error" or "denied"."""
    path.touch()  # if it is really denied, this says so
    try:
        yield
    except (RuntimeError, PermissionError) as error:
        about = Path(getattr(error, "filename", None) or "")
        if not (str(error).startswith("NetCDF") or about.name == path.name):
            raise
        raise SetbackError(
            f"A file in {path.absolute().parent} could not be written, most likely because the "
            f"disk ({shutil.disk_usage(path.parent).free / 1e6:,.0f} MB free) or your quota is "
            "full. Free some space."
        ) from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def files_in(folder: Path, suffix: str) -> list[Path]:
    """Return a folder's files with a suffix, sorted. A folder that does not exist yet has none.

    Unlike `glob`, this raises `OSError` if the folder is unreadable, or links to a lost disk.
    """
    try:
        return [path for path in sorted(folder.iterdir()) if path.suffix == suffix]
    except FileNotFoundError:
        if folder.is_symlink():
            raise
        return []


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def dump_record(content: Any) -> str:
    """Return the text of a record: JSON with the format version and a checksum of `content`."""
    body = json.dumps(content, separators=(",", ":"))
    return f'{{"format":{FORMAT},"crc32":{zlib.crc32(body.encode())},"content":{body}}}\n'


def is_record(path: Path) -> bool:
    """Whether a file begins as a record does, of whatever format version."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_RECORD_START.match(file.read(40)))


def write_record(path: Path, content: Any, *, durable: bool = True) -> None:
    """Store JSON data as a record, atomically."""
    with replacing(path, durable=durable) as temporary:
        temporary.write_text(dump_record(content))


def check_format(path: Path, version: object) -> None:
    """Refuse a file of a later format. It is not damaged, and must not be set aside."""
    if version not in range(1, FORMAT + 1):  # each format only adds to the one before
        raise InputError(
            f"{path} has format version {version}, and this semdyn reads up to {FORMAT}. "
            "Use the release that wrote it, or a later one, on every node."
        )


def read_record(path: Path) -> Any:
    """Return a record's data. Raises `DamagedError` or `FileNotFoundError`."""
    text = path.read_bytes()
    try:
        record = json.loads(text)
        version, crc, content = record["format"], record["crc32"], record["content"]
    except (ValueError, KeyError, TypeError):
        raise DamagedError(path, "is cut short or is not a semdyn record") from None
    check_format(path, version)
    if zlib.crc32(text.partition(b'"content":')[2].rstrip()[:-1]) != crc:
        raise DamagedError(path, "does not match its checksum")
    return content


def read_if_sound(path: Path) -> Any:
    """Return a record's data, or None if it is absent or damaged."""
    with suppress(DamagedError, FileNotFoundError):
        return read_record(path)


@dataclass(frozen=True, eq=False)
class Deferred(Mapping[str, Array]):
    """A mapping of arrays that are read on each access, and not kept in memory."""

    readers: Mapping[str, Callable[[], Array]]

    def __getitem__(self, name: str) -> Array:
        return self.readers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


def write_arrays(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    """Store named arrays atomically, in an archive that `numpy.load` opens."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(path: Path) -> Deferred:
    """Open the arrays that `write_arrays` stored, after checking each against its checksum.

    The file stays open for as long as any of its arrays can be read.
    """

    def read(name: str) -> Array:
        with _as_damage(path), archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    file = path.open("rb")
    weakref.finalize(read, file.close)
    with _as_damage(path):
        archive = zipfile.ZipFile(file)
        if archive.testzip() is not None:
            raise zipfile.BadZipFile
    return Deferred({name.removesuffix(".npy"): partial(read, name) for name in archive.namelist()})


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception:  # zipfile has a different error for each field that can be garbled
        raise DamagedError(path, "is cut short or does not match its checksum") from None
