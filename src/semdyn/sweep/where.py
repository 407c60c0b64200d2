"""The values that a user means by the right-hand side of `--where key=…`."""

import numpy as np

from semdyn.arrays import Array


def matches(values: Array, text: str) -> Array:
    """Which values `a,b` or `low..high` means. Raises `ValueError` for one that is absent."""
    numeric = values.dtype.kind in "iuf"
    labels = np.array([f"{v:.12g}" if numeric else str(v) for v in values.tolist()])
    if values.dtype == bool:
        labels, text = np.char.lower(labels), text.lower()
    if numeric and ".." in text:
        low, _, high = text.partition("..")
        ends = sorted([float(_label(low or "-inf")), float(_label(high or "inf"))])
        mask = (labels.astype(float) >= ends[0]) & (labels.astype(float) <= ends[1])
        words = [] if mask.any() else [text]
    else:
        words = [text] if text in labels else [word.strip() for word in text.strip("[]").split(",")]
        words = [_label(word) for word in words] if numeric else words
        mask = np.isin(labels, words)
    if absent := [word for word in words if word not in labels]:
        shown = ", ".join(labels[:20]) + (", …" if len(labels) > 20 else ".")
        raise ValueError(f"the sweep has no {absent[0]}. It has {shown}")
    return np.asarray(mask)


def _label(text: str) -> str:
    """A number as the sweep rounds it."""
    try:
        return f"{float(text):.12g}"
    except ValueError:
        raise ValueError(f"{text!r} is not a number.") from None
