"""Freezes a user's file together with every module of their own that it imports."""

import ast
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from semdyn.errors import InputError
from semdyn.usercode.finding import checksum, imports, relative_import_depth, search_path
from semdyn.usercode.loading import LOADED, FrozenCode, LoadedCode, Module, Places

# The name that a folder without an `__init__.py` gets when a relative import makes it a package.
_UNNAMED_PACKAGE = "semdyn_folder"


def freeze(path: Path, source: str, folder: Path) -> FrozenCode:
    """Run a file once, and return its frozen code. `folder` is that of the sweep file."""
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
    """Refuse two identical files that use `__file__`: they share an id, but may read other data."""
    texts = [code.source.encode(), *(module.content for module in code.modules)]
    if not any(b"__file__" in text for text in texts):
        return
    for _, other in LOADED:
        same = (other.source, other.modules) == (code.source, code.modules)
        if same and other.places and code.places and other.places.file != code.places.file:
            raise InputError(
                f"{code.places.file} and {other.places.file} have the same text, and so the same "
                "id, but use __file__. Make them differ; a comment will do."
            )


class _Recorder(LoadedCode):
    """Runs a file for the first time, and freezes the own modules that it imports.

    Imports are found in two ways. Running the file shows what its top level really imports, however
    it changes `sys.path`. Scanning the sources shows what its functions will import when called.
    """

    def __init__(self, file: str, code: FrozenCode) -> None:
        super().__init__(file, code)
        self._recording = True
        self._package_folders: dict[str, list[str]] = {}

    def record(self, file: Path) -> FrozenCode:
        """Run the file and return its frozen code. Afterwards, no other own module is accepted."""
        tree = _parse(self.code.source)
        depth = relative_import_depth(tree)
        if depth:
            self.module.__package__ = self._freeze_package(file, depth)
        # The first scan only collects names, to hide modules of the same names that the process has
        # imported already. Its files are discarded, since running the code can change `sys.path`.
        before = dict(self.frozen), dict(self.files), dict(self._package_folders)
        self._freeze_named_imports(tree)
        self.frozen, self.files, self._package_folders = before
        self.execute()
        self._freeze_named_imports(tree)
        assert self.code.places
        self._recording = False
        self.code = FrozenCode(
            self.code.source,
            self.module.__package__ or "",
            tuple(sorted(self.frozen.values())),
            self.code.places._replace(modules=tuple(sorted(self.files.items()))),
        )
        return self.code

    def _freeze_package(self, file: Path, depth: int) -> str:
        """Freeze the outermost package around the file, and return the file's `__package__`."""
        folders = list(file.parents[:depth])
        for above in file.parents[depth:]:
            if not all((each / "__init__.py").is_file() for each in (folders[-1], above)):
                break
            folders.append(above)
        top, names = folders[-1], [folder.name for folder in reversed(folders)]
        spec = ModuleSpec(_UNNAMED_PACKAGE, None, is_package=True)
        if (top / "__init__.py").is_file():
            spec.origin = str(top / "__init__.py")
            spec.name = top.name if top.name.isidentifier() else _UNNAMED_PACKAGE
        spec.submodule_search_locations = [str(top)]
        self._freeze_module(spec)
        return ".".join([spec.name, *names[1:]])

    def _freeze_named_imports(self, main: ast.AST) -> None:
        """Freeze every own module that the sources import, directly or not, without running any."""
        done: set[str] = set()
        while True:
            todo = sorted({self.module.__name__, *self.frozen} - done)
            if not todo:
                return
            done.update(todo)
            for name in todo:
                tree, package = main, self.module.__package__ or ""
                if name in self.frozen:
                    module = self.frozen[name]
                    package = name if module.kind == "package" else name.rpartition(".")[0]
                    tree = _parse(b"" if module.kind == "compiled" else module.content)
                with self.isolated():
                    path, variables = sys.path[:], getattr(sys.modules.get(name), "__dict__", {})
                    sys.path[:] = search_path(tree, variables)
                    for imported in imports(tree, package):
                        self._freeze_import(imported)
                    sys.path[:] = path
                self._private_names.update(name.partition(".")[0] for name in self.frozen)

    def _freeze_import(self, dotted: str) -> None:
        """Freeze a module and the packages above it. `*` stands for every module of a package."""
        prefix = ""
        folders: Sequence[str] | None = None
        for part in dotted.split("."):
            parts = [part]
            if part == "*":
                searched = folders or [str(Path(self.module.__file__ or "").parent)]
                parts = [found.name for found in pkgutil.iter_modules(searched)]
            for name in (prefix + each for each in parts):
                if name not in self.frozen:
                    spec = self._find_without_importing(name, folders)
                    if spec:
                        self._freeze_module(spec)
            folders = self._package_folders.get(prefix + part)
            if not folders:
                return
            prefix += f"{part}."

    def _find_without_importing(
        self, name: str, folders: Sequence[str] | None
    ) -> ModuleSpec | None:
        """Return the spec of an own module, whose package need not have been imported."""
        if folders is None:
            return self.own_spec(name, None)
        spec = PathFinder.find_spec(name.rpartition(".")[2], folders)
        if spec is None:
            return None
        found = ModuleSpec(name, spec.loader, origin=spec.origin)
        if spec.submodule_search_locations is not None:
            found.submodule_search_locations = list(spec.submodule_search_locations)
        return found

    def _freeze_module(self, spec: ModuleSpec) -> None:
        name = spec.name
        folders = [str(Path(each).resolve()) for each in spec.submodule_search_locations or ()]
        file = Path(spec.origin or f"{folders[0]}/__init__.py").absolute()
        if file.suffix != ".py":
            module = Module("compiled", name, checksum(file))
        else:
            content = _read_source(spec, file).replace(b"\r\n", b"\n")
            module = Module("package" if folders else "module", name, content)
        self.frozen[name] = module
        self.files[name] = str(file)
        self._package_folders[name] = folders

    def _import_unfrozen(self, spec: ModuleSpec) -> ModuleSpec:
        if not self._recording:
            return super()._import_unfrozen(spec)
        self._freeze_module(spec)
        self._private_names.add(spec.name.partition(".")[0])
        frozen = self.find_spec(spec.name)
        assert frozen
        return frozen


def _read_source(spec: ModuleSpec, file: Path) -> bytes:
    if not spec.origin:  # a folder without an `__init__.py`
        return b""
    read = getattr(spec.loader, "get_data", None)  # which also reads from a zip file
    return bytes(read(spec.origin)) if read else file.read_bytes()


def _parse(source: str | bytes) -> ast.AST:
    """Parse a source. An invalid one gives an empty tree, and raises its error when it is run."""
    with suppress(SyntaxError, ValueError):
        return ast.parse(source)
    return ast.parse("")
