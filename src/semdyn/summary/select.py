"""Chooses part of a results dataset by what a user types."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError, suggest
from semdyn.sweep.schema import bare


def where(dataset: xr.Dataset, conditions: Sequence[str]) -> xr.Dataset:
    """Keep what meets every `key=a,b` or `key=low..high`. Dimensions stay, however short."""
    for condition in conditions:
        place, equals, text = condition.partition("=")
        name = bare(place.strip())
        try:
            if not equals:
                raise ValueError("write it as key=value, key=a,b or key=low..high.")
            if name not in dataset.coords:
                raise ValueError(f"there is no such key. {suggest(name, map(str, dataset.coords))}")
            coordinate = dataset[name]
            if coordinate.ndim > 1:
                dims = " and ".join(map(str, coordinate.dims))
                raise ValueError(f"{name} varies with {dims}. Select by those.")
            mask = _matches(np.atleast_1d(coordinate.values), text.strip())
        except ValueError as error:
            raise InputError(f"--where {condition}: {error}") from None
        dataset = dataset.isel({dim: np.flatnonzero(mask) for dim in coordinate.dims})
    return dataset


def _matches(values: Array, text: str) -> Array:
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


def only(dataset: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """Keep some variables, and `status`."""
    for name in names:
        if name not in dataset.data_vars:
            mend = suggest(name, map(str, dataset.data_vars))
            raise InputError(
                f"--variables: there is no {name}. {mend} Time series need --trajectories."
            )
    return dataset[list(dict.fromkeys(["status", *names]))]
