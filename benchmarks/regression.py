"""Times this checkout against another: `python benchmarks/regression.py OTHER [ROW ...]`.

The rows are the jobs of engine.py and of estimates.py. Each checkout runs its own copy of those
scripts, in turns, and gets the least CPU time of its turns. It exits with 1 if a row is more than a
tenth slower here.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from common import figure, print_table
from estimates import CASES
from workloads import WORKLOADS

ROWS = [*WORKLOADS, *(f"{name}:{path}" for name in CASES for path in ("compiled", "torch"))]
ALLOWED = 1.1
# It reads a row's name, and answers with its seconds. Each job gets a fresh fork.
WORKER = """
import importlib, multiprocessing, sys
import estimates
from common import timed
from workloads import WORKLOADS
def seconds(row):
    if row.partition(":")[0] not in (*WORKLOADS, *estimates.CASES):
        return "nan"  # it is newer than this checkout
    if row not in WORKLOADS:
        return estimates.job(*row.split(":"))[2]
    WORKLOADS[row].run()
    return timed(WORKLOADS[row].run)[0]
for library in (*estimates.LIBRARIES, "scipy.integrate"):
    importlib.import_module(library)
for line in sys.stdin:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(seconds, [line.strip()]), flush=True)
"""


def compare(other: Path, names: Sequence[str], turns: int, slow: list[str]) -> Iterator[list[str]]:
    """A line for each row. Those that are too slow are added to `slow`."""
    with ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", WORKER],
                    cwd=root / "benchmarks",
                    env=os.environ | {"PYTHONPATH": str(root / "src")},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for root in (other.resolve(), Path(__file__).resolve().parents[1])
        ]
        for name in names:
            times = [[_ask(worker, name) for worker in workers] for _ in range(turns)]
            theirs, ours = map(min, zip(*times, strict=True))
            slow += [name] * (ours > ALLOWED * theirs)
            yield [name, figure(theirs), figure(ours), f"{ours / theirs:.2f}"]


def _ask(worker: subprocess.Popen[str], name: str) -> float:
    assert worker.stdin and worker.stdout
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_intermixed_args()
    unknown = set(options.rows) - set(ROWS)
    if unknown:
        parser.error(f"there is no row {unknown.pop()}.")
    too_slow: list[str] = []
    lines = compare(options.other, options.rows or ROWS, options.turns, too_slow)
    print_table(["row", "other, s", "here, s", "ratio"], lines)
    sys.exit(bool(too_slow))
