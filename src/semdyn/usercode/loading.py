"""Runs frozen code, with modules of its own that no other code in the process sees."""

import ast
import linecache
import os
import sys
import threading
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    chdir,
    contextmanager,
    nullcontext,
    redirect_stdout,
    suppress,
)
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import TypeVar

from semdyn.usercode.code import FrozenCode, Module
from semdyn.usercode.data_files import MAX_FILES, Opened, held_by, noting
from semdyn.usercode.finding import RESERVED, checksum, find_spec, imported_own, is_own
from semdyn.usercode.native_readers import announcing

Result = TypeVar("Result")
_FROZEN = " (as planned)"
# While own code runs it has the process's modules, path and folder to itself.
_RUNNING = threading.RLock()


class Loaded:
    """A user's file as a module, and the finder of its frozen imports."""

    def __init__(self, file: str, code: FrozenCode) -> None:
        self.file, self.code = file, code
        self.module = ModuleType(f"semdyn_user_{zlib.crc32(code.source.encode()):08x}")
        self.module.__package__ = code.package
        self.frozen = {module.name: module for module in code.modules}
        self.files = dict(code.places.modules) if code.places else {}
        self._modules = {self.module.__name__: self.module}  # dataclasses look themselves up
        self._hidden = imported_own() if code.places else set()
        self._hidden.update(name.partition(".")[0] for name in self.frozen)
        self._plain_path, self._path = list(sys.path), list(sys.path)
        self._folders: list[str] = []
        # What any function may use: it was read as the file ran, or into a global or a cache.
        self._shared = Opened()
        self._held: list[tuple[int, int]] = []
        self._latest: dict[str, Opened] = {}  # of each function's last call
        if code.places:
            self.module.__file__ = code.places.file
            self._path[:0] = _beside(Path(code.places.file))
            self._folders = [folder for folder in code.places.folders if Path(folder).is_dir()]

    def execute(self) -> None:
        """Run the file's statements."""
        compiled = _compiled(self.code.source, self.file)
        self.run("", lambda: exec(compiled, vars(self.module)))

    def run(self, name: str, action: Callable[[], Result]) -> Result:
        """Call into the code. A relative path starts at the first folder that has the file."""
        self._latest[name] = opened = Opened(written=self._shared.written)
        try:
            with noting(opened):
                for folder in self._folders[:-1]:
                    with suppress(FileNotFoundError), self.running(), _inside(folder):
                        return action()
                with self.running(), _inside(self._folders[-1] if self._folders else None):
                    return action()
        finally:
            if opened.read or not name:
                with _RUNNING:
                    before, self._held = self._held, held_by(self._modules.values())
                    if (not name or self._held != before) and len(self._shared.read) < MAX_FILES:
                        self._shared.read |= opened.read

    def opened(self, name: str) -> Opened:
        """The files that the last call of a function may have used."""
        return Opened(self._shared.read | self._latest[name].read, self._shared.written)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Have the process import from the frozen modules."""
        with _RUNNING, redirect_stdout(sys.stderr):  # what it prints must not get into --json
            theirs, path = self._swap(self._modules), sys.path[:]
            sys.path[:] = self._path
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._path, sys.path[:] = sys.path[:], path
                self._modules = self._swap(theirs)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        """Put some own modules into `sys.modules`, and return those that were there."""
        tops = {self.module.__name__, *self._hidden}
        names = [name for name in tops if name in sys.modules]
        if packages := tuple(
            f"{name}." for name in names if hasattr(sys.modules[name], "__path__")
        ):
            names += [name for name in list(sys.modules) if name.startswith(packages)]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return taken

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """The import system's hook. An own module is the frozen one, or is refused."""
        if name in RESERVED and name not in sys.builtin_module_names:
            return PathFinder.find_spec(name, self._plain_path)
        if name in self.frozen:
            return _frozen_spec(self.frozen[name], self.files[name])
        if self.code.places and (spec := self.own_spec(name, path)):
            return self._unplanned(spec)
        return None

    def own_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """The spec of a module as it is on the disk now, if it is the user's own."""
        top, dot, _ = name.partition(".")
        if dot and top not in self.frozen:
            return None
        spec = find_spec(name, path, besides=Loaded)
        return spec if spec and (dot or is_own(spec)) else None

    def _unplanned(self, spec: ModuleSpec) -> ModuleSpec:
        raise ModuleNotFoundError(
            f"{spec.name} was not found when {self.file} was planned, so jobs have no copy of it. "
            "Import it at the top of the file",
            name=spec.name,
        )


def _inside(folder: str | None) -> AbstractContextManager[None]:
    return nullcontext() if folder is None or folder == os.getcwd() else chdir(folder)  # noqa: PTH109


def _beside(file: Path) -> list[str]:
    """A file's folder, and the one above its package if it lies in one."""
    root = next((f for f in file.parents if not (f / "__init__.py").is_file()), file.parent)
    return list(dict.fromkeys([str(file.parent), str(root)]))


class _FrozenLoader(SourceFileLoader):
    """Loads the frozen source. A package's data files are read from where it lay."""

    def __init__(self, module: Module, file: str) -> None:
        super().__init__(module.name, file)
        self._module = module

    def get_code(self, fullname: str) -> CodeType:
        ending = "/__init__.py" if self._module.kind == "package" else ".py"
        return _compiled(decode_source(self._module.content), fullname.replace(".", "/") + ending)


def _frozen_spec(module: Module, file: str) -> ModuleSpec | None:
    if module.kind != "compiled":
        folders = [str(Path(file).parent)] if module.kind == "package" else None
        spec = ModuleSpec(module.name, _FrozenLoader(module, file), origin=file)
        spec.submodule_search_locations, spec.has_location = folders, True
        return spec
    if checksum(file) != module.content:
        raise ImportError(f"{file} has changed. Run or submit the sweep file again")
    return spec_from_file_location(module.name, file)


def _compiled(source: str, file: str) -> CodeType:
    # Tracebacks show the frozen lines, whatever the file says by now.
    label = file + _FROZEN
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    return compile(announcing(ast.parse(source, label)), label, "exec")


def last_place(error: BaseException) -> tuple[str, int | None] | None:
    """The file and line of a user's code at which an exception last was."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [(file.removesuffix(_FROZEN), line) for file, line in places if file.endswith(_FROZEN)]
    return own[-1] if own else None


def place_of(error: BaseException) -> str:
    """Where in a user's code an exception last was, in brackets; no text if it never was there."""
    place = last_place(error)
    return f" ({place[0]}, line {place[1]})" if place else ""


# What has been run, by the file's name and its code.
LOADED: dict[tuple[str, FrozenCode], Loaded] = {}


def loaded(file: str, code: FrozenCode) -> Loaded:
    """The code, run once."""
    with _RUNNING:
        if (file, code) not in LOADED:
            fresh = Loaded(file, code)
            fresh.execute()
            LOADED[file, code] = fresh
        return LOADED[file, code]


def forget_code() -> None:
    """Have all own code read and run anew, since its modules and data may have changed."""
    LOADED.clear()
