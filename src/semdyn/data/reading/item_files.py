"""Side files that give each item of a table its frequency or its groups.

Rows are found by the items' names. So their order is free, and a header, a title, notes and rows
for other items need no keys.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdyn.arrays import Array
from semdyn.data.groups import members
from semdyn.data.reading.cells import (
    GROUPED,
    Cells,
    Strings,
    decimal_mark,
    is_code,
    is_missing,
    read_numbers,
)
from semdyn.data.reading.formats import read_cells, resolve
from semdyn.data.reading.lazy_table import first_repeat, merge
from semdyn.data.reading.names import (
    DITTO_MARKS,
    folded,
    locate,
    locate_all,
    quoted,
    tidy,
    word_for,
)
from semdyn.data.reading.options import SideKeys, side_keys
from semdyn.data.reading.region import NAME_HEADINGS, TOP_ROWS, lacks_corner
from semdyn.errors import InputError, keyed

_NUMERAL = re.compile(r"\W*\d")
_POSITIONS = re.compile(r"[\d –-]+")
_RANK_HEADINGS = ("rank", "id", "index")
_MOST_CHOICES = 12
_REMARKS = re.compile(r"\b(note|remark|comment|description)s?\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ItemRows:
    """The rows of a side file that name a table's items. An item may have one, several or none."""

    cells: Cells
    keys: SideKeys
    body: Array  # the rows that could name an item
    header: int | None  # its row
    headings: list[str]  # one for each column of the file; blank where there is none
    name_column: int
    rows: Array  # those that name an item, ascending
    items: Array  # the item that each of `rows` names

    def column(self, word: str, key: str) -> int:
        """Return the column that `word`, the value of `key`, means."""
        column = locate(word, self.headings, "column", self.cells.source, key=key)
        if column == self.name_column:
            fault = f"column {column + 1} of {self.cells.source} holds the items' names. "
            raise InputError(fault + "Choose another.", key=key)
        return column

    def label(self, column: int) -> str:
        """Return what a user should write to mean a column."""
        return word_for(column, self.headings)

    def texts(self, column: int) -> list[str]:
        """Return a column's cells in the items' rows."""
        return [tidy(text) for text in self.cells.texts(column, self.rows)]

    @cached_property
    def other_columns(self) -> list[int]:
        """The columns that describe the items: all but their names and row numbers."""
        every = np.arange(len(self.headings))
        filled = every[self.cells.first_filled(self.rows, every) >= 0].tolist()
        left_out = [self.name_column, *_omitted(self.cells, self.headings, self.keys)]
        return [
            column
            for column in filled
            if column not in left_out and not self._is_row_number(column, first=column == filled[0])
        ]

    def doubtful_columns(self) -> list[int]:
        """Return the columns that may hold the frequencies, though their cells do not show it.

        They count the rows under a heading such as `count`, or have numbers only for other words.
        """
        left_out = [self.name_column, *_omitted(self.cells, self.headings, self.keys)]
        doubtful = []
        for column, heading in enumerate(self.headings):
            if column in left_out or heading.casefold() in _RANK_HEADINGS:
                continue
            texts = self.texts(column)
            if any(map(_is_numeral, texts)):
                if heading and column not in self.other_columns:
                    doubtful.append(column)
            elif self.cells.separator != " " and all(map(is_missing, texts)):
                others = self.cells.column(column, self.body)
                if pc.any(pc.match_substring_regex(others, "^" + _NUMERAL.pattern)).as_py():
                    doubtful.append(column)
        return doubtful

    def _is_row_number(self, column: int, *, first: bool) -> bool:
        """Return whether a column is headed as a rank, or comes first and counts the file's rows.

        pandas and R write such a count without a heading, and keep it when rows are sorted.
        """
        texts, heading = self.texts(column), self.headings[column].casefold()
        if not all(map(str.isdecimal, texts)):
            return False
        if heading in _RANK_HEADINGS:
            return True
        if not first or len(set(texts)) < len(texts):
            return False
        offsets = {row - int(text) for text, row in zip(texts, self.rows.tolist(), strict=True)}
        counts_up = len(texts) > 2 and len(offsets) == 1 and -1 <= min(offsets) < TOP_ROWS
        return counts_up or (self.header is not None and not heading)

    def question(self, fault: str, key: str, columns: Sequence[int]) -> InputError:
        """Return an error that offers each of `columns` for `key`, with one of its cells."""
        message = f"{self.cells.source} {fault}. Set "
        for column in columns[:_MOST_CHOICES]:
            if column != columns[0]:
                message += ", or "
            message += keyed("`{key}: {label}`", key=key, label=self.label(column))
            text = self.texts(column)[0]
            message += f" ({quoted(text) if text else 'blank'})"
        return InputError(message + (", …" if len(columns) > _MOST_CHOICES else "."), key=key)

    def check_aligned(self) -> None:
        """Refuse an item's row whose cells may have slipped into other columns."""
        cells, widths = self.cells, self.cells.widths
        if cells.separator is None:
            return
        model = self._model_row() if self.header is None else self.header
        width = widths[model] if self.header is None else len(_trimmed(self.headings))
        for row in self.rows:
            own = len(_trimmed(cells.row(row)))
            if own > max(width, widths[model]) or (own < width and cells.separator == " "):
                mark = "space" if cells.separator == " " else repr(cells.separator)
                fault = f"cut at each {mark}, it has {own} cells, but {cells.place(model)} has "
                fault += f"{widths[model]}. Give each row all of its cells, quote those that hold "
                raise cells.error(row, None, fault + f"a {mark}, " + keyed("or set `separator`."))

    def _model_row(self) -> int:
        """Return the row whose width the items' rows should have, where there is no header.

        That is their narrowest. Between spaces it is the file's median row if that is narrower,
        since every item's row may hold a name of two words.
        """
        widths = self.cells.widths
        rows = self.rows
        if self.cells.separator == " ":
            listed = self.body[widths[self.body] > max(self.name_column, 1)]
            middle = len(listed) // 2
            rows = np.append(rows, listed[widths[listed].argsort()][middle : middle + 1])
        return int(rows[widths[rows].argmin()])

    def check_complete(self, names: Sequence[str], other_fix: str = "") -> None:
        """Refuse an item that has no row."""
        absent = np.setdiff1d(np.arange(len(names)), self.items)
        if not len(absent):
            return
        name, fix = names[absent[0]], "Add one"
        if not name:
            fix = "The table has no names, so items go by their positions, from 1. Add one"
        else:
            texts = self.cells.column(self.name_column, self.body)
            alike = texts.filter(pc.starts_with(texts, name[0], ignore_case=True)).to_pylist()
            others = set(alike).difference(self.texts(self.name_column))
            close = get_close_matches(name, others, n=1)
            if close:
                fix += f", or check the spelling of {quoted(close[0])}"
        item = name or str(absent[0] + 1)
        fault = f"{self.cells.source} has no row for the item {quoted(item)}"
        if len(absent) > 1:
            fault += f", nor for {len(absent) - 1:,} more"
        fix += other_fix + "."
        heading = self.headings[self.name_column]
        if self.header is not None and heading.casefold() == name.casefold():
            place = self.cells.place(self.header)
            fix = keyed("If {place} is that row, set `header: false`.", place=place)
        raise InputError(f"{fault}. " + fix)


def read_frequencies(file: str, folder: Path, names: Sequence[str]) -> Array:
    """Read the number beside each of `names`, (item,). Blank names go by position."""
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
    """Read the labels beside each of `names`, (level, item)."""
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


def _repeated(found: ItemRows, first: int, second: int, fix: str, key: str = "path") -> InputError:
    name, place = found.texts(found.name_column)[second], found.cells.place(found.rows[first])
    fault = f"{quoted(name)} repeats {place}. "
    return found.cells.error(found.rows[second], None, fault + fix, key=key)


def _value_column(found: ItemRows) -> int:
    """Return the column that `value_column` chooses, or else the only one that holds numbers."""
    keys = found.keys
    if keys.value_column is not None:
        found.check_aligned()
        return found.column(keys.value_column, "value_column")
    columns = [
        column
        for column in found.other_columns
        if any(_is_numeral(text) or is_code(text, keys) for text in found.texts(column))
    ]
    if columns != [found.name_column + 1]:  # only a number right after a name shows where that ends
        found.check_aligned()
    if not columns:
        fault = "has no numbers beside the names, unless they count its rows. "
        fix = keyed("Add a column of frequencies, or name it as `value_column`.")
        raise InputError(f"{found.cells.source} {fault}" + fix, key="value_column")
    columns = sorted({*columns, *found.doubtful_columns()})
    if len(columns) > 1:
        raise found.question("has several columns of numbers", "value_column", columns)
    if found.texts(columns[0]) == [str(len(name)) for name in found.texts(found.name_column)]:
        fault = "has only the names' lengths beside them, unless these are the frequencies"
        raise found.question(fault, "value_column", columns)
    return columns[0]


def _counts(found: ItemRows, column: int) -> Array:
    """Read the numbers in the items' rows, (row, 1), with NaN where `missing` allows a gap."""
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
    """Return the columns of `group_columns`, or else all others if they can only be labels."""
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
        len(own) == len(set(found.items)) and all(map(_is_numeral, own)) for own in labels.values()
    )
    remarked = any(_REMARKS.search(found.headings[column]) for column in columns)
    if not (measured or remarked) and (len(columns) == 1 or columns[0] > found.name_column):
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


def _find(keys: SideKeys, folder: Path, names: Sequence[str]) -> ItemRows:
    """Read a side file and find the rows of `names`. Blank names go by position, from 1.

    The column of names is the one that names most items. Another that names as many in other rows,
    or an item that would otherwise count as missing, leads to a question.
    """
    wanted = [tidy(name) or str(at) for at, name in enumerate(names, 1)]
    cells = read_cells(resolve(keys.path, folder), keys, wanted)
    body = np.arange(len(cells) - keys.skip_footer)
    if not len(body):
        raise InputError(f"leaves no rows of {cells.source}.", key="skip_footer")
    header, headings = _named_header(cells, body, keys), []
    if header is not None:
        body, headings = body[header + 1 :], [*map(tidy, cells.row(header))]
        if not len(body):
            raise cells.error(header, None, "there is a header but no data below it.")
        if lacks_corner(cells, headings, body, keys):
            headings.insert(0, "")
    headings += [""] * (int(cells.widths.max()) - len(headings))

    columns = np.setdiff1d(np.arange(len(headings)), _omitted(cells, headings, keys)).tolist()
    if keys.item_column is not None:
        columns = [locate(keys.item_column, headings, "column", cells.source, key="item_column")]
    matches = {at: _matches(cells.column(at, body), wanted, keys.spellings) for at in columns}
    counts = {at: len(set(found.values())) for at, found in matches.items()}
    if not any(counts.values()):
        fault = f"{cells.source} names none of the table's items, such as {quoted(wanted[0])}"
        where = "" if keys.item_column is None else f", in the column {keys.item_column}"
        fix = "Give it a column of their names"
        if cells.separator is not None:
            fix += keyed(", or set `separator`")
        raise InputError(f"{fault}{where}. " + fix + ".")
    # Columns that name the same items in the same rows leave no doubt.
    best = [at for at in columns if counts[at] == max(counts.values())]
    best = [best[0], *(at for at in best if matches[at] != matches[best[0]])]
    if keys.missing != "error":  # an item that another column names is not simply missing
        named = set(matches[best[0]].values())
        best += [at for at in columns if at not in best and set(matches[at].values()) - named]
    at, items = np.array(sorted(matches[best[0]].items())).T
    found = ItemRows(cells, keys, body, header, headings, best[0], body[at], items)
    if header is None and keys.header:
        found = _with_evident_header(found, wanted)
    if len(best) > 1:
        raise found.question("has the items' names in several columns", "item_column", best)
    return found


def _is_numeral(text: str) -> bool:
    """Return whether a cell starts as a number does, whatever its unit or its marks."""
    return bool(_NUMERAL.match(text))


def _omitted(cells: Cells, headings: list[str], keys: SideKeys) -> Array:
    return locate_all(keys.omit_columns, headings, "column", cells.source, key="omit_columns")


def _trimmed(texts: list[str]) -> list[str]:
    """Return a row without the blanks at its end."""
    return texts[: max((at for at, text in enumerate(texts, 1) if text), default=0)]


def _named_header(cells: Cells, body: Array, keys: SideKeys) -> int | None:
    """Return the top row with most of the headings that the keys name, if they name any."""
    words = (keys.item_column, keys.value_column, *keys.group_columns, *keys.omit_columns)
    wanted = {tidy(word).casefold() for word in words if word and not _POSITIONS.fullmatch(word)}
    if not (wanted and keys.header):
        return None
    usual = np.median(cells.widths[body])

    def fit(row: int) -> tuple[int, bool, bool]:
        texts = {tidy(text).casefold() for text in cells.row(row)} - {""}
        return len(wanted & texts), len(texts) > 1, cells.widths[row] == usual

    return int(max(body[:TOP_ROWS], key=fit))


def _with_evident_header(found: ItemRows, wanted: list[str]) -> ItemRows:
    """Take the first row that is as wide as the items' rows, and holds no number, as the header.

    Its headings let errors name columns. An item's own row becomes the header only if its name is
    a word such as `item`.
    """
    cells, last = found.cells, found.rows[-1]
    for row in found.body[: min(found.rows[0] + 1, TOP_ROWS)].tolist():
        texts = [*map(tidy, cells.row(row))]
        filled = sum(map(bool, texts)) >= max(2, sum(map(bool, cells.row(last))) - 1)
        if not filled or len(texts) != cells.widths[last] or any(map(_is_numeral, texts)):
            continue
        if row in found.rows and texts[found.name_column].casefold() not in NAME_HEADINGS:
            break
        body, headings = found.body[row + 1 :], texts + found.headings[len(texts) :]
        if row < last:
            matches = _matches(cells.column(found.name_column, body), wanted, found.keys.spellings)
            at, items = np.array(sorted(matches.items())).T
            return replace(
                found, body=body, header=row, headings=headings, rows=body[at], items=items
            )
    return found


def _matches(texts: Strings, wanted: list[str], spellings: str) -> dict[int, int]:
    """Map the index of each text that names an item to that item.

    A text in another case counts only for an item that has no row in its own spelling, unless
    `spellings` says to merge them or to keep them apart.
    """
    lowered = {name.casefold() for name in wanted}
    # Python looks only at the few texts that may match, or that need tidying first.
    likely = pc.or_(
        pc.is_in(pc.ascii_lower(texts), pa.array(lowered)),
        pc.match_substring_regex(texts, "[^!-~]"),
    )
    places = pc.indices_nonzero(likely).to_pylist()
    named = dict(zip(places, map(tidy, texts.filter(likely).to_pylist()), strict=True))
    exact = {name: item for item, name in enumerate(wanted)}
    matches = {at: exact[name] for at, name in named.items() if name in exact}
    if spellings == "keep":
        return matches
    served = set() if spellings == "merge" else set(matches.values())
    others = {name.casefold(): item for name, item in exact.items() if item not in served}
    near = {at: others[name.casefold()] for at, name in named.items() if name.casefold() in others}
    return near | matches
