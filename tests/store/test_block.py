"""Results come out of the spill file as they went in, however they were split."""

import tempfile

import numpy as np
import pytest

from semdyn.measures import Variable
from semdyn.store import block
from semdyn.store.block import Block, Header, group_by_point, grouped, pairs

VARIABLES = {"curve": Variable(dims=("snapshot",), long_name="a curve", units="1")}


def curve(run):
    point, seed = run
    return 1000 * int(point) + 10 * seed + np.arange(3.0)


@pytest.mark.parametrize("seed", range(20))
def test_any_window_holds_its_own_runs(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    limit = rng.integers(1, 400)
    monkeypatch.setattr(block, "HELD_BYTES", limit)
    runs = [(str(point), number) for point in range(4) for number in range(9)]
    cuts = np.sort(rng.choice(np.arange(1, len(runs)), rng.integers(12), replace=False))
    with tempfile.TemporaryFile() as scratch:
        kept = block.SpillFile(scratch)
        for part in np.split(rng.permutation(len(runs)), cuts):
            own = [runs[row] for row in part]
            diverged = [row for row, run in enumerate(own) if run[1] == 5]
            header = Header(group_by_point(own), diverged, VARIABLES, {"snapshot": 3}, {})
            kept.add([Block(header, {"curve": np.array([curve(run) for run in own])})])
        assert scratch.tell() > 8 * 3 * len(runs) - limit

        [group] = grouped(kept.blocks())
        assert pairs(group.header.runs) == runs
        assert group.header.diverged == [5, 14, 23, 32]
        window = slice(*np.sort(rng.choice(len(runs) + 1, 2, replace=False)))
        np.testing.assert_array_equal(group.read("curve", window), [*map(curve, runs[window])])
