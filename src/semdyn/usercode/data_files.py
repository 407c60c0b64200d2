"""The data files that own code opens while it runs, as Python's audit hook tells."""

import glob
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from semdyn.fingerprint import of_text
from semdyn.usercode.finding import checksum, is_installed
from semdyn.usercode.native_readers import EVENT

# So many are followed for one function in one job.
MAX_FILES = 100
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")
_SEMDYN = Path(__file__).absolute().parents[1]
_PATTERNS = ("glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob")
_EVENTS = frozenset({"open", EVENT, "os.listdir", *_PATTERNS})
# The beginnings of the names of a pattern, and of a path that starts at the working folder.
_LIST, _HERE = "the list of ", "./"
_thread = threading.local()


class Source(NamedTuple):
    """A file, or a pattern of files, as some code has spelled it."""

    path: str
    is_pattern: bool


@dataclass
class Opened:
    """The files that some code has opened."""

    # Those that may be data, in order, each with the working folder of that moment.
    read: dict[Source, Path] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)  # they are no input
    listed: set[Path] = field(default_factory=set)  # folders

    def fingerprints(self, beside: Path, folders: Sequence[str]) -> dict[str, float]:
        """Those of its inputs, by names that hold when a project moves. `of_name` takes them.

        Args:
            beside: The folder of the code.
            folders: Where its relative paths may start.
        """
        found: dict[str, float] = {}
        for (spelled, is_pattern), working in self.read.items():
            path = Path(os.path.normpath(working / spelled))
            files = _matches(working, spelled) if is_pattern else [path] * os.path.isfile(path)  # noqa: PTH113
            if not (files or is_pattern) or self.written.intersection(files):
                continue
            if not Path(spelled).is_absolute() and str(working) in folders:
                names = [_HERE + os.path.normpath(spelled)]
            else:  # one that lies elsewhere may move with the code, or stay
                names = [os.path.relpath(path, beside)]
                names += [] if path.is_relative_to(beside) else [str(path)]
            value = _of_list(files) if is_pattern else of_file(path)
            found |= {_LIST * is_pattern + name: value for name in names}
        return found


def of_name(name: str, beside: Path, folders: Sequence[str]) -> float | None:
    """The fingerprint of what has a name of `Opened.fingerprints` now, if anything has."""
    spelled = name.removeprefix(_LIST)
    for start in map(Path, folders) if spelled.startswith(_HERE) else [beside]:
        if spelled == name and (start / name).is_file():
            return of_file(start / name)
        if spelled != name and (files := _matches(start, spelled)):
            return _of_list(files)
    return None


def _matches(folder: Path, pattern: str) -> list[Path]:
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return [Path(os.path.normpath(folder / name)) for name in names]


def _of_list(files: Iterable[Path]) -> float:
    return round(1e6 * of_text(repr(sorted(file.name for file in files))), 4)


def held_by(modules: Iterable[ModuleType]) -> list[tuple[int, int]]:
    """The identity and size of each global variable, which change when a cache is filled."""

    def size(value: Any) -> int:
        if hasattr(type(value), "cache_info"):
            return int(value.cache_info().currsize)
        return len(value) if isinstance(value, dict | list) else 0

    variables = (pair for module in modules for pair in vars(module).items())
    return [(id(value), size(value)) for name, value in variables if not name.startswith("__")]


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
    if event not in _EVENTS or not (opened := getattr(_thread, "opened", None)):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike) or len(opened.read) >= MAX_FILES:
        return
    _thread.opened = None  # what follows may open files too
    try:
        source = Source(_spelled(event, arguments), event in _PATTERNS)
        path = Path(os.path.abspath(source.path))  # noqa: PTH100
        if event == "os.listdir":
            if str(path) not in sys.path:  # which imports list
                opened.listed.add(path)
        elif _may_be_data(path):
            opened.read[source] = Path.cwd()
            if not source.is_pattern and arguments[2] & (os.O_WRONLY | os.O_RDWR):
                opened.written.add(path)
            elif path.parent in opened.listed and path.suffix not in ("", ".py"):
                alike = Path(source.path).with_name(f"*{path.suffix}")
                opened.read[Source(str(alike), is_pattern=True)] = Path.cwd()
    finally:
        _thread.opened = opened


def _spelled(event: str, arguments: tuple[Any, ...]) -> str:
    """The path or the pattern that one of the `_EVENTS` names."""
    first = os.fsdecode(arguments[0])
    if event == "glob.glob/2":
        return str(Path(os.fsdecode(arguments[2] or ""), first))
    if event in _PATTERNS:
        return str(Path(first, "**" if event.endswith("rglob") else "", arguments[1]))
    if first.endswith(".pyc"):  # of a module that is loaded by its path, and so is not frozen
        with suppress(ValueError):
            return source_from_cache(first)
    return first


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
