"""Files that list the names of a table's items, features or inputs, in the table's order."""

import csv
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from semdyn.data.reading.formats import PARQUET, WORKBOOKS, check_file, read_cells
from semdyn.data.reading.names import tidy
from semdyn.data.reading.options import NO_COLUMN
from semdyn.data.reading.region import find_region
from semdyn.data.reading.side_keys import SideKeys
from semdyn.data.reading.text import open_text
from semdyn.errors import InputError, keyed

_NUMBERED = re.compile(r'"?(\d+)"?(?:[,;]|[.:)]?\s)\s*(.+)')
_ENCLOSED = re.compile(r'"(?:[^"]|"")*"')


def read_names(path: Path, keys: SideKeys) -> list[str]:
    """The names in a file: those in a column, or else one on each line."""
    suffix = path.suffix.lower()
    if keys.item_column in (None, NO_COLUMN) and suffix not in WORKBOOKS | PARQUET:
        check_file(path)
        with open_text(path, keys.encoding) as file:
            lines = [line.strip() for line in islice(file, keys.skip_rows, None) if tidy(line)]
        lines = lines[keys.header : len(lines) - keys.skip_footer]
        if keys.item_column == NO_COLUMN:
            return [*map(tidy, lines)]
        lines = _without_count(lines)
        bare = [_ENCLOSED.sub("", line) for line in lines]
        marks = "\t,;" if suffix == ".csv" else "\t"
        if not keys.separator and not any(all(mark in line for line in bare) for mark in marks):
            return [tidy(next(csv.reader([n]))[0] if _ENCLOSED.fullmatch(n) else n) for n in lines]

    headed = suffix in PARQUET or not (keys.item_column or "1").isdecimal()
    keys = replace(keys, header=keys.header or headed)
    region = find_region(read_cells(path, keys), keys)
    if keys.item_column is not None:
        return [*map(tidy, region.texts(region.column(keys.item_column, "item_column")))]
    if len(region.columns) > 1:
        fault = f"{path.name} has several columns. Choose that of the names with "
        fault += keyed("`item_column`, or set `item_column: none` if a whole line is a name.")
        raise InputError(fault, key="item_column")
    return [*map(tidy, region.texts(region.columns[0]))]


def _without_count(lines: list[str]) -> list[str]:
    """Lines without a running number in front, if all have one."""
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    counts = [int(match[1]) for match in numbered]
    if counts in (list(range(len(lines))), list(range(1, len(lines) + 1))):
        return [match[2] for match in numbered]
    return lines
