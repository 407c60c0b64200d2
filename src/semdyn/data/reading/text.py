"""Text files: their encoding, their separator and their rows. The csv module undoes quotes."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import TextIO

from semdyn.data.reading.cells import JOINT, Cells, check_ahead
from semdyn.data.reading.numbers import is_code, is_value
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES = 50
_SAMPLE_BYTES = 1 << 22
_QUOTED = re.compile(r'"[^"]*"')
_LEADING_NAME = re.compile(r'"([^"]*)"(.)')
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[,;|\t]|$)')
_SPACED_DECIMAL_COMMAS = re.compile(r"\d,\d+ +-?\d+(?![^\s,])")
_SEPARATING_COMMA = re.compile(r"\D,|,\D|,\d+,")
_STRAY_QUOTES = keyed(
    "If quotes are part of the names, set `quotes: text`. "
    'Write out ditto marks, and write a quote inside a quoted cell as "".'
)

Line = tuple[int, str]  # its number from 1, and its text


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, so that a wrong encoding is an `InputError`."""
    try:
        "".encode(encoding)
    except LookupError:
        fault = f"{encoding} is unknown. Try utf-8, cp1252 or utf-16."
        raise InputError(fault, key="encoding") from None
    try:
        with path.open(encoding=encoding) as file:
            if "\0" in file.read(4096):
                raise UnicodeError
            file.seek(0)
            yield file
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name "
            + keyed("its encoding: `encoding: cp1252` for most Windows programs, or ")
            + keyed("`encoding: utf-16` for their 'Unicode text'."),
            key="encoding",
        ) from None


def read_text(path: Path, options: Options) -> Cells:
    """The cells of a delimited or space-separated file, below `skip_rows` or leading comments."""
    with open_text(path, options.encoding) as file:
        _refuse_huge(path, options)
        opening = file.readline(100)
        if opening.startswith("%%MatrixMarket"):
            raise InputError(
                f"{path.name} is a MatrixMarket file. End its name in .mtx.", key="path"
            )
        declared = re.match(r'"?sep=(.)"?$', opening)
        file.seek(0)
        lines: Iterator[Line] = enumerate(file, 1)
        lines = islice(lines, max(options.skip_rows or 0, bool(declared)), None)
        above = r"\s*$|#[\s#]" if options.skip_rows is None else r"\s*$"
        lines = dropwhile(lambda line: re.match(above, line[1]), lines)
        sample = list(islice(lines, _SAMPLE_LINES))
        top = "".join(text for _, text in sample)
        separator = _chosen(options) or (declared[1] if declared else _evident(top, options))
        records = _records(chain(sample, lines), separator, path.name, options)
        return Cells.from_records(records, path.name, separator)


def _chosen(options: Options) -> str | None:
    separator = _SEPARATORS.get(options.separator or "", options.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError("use comma, semicolon, tab, space or one character.", key="separator")
    return separator


def _evident(text: str, options: Options) -> str:
    """The separator that cuts most lines into equally many cells.

    Commas lose a tie, since they also occur in names and numbers.
    """
    text = text if options.quotes == "text" else _QUOTED.sub("q", text)
    lines = [line for line in text.split("\n") if line.strip()]

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(counts.values(), default=0)

    best = max("\t;|,", key=agreement)
    # A title and notes may outnumber the rows of a short table, but they seldom agree.
    common = 2 * sum(best in line for line in lines) > len(lines) or agreement(best) > 2
    spaced = Counter(len(line.split()) for line in lines if best not in line)
    if not common or spaced[len(lines[-1].split())] > 2 * agreement(best):
        return " "
    decimals = best == "," and any(map(_SPACED_DECIMAL_COMMAS.search, lines))
    return " " if decimals and not any(map(_SEPARATING_COMMA.search, lines[1:])) else best


def _refuse_huge(path: Path, options: Options) -> None:
    """Judge a large file's number of cells from its start."""
    if (size := path.stat().st_size) > _SAMPLE_BYTES:
        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES).decode(options.encoding, "replace")
        top = "\n".join(sample.splitlines()[:_SAMPLE_LINES])
        separator = _chosen(options) or _evident(top, options)
        lines = sample.count("\n") or 1
        cells = len(sample.split()) if separator == " " else sample.count(separator) + lines
        rows = lines * size // _SAMPLE_BYTES
        check_ahead(path.name, rows, cells // lines, size - rows * (cells // lines), options)


def _records(
    lines: Iterator[Line], separator: str, source: str, options: Options
) -> Iterator[Line]:
    """Each row's first line number and joined cells.

    The csv module makes an object of each cell, so it is spared the lines that do not need it.
    """
    record = ""
    for number, text in lines:
        if options.quotes == "text" or '"' not in text:
            record = _joined(text, separator)
        elif text.count('"') == 2 and (name := _LEADING_NAME.match(text)) and name[2] == separator:
            record = name[1] + JOINT + _joined(text[name.end() :], separator)
        else:
            row, taken = _quoted_row(chain([text], (more for _, more in lines)), separator)
            where = f"{source}, line {number}: a quote opens a cell "
            if row is None:
                raise InputError(where + "but does not close it. " + _STRAY_QUOTES, key="quotes")
            if _swallows_rows(row, taken, record, separator, options):
                where += f"that takes in the rows down to line {number + len(taken) - 1}. "
                mend = keyed("If the cell does run over these lines, set `quotes: enclose`. ")
                raise InputError(where + mend + _STRAY_QUOTES, key="quotes")
            record = JOINT.join(row)
        yield number, record


def _joined(text: str, separator: str) -> str:
    """A line's joined cells, if its quotes are text."""
    if separator == " ":
        text = text.strip().replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
    return text.replace(separator, JOINT)


def _quoted_row(lines: Iterator[str], separator: str) -> tuple[list[str] | None, list[str]]:
    """The cells of the next row, or None if a quote is left open, and the lines that it took."""
    taken = []

    def tidied(text: str) -> str:
        taken.append(text)
        if separator == " ":
            text = text.replace("\t", " ").strip() + "\n"
        return _SPACE_AFTER_QUOTE.sub('"', text)

    rows = csv.reader(map(tidied, lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(rows), taken
    except csv.Error:
        return None, taken


def _swallows_rows(
    row: list[str], lines: list[str], above: str, separator: str, options: Options
) -> bool:
    """Whether a row's lines could each be a row, as they are between two stray quotes.

    A true line break leaves too few cells on one side, or else prose where numbers should be.
    `above` is the record before the row.
    """
    if len(lines) == 1 or options.quotes == "enclose":
        return False
    cut = [[*map(str.strip, _joined(line, separator).split(JOINT))] for line in lines]
    widths = {len(row), above.count(JOINT) + 1} - {1} or {2}
    if min(len(cut[0]), len(cut[-1])) < min(widths):
        return False
    valued = [any(is_value(cell) or is_code(cell, options) for cell in cells) for cells in cut]
    if len(widths) == 1 and any(is_value(cell) for cell in row if cell[-1:].isdigit()):
        return 2 * sum(valued) > len(cut)
    return all(own or len(cells) <= max(widths) for own, cells in zip(valued, cut, strict=True))
