"""Names, numbers and lists as figures, reports and the terminal show them, in plain text.

Durations and sizes as people read them.
"""

import math
import os
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

# Control characters, lone surrogates and line separators, and those that reverse the text's order.
_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MAX_VALUE_LENGTH = 24


def printable(text: str) -> str:
    """Text in which whatever a terminal would obey is spelled out, as in `\\x1b`."""
    return "".join(
        letter.encode("unicode_escape").decode()
        if unicodedata.category(letter) in _CATEGORIES
        or unicodedata.bidirectional(letter) in _DIRECTIONS
        else letter
        for letter in text
    )


def short(name: str, length: int = 28) -> str:
    """A printable name that fits a figure or a cell."""
    name = printable(name)
    return name if len(name) <= length else f"{name[: length - 1]}…"


def names_text(names: Iterable[str], most: int = 30) -> str:
    """A list of names, cut off after `most`."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(short(name, 60) for name in names[:most]) + more


def number(value: float, form: str = "#.4g") -> str:
    """A number, or a dash for NaN."""
    return "–" if math.isnan(value) else f"{value:z{form}}".replace("-", "−").rstrip(".")


def bounds(found: tuple[float, float, float] | None, form: str = ".3f") -> str:
    """An estimate with its interval: `0.574 [0.250, 0.780]`."""
    if found is None or math.isnan(found[0]):
        return "–"
    return "{} [{}, {}]".format(*(number(part, form) for part in found))


def counted(count: int, noun: str) -> str:
    """A count with its noun: `1 item`, `2,526 features`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(parts: Iterable[str]) -> str:
    """A list in words: `a, b and c`."""
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def sentence(text: str) -> str:
    """Text with a capital first letter, and the rest left as it is."""
    return text[:1].upper() + text[1:]


def value_text(value: Any) -> str:
    """A value as it is printed.

    Args:
        value: A number, a truth value or text.

    Returns:
        Short plain text, such as `∞`, `0.25` or `true`.

    Example:
        >>> value_text(1e-16)
        '10⁻¹⁶'
    """
    value = np.asarray(value).item()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value).replace("-", "−")
    if not isinstance(value, float):
        text = str(value)
        return text if len(text) <= MAX_VALUE_LENGTH else f"…{text[1 - MAX_VALUE_LENGTH :]}"
    return number_text(value)


def number_text(value: float, digits: int = 4, *, power: bool = False) -> str:
    """A number, as a power of ten if it is very large or small, or if `power` asks for it."""
    sign, size = "−" if value < 0 else "", abs(value)
    if not math.isfinite(size):
        return "none" if math.isnan(size) else f"{sign}∞"
    if size == 0 or (1e-3 <= size < 1e5 and not power):
        return sign + np.format_float_positional(size, digits, fractional=False, trim="-")
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    factor = f"{float(mantissa):.{digits}g}×" if float(mantissa) != 1 else ""
    return f"{sign}{factor}10{str(int(exponent)).translate(_RAISED)}"


def value_texts(values: Iterable[Any]) -> list[str]:
    """Values that stand side by side, with as much detail as tells them apart."""
    items = [np.asarray(value).item() for value in values]
    texts = [value_text(item) for item in items]
    if len(set(texts)) == len(set(items)):
        return texts
    if isinstance(items[0], float):
        return [number_text(item, 12) for item in items]
    skip = max(0, len(os.path.commonprefix(items)) - 4)  # noqa: RUF071
    return [f"{'…' * (skip > 0)}{item[skip : skip + MAX_VALUE_LENGTH]}…" for item in items]


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"


def size(count: float) -> str:
    """A number of bytes."""
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= length:
            return f"{count / length:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB"
