"""The value of a key that names a side file, where it also says how to read that file."""

from collections.abc import Mapping
from typing import Any, Self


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


def entries_of(file: str | Mapping[str, Any]) -> Mapping[str, Any]:
    """A side file's keys, whether it is given as a mapping or as a bare path."""
    if isinstance(file, SideFile):
        return file.entries
    return file if isinstance(file, Mapping) else {"path": file}


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    return repr(text) if set(text) & set(",:#[]{}") else text
