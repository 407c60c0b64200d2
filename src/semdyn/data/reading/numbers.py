"""The exact conversion of cells to numbers: decimal marks, truth values and codes."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdyn.arrays import Array
from semdyn.data.reading.cells import Cells, Strings
from semdyn.data.reading.names import is_plain, quoted, tidy
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

# Spreadsheets write truth values in the language of their menus.
_TRUE = ("true", "t", "yes", "y", "present", "wahr", "vrai", "verdadero", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "absent", "falsch", "faux", "falso", "onwaar")
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-", "–", "—")
_INFINITE = ("inf", "+inf", "-inf", "infinity", "-infinity")
TRUTHS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
_WORDS = TRUTHS | dict.fromkeys(_MISSING + _INFINITE, np.nan)
_TO_ASCII = {ord("−"): ord("-")} | {code + 0xFEE0: code for code in b"0123456789+-.,"}  # full width
# A number whose marks could part thousands.
GROUPED = r"\d{1,3}(?:[.,]\d{3})+"
# The separators of files whose point is a decimal point: commas, and none in a sheet or Parquet.
_DECIMAL_POINT = (",", None)


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def parse(text: str, mark: str) -> float | None:
    """A cell's number with `mark` as the decimal mark, NaN if missing, or None if it is text."""
    text = tidy(text).lower().translate(_TO_ASCII)
    if text in _WORDS:
        return _WORDS[text]
    if not _NUMBER[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(mark, "."))


def _number_in(text: str) -> float | None:
    """What `parse` gives with the point as the decimal mark, or else with the comma."""
    return parse(text, ",") if (value := parse(text, ".")) is None else value


def is_value(text: str) -> bool:
    """Whether a cell could be a value, present or missing."""
    return _number_in(text) is not None


def is_missing(text: str) -> bool:
    return tidy(text).lower() in _MISSING


def mostly_words(texts: list[str]) -> bool:
    """Whether cells look like names. NA may be a name or a gap, and counts for neither."""
    values = list(map(_number_in, texts[:1000]))
    return values.count(None) >= max(1, sum(v is not None and not np.isnan(v) for v in values))


def codes(options: Options) -> dict[str | float, float]:
    """What `recode` replaces, words in lower case or numbers, with the value of each."""
    found: dict[str | float, float] = {}
    for entry in options.recode:
        code, equals, meaning = (tidy(part).lower() for part in entry.rpartition("="))
        value = np.nan if meaning == "missing" else parse(meaning, ".")
        if not equals or not meaning or value is None:
            raise InputError(f"{quoted(entry)} is not like x=1 or -999=missing.", key="recode")
        found[float(code) if re.fullmatch(r"-?\d+(\.\d+)?", code) else code] = value
    return found


def is_code(text: str, options: Options) -> bool:
    """Whether `recode` gives a cell a meaning."""
    return any(tidy(entry.rpartition("=")[0]).lower() == text.lower() for entry in options.recode)


def recode_numbers(values: Array, options: Options) -> Array:
    """Replace numeric codes, and infinities by NaN, in place."""
    changes = [(values == k, new) for k, new in codes(options).items() if isinstance(k, float)]
    for where, new in changes:
        values[where] = new
    values[np.isinf(values)] = np.nan
    return values


def advise_recoding(text: str) -> str:
    """The mend for a cell that holds text among numbers."""
    if not is_plain(text := tidy(text)):
        return keyed("Mend it, or say what it stands for with `recode`.")
    return keyed(
        "Mend it, or say what it stands for, as in `recode: [{x}=1]` or `recode: [{x}=missing]`.",
        x=text,
    )


def read_numbers(
    cells: Cells,
    rows: Array,
    columns: Array,
    options: Options,
    advise: Callable[[int, int], str] | None = None,
) -> Array:
    """The values, (row, column), of a rectangle of cells, with NaN where they are missing.

    `advise` gives the mend for a cell, at a row and column of the file, that holds other text.
    By default that is to recode it.
    """
    words = {code: value for code, value in codes(options).items() if isinstance(code, str)}
    mark = cache(lambda: decimal_mark(cells, rows, columns, options))
    values = np.empty((len(rows), len(columns)))
    for span, strings in cells.take(rows, columns):
        # Where the point may mark thousands, a clean conversion proves nothing.
        doubt = options.decimal == "comma" or cells.separator not in _DECIMAL_POINT
        doubt = doubt and pc.any(pc.match_substring(strings, ".")).as_py()
        block = None if doubt or words else _convert(strings, ".")
        if block is None and not words:
            block = _convert(strings, mark())
        if block is not None:
            block = recode_numbers(block, options)
        else:
            encoded = strings.dictionary_encode()
            texts, index = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
            parsed = [parse(text, mark()) for text in texts]
            known = recode_numbers(np.array(parsed, dtype=float), options)
            for at, text in enumerate(texts):
                if words and (word := tidy(text).lower()) in words:
                    known[at] = words[word]
                elif parsed[at] is None:
                    i, j = divmod(int(np.argmax(index == at)), len(columns))
                    row, column = int(rows[span][i]), int(columns[j])
                    mend = advise(row, column) if advise else advise_recoding(text)
                    raise cells.error(row, column, f"{quoted(text)} is not a number. " + mend)
            block = known[index]
        values[span] = block.reshape(-1, len(columns))
    return values


def _convert(strings: Strings, mark: str) -> Array | None:
    """Convert plain numbers and blanks in bulk; None if there is anything else."""
    if mark == ",":
        if pc.any(pc.match_substring(strings, ".")).as_py():
            return None
        strings = pc.replace_substring(strings, ",", ".")
    if pc.any(blank := pc.is_in(strings, pa.array(["", "NA"]))).as_py():
        strings = pc.if_else(blank, "nan", strings)
    try:
        strings[:64].cast(pa.float64())  # a cast that fails is slow, so try a few cells first
        return np.array(strings.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def decimal_mark(cells: Cells, rows: Array, columns: Array, options: Options) -> str:
    """The mark that the numbers themselves prove. 1,234 and 1.234 prove nothing."""
    if options.decimal is not None:
        return "," if options.decimal == "comma" else "."

    def first(mark: str, pattern: str) -> tuple[int, int, str] | None:
        for span, strings in cells.take(rows, columns):
            if pc.any(pc.match_substring(strings, mark)).as_py():
                hits = pc.match_substring_regex(strings, rf"^[+\-−]?(?:{pattern})$")
                if (at := pc.index(hits, True).as_py()) >= 0:
                    i, j = divmod(at, len(columns))
                    return int(rows[span][i]), int(columns[j]), strings[at].as_py()
        return None

    def proof(mark: str, other: str) -> tuple[int, int, str] | None:
        m, o = re.escape(mark), re.escape(other)
        return first(
            mark,
            rf"\d*{m}(\d{{1,2}}|\d{{4,}}|\d*[eE][+-]?\d+)|(0\d*|\d{{4,}})?{m}\d{{3}}"
            rf"|\d{{1,3}}([{o}'’\pZ]\d{{3}})+{m}\d+",
        )

    point, comma = proof(".", ","), proof(",", ".")
    if not (point or comma):  # a mark that a number has twice parts thousands
        point, comma = (first(mark, rf"\d{{1,3}}([{mark}]\d{{3}}){{2,}}") for mark in ",.")
    if cells.separator in _DECIMAL_POINT:
        point = point or first(".", r"[\d,]*\.\d[^,.]*")
    if point and comma:
        fault = f"{quoted(comma[2])} needs the comma as its decimal mark, but {quoted(point[2])} "
        fault += f"at {cells.place(*point[:2])} seems to have the point. Use one mark throughout, "
        fault += keyed("or name it as `decimal`.")
        raise cells.error(*comma[:2], fault, key="decimal")
    if point or comma:
        return "." if point else ","
    for mark in ",.":
        if unclear := first(mark, GROUPED):
            fault = f"in {quoted(unclear[2])}, the {unclear[2][-4]!r} could mark decimals or "
            fault += "thousands. Say which is the decimal mark, "
            fault += keyed("with `decimal: point` or `decimal: comma`.")
            raise cells.error(*unclear[:2], fault, key="decimal")
    return "."
