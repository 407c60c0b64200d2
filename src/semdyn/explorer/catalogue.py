"""Describes a sweep to the page's scripts: its dimensions, keys and variables, as plain JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from semdyn.explorer.tables import clocks, shown_variables
from semdyn.explorer.thinning import MAX_SEEDS
from semdyn.figures.labels import label, setting
from semdyn.figures.results import Results
from semdyn.figures.scales import Scale, is_numeric
from semdyn.store.block import Status
from semdyn.wording import counted, listed, value_texts


def dimensions(results: Results) -> list[str]:
    """Return the dimensions of the page's arrays. The scripts refer to them by their index here."""
    inner = (dim for name in shown_variables(results) for dim in results.inner_dims(name))
    return list(dict.fromkeys([*results.axes, *inner, "seed"]))


def catalogue(results: Results) -> dict[str, Any]:
    """Return all that the page knows of a sweep, apart from its arrays."""
    dataset, dims = results.dataset, dimensions(results)
    in_log_time = results.document.get("record", {}).get("spacing") == "log" and not results.phases
    return {
        "progress": _progress(results),
        "remarks": dataset.attrs.get("remarks", "").splitlines(),
        "dims": [_dimension(results, dim) for dim in dims],
        "keys": [_key(results, name, dims) for name in _key_names(results, dims)],
        "coordinates": list(map(str, dataset.coords)),
        "variables": [_variable(dataset[name]) for name in shown_variables(results)],
        "clocks": [_variable(dataset[name]) for name in clocks(results)],
        "clockScale": "log" if in_log_time else "linear",
        "refined": asdict(results.refine) if results.refine else {},
    }


def _variable(variable: xr.DataArray) -> dict[str, str]:
    return {"name": str(variable.name), "label": label(variable)}


def _progress(results: Results) -> str:
    """Return the counts of runs in words. A run with phases has the status of its last one."""
    status = results.dataset["status"]
    if results.phases:
        status = status.isel(phase=-1)
    counts = {flag: int((status == flag).sum()) for flag in Status if flag != Status.SKIPPED}
    total = counted(sum(counts.values()), "run")
    kinds = [f"{count:,} {flag.name.lower()}" for flag, count in counts.items() if count]
    if counts[Status.DONE] == sum(counts.values()):
        return f"{total}, all done"
    return f"{total}: {listed(kinds)}"


def _dimension(results: Results, dim: str) -> dict[str, Any]:
    role = "axis" if dim in results.axes else "inner"
    if dim in ("seed", "snapshot") or (dim == "phase" and results.phases):
        role = dim
    size = results.dataset.sizes[dim]
    if dim == "seed":
        return {"name": dim, "role": role, "size": size, "captions": []}
    columns = [results.settings(dim, np.arange(size))]
    if dim == "sample":
        for key in _keys_along(results, dim):
            columns.append(
                [setting(key, text) for text in value_texts(results.dataset[key].values)]
            )
    captions = [", ".join(row) for row in zip(*columns, strict=True)]
    return {"name": dim, "role": role, "size": size, "captions": captions}


def _keys_along(results: Results, axis: str) -> list[str]:
    """Return the zipped, sampled and derived keys that move with an axis."""
    coords = results.dataset.coords
    names = [str(name) for name in coords if name != axis and coords[name].dims == (axis,)]
    return [name for name in names if coords[name].notnull().all()]


def _key_names(results: Results, dims: Sequence[str]) -> list[str]:
    """Return each dimension, the keys that move with the axes, and the constant keys."""
    axes = [axis for axis in results.axes if axis != "phase" or not results.phases]
    moving = [name for axis in axes for name in _keys_along(results, axis)]
    constant = [str(name) for name, array in results.dataset.coords.items() if not array.dims]
    return [*dims, *moving, *constant]


def _key(results: Results, name: str, dims: Sequence[str]) -> dict[str, Any]:
    """Describe a key. Its `words` are for `--where`, and its `texts` are for reading."""
    coordinate = results.dataset[name]
    values = np.atleast_1d(coordinate.values)
    names = results.dataset.coords.get(f"{name}_name")
    if names is not None and names.dims == (name,) and len({*names.values} - {""}) == names.size:
        values = names.values
    if name == "seed":
        values = values[:MAX_SEEDS]  # only single curves are named by their seed
    scale = results.scale_of(name) if "refine_scale" in results.dataset.attrs else "auto"
    return {
        "name": name,
        "label": label(coordinate),
        "dim": dims.index(str(coordinate.dims[0])) if coordinate.dims else None,
        "words": [_word(value) for value in values.tolist()],
        "texts": value_texts(values),
        "numeric": is_numeric(values),
        "scale": Scale.of(values, scale).kind,
    }


def _word(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
