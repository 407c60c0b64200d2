import numpy as np
import pytest
import xarray as xr
from scipy import stats

import semdyn
from semdyn import InputError
from semdyn.estimates import Interval, power_law
from semdyn.store.block import Status
from semdyn.store.outputs import plain

X = np.geomspace(1e-6, 1e-1, 6)


def dataset(values, x=X):
    return xr.Dataset({"gap": (("std", "seed"), values)}, {"std": x})


def noisy(rng, seeds):
    """Each seed has its own factor and its own slope, which is most of the noise."""
    slopes = 0.7 + 0.1 * rng.standard_normal(seeds)
    return 3 * rng.lognormal(0, 1, seeds) * X[:, None] ** slopes * rng.lognormal(0, 0.1, (6, seeds))


def test_an_exact_law_is_found_and_places_without_a_logarithm_are_passed_over():
    values = np.tile(np.r_[1, 3 * X**-0.7, 1][:, None], 3)
    found = power_law(dataset(values, np.r_[0, X, np.inf]), "gap", "std")
    assert (found.exponent.value, found.prefactor) == pytest.approx((-0.7, 3))
    assert (found.points, found.span) == (6, (X[0], X[-1]))
    assert found.drift.value == pytest.approx(0, abs=1e-12)


def test_the_interval_is_that_of_students_test_on_the_seeds_own_slopes():
    values = noisy(np.random.default_rng(0), 12)
    expected = stats.ttest_1samp(np.polyfit(np.log(X), np.log(values), 1)[0], 0)
    low, high = expected.confidence_interval()
    found = power_law(dataset(values), "gap", "std").exponent
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.1 * (high - low))


@pytest.mark.parametrize(("seeds", "ragged"), [(4, False), (16, False), (16, True)])
@pytest.mark.slow
def test_intervals_cover_the_truth(seeds, ragged):
    rng, found = np.random.default_rng(1), []
    for _ in range(200):
        values = noisy(rng, seeds)
        if ragged:
            values[:2, 8:] = values[3] = np.nan
        found.append(power_law(dataset(values), "gap", "std"))
    covered = np.mean([(one.exponent.holds(0.7), one.drift.holds(0)) for one in found], axis=0)
    print("coverage of the exponent and of its drift:", covered)
    assert ((covered >= 0.9) & (covered < 1)).all()


def test_a_bend_shows_as_drift():
    values = noisy(np.random.default_rng(2), 16) * np.maximum(X / 3e-4, 1)[:, None] ** 0.5
    assert power_law(dataset(values), "gap", "std").drift.value == pytest.approx(0.5, abs=0.03)


def test_values_without_a_logarithm_and_short_axes_are_refused():
    values = noisy(np.random.default_rng(3), 4)
    with pytest.raises(InputError, match="needs 3 positive values of std"):
        power_law(dataset(values[:2], X[:2]), "gap", "std")
    values[2, 1] = 0
    with pytest.raises(InputError, match=r"not always positive at std = 0\.0001"):
        power_law(dataset(values), "gap", "std")


def test_an_open_interval_in_text_and_in_json():
    interval = Interval(0.5, -0.25, np.inf)
    assert str(interval) == "0.50 [−0.25, ∞]"
    assert tuple(interval) == (0.5, -0.25, np.inf)
    assert plain([interval]) == [{"value": 0.5, "low": -0.25, "high": None}]


@pytest.mark.parametrize("status", [Status.DONE, Status.DIVERGED])
def test_a_point_that_lost_its_slowest_seeds_is_left_out_and_named(status):
    values = noisy(np.random.default_rng(4), 16)
    whole = dataset(values).assign(status=(("std", "seed"), np.zeros(values.shape, int)))
    lost = whole["gap"] > np.sort(values[3])[-1]
    cut = whole.assign(gap=whole["gap"].where(~lost), status=xr.where(lost, status, Status.DONE))
    found = power_law(cut, "gap", "std")
    assert found.left_out == ("std=0.01", "std=0.1")
    assert found.exponent == power_law(whole.isel(std=slice(4)), "gap", "std").exponent
    with pytest.raises(InputError, match=r"without gap: std=0\.01; std=0\.1\. .* raise t_max"):
        power_law(cut.isel(std=slice(2, None)), "gap", "std")
    # Runs that are yet to be trained say nothing about their values.
    waiting = cut.assign(status=xr.where(lost, Status.MISSING, Status.DONE))
    assert power_law(waiting, "gap", "std").left_out == ()


@pytest.mark.slow
def test_seeds_that_never_cross_do_not_flatten_a_deep_networks_exponent():
    def exponent(t_max):
        network = {"depth": 3, "hidden": 4, "eps0": {"geomspace": [1e-7, 1e-5, 5]}}
        sweep = {"data": {"model": "four_items"}, "record": {"modes": 1, "snapshots": 2}}
        runs = semdyn.simulate(sweep, network=network, train={"t_max": t_max}, seeds=16)
        return power_law(runs, "t_half", "eps0").exponent.value

    with pytest.raises(InputError, match="ended without t_half: eps0=1e-07"):
        exponent(30)
    assert exponent(1000) == pytest.approx(-1 / 3, abs=0.01)  # the plateau lasts ε₀^(2/L − 1)
