"""The rows of a side file that name a table's items.

Rows are found by name. So their order is free, and a header, a title, notes and rows for other
items need no keys.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdyn.arrays import Array
from semdyn.data.reading.cells import Cells, Strings
from semdyn.data.reading.names import locate, locate_all, quoted, tidy, word_for
from semdyn.data.reading.numbers import is_missing
from semdyn.data.reading.region import NAME_HEADINGS, TOP_ROWS, lacks_corner
from semdyn.data.reading.side_keys import SideKeys
from semdyn.errors import InputError, keyed

_NUMERAL = re.compile(r"\W*\d")
_POSITIONS = re.compile(r"[\d –-]+")
_RANK_HEADINGS = ("rank", "id", "index")
_MOST_CHOICES = 12


@dataclass(frozen=True, eq=False)
class ItemRows:
    """Where a file names a table's items. An item may have one row, several or none."""

    cells: Cells
    keys: SideKeys
    body: Array  # the rows that could name an item
    header: int | None  # its row
    headings: list[str]  # one for each column of the file; blank where there is none
    naming: int  # the column of names
    rows: Array  # those that name an item, ascending
    items: Array  # the item that each of `rows` names

    def column(self, word: str, key: str) -> int:
        """The column that the value of `key` means."""
        column = locate(word, self.headings, "column", self.cells.source, key=key)
        if column == self.naming:
            fault = f"column {column + 1} of {self.cells.source} holds the items' names. "
            raise InputError(fault + "Choose another.", key=key)
        return column

    def label(self, column: int) -> str:
        """What the user would write to mean a column."""
        return word_for(column, self.headings)

    def texts(self, column: int) -> list[str]:
        """A column's cells in the items' rows."""
        return [tidy(text) for text in self.cells.column(column, self.rows).to_pylist()]

    @cached_property
    def other_columns(self) -> list[int]:
        """The columns that say anything of the items, but for their names and a count of rows."""
        every = np.arange(len(self.headings))
        filled = every[self.cells.first_filled(self.rows, every) >= 0].tolist()
        left_out = [self.naming, *_omitted(self.cells, self.headings, self.keys)]
        return [
            column
            for column in filled
            if column not in left_out and not self._numbers_rows(column, first=column == filled[0])
        ]

    def doubtful_columns(self) -> list[int]:
        """The columns that may hold the items' numbers, though their cells do not show it.

        They count the rows under a heading such as `count`, or have numbers only for other words.
        """
        left_out = [self.naming, *_omitted(self.cells, self.headings, self.keys)]
        doubtful = []
        for column, heading in enumerate(self.headings):
            if column in left_out or heading.casefold() in _RANK_HEADINGS:
                continue
            texts = self.texts(column)
            if any(map(is_numeral, texts)):
                if heading and column not in self.other_columns:
                    doubtful.append(column)
            elif self.cells.separator != " " and all(map(is_missing, texts)):
                others = self.cells.column(column, self.body)
                if pc.any(pc.match_substring_regex(others, "^" + _NUMERAL.pattern)).as_py():
                    doubtful.append(column)
        return doubtful

    def _numbers_rows(self, column: int, *, first: bool) -> bool:
        """Whether a column is headed as a rank, or comes first and counts the file's rows.

        pandas and R write such a count without a heading, and keep it when rows are sorted.
        """
        texts, heading = self.texts(column), self.headings[column].casefold()
        if not all(map(str.isdecimal, texts)):
            return False
        if heading in _RANK_HEADINGS:
            return True
        if not first or len(set(texts)) < len(texts):
            return False
        above = {row - int(text) for text, row in zip(texts, self.rows.tolist(), strict=True)}
        counts_up = len(texts) > 2 and len(above) == 1 and -1 <= min(above) < TOP_ROWS
        return counts_up or (self.header is not None and not heading)

    def question(self, fault: str, key: str, columns: Sequence[int]) -> InputError:
        """The error that offers each of `columns` as the value of `key`, with one of its cells."""
        message = f"{self.cells.source} {fault}. Set "
        for column in columns[:_MOST_CHOICES]:
            message += "" if column == columns[0] else ", or "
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
        """The items' narrowest row, or a usual row of a list between spaces if that is narrower."""
        widths = self.cells.widths
        rows = self.rows
        if self.cells.separator == " ":
            listed = self.body[widths[self.body] > max(self.naming, 1)]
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
            texts = self.cells.column(self.naming, self.body)
            alike = texts.filter(pc.starts_with(texts, name[0], ignore_case=True)).to_pylist()
            others = set(alike).difference(self.texts(self.naming))
            if close := get_close_matches(name, others, n=1):
                fix += f", or check the spelling of {quoted(close[0])}"
        fault = f"{self.cells.source} has no row for the item {quoted(name or str(absent[0] + 1))}"
        if len(absent) > 1:
            fault += f", nor for {len(absent) - 1:,} more"
        fix += other_fix + "."
        if self.header is not None and self.headings[self.naming].casefold() == name.casefold():
            fix = keyed(
                "If {place} is that row, set `header: false`.", place=self.cells.place(self.header)
            )
        raise InputError(f"{fault}. " + fix)


def find_items(cells: Cells, keys: SideKeys, names: Sequence[str]) -> ItemRows:
    """Find the rows of `names`. Unnamed items are blank, and go by their positions from 1."""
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
    wanted = spelled(names)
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


def spelled(names: Sequence[str]) -> list[str]:
    """What a file calls each item: its name, or else its position."""
    return [tidy(name) or str(at) for at, name in enumerate(names, 1)]


def is_numeral(text: str) -> bool:
    """Whether a cell starts as a number does, whatever its unit or its marks."""
    return bool(_NUMERAL.match(text))


def _omitted(cells: Cells, headings: list[str], keys: SideKeys) -> Array:
    return locate_all(keys.omit_columns, headings, "column", cells.source, key="omit_columns")


def _trimmed(texts: list[str]) -> list[str]:
    """A row without the blanks at its end."""
    return texts[: max((at for at, text in enumerate(texts, 1) if text), default=0)]


def _named_header(cells: Cells, body: Array, keys: SideKeys) -> int | None:
    """The top row with most of the headings that the keys give. None if they give none."""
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
    """The same, under the first row that is as wide as the items' rows and holds no number.

    It gives questions their words. It takes a row from an item only if it has a word such as
    `item` above the names.
    """
    cells, last = found.cells, found.rows[-1]
    for row in found.body[: min(found.rows[0] + 1, TOP_ROWS)].tolist():
        texts = [*map(tidy, cells.row(row))]
        filled = sum(map(bool, texts)) >= max(2, sum(map(bool, cells.row(last))) - 1)
        if not filled or len(texts) != cells.widths[last] or any(map(is_numeral, texts)):
            continue
        if row in found.rows and texts[found.naming].casefold() not in NAME_HEADINGS:
            break
        body, headings = found.body[row + 1 :], texts + found.headings[len(texts) :]
        if row < last:
            matches = _matches(cells.column(found.naming, body), wanted, found.keys.spellings)
            at, items = np.array(sorted(matches.items())).T
            return replace(
                found, body=body, header=row, headings=headings, rows=body[at], items=items
            )
    return found


def _matches(texts: Strings, wanted: list[str], spellings: str) -> dict[int, int]:
    """The item that each text names, by the text's index.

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
