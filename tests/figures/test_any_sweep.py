"""Sweeps of any shape get figures of their own axes and variables."""

import json

import dask.array
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import semdyn
from semdyn.figures import draw, panels
from semdyn.figures.scales import Scale
from semdyn.wording import value_text


def by_name(*datasets):
    return {plot.name: plot for plot in draw(*datasets)}


def measured(axes):
    return [line for line in axes.lines if line.get_gid() == "measured"]


def grid(run, **axes):
    """One run copied over some axes, without its trajectories."""
    summary = run.drop_dims("snapshot").drop_vars(list(axes), errors="ignore")
    return summary.expand_dims({name: np.array(values) for name, values in axes.items()}).copy(True)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1e-2, 1e-100, 1e-8], "log"),
        ([100, 200, 400], "log"),
        (np.linspace(0.25, 4, 16), "linear"),
        ([1, 2, 3, 4], "linear"),
        ([0.5, -1, 0], "linear"),
        ([0, 1e-4, 1e-3, 1e-2, 0.1], "ranked"),
        ([40, np.inf, 20], "ranked"),
        ([3.0], "ranked"),
        (["tree", "ring"], "text"),
        ([True, False], "text"),
    ],
)
def test_scale_suits_the_values(values, kind):
    scale = Scale.of(np.array(values))
    assert scale.kind == kind
    places, edges = scale.place(scale.values), scale.edges()
    assert ((edges[:-1] < places) & (places < edges[1:])).all()


def test_a_logarithmic_axis_has_one_notation():
    _, (axes,) = panels(1)
    Scale.of(np.array([1e-9, 1e-6, 1e-3])).apply(axes.xaxis)
    assert [text.get_text() for text in axes.get_xticklabels()] == ["10⁻⁹", "10⁻⁶", "10⁻³"]


def test_values_are_printed_as_in_a_paper():
    values = [1e-100, 2.5e-7, -0.25, np.inf, 400, 1200.0, True]
    texts = ["10⁻¹⁰⁰", "2.5×10⁻⁷", "−0.25", "∞", "400", "1200", "true"]
    assert [value_text(value) for value in values] == texts


def test_no_axis_and_one_seed(single):
    plots = by_name(single)
    (line,) = measured(plots["by_mode"].figure.axes[0])
    assert_allclose(line.get_ydata(), [7**0.5, 3**0.5, 1, 1])
    course = plots["time_course"]
    assert course.figure.axes[0].get_xscale() == "log"
    assert not course.figure.axes[0].collections
    assert "no intervals" in course.caption


@pytest.mark.slow
def test_zipped_infinite_and_padded():
    results = semdyn.simulate(
        {"zip": [["n_features", "n_items"]]},
        data={
            "model": "tree",
            "n_features": ["inf", 30, 10],
            "n_items": [8, 4, 2],
            "scale": "per_feature",
        },
        train={"t_max": 15, "rtol": 1e-6},
        record={"snapshots": 10},
        seeds=1,
    )
    plots = by_name(results)
    axes = plots["by_n_features"].figure.axes[0]
    assert [text.get_text() for text in axes.get_xticklabels()] == ["10", "30", "∞"]
    assert "with n_items" in axes.get_xlabel()
    expected = results["t_half"].sel(seed=0, mode=[1, 2, 3, 4]).sortby("n_features").T
    assert expected.isnull().any()
    assert_allclose([line.get_ydata() for line in measured(axes)], expected)
    course = plots["time_course"].figure.axes
    assert course[0].get_title() == "10 features, 2 items"
    assert [len(measured(axes)) for axes in course[:3]] == [2, 4, 6]


def test_five_axes_all_appear_and_captions_name_the_slice(single):
    axes = {
        "model": ["tree", "ring"],
        "bias": [True, False],
        "flip": [0.3, 0.1, 0.15, 0.2],
        "q": [0.1, 0.2, 0.3],
        "hidden": [5],
    }
    summary = grid(single, **axes)
    summary["t_half"] = summary["t_half"] + summary["flip"] + 10 * summary["q"] + summary["bias"]
    plots = by_name(summary)
    assert {dim for plot in plots.values() for dim in plot.along} >= set(axes) - {"hidden"}
    plot = plots["by_flip"]
    assert "Held fixed: bias = false, 5 hidden units, mode 1." in plot.caption
    expected = summary["t_half"].sel(bias=False, model="tree", q=0.1, mode=1).squeeze()
    assert_allclose(measured(plot.figure.axes[0])[0].get_ydata(), expected.sortby("flip"))


def test_the_slice_moves_to_where_the_results_are(single):
    summary = grid(single, flip=np.linspace(0.1, 0.4, 8), q=np.linspace(0.1, 0.7, 7))
    lost = summary["q"] != summary["q"][-1]
    summary["status"] = summary["status"].where(~lost, 1)
    for name in set(summary.data_vars) - {"status", "converged"}:
        summary[name] = summary[name].where(~lost)
    plots = by_name(summary)
    assert "Held fixed: q = 0.7." in plots["by_flip"].caption
    along_flip, along_q = (
        axes.patches[0].get_data().values for axes in plots["status"].figure.axes
    )
    assert_allclose(along_flip, 100 * 6 / 7)
    assert_allclose(along_q, [100] * 6 + [0])


def test_diverged_runs_are_shown_as_such():
    train = {"algorithm": "gd", "learning_rate": [0.1, 2], "allow_unstable": True, "t_max": 60}
    plots = by_name(semdyn.simulate(data={"model": "four_items"}, train=train, seeds=2))
    axes = plots["time_course"].figure.axes[1]
    assert "diverged" in axes.get_title()
    assert np.abs(axes.get_ylim()).max() < 1e3
    assert_allclose(plots["status"].figure.axes[0].patches[0].get_data().values, [0, 100])


def test_unknown_variables_are_drawn_against_the_axes(single):
    summary = grid(single, flip=[0.1, 0.2, 0.3])
    cost = (summary["flip"] * xr.ones_like(summary["final_loss"])).drop_attrs()
    items = xr.DataArray(np.arange(6.0), {"item": np.arange(1, 7)})
    summary = summary.assign(
        cost=cost.assign_attrs(long_name="cost", units="tau"),
        cost_theory=2 * cost,
        table_fingerprint=cost,  # a position, which has no mean
        agreement=3 * cost.mean("seed"),
        per_mode=cost * summary["mode"].drop_attrs(),
        per_item=cost * items,
    ).assign_coords(item_name=("item", list("abcdef")))
    plots = by_name(summary)
    scalar, agreement, per_mode = plots["further_by_flip"].figure.axes
    assert scalar.get_ylabel() == "cost (τ)"
    assert_allclose([line.get_ydata() for line in scalar.lines], [[0.1, 0.2, 0.3], [0.2, 0.4, 0.6]])
    assert_allclose(measured(agreement)[0].get_ydata(), [0.3, 0.6, 0.9])
    assert_allclose(measured(per_mode)[3].get_ydata(), [0.4, 0.8, 1.2])
    (per_item,) = plots["by_item"].figure.axes
    assert [text.get_text() for text in per_item.get_xticklabels()] == list("abcdef")
    assert_allclose(measured(per_item)[2].get_ydata(), 0.3 * np.arange(6))


def test_a_users_measure_leads_without_constant_panels_or_a_scale_for_rounding(single):
    summary = grid(single, flip=[0.1, 0.2, 0.3, 0.4])
    ones = xr.ones_like(summary["final_loss"]).drop_attrs()
    gap = ones * xr.DataArray([1e-16, 1e-15, 0.01, 1], dims="flip")
    summary = summary.assign(mine_size=ones, mine_gap=gap, mine_noise=1e-16 * gap)
    summary = summary.assign(illusion_size=gap * xr.DataArray([3, 2, 1], dims="illusion"))
    summary.attrs["sweep"] = json.dumps({"record": {"extra": {"my.py:mine": {}}}})
    first, *rest = draw(summary.assign_coords(illusion=[1, 2, 3]))
    (axes,) = first.figure.axes
    assert (first.shows, axes.get_yscale()) == (("mine_gap",), "linear")
    assert "not drawn: mine_size and mine_noise" in first.caption
    # An illusion is another pair in each seed.
    assert not [plot for plot in rest if "illusion_size" in plot.shows]


def test_without_axes_a_scalar_is_drawn_for_each_seed(starts):
    point = starts.isel(depth=0, init=0, eps0=0).drop_dims("snapshot")
    plot = by_name(point.assign(cost=("seed", [5.0, 7, 6])))["further_by_seed"]
    assert_allclose(measured(plot.figure.axes[0])[0].get_xydata(), [[0, 5], [1, 7], [2, 6]])


def test_a_huge_sweep_reads_few_runs_and_draws_few_points():
    shape, reads = (10_000, 100, 50, 100), []  # 40 GB of strengths

    def read(block):
        reads.append(block.size)
        return block

    dims = ("flip", "seed", "snapshot", "mode")
    flip = np.linspace(0, 0.5, shape[0])
    coords = {"flip": flip, "seed": np.arange(100), "mode": np.arange(1, 101)}
    lazy = dask.array.ones(shape, chunks=(10, -1, -1, -1))
    strength = xr.DataArray(lazy.map_blocks(read, meta=np.empty((0,) * 4)), dims=dims)
    loss = xr.DataArray(dask.array.ones(shape[:3], chunks=(100, -1, -1)), dims=dims[:3])
    time = loss * xr.DataArray(np.arange(50.0), dims="snapshot")
    trajectories = xr.Dataset({"time": time, "strength": strength, "loss": loss}, coords)
    summary = xr.Dataset(
        {
            "status": (dims[:2], np.zeros(shape[:2], np.int8)),
            "cost": (dims[:2], np.broadcast_to(flip[:, None], shape[:2])),
        },
        coords,
        {"sweep": json.dumps({"name": "huge"})},
    )
    plots = by_name(summary, trajectories)
    assert len(reads) == 3
    assert "64 of the 100 seeds" in plots["time_course"].caption
    assert "6 of the 100 modes" in plots["time_course"].caption
    x, y = measured(plots["further_by_flip"].figure.axes[0])[0].get_data()
    assert (len(x), x[0], x[-1]) == (1000, 0, 0.5)
    assert_allclose(x, y)
    assert "1,000 of the 10,000" in plots["further_by_flip"].caption
