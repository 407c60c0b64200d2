"""The frozen form of a user's file, and of the modules of their own that it imports."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from semdyn.arrays import Array

# The entry of an attachment that says where the files lay. No id holds it, so they can be moved.
PLACES = "own.places"
_PREFIX = "own."


class Module(NamedTuple):
    """An imported module. A compiled one cannot be copied, so its `content` is its checksum."""

    kind: Literal["module", "package", "compiled"]
    name: str
    content: bytes


class Places(NamedTuple):
    """Where the code lay when it was planned."""

    file: str
    folders: tuple[str, ...]  # where relative paths may start
    modules: tuple[tuple[str, str], ...] = ()  # each one's name and file


@dataclass(frozen=True)
class FrozenCode:
    """A file's source, with all that it imports apart from installed packages."""

    source: str
    package: str = ""  # that it belongs to, if it has relative imports
    modules: tuple[Module, ...] = ()
    places: Places | None = None  # formats 1 to 3 have none

    def to_texts(self) -> dict[str, str]:
        """It as JSON data."""
        return {name: part.decode(errors="surrogateescape") for name, part in self._parts().items()}

    def to_arrays(self) -> dict[str, Array]:
        """It as a model or a measure carries it."""
        return {name: np.frombuffer(part, dtype=np.uint8) for name, part in self._parts().items()}

    @classmethod
    def from_texts(cls, texts: Mapping[str, str] | str) -> Self:
        """The inverse of `to_texts`. Formats 1 to 3 store the source alone."""
        if isinstance(texts, str):
            return cls(texts)
        return cls._of({n: text.encode(errors="surrogateescape") for n, text in texts.items()})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`. Other entries are passed over."""
        names = (name for name in arrays if name == "source" or name.startswith(_PREFIX))
        return cls._of({name: arrays[name].tobytes() for name in names})

    def _parts(self) -> dict[str, bytes]:
        parts = {"source": self.source.encode()}
        parts |= {f"{_PREFIX}{kind}.{name}": content for kind, name, content in self.modules}
        if self.package:
            parts[f"{_PREFIX}within"] = self.package.encode()
        if self.places:
            parts[PLACES] = json.dumps(self.places).encode()
        return parts

    @classmethod
    def _of(cls, parts: dict[str, bytes]) -> Self:
        source, package = parts.pop("source"), parts.pop(f"{_PREFIX}within", b"")
        places = None
        if PLACES in parts:
            file, folders, files = json.loads(parts.pop(PLACES))
            places = Places(file, tuple(folders), tuple(map(tuple, files)))
        modules = (Module._make([*key.split(".", 2)[1:], part]) for key, part in parts.items())
        return cls(source.decode(), package.decode(), tuple(sorted(modules)), places)
