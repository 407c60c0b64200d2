"""The three functions that a notebook needs.

One figure of one sweep or several, as `semdyn plot` draws it.
"""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.data.limits import working_here
from semdyn.errors import InputError
from semdyn.figures.plot import FORMATS, Plot
from semdyn.figures.requested import Function, as_table, requested
from semdyn.figures.results import Results, unindexed
from semdyn.figures.style import style
from semdyn.planning.cutting import cut
from semdyn.planning.options import local_options
from semdyn.planning.refinement import next_round
from semdyn.store.block import Block
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger, lost_shards, open_ledger
from semdyn.store.outputs import check_output, output
from semdyn.summary.build import from_blocks, read_summary
from semdyn.summary.export import escaped
from semdyn.summary.netcdf import read_netcdf
from semdyn.summary.template import selectable
from semdyn.summary.trajectories import trajectories
from semdyn.sweep.expansion import expand
from semdyn.sweep.figure_list import FigureKeys
from semdyn.sweep.overrides import changed, laid_over
from semdyn.sweep.yaml_file import read_yaml
from semdyn.usercode import UserFunction, forget_code, names_function

MAX_SIMULATED_BYTES = 4e9


def open_summary(folder: str | PathLike[str]) -> xr.Dataset:
    """Load the summary of whatever is finished in a sweep's folder.

    Args:
        folder: The sweep's folder, `<results>/<name>`, or one that holds only its summary.nc.

    Returns:
        A dataset in memory, along the sweep's axes, `seed` and `mode`. Runs without a result are
        NaN, and `status` says why.

    Example:
        >>> open_summary("results/transitions").t_half.mean("seed", skipna=False)
    """
    store = Store(Path(folder))
    if store.summary.exists() and not store.sweep_file.exists():  # only the summary was copied
        return selectable(read_netcdf(store.summary))
    store = Store.existing(store.root)
    summary, ledger = read_summary(store)
    _warn_of_damage(ledger)
    return selectable(summary)


def open_trajectories(folder: str | PathLike[str]) -> xr.Dataset:
    """Open the time series of whatever is finished in a sweep's folder.

    Args:
        folder: The sweep's folder, `<results>/<name>`.

    Returns:
        A dataset of lazy dask arrays: `status`, and all variables that the summary leaves out.

    Example:
        >>> open_trajectories("results/transitions").strength.sel(seed=0, mode=1).compute()
    """
    store = Store.existing(Path(folder))
    ledger = open_ledger(store)
    _warn_of_damage(ledger)
    return selectable(trajectories(store, ledger))


def _warn_of_damage(ledger: Ledger) -> None:
    if loss := lost_shards(ledger):
        warnings.warn(loss, stacklevel=3)
    for error in ledger.damage:
        warnings.warn(f"{error}; `semdyn resume` trains its runs again.", stacklevel=3)


def simulate(
    sweep: str | PathLike[str] | Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    **sections: Any,
) -> xr.Dataset:
    """Run a small sweep in memory, and write nothing.

    Args:
        sweep: A sweep file, or a mapping like one.
        device: `cpu`, `cuda`, or `auto` for a GPU where there is one and it pays.
        **sections: Sections and top-level keys of a sweep file. They add to `sweep` or override it.
            One phase that is added to a sweep without any goes on from its run, the phase `first`.

    Returns:
        The summary and the trajectories in one dataset, along the sweep's axes and `seed`.

    Example:
        >>> simulate(data={"model": "four_items"}, network={"eps0": [1e-4, 1e-8]}, seeds=4).t_half
    """
    from semdyn.job.device import claimed
    from semdyn.job.work import Work

    document: dict[str, Any] = {"name": "simulation"}
    folder = Path()
    if isinstance(sweep, str | PathLike):
        document, folder = {"name": Path(sweep).stem} | read_yaml(Path(sweep)), Path(sweep).parent
    elif sweep is not None:
        document |= sweep
    for name, value in sections.items():
        document = (laid_over if sweep is None else changed)(document, [name], value)

    with working_here():
        expanded = expand(document, folder)
    largest = max(point.numbers for point in expanded.points)
    if (size := 8 * largest * len(expanded.cells) * len(expanded.seeds)) > MAX_SIMULATED_BYTES:
        raise InputError(
            f"the results would take {size / 1e9:.0f} GB, and simulate holds up to "
            f"{MAX_SIMULATED_BYTES / 1e9:.0f}. Use `semdyn run`, or record less."
        )
    options = local_options(device=device, cores=1)
    blocks: list[Block] = []
    tried: dict[str, set[int]] = defaultdict(set)  # seeds, by point
    while True:
        todo = []
        for point, wanted in zip(expanded.points, expanded.wanted, strict=True):
            if new := [s for s in compress(expanded.seeds, wanted) if s not in tried[point.id]]:
                todo.append((point, new))
                tried[point.id].update(new)
        for manifest in cut(todo, options):
            with claimed(manifest.device, options.device) as claim:
                work = Work(manifest.held_to(expanded.draws), claim.device)
                while not work.finished:
                    work.step()
            blocks += work.blocks
        if not (expanded.refining and expanded.candidates):
            return selectable(from_blocks(expanded, blocks))
        results = [(block.header.runs, block.values) for block in blocks]
        expanded = next_round(expanded, expanded.candidates, results)


Source = str | PathLike[str] | xr.Dataset


def plot(
    sweeps: Source | Sequence[Source] | Mapping[str, Source],
    show: str | Function | Sequence[str | Function],
    x: str,
    *,
    to: str | PathLike[str] | None = None,
    data: str | PathLike[str] | None = None,
    **options: Any,
) -> Plot:
    """Draw one figure of whatever is finished in one sweep or several.

    Args:
        sweeps: A sweep's folder, a pulled .nc file or a dataset. A list of them is compared, and
            a mapping also names them.
        show: A variable, or a function from the dataset to an array. A list gets a panel each.
        x: The horizontal axis: `time`, an axis of the sweep, `seed`, or a dimension like `mode`.
        to: A .png, .pdf or .svg file to write the figure to.
        data: A .csv file to write its table to.
        **options: `by`, `y`, `panels`, `where`, `contour`, `xscale`, `yscale` and `title`, as in
            a sweep file's `figures`.

    Returns:
        A plot with a matplotlib `figure`, a `caption`, and the `table` of what was drawn.

    Example:
        >>> plot("results/transitions", "loss", "time", by="depth", where={"eps0": 1e-8}).table
    """
    for option, path, suffixes in (("to", to, FORMATS), ("data", data, ("csv",))):
        if path and (Path(path).suffix[1:].lower() not in suffixes or Path(path).is_dir()):
            endings = " or ".join(f".{suffix}" for suffix in suffixes)
            raise InputError(f"{path}: name a file that ends in {endings}.", key=option)
        if path:
            check_output(Path(path), sources=_stores(sweeps))
    shown = [show] if isinstance(show, str) or callable(show) else list(show)
    own = [entry for entry in shown if callable(entry)]
    functions = {getattr(f, "__name__", "<lambda>").replace("<lambda>", "value"): f for f in own}
    if len(functions) < len(own):
        raise InputError("two functions have one name. Define them with def.", key="show")
    unnamed = iter(functions)
    names = ",".join(next(unnamed) if callable(entry) else entry for entry in shown)
    keys = FigureKeys.read({"show": names, "x": x, **options})
    forget_code()
    for entry in filter(names_function, keys.show):
        code = UserFunction.read(entry, Path())
        functions[code.name] = code.apply

    with style():
        drawn, parts = requested(_opened(sweeps), keys, functions)
    drawn = replace(drawn, table=(table := as_table(parts, keys)))
    if to:
        drawn.save(to)
    if data:
        with output(Path(data)) as temporary:
            escaped(table.copy()).to_csv(temporary, index=False)
    return drawn


def _stores(sweeps: Source | Sequence[Source] | Mapping[str, Source]) -> list[Store]:
    """The folders among some sweeps."""
    if isinstance(sweeps, str | PathLike | xr.Dataset):
        sweeps = [sweeps]
    sources = sweeps.values() if isinstance(sweeps, Mapping) else sweeps
    return [Store(Path(s)) for s in sources if not isinstance(s, xr.Dataset) and Path(s).is_dir()]


def _opened(sweeps: Source | Sequence[Source] | Mapping[str, Source]) -> dict[str, xr.Dataset]:
    """Each sweep's summary and trajectories in one dataset, by the name that the figure uses."""
    if isinstance(sweeps, Mapping) and not isinstance(sweeps, xr.Dataset):
        return {str(name): _dataset(source) for name, source in sweeps.items()}
    sources = [sweeps] if isinstance(sweeps, str | PathLike | xr.Dataset) else list(sweeps)
    datasets = [_dataset(source) for source in sources]
    numbered = [f"sweep {number}" for number in range(1, len(sources) + 1)]
    paths = [
        n if isinstance(s, xr.Dataset) else str(s) for s, n in zip(sources, numbered, strict=True)
    ]
    titles = [str(dataset.attrs.get("title")) for dataset in datasets]
    names = next(names for names in (titles, paths, numbered) if len(set(names)) == len(names))
    if not names:
        raise InputError("there is no sweep to draw. Give a folder or a dataset.")
    return dict(zip(names, datasets, strict=True))


def _dataset(source: Source) -> xr.Dataset:
    if isinstance(source, xr.Dataset):
        dataset = source
    elif Path(source).is_file():
        try:
            dataset = xr.open_dataset(source, engine="netcdf4", chunks={})
        except OSError:
            raise InputError(f"{source}: give a sweep's folder, or a pulled .nc file.") from None
        dataset = dataset.assign({n: v.load() for n, v in dataset.items() if n == "status"})
    else:
        dataset = open_summary(source)
        if Store(Path(source)).sweep_file.exists():
            dataset = Results(dataset, open_trajectories(source)).dataset
    if not {"status", "seed"} <= {*dataset.variables} or "sweep" not in dataset.attrs:
        raise InputError("this dataset has no runs' status and seeds. Pull it without --reduce.")
    dataset = unindexed(dataset if "seed" in dataset.dims else dataset.expand_dims("seed"))
    return dataset.assign(status=dataset["status"].transpose(..., "seed"))
