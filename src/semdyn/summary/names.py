"""Aligns the items, features and groups of different tables by their names."""

from collections.abc import Collection

import numpy as np
import xarray as xr

from semdyn.store.block import Status
from semdyn.summary.seed_means import identifiers
from semdyn.sweep.where import NAMED

# By dimension, the variables whose values are positions along it, from 1.
_POINTERS = {
    "item": ("illusion_item", "other_item_position"),
    "feature": ("illusion_feature",),
    "group": ("item_group",),
}
# The coordinates that name what an illusion points at, and the dimension of each.
ILLUSION_NAMES = {"illusion_item_name": "item", "illusion_feature_name": "feature"}
# Stands in for an empty name, since an empty string means padding, or a table without names.
BLANK = "(blank)"


def named_dims(dataset: xr.Dataset) -> list[str]:
    """Return the dimensions within a run that may have names. A user's axis `group` is not one."""
    return [d for d in (*NAMED, "group") if d in dataset.dims and d not in dataset["status"].dims]


def unpadded(names: Collection[str]) -> list[str]:
    """Return one table's names, without the blanks that pad them to the largest table."""
    return [name for name in names if name]


def by_name(dataset: xr.Dataset, dims: Collection[str]) -> xr.Dataset:
    """Give each name one position along `dims`, with NaN at the points that lack the name.

    A dimension stays as it is if some table has no names, or has one twice. Groups and the columns
    of a similarity matrix consist of items, so the items are aligned with them.
    """
    if {"item", "other_item", "group"} & {*dims}:
        dims = {*dims, "item", "other_item"}
    for dim in named_dims(dataset):
        if dim in dims and f"{dim}_name" in dataset.coords and dataset[f"{dim}_name"].ndim > 1:
            dataset = _align(dataset, dim)
    return dataset


def _union(dataset: xr.Dataset, dim: str, rows: list[list[str]]) -> list[str]:
    """Return all names in order of first appearance. `other_item` follows the items' order."""
    found = dict.fromkeys(name for row in rows for name in row)
    if dim != "other_item":
        return list(found)
    items = dataset.coords.get("item_name")
    return [] if items is None or items.ndim > 1 else [n for n in items.values if n in found]


def _align(dataset: xr.Dataset, dim: str) -> xr.Dataset:
    names = dataset[f"{dim}_name"].transpose(..., dim)
    axes, shape = names.dims[:-1], names.shape[:-1]
    rows = [unpadded(row) for row in names.values.reshape(-1, names.shape[-1])]
    done = (dataset["status"] == Status.DONE).transpose(*axes, ...).values.reshape(len(rows), -1)
    unnamed = (ran and not row for ran, row in zip(map(any, done), rows, strict=True))
    union = _union(dataset, dim, rows)
    if any(unnamed) or any(len({*row} - {BLANK}) < len(row) for row in rows) or not union:
        return dataset
    # `index` says where each point has each name of the union, or −1. `there` is 1 or NaN.
    places = [{name: at for at, name in enumerate(row)} for row in rows]
    old = [[place.get(name, -1) for name in union] for place in places]
    index = xr.Variable((*axes, dim), np.reshape(old, (*shape, -1)))
    there = index.copy(data=np.where(index >= 0, 1, np.nan))

    def moved(array: xr.Variable) -> xr.Variable:
        found = (array.isel({dim: index}) * there).transpose(*array.dims)
        return xr.Variable(found.dims, found.data, array.attrs)

    def renumbered(pointer: xr.Variable) -> xr.Variable:
        own = pointer.compute()
        meant = (index + 1 == own).transpose(*own.dims, dim).values
        return own.copy(data=np.where(meant.any(-1), meant.argmax(-1) + 1, np.nan))

    variables = dataset.data_vars.variables
    matched = {name: moved(array) for name, array in variables.items() if dim in array.dims}
    pointers = [name for name in identifiers(dataset) if name in _POINTERS.get(dim, ())]
    matched |= {name: renumbered(variables[name]) for name in pointers}
    labels = {dim: (dim, np.arange(len(union)) + 1, dataset[dim].attrs)}
    labels[dim if dim == "group" else f"{dim}_name"] = dim, np.array(union), names.attrs
    return dataset.drop_dims(dim).assign_coords(labels).assign(matched)[list(dataset.data_vars)]
