"""Text files: delimited tables, and word vectors as word2vec, fastText and GloVe write them."""

import csv
import mmap
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.cells import (
    JOINT,
    Cells,
    check_estimate,
    is_code,
    is_value,
    read_numbers,
    recode_numbers,
    split_records,
)
from semdyn.data.reading.lazy_table import Labels, LazyTable, ReadValues
from semdyn.data.reading.names import tidy
from semdyn.data.reading.options import LAYOUTS, Options
from semdyn.errors import InputError, keyed
from semdyn.keys import given

# The start of a file, from which its form and its size are judged.
SAMPLE_ROWS, SAMPLE_BYTES = 50, 1 << 22
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_LEADING_NAME = re.compile(r'"([^"]*)"(.)')
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[,;|\t]|$)')
_SPACED_DECIMAL_COMMAS = re.compile(r"\d,\d+ +-?\d+(?![^\s,])")
_SEPARATING_COMMA = re.compile(r"\D,|,\D|,\d+,")
_STRAY_QUOTES = keyed(
    "If quotes are part of the names, set `quotes: text`. "
    'Write out ditto marks, and write a quote inside a quoted cell as "".'
)
_COUNTS = re.compile(r"\s*(\d{1,12}) (\d{1,12})\s*")  # of the words, and of each one's numbers
_SPACES = re.compile(r"[ \t]+")  # other white space can be part of a word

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
    """Read a delimited or space-separated file, below `skip_rows` or its leading comments."""
    with open_text(path, options.encoding) as file:
        _check_size(path, options)
        first_line = file.readline(100)
        if first_line.startswith("%%MatrixMarket"):
            fault = f"{path.name} is a MatrixMarket file. End its name in .mtx."
            raise InputError(fault, key="path")
        declaration = re.match(r'"?sep=(.)"?$', first_line)  # Excel's way to name the separator
        file.seek(0)
        skipped = 1 if declaration and not options.skip_rows else options.skip_rows
        preamble = r"\s*$|#[\s#]" if options.skip_rows is None else r"\s*$"
        numbered = islice(enumerate(file, 1), skipped, None)
        lines = dropwhile(lambda line: re.match(preamble, line[1]), numbered)
        sample = list(islice(lines, SAMPLE_ROWS))
        if declaration and options.separator is None:
            separator = declaration[1]
        else:
            separator = _separator("".join(text for _, text in sample), options)
        records = _records(chain(sample, lines), separator, path.name, options)
        return split_records(records, path.name, separator)


def _separator(sample: str, options: Options) -> str:
    """Return the separator that is set, or else the one that cuts most lines into equal widths.

    Commas lose a tie, since they also occur in names and numbers.
    """
    if options.separator is not None:
        separator = _SEPARATORS.get(options.separator, options.separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError("use comma, semicolon, tab, space or one character.", key="separator")
        return separator
    if options.quotes != "text":
        sample = re.sub(r'"[^"]*"', "q", sample)
    lines = [line for line in sample.split("\n") if line.strip()]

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


def _check_size(path: Path, options: Options) -> None:
    size = path.stat().st_size
    if size > SAMPLE_BYTES:
        with path.open("rb") as file:
            sample = file.read(SAMPLE_BYTES).decode(options.encoding, "replace")
        separator = _separator("\n".join(sample.splitlines()[:SAMPLE_ROWS]), options)
        lines = max(sample.count("\n"), 1)
        cells = len(sample.split()) if separator == " " else sample.count(separator) + lines
        rows, columns = lines * size // SAMPLE_BYTES, cells // lines
        check_estimate(path.name, rows, columns, size - rows * columns, options)


def _records(
    lines: Iterator[Line], separator: str, source: str, options: Options
) -> Iterator[Line]:
    """Yield each row's first line number and its joined cells.

    The csv module undoes quotes. It makes a Python object of each cell, so it is spared the lines
    that have no quotes, or only those that R puts around a row's name.
    """
    record = ""
    for number, text in lines:
        if options.quotes == "text" or '"' not in text:
            record = _joined(text, separator)
            yield number, record
            continue
        name = _LEADING_NAME.match(text)
        if name and name[2] == separator and text.count('"') == 2:
            record = name[1] + JOINT + _joined(text[name.end() :], separator)
        else:
            row, taken = _quoted_row(chain([text], (more for _, more in lines)), separator)
            fault = f"{source}, line {number}: a quote opens a cell "
            if row is None:
                raise InputError(fault + "but does not close it. " + _STRAY_QUOTES, key="quotes")
            if _swallows_rows(row, taken, record, separator, options):
                fault += f"that takes in the rows down to line {number + len(taken) - 1}. "
                fix = keyed("If the cell does run over these lines, set `quotes: enclose`. ")
                raise InputError(fault + fix + _STRAY_QUOTES, key="quotes")
            record = JOINT.join(row)
        yield number, record


def _joined(text: str, separator: str) -> str:
    if separator == " ":
        text = text.strip().replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
    return text.replace(separator, JOINT)


def _quoted_row(lines: Iterator[str], separator: str) -> tuple[list[str] | None, list[str]]:
    """Return the next row's cells, or None if a quote is left open, and the lines that it took."""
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
    row: list[str], lines: list[str], previous: str, separator: str, options: Options
) -> bool:
    """Return whether each of a row's lines could be a row, as between two stray quotes.

    A true line break in a cell leaves too few cells on one side, or else prose where numbers
    should be. The `previous` record shows how wide a row is.
    """
    if len(lines) == 1 or options.quotes == "enclose":
        return False
    cut = [[cell.strip() for cell in _joined(line, separator).split(JOINT)] for line in lines]
    widths = {len(row), previous.count(JOINT) + 1} - {1}
    if not widths:
        widths = {2}
    if min(len(cut[0]), len(cut[-1])) < min(widths):
        return False
    valued = [any(is_value(cell) or is_code(cell, options) for cell in cells) for cells in cut]
    if len(widths) == 1 and any(is_value(cell) for cell in row if cell[-1:].isdigit()):
        return 2 * sum(valued) > len(cut)
    return all(own or len(cells) <= max(widths) for own, cells in zip(valued, cut, strict=True))


def holds_vectors(path: Path, options: Options) -> bool:
    """Return whether `layout` says so, or the file does: by two counts and a vector that fits."""
    plain = options.layout == "wide" and options.content == "features"
    from_top = options.skip_rows is None or (options.skip_rows == 1 and options.header)
    keys_apply = all("vectors" in LAYOUTS[key] for key in given(options) if key in LAYOUTS)
    if not (plain and from_top and keys_apply):
        return options.layout == "vectors"
    if path.suffix.lower() == ".bin":
        with path.open("rb") as raw:
            start = raw.readline(100).decode("latin-1")
        return "\0" in start or bool(_COUNTS.fullmatch(start))
    with open_text(path, options.encoding) as file:
        first, second = file.readline(100), file.readline(1 << 20)
    counts, numbers = _COUNTS.fullmatch(first), _split(second)[1:]
    return bool(counts and int(counts[2]) == len(numbers) > 1 and all(map(is_value, numbers)))


def open_vectors(path: Path, options: Options) -> LazyTable:
    """Locate word vectors. A file holds millions, so only the chosen rows ever become cells."""
    if path.suffix.lower() == ".bin":
        return _open_binary_vectors(path, options)

    def lines() -> Iterator[Line]:
        with open_text(path, options.encoding) as file:
            numbered = islice(enumerate(file, 1), options.skip_rows, None)
            yield from (line for line in numbered if not line[1].isspace())

    top = [text for _, text in islice(lines(), 2)]
    if not top or len(_split(top[-1])) == 1:
        fault = f"{path.name} holds no word vectors. Each line needs a word, a space and numbers."
        raise InputError(fault, key="path")
    counts = _COUNTS.fullmatch(top[0]) if len(_split(top[-1])) > 2 else None
    size = int(counts[2]) if counts else len(_split(top[0])) - 1
    body = islice(lines(), 1 if counts else 0, None)
    words = {number: tidy(_split(text, 1)[0]) for number, text in body}
    numbers = list(words)
    if counts and int(counts[1]) != len(words):
        raise InputError(
            f"{path.name} announces {int(counts[1]):,} words, but has {len(words):,}. Fetch it "
            + keyed("again or, if it was cut on purpose, set `skip_rows: {n}`.", n=numbers[0] - 1),
            key="path",
        )

    def read(rows: Array, columns: Array) -> Array:
        wanted = {numbers[row] for row in rows}
        records = ((n, JOINT.join(_split(text))) for n, text in lines() if n in wanted)
        cells = split_records(records, path.name, " ")
        if (cells.widths != size + 1).any():
            fault = f"a word and {size} numbers should stand here. Fix or remove the line."
            raise cells.error(int(np.argmax(cells.widths != size + 1)), None, fault)

        def advise(row: int, _: int) -> str:
            if rows[row] > 0:
                return "Fix it."
            return keyed("Fix it. If this line is a header, set `skip_rows: {n}`.", n=numbers[0])

        return read_numbers(cells, np.arange(len(rows)), columns + 1, options, advise)

    return _vector_table(path, list(words.values()), size, lambda i: f"line {numbers[i]}", read)


def _open_binary_vectors(path: Path, options: Options) -> LazyTable:
    """Locate vectors in word2vec's binary form: each word, a space, and then 32-bit floats."""
    with path.open("rb") as file:
        counts = _COUNTS.fullmatch(file.readline(100).decode("latin-1"))
    if not counts:
        fault = f"{path.name} is not in word2vec's binary form. Of fastText, use the .vec file."
        raise InputError(fault, key="path")
    words, starts, size, end = [], [], int(counts[2]), counts.end()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        space = data.find(b" ", end)
        while space >= 0:
            # word2vec cuts long words off, even within a character.
            words.append(tidy(data[end:space].decode(errors="replace")))
            starts.append(space + 1)
            end = space + 1 + 4 * size
            space = data.find(b" ", end)
        if len(words) != int(counts[1]) or not 0 <= len(data) - end <= 1:
            fault = f"{path.name} is cut short, or is not in word2vec's binary form. "
            raise InputError(fault + "Fetch it again, or save the vectors as text.", key="path")

    def read(rows: Array, columns: Array) -> Array:
        values = np.empty((len(rows), len(columns)))
        with path.open("rb") as file:
            for vector, row in zip(values, rows, strict=True):
                file.seek(starts[row])
                vector[:] = np.frombuffer(file.read(4 * size), "<f4")[columns]
        return recode_numbers(values, options)

    return _vector_table(path, words, size, lambda i: f"word {i + 1}", read)


def _vector_table(
    path: Path, words: list[str], size: int, place: Callable[[int], str], read: ReadValues
) -> LazyTable:
    rows = Labels(path.name, len(words), words, place)
    columns = Labels(path.name, size, None, lambda j: f"number {j + 1}")
    return LazyTable(rows, columns, read, lambda i, j: f"{place(i)}, {columns.place(j)}")


def _split(line: str, limit: int = 0) -> list[str]:
    return _SPACES.split(line.strip(" \t\n"), limit)
