"""Records the data files that a user's code reads, so that a change to one is noticed.

An audit hook (`sys.addaudithook`) sees each `open`, `listdir` and `glob`. Libraries such as pyarrow
and HDF5 open files in C, where the hook cannot see them. So `instrument` rewrites the calls to such
libraries in the user's source, to raise an audit event of our own.
"""

import ast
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
from typing import Any, NamedTuple

from semdyn.fingerprint import of_text
from semdyn.usercode.finding import checksum, is_installed

# The most files that are tracked for one function in one job.
MAX_FILES = 100

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")
_SEMDYN_FOLDER = Path(__file__).absolute().parents[1]

_NATIVE_OPEN = "semdyn.open"  # our audit event, which has the arguments of `open`
_GLOB_EVENTS = ("glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob")
_EVENTS = frozenset({"open", _NATIVE_OPEN, "os.listdir", *_GLOB_EVENTS})

_NATIVE_READERS = {
    *("read_parquet", "read_feather", "read_orc", "read_hdf", "read_table", "ParquetFile"),
    *("open_dataset", "load_dataset", "open_dataarray", "load_dataarray", "Dataset", "File"),
}
_NATIVE_WRITERS = {"to_parquet", "to_feather", "to_orc", "to_hdf", "to_netcdf", "write_table"}
_PATH_KEYWORDS = {"path", "path_or_buf", "source", "where", "filename", "filename_or_obj", "name"}
# Raises the event and returns its argument, since `sys.audit` returns None.
_AUDITING_LAMBDA = "lambda file: __import__('sys').audit({!r}, file, None, {}) or file"

# Prefixes of the names under which fingerprints are stored.
_PATTERN_PREFIX = "the list of "
_WORKING_FOLDER_PREFIX = "./"

_thread = threading.local()  # `log` is the `FileLog` that this thread writes to


class Access(NamedTuple):
    """A file's path or a glob pattern, as the code wrote it."""

    path: str
    is_pattern: bool


@dataclass
class FileLog:
    """The files and folders that some code has opened."""

    # What may be data, in order of use, each with the working folder at that moment.
    read: dict[Access, Path] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)  # these are outputs, even if they are also read
    listed: set[Path] = field(default_factory=set)

    def fingerprints(self, code_folder: Path, folders: Sequence[str]) -> dict[str, float]:
        """Return the fingerprint of each input, under names that survive moving the project.

        A file's fingerprint covers its bytes, and a pattern's the names of the files that match.

        Args:
            code_folder: The folder of the user's file.
            folders: The folders at which its relative paths may start.
        """
        found: dict[str, float] = {}
        for access, working in self.read.items():
            path = Path(os.path.normpath(working / access.path))
            if access.is_pattern:
                files = _matches(working, access.path)
            elif os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises for a name too long)
                files = [path]
            else:
                continue
            if self.written.intersection(files):
                continue
            if not Path(access.path).is_absolute() and str(working) in folders:
                names = [_WORKING_FOLDER_PREFIX + os.path.normpath(access.path)]
            else:
                names = [os.path.relpath(path, code_folder)]
                # A file outside the code's folder may move with the code, or stay where it is.
                if not path.is_relative_to(code_folder):
                    names.append(str(path))
            for name in names:
                if access.is_pattern:
                    found[_PATTERN_PREFIX + name] = _fingerprint_of_names(files)
                else:
                    found[name] = _fingerprint_of_file(path)
        return found


def current_fingerprint(name: str, code_folder: Path, folders: Sequence[str]) -> float | None:
    """Recompute an entry of `FileLog.fingerprints`. Return None if its files are gone."""
    path = name.removeprefix(_PATTERN_PREFIX)
    if path.startswith(_WORKING_FOLDER_PREFIX):
        starts = [Path(folder) for folder in folders]
    else:
        starts = [code_folder]
    for start in starts:
        if name.startswith(_PATTERN_PREFIX):
            files = _matches(start, path)
            if files:
                return _fingerprint_of_names(files)
        elif (start / path).is_file():
            return _fingerprint_of_file(start / path)
    return None


def _matches(folder: Path, pattern: str) -> list[Path]:
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return [Path(os.path.normpath(folder / name)) for name in names]


def _fingerprint_of_names(files: Iterable[Path]) -> float:
    return _exact_fingerprint(repr(sorted(file.name for file in files)))


def _fingerprint_of_file(path: Path) -> float:
    stat = path.stat()
    return _fingerprint_of_content(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=1024)
def _fingerprint_of_content(path: Path, *stat: int) -> float:
    """Hash a file. `stat` only keys the cache, so that a file is read again once it changes."""
    return _exact_fingerprint(checksum(path).decode())


def _exact_fingerprint(text: str) -> float:
    """Hash a text to a number on so large a scale that no change passes for rounding."""
    return round(1e6 * of_text(text), 4)


@contextmanager
def logging_files(log: FileLog) -> Iterator[None]:
    """Record in `log` the files that this thread opens."""
    _install_hook()
    previous = getattr(_thread, "log", None)
    _thread.log = log
    try:
        yield
    finally:
        _thread.log = previous


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit_hook)  # a hook cannot be removed, so it is added once


def _audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    log = getattr(_thread, "log", None)
    if log is None or len(log.read) >= MAX_FILES:
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):  # such as a file descriptor
        return
    _thread.log = None  # `_record` may open files itself
    try:
        _record(log, event, arguments)
    finally:
        _thread.log = log


def _record(log: FileLog, event: str, arguments: tuple[Any, ...]) -> None:
    access = Access(_path_in(event, arguments), is_pattern=event in _GLOB_EVENTS)
    path = Path(os.path.abspath(access.path))  # noqa: PTH100
    if event == "os.listdir":
        if str(path) not in sys.path:  # imports list those folders
            log.listed.add(path)
    elif _may_be_data(path):
        log.read[access] = Path.cwd()
        if not access.is_pattern and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            log.written.add(path)
        elif path.parent in log.listed and path.suffix not in ("", ".py"):
            # The code found this file by listing its folder, so a new file of its kind matters.
            pattern = Path(access.path).with_name(f"*{path.suffix}")
            log.read[Access(str(pattern), is_pattern=True)] = Path.cwd()


def _path_in(event: str, arguments: tuple[Any, ...]) -> str:
    """Return the path or the pattern in the arguments of an audit event."""
    first = os.fsdecode(arguments[0])
    if event == "glob.glob/2":
        return str(Path(os.fsdecode(arguments[2] or ""), first))
    if event == "pathlib.Path.glob":
        return str(Path(first, arguments[1]))
    if event == "pathlib.Path.rglob":
        return str(Path(first, "**", arguments[1]))
    if first.endswith(".pyc"):  # a module that is loaded by its path is not frozen, so it is data
        with suppress(ValueError):
            return source_from_cache(first)
    return first


def _may_be_data(path: Path) -> bool:
    """Return whether a path is outside semdyn, the system, packages and libraries' caches."""
    if path.is_relative_to(_SEMDYN_FOLDER):
        return False
    if str(path).startswith(_SYSTEM_FOLDERS) or {".cache", ".config"}.intersection(path.parts):
        return False
    return not is_installed(path)


def instrument(tree: ast.Module) -> ast.Module:
    """Make each path that a source passes to a native reader or writer raise an audit event."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for call in calls:
        name = getattr(call.func, "attr", getattr(call.func, "id", ""))
        if name not in _NATIVE_READERS | _NATIVE_WRITERS:
            continue
        flags = os.O_WRONLY if name in _NATIVE_WRITERS or _has_writing_mode(call) else os.O_RDONLY
        position = 1 if name == "write_table" else 0  # its first argument is the table
        if len(call.args) > position and not isinstance(call.args[position], ast.Starred):
            call.args[position] = _audited(call.args[position], flags)
        for keyword in call.keywords:
            if keyword.arg in _PATH_KEYWORDS:
                keyword.value = _audited(keyword.value, flags)
    return tree


def _has_writing_mode(call: ast.Call) -> bool:
    modes = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "mode")]
    return any(getattr(mode, "value", None) in ("w", "w-", "x", "a", "r+") for mode in modes)


def _audited(argument: ast.expr, flags: int) -> ast.expr:
    """Wrap an expression in a call that raises the audit event, at the same line and column."""
    wrapper = ast.parse(_AUDITING_LAMBDA.format(_NATIVE_OPEN, flags), mode="eval").body
    for node in ast.walk(wrapper):
        ast.copy_location(node, argument)
    return ast.copy_location(ast.Call(wrapper, [argument], []), argument)
