"""The study of stages, and the bisection that refines its boundary."""

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import quad
from scipy.optimize import brentq

import semdyn
from semdyn.errors import InputError
from semdyn.planning.allocation import Curve, bisect
from semdyn.studies import STUDIES
from semdyn.studies.stages import boundary, expected_boundary

S, STUDY = 7**0.5, STUDIES["stages"]


def integrated_boundary(start):
    """From the mode's own equation, in ln a: the plateau lasts as long as the rise."""

    def time(low, high, imbalance):
        def slowness(x):
            return np.exp(x) / np.hypot(imbalance, 2 * np.exp(x)) / (S - np.exp(x))

        return quad(slowness, np.log(low), np.log(high))[0]

    def excess(x):
        return time(start, 0.01 * S, np.exp(x)) - time(0.01 * S, 0.99 * S, np.exp(x))

    return np.exp(brentq(excess, -20, -5))


@pytest.mark.parametrize("start", [1e-12, 1e-6, 2.5e-6])
def test_the_parabola(start):
    assert expected_boundary(np.array(start), S, 0.01) == pytest.approx(
        integrated_boundary(start), rel=1e-4
    )


@pytest.mark.slow
def test_the_study_finds_the_boundary_by_refinement():
    network = {"eps0": [1e-10, 1e-6, 1e-4], "imbalance": [1e-8, 1e-5, 1e-2]}
    found = STUDY.answer(semdyn.simulate(STUDY.sweep_file, network=network, seeds=4))
    assert found.estimates["check"]["largest_gap"] < 1e-8
    tiny, corner, beyond, random, *_ = found.estimates["boundary"]
    for record in tiny, corner, random:
        expected = integrated_boundary(record["eps0"])
        assert record["boundary"].value == pytest.approx(expected, rel=2e-3)
        assert record["step"] < 1.12
    assert np.isnan(beyond["boundary"].value)
    assert found.table.rows[2][1:] == ["none"] * 3
    assert found.plot.files


def test_an_imbalance_of_zero_is_refused():
    with pytest.raises(InputError, match="above 0"):
        STUDY.analysis(xr.Dataset(coords={"imbalance": [0, 1]}))


def test_a_curve_that_stays_on_one_side_has_no_boundary():
    for ratios in [0.2, 0.3, 0.4], [0.6, 0.7, 0.8]:
        curve = xr.DataArray([ratios] * 4, {"seed": range(4), "imbalance": [1, 2, 4]}).T
        assert np.isnan(boundary(curve)[0].value)


def bisected(means, precision, budget=np.inf):
    """The positions in use, and the outcome, from nine values of which three are measured."""
    seeds = np.array([2, 0, 0, 0, 2, 0, 0, 0, 2])
    while True:
        values = np.where(seeds[:, None] > 0, means, np.nan)
        curve = Curve(np.arange(9), np.ones(9, dtype=bool), seeds, values)
        proposal = bisect([curve], precision, lambda seeds: seeds[0].sum() <= budget, level=0.55)
        if proposal.outcome:
            return np.flatnonzero(seeds).tolist(), proposal.outcome
        (seeds,) = proposal.seeds


def test_bisection_halves_only_the_step_across_the_level():
    line = np.tile(np.arange(9) / 10, (2, 1)).T
    assert bisected(line, 0.25) == ([0, 4, 6, 8], "precision")
    assert bisected(line, 0.01) == ([0, 4, 5, 6, 8], "resolution")
    assert bisected(line, 0.01, budget=8) == ([0, 4, 6, 8], "budget")
    assert bisected(line / 2, 0.01) == ([0, 4, 8], "no boundary")
    assert bisected(line * [1, np.nan], 0.01) == ([0, 4, 8], "no values")
    line[6, 0] = np.nan  # a seed without a value: its mean would be biased
    assert bisected(line, 0.01) == ([0, 4, 6, 8], "resolution")
