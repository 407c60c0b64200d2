"""Items, features and groups of different tables, matched by their names."""

import numpy as np
import xarray as xr

from semdyn.store.block import Status
from semdyn.sweep.where import NAMED


def by_name(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset with one position for each name, and NaN at the points that lack that name.

    A dimension stays as it is where a table has no names, or one twice.
    """
    for dim in (*NAMED, "group"):
        if f"{dim}_name" in dataset.coords and dataset[f"{dim}_name"].ndim > 1:
            dataset = _matched(dataset, dim)
    return dataset


def _matched(dataset: xr.Dataset, dim: str) -> xr.Dataset:
    names = dataset[f"{dim}_name"].transpose(..., dim)
    axes, shape = names.dims[:-1], names.shape[:-1]
    rows = [[name for name in row if name] for row in names.values.reshape(-1, names.shape[-1])]
    done = (dataset["status"] == Status.DONE).transpose(*axes, ...).values.reshape(len(rows), -1)
    unnamed = (ran and not row for ran, row in zip(map(any, done), rows, strict=True))
    union = list(dict.fromkeys(name for row in rows for name in row))
    if any(unnamed) or any(len(set(row)) < len(row) for row in rows) or not union:
        return dataset
    places = [{name: at for at, name in enumerate(row)} for row in rows]
    old = [[place.get(name, -1) for name in union] for place in places]
    index = xr.Variable((*axes, dim), np.reshape(old, (*shape, -1)))
    there = index.copy(data=np.where(index >= 0, 1, np.nan))

    def moved(array: xr.Variable) -> xr.Variable:
        found = (array.isel({dim: index}) * there).transpose(*array.dims)
        return xr.Variable(found.dims, found.data, array.attrs)

    matched = {n: moved(v) for n, v in dataset.data_vars.variables.items() if dim in v.dims}
    labels = {dim: (dim, np.arange(len(union)) + 1, dataset[dim].attrs)}
    labels[dim if dim == "group" else f"{dim}_name"] = dim, np.array(union), names.attrs
    if dim == "group" and "item_group" in dataset:  # which counts a table's own groups, from 1
        own = dataset["item_group"].variable.compute()
        meant = (index + 1 == own).transpose(*own.dims, dim)
        matched["item_group"] = own.copy(data=meant.values.argmax(-1) + 1 + 0 * own.values)
    return dataset.drop_dims(dim).assign_coords(labels).assign(matched)[list(dataset.data_vars)]
