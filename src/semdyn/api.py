"""The functions that a notebook needs: to run a sweep, open its results, and draw them.

The training code and matplotlib are slow to load, so only the functions that need them import them.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from semdyn.data.limits import require_training_memory
from semdyn.errors import InputError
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
from semdyn.sweep.overrides import merged, override
from semdyn.sweep.sweep import Sweep
from semdyn.sweep.yaml_file import read_yaml
from semdyn.usercode import UserFunction, forget_code, names_function

if TYPE_CHECKING:
    from semdyn.explorer.page import Explorer
    from semdyn.figures.plot import Plot

MAX_SIMULATED_BYTES = 4e9

Source = str | PathLike[str] | xr.Dataset  # a sweep's folder, a pulled .nc file, or a dataset
Sources = Source | Sequence[Source] | Mapping[str, Source]
Shown = str | Callable[[xr.Dataset], Any]  # a variable, or a function of the dataset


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
    lost = lost_shards(ledger)
    if lost:
        warnings.warn(lost, stacklevel=3)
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
    document: dict[str, Any] = {"name": "simulation"}
    folder = Path()
    if isinstance(sweep, str | PathLike):
        document, folder = {"name": Path(sweep).stem} | read_yaml(Path(sweep)), Path(sweep).parent
    elif sweep is not None:
        document |= sweep
    for name, value in sections.items():
        if sweep is None:  # there is no earlier run for a phase to continue
            document = merged(document, [name], value)
        else:
            document = override(document, [name], value)

    with require_training_memory():
        expanded = expand(document, folder)
    largest = max(point.numbers for point in expanded.points)
    size = 8 * largest * len(expanded.cells) * len(expanded.seeds)
    if size > MAX_SIMULATED_BYTES:
        raise InputError(
            f"the results would take {size / 1e9:.0f} GB, and simulate holds up to "
            f"{MAX_SIMULATED_BYTES / 1e9:.0f}. Use `semdyn run`, or record less."
        )
    return selectable(_run_in_memory(expanded, device))


def _run_in_memory(sweep: Sweep, device: str) -> xr.Dataset:
    """Train all runs in this process, round by round if the sweep is refined."""
    from semdyn.job.device import hold_device
    from semdyn.job.work import ShardWork

    options = local_options(device=device, cores=1)
    blocks: list[Block] = []
    tried: dict[str, set[int]] = defaultdict(set)  # seeds, by point
    while True:
        todo = []
        for point, wanted in zip(sweep.points, sweep.wanted, strict=True):
            new = [seed for seed in compress(sweep.seeds, wanted) if seed not in tried[point.id]]
            if new:
                todo.append((point, new))
                tried[point.id].update(new)
        for manifest in cut(todo, options):
            with hold_device(manifest.device, options.device) as claim:
                work = ShardWork(manifest.held_to(sweep.draws), claim.device)
                while not work.finished:
                    work.step()
            blocks += work.blocks
        if not (sweep.refining and sweep.candidates):
            return from_blocks(sweep, blocks)
        results = [(block.header.runs, block.values) for block in blocks]
        sweep = next_round(sweep, sweep.candidates, results)


def plot(
    sweeps: Sources,
    show: Shown | Sequence[Shown],
    x: str = "",
    *,
    to: str | PathLike[str] | None = None,
    data: str | PathLike[str] | None = None,
    **options: Any,
) -> "Plot":
    """Draw one figure of whatever is finished in one sweep or several.

    Args:
        sweeps: A sweep's folder, a pulled .nc file or a dataset. A list of them is compared, and
            a mapping also names them.
        show: A variable, or a function from the dataset to an array. A list gets a panel each.
            `dendrogram` and `mds_paths` show the hidden representations, and need no `x`.
        x: The horizontal axis: `time`, `epoch`, an axis, `seed`, or a dimension like `mode`.
        to: A .png, .pdf or .svg file to write the figure to.
        data: A .csv file to write its table to.
        **options: Any other option of a sweep file's `figures`, such as `by`, `y`, `panels`,
            `where`, `ages`, `size` or `xlabel`.

    Returns:
        A plot with a matplotlib `figure`, a `caption`, and the `table` of what was drawn.

    Example:
        >>> plot("results/transitions", "loss", "time", by="depth", where={"eps0": 1e-8}).table
    """
    from semdyn.figures.plot import FORMATS
    from semdyn.figures.requested import draw_requested
    from semdyn.figures.style import style

    if to:
        _check_target(Path(to), FORMATS, sweeps, key="to")
    if data:
        _check_target(Path(data), ["csv"], sweeps, key="data")
    names, functions = _name_functions(show)
    keys = FigureKeys.read({"show": ",".join(names), "x": x or None, **options})
    forget_code()
    for entry in filter(names_function, keys.show):
        code = UserFunction.read(entry, Path())
        functions[code.name] = code.apply

    with style():
        drawn, tabulate = draw_requested(_open_all(sweeps), keys, functions)
    table = tabulate()
    drawn = replace(drawn, table=table)
    if to:
        drawn.save(to)
    if data:
        with output(Path(data)) as temporary:
            escaped(table.copy()).to_csv(temporary, index=False)
    return drawn


def explore(
    sweeps: Sources, *, to: str | PathLike[str] | None = None, max_mb: float = 25
) -> "Explorer":
    """Make an interactive page of whatever is finished, on which a click shows learning curves.

    Args:
        sweeps: A sweep's folder, a pulled .nc file or a dataset. A list of them is compared, and
            a mapping also names them.
        to: An .html file to write the page to.
        max_mb: The most that the page may take. It says what it leaves out to stay below that.

    Returns:
        The page, which a notebook shows as a cell's result. It has `html`, `omissions` and `save`.

    Example:
        >>> explore("results/coherence", to="coherence.html")
    """
    from semdyn.explorer.page import build_explorer

    if to:
        _check_target(Path(to), ["html"], sweeps, key="to")
    paths = [None if isinstance(s, xr.Dataset) else Path(s) for s in _listed(sweeps)]
    page = build_explorer(_open_all(sweeps), paths, max_mb)
    if to:
        page.save(to)
    return page


def _check_target(path: Path, suffixes: Sequence[str], sweeps: Sources, *, key: str) -> None:
    if path.suffix[1:].lower() not in suffixes or path.is_dir():
        endings = " or ".join(f".{suffix}" for suffix in suffixes)
        raise InputError(f"{path}: name a file that ends in {endings}.", key=key)
    paths = [Path(source) for source in _listed(sweeps) if not isinstance(source, xr.Dataset)]
    check_output(path, sources=[Store(folder) for folder in paths if folder.is_dir()])


def _name_functions(show: Shown | Sequence[Shown]) -> tuple[list[str], dict[str, Any]]:
    """Return a name for each entry of `show`, and the functions among them by that name."""
    entries = [show] if isinstance(show, str) or callable(show) else show
    names, functions = [], {}
    for entry in entries:
        if isinstance(entry, str):
            names.append(entry)
            continue
        name = getattr(entry, "__name__", "<lambda>").replace("<lambda>", "value")
        if name in functions:
            raise InputError("two functions have one name. Define them with def.", key="show")
        names.append(name)
        functions[name] = entry
    return names, functions


def _listed(sweeps: Sources) -> list[Source]:
    if isinstance(sweeps, str | PathLike | xr.Dataset):
        return [sweeps]
    return list(sweeps.values() if isinstance(sweeps, Mapping) else sweeps)


def _open_all(sweeps: Sources) -> dict[str, xr.Dataset]:
    """Open each sweep, under the name that the figure shows.

    That is the name in the user's mapping. Without one it is the title, the path or a number,
    whichever first tells all the sweeps apart.
    """
    sources = _listed(sweeps)
    if not sources:
        raise InputError("there is no sweep to draw. Give a folder or a dataset.")
    datasets = [_open(source) for source in sources]
    if isinstance(sweeps, Mapping) and not isinstance(sweeps, xr.Dataset):
        return dict(zip(map(str, sweeps), datasets, strict=True))
    numbered = [f"sweep {number}" for number in range(1, len(sources) + 1)]
    paths = [
        n if isinstance(s, xr.Dataset) else str(s) for s, n in zip(sources, numbered, strict=True)
    ]
    titles = [str(dataset.attrs.get("title")) for dataset in datasets]
    names = next(names for names in (titles, paths, numbered) if len(set(names)) == len(names))
    return dict(zip(names, datasets, strict=True))


def _open(source: Source) -> xr.Dataset:
    """Open a sweep's summary and trajectories as one dataset."""
    from semdyn.figures.results import Results, unindexed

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
