"""Names and numbers as they are shown."""

import math
import unicodedata
from collections.abc import Iterable

from semdyn.analysis.bootstrap import Interval

# Control characters, lone surrogates and line separators, and those that reverse the text's order.
_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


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


def bounds(found: Interval | None, form: str = ".3f") -> str:
    """`0.574 [0.250, 0.780]`."""
    if found is None or math.isnan(found.value):
        return "–"
    return "{} [{}, {}]".format(*(number(part, form) for part in found))


def counted(count: int, noun: str) -> str:
    """`1 item`, `2,526 features`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
