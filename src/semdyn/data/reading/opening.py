"""Opening a table in any format and layout, with the names that other files give it."""

import csv
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.formats import (
    MATRICES,
    PARQUET,
    UNSUPPORTED,
    WORKBOOKS,
    check_file,
    read_cells,
    resolve,
)
from semdyn.data.reading.layouts import open_long, open_wide
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.matrices import Variables, list_variables, open_matrix, variable_names
from semdyn.data.reading.names import tidy
from semdyn.data.reading.options import (
    NO_COLUMN,
    Options,
    SideFile,
    SideKeys,
    check_options,
    entries_of,
    side_keys,
)
from semdyn.data.reading.region import find_region
from semdyn.data.reading.text import holds_vectors, open_text, open_vectors
from semdyn.errors import InputError, keyed, suggest

_NUMBERED = re.compile(r'"?(\d+)"?(?:[,;]|[.:)]?\s)\s*(.+)')
_ENCLOSED = re.compile(r'"(?:[^"]|"")*"')


def open_table(path: Path | str, options: Options, folder: Path, unlisted: float = 0) -> LazyTable:
    """Locate the table, with items as rows. A pair that a long file leaves out is `unlisted`."""
    check_options(options)
    path = resolve(path, folder)
    check_file(path)
    suffix = path.suffix.lower()
    variables: Variables = {}
    if suffix in MATRICES:
        variables = list_variables(path, options)
        lazy = open_matrix(path, variables, options)
    elif options.layout == "vectors" and suffix in WORKBOOKS | PARQUET:
        fault = f"{path.name} has columns, as any table does. "
        raise InputError(fault + keyed("Set `layout: wide`."), key="layout")
    elif suffix not in WORKBOOKS | PARQUET | UNSUPPORTED and holds_vectors(path, options):
        lazy = open_vectors(path, options)
    else:
        if suffix in PARQUET:  # its header is beyond doubt
            options = replace(options, skip_rows=0)
        region = find_region(read_cells(path, options), options)
        if options.layout == "long":
            lazy = open_long(region, options, unlisted)
        else:
            lazy = open_wide(region, options)
    if options.layout == "transposed":
        lazy = lazy.transposed()
    return _attach_names(lazy, path, variables, options, folder)


def _attach_names(
    lazy: LazyTable, path: Path, variables: Variables, options: Options, folder: Path
) -> LazyTable:
    """Apply `item_names_from` and its like, each of which names a file or one of `variables`."""

    def names_in(source: str, key: str) -> list[str]:
        if source in variables:
            names = variable_names(path, variables[source])
            if names is None:
                fault = f"{source} in {path.name} is not a list of names, or is pickled. In NumPy, "
                raise InputError(fault + "save names as np.array(names, dtype=str).", key=key)
            return names
        if variables and not isinstance(source, SideFile) and not resolve(source, folder).exists():
            fault = f"{source} is neither a file nor in {path.name}. "
            raise InputError(fault + suggest(source, variables), key=key)
        with side_keys(source, key, encoding=options.encoding, header=False) as keys:
            return _read_names(resolve(keys.path, folder), keys)

    def renamed(labels: Labels, where: Array, noun: str, *given: str | None) -> Labels:
        sources = [source for source in given if source]
        if not sources:
            return labels
        key, origin = f"{noun}_names_from", " and ".join(sources)
        new = [name for source in sources for name in names_in(source, key)]
        if len(new) != len(where):
            fix = "Give one name for each, with no heading."
            if len(new) == len(where) + 1 and len(sources) == 1 and sources[0] not in variables:
                headed = SideFile({**entries_of(sources[0]), "header": True})
                fix += keyed(" If it has one, set `{key}: {file}`.", key=key, file=headed)
            if len(new) == lazy.rows.size + lazy.columns.size - len(where):
                other = "transposed" if options.layout == "wide" else "wide"
                fix += keyed(" If the table is turned round, set `layout: {it}`.", it=other)
            fault = f"there are {len(new)} names in {origin}, but {len(where)} {noun}s in "
            raise InputError(f"{fault}{lazy.source}. " + fix, key=key)
        names = np.array(labels.names_or_blanks, dtype=object)
        names[where] = new

        def place(at: int) -> str:
            if at in where:
                return f"name {np.searchsorted(where, at) + 1} of {origin}"
            return labels.place(at)

        return replace(labels, names=names.tolist(), place=place)

    rows = renamed(lazy.rows, np.arange(lazy.rows.size), "item", options.item_names_from)
    columns = renamed(lazy.columns, lazy.columns.targets, "feature", options.feature_names_from)
    columns = renamed(columns, np.array(columns.inputs), "input", *options.input_names_from)
    return replace(lazy, rows=rows, columns=columns)


def _read_names(path: Path, keys: SideKeys) -> list[str]:
    """Read a file of names: one on each line, or else those in a column."""
    suffix = path.suffix.lower()
    if keys.item_column in (None, NO_COLUMN) and suffix not in WORKBOOKS | PARQUET:
        check_file(path)
        with open_text(path, keys.encoding) as file:
            lines = [line.strip() for line in islice(file, keys.skip_rows, None) if tidy(line)]
        lines = lines[int(keys.header) : len(lines) - keys.skip_footer]
        if keys.item_column == NO_COLUMN:
            return [tidy(line) for line in lines]
        lines = _without_numbering(lines)
        bare = [_ENCLOSED.sub("", line) for line in lines]
        marks = "\t,;" if suffix == ".csv" else "\t"
        if not keys.separator and not any(all(mark in line for line in bare) for mark in marks):
            return [tidy(next(csv.reader([n]))[0] if _ENCLOSED.fullmatch(n) else n) for n in lines]

    if suffix in PARQUET or (keys.item_column and not keys.item_column.isdecimal()):
        keys = replace(keys, header=True)
    region = find_region(read_cells(path, keys), keys)
    column = region.columns[0]
    if keys.item_column is not None:
        column = region.column(keys.item_column, "item_column")
    elif len(region.columns) > 1:
        fault = f"{path.name} has several columns. Choose that of the names with "
        fault += keyed("`item_column`, or set `item_column: none` if a whole line is a name.")
        raise InputError(fault, key="item_column")
    return [tidy(text) for text in region.texts(column)]


def _without_numbering(lines: list[str]) -> list[str]:
    """Drop a running number from the front of the lines, if all have one."""
    numbered = [match for match in map(_NUMBERED.fullmatch, lines) if match]
    numbers = [int(match[1]) for match in numbered]
    if numbers in (list(range(len(lines))), list(range(1, len(lines) + 1))):
        return [match[2] for match in numbered]
    return lines
