"""The data files that own code opens while it runs, as Python's audit hook tells."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from semdyn.fingerprint import of_text
from semdyn.usercode.finding import checksum, is_installed

# So many are followed for one function.
MAX_FILES = 100
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")
_SEMDYN = Path(__file__).absolute().parents[1]
_thread = threading.local()


@dataclass
class Opened:
    """The files that some code has opened."""

    read: dict[Path, None] = field(default_factory=dict)  # those that may be data, in order
    written: set[Path] = field(default_factory=set)  # of those; they are no input

    @property
    def inputs(self) -> list[Path]:
        """The files that it has only read."""
        return [path for path in self.read if path not in self.written and path.is_file()]


@contextmanager
def noting(opened: Opened) -> Iterator[None]:
    """Note the files that this thread opens."""
    _listen()
    before, _thread.opened = getattr(_thread, "opened", None), opened
    try:
        yield
    finally:
        _thread.opened = before


@cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (opened := getattr(_thread, "opened", None)):
        return
    file, _, flags = arguments
    if isinstance(file, int) or len(opened.read) >= MAX_FILES:
        return
    _thread.opened = None  # what follows may open files too
    try:
        path = Path(os.path.abspath(os.fsdecode(file)))  # noqa: PTH100
        if path.suffix == ".pyc":  # of a module that is loaded by its path, and so is not frozen
            with suppress(ValueError):
                path = Path(source_from_cache(path))
        if _may_be_data(path):
            opened.read[path] = None
            if flags & (os.O_WRONLY | os.O_RDWR):
                opened.written.add(path)
    finally:
        _thread.opened = opened


def _may_be_data(path: Path) -> bool:
    """Whether it is no part of semdyn, the system, a package or a library's cache."""
    if path.is_relative_to(_SEMDYN):
        return False
    if str(path).startswith(_SYSTEM) or {".cache", ".config"}.intersection(path.parts):
        return False
    return not is_installed(path)


def of_file(path: Path) -> float:
    """The fingerprint of a file's bytes. It is read again only once it has changed."""
    state = path.stat()
    return _of_file(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@lru_cache(maxsize=1024)
def _of_file(path: Path, *state: int) -> float:
    return round(1e6 * of_text(checksum(path).decode()), 4)
