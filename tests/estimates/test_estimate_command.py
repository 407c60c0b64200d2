import json

import numpy as np
import pytest
import xarray as xr

from semdyn.cli import main
from semdyn.estimates import threshold
from semdyn.figures import Results, style
from semdyn.figures.collapse import collapse
from semdyn.figures.registry import FIGURES

SIZES, GRID = np.array([50, 200, 800]), np.linspace(0.5, 2, 16)


@pytest.fixture(scope="module")
def summary():
    """Thresholds at 0.8, at 1.5 and beyond the grid, and a time that goes as N^hidden."""
    coords = {"hidden": [1, 2, 3], "n_items": SIZES, "coherence": GRID, "seed": range(4)}
    grid = xr.Dataset(coords=coords)
    noise = xr.DataArray([0.99, 1.01, 0.98, 1.02], dims="seed")
    truth, factor = xr.DataArray([0.8, 1.5, 3], dims="hidden"), grid.n_items ** (1 / 3)
    overlap = np.logaddexp(0, (grid.coherence - truth) * factor) / factor * noise
    overlap = overlap.transpose(*coords)
    return grid.assign(
        item_overlap=overlap,
        t_half=xr.ones_like(overlap) * grid.n_items**grid.hidden * noise,
        status=xr.zeros_like(overlap, int),
    ).assign_attrs(sweep="{}")


@pytest.fixture(scope="module")
def folder(summary, tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep")
    summary.to_netcdf(path / "summary.nc")
    return str(path)


def test_each_slice_gets_its_threshold_or_the_reason_why_not(folder, capsys):
    assert main(["estimate", folder, "--json"]) == 1
    low, high, beyond = json.loads(capsys.readouterr().out)
    found = [row["estimate"]["location"]["value"] for row in (low, high)]
    assert found == pytest.approx([0.8, 1.5], abs=0.005)
    assert beyond["where"] == {"hidden": 3}
    assert "Add higher values" in beyond["error"]


def test_points_with_seeds_that_never_crossed_are_named(summary, tmp_path, capsys):
    slow = (summary.coherence == 0.5) & (summary.seed == 3)
    summary.assign(t_half=summary.t_half.where(~slow)).to_netcdf(tmp_path / "summary.nc")
    assert main(["estimate", str(tmp_path), "--power-law", "t_half", "--axis", "coherence"]) == 0
    assert "ended without t_half: coherence=0.5." in capsys.readouterr().out


def test_a_planted_category_gets_no_bias_and_no_peak_since_neither_holds(summary):
    plain = summary.sel(hidden=1)
    planted = threshold(plain.assign_coords(model="planted"))
    assert np.isfinite(threshold(plain).bias.value)
    assert np.isnan([planted.bias.value, planted.peak.value]).all()


def test_an_estimate_is_of_the_item_that_is_named(summary, tmp_path, capsys):
    times = summary.t_half.sel(coherence=[1]).rename(hidden="item")
    named = xr.Dataset(
        {"t_half": times, "status": summary.status.sel(hidden=1, coherence=[1], drop=True)}
    )
    named.assign_coords(item_name=("item", ["0", "1", "2"])).to_netcdf(tmp_path / "summary.nc")
    words = ["--power-law", "t_half", "--axis", "n_items", "--where", "item=2", "--json"]
    assert main(["estimate", str(tmp_path), *words]) == 0
    [row] = json.loads(capsys.readouterr().out)
    assert row["where"]["item_name"] == "2"
    assert row["estimate"]["exponent"]["value"] == pytest.approx(3)


def test_an_exponent_as_text(folder, capsys):
    words = [
        "--power-law",
        "t_half",
        "--axis",
        "n_items",
        "--where",
        "hidden=2",
        "--where",
        "coherence=1",
    ]
    assert main(["estimate", folder, *words]) == 0
    assert "exponent of t_half in n_items: 2.00" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--power-law t_half", "needs an axis"),
        ("--power-law t_half --axis n_items --size hidden", "for a threshold"),
        ("--threshold item_overlp", "Did you mean item_overlap"),
        ("--axis coherense", "Did you mean coherence"),
        ("--axis n_items", "named twice"),
        ("--where n_items=50,200", "needs 3 values of n_items"),
    ],
)
def test_bad_input(folder, capsys, words, message):
    assert main(["estimate", folder, *words.split()]) == 2
    assert message in capsys.readouterr().err


def drawn(summary):
    with style():
        return list(collapse(Results(summary, summary)))


def test_the_report_collapses_curves_that_scale(summary):
    assert collapse in FIGURES
    (plot,) = drawn(summary.sel(hidden=[2]))
    assert "C* = 1.50" in plot.caption
    lines = [line for line in plot.figure.axes[1].lines if line.get_gid() == "measured"]
    assert len(lines) == 3
    for line in lines:
        assert line.get_ydata() == pytest.approx(np.logaddexp(0, line.get_xdata()), rel=0.02)


def test_the_report_has_no_collapse_without_a_threshold(summary):
    assert not drawn(summary.sel(hidden=[3]))
    assert not drawn(summary.sel(hidden=[2], n_items=[50, 200]))
