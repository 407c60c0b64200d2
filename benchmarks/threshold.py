"""Is the coherence threshold of trained networks 1? Tables of 100 to 800 items.

    python benchmarks/threshold.py [--q Q] [--times N] [--keep DIR] [--figure DIR]
    python benchmarks/threshold.py --synthetic [--times N]

The second form tries the estimator on random tables whose threshold is known. The exit status is 1
if an interval reaches further than 0.05 from 1. See docs/guide/estimates.md.
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import spiked
import xarray as xr

import semdyn
from semdyn.estimates import Interval, spike_threshold, threshold
from semdyn.figures import save_plots, style
from semdyn.figures.collapse import collapse_plot

# Small tables are cheap, so they get more seeds. The grid does not hold the answer.
SEEDS = {100: 1200, 200: 800, 400: 400, 800: 150}
COHERENCES = [0.7, 0.95, 1.2, 1.6, 2.2, 3]
ASPECT, T_MAX = 0.625, 200
FIRST_SEED = 10_000  # no sweep that the estimator was designed on has these
MEASURES = ["item_overlap", "feature_overlap", "item_overlap_svd"]
# The density of each synthetic table's bits, or None for Gaussian noise, and its aspect.
SYNTHETIC = [(0.1, ASPECT), (0.5, ASPECT), (0.2, 2), (None, ASPECT), (None, 0.1)]
TRUTH, TOLERANCE = 1.0, 0.05


def trained(n_items: int, seeds: int, q: float, keep: Path | None) -> xr.Dataset:
    """The overlaps at one size. No `_theory` variable is kept, so none can be used."""
    path = keep / f"q{q:g}-{n_items}-items-{seeds}-seeds.nc" if keep else None
    if path and path.exists():
        return xr.load_dataset(path)
    began = time.process_time()
    runs = semdyn.simulate(
        data={"model": "planted", "n_items": [n_items], "aspect": ASPECT, "q": q}
        | {"coherence": COHERENCES},
        network={"hidden": 4},
        train={"t_max": T_MAX, "rtol": 1e-6},
        record={"modes": 1, "snapshots": 2},
        seeds=list(range(FIRST_SEED, FIRST_SEED + seeds)),
    )[MEASURES]
    print(f"{n_items} items, {seeds} seeds: {time.process_time() - began:.0f} s", flush=True)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        runs.to_netcdf(path)
    return runs


def on_networks(seeds: dict[int, int], arguments: Namespace) -> list[Interval]:
    """The threshold of the trained networks' item overlaps, with the other estimates printed."""
    parts = [trained(*size, arguments.q, arguments.keep) for size in seeds.items()]
    runs = xr.concat(parts, "n_items", join="outer", coords="different", compat="equals")
    found = [threshold(runs, measure) for measure in MEASURES]
    for one in found:
        print(f"{one.measure:<18} threshold {one.limit or one.no_limit}; crossing {one.location}")
    if arguments.figure:
        with style():
            save_plots([collapse_plot(runs, found[0])], arguments.figure)
    return [spike_threshold(runs)]


def on_synthetic_tables(seeds: dict[int, int]) -> list[Interval]:
    """The threshold of each kind of table."""
    rng, found = np.random.default_rng(FIRST_SEED), []
    for q, aspect in SYNTHETIC:
        runs = spiked.overlaps(rng, seeds, COHERENCES, aspect, q)
        one = threshold(runs)
        noise = f"bits at q = {q}" if q else "Gaussian noise"
        print(f"{noise}, aspect {aspect}: {one.limit}; crossing {one.location}", flush=True)
        found.append(spike_threshold(runs))
    return found


def main() -> int:
    """Estimate, and compare with the known threshold."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--q", type=float, default=0.1, help="density outside the category")
    parser.add_argument("--times", type=int, default=1, help="multiply the numbers of seeds")
    parser.add_argument("--keep", type=Path, help="store the overlaps here, and reuse them")
    parser.add_argument("--figure", type=Path, help="draw the collapse into this folder")
    parser.add_argument("--synthetic", action="store_true", help="train nothing")
    arguments = parser.parse_args()
    seeds = {n_items: arguments.times * count for n_items, count in SEEDS.items()}
    found = on_synthetic_tables(seeds) if arguments.synthetic else on_networks(seeds, arguments)
    reach = max(abs(end - TRUTH) for one in found for end in (one.low, one.high))
    print(f"The farthest end of an interval is {reach:.3f} from 1; the limit is {TOLERANCE}.")
    return int(not reach <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
