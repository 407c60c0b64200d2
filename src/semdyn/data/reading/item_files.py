"""Files that say something about each item of a table: its frequency, or its groups."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.groups import members
from semdyn.data.reading.cleaning import first_repeat, merge
from semdyn.data.reading.formats import read_cells, resolve
from semdyn.data.reading.item_rows import ItemRows, find_items, is_numeral, spelled
from semdyn.data.reading.names import DITTO_MARKS, folded, locate_all, quoted
from semdyn.data.reading.numbers import GROUPED, decimal_mark, is_code, read_numbers
from semdyn.data.reading.side_keys import SideKeys, side_keys
from semdyn.errors import InputError, keyed

_REMARKS = re.compile(r"\b(note|remark|comment|description)s?\b", re.IGNORECASE)


def read_frequencies(file: str, folder: Path, names: Sequence[str]) -> Array:
    """The number beside each of `names`, (item,). Unnamed items are blank, and go by position."""
    with side_keys(file, "frequency_from") as keys:
        if keys.missing == "mask" or keys.duplicates == "keep":
            key = "missing" if keys.missing == "mask" else "duplicates"
            raise InputError(f"{key} cannot be {getattr(keys, key)}: each item needs one number.")
        found = _find(keys, folder, names)
        if keys.missing == "error":
            found.check_complete(names, keyed(", or set `missing: zero`"))
        values = _counts(found, _value_column(found))
        repeat = first_repeat(found.items)
        if repeat and keys.duplicates == "error":
            fix = keyed("Set `duplicates: sum`, mean or max.")
            raise _repeated(found, *repeat, fix, key="duplicates")
        merged = merge(values, found.items, keys.duplicates)[:, 0]
        frequencies = np.pad(merged, (0, len(names) - len(merged)), constant_values=np.nan)
        gaps = np.isnan(frequencies)
        mean = keys.missing == "mean" and not gaps.all()
        frequencies[gaps] = frequencies[~gaps].mean() if mean else 0
        return np.asarray(frequencies + 0.0)  # −0.0 would hash differently


def read_groups(file: str, folder: Path, names: Sequence[str]) -> Array:
    """The labels beside each of `names`, (level, item)."""
    with side_keys(file, "groups_from") as keys:
        found = _find(keys, folder, names)
        found.check_complete(names)
        found.check_aligned()
        labels = np.array([_labels(found, column) for column in _group_columns(found)])
        firsts = np.unique(found.items, return_index=True)[1]
        differs = (labels != labels[:, firsts[found.items]]).any(axis=0)
        if differs.any():
            second = int(differs.argmax())
            raise _repeated(found, firsts[found.items[second]], second, "Their labels differ.")
        try:
            members(tuple(map(tuple, labels[:, firsts].tolist())))
        except ValueError as error:
            fix = keyed(" `group_columns` chooses the levels and their order.")
            raise InputError(f"{found.cells.source}: {error}" + fix) from None
        return np.ascontiguousarray(labels[:, firsts])


def _find(keys: SideKeys, folder: Path, names: Sequence[str]) -> ItemRows:
    return find_items(
        read_cells(resolve(keys.path, folder), keys, naming=spelled(names)), keys, names
    )


def _repeated(found: ItemRows, first: int, second: int, fix: str, key: str = "path") -> InputError:
    name, place = found.texts(found.naming)[second], found.cells.place(found.rows[first])
    fault = f"{quoted(name)} repeats {place}. "
    return found.cells.error(found.rows[second], None, fault + fix, key=key)


def _value_column(found: ItemRows) -> int:
    """The column that `value_column` chooses, or else the only one that holds numbers."""
    keys = found.keys
    if keys.value_column is not None:
        found.check_aligned()
        return found.column(keys.value_column, "value_column")
    columns = [
        column
        for column in found.other_columns
        if any(is_numeral(text) or is_code(text, keys) for text in found.texts(column))
    ]
    if columns != [found.naming + 1]:  # only a number right after a name shows where that ends
        found.check_aligned()
    if not columns:
        fault = "has no numbers beside the names, unless they count its rows. "
        fix = keyed("Add a column of frequencies, or name it as `value_column`.")
        raise InputError(f"{found.cells.source} {fault}" + fix, key="value_column")
    columns = sorted({*columns, *found.doubtful_columns()})
    if len(columns) > 1:
        raise found.question("has several columns of numbers", "value_column", columns)
    if found.texts(columns[0]) == [str(len(name)) for name in found.texts(found.naming)]:
        fault = "has only the names' lengths beside them, unless these are the frequencies"
        raise found.question(fault, "value_column", columns)
    return columns[0]


def _counts(found: ItemRows, column: int) -> Array:
    """The numbers in the items' rows, (row, 1), with NaN where `missing` allows a gap."""
    cells, keys, columns = found.cells, found.keys, np.array([column])
    if any(re.fullmatch(GROUPED, text) for text in found.texts(column)):
        # The rows of other words may show what the mark in 84.000 means.
        mark = decimal_mark(cells, found.body, columns, keys)
        keys = replace(keys, decimal="comma" if mark == "," else "point")
    values = read_numbers(cells, found.rows, columns, keys)
    if (values < 0).any():
        row = found.rows[(values < 0).argmax()]
        raise cells.error(row, column, "give the item a frequency, 0 or more.")
    if keys.missing == "error" and np.isnan(values).any():
        fault = keyed("the frequency is missing. Fill it in, or set `missing: zero`.")
        raise cells.error(found.rows[np.isnan(values).argmax()], column, fault, key="missing")
    return values


def _group_columns(found: ItemRows) -> list[int]:
    """The columns that `group_columns` chooses, or else all others if they can only be labels."""
    source, key = found.cells.source, "group_columns"
    if found.keys.group_columns:
        spans = (
            locate_all([word], found.headings, "column", source, key=key)
            for word in found.keys.group_columns
        )
        return [column for span in spans for column in span.tolist()]
    columns = found.other_columns
    if not columns:
        raise InputError(f"{source} needs a column of labels beside the items' names.")
    labels = {column: set(found.texts(column)) for column in columns}
    # Numbers that no two items share are more likely a count or a rating than classes.
    measured = any(
        len(own) == len(set(found.items)) and all(map(is_numeral, own)) for own in labels.values()
    )
    remarked = any(_REMARKS.search(found.headings[column]) for column in columns)
    if not (measured or remarked) and (len(columns) == 1 or columns[0] > found.naming):
        return columns
    broad_first = sorted(columns, key=lambda column: len(labels[column]))[:12]
    raise InputError(
        f"{source} leaves open which columns hold groups. List those that do, broad to fine: "
        + keyed(
            "`group_columns: [{all}]` if all do.", all=", ".join(map(found.label, broad_first))
        ),
        key=key,
    )


def _labels(found: ItemRows, column: int) -> list[str]:
    cells, labels = found.cells, found.texts(column)
    spellings: dict[str, str] = {}
    for row, label in zip(found.rows, labels, strict=True):
        if not label or label in DITTO_MARKS:
            fault = f"the label is {'a ditto mark' if label else 'blank'}. Write one out at "
            fault += keyed("every level, or choose the columns with `group_columns`.")
            raise cells.error(row, column, fault)
        first = spellings.setdefault(folded(label), label)
        if first != label:
            fault = f"{quoted(label)} is also spelled {quoted(first)}. Use one spelling."
            raise cells.error(row, column, fault)
    return labels
