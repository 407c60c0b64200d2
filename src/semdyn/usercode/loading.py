"""Frozen code: a copy of a user's file and of their own modules, and how it is run."""

import ast
import dis
import json
import linecache
import os
import sys
import threading
import traceback
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractContextManager,
    chdir,
    contextmanager,
    nullcontext,
    redirect_stdout,
    suppress,
)
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np

from semdyn.arrays import Array
from semdyn.usercode.data_files import MAX_FILES, FileLog, instrument, logging_files
from semdyn.usercode.finding import RESERVED, checksum, find_spec, imported_own_modules, is_own

Result = TypeVar("Result")

# The entry of an attachment that holds `Places`. Ids leave it out, so a project can be moved.
PLACES = "own.places"
_ENTRY_PREFIX = "own."
_PACKAGE_ENTRY = "own.within"
# Tracebacks show this after the name of a frozen file.
_FROZEN_SUFFIX = " (as planned)"
# Held while a user's code runs, which changes `sys.modules`, `sys.path` and the working folder.
_LOCK = threading.RLock()


class Module(NamedTuple):
    """An imported module. `content` is its source or, if it is compiled, only its checksum."""

    kind: Literal["module", "package", "compiled"]
    name: str
    content: bytes


class Places(NamedTuple):
    """Where the code was when it was planned."""

    file: str
    folders: tuple[str, ...]  # at which relative paths may start
    modules: tuple[tuple[str, str], ...] = ()  # each module's name and file


@dataclass(frozen=True)
class FrozenCode:
    """A file's source, with all that it imports apart from installed packages."""

    source: str
    package: str = ""  # the package that the file belongs to, if it has relative imports
    modules: tuple[Module, ...] = ()
    places: Places | None = None  # None in results of formats 1 to 3

    def to_texts(self) -> dict[str, str]:
        """Return the code as strings, to be stored in JSON."""
        return {name: part.decode(errors="surrogateescape") for name, part in self._parts().items()}

    def to_arrays(self) -> dict[str, Array]:
        """Return the code as byte arrays, for the attachment of a model or a measure."""
        return {name: np.frombuffer(part, dtype=np.uint8) for name, part in self._parts().items()}

    @classmethod
    def from_texts(cls, texts: Mapping[str, str] | str) -> Self:
        """Rebuild the code from `to_texts`, or from the bare source that formats 1 to 3 store."""
        if isinstance(texts, str):
            return cls(texts)
        parts = {name: text.encode(errors="surrogateescape") for name, text in texts.items()}
        return cls._from_parts(parts)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Rebuild the code from an attachment, ignoring the attachment's other entries."""
        names = (name for name in arrays if name == "source" or name.startswith(_ENTRY_PREFIX))
        return cls._from_parts({name: arrays[name].tobytes() for name in names})

    def _parts(self) -> dict[str, bytes]:
        parts = {"source": self.source.encode()}
        parts |= {f"{_ENTRY_PREFIX}{kind}.{name}": content for kind, name, content in self.modules}
        if self.package:
            parts[_PACKAGE_ENTRY] = self.package.encode()
        if self.places:
            parts[PLACES] = json.dumps(self.places).encode()
        return parts

    @classmethod
    def _from_parts(cls, parts: dict[str, bytes]) -> Self:
        source, package = parts.pop("source"), parts.pop(_PACKAGE_ENTRY, b"")
        places = None
        if PLACES in parts:
            file, folders, files = json.loads(parts.pop(PLACES))
            places = Places(file, tuple(folders), tuple(map(tuple, files)))
        modules = (Module._make([*key.split(".", 2)[1:], part]) for key, part in parts.items())
        return cls(source.decode(), package.decode(), tuple(sorted(modules)), places)


class LoadedCode:
    """Frozen code that can be called, with a private set of the user's own modules.

    Two users' files, or a file and the notebook that runs it, may each import a different module
    called `helper`. So while this code runs, `isolated` swaps its own modules into `sys.modules`,
    and puts this object first on `sys.meta_path`, where it serves imports from the frozen sources.
    Afterwards everything is swapped back. Installed packages are shared as usual.
    """

    def __init__(self, file: str, code: FrozenCode) -> None:
        self.file, self.code = file, code
        self.module = ModuleType(f"semdyn_user_{zlib.crc32(code.source.encode()):08x}")
        self.module.__package__ = code.package
        self.frozen = {module.name: module for module in code.modules}
        self.files = dict(code.places.modules) if code.places else {}
        # The private `sys.modules`. It has the file itself, because dataclasses look it up there.
        self._modules = {self.module.__name__: self.module}
        # The top-level names that are swapped.
        self._private_names = imported_own_modules() if code.places else set()
        self._private_names.update(name.partition(".")[0] for name in self.frozen)
        self._original_path, self._path = list(sys.path), list(sys.path)
        self._folders: list[str] = []
        if code.places:
            self.module.__file__ = code.places.file
            self._path[:0] = _import_roots(Path(code.places.file))
            self._folders = [folder for folder in code.places.folders if Path(folder).is_dir()]
        self._last_call_files: dict[str, FileLog] = {}  # by function
        # Files that any function may depend on: those read on import, or into a global or a cache.
        self._shared_files = FileLog()
        self._globals: list[tuple[int, int]] = []

    def execute(self) -> None:
        """Run the file's top-level statements."""
        compiled = _compile(self.code.source, self.file)
        self.run("", lambda: exec(compiled, vars(self.module)))

    def run(self, name: str, action: Callable[[], Result]) -> Result:
        """Call `action` in isolation, and record the files that it reads for the function `name`.

        A relative path may start at any of the planned folders. So the action is tried in each in
        turn, until it raises no `FileNotFoundError`. The name "" stands for the file's top level.
        """
        log = FileLog(written=self._shared_files.written)
        self._last_call_files[name] = log
        last_folder = self._folders[-1] if self._folders else None
        try:
            with logging_files(log):
                for folder in self._folders[:-1]:
                    with suppress(FileNotFoundError), self.isolated(), _working_in(folder):
                        return action()
                with self.isolated(), _working_in(last_folder):
                    return action()
        finally:
            if log.read or not name:
                self._share_if_cached(log, top_level=not name)

    def _share_if_cached(self, log: FileLog, *, top_level: bool) -> None:
        """Count a call's files for all later calls, if it may have kept their data in a global."""
        with _LOCK:
            before = self._globals
            self._globals = _global_state(self._modules.values())
            cached = top_level or self._globals != before
            if cached and len(self._shared_files.read) < MAX_FILES:
                self._shared_files.read |= log.read

    def files_used(self, name: str) -> FileLog:
        """Return the files on which the last call of a function may depend."""
        read = self._shared_files.read | self._last_call_files.get(name, FileLog()).read
        return FileLog(read, self._shared_files.written)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Make imports in this context use the frozen modules and this code's `sys.path`."""
        with _LOCK, redirect_stdout(sys.stderr):  # what the code prints must not get into --json
            outer_modules, outer_path = self._swap(self._modules), sys.path[:]
            sys.path[:] = self._path
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._path = sys.path[:]
                sys.path[:] = outer_path
                self._modules = self._swap(outer_modules)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        """Replace the private names in `sys.modules` by `modules`, and return what was there."""
        tops = {self.module.__name__, *self._private_names}
        names = [name for name in tops if name in sys.modules]
        packages = tuple(f"{name}." for name in names if hasattr(sys.modules[name], "__path__"))
        if packages:
            names += [name for name in list(sys.modules) if name.startswith(packages)]
        removed = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return removed

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Serve an own module from its frozen source, or refuse it. Python's imports call this."""
        if name in RESERVED and name not in sys.builtin_module_names:
            return PathFinder.find_spec(name, self._original_path)
        if name in self.frozen:
            return _frozen_spec(self.frozen[name], self.files[name])
        if self.code.places:
            spec = self.own_spec(name, path)
            if spec:
                return self._import_unfrozen(spec)
        return None

    def own_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Return the spec of a module as it is on the disk now, if it is the user's own."""
        top, dot, _ = name.partition(".")
        if dot and top not in self.frozen:
            return None
        spec = find_spec(name, path, ignoring=LoadedCode)
        return spec if spec and (dot or is_own(spec)) else None

    def _import_unfrozen(self, spec: ModuleSpec) -> ModuleSpec:
        """Refuse an own module that was not frozen, since no id covers it."""
        raise ModuleNotFoundError(
            f"{spec.name} was not found when {self.file} was planned, so jobs have no copy of it. "
            "Import it at the top of the file",
            name=spec.name,
        )


def _working_in(folder: str | None) -> AbstractContextManager[None]:
    if folder is None or folder == os.getcwd():  # noqa: PTH109
        return nullcontext()
    return chdir(folder)


def _import_roots(file: Path) -> list[str]:
    """Return a file's folder and, if the file is in a package, the folder above the package."""
    root = next((f for f in file.parents if not (f / "__init__.py").is_file()), file.parent)
    return list(dict.fromkeys([str(file.parent), str(root)]))


def _global_state(modules: Iterable[ModuleType]) -> list[tuple[int, int]]:
    """Return the identity and size of each global variable. Filling a cache changes one of them."""

    def size(value: Any) -> int:
        if hasattr(type(value), "cache_info"):
            return int(value.cache_info().currsize)
        return len(value) if isinstance(value, dict | list) else 0

    variables = (pair for module in modules for pair in vars(module).items())
    return [(id(value), size(value)) for name, value in variables if not name.startswith("__")]


class _FrozenLoader(SourceFileLoader):
    """Loads a module's frozen source. A package's data files are still read from its folder."""

    def __init__(self, module: Module, file: str) -> None:
        super().__init__(module.name, file)
        self._module = module

    def get_code(self, fullname: str) -> CodeType:
        ending = "/__init__.py" if self._module.kind == "package" else ".py"
        return _compile(decode_source(self._module.content), fullname.replace(".", "/") + ending)


def _frozen_spec(module: Module, file: str) -> ModuleSpec | None:
    if module.kind == "compiled":
        if checksum(file) != module.content:
            raise ImportError(f"{file} has changed. Run or submit the sweep file again")
        return spec_from_file_location(module.name, file)
    spec = ModuleSpec(module.name, _FrozenLoader(module, file), origin=file)
    spec.has_location = True
    if module.kind == "package":
        spec.submodule_search_locations = [str(Path(file).parent)]
    return spec


def _compile(source: str, file: str) -> CodeType:
    # This makes tracebacks show the frozen lines, whatever the file says by now.
    label = file + _FROZEN_SUFFIX
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    return compile(instrument(ast.parse(source, label)), label, "exec")


def last_place(error: BaseException) -> tuple[str, int | None] | None:
    """Return the innermost file and line of a user's code in an exception's traceback."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for file, line in reversed(places):
        if file.endswith(_FROZEN_SUFFIX):
            return file.removesuffix(_FROZEN_SUFFIX), line
    return None


def place_of(error: BaseException) -> str:
    """Return " (mine.py, line 3)" for an exception from a user's code, and otherwise ""."""
    place = last_place(error)
    return f" ({place[0]}, line {place[1]})" if place else ""


def quote_of(error: BaseException) -> str:
    """Return `place_of` with the text of that line: " (mine.py, line 3: y = x @ w)"."""
    place = last_place(error)
    return _quote(place[0], place[1] or 1) if place else ""


def quote_of_return(code: CodeType) -> str:
    """Return the same for a user's function: its `return`, or its first line if it has several."""
    if not code.co_filename.endswith(_FROZEN_SUFFIX):
        return ""
    returns = [each for each in dis.get_instructions(code) if each.opname.startswith("RETURN_")]
    lines = {each.positions.lineno for each in returns if each.positions}
    line = lines.pop() if len(lines) == 1 else None
    return _quote(code.co_filename.removesuffix(_FROZEN_SUFFIX), line or code.co_firstlineno)


def _quote(file: str, line: int) -> str:
    return f" ({file}, line {line}: {linecache.getline(file + _FROZEN_SUFFIX, line).strip()[:100]})"


# The code that this process has run, by its file's name and its content.
LOADED: dict[tuple[str, FrozenCode], LoadedCode] = {}


def load(file: str, code: FrozenCode) -> LoadedCode:
    """Return the code ready to be called. Its top level runs only the first time."""
    with _LOCK:
        if (file, code) not in LOADED:
            loaded = LoadedCode(file, code)
            loaded.execute()
            LOADED[file, code] = loaded
        return LOADED[file, code]


def forget_code() -> None:
    """Clear the cache of loaded code, since its modules or its data may have changed."""
    LOADED.clear()
