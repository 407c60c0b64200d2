"""Finding the table among a file's cells: its header, its rows of data and its columns.

People put titles above a table, notes below it, and row numbers and empty columns beside it. What
is plainly one of those is left out. What could also be data is refused, with the key that settles
it, so that no row is ever lost in silence.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.cells import TRUTHS, Cells, is_code, is_value, mostly_words
from semdyn.data.reading.names import locate, locate_all, tidy, word_for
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
    """The rows and columns of a file's cells that hold the table."""

    cells: Cells
    top: int  # the header's row, or the first row of data
    headings: list[str]  # one for each column of the file; blank where there is none
    rows: Array  # the rows of data
    columns: Array  # the columns that hold anything, less `omit_columns`
    confirmed: bool  # whether the options prove the header: by a heading, or `skip_rows: 0`

    def column(self, word: str, key: str) -> int:
        """Return the column that `word`, the value of `key`, means."""
        return locate(word, self.headings, "column", self.cells.source, key=key)

    def label(self, column: int) -> str:
        """Return what a user should write to mean a column."""
        return word_for(column, self.headings)

    def texts(self, column: int) -> list[str]:
        return self.cells.texts(column, self.rows)

    def first_texts(self, column: int) -> list[str]:
        return self.cells.texts(column, self.rows[:TOP_ROWS])

    def header_question(self, fault: str, key: str, column: int) -> InputError:
        """Return the error for a header that could be data. `key` chooses the names' `column`."""
        fix = keyed("Set `header: false`; or, if it is the header, ")
        if self.cells.lines[self.top] == 1:
            fix += keyed("`skip_rows: 0`.")
        elif not is_value(self.headings[column]):
            fix += keyed("`{key}: {name}`.", key=key, name=self.headings[column])
        else:
            fix += "put a letter before each heading."
        return self.cells.error(self.top, None, fault + fix, key="header")

    def title_advice(self) -> str:
        """Advise skipping the header as a title, if the row below it could be the true header."""
        if len(self.rows) < 2 or _count_values(self.cells, self.rows[0]):
            return ""
        return _skip_title(self.cells, self.rows[0])

    def footer_advice(self, row: int) -> str:
        """Advise skipping a row and all below it, if they are few enough to be notes."""
        if self.rows[-1] - row >= min(TOP_ROWS, len(self.rows) // 2):
            return ""
        count = len(self.cells) - row
        return keyed(" If the table ends above it, set `skip_footer: {n}`.", n=count)

    def width_error(self, row: int, options: Options) -> InputError:
        """Return the error for a row with too few or too many cells."""
        cells, top, widths = self.cells, self.top, self.cells.widths
        mark = "space" if cells.separator == " " else repr(cells.separator)
        message = (
            f"cut at each {mark}, it has {widths[row]} cells, but {cells.place(top)} has "
            f"{widths[top]}. Give each row all of its cells, quote names that hold a {mark}, "
        ) + keyed("or set `separator`.")
        usual = np.sort(widths[self.rows])[len(self.rows) // 2]
        full, n_values = self.rows[widths[self.rows] == usual], _count_values(cells, row)
        if widths[top] == usual:
            if row > full[-1] and 2 * n_values < usual - 1:
                message += self.footer_advice(row)
        elif options.header and widths[top] == usual - 1 and n_values:
            message += keyed(
                " If the column of names has no heading, as R writes it, set `{key}: 1`.",
                key=name_key(options),
            )
        elif _count_values(cells, top) < _count_values(cells, full[-1]):
            message += _skip_title(cells, full[0])
        return cells.error(row, None, message)

    def headed_by_values(self, columns: Array, options: Options) -> bool:
        """Return whether these headings could all be values, so that the header could be data.

        `skip_rows` may have been set just to skip a title. So it confirms only headings that are
        plainly labels: years, or a count of ten columns or more, which do not recur below.
        """
        headings = [self.headings[column].lower() for column in columns]
        for column, heading in zip(columns, headings, strict=True):
            # `n`, and with `skip_rows` also `present`, is a value only above other truth values.
            named = (
                heading in TRUTHS
                and (len(heading) == 1 or options.skip_rows is not None)
                and TRUTHS.keys().isdisjoint(map(str.lower, self.first_texts(column)))
            )
            if (named or not is_value(heading)) and not is_code(heading, options):
                return False
        if options.skip_rows is None:
            return True
        below = next(self.cells.blocks(self.rows[:TOP_ROWS], columns))[1].unique().to_pylist()
        if all(map(_YEAR.fullmatch, headings)):
            return any(map(_YEAR.fullmatch, below))
        count = [*map(str, range(len(headings) + 1))]
        counted = len(headings) >= 10 and headings in (count[1:], count[:-1])
        return not counted or headings[-1] in below


def find_region(cells: Cells, options: Options) -> Region:
    """Find the table, without titles and empty columns. Refuse notes and ragged rows."""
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

    top_cells = [tidy(cell) for cell in first[top]]
    if options.header and lacks_corner(cells, top_cells, rows, options):
        top_cells.insert(0, "")
    _refuse_notes(cells, rows)
    width = len(top_cells)
    top_cells += [""] * (int(cells.widths[rows].max()) - width)
    blank = np.flatnonzero([not cell for cell in top_cells])
    filled = cells.first_filled(rows, blank)
    headings = top_cells if options.header else [""] * len(top_cells)
    columns = np.setdiff1d(np.arange(len(top_cells)), blank[filled < 0])
    region = Region(cells, top, headings, rows, columns, named == top or options.skip_rows == 0)
    if cells.separator is not None:
        misfits = filled[(filled >= 0) & (blank >= width)]
        if cells.separator == " " and options.content == "features":
            misfits = rows[cells.widths[rows] != width]
        if len(misfits) and (options.header or options.content == "features"):
            raise region.width_error(int(misfits.min()), options)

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
    """Return the key that chooses the column of row names."""
    return "feature_column" if options.layout == "transposed" else "item_column"


def _count_values(cells: Cells, row: int) -> int:
    """Count the values in a row. A single letter such as `n` may be a heading, and is none."""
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
    """Return the first row that is not plainly a title.

    The lower half of the `first` rows shows how full a row of the table is. A title is far emptier
    than that, or is mostly words and has an empty line below it.
    """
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
            other_width = cells.widths[row] not in (width - 1, width)
            title = words and other_width and (apart or len(columns) == 1 or not values)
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
    """Return whether the header lacks a cell above the row names, as R writes it."""
    last = len(header)
    if cells.separator is None or not header[-1] or np.median(cells.widths[rows]) != last + 1:
        return False
    if cells.first_filled(rows, np.array([last]))[0] < 0:  # the rows just end in a separator
        return False
    return (
        header[0].casefold() not in NAME_HEADINGS
        or getattr(options, name_key(options)) == "1"
        or _starts_with_row_numbers(cells, rows, np.arange(2), options)
    )


def _starts_with_row_numbers(cells: Cells, rows: Array, columns: Array, options: Options) -> bool:
    """Return whether the names follow bare row numbers, as pandas and R write by default."""
    first, second = (cells.texts(column, rows[:1000]) for column in columns[:2])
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
            fix = _skip_title(cells, row) if options.header else HEADER_ADVICE
            above = cells.lines[region.top] - 1
            fix += keyed(" If it is a value, set `skip_rows: {n}`.", n=above)
            fault = f"{first[column]!r} could be a heading or a truth value."
            raise cells.error(row, column, fault + fix, key="header")


def _refuse_notes(cells: Cells, rows: Array) -> None:
    """Refuse single cells after an empty line at the end, which could pass for items."""
    for count, row in enumerate(rows[:0:-1][:TOP_ROWS], 1):
        if sum(map(bool, cells.row(row))) > 1:
            return
        if cells.lines[row] > cells.lines[row - 1] + 1 and sum(map(bool, cells.row(row - 1))) > 1:
            count += len(cells) - 1 - rows[-1]
            note = keyed("this looks like a note below the table. Set `skip_footer: {n}`.", n=count)
            raise cells.error(row, None, note, key="skip_footer")
