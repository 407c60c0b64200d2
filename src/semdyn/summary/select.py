"""Selects parts of a results dataset, and aligns the items of different tables by name."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError, suggest
from semdyn.store.block import Status
from semdyn.summary.seed_means import identifiers
from semdyn.sweep.where import NAMED, key_in, matches, matches_named, text_in, uses_names
from semdyn.wording import listed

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


def where(dataset: xr.Dataset, conditions: Sequence[str], *, match: bool = False) -> xr.Dataset:
    """Keep what meets every `key=a,b` or `key=low..high`. No dimension is dropped.

    Several conditions on one key add up like one list, except that ranges narrow each other.
    Selecting a group selects its items.

    If the points that are kept have different names, they are aligned by name when a condition asks
    for a name, or with `match`. Positions then count along the aligned names.
    """
    dims = named_dims(dataset)
    within = [text for text in conditions if key_in(text).removesuffix("_name") in dims]
    dataset = _where(dataset, [text for text in conditions if text not in within])
    sought = [
        key_in(text).removesuffix("_name") for text in within if _selects_by_name(dataset, text)
    ]
    return _where(by_name(dataset, dims if match else sought), within)


def _selects_by_name(dataset: xr.Dataset, condition: str) -> bool:
    """Return whether a condition on items, features, pairs or groups uses their names."""
    key = key_in(condition)
    names = dataset.coords.get(f"{key}_name")
    known = np.array([], dtype=str) if names is None else np.unique(names)
    return key not in NAMED or uses_names(known, text_in(condition))


def _where(dataset: xr.Dataset, conditions: Sequence[str]) -> xr.Dataset:
    by_key: dict[str, dict[str, Array]] = defaultdict(dict)
    for condition in conditions:
        try:
            mask = _mask(dataset, condition)
        except ValueError as error:
            raise InputError(f"--where {condition}: {error}") from None
        by_key[key_in(condition)][condition] = mask
    kept: dict[str, Array] = {}
    for name, masks in by_key.items():
        ranged = dataset[name].dtype.kind in "iuf" and any(".." in text for text in masks)
        mask = (np.all if ranged else np.any)(list(masks.values()), axis=0)
        for dim in map(str, dataset[name].dims):
            kept[dim] = kept.get(dim, mask) & mask
            if not kept[dim].any():
                along = [c for key in by_key for c in by_key[key] if dataset[key].dims == (dim,)]
                raise InputError(
                    f"--where: nothing meets all of {' and '.join(along)}. To keep several "
                    f"values, list them as {name}=a,b."
                )
    dataset = dataset.isel({dim: np.flatnonzero(mask) for dim, mask in kept.items()})
    if "group" in kept and "group" in named_dims(dataset) and "item_group" in identifiers(dataset):
        return _keep_members(dataset, kept["group"])
    return dataset


def _keep_members(dataset: xr.Dataset, kept: Array) -> xr.Dataset:
    """Keep only the items of the groups that are `kept`, and renumber `item_group`."""
    before = dataset["item_group"].compute()
    if not before.count():  # no run has a result yet
        return dataset
    positions = np.append(np.nan, np.where(kept, kept.cumsum(), np.nan))
    after = before.copy(data=positions[before.fillna(0).astype(int)])
    members = after.count(set(after.dims) - {"item"}).values
    if not members.any():
        raise InputError("--where: none of these items is in these groups. Leave one of them out.")
    return dataset.assign(item_group=after.variable).isel(item=np.flatnonzero(members))


def _mask(dataset: xr.Dataset, condition: str) -> Array:
    key = name = key_in(condition)
    if "=" not in condition:
        raise ValueError("write it as key=value, key=a,b or key=low..high.")
    if name == "group" and name not in dataset.coords:
        raise ValueError("groups need groups_from, the measure errors, and in pull --trajectories.")
    may_have_names = key in NAMED or f"{key}_name" in dataset.coords
    if key in named_dims(dataset) and may_have_names and _selects_by_name(dataset, condition):
        name = f"{key}_name"
    if name not in dataset.coords:
        dim = name.removesuffix("_name")
        if dim in NAMED and dim in dataset.dims:
            raise ValueError(f"these {dim}s have no names. Give their numbers, from 1.")
        raise ValueError(f"there is no such key. {suggest(name, map(str, dataset.coords))}")
    coordinate = dataset[name]
    if coordinate.ndim > 1:
        dims = " and ".join(map(str, coordinate.dims))
        raise ValueError(f"{name} varies with {dims}. Select by those.")
    if name != key:
        return matches_named(dataset[key].values, coordinate.values, text_in(condition))
    return matches(np.atleast_1d(coordinate.values), text_in(condition))


def without_effect(dataset: xr.Dataset, conditions: Sequence[str], names: Sequence[str]) -> str:
    """Return a sentence about the first condition along which some variables do not vary."""
    dims = {dim for name in ("status", *names) if name in dataset for dim in dataset[name].dims}
    if "item" in dims:
        dims.add("group")
    for key in map(key_in, conditions):
        if key in dataset.coords and not {*dataset[key].dims} <= dims:
            return f"{listed(names)} {'do' if names[1:] else 'does'} not vary along {key}."
    return ""


def only(dataset: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """Keep some variables, and `status`. The names of illusions come with their positions."""
    named = ILLUSION_NAMES.keys() & dataset.coords.keys()
    names = [name.removesuffix("_name") if name in named else name for name in names]
    for name in names:
        if name not in dataset.data_vars:
            fix = suggest(name, map(str, dataset.data_vars))
            raise InputError(
                f"--variables: there is no {name}. {fix} Time series need --trajectories."
            )
    return dataset[list(dict.fromkeys(["status", *names]))]
