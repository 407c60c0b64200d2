"""Builds the explorer's page: one HTML file with its data, its scripts and plotly.js inside."""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from jinja2 import Environment, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import to_hex
from plotly.offline import get_plotlyjs

from semdyn.errors import InputError
from semdyn.explorer.catalogue import catalogue, dimensions
from semdyn.explorer.opening import opening_view
from semdyn.explorer.tables import page_arrays
from semdyn.explorer.thinning import Fitted, compressed, fitting
from semdyn.figures.results import Results
from semdyn.figures.style import COLOUR_MAP, MORE_COLOURS, PALETTE, SIGNED_MAP
from semdyn.store.outputs import output
from semdyn.summary.select import by_name, named_dims

# They share one scope, in this order.
_SCRIPTS = (
    "data",
    "view",
    "figure",
    "scales",
    "curves",
    "maps",
    "chart",
    "export",
    "card",
    "controls",
)


@dataclass(frozen=True)
class Explorer:
    """An interactive page of one sweep or several. A notebook shows it as a cell's result.

    Attributes:
        html: The whole page, which loads nothing from anywhere else.
        omissions: A sentence for each thing that the page leaves out. The page shows them too.

    Methods:
        save(path): Write the page. A file that semdyn did not write is not replaced.
    """

    html: str = field(repr=False)
    omissions: tuple[str, ...]

    def save(self, path: str | PathLike[str]) -> None:
        with output(Path(path)) as temporary:
            temporary.write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        return (
            '<iframe title="semdyn explorer" sandbox="allow-scripts allow-downloads" '
            'allow="clipboard-write" style="width: 100%; height: 860px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


def build_explorer(
    datasets: Mapping[str, xr.Dataset], paths: Sequence[Path | None], max_mb: float
) -> Explorer:
    """Build the page of some sweeps.

    Args:
        datasets: Each sweep's summary and trajectories, by the name that the page gives it.
        paths: Where `semdyn plot` finds each sweep, or None if it is only in memory.
        max_mb: The most that the page may take.
    """
    aligned = [by_name(dataset, named_dims(dataset)) for dataset in datasets.values()]
    sweeps = [Results(dataset, dataset) for dataset in aligned]
    entries: list[dict[str, Any]] = [
        {"name": name, "path": _argument(path, name), "inMemory": path is None} | catalogue(results)
        for name, path, results in zip(datasets, paths, sweeps, strict=True)
    ]
    full = [page_arrays(number, results) for number, results in enumerate(sweeps)]
    arrays = [array for own in full for array in own]
    title = " and ".join(datasets)

    # The page without its numbers is nearly the same at every level of detail.
    frame = len(_render(title, {"sweeps": entries}, []).encode())
    for fitted in fitting(arrays, sweeps, max_mb * 1e6 - frame):
        omissions = []
        for number, (entry, results) in enumerate(zip(entries, sweeps, strict=True)):
            entry["arrays"] = _array_entries(fitted, number, results)
            entry["omissions"] = fitted.detail.omissions(full[number], results)
            prefix = f"{entry['name']}: " if len(sweeps) > 1 else ""
            omissions += [prefix + sentence for sentence in entry["omissions"]]
        means = {a.variable: a.values for a in fitted.arrays if a.sweep == 0 and a.part == "mean"}
        content = {"sweeps": entries, "opening": opening_view(sweeps, means), "colours": _colours()}
        text = _render(title, content, fitted.blocks)
        if len(text.encode()) <= max_mb * 1e6:
            return Explorer(text, tuple(omissions))
    raise InputError(
        f"not even one variable fits into {max_mb:g} MB, of which the page itself takes "
        f"{frame / 1e6:.1f}. Allow more.",
        key="max_mb",
    )


def _argument(path: Path | None, name: str) -> str:
    """Return a sweep's path for a command line. One in memory gets the folder that `run` makes."""
    text = f"results/{name}" if path is None else str(path)
    return f"./{text}" if text.startswith("-") else text


def _array_entries(fitted: Fitted, sweep: int, results: Results) -> list[dict[str, Any]]:
    """Say of each of a sweep's arrays which block holds it, and where its numbers belong."""
    dims, sizes = dimensions(results), results.dataset.sizes
    return [
        {
            "variable": array.variable,
            "part": array.part,
            "block": block,
            "width": fitted.detail.width(array),
            "dims": [dims.index(str(dim)) for dim in array.values.dims],
            "kept": [
                array.values[dim].values.tolist() if size < sizes[dim] else None
                for dim, size in array.values.sizes.items()
            ],
        }
        for block, array in enumerate(fitted.arrays)
        if array.sweep == sweep
    ]


def _colours() -> dict[str, list[str]]:
    """Return the colours of semdyn's figures."""
    steps = np.linspace(0, 1, 33)
    return {
        "distinct": [*PALETTE, *MORE_COLOURS],
        "ordered": [to_hex(colour) for colour in colormaps[COLOUR_MAP](steps)],
        "signed": [to_hex(colour) for colour in colormaps[SIGNED_MAP](steps)],
    }


@cache
def _plotly() -> str:
    return compressed(get_plotlyjs().encode())


def _render(title: str, content: Mapping[str, Any], blocks: Sequence[str]) -> str:
    """Fill in the template. Apart from the title, a user's text is only ever in base64."""

    def read(name: str) -> str:
        return files("semdyn.explorer").joinpath("web", name).read_text(encoding="utf-8")

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(read("page.html.jinja")).render(
        title=title,
        style=read("page.css"),
        script="\n".join(read(f"{name}.js") for name in _SCRIPTS),
        plotly=_plotly(),
        content=compressed(json.dumps(content, allow_nan=False).encode()),
        blocks=blocks,
    )
