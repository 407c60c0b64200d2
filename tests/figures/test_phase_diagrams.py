"""The default sweeps' figures show the dataset's numbers, and the paper's formulas."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

from semdyn.figures import Results, draw, style
from semdyn.figures.against_axes import main_measures, profiles
from semdyn.figures.phase_diagrams import overlap


def marks(axes, kind):
    return [artist for artist in axes.get_children() if artist.get_gid() == kind]


@pytest.fixture(scope="module")
def coherence_plots(planted):
    return {plot.name: plot for plot in draw(planted)}


@pytest.fixture(scope="module")
def start_plots(starts):
    return {plot.name: plot for plot in draw(starts)}


@pytest.mark.parametrize(("panel", "name"), [(0, "item_overlap"), (1, "feature_overlap")])
def test_overlap_points_are_means_with_student_intervals(planted, coherence_plots, panel, name):
    figure = coherence_plots["overlap"].figure
    axes = figure.axes[panel]
    keys = {h.get_label(): h.get_color() for h in figure.legends[0].legend_handles}
    series = zip([18, 36], marks(axes, "measured"), marks(axes, "interval"), strict=True)
    for size, line, bars in series:
        runs = planted[name].sel(n_items=size, coherence=[0.4, 1.7, 3]).values
        assert line.get_color() == keys[f"{size} items"]
        assert_allclose(line.get_xydata(), np.c_[[0.4, 1.7, 3], runs.mean(axis=1)])
        expected = stats.t.interval(0.95, 2, runs.mean(axis=1), stats.sem(runs, axis=1))
        assert_allclose(np.array(bars.get_segments())[:, :, 1].T, np.clip(expected, 0, 1))


@pytest.mark.parametrize(("panel", "root"), [(0, 0.5**0.5), (1, 2**0.5)])
def test_overlap_theory_has_its_kink_at_the_threshold(coherence_plots, panel, root):
    axes = coherence_plots["overlap"].figure.axes[panel]
    (line,) = marks(axes, "theory")  # both sizes share it
    c, y = line.get_data()
    assert len(c) > 100
    assert c[y == 0].max() == 1
    assert_allclose(y, np.maximum(c**2 - 1, 0) / (c * (c + root)), atol=1e-12)
    assert marks(axes, "threshold")[0].get_xdata()[0] == pytest.approx(1)


def test_no_curve_is_invented_where_the_runs_have_no_theory(planted):
    twins = {name: planted[name] * np.nan for name in planted if name.endswith("_theory")}
    for plot in draw(planted.assign(twins)):
        assert not any(marks(axes, "theory") for axes in plot.figure.axes)
        assert plot.name == "heat_map" or "No closed form" in plot.caption


def test_heat_map_cells_hold_the_means_in_ascending_order(planted, coherence_plots):
    axes = coherence_plots["heat_map"].figure.axes[0]
    expected = planted["item_overlap"].sel(n_items=[18, 36], coherence=[0.4, 1.7, 3]).mean("seed")
    assert_allclose(axes.collections[0].get_array(), expected)
    assert [text.get_text() for text in axes.get_yticklabels()] == ["18", "36"]
    assert marks(axes, "contour") and marks(axes, "theory")
    (threshold,) = marks(axes, "threshold")
    assert list(threshold.get_xdata()) == [1, 1]


def test_categories_get_a_colour_each(planted):
    one = planted.isel(n_items=0)
    names = [name for name in one if "overlap" in name]
    two = one.assign({name: one[name].expand_dims(category=[1, 2], axis=-1) for name in names})
    two["item_overlap"] = two["item_overlap"] / two["category"]
    first, second = marks(next(overlap(Results(two, two))).figure.axes[0], "measured")
    assert_allclose(first.get_ydata(), 2 * second.get_ydata())
    assert first.get_color() != second.get_color()


def test_transition_sets_deep_against_shallow(starts, start_plots):
    axes = start_plots["transition"].figure.axes[0]
    assert axes.get_xscale() == "log"
    expected = starts["transition_ratio"].sel(mode=1).sortby("eps0").mean("seed")
    drawn = [line.get_ydata() for line in marks(axes, "measured")]
    assert_allclose(drawn, expected.values.reshape(4, 3))

    shallow, deep = marks(axes, "theory")
    eps0, s, f = deep.get_xdata(), 7**0.5, 0.01
    assert len(eps0) > 100
    total = np.log((1 - f) * (s - eps0) / (f * eps0))  # Eq. 10
    assert_allclose(deep.get_ydata(), 2 * np.log((1 - f) / f) / total)
    assert_allclose(shallow.get_ydata(), 0.9978, atol=1e-4)


def test_time_course_shows_the_points_that_its_titles_name(starts, start_plots):
    figure = start_plots["time_course"].figure
    assert figure.get_suptitle() == "Gaussian start, ε₀ = 10⁻⁸"
    assert [axes.get_title() for axes in figure.axes[:2]] == ["shallow (depth 1)", "deep (depth 2)"]
    for depth, top, bottom in zip([1, 2], figure.axes[:2], figure.axes[2:], strict=True):
        runs = starts.sel(depth=depth, eps0=1e-8, init="gaussian").mean("seed")
        lines = [*marks(top, "measured"), *marks(bottom, "measured")]
        for line, values in zip(lines, [*runs["strength"].T, runs["loss"]], strict=True):
            assert_allclose(line.get_data(), [runs["time"], values])
        assert_allclose(marks(top, "theory")[1].get_ydata(), runs["strength_theory"].sel(mode=2))
    assert figure.axes[0].axis() == figure.axes[1].axis()


def test_every_axis_of_a_plot_is_labelled(coherence_plots, start_plots):
    assert start_plots["time_course"].figure.axes[0].get_xlabel() == "time t (τ)"
    for plot in (coherence_plots["overlap"], start_plots["transition"], start_plots["by_mode"]):
        assert all(axes.get_xlabel() and axes.get_ylabel() for axes in plot.figure.axes)
        assert "means over 3 seeds" in plot.caption


def test_the_start_gives_singular_values_neither_a_panel_nor_colours(starts):
    sizes = starts.isel(depth=1).rename(init="table")  # as if a second axis changed the table
    sizes["singular_value"] = sizes["singular_value"] * xr.DataArray([1, 2], dims="table")
    results = Results(sizes, sizes)
    with style():
        (against_start,), (by_mode,) = main_measures(results), profiles(results)
    assert "singular_value" not in against_start.shows
    colours = [
        {line.get_color() for line in marks(axes, "measured")} for axes in by_mode.figure.axes
    ]
    assert list(map(len, colours)) == [1, 3]
