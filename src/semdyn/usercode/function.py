"""Reads, inspects and calls the function that a sweep names as `file.py:name`."""

import inspect
import pkgutil
import tokenize
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from semdyn.arrays import Array
from semdyn.errors import InputError, last_line, suggest
from semdyn.usercode.data_files import current_fingerprint
from semdyn.usercode.freezing import freeze, refuse_copies
from semdyn.usercode.loading import FrozenCode, LoadedCode, Result, last_place, load


def names_function(text: object) -> bool:
    """Return whether a key's value is meant as `file.py:name`, rather than as a built-in name."""
    return isinstance(text, str) and (".py:" in text or text.endswith(".py"))


@dataclass(frozen=True)
class Function(ABC):
    """A function or class whose parameters are keys of a sweep."""

    reference: str  # `file.py:name`, without the file's folder

    @property
    @abstractmethod
    def function(self) -> Callable[..., Any]:
        """The function or class itself."""

    def run(self, action: Callable[[], Result]) -> Result:
        """Call `action` with the function's own imports and working folder in force."""
        return action()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what has been loaded, which pickle cannot store."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        every = inspect.signature(self.function).parameters.values()
        return [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]

    def parameters(self, supplied: Collection[str] = ()) -> dict[str, inspect.Parameter]:
        """Return the function's named parameters, except those that semdyn supplies."""
        return {each.name: each for each in self._parameters if each.name not in supplied}

    def defaults(self, supplied: Collection[str] = ()) -> dict[str, Any]:
        """Return the defaults of those of its `parameters` that have one."""
        parameters = self.parameters(supplied).items()
        return {name: each.default for name, each in parameters if each.default is not each.empty}

    def settled(
        self, arguments: Mapping[str, Any], supplied: Collection[str], spare: Collection[str] = ()
    ) -> dict[str, Any]:
        """Return the arguments that differ from the defaults. Raise `InputError` if one is missing.

        Args:
            arguments: The values that the sweep gives.
            supplied: The parameters that semdyn always supplies.
            spare: Those that it supplies only if they have neither a value nor a default.
        """
        defaults = self.defaults(supplied)
        for name in self.parameters(supplied):
            if name not in {*defaults, *arguments, *spare}:
                raise InputError(
                    f"{self.reference} needs {name}. Give it a value in the sweep, or a default. "
                    f"Only these are supplied: {', '.join([*supplied, *spare])}."
                )
        plain = {n: v for n, v in defaults.items() if isinstance(v, int | float | str)}
        return {n: v for n, v in sorted(arguments.items()) if (n, v) not in plain.items()}


@dataclass(frozen=True)
class InstalledFunction(Function):
    """A function or class of an installed package, which is imported when it is first needed.

    Its `reference` is `package.module:name`. Its text is no part of an id, and its `version` is.
    """

    version: int = 1

    @cached_property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = pkgutil.resolve_name(self.reference)
        return function


@dataclass(frozen=True)
class UserFunction(Function):
    """A user's function, with its frozen code."""

    code: FrozenCode

    @classmethod
    def read(cls, reference: str, folder: Path) -> Self:
        """Read and freeze `path.py:name`. Raise `InputError` if it does not load."""
        file, _, name = reference.rpartition(".py:")
        if not file or not name.isidentifier():
            raise InputError(f"{reference}: name the function or class too, as in file.py:name.")
        path = folder / Path(f"{file}.py").expanduser()
        try:
            with tokenize.open(path) as text:
                source = text.read()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Paths start at the sweep file.") from None
        except (SyntaxError, UnicodeDecodeError):
            raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
        try:
            found = cls(f"{path.name}:{name}", freeze(path, source, folder))
        except (Exception, SystemExit) as error:
            raise InputError(_describe_failure(path, error)) from None
        refuse_copies(found.code)
        module = found._loaded.module
        if not callable(getattr(module, name, None)):
            own = [n for n, value in vars(module).items() if _is_defined(value, module)]
            kind = "class" if name[0].isupper() else "function"
            raise InputError(f"{path} has no {kind} {name}. {suggest(name, own) if own else ''}")
        return found

    @classmethod
    def attached(cls, reference: str, attachment: Mapping[str, Array]) -> Self:
        """Rebuild a function from the attachment of a model, a start or a measure."""
        return cls(reference, FrozenCode.from_arrays(attachment))

    @classmethod
    def stored(cls, entry: str, texts: Mapping[str, str] | str) -> Self:
        """Rebuild the function `path.py:name` from what `FrozenCode.to_texts` returned."""
        return cls(Path(entry).name, FrozenCode.from_texts(texts))

    @property
    def attachment(self) -> dict[str, Array]:
        """The code as arrays, which a model, a start or a measure carries in its attachment."""
        return self.code.to_arrays()

    @property
    def name(self) -> str:
        """The function's name, without its file."""
        return self.reference.rpartition(":")[2]

    @cached_property
    def _loaded(self) -> LoadedCode:
        return load(self.reference.rpartition(":")[0], self.code)

    @property
    def function(self) -> Callable[..., Any]:
        """The function object, for inspection. Call it with `call` or `apply`, which isolate it."""
        function: Callable[..., Any] = getattr(self._loaded.module, self.name)
        return function

    def run(self, action: Callable[[], Result]) -> Result:
        return self._loaded.run(self.name, action)

    def call(self, arguments: Mapping[str, Any], supply: Mapping[str, Callable[[], Any]]) -> Any:
        """Call the function. An entry of `supply` is computed only if the function names it."""
        wanted = [name for name in self.parameters() if name in supply]

        def attempt() -> Any:
            return self.function(**arguments, **{name: supply[name]() for name in wanted})

        try:
            return self.run(attempt)
        except MemoryError as error:  # this must fail one run, and not the whole job
            raise RuntimeError(f"{self.reference} ran out of memory: {error}") from error

    def files_read(self) -> dict[str, float]:
        """Return the fingerprint of each data file that the last call may have used, by name."""
        return self._loaded.files_used(self.name).fingerprints(*self._data_folders)

    def file_now(self, name: str) -> float | None:
        """Recompute an entry of `files_read`. Return None if the file is gone."""
        return current_fingerprint(name, *self._data_folders)

    @cached_property
    def _data_folders(self) -> tuple[Path, tuple[str, ...]]:
        """The folder of the code, and the folders at which its relative paths may start."""
        places = self.code.places
        return (Path(places.file).parent, places.folders) if places else (Path("/"), ())

    def apply(self, argument: Any) -> Any:
        """Call the function with one positional argument."""
        return self.run(lambda: self.function(argument))


@dataclass(frozen=True)
class StoredFunction(Function):
    """A user's function in a sweep's folder. Its code is read only when it is needed."""

    digest: str
    inputs: Mapping[str, Mapping[str, Array]]  # a hashable store of attachments, by digest

    @cached_property
    def _read(self) -> UserFunction:
        return UserFunction.attached(self.reference, self.inputs[self.digest])

    @property
    def function(self) -> Callable[..., Any]:
        return self._read.function

    def run(self, action: Callable[[], Result]) -> Result:
        return self._read.run(action)


def _is_defined(value: Any, module: ModuleType) -> bool:
    """Return whether a file's variable is a function, or a class that the file defines."""
    own_class = inspect.isclass(value) and value.__module__ == module.__name__
    return own_class or inspect.isfunction(value)


def _describe_failure(path: Path, error: BaseException) -> str:
    """Say where a file failed to load, and what to do about it."""
    place = last_place(error)
    file, line = place or (path.name, 1)
    where = path if file == path.name else f"{path} imports {file}"
    fix = "Fix that line."
    if isinstance(error, ModuleNotFoundError):
        fix = "Own code can import installed packages, and the files beside it."
    return f"{where}: line {line}: {last_line(error)}. {fix}"
