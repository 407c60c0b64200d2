"""Strikes sweeps with random faults, and compares what they give with undisturbed ones.

docs/develop/soak.md describes it. From the checkout, as root:

    PYTHONPATH=tests python -m soak /tmp/soak slurm=100 local=100 --seed 1
"""

import argparse
import math
import os
import shutil
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import count
from multiprocessing import get_context
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # a pool of threads does not survive a fork
os.environ["SLURM_CONF"] = os.devnull  # or outside the site, SLURM's commands would ask DNS

import pandas as pd
from driving import call
from soak.faults import WEIGHTS
from soak.night import Night
from soak.trial import OPTIONS, leave_earlier_sweeps

import semdyn

# Those whose jobs start soonest come first, since a small share gets through only one or two.
SWEEPS = [
    Path(__file__).with_name("sweeps") / f"{name}.yaml"
    for name in ("online", "replay", "flow", "single")
]


def share(text):
    place, _, faults = text.partition("=")
    if place not in WEIGHTS:
        raise ValueError(text)
    return place, int(faults)


def live_through(night, sweeps, folder, references):
    if night.place == "forked":  # load and compile once, for all forks
        for sweep in sweeps:
            semdyn.simulate(sweep, seeds=1, device="cpu")
        import_module("semdyn.figures.report")
    return night.run(sweeps, folder, references)


def table(nights, counts):
    rows = pd.DataFrame(counts, index=[night.place for night in nights]).fillna(0).astype(int)
    return rows.groupby(level=0).sum().T.sort_index().assign(all=lambda part: part.sum(axis=1))


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new folder with a short path")
    parser.add_argument(
        "shares",
        nargs="+",
        type=share,
        metavar="PLACE=FAULTS",
        help=f"they run side by side; a place is one of {', '.join(WEIGHTS)}, and may be repeated",
    )
    parser.add_argument("--sweeps", nargs="+", type=Path, default=SWEEPS, metavar="FILE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=math.inf, help="strike no longer")
    parser.add_argument("--references", type=Path, help="an earlier folder's undisturbed sweeps")
    arguments = parser.parse_args()

    until, folder = time.time() + 60 * arguments.minutes, arguments.folder.absolute()
    folder.mkdir(parents=True)
    references = (arguments.references or folder / "references").absolute()
    sweeps = [path.absolute() for path in arguments.sweeps]
    for sweep in sweeps:
        earlier = references / "earlier" / sweep.stem
        if not earlier.exists():
            leave_earlier_sweeps(sweep, earlier.parent)
            shutil.copytree(earlier, references / sweep.stem, symlinks=True)
        call(folder, "run", sweep, "--results", references, *OPTIONS)
    seeds = defaultdict(lambda: count(arguments.seed))
    nights = [Night(place, next(seeds[place]), n, until) for place, n in arguments.shares]
    with ProcessPoolExecutor(len(nights), get_context("fork")) as pool:
        started = [pool.submit(live_through, night, sweeps, folder, references) for night in nights]
        nights = [night.result() for night in started]

    faults = table(nights, [night.faults for night in nights])
    faults.loc["all faults that hit"] = faults.sum()
    print(faults, table(nights, [night.tally for night in nights]), sep="\n\n")
    failures = [str(path) for night in nights for path in night.failures]
    if failures:
        sys.exit("These trials failed:\n" + "\n".join(failures))
    print("\nNo run was lost, and none changed.")


if __name__ == "__main__":
    main()
