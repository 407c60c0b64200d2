"""Does finite-size scaling find C* = 1 in trained networks of 100 to 800 items?

    python benchmarks/threshold.py [--q Q] [--times N] [--keep DIR] [--figure DIR]

The exit status is 1 if neither estimate is within 0.1 of 1. See docs/guide/estimates.md.
"""

import sys
import time
from argparse import ArgumentParser
from pathlib import Path

import xarray as xr

import semdyn
from semdyn.estimates import threshold
from semdyn.figures import save_plots, style
from semdyn.figures.collapse import collapse_plot

# Small tables are cheap, so they get more seeds. The grid does not hold the answer.
SEEDS = {100: 512, 200: 256, 400: 192, 800: 128}
COHERENCES = [0.5, 0.7, 0.9, 1.1, 1.3, 1.5, 1.7, 1.9]
T_MAX = 200
MEASURES = ["item_overlap", "feature_overlap", "item_overlap_svd"]
TRUTH, TOLERANCE = 1.0, 0.1


def trained(n_items: int, seeds: int, q: float, keep: Path | None) -> xr.Dataset:
    """The overlaps at one size. No `_theory` variable is kept, so none can be used."""
    path = keep / f"q{q:g}-{n_items}-items-{seeds}-seeds.nc" if keep else None
    if path and path.exists():
        return xr.load_dataset(path)
    began = time.process_time()
    runs = semdyn.simulate(
        data={"model": "planted", "n_items": [n_items], "aspect": 0.625, "q": q}
        | {"coherence": COHERENCES},
        network={"hidden": 4},
        train={"t_max": T_MAX, "rtol": 1e-6},
        record={"modes": 1, "snapshots": 2},
        seeds=seeds,
    )[MEASURES].reset_coords(drop=True)
    print(f"{n_items} items, {seeds} seeds: {time.process_time() - began:.0f} s", flush=True)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        runs.to_netcdf(path)
    return runs


def main() -> int:
    """Train, estimate, and compare with the known threshold."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--q", type=float, default=0.1, help="density outside the category")
    parser.add_argument("--times", type=int, default=1, help="multiply the numbers of seeds")
    parser.add_argument("--keep", type=Path, help="store the overlaps here, and reuse them")
    parser.add_argument("--figure", type=Path, help="draw the collapse into this folder")
    arguments = parser.parse_args()
    parts = [
        trained(n_items, arguments.times * seeds, arguments.q, arguments.keep)
        for n_items, seeds in SEEDS.items()
    ]
    runs = xr.concat(parts, "n_items", join="outer")

    found = [threshold(runs, measure) for measure in MEASURES]
    for one in found:
        print(f"{one.measure:<18} crossing {one.location}, bias {one.bias}; peak {one.peak}")
    if arguments.figure:
        with style():
            save_plots([collapse_plot(runs, found[0])], arguments.figure)
    errors = {"crossing": found[0].location.value - TRUTH, "peak": found[0].peak.value - TRUTH}
    for name, error in errors.items():
        print(f"The {name} of {MEASURES[0]} is off by {error:+.3f}; the limit is {TOLERANCE}.")
    return int(not any(abs(error) <= TOLERANCE for error in errors.values()))


if __name__ == "__main__":
    sys.exit(main())
