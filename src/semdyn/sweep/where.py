"""The key and the values that a user means by `--where key=…`."""

from contextlib import suppress

import numpy as np

from semdyn.arrays import Array
from semdyn.keys import rounded
from semdyn.sweep.schema import bare

# The dimensions whose positions may have names, in a coordinate such as `item_name`.
NAMED = ("item", "other_item", "feature", "pair")


def written_key(condition: str) -> str:
    """The key of `key=…` without its section, whether numbers or names follow."""
    return bare(condition.partition("=")[0].strip())


def key_in(condition: str) -> str:
    """The coordinate that `key=…` is about. Items, features and pairs may go by name."""
    key, text = written_key(condition), condition.partition("=")[2]
    words = text.strip("[] ").replace("..", ",").split(",")
    with suppress(ValueError):
        np.array([word for word in words if word.strip()], dtype=float)
        return key
    return f"{key}_name" if key in NAMED else key


def matches(values: Array, text: str) -> Array:
    """Which values `a,b` or `low..high` means. Raises `ValueError` for one that is absent."""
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
        words = [text] if text in labels else [word.strip() for word in text.strip("[]").split(",")]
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
    """A number as the sweep holds it: whole ones exactly, and others at 12 digits."""
    with suppress(ValueError):
        if whole:
            return int(text)
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number. Write a,b or low..high for several.") from None
    return int(value) if whole and value.is_integer() else rounded(value)
