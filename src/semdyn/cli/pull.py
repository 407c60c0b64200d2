"""The command `pull`."""

import sys
from argparse import Namespace
from pathlib import Path

import xarray as xr

from semdyn.cluster.mirror import Mirror, Remote
from semdyn.errors import InputError
from semdyn.planning.options import usable_cores
from semdyn.store.block import Status
from semdyn.store.folder import Store
from semdyn.store.ledger import Ledger, lost_shards
from semdyn.store.outputs import check_output
from semdyn.store.shards import discard
from semdyn.summary import select
from semdyn.summary.boundary import boundary
from semdyn.summary.build import read_summary
from semdyn.summary.export import beyond_rows, check_target, export
from semdyn.summary.seed_means import identifiers, reduced
from semdyn.summary.trajectories import trajectories
from semdyn.wording import size

MAX_WORKERS = 8


def pull(arguments: Namespace) -> bool:
    """Export whatever is finished. It only reads the sweep's folder, so it is safe at any time."""
    if arguments.to:
        check_target(arguments.to)
    if arguments.boundary and (arguments.variables or arguments.reduce or arguments.trajectories):
        raise InputError("--boundary is a table of its own. Give it only --where and --to.")
    loss = None
    remote = Remote.parse(arguments.folder)
    if remote:
        mirror = Mirror(remote, arguments.mirror or remote.default_mirror())
        store, dataset = mirror.store, _fetch(mirror, arguments)
    elif arguments.mirror:
        raise InputError(f"--mirror is for HOST:DIR, and {arguments.folder} is here. Leave it out.")
    else:
        store = Store.existing(arguments.folder)
        dataset, ledger = _read(store, arguments)
        loss = lost_shards(ledger)
    ending = "-boundary.csv" if arguments.boundary else ".nc"
    target = arguments.to or Path(dataset.attrs["title"] + ending)
    _check_replaceable(target, store, dataset, loss)
    if loss:
        print(loss, file=sys.stderr)

    dataset = select.where(dataset, arguments.where)
    status = dataset["status"]
    if arguments.boundary:
        dataset = boundary(dataset)
    elif arguments.variables:
        dataset = _only_variables(dataset, arguments)
    else:
        dataset = _drop_what_does_not_fit(dataset, target)
    export(_means(dataset) if arguments.reduce else dataset, target)
    counts = {flag.name.lower(): int((status == flag).sum()) for flag in Status}
    text = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    if "phase_start" in status.coords:
        text += ", counting each phase"
    print(f"{target}: {text}")
    return True


def _only_variables(dataset: xr.Dataset, arguments: Namespace) -> xr.Dataset:
    names = [name.strip() for name in arguments.variables.split(",")]
    note = select.without_effect(dataset, arguments.where, names)
    if note:
        print(f"{note} That --where selects nothing.", file=sys.stderr)
    return select.only(dataset, names)


def _drop_what_does_not_fit(dataset: xr.Dataset, target: Path) -> xr.Dataset:
    """Drop the variables that have more dimensions than the rows of a table, and say so."""
    names = beyond_rows(dataset, [str(dim) for dim in dataset["status"].dims], target)
    if names:
        print(f"Not in this table: {', '.join(names)}. Name them with --variables, or pull a .nc.")
    return dataset.drop_vars(names)


def _check_replaceable(target: Path, store: Store, dataset: xr.Dataset, loss: str | None) -> None:
    """Refuse to replace an earlier export that may be the last copy of results."""
    check_output(target, sources=[store])
    if not (loss or dataset["status"].isin([Status.DONE, Status.DIVERGED]).any()):
        loss = "No run of the sweep has a result yet."
    if loss and target.exists() and target.stat().st_size:
        raise InputError(f"{loss} {target} is left as it is; give another name with --to.")


def _means(dataset: xr.Dataset) -> xr.Dataset:
    """Return the means over seeds, and say which variables have none or an incomplete one."""
    names = identifiers(dataset)
    if names:
        print(f"Left out, since a position has no mean: {', '.join(names)}.")
    means = reduced(dataset)
    names = [str(name) for name in dataset if f"{name}_partial" in means]
    if names:
        print(
            f"Some means are incomplete, and left empty: {', '.join(names)}. Some seeds diverged "
            "or failed there, or have no value, as when they never cross by t_max. NAME_partial is "
            "the biased mean of the others, and NAME_count their number."
        )
    return means


def _read(store: Store, arguments: Namespace) -> tuple[xr.Dataset, Ledger]:
    dataset, ledger = read_summary(store, min(usable_cores(), MAX_WORKERS))
    for error in ledger.damage:
        print(f"{error}. Its runs count as missing; `semdyn resume` redoes them.", file=sys.stderr)
    if arguments.trajectories:
        dataset = dataset.assign(trajectories(store, ledger).drop_vars("status").data_vars)
    return dataset, ledger


def _fetch(mirror: Mirror, arguments: Namespace) -> xr.Dataset:
    mirror.update_records()
    dataset = None if arguments.trajectories else mirror.summary()
    if dataset is None:
        mirror.update_shards()
        dataset, ledger = _read(mirror.store, arguments)
        for error in ledger.damage:  # so that the next pull fetches it again
            discard(mirror.store, error)
    print(f"Moved {size(mirror.moved)} from {mirror.remote.host}.")
    return dataset
