import runpy
from pathlib import Path

import numpy as np
import pytest

from semdyn import InputError
from semdyn.estimates import spike_threshold, threshold
from semdyn.estimates.spike_fit import rounded_corner

SPIKED = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "spiked.py")
GRID = [0.7, 0.95, 1.2, 1.6, 2.2, 3]


def overlaps(seeds, q=None, grid=GRID, aspect=0.625):
    return SPIKED["overlaps"](np.random.default_rng(0), seeds, grid, aspect, q)


@pytest.fixture(scope="module")
def gaussian():
    return overlaps(dict.fromkeys([100, 200, 400], 40))


def test_the_synthetic_overlaps_are_those_of_a_dense_svd():
    found = overlaps({100: 1, 200: 1}, q=0.1).sel(n_items=100, seed=0)
    uniform = np.random.default_rng(0).random((100, 160), np.float32)
    for p, overlap in zip(found["p"].values, found["item_overlap"].values, strict=True):
        chance = np.full(uniform.shape, 0.1)
        chance[:20, :25] = p
        top = np.linalg.svd((uniform < chance) - 0.1, full_matrices=False)[0][:, 0]
        assert overlap == pytest.approx(top[:20].sum() ** 2 / 20, abs=1e-3)


@pytest.mark.slow
def test_the_corner_is_rounded_as_in_tables_of_another_size():
    x = np.array([-3, -1, 0, 1, 3, 9])
    root = x / 40 + np.sqrt(1 + (x / 40) ** 2)  # 20·(√C − 1/√C) = x
    runs = overlaps({8000: 600, 100: 1}, grid=root**2, aspect=1)["item_overlap"].sel(n_items=8000)
    scaled = 20 * root * runs.values
    assert (abs(scaled.mean(0) - rounded_corner(x)) < 3 * scaled.std(0) / 600**0.5).all()


@pytest.mark.slow
def test_sparse_bits_need_their_surplus_variance_counted():
    runs = overlaps({100: 400, 200: 200, 400: 80}, q=0.1)
    found = threshold(runs).limit
    assert 0.9 < found.low < 1 < found.high < 1.1
    assert not spike_threshold(runs.drop_vars("p")).holds(1)


@pytest.mark.slow
def test_intervals_from_few_seeds_cover_the_truth():
    runs = overlaps(dict.fromkeys([100, 200, 400], 40 * 24))
    found = [spike_threshold(runs.isel(seed=slice(k, None, 40))) for k in range(40)]
    covered = np.mean([one.holds(1) for one in found])
    print("coverage of the limit:", covered)
    assert covered >= 0.85  # three binomial deviations below 0.95


@pytest.mark.parametrize("factor", [0.02, 1.3, 50])
def test_the_estimate_moves_with_the_threshold(gaussian, factor):
    moved = gaussian.assign_coords(coherence=factor * gaussian["coherence"])
    expected = factor * spike_threshold(gaussian).value
    assert spike_threshold(moved).value == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.assign_coords(n_items=[50, 200, 400]), "3 values of n_items from 100"),
        (lambda s: s.isel(coherence=[0, 2, 4]), "at 4 coherences"),
        (lambda s: s.isel(coherence=slice(2, None)), "on both sides"),
        (lambda s: s.where(s.coherence != 1.6, s / 3), "lacks the shape"),
        (lambda s: s.assign_coords(p=0.2, n_features=640), "one aspect"),
        (lambda s: s.assign_coords(p=0.2, n_features=s.n_items, center="items"), "no centring"),
    ],
)
def test_what_the_fit_does_not_cover_is_refused(gaussian, spoil, message):
    with pytest.raises(InputError, match=message):
        spike_threshold(spoil(gaussian))
