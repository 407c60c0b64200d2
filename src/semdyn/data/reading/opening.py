"""The way from a path to a `LazyTable` of items × features, with names from wherever they are."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.formats import MATRICES, check_file, read_cells
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.long import open_long
from semdyn.data.reading.matrices import StoredArray, list_variables, open_matrix, variable_names
from semdyn.data.reading.names import tidy
from semdyn.data.reading.options import Options, check_options
from semdyn.data.reading.region import find_region
from semdyn.data.reading.text import open_text
from semdyn.data.reading.wide import open_wide
from semdyn.errors import InputError, keyed, suggest

_NUMBERED = re.compile(r'"?(\d+)"?(?:[,;]|[.:)]? ) ?(.+)')


def open_table(path: Path | str, options: Options, folder: Path) -> LazyTable:
    """Locate the table, with items as rows. Relative paths start at `folder`."""
    check_options(options)
    path = _resolve(path, folder)
    variables: dict[str, StoredArray] = {}
    if path.suffix.lower() in MATRICES:
        variables = list_variables(path)
        lazy = open_matrix(path, variables, options)
    else:
        region = find_region(read_cells(path, options), options)
        lazy = (open_long if options.layout == "long" else open_wide)(region, options)
    if options.layout == "transposed":
        lazy = lazy.transposed()

    def names_in(word: str, key: str) -> list[str]:
        if word in variables:
            if (names := variable_names(path, variables[word])) is None:
                raise InputError(
                    f"{word} in {path.name} is not a list of names, or is pickled. In NumPy, save "
                    "names as np.array(names, dtype=str).",
                    key=key,
                )
            return names
        file = _resolve(word, folder)
        if variables and not file.exists():
            raise InputError(
                f"{word} is neither a file nor in {path.name}. {suggest(word, variables)}", key=key
            )
        return _read_names(file, options.encoding, key=key)

    def renamed(labels: Labels, where: Array, words: tuple[str | None, ...], what: str) -> Labels:
        if not (sources := [word for word in words if word]):
            return labels
        key, origin = f"{what}_names_from", " and ".join(Path(word).name for word in sources)
        new = [name for word in sources for name in names_in(word, key)]
        if len(new) != len(where):
            raise InputError(
                f"there are {len(new)} names in {origin}, but {len(where)} {what}s in "
                f"{lazy.source}. Give one name for each, with no heading; "
                + keyed("check `header`, `layout` and `omit_columns`."),
                key=key,
            )
        names = np.array(labels.names or [""] * labels.size, dtype=object)
        names[where] = new

        def place(at: int) -> str:
            own = at in where
            return f"name {np.searchsorted(where, at) + 1} of {origin}" if own else labels.place(at)

        return replace(labels, names=names.tolist(), place=place)

    rows = renamed(lazy.rows, np.arange(lazy.rows.size), (options.item_names_from,), "item")
    columns = renamed(lazy.columns, lazy.targets, (options.feature_names_from,), "feature")
    columns = renamed(columns, np.array(lazy.inputs), options.input_names_from, "input")
    return replace(lazy, rows=rows, columns=columns)


def _read_names(path: Path, encoding: str, *, key: str) -> list[str]:
    """The names in a file that has one per line. A count in front of them is left out."""
    check_file(path, key)
    with open_text(path, encoding) as file:
        names = [name for line in file if (name := tidy(line))]
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    counts = [int(match[1]) for match in numbered]
    if counts in (list(range(len(names))), list(range(1, len(names) + 1))):
        names = [match[2] for match in numbered]
    return [
        tidy(next(csv.reader([name]))[0]) if re.fullmatch(r'"([^"]|"")*"', name) else name
        for name in names
    ]


def _resolve(path: Path | str, folder: Path) -> Path:
    try:
        return folder / Path(path).expanduser()
    except RuntimeError:  # no such user: a file's own name may start with a tilde
        return folder / path
