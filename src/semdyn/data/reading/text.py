"""The tokeniser of text files: their encoding, their separator and their quotes."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from semdyn.data.limits import check_cells
from semdyn.data.reading.cells import JOINT, Cells
from semdyn.data.reading.options import Options
from semdyn.errors import InputError

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES = 50
_SAMPLE_CHARACTERS = 1 << 22
_QUOTED = re.compile(r'"[^"]*"')
_LEADING_NAME = re.compile(r'"([^"]*)"(.)')
_SPACED_DECIMAL_COMMAS = re.compile(r"\d,\d+ +-?\d+(?![^\s,])")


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
            "its encoding: Windows programs write cp1252, or utf-16 for 'Unicode text'.",
            key="encoding",
        ) from None


def read_text(path: Path, options: Options) -> Cells:
    """The cells of a delimited or space-separated file, below `skip_rows` or leading comments."""
    with open_text(path, options.encoding) as file:
        _refuse_huge(path, file.read(_SAMPLE_CHARACTERS), options)
        file.seek(0)
        lines: Iterator[tuple[int, str]] = islice(enumerate(file, 1), options.skip_rows, None)
        filled = (pair for pair in lines if pair[1].strip())
        sample = list(islice(filled, 1))
        declared = None
        while sample and (note := re.match(r'"?sep=(.)"?$|#[\s#]', sample[0][1])):
            if note[1] is None and options.skip_rows is not None:
                break
            declared = note[1] or declared
            sample = list(islice(filled, 1))
        sample += islice(lines, _SAMPLE_LINES)
        separator = _chosen(options) or declared or _evident([line for _, line in sample])
        records = _records(chain(sample, lines), separator, path.name)
        return Cells.from_records(records, path.name, separator)


def _chosen(options: Options) -> str | None:
    if options.separator is None:
        return None
    separator = _SEPARATORS.get(options.separator, options.separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError("use comma, semicolon, tab, space or one character.", key="separator")
    return separator


def _evident(lines: list[str]) -> str:
    """The separator that cuts most lines into equally many cells.

    Commas lose a tie, since they also occur in names and numbers.
    """
    text = _QUOTED.sub("q", "".join(lines))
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
        separator = _chosen(options) or _evident(sample.splitlines(keepends=True)[:_SAMPLE_LINES])
        lines = sample.count("\n") or 1
        cells = len(sample.split()) if separator == " " else sample.count(separator) + lines
        size = len(sample.encode(options.encoding)) - len("".encode(options.encoding))  # no BOM
        rows = lines * path.stat().st_size // size
        check_cells(path.name, rows, cells // lines, verb="holds about")


def _records(
    lines: Iterator[tuple[int, str]], separator: str, source: str
) -> Iterator[tuple[int, str]]:
    """Join each row's cells. Only quotes need the csv module, which makes an object per cell."""
    for number, line in lines:
        if '"' not in line:
            yield number, _unquoted(line, separator)
        elif line.count('"') == 2 and (name := _LEADING_NAME.match(line)) and name[2] == separator:
            yield number, name[1] + JOINT + _unquoted(line[name.end() :], separator)
        else:
            if separator == " ":
                line = line.replace("\t", " ").strip()
            # A quoted cell may run over lines. A quote left open would swallow the rest.
            reader = csv.reader(
                chain([re.sub(r'" +(?=[,;|\t]|$)', '"', line)], (more for _, more in lines)),
                delimiter=separator,
                skipinitialspace=True,
                strict=True,
            )
            try:
                yield number, JOINT.join(next(reader))
            except csv.Error:
                raise InputError(
                    f"{source}, line {number}: a quote opens a cell but does not close it. "
                    'Quote the whole cell, and write a quote inside it as "".',
                    key="path",
                ) from None


def _unquoted(line: str, separator: str) -> str:
    if separator == " ":
        line = line.strip().replace("\t", " ")
        while "  " in line:
            line = line.replace("  ", " ")
    return line.replace(separator, JOINT)
