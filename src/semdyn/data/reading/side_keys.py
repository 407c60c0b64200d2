"""The keys that say how to read a side file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from semdyn.data.reading.options import Options
from semdyn.data.reading.side_file import SideFile, entries_of
from semdyn.errors import InputError, Mention, keyed
from semdyn.keys import key


@dataclass(frozen=True, kw_only=True)
class SideKeys(Options):
    """The keys of a side file, which gives the frequencies, groups or names of a table's items."""

    path: str = key("", "The file, relative to the sweep file.")
    group_columns: tuple[str, ...] = key((), "The columns of labels, broad to fine.")


# The keys that have a meaning for any side file, and those that have one for some.
_ANY_SIDE_FILE = (
    *("path", "sheet", "separator", "quotes", "encoding"),
    *("header", "skip_rows", "skip_footer", "item_column"),
)
_BY_NAME = ("omit_columns", "spellings")
_SIDE_FILES = {
    "frequency_from": (*_BY_NAME, "value_column", "decimal", "recode", "duplicates", "missing"),
    "groups_from": (*_BY_NAME, "group_columns"),
}


@contextmanager
def side_keys(file: str | Mapping[str, Any], key: str, **defaults: Any) -> Iterator[SideKeys]:
    """The keys of the side file under `key`, for a block that reads it.

    An error in the block becomes the fault of `key`, and shows where the keys that it names go:
    beside the table's own, they would not apply.
    """
    entries = entries_of(file)
    known = (*_ANY_SIDE_FILE, *_SIDE_FILES.get(key, ()))
    for name in entries:
        if name not in known:
            fault = f"{name} has no meaning for this file. Its keys are {', '.join(known)}."
            raise InputError(fault, key=key)
    try:
        yield SideKeys(**{**defaults, **entries})
    except InputError as error:
        message = str(error.message)
        advice = [p for p in error.message.parts if isinstance(p, Mention) and p.key in known]
        if advice and advice[0].key not in entries:
            first = advice[0]
            is_only = first.value and [part.key for part in advice].count(first.key) == 1
            entry = first if is_only else Mention(first.key, "…")
            example = f"{SideFile(entries).removesuffix('}')}, {entry}}}"
            message += " This file's keys go with its path, as in "
            message += keyed("`{key}: {example}`.", key=key, example=example)
        raise InputError(message, key=key) from None
