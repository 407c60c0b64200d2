"""Text files: their encoding and their separator. The csv module cuts them into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from statistics import median_high
from typing import TextIO

from semdyn.data.limits import check_cells
from semdyn.data.reading.cells import JOINT, Cells
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES = 50
_SAMPLE_CHARACTERS = 1 << 22
_QUOTED = re.compile(r'"[^"]*"')
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[,;|\t]|$)')
_SPACED_DECIMAL_COMMAS = re.compile(r"\d,\d+ +-?\d+(?![^\s,])")

Line = tuple[int, str]  # its number from 1, and its text


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, so that a wrong encoding is an `InputError`."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"{encoding} is unknown. Try utf-8, cp1252 or utf-16.", key="encoding"
        ) from None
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
        _refuse_huge(path, file.read(_SAMPLE_CHARACTERS), options)
        file.seek(0)
        declared = re.match(r'"?sep=(.)"?$', file.readline(100))
        file.seek(0)
        lines: Iterator[Line] = enumerate(file, 1)
        lines = islice(lines, max(options.skip_rows or 0, bool(declared)), None)
        above = r"\s*$|#[\s#]" if options.skip_rows is None else r"\s*$"
        lines = dropwhile(lambda line: re.match(above, line[1]), lines)
        sample = list(islice(lines, _SAMPLE_LINES))
        texts = [text for _, text in sample]
        separator = _chosen(options) or (declared[1] if declared else _evident(texts, options))
        whole = (text for text in texts if text.strip() and text.count('"') % 2 == 0)
        usual = median_high([_width(_QUOTED.sub("q", text), separator) for text in whole] or [0])
        records = _records(chain(sample, lines), separator, usual, path.name, options)
        return Cells.from_records(records, path.name, separator)


def _chosen(options: Options) -> str | None:
    if options.separator is None:
        return None
    separator = _SEPARATORS.get(options.separator, options.separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError("use comma, semicolon, tab, space or one character.", key="separator")
    return separator


def _evident(lines: list[str], options: Options) -> str:
    """The separator that cuts most lines into equally many cells.

    Commas lose a tie, since they also occur in names and numbers.
    """
    text = "".join(lines) if options.quotes == "text" else _QUOTED.sub("q", "".join(lines))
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
    return " " if best == "," and _decimal_commas_between_spaces(lines) else best


def _decimal_commas_between_spaces(lines: list[str]) -> bool:
    return any(_SPACED_DECIMAL_COMMAS.search(line) for line in lines) and not any(
        re.search(r"\D,|,\D|,\d+,", line) for line in lines[1:]
    )


def _refuse_huge(path: Path, sample: str, options: Options) -> None:
    """Judge a large file's number of cells from its start."""
    if len(sample) == _SAMPLE_CHARACTERS:
        first = sample.splitlines(keepends=True)[:_SAMPLE_LINES]
        separator = _chosen(options) or _evident(first, options)
        lines = sample.count("\n") or 1
        cells = len(sample.split()) if separator == " " else sample.count(separator) + lines
        size = len(sample.encode(options.encoding)) - len("".encode(options.encoding))  # no BOM
        rows = lines * path.stat().st_size // size
        check_cells(path.name, rows, cells // lines, verb="holds about")


def _records(
    lines: Iterator[Line], separator: str, usual: int, source: str, options: Options
) -> Iterator[Line]:
    """Each row's first line number and joined cells. Most lines have `usual` cells."""
    taken: list[Line] = []  # the lines of the row that is being cut
    quoting = options.quotes != "text"

    def texts() -> Iterator[str]:
        for number, text in lines:
            taken.append((number, text))
            if separator == " ":
                text = text.replace("\t", " ").strip() + "\n"
            yield _SPACE_AFTER_QUOTE.sub('"', text) if quoting and '"' in text else text

    def refusal(fault: str, mend: str = "") -> InputError:
        mend = keyed("If quotes are part of the names, set `quotes: text`. ") + mend
        mend += 'Write out ditto marks, and write a quote inside a quoted cell as "".'
        return InputError(f"{source}, line {taken[0][0]}: {fault}. " + mend, key="quotes")

    quote = '"' if quoting else None
    rows = csv.reader(
        texts(), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    try:
        for row in rows:
            if (
                len(taken) > 1
                and options.quotes == "auto"
                and _swallows_rows(taken, len(row), usual, separator)
            ):
                raise refusal(
                    f"a quote opens a cell that takes in the rows down to line {taken[-1][0]}",
                    keyed("If the cell does run over these lines, set `quotes: enclose`. "),
                )
            yield taken[0][0], JOINT.join(row)
            taken.clear()
    except csv.Error:
        if quoting and '"' in taken[0][1]:
            raise refusal("a quote opens a cell but does not close it") from None
        fault = f"{source}, line {taken[0][0]}: a cell is too long. Say what separates the cells."
        raise InputError(fault, key="separator") from None


def _swallows_rows(lines: list[Line], cells: int, usual: int, separator: str) -> bool:
    """Whether the first and the last of a row's lines would each be a row without the quotes.

    Two stray quotes leave them so, while a cell with a true line break cuts its row in two.
    """
    whole = min((width for width in (cells, usual) if width > 1), default=2)
    return min(_width(lines[at][1], separator) for at in (0, -1)) >= whole


def _width(text: str, separator: str) -> int:
    """The number of cells in a line, if its quotes are text."""
    return len(text.split()) if separator == " " else text.count(separator) + 1
