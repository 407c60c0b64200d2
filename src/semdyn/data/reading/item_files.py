"""Files that say something about each item of a table: its frequency, or its groups.

Rows are found by the items' names. So their order is free, and a header, a title, notes and rows
for other items need no keys.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.groups import members
from semdyn.data.reading.cells import Cells
from semdyn.data.reading.names import DITTO_MARKS, folded, quoted, tidy
from semdyn.data.reading.numbers import is_value, read_numbers
from semdyn.data.reading.options import Options
from semdyn.data.reading.readers import read_cells, resolve
from semdyn.data.reading.side_file import SideFile, SideKeys
from semdyn.errors import InputError

# In place of the readers' mends, which name keys that apply only to the table itself.
_FAULTS = {
    "encoding": "is not UTF-8 text. Save it as CSV in UTF-8.",
    "sheet": "has several sheets. Save the one that is meant as a file of its own.",
    "decimal": "has numbers in which a mark could mean decimals or thousands. Write them with a "
    "decimal point and nothing between thousands, and separate the columns by commas.",
}


def read_frequencies(file: str, folder: Path, names: Sequence[str]) -> Array:
    """The number beside each of `names`, (item,). Unnamed items are blank, and go by position."""
    with side_file(file, folder, key="frequency_from", holding=names[0]) as cells:
        rows, columns = _locate(cells, names)
        texts = (filter(None, cells.column(at, np.sort(rows)).to_pylist()) for at in columns)
        if any(valued := [any(map(is_value, column)) for column in texts]):
            columns = columns[valued]  # the others hold remarks
        if len(columns) > 1:
            row = cells.first_filled(np.sort(rows), columns[1:2])[0]
            raise cells.error(row, columns[1], "give only a name and one number in each row.")
        ascending, back = np.unique(rows, return_inverse=True)
        values = read_numbers(cells, ascending, columns, Options(), lambda *_: "Mend it.")[back, 0]
        if not (fit := values >= 0).all():
            row = rows[fit.argmin()]
            raise cells.error(row, columns[0], "give the item a frequency, 0 or more.")
        return np.asarray(values + 0.0)  # −0.0 would hash differently


def read_groups(file: str, folder: Path, names: Sequence[str]) -> Array:
    """The labels beside each of `names`, (level, item)."""
    with side_file(file, folder, key="groups_from", holding=names[0]) as cells:
        rows, columns = _locate(cells, names)
        groups = tuple(_labels(cells, rows, column) for column in columns)
        try:
            members(groups)
        except ValueError as error:
            raise InputError(f"{cells.source}: {error}") from None
        return np.array(groups)


@contextmanager
def side_file(file: str, folder: Path, *, key: str, holding: str = "") -> Iterator[Cells]:
    """The cells of a file that has no keys of its own. Whatever goes wrong is the fault of `key`.

    Of several sheets, the one is read that has a cell `holding` that text near its top.
    """
    keys = SideKeys(**file.entries) if isinstance(file, SideFile) else SideKeys(path=file)
    try:
        yield read_cells(resolve(keys.path, folder), replace(keys, item_column=holding or None))
    except InputError as error:
        message: str = error.message
        if error.key == "quotes":
            message = message.partition(". If ")[0]
            message += '. Quote the whole cell, and write a quote inside it as "".'
        elif error.key in _FAULTS:
            message = f"{Path(file).name} {_FAULTS[error.key]}"
        raise InputError(message, key="header" if error.key == "header" else key) from None


def _locate(cells: Cells, names: Sequence[str]) -> tuple[Array, Array]:
    """Each item's row, and the columns that hold anything after the one with most of the names."""
    wanted = [tidy(name) or str(at) for at, name in enumerate(names, 1)]
    lowered, everywhere = {name.casefold() for name in wanted}, np.arange(len(cells))
    width = int(cells.widths.max())
    texts = [[*map(tidy, cells.column(at, everywhere).to_pylist())] for at in range(width)]
    naming = int(np.argmax([len(lowered & {*map(str.casefold, column)}) for column in texts]))
    found: dict[str, list[int]] = {}
    for row, text in enumerate(texts[naming]):
        found.setdefault(text.casefold(), []).append(row)

    rows, exact = [], set(wanted)
    for name in wanted:
        near = found.get(name.casefold(), [])
        own = [row for row in near if texts[naming][row] == name]
        own = own or [row for row in near if texts[naming][row] not in exact]
        if not own:
            mend = "Add one, with the item's name first."
            if not any(names):
                mend = "The table has no names, so items go by their positions, from 1."
            others = [text for text in texts[naming] if text and text.casefold() not in lowered]
            if close := get_close_matches(name, others, n=1) if any(names) else []:
                mend = f"Add one, or mend the spelling of {quoted(close[0])}."
            raise InputError(f"{cells.source} has no row for the item {quoted(name)}. {mend}")
        for row in own[1:]:
            if any(column[row] != column[own[0]] for column in texts[naming + 1 :]):
                fault = f"{quoted(name)} repeats {cells.place(own[0])}, and differs. Keep one."
                raise cells.error(row, None, fault)
        rows.append(own[0])
    columns = [at for at in range(naming + 1, width) if any(texts[at][row] for row in rows)]
    before = "".join(column[row] for column in texts[:naming] for row in rows)
    if not columns or before.strip("0123456789"):  # a count of the rows may come first
        raise InputError(f"{cells.source} needs the items' names first, and a column after them.")
    return np.array(rows), np.array(columns)


def _labels(cells: Cells, rows: Array, column: int) -> tuple[str, ...]:
    labels = cells.column(column, np.arange(len(cells))).take(rows).to_pylist()
    spellings: dict[str, str] = {}
    for row, label in zip(rows, labels := tuple(map(tidy, labels)), strict=True):
        if not label or label in DITTO_MARKS:
            fault = "a ditto mark" if label else "blank"
            raise cells.error(row, column, f"the label is {fault}. Write one out at every level.")
        if (first := spellings.setdefault(folded(label), label)) != label:
            fault = f"{quoted(label)} is also spelled {quoted(first)}. Use one spelling."
            raise cells.error(row, column, fault)
    return labels
