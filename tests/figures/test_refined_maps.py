"""A refined sweep is a filled map with one boundary, and the boundary is a table too."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from driving import fill, write
from numpy.testing import assert_allclose
from scipy import stats

import semdyn
from semdyn import InputError, plot
from semdyn.cli import main
from semdyn.estimates import boundary
from semdyn.figures import Results, style
from semdyn.figures.adaptive import phase_diagram, refinement
from semdyn.summary.boundary import crossings

pytestmark = pytest.mark.filterwarnings("error")

# The final strength of mode 1 is the signal, so each curve passes the level at the signal 1.3·gain.
MODEL = """
import numpy as np

def scaled(rng, signal=1.0, gain=1.0):
    return np.diag([(signal + 0.02 * rng.normal()) / gain, 0.01])
"""
SWEEP = """
data: {model: my.py:scaled, signal: [0.5, 2.5, 4.5], gain: [1, 1.2, 1.5, 2, 3, 5]}
train: {t_max: 0.01}
record: {snapshots: 2}
seeds: 4
refine: {measure: singular_value, axis: signal, level: 1.3, precision: 0.1, max_runs: 999}
"""


def marks(axes, kind):
    return [artist for artist in axes.get_children() if artist.get_gid() == kind]


def sweep(folder):
    write(folder, MODEL, "my.py")
    return write(folder, SWEEP)


@pytest.fixture(scope="module")
def refined(tmp_path_factory):
    return semdyn.simulate(sweep(tmp_path_factory.mktemp("refined")))


def drawn(runs, function):
    with style():
        (found,) = function(Results(runs, runs))
    return found


def expected_boundary(runs):
    """The noise of a seed is the same at every point, so one point gives the whole boundary."""
    noise = runs.singular_value.sel(signal=0.5, gain=1, mode=1).values - 0.5
    ends = stats.t.interval(0.95, 3, noise.mean(), stats.sem(noise))
    return 1.3 * runs.gain.values[:5, None] - [noise.mean(), ends[1], ends[0]]


def test_the_map_is_filled_and_has_one_boundary_at_the_level(refined):
    assert (refined.status == 4).mean() > 0.4
    found = drawn(refined, phase_diagram)
    axes = found.figure.axes[0]
    assert axes.get_xscale() == "linear"
    shift = float(refined.singular_value.sel(signal=0.5, gain=1, mode=1).mean()) - 0.5
    cells = axes.collections[0].get_array()
    assert_allclose(cells.filled(np.nan), ((refined.signal + shift) / refined.gain).T)
    (contour,) = marks(axes, "contour")
    assert len(contour.get_paths()[0].to_polygons(closed_only=False)) == 1
    assert "The contour is at 1.3." in found.caption and "Grey" not in found.caption
    expected = expected_boundary(refined)
    assert_allclose(marks(axes, "crossing")[0].get_xydata().T, [expected[:, 0], refined.gain[:5]])
    bars = np.array(marks(axes, "crossing interval")[0].get_segments())
    assert_allclose(bars[:, :, 0], expected[:, 1:])
    assert len(marks(axes, "run")[0].get_xdata()) == (refined.status == 0).any("seed").sum()


def test_the_refined_axis_may_be_upright_and_a_missing_point_stays_grey(refined):
    lost = (refined.signal == 4.5) & (refined.gain == 1)
    found = plot(
        refined.assign(status=refined.status.where(~lost, 1)), "singular_value", "gain", y="signal"
    )
    axes = found.figure.axes[0]
    grey = axes.collections[0].get_array().mask
    assert grey[:, 0].tolist() == (refined.signal > 2.5).values.tolist() and not grey[:, 1:].any()
    assert_allclose(marks(axes, "crossing")[0].get_ydata(), expected_boundary(refined)[:, 0])


def test_the_refinement_shows_every_curve_and_all_its_runs(refined):
    above, below = drawn(refined, refinement).figure.axes
    means = refined.singular_value.sel(mode=1).mean("seed").transpose("gain", "signal")
    for line, curve in zip(marks(above, "measured"), means, strict=True):
        assert_allclose(line.get_ydata(), curve.dropna("signal"))
    tops = [top for _, (_, top) in marks(below, "seeds")[-1].get_segments()]
    assert tops == (refined.status == 0).sum(["gain", "seed"]).values.tolist()


def test_the_table_has_each_crossing_with_its_interval(refined):
    table = boundary(refined).sel(crossing=1)
    found = table[["signal", "signal_low", "signal_high"]].to_dataarray().T
    assert_allclose(found[:5], expected_boundary(refined))
    assert found[5].isnull().all()
    assert ((table.signal_before < table.signal) & (table.signal < table.signal_after))[:5].all()
    assert boundary(refined.isel(seed=[0])).signal_low.isnull().all()


def test_a_mean_that_lacks_a_seed_marks_no_boundary(refined):
    nearest = float(boundary(refined).signal_before[0, 0])
    wild = (refined.signal == nearest) & (refined.gain == 1)
    values = xr.where(wild, 99 + 0 * refined.singular_value, refined.singular_value)
    table = boundary(refined.assign(singular_value=values.where(~wild | (refined.seed > 0))))
    assert table.sizes["crossing"] == 1 and table.signal_before[0, 0] < nearest
    assert_allclose(table.signal[0, 0], expected_boundary(refined)[0, 0])


def test_crossings_in_the_logarithm_and_ends_that_nothing_bounds():
    x, mean = np.array([1.0, 100, 10_000]), np.array([0.0, 2, 0.9])
    up, down = crossings(x, mean, mean - 0.2, mean + 0.2, 1, log=True)
    assert_allclose(up, [10, 10**0.8, 10**1.2, 1, 100])
    assert_allclose(down[:3], [100 ** (1 + 1 / 1.1), 100 ** (1 + 0.8 / 1.1), np.inf])


def test_the_interval_holds_the_true_crossing_in_95_of_100_sweeps():
    rng, x, held = np.random.default_rng(0), np.linspace(0, 1, 11), []
    for _ in range(1000):
        runs = x + 0.1 * rng.normal(size=(6, 1))
        half = stats.t.ppf(0.975, 5) * runs.std(axis=0, ddof=1) / 6**0.5
        mean = runs.mean(axis=0)
        (found,) = crossings(x, mean, mean - half, mean + half, 0.43, log=False)
        held.append(found.low <= 0.43 <= found.high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.021)  # three standard errors


def test_pull_writes_the_boundary(refined, starts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fill(sweep(tmp_path), tmp_path / "out")
    assert main(["pull", "out", "--boundary", "--to", "b.csv"]) == 0
    table = pd.read_csv("b.csv")
    assert list(table)[:3] == ["gain", "crossing", "signal"]
    assert_allclose(table[["signal", "signal_low", "signal_high"]][:5], expected_boundary(refined))
    assert main(["pull", "out", "--boundary", "--to", "b.nc", "--where", "gain=2"]) == 0
    assert_allclose(xr.load_dataset("b.nc").signal, table.signal[3])
    assert main(["pull", "out", "--boundary", "--reduce"]) == 2
    with pytest.raises(InputError, match="has no boundary"):
        boundary(starts)
