"""Files of word vectors, as word2vec, fastText and GloVe write them.

They hold millions of words, of which a few are wanted, so only the chosen rows become numbers.
"""

import mmap
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.cells import JOINT, Cells
from semdyn.data.reading.lazy_table import Labels, LazyTable, Reader
from semdyn.data.reading.names import tidy
from semdyn.data.reading.numbers import is_value, read_numbers, recode_numbers
from semdyn.data.reading.options import LAYOUTS, Options
from semdyn.data.reading.text import open_text
from semdyn.errors import InputError, keyed
from semdyn.keys import given

# A first line that counts the words, and the numbers of each.
_COUNTS = re.compile(r"\s*(\d{1,12}) (\d{1,12})\s*")
_SPACES = re.compile(r"[ \t]+")  # other white space can be part of a word


def holds_vectors(path: Path, options: Options) -> bool:
    """Whether `layout` says so, or the file does: by its two counts and a vector of that length."""
    plain = options.layout == "wide" and options.content == "features"
    above = options.skip_rows is None or (options.skip_rows == 1 and options.header)
    suited = all("vectors" in LAYOUTS.get(key, "vectors") for key in given(options))
    if not (plain and above and suited):
        return options.layout == "vectors"
    if path.suffix.lower() == ".bin":
        with path.open("rb") as raw:
            start = raw.readline(100).decode("latin-1")
        return "\0" in start or bool(_COUNTS.fullmatch(start))
    with open_text(path, options.encoding) as file:
        first, second = file.readline(100), file.readline(1 << 20)
    counts, numbers = _COUNTS.fullmatch(first), _cut(second)[1:]
    return bool(counts and int(counts[2]) == len(numbers) > 1 and all(map(is_value, numbers)))


def open_vectors(path: Path, options: Options) -> LazyTable:
    """The table that has a row for each word."""
    return (_binary if path.suffix.lower() == ".bin" else _text)(path, options)


def _table(
    path: Path, words: list[str], size: int, place: Callable[[int], str], read: Reader
) -> LazyTable:
    columns = Labels(path.name, size, None, lambda j: f"number {j + 1}")
    rows = Labels(path.name, len(words), words, place)
    return LazyTable(rows, columns, read, lambda i, j: f"{place(i)}, {columns.place(j)}")


def _cut(line: str, most: int = 0) -> list[str]:
    return _SPACES.split(line.strip(" \t\n"), most)


def _text(path: Path, options: Options) -> LazyTable:
    def lines() -> Iterator[tuple[int, str]]:
        with open_text(path, options.encoding) as file:
            numbered = islice(enumerate(file, 1), options.skip_rows, None)
            yield from (pair for pair in numbered if not pair[1].isspace())

    top = [line for _, line in islice(lines(), 2)]
    if not top or not (size := len(_cut(top[-1])) - 1):
        fault = f"{path.name} holds no word vectors. Each line needs a word, a space and numbers."
        raise InputError(fault, key="path")
    counts = _COUNTS.fullmatch(top[0]) if size > 1 else None
    size = int(counts[2]) if counts else len(_cut(top[0])) - 1
    words = {number: tidy(_cut(line, 1)[0]) for number, line in islice(lines(), bool(counts), None)}
    numbers = list(words)
    if counts and int(counts[1]) != len(words):
        raise InputError(
            f"{path.name} announces {int(counts[1]):,} words, but has {len(words):,}. Fetch it "
            + keyed("again or, if it was cut on purpose, set `skip_rows: {n}`.", n=numbers[0] - 1),
            key="path",
        )

    def read(rows: Array, columns: Array) -> Array:
        wanted = {numbers[row] for row in rows}
        records = ((n, JOINT.join(_cut(line))) for n, line in lines() if n in wanted)
        cells = Cells.from_records(records, path.name, " ")
        if len(misfits := np.flatnonzero(cells.widths != size + 1)):
            fault = f"a word and {size} numbers should stand here. Mend or remove the line."
            raise cells.error(int(misfits[0]), None, fault)

        def advise(row: int, _: int) -> str:
            header = keyed(" If this line is a header, set `skip_rows: {n}`.", n=numbers[0])
            return "Mend it." + ("" if rows[row] else header)

        return read_numbers(cells, np.arange(len(rows)), columns + 1, options, advise)

    return _table(path, list(words.values()), size, lambda i: f"line {numbers[i]}", read)


def _binary(path: Path, options: Options) -> LazyTable:
    """In word2vec's binary form, each word is followed by a space and by 32-bit floats."""
    with path.open("rb") as file:
        counts = _COUNTS.fullmatch(file.readline(100).decode("latin-1"))
    if not counts:
        fault = f"{path.name} is not in word2vec's binary form. Of fastText, use the .vec file."
        raise InputError(fault, key="path")
    words, starts, size, end = [], [], int(counts[2]), counts.end()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while (space := data.find(b" ", end)) >= 0:
            # word2vec cuts long words off, even within a character.
            words.append(tidy(data[end:space].decode(errors="replace")))
            starts.append(space + 1)
            end = space + 1 + 4 * size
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

    return _table(path, words, size, lambda i: f"word {i + 1}", read)
