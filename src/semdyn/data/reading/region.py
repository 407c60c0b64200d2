"""The region of a file's cells that holds the table: its header, and its rows of data."""

import re
from dataclasses import dataclass, replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.cells import Cells
from semdyn.data.reading.names import locate, locate_all, tidy, word_for
from semdyn.data.reading.numbers import TRUTHS, is_code, is_value, mostly_words
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

TOP_ROWS = 30
_YEAR = re.compile(r"(18|19|20)\d\d")
# What people write above a column of names.
NAME_HEADINGS = frozenset(
    {"", "id", "name", "label", "index", "item", "exemplar", "concept", "object", "word"}
    | {"stimulus", "feature", "attribute", "property", "items", "features", "names"}
)
FEATURE_HEADINGS = ("feature", "features", "attribute", "attributes", "property", "properties")
HEADER_ADVICE = keyed(" If this row names the columns, set `header: true`.")


@dataclass(frozen=True, eq=False)
class Region:
    """Where the table lies in a file."""

    cells: Cells
    top: int  # the header's row, or the first row of data
    headings: list[str]  # one for each column of the file; blank where there is none
    rows: Array  # the rows of data
    columns: Array  # the columns that hold anything, less `omit_columns`
    confirmed: bool  # whether the options prove the header: by a heading, or `skip_rows: 0`

    def column(self, word: str, key: str) -> int:
        """The column that the value of `key` means."""
        return locate(word, self.headings, "column", self.cells.source, key=key)

    def label(self, column: int) -> str:
        """What the user would write to mean a column."""
        return word_for(column, self.headings)

    def texts(self, column: int) -> list[str]:
        """A column's cells in the rows of data."""
        return list(self.cells.column(column, self.rows).to_pylist())

    def first_texts(self, column: int) -> list[str]:
        """A column's cells in the first rows of data."""
        return list(self.cells.column(column, self.rows[:TOP_ROWS]).to_pylist())

    def header_question(self, fault: str, key: str, column: int) -> InputError:
        """The error for a header that could be data. `key` would choose the `column` of names."""
        mend = keyed("Set `header: false`; or, if it is the header, ")
        if self.cells.lines[self.top] == 1:
            mend += keyed("`skip_rows: 0`.")
        elif not is_value(name := self.headings[column]):
            mend += keyed("`{key}: {name}`.", key=key, name=name)
        else:
            mend += "put a letter before each heading."
        return self.cells.error(self.top, None, fault + mend, key="header")

    def title_advice(self) -> str:
        """How to leave out the header, where the row below it could be the true one."""
        if len(self.rows) < 2 or _count_values(self.cells, self.rows[0]):
            return ""
        return _skip_title(self.cells, self.rows[0])

    def footer_advice(self, row: int) -> str:
        """How to leave out a row and all below it, where they are few enough to be notes."""
        if self.rows[-1] - row >= min(TOP_ROWS, len(self.rows) // 2):
            return ""
        count = len(self.cells) - row
        return keyed(" If the table ends above it, set `skip_footer: {n}`.", n=count)

    def misfit(self, row: int, options: Options) -> InputError:
        """The error for a row with too few or too many cells."""
        cells, top, widths = self.cells, self.top, self.cells.widths
        mark = "space" if cells.separator == " " else repr(cells.separator)
        message = (
            f"cut at each {mark}, it has {widths[row]} cells, but {cells.place(top)} has "
            f"{widths[top]}. Give each row all of its cells, quote names that hold a {mark}, "
        ) + keyed("or set `separator`.")
        usual = np.sort(widths[self.rows])[len(self.rows) // 2]
        full, own = self.rows[widths[self.rows] == usual], _count_values(cells, row)
        if widths[top] == usual:
            if row > full[-1] and 2 * own < usual - 1:
                message += self.footer_advice(row)
        elif options.header and widths[top] == usual - 1 and own:
            message += keyed(
                " If the column of names has no heading, as R writes it, set `{key}: 1`.",
                key=name_key(options),
            )
        elif _count_values(cells, top) < _count_values(cells, full[-1]):
            message += _skip_title(cells, full[0])
        return cells.error(row, None, message)

    def headed_by_values(self, columns: Array, options: Options) -> bool:
        """Whether all these headings could be values, so that the header could be data.

        `skip_rows` may be meant for a title alone. It vouches only for what is plainly labels:
        years, or a count of ten columns or more, that do not recur below.
        """
        headings = [self.headings[column].lower() for column in columns]
        for column, heading in zip(columns, headings, strict=True):
            # `n`, and with `skip_rows` also `present`, is a value only above other truth values.
            named = heading in TRUTHS and (len(heading) == 1 or options.skip_rows is not None)
            named = named and TRUTHS.keys().isdisjoint(map(str.lower, self.first_texts(column)))
            if (named or not is_value(heading)) and not is_code(heading, options):
                return False
        if options.skip_rows is None:
            return True
        below = next(self.cells.take(self.rows[:TOP_ROWS], columns))[1].unique().to_pylist()
        if all(map(_YEAR.fullmatch, headings)):
            return any(map(_YEAR.fullmatch, below))
        count = [*map(str, range(len(headings) + 1))]
        counted = len(headings) >= 10 and headings in (count[1:], count[:-1])
        return not counted or headings[-1] in below


def find_region(cells: Cells, options: Options) -> Region:
    """The region without titles, notes and empty columns. Refuses rows unlike the first."""
    end = len(cells) - options.skip_footer
    if end <= 0:
        raise InputError(f"leaves no rows of {cells.source}.", key="skip_footer")
    first = [cells.row(row) for row in range(min(end, TOP_ROWS))]
    named = _row_that_names_columns(first, options)
    top = 0
    if options.skip_rows is None:
        top = _below_title(cells, first, options.header) if named is None else named
    rows = np.arange(top + options.header, end)
    if not len(rows):
        raise cells.error(top, None, "there is a header but no data below it.", key="header")

    opening = [tidy(cell) for cell in first[top]]
    if options.header and lacks_corner(cells, opening, rows, options):
        opening.insert(0, "")
    _refuse_notes(cells, rows)
    width = len(opening)
    opening += [""] * (int(cells.widths[rows].max()) - width)
    blank = np.flatnonzero([not cell for cell in opening])
    filled = cells.first_filled(rows, blank)
    headings = opening if options.header else [""] * len(opening)
    columns = np.setdiff1d(np.arange(len(opening)), blank[filled < 0])
    region = Region(cells, top, headings, rows, columns, named == top or options.skip_rows == 0)
    if cells.separator is not None:
        misfits = filled[(filled >= 0) & (blank >= width)]
        if cells.separator == " " and options.content == "features":
            misfits = rows[cells.widths[rows] != width]
        if len(misfits) and (options.header or options.content == "features"):
            raise region.misfit(int(misfits.min()), options)

    omitted = locate_all(options.omit_columns, headings, "column", cells.source, key="omit_columns")
    if len(columns) and not options.header and options.layout != "long":
        # With no headings to show otherwise, an empty column amid the others is a missing one.
        columns = np.arange(columns[0], columns[-1] + 1)
    unheaded = options.header and len(columns) > 2 and not headings[columns[0]]
    if unheaded and _starts_with_row_numbers(cells, rows, columns, options):
        columns = columns[1:]
    columns = np.setdiff1d(columns, omitted)
    if not len(columns):
        raise InputError(f"leaves no columns of {cells.source}.", key="omit_columns")
    region = replace(region, columns=columns)
    if named != top and options.skip_rows is None:
        _refuse_heading_as_truth(region, options)
    return region


def name_key(options: Options) -> str:
    """The key that chooses the column which names a file's rows."""
    return "feature_column" if options.layout == "transposed" else "item_column"


def _count_values(cells: Cells, row: int) -> int:
    """The number of a row's cells that hold values. A letter such as `n` may be a heading."""
    return sum(is_value(text) for text in cells.row(row) if len(text) > 1 or text.isdigit())


def _skip_title(cells: Cells, first: int) -> str:
    place, above = cells.place(first), cells.lines[first] - 1
    return keyed(" If the table starts at {place}, set `skip_rows: {n}`.", place=place, n=above)


def _row_that_names_columns(first: list[list[str]], options: Options) -> int | None:
    words = (options.item_column, options.feature_column, options.value_column)
    wanted = {tidy(word).casefold() for word in words if word and not is_value(word)}
    if options.header and wanted:
        for row, cells in enumerate(first):
            if sum(map(bool, cells)) > 1 and wanted <= {tidy(cell).casefold() for cell in cells}:
                return row
    return None


def _below_title(cells: Cells, first: list[list[str]], header: bool) -> int:
    """The first row that is not plainly a title: one far emptier than the table, or set apart."""
    filled = [[at for at, cell in enumerate(row) if cell] for row in first]
    body = len(first) // 2
    full = max(map(len, filled[body:]))
    width = int(np.median(cells.widths[body : len(first)]))
    left = min(row[0] for row in filled[body:] if row) if full else 0
    for row, columns in enumerate(filled[:-1]):
        values = sum(is_value(first[row][at]) for at in columns[:100])
        words = 2 * values < min(len(columns), 100)
        apart = cells.lines[row + 1] > cells.lines[row] + 1
        if cells.separator == " ":
            title = words and (cells.widths[row] < width - 1 or cells.widths[row] > width)
            title = title and (apart or len(columns) == 1 or not values)
        elif header:
            # A header with a blank corner may have a single cell, but not at the table's left.
            sparse = len(columns) <= full // 2 and (full > 2 or columns[:1] <= [left])
            title = sparse or (words and apart and len(columns) < full - 1)
        else:
            # With blanks for zeros, a row of data may hold only its name.
            short = cells.separator is not None and cells.widths[row] < width
            title = not values and len(columns) <= full // 2 and (short or apart)
        if not title:
            return row
    return 0


def lacks_corner(cells: Cells, header: list[str], rows: Array, options: Options) -> bool:
    """Whether the header starts at the second column, as R writes it."""
    last = np.array([len(header)])
    if cells.separator is None or not header[-1] or np.median(cells.widths[rows]) != last[0] + 1:
        return False
    return bool(cells.first_filled(rows, last)[0] >= 0) and (
        header[0].casefold() not in NAME_HEADINGS
        or getattr(options, name_key(options)) == "1"
        or _starts_with_row_numbers(cells, rows, np.arange(2), options)
    )


def _starts_with_row_numbers(cells: Cells, rows: Array, columns: Array, options: Options) -> bool:
    """Whether the names come after a bare count of the rows, as pandas and R write by default."""
    first, second = (cells.column(column, rows[:1000]).to_pylist() for column in columns[:2])
    counts = all(text.isdecimal() for text in first) and len(set(first)) == len(first)
    names = mostly_words(second) and not any(is_code(text, options) for text in second)
    return counts and (names or options.layout == "long")


def _refuse_heading_as_truth(region: Region, options: Options) -> None:
    """Refuse a first row without numbers whose `n` or `present` heads a column of numbers."""
    cells, row = region.cells, region.rows[0]
    first = dict(enumerate(cells.row(row)))
    if any(is_value(text) for text in first.values() if text[-1:].isdigit()):
        return
    for column in (at for at in region.columns if first.get(at, "").lower() in TRUTHS):
        below = region.first_texts(column)[1:]
        if any(text[-1:].isdigit() for text in below) and not TRUTHS.keys() & map(str.lower, below):
            mend = _skip_title(cells, row) if options.header else HEADER_ADVICE
            above = cells.lines[region.top] - 1
            mend += keyed(" If it is a value, set `skip_rows: {n}`.", n=above)
            fault = f"{first[column]!r} could be a heading or a truth value."
            raise cells.error(row, column, fault + mend, key="header")


def _refuse_notes(cells: Cells, rows: Array) -> None:
    """Refuse lone cells that a gap sets apart at the end: they could pass for items."""
    for count, row in enumerate(rows[:0:-1][:TOP_ROWS], 1):
        if sum(map(bool, cells.row(row))) > 1:
            return
        if cells.lines[row] > cells.lines[row - 1] + 1 and sum(map(bool, cells.row(row - 1))) > 1:
            count += len(cells) - 1 - rows[-1]
            note = keyed("this looks like a note below the table. Set `skip_footer: {n}`.", n=count)
            raise cells.error(row, None, note, key="skip_footer")
