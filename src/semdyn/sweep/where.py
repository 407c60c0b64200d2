"""Parses a condition such as `--where eps0=1e-8..1e-4`, and finds the values that it selects."""

from contextlib import suppress

import numpy as np

from semdyn.arrays import Array
from semdyn.keys import rounded
from semdyn.sweep.schema import bare

# The dimensions whose positions may have names, in a coordinate such as `item_name`.
NAMED = ("item", "other_item", "feature", "pair")


def key_in(condition: str) -> str:
    """Return the key of `key=…`, without its section."""
    return bare(condition.partition("=")[0].strip())


def text_in(condition: str) -> str:
    """Return what follows the key in `key=…`."""
    return condition.partition("=")[2].strip()


def uses_names(names: Array, text: str) -> bool:
    """Return whether `a,b` or `low..high` selects by name at all, and not only by position."""
    if _is_range(text):
        return bool(_in_numerals(names, text).any()) or text in names
    return any(word in names or not _is_number(word) for word in words_in(text))


def matches_named(positions: Array, names: Array, text: str) -> Array:
    """Return a mask of the items, features or pairs that a text selects.

    A word is taken as a name if it is one, and otherwise as a position. A range selects by name if
    all names are numbers and some lie within it.
    """
    if text in names:
        return matches(names, text)
    if _is_range(text):
        mask = _in_numerals(names, text)
        return mask if mask.any() else matches(positions, text)
    masks = [
        matches(names if word in names or not _is_number(word) else positions, word)
        for word in words_in(text)
    ]
    return np.asarray(np.any(masks, axis=0))


def _in_numerals(names: Array, text: str) -> Array:
    """Return a mask of the names in a range. It is all false unless they are all numbers."""
    with suppress(ValueError):
        return matches(np.array([float(name or "nan") for name in names.tolist()]), text)
    return np.zeros(len(names), dtype=bool)


def words_in(text: str) -> list[str]:
    """Return the values of `a,b` or `[a, b]`."""
    return [word.strip() for word in text.strip("[]").split(",")]


def _is_range(text: str) -> bool:
    return ".." in text and all(_is_number(end or "0") for end in text.split("..", 1))


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def matches(values: Array, text: str) -> Array:
    """Return a mask of the values in `a,b` or `low..high`. Raises `ValueError` if one is absent."""
    numeric, whole = values.dtype.kind in "iuf", values.dtype.kind in "iu"
    labels = [f"{v:.12g}" if numeric and not whole else str(v) for v in values.tolist()]
    if values.dtype == bool:
        labels, text = [label.lower() for label in labels], text.lower()
    if numeric and ".." in text:
        low, _, high = text.partition("..")
        first, last = sorted([_number(low or "-inf", whole), _number(high or "inf", whole)])
        mask = [first <= _number(label, whole) <= last for label in labels]
        absent = [] if any(mask) else [text]
    else:
        words = [text] if text in labels else words_in(text)
        if numeric:
            numbers = [_number(word, whole) for word in words]
            words = [str(n) if isinstance(n, int) else f"{n:.12g}" for n in numbers]
        wanted = set(words)
        mask, absent = [label in wanted for label in labels], sorted(wanted.difference(labels))
    if absent:
        shown = ", ".join(labels[:20]) + (", …" if len(labels) > 20 else ".")
        raise ValueError(f"the sweep has no {absent[0]}. It has {shown}")
    return np.array(mask)


def _number(text: str, whole: bool) -> float:
    """Parse a number as the sweep holds it: a whole one exactly, and any other at 12 digits."""
    with suppress(ValueError):
        if whole:
            return int(text)
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number. Write a,b or low..high for several.") from None
    return int(value) if whole and value.is_integer() else rounded(value)
