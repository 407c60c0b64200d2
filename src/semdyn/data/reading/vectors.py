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
from semdyn.data.limits import check_cells
from semdyn.data.reading.cells import JOINT, Cells
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.names import tidy
from semdyn.data.reading.numbers import is_value, read_numbers, recode_numbers
from semdyn.data.reading.options import Options, suit_vectors
from semdyn.data.reading.text import open_text
from semdyn.errors import InputError, keyed

# A first line that counts the words, and the numbers of each.
_COUNTS = re.compile(r"\s*(\d{1,12}) (\d{1,12})\s*")
_WORD = re.compile(r"[ \t]*([^ \t\n]*)")  # other white space can be part of a word

# The words, the length of a vector, the place of a row, and a reader of some rows and columns.
Vectors = tuple[list[str], int, Callable[[int], str], Callable[[Array, Array], Array]]


def holds_vectors(path: Path, options: Options) -> bool:
    """Whether `layout` says so, or the file does: by its two counts and a vector of that length."""
    if not suit_vectors(options):
        return options.layout == "vectors"
    if _binary_counts(path):
        return True
    with open_text(path, options.encoding) as file:
        first, second = file.readline(100), file.readline(1 << 20)
    counts, numbers = _COUNTS.fullmatch(first), _cut(second)[1:]
    return bool(counts and int(counts[2]) == len(numbers) > 1 and all(map(is_value, numbers)))


def open_vectors(path: Path, options: Options) -> LazyTable:
    """The table that has a row for each word."""
    counts = _binary_counts(path)
    if not counts and path.suffix.lower() == ".bin":
        fault = f"{path.name} is not in word2vec's binary form. Of fastText, use the .vec file."
        raise InputError(fault, key="path")
    words, size, place, read = _binary(path, counts, options) if counts else _text(path, options)

    def checked(rows: Array, columns: Array) -> Array:
        check_cells(path.name, len(rows), len(columns))
        return read(rows, columns)

    return LazyTable(
        Labels(path.name, len(words), words, place),
        Labels(path.name, size, None, lambda j: f"number {j + 1}"),
        checked,
        lambda i, j: f"{place(i)}, number {j + 1}",
    )


def _word(line: str) -> re.Match[str]:
    match = _WORD.match(line)
    assert match
    return match


def _cut(line: str) -> list[str]:
    word = _word(line)
    return [word[1], *line[word.end() :].split()]


def _text(path: Path, options: Options) -> Vectors:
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
    words = {number: tidy(_word(line)[1]) for number, line in islice(lines(), bool(counts), None)}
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
        return read_numbers(cells, np.arange(len(rows)), columns + 1, options)

    return list(words.values()), size, lambda i: f"line {numbers[i]}", read


def _binary_counts(path: Path) -> re.Match[str] | None:
    with path.open("rb") as file:
        binary = path.suffix.lower() == ".bin"
        return _COUNTS.fullmatch(file.readline(100).decode("latin-1")) if binary else None


def _binary(path: Path, counts: re.Match[str], options: Options) -> Vectors:
    """In word2vec's binary form, each word is followed by a space and by 32-bit floats."""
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

    return words, size, lambda i: f"word {i + 1}", read
