import numpy as np
import pytest
import xarray as xr

from semdyn import InputError
from semdyn.estimates import threshold

SIZES = np.array([100, 200, 400, 800])
GRID = np.linspace(0.5, 2.3, 10)
TRUTH = 1.37
REPEATS = 150


def curves(rng, seeds=24, noise=1.0, correction=0.0, exponent=1 / 3, grid=GRID):
    """Curves that scale exactly about TRUTH. A seed keeps its shift along the whole axis."""
    width = SIZES[:, None, None] ** -exponent
    shift = noise * rng.standard_normal((len(SIZES), 1, seeds))
    x = (grid[:, None] - TRUTH) / width + shift + correction * width
    values = width * np.logaddexp(0, x) * rng.lognormal(0, 0.1 * noise, x.shape)
    dims = ("n_items", "coherence", "seed")
    return xr.Dataset(
        {"item_overlap": (dims, values), "status": (dims, np.zeros(values.shape, int))},
        {"n_items": SIZES, "coherence": grid, "seed": np.arange(seeds)},
    )


def ragged(summary):
    """As refinement leaves it: all seeds only in the middle, and holes in two sizes."""
    status = summary["status"].values
    status[:, :3, 6:] = status[:, 7:, 6:] = status[3, :, 16:] = 4
    status[0, 4] = status[2, 5] = status[1, -1] = 4
    summary["item_overlap"].values[status == 4] = np.nan
    return summary


def without_limit(summary):
    """Another name for the size skips the fit of `limit`, which takes over half of the time."""
    return threshold(summary.rename(n_items="size"), size="size")


@pytest.mark.parametrize("exponent", [1 / 3, 0.5])
def test_curves_without_noise_give_their_threshold(exponent):
    # Steps of about twice the largest size's width, N^(−θ).
    grid = 1.3 + 2 * 800**-exponent * np.arange(-5, 6)
    summary = curves(np.random.default_rng(0), 3, noise=0, exponent=exponent, grid=grid)
    found = threshold(summary, exponent=exponent)
    assert found.location.value == pytest.approx(TRUTH, abs=0.005)
    assert found.bias.value == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("correction", [-4, 4])
def test_the_bias_is_what_a_correction_to_scaling_costs(correction):
    found = threshold(curves(np.random.default_rng(0), 3, noise=0, correction=correction))
    error = found.location.value - TRUTH
    assert abs(error) > 0.08
    assert found.bias.value == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize(("seeds", "shape"), [(8, xr.Dataset.copy), (24, ragged)])
@pytest.mark.slow
def test_intervals_cover_the_truth_and_are_no_wider_than_they_must_be(seeds, shape):
    rng = np.random.default_rng(1)
    found = [without_limit(shape(curves(rng, seeds))) for _ in range(REPEATS)]
    # 0.9 is three binomial deviations below 0.95.
    covered = np.mean([(one.location.holds(TRUTH), one.bias.holds(0)) for one in found], axis=0)
    print("coverage of the threshold and of its bias:", covered)
    assert (covered >= 0.9).all()
    width = np.median([one.location.high - one.location.low for one in found])
    assert width < 1.4 * 2 * 1.96 * np.std([one.location.value for one in found])


@pytest.mark.slow
def test_the_variance_peak_finds_the_threshold_whatever_its_shift_with_size():
    rng, width = np.random.default_rng(1), SIZES[:, None, None] ** (-1 / 3)
    x = (np.linspace(0.7, 2.5, 10)[:, None] - TRUTH) / width
    found = []
    for _ in range(60):
        # The rise is steepest, and so varies most, at TRUTH + 1.5·N^(−θ).
        values = width * (np.exp(x / 20) + np.tanh(x - 1.5 + rng.normal(size=(4, 1, 48))) + 1)
        coords = {"n_items": SIZES, "coherence": np.linspace(0.7, 2.5, 10)}
        runs = xr.Dataset({"item_overlap": (("n_items", "coherence", "seed"), values)}, coords)
        found.append(without_limit(runs).peak)
    covered = np.mean([peak.holds(TRUTH) for peak in found])
    print("coverage of the peak:", covered)
    assert covered >= 0.87  # three binomial deviations below 0.95
    assert np.mean([peak.value for peak in found]) == pytest.approx(TRUTH, abs=0.02)


def test_the_order_of_the_axes_and_runs_that_are_not_done_play_no_part():
    summary = ragged(curves(np.random.default_rng(2)))
    spoiled = summary.fillna(1e6).isel(coherence=np.roll(np.arange(10), 3), n_items=[2, 0, 3, 1])
    assert threshold(spoiled.transpose("seed", ...)) == threshold(summary)
    assert threshold(summary).seeds == (24, 24, 24, 16)


def test_an_end_beyond_the_sweep_is_infinite():
    summary = curves(np.random.default_rng(3), 6, grid=np.linspace(0.5, 2.3, 91))
    whole = threshold(summary).location
    found = threshold(summary.sel(coherence=slice(0, whole.value + 0.03))).location
    assert np.isfinite(found.low)
    assert found.high == np.inf


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.isel(n_items=[0, 1]), "needs 3 values of n_items"),
        (lambda s: s.isel(seed=[0, 1]), "3 seeds or more"),
        (lambda s: s.isel(coherence=[0, 1, 2]), "Add higher values"),
        (lambda s: s.isel(coherence=[7, 8, 9]), "Add lower values"),
        (lambda s: s.isel(n_items=0), "no numeric axis n_items"),
        (lambda s: s.expand_dims(hidden=[2, 4]), "also varies with hidden"),
        (lambda s: s.rename(item_overlap="item_overlaps"), "Did you mean item_overlaps"),
        (lambda s: s.assign(item_overlap=s.item_overlap - 0.1), "not positive"),
        (lambda s: s.where((s.n_items > 100) == (s.coherence > 1.4)), "share no range"),
    ],
)
def test_what_cannot_be_estimated_is_refused(spoil, message):
    with pytest.raises(InputError, match=message):
        threshold(spoil(curves(np.random.default_rng(4))))
