"""A user's function, as a sweep names it."""

import inspect
import tokenize
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from semdyn.arrays import Array
from semdyn.errors import InputError, last_line, suggest
from semdyn.usercode.code import FrozenCode
from semdyn.usercode.data_files import of_name
from semdyn.usercode.freezing import freeze, refuse_copies
from semdyn.usercode.loading import Loaded, last_place, loaded


def names_function(text: object) -> bool:
    """Whether a model or a measure is meant as `file.py:name`."""
    return isinstance(text, str) and (".py:" in text or text.endswith(".py"))


@dataclass(frozen=True)
class UserFunction:
    """A user's function, with its frozen code."""

    reference: str  # `file.py:name`, without the file's folder
    code: FrozenCode

    @classmethod
    def read(cls, reference: str, folder: Path) -> Self:
        """Read `path.py:name`, and check that it loads. Raises `InputError`."""
        file, _, name = reference.rpartition(".py:")
        if not file or not name.isidentifier():
            raise InputError(f"{reference}: name the function too, as in my_code.py:my_function.")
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
            where, line = last_place(error) or (path.name, 1)
            lead = path if where == path.name else f"{path} imports {where}"
            mend = "Mend that line."
            if isinstance(error, ModuleNotFoundError):
                mend = "Own code can import installed packages, and the files beside it."
            raise InputError(f"{lead}: line {line}: {last_line(error)}. {mend}") from None
        refuse_copies(found.code)
        module = found._loaded.module
        if not callable(getattr(module, name, None)):
            own = [n for n, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(f"{path} has no function {name}. {suggest(name, own) if own else ''}")
        return found

    @classmethod
    def attached(cls, reference: str, attachment: Mapping[str, Array]) -> Self:
        """The function whose code is in an `attachment`."""
        return cls(reference, FrozenCode.from_arrays(attachment))

    @classmethod
    def stored(cls, entry: str, texts: Mapping[str, str] | str) -> Self:
        """The function `path.py:name` whose code has been stored by `FrozenCode.to_texts`."""
        return cls(Path(entry).name, FrozenCode.from_texts(texts))

    @property
    def attachment(self) -> dict[str, Array]:
        """The code, as a model or a measure carries it."""
        return self.code.to_arrays()

    @property
    def name(self) -> str:
        """The function's own name."""
        return self.reference.rpartition(":")[2]

    @cached_property
    def _loaded(self) -> Loaded:
        return loaded(self.reference.rpartition(":")[0], self.code)

    @property
    def function(self) -> Callable[..., Any]:
        """The function itself, to look at. Only `apply` and `call` give it its modules."""
        function: Callable[..., Any] = getattr(self._loaded.module, self.name)
        return function

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        every = inspect.signature(self.function).parameters.values()
        return [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]

    def parameters(self, supplied: Collection[str] = ()) -> dict[str, inspect.Parameter]:
        """Its named parameters, but for those that semdyn supplies."""
        return {each.name: each for each in self._parameters if each.name not in supplied}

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
        wanted = [name for name in self.parameters() if name in supply]

        def attempt() -> Any:
            return self.function(**arguments, **{name: supply[name]() for name in wanted})

        try:
            return self._loaded.run(self.name, attempt)
        except MemoryError as error:  # which would otherwise count as the whole job's
            raise RuntimeError(f"{self.reference} ran out of memory: {error}") from error

    def files_read(self) -> dict[str, float]:
        """The fingerprint of each data file of its last call, by a name that `file_now` takes."""
        return self._loaded.opened(self.name).fingerprints(*self._starts)

    def file_now(self, name: str) -> float | None:
        """The fingerprint of such a file, if it is still there."""
        return of_name(name, *self._starts)

    @cached_property
    def _starts(self) -> tuple[Path, tuple[str, ...]]:
        places = self.code.places
        return (Path(places.file).parent, places.folders) if places else (Path("/"), ())

    def apply(self, argument: Any) -> Any:
        """Call it with one argument."""
        return self._loaded.run(self.name, lambda: self.function(argument))
