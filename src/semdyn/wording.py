"""Plain-text formatting of names, numbers and lists, for figures, reports and the terminal."""

import math
import os
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

# The Unicode categories of control characters, lone surrogates and line separators.
_CONTROL_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
# The bidirectional classes of the characters that change the order in which text is shown.
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MAX_VALUE_LENGTH = 24


def printable(text: str) -> str:
    """Escape the characters that a terminal would interpret, as in `\\x1b`."""
    return "".join(
        letter.encode("unicode_escape").decode()
        if unicodedata.category(letter) in _CONTROL_CATEGORIES
        or unicodedata.bidirectional(letter) in _DIRECTION_CONTROLS
        else letter
        for letter in text
    )


def short(name: str, length: int = 28) -> str:
    """Make a name printable, and truncate it to `length` characters."""
    name = printable(name)
    return name if len(name) <= length else f"{name[: length - 1]}…"


def names_text(names: Iterable[str], most: int = 30) -> str:
    """Join up to `most` names with commas, and count the rest: `a, b and 3 more`."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(short(name, 60) for name in names[:most]) + more


def number(value: float, form: str = "#.4g") -> str:
    """Format a number with a true minus sign, or NaN as a dash."""
    return "–" if math.isnan(value) else f"{value:z{form}}".replace("-", "−").rstrip(".")


def counted(count: int, noun: str) -> str:
    """Format a count with its noun: `1 item`, `2,526 features`."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def listed(parts: Iterable[str]) -> str:
    """Join words as a sentence does: `a, b and c`."""
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def sentence(text: str) -> str:
    """Capitalise the first letter, and leave the rest unchanged."""
    return text[:1].upper() + text[1:]


def value_text(value: Any) -> str:
    """Format the value of a key for a label or a caption.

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
    """Format a number, as a power of ten if it is very large or small, or if `power` is set."""
    sign, size = "−" if value < 0 else "", abs(value)
    if not math.isfinite(size):
        return "none" if math.isnan(size) else f"{sign}∞"
    if size == 0 or (1e-3 <= size < 1e5 and not power):
        return sign + np.format_float_positional(size, digits, fractional=False, trim="-")
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    factor = f"{float(mantissa):.{digits}g}×" if float(mantissa) != 1 else ""
    return f"{sign}{factor}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"


def value_texts(values: Iterable[Any]) -> list[str]:
    """Format several values with enough detail to tell them apart."""
    items = [np.asarray(value).item() for value in values]
    texts = [value_text(item) for item in items]
    if len(set(texts)) == len(set(items)):
        return texts
    if isinstance(items[0], float):
        return [number_text(item, 12) for item in items]
    skip = max(0, len(os.path.commonprefix(items)) - 4)  # noqa: RUF071
    lead = "…" if skip else ""
    return [f"{lead}{item[skip : skip + MAX_VALUE_LENGTH]}…" for item in items]


def duration(seconds: float) -> str:
    """Format a duration in the largest unit that it holds at least twice: `90 s`, `2.5 h`."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} s"


def size(count: float) -> str:
    """Format a number of bytes: `40 kB`, `1.2 GB`."""
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= length:
            return f"{count / length:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB"
