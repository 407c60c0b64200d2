"""Reads a user's file, and finds every module of their own that it imports."""

import ast
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from semdyn.errors import InputError
from semdyn.usercode.code import FrozenCode, Module, Places
from semdyn.usercode.finding import checksum, imports, relative_reach, search_path
from semdyn.usercode.loading import LOADED, Loaded

# The name of a folder without an `__init__.py` that a relative import treats as a package.
_UNNAMED = "semdyn_folder"


def freeze(path: Path, source: str, folder: Path) -> FrozenCode:
    """The frozen code of a file, which is run once. `folder` is that of the sweep file."""
    folders = tuple(dict.fromkeys([str(Path.cwd()), str(folder.resolve())]))
    file = path.parent.resolve() / path.name
    for _, known in LOADED:
        if known.source == source and known.places and known.places[:2] == (str(file), folders):
            return known
    importlib.invalidate_caches()
    recorder = _Recorder(path.name, FrozenCode(source, places=Places(str(file), folders)))
    code = recorder.record(file)
    LOADED[path.name, code] = recorder
    return code


def refuse_copies(code: FrozenCode) -> None:
    """Refuse a copy of another file, if it may read other data: both would have one id."""
    texts = [code.source.encode(), *(module.content for module in code.modules)]
    for _, other in LOADED if any(b"__file__" in text for text in texts) else ():
        same = (other.source, other.modules) == (code.source, code.modules)
        if same and other.places and code.places and other.places.file != code.places.file:
            raise InputError(
                f"{code.places.file} and {other.places.file} have the same text, and so the same "
                "id, but use __file__. Make them differ; a comment will do."
            )


class _Recorder(Loaded):
    """Freezes what the file imports as it runs, and what its functions will import later."""

    def __init__(self, file: str, code: FrozenCode) -> None:
        super().__init__(file, code)
        self._recording = True
        self._folders_of: dict[str, list[str]] = {}  # of each package

    def record(self, file: Path) -> FrozenCode:
        """Run the file, and return its code. From then on no further module is let in."""
        tree = _parsed(self.code.source)
        if reach := relative_reach(tree):
            self.module.__package__ = self._join_package(file, reach)
        # The first scan only hides namesakes that are imported already. It may have the wrong
        # files, since the code can change `sys.path` as it runs.
        before = dict(self.frozen), dict(self.files), dict(self._folders_of)
        self._scan(tree)
        self.frozen, self.files, self._folders_of = before
        self.execute()
        self._scan(tree)
        assert self.code.places
        self._recording = False
        self.code = FrozenCode(
            self.code.source,
            self.module.__package__ or "",
            tuple(sorted(self.frozen.values())),
            self.code.places._replace(modules=tuple(sorted(self.files.items()))),
        )
        return self.code

    def _join_package(self, file: Path, reach: int) -> str:
        """Freeze the outermost package that the file lies in or reaches. Returns the innermost."""
        folders = list(file.parents[:reach])
        for above in file.parents[reach:]:
            if not all((each / "__init__.py").is_file() for each in (folders[-1], above)):
                break
            folders.append(above)
        top, names = folders[-1], [folder.name for folder in reversed(folders)]
        spec = ModuleSpec(_UNNAMED, None, is_package=True)
        if (top / "__init__.py").is_file():
            spec.origin = str(top / "__init__.py")
            spec.name = top.name if top.name.isidentifier() else _UNNAMED
        spec.submodule_search_locations = [str(top)]
        self._take(spec)
        return ".".join([spec.name, *names[1:]])

    def _scan(self, main: ast.AST) -> None:
        """Freeze all that the sources name in an import, without running it."""
        done: set[str] = set()
        while todo := sorted({self.module.__name__, *self.frozen} - done):
            done.update(todo)
            for name in todo:
                tree, package = main, self.module.__package__ or ""
                if module := self.frozen.get(name):
                    package = name if module.kind == "package" else name.rpartition(".")[0]
                    tree = _parsed(b"" if module.kind == "compiled" else module.content)
                with self.running():
                    path, variables = sys.path[:], getattr(sys.modules.get(name), "__dict__", {})
                    sys.path[:] = search_path(tree, variables)
                    for imported in imports(tree, package):
                        self._follow(imported)
                    sys.path[:] = path
                self._hidden.update(name.partition(".")[0] for name in self.frozen)

    def _follow(self, dotted: str) -> None:
        """Freeze a module, and the packages above it. `*` stands for all of a package's."""
        prefix = ""
        folders: Sequence[str] | None = None
        for part in dotted.split("."):
            parts = [part]
            if part == "*":
                beside = folders or [str(Path(self.module.__file__ or "").parent)]
                parts = [found.name for found in pkgutil.iter_modules(beside)]
            for name in (prefix + each for each in parts):
                if name not in self.frozen and (spec := self._peek(name, folders)):
                    self._take(spec)
            if not (folders := self._folders_of.get(prefix + part)):
                return
            prefix += f"{part}."

    def _peek(self, name: str, folders: Sequence[str] | None) -> ModuleSpec | None:
        """`own_spec`, for a module whose package need not have been imported."""
        if folders is None:
            return self.own_spec(name, None)
        spec = PathFinder.find_spec(name.rpartition(".")[2], folders)
        if spec is None:
            return None
        found = ModuleSpec(name, spec.loader, origin=spec.origin)
        if spec.submodule_search_locations is not None:
            found.submodule_search_locations = list(spec.submodule_search_locations)
        return found

    def _take(self, spec: ModuleSpec) -> None:
        name = spec.name
        folders = [str(Path(each).resolve()) for each in spec.submodule_search_locations or ()]
        file = Path(spec.origin or f"{folders[0]}/__init__.py").absolute()
        if file.suffix != ".py":
            module = Module("compiled", name, checksum(file))
        else:
            content = _source(spec, file).replace(b"\r\n", b"\n")
            module = Module("package" if folders else "module", name, content)
        self.frozen[name], self.files[name], self._folders_of[name] = module, str(file), folders

    def _unplanned(self, spec: ModuleSpec) -> ModuleSpec:
        if not self._recording:
            return super()._unplanned(spec)
        self._take(spec)
        self._hidden.add(spec.name.partition(".")[0])
        frozen = self.find_spec(spec.name)
        assert frozen
        return frozen


def _source(spec: ModuleSpec, file: Path) -> bytes:
    if not spec.origin:  # a folder without an `__init__.py`
        return b""
    read = getattr(spec.loader, "get_data", None)  # which also reads from a zip file
    return bytes(read(spec.origin)) if read else file.read_bytes()


def _parsed(source: str | bytes) -> ast.AST:
    """A source's tree. One with a mistake has an empty one, and fails when it is run."""
    with suppress(SyntaxError, ValueError):
        return ast.parse(source)
    return ast.parse("")
