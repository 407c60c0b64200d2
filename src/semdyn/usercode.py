"""Users' own functions. The source travels with the plan, and is part of a point's id."""

import inspect
import linecache
import sys
import tokenize
import traceback
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.errors import InputError, last_line, suggest

_FROZEN = " (as planned)"


def names_function(text: object) -> bool:
    """Whether a model or a measure is meant as `file.py:name`."""
    return isinstance(text, str) and (".py:" in text or text.endswith(".py"))


@dataclass(frozen=True)
class UserFunction:
    """A user's function, with the source of its file, which may import installed packages."""

    reference: str  # `file.py:name`, without the file's folder
    source: str

    @classmethod
    def read(cls, reference: str, folder: Path) -> Self:
        """Read `path.py:name`, and check that it loads. Raises `InputError`."""
        file, _, name = reference.rpartition(".py:")
        if not file or not name.isidentifier():
            raise InputError(f"{reference}: name the function too, as in my_code.py:my_function.")
        path = folder / Path(f"{file}.py").expanduser()
        try:
            with tokenize.open(path) as text:
                found = cls(f"{path.name}:{name}", text.read())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Paths start at the sweep file.") from None
        except (SyntaxError, UnicodeDecodeError):
            raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
        try:
            module = _module(path.name, found.source)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if path.name in frame.filename]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            mend = "Mend that line."
            if isinstance(error, ImportError) or "__file__" in str(error):
                mend = "Jobs get this one file: it can import only installed packages."
            raise InputError(f"{path}: line {line}: {last_line(error)}. {mend}") from None
        if not callable(getattr(module, name, None)):
            own = [n for n, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(f"{path} has no function {name}. {suggest(name, own) if own else ''}")
        return found

    @classmethod
    def attached(cls, reference: str, attachment: Mapping[str, Array]) -> Self:
        """The function whose source is in an `attachment`."""
        return cls(reference, attachment["source"].tobytes().decode())

    @property
    def attachment(self) -> dict[str, Array]:
        """The source, as a model or a measure carries it."""
        return {"source": np.frombuffer(self.source.encode(), dtype=np.uint8)}

    @property
    def name(self) -> str:
        """The function's own name."""
        return self.reference.rpartition(":")[2]

    @property
    def function(self) -> Callable[..., Any]:
        """The function itself."""
        module = _module(self.reference.rpartition(":")[0], self.source)
        function: Callable[..., Any] = getattr(module, self.name)
        return function

    def parameters(self, supplied: Collection[str] = ()) -> dict[str, inspect.Parameter]:
        """Its named parameters, but for those that semdyn supplies."""
        return {
            name: parameter
            for name, parameter in inspect.signature(self.function).parameters.items()
            if name not in supplied
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        }

    def defaults(self, supplied: Collection[str] = ()) -> dict[str, Any]:
        """The defaults of those parameters, where they have one."""
        parameters = self.parameters(supplied).items()
        return {name: each.default for name, each in parameters if each.default is not each.empty}

    def settled(
        self, arguments: Mapping[str, Any], supplied: Collection[str], spare: Collection[str] = ()
    ) -> dict[str, Any]:
        """The arguments that differ from the defaults. Raises `InputError` if one is missing.

        `spare` are supplied too, but only where they would be missing.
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

    def call(self, arguments: Mapping[str, Any], supply: Mapping[str, Callable[[], Any]]) -> Any:
        """Call it, with whichever of `supply` it names."""
        supplied = {name: supply[name]() for name in self.parameters() if name in supply}
        with redirect_stdout(sys.stderr):  # what it prints must not get into --json
            try:
                return self.function(**arguments, **supplied)
            except MemoryError as error:  # which would otherwise count as the whole job's
                raise RuntimeError(f"{self.reference} ran out of memory: {error}") from error


def place_of(error: BaseException) -> str:
    """Where in a user's code an exception last was, in brackets; no text if it never was there."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(_FROZEN)]
    return "".join(f" ({f.filename.removesuffix(_FROZEN)}, line {f.lineno})" for f in frames[-1:])


@lru_cache(maxsize=32)
def _module(file: str, source: str) -> ModuleType:
    module = ModuleType(f"semdyn_user_{zlib.crc32(source.encode()):08x}")
    # Tracebacks show the frozen lines, whatever the file says by now.
    label = file + _FROZEN
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    sys.modules[module.__name__] = module  # dataclasses look themselves up here
    with redirect_stdout(sys.stderr):
        exec(compile(source, label, "exec"), vars(module))
    return module
