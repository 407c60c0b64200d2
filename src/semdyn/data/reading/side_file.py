"""The value of `frequency_from` and `groups_from`: a file, and the keys that say how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from semdyn.data.reading.options import Options
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class SideKeys(Options):
    """The keys of a side file: those of a table's file, and these."""

    path: str = key("", "The file, relative to the sweep file.")
    group_columns: tuple[str, ...] = key((), "The columns of labels, broad to fine.")


class SideFile(str):
    """A mapping of `SideKeys` as one value of a sweep.

    It is the text of that mapping, so it can label an axis as a bare path does.

    Example:
        >>> SideFile({"path": "kinds.csv", "group_columns": ("realm", "kind")})
        '{path: kinds.csv, group_columns: [realm, kind]}'
    """

    entries: dict[str, Any]

    def __new__(cls, entries: Mapping[str, Any]) -> Self:
        text = ", ".join(f"{name}: {_spelled(value)}" for name, value in entries.items())
        self = super().__new__(cls, f"{{{text}}}")
        self.entries = dict(entries)
        return self

    def __getnewargs__(self) -> tuple[Any]:
        return (self.entries,)


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    return repr(text) if set(text) & set(",:#[]{}") else text
