"""The command `estimate`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import xarray as xr

from semdyn.api import open_summary
from semdyn.errors import InputError
from semdyn.estimates import PowerLaw, Threshold, power_law, threshold
from semdyn.estimates.bootstrap import slices, why_left_out
from semdyn.estimates.finite_size_scaling import EXPONENT
from semdyn.store.block import Status
from semdyn.store.outputs import plain
from semdyn.summary import select

MAX_SLICES = 1000
Estimator = Callable[[xr.Dataset], Threshold | PowerLaw]


def estimate(arguments: Namespace) -> bool:
    """Print one estimate for each setting of the other axes. Returns whether all have one."""
    measure, axes, estimator = _choose_estimator(arguments)
    summary = select.where(open_summary(arguments.folder), arguments.where, match=True)
    lacking = int(summary["status"].isin([Status.MISSING, Status.FAILED]).sum())
    if lacking:
        print(f"The sweep is incomplete: {lacking:,} runs have no result.", file=sys.stderr)
    rows: list[dict[str, Any]] = []
    for place, part in slices(summary, measure, axes):
        if len(rows) == MAX_SLICES:
            raise InputError(f"that would be over {MAX_SLICES:,} estimates. Select with --where.")
        try:
            rows.append({"where": place, "estimate": estimator(part), "error": None})
        except InputError as error:
            rows.append({"where": place, "estimate": None, "error": str(error)})
    if all(row["error"] for row in rows):
        raise InputError(f"{arguments.folder}: {rows[0]['error']}")
    print(json.dumps(plain(rows), indent=2) if arguments.json else "\n".join(map(_text, rows)))
    return not any(row["error"] for row in rows)


def _choose_estimator(arguments: Namespace) -> tuple[str, list[str], Estimator]:
    """Return the measure, the axes that one estimate uses up, and the function that makes it."""
    if arguments.power_law:
        if not arguments.axis:
            raise InputError("--power-law needs an axis, such as --axis eps0.")
        if arguments.size or arguments.exponent:
            raise InputError("--size and --exponent are for a threshold. Leave them out.")
        measure, axis = arguments.power_law, arguments.axis
        return measure, [axis], partial(power_law, measure=measure, axis=axis)
    measure = arguments.threshold or "item_overlap"
    size, axis = arguments.size or "n_items", arguments.axis or "coherence"
    exponent = arguments.exponent or EXPONENT
    estimator = partial(threshold, measure=measure, axis=axis, size=size, exponent=exponent)
    return measure, [size, axis], estimator


def _text(row: dict[str, Any]) -> str:
    found = row["estimate"]
    if isinstance(found, Threshold):
        sizes = ", ".join(f"{n:g} ({k})" for n, k in zip(found.sizes, found.seeds, strict=True))
        subject, lines = f"of {found.measure} in {found.axis}", []
        if found.limit or found.no_limit:
            limit = found.limit or f"not determined, since {found.no_limit}"
            lines.append(f"threshold {subject}, at infinite size: {limit}")
        lines += [
            f"crossing {subject}, at these sizes: {found.location}",
            f"finite-size bias, not in that interval: {found.bias}",
            f"second estimate, from the peak of the variance: {found.peak}",
            f"from {found.size} (seeds) {sizes}, assuming the exponent {found.exponent:.3g}",
        ]
    elif isinstance(found, PowerLaw):
        lines = [
            f"exponent of {found.measure} in {found.axis}: {found.exponent}",
            f"drift from the lower half to the upper: {found.drift}",
            f"from {found.points} points, {found.span[0]:g} to {found.span[1]:g}, with "
            f"{found.seeds} seeds or more",
        ]
    else:
        lines = [f"no estimate: {row['error']}"]
    if found and found.left_out:
        lines.append(why_left_out(found.measure, found.left_out))
    place = ", ".join(f"{key}={value}" for key, value in row["where"].items())
    return "\n  ".join([place, *lines]) if place else "\n".join(lines)
