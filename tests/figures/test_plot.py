"""`semdyn plot` draws the numbers that it is asked for, and says which."""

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
from semdyn.figures import panels, points

pytestmark = pytest.mark.filterwarnings("error")

NUMBERS = ["mean", "low", "high", "count"]
DEEP = {"depth": 2, "init": "gaussian"}


def marks(axes, kind):
    return [artist for artist in axes.get_children() if artist.get_gid() == kind]


def legend(drawn):
    return [text.get_text() for text in drawn.figure.legends[0].get_texts()]


@pytest.fixture(scope="module")
def phased():
    phases = {"first": {}, "cut": {"lesion_units": [0.25, 0.5], "epochs": 0}, "again": {}}
    train = {"algorithm": "gd", "learning_rate": 0.05, "epochs": 80}
    record = {"snapshots": 5, "extra": ["errors"]}
    data = {"model": "four_items"}
    return semdyn.simulate(data=data, train=train, record=record, phases=phases, seeds=2)


@pytest.fixture(scope="module")
def censored(starts):
    """At 10⁻⁸ one seed of three never crosses, and at 10⁻¹⁶ none does."""
    never = (starts.eps0 == 1e-16) | ((starts.eps0 == 1e-8) & (starts.seed == 1))
    return starts.assign(t_half=starts.t_half.where(~never))


def test_points_and_their_table_are_means_with_student_intervals(starts):
    drawn = plot(starts, "t_half", "eps0", by="depth", where={"mode": 2})
    runs = starts.t_half.sel(init="gaussian", mode=2).sortby("eps0").values.reshape(6, 3)
    low, high = stats.t.interval(0.95, 2, runs.mean(axis=1), stats.sem(runs, axis=1))
    assert list(drawn.table) == ["eps0", "depth", *NUMBERS]
    axes = [[1e-16, 1e-8, 1e-4] * 2, [1, 1, 1, 2, 2, 2]]
    assert_allclose(drawn.table.T, [*axes, runs.mean(axis=1), low, high, [3] * 6])
    lines = marks(drawn.figure.axes[0], "measured")
    assert_allclose(np.ravel([line.get_ydata() for line in lines]), runs.mean(axis=1))
    assert drawn.caption.endswith("Held fixed: Gaussian start, mode 2.")
    assert legend(drawn) == ["shallow (depth 1)", "deep (depth 2)", "theory"]


def test_a_curve_goes_through_every_snapshot_with_a_band_and_dashed_theory(starts):
    drawn = plot(starts, "strength", "time", by="eps0", where=DEEP | {"mode": 2})
    runs = starts.sel(DEEP).sel(mode=2, eps0=1e-16).mean("seed")
    (axes,) = drawn.figure.axes
    line, theory = marks(axes, "measured")[0], marks(axes, "theory")[0]
    assert_allclose(line.get_data(), [runs.time, runs.strength])
    assert_allclose(theory.get_ydata(), runs.strength_theory)
    assert (line.get_linestyle(), theory.get_linestyle(), len(marks(axes, "band"))) == (
        "-",
        "--",
        3,
    )
    assert_allclose(drawn.table.query("eps0 == 1e-16")[["time", "mean"]].T, line.get_data())


def test_time_runs_on_through_the_phases(phased):
    drawn = plot(phased, "loss", "time", by="cut_lesion_units")
    half = drawn.table.query("cut_lesion_units == 0.5")
    assert list(half.phase) == ["first"] * 5 + ["cut"] + ["again"] * 5
    assert_allclose(half.time, [0, 1, 2, 3, 4, 4, 4, 5, 6, 7, 8])
    loss = phased.loss.sel(cut_lesion_units=0.5).mean("seed").values
    assert_allclose(half["mean"], [*loss[0], loss[1, -1], *loss[2]])
    assert marks(drawn.figure.axes[0], "border")[0].get_xdata()[0] == pytest.approx(4)
    assert_allclose(plot(phased, "loss", "time", where="phase=again").table.time, range(5))


def test_a_time_series_against_an_axis_is_its_last_value(phased):
    drawn = plot(phased, "item_error", "item", panels="phase", where="cut_lesion_units=0.5")
    last = phased.item_error.sel(cut_lesion_units=0.5).isel(snapshot=-1).mean("seed")
    assert_allclose(drawn.table["mean"], last.values.ravel())
    assert list(drawn.table.item_name[:2]) == ["canary", "salmon"]
    assert "at the end" in drawn.caption
    assert len({axes.get_ylim() for axes in drawn.figure.axes}) == 1


def test_a_function_can_select_items_by_name(phased):
    def salmon(runs):
        return runs.item_error.sel(item_name="salmon")

    table = plot(phased, salmon, "phase", where={"cut_lesion_units": 0.5}).table
    assert_allclose(table["mean"], phased.item_error.values[1, :, :, -1, 1].mean(axis=1))


def test_a_heat_maps_contour_lies_where_the_values_cross_its_level(planted):
    def product(runs):
        return np.log2(runs.n_items / 18) + runs.coherence + 0 * runs.final_loss

    drawn = plot(planted, product, "coherence", y="n_items", contour=2.5, xscale="linear")
    axes = drawn.figure.axes[0]
    assert_allclose(axes.collections[0].get_array(), [[0.4, 1.7, 3], [1.4, 2.7, 4]])
    (contour,) = marks(axes, "contour")
    ends = (contour.get_transform() - axes.transData).transform(contour.get_paths()[0].vertices)
    assert_allclose(sorted(ends[[0, -1]].tolist()), [[1.5, 1], [2.5, 0]], atol=1e-9)
    assert "contour is at 2.5" in drawn.caption


def test_a_heat_map_over_time_needs_one_grid_of_times(planted, starts):
    drawn = plot(planted, "loss", "time", y="coherence", where={"n_items": 18})
    expected = planted.loss.sel(n_items=18).sortby("coherence").mean("seed")
    assert_allclose(drawn.figure.axes[0].collections[0].get_array(), expected)
    with pytest.raises(InputError, match="different times"):
        plot(starts, "loss", "time", y="eps0")


def test_sweeps_with_other_values_are_compared_in_one_panel_or_side_by_side(starts):
    sweeps = {"=few": starts.sel(depth=1).isel(eps0=[0]), "all": starts}
    drawn = plot(sweeps, "t_half", "eps0")
    assert legend(drawn)[:2] == ["=few", "all, deep (depth 2)"]
    assert list(drawn.table.sweep) == ["=few", "all", "all", "all"]
    shallow = starts.t_half.sel(depth=1, init="gaussian", eps0=1e-4, mode=1).mean()
    assert drawn.table["mean"][0] == pytest.approx(float(shallow))
    left, right = plot(sweeps, "t_half", "eps0", by="depth").figure.axes
    assert (left.get_title(), left.get_ylim()) == ("=few", right.get_ylim())
    assert marks(left, "measured")[0].get_color() == marks(right, "measured")[0].get_color()


def test_a_function_sees_all_points_but_only_the_chosen_seeds(starts):
    def slowing(runs):
        return (runs.t_half / runs.t_half.sel(depth=1)).median("seed")

    drawn = plot(starts, slowing, "eps0", where=DEEP | {"seed": [0, 2]})
    t = starts.t_half.sel(init="gaussian", mode=1).sortby("eps0").values
    assert_allclose(drawn.table["mean"], (t[1] / t[0])[:, [0, 2]].mean(axis=1))
    assert not marks(drawn.figure.axes[0], "theory")


def test_variables_share_a_panel_and_seeds_can_stand_alone(starts):
    drawn = plot(starts, ["t_half", "t_tot"], "seed", by="variable", where=DEEP | {"eps0": 1e-4})
    runs = starts.sel(DEEP).sel(eps0=1e-4, mode=1)
    assert list(drawn.table.variable) == ["t_half"] * 3 + ["t_tot"] * 3
    assert_allclose(drawn.table["mean"], [*runs.t_half, *runs.t_tot])
    assert "single runs" in drawn.caption


def test_a_derived_key_can_be_the_axis(planted):
    table = plot(planted, "item_overlap", "n_features", where={"coherence": 3}).table
    expected = planted.item_overlap.sel(coherence=3, n_items=[18, 36]).mean("seed")
    assert_allclose(table[["n_features", "mean"]].T, [[36, 72], expected])


def test_a_mean_that_lacks_seeds_is_never_a_plain_number(censored):
    partial = float(censored.t_half.sel(DEEP).sel(eps0=1e-8, mode=1).mean())
    drawn = plot(censored, "t_half", "eps0", where=DEEP)
    (axes,) = drawn.figure.axes
    assert np.isnan(marks(axes, "measured")[0].get_ydata()).tolist() == [True, True, False]
    assert_allclose(marks(axes, "incomplete")[0].get_xydata(), [[1e-8, partial]])
    assert [text.get_text() for text in axes.texts] == ["2/3"]
    assert "incomplete" in legend(drawn)[-1] and "up to 33% of the seeds" in drawn.caption
    assert list(drawn.table["count"]) == [0, 2, 3] and drawn.table["mean"].count() == 1
    assert_allclose(drawn.table.partial, [np.nan, partial, np.nan])

    cells = plot(censored, "t_half", "eps0", y="depth")
    assert len(marks(cells.figure.axes[0], "incomplete")[0].get_paths()) == 2
    _, (axes,) = panels(1)
    points(axes, censored.eps0, censored.t_half.sel(DEEP).sel(mode=1))
    assert_allclose(marks(axes, "incomplete")[0].get_ydata(), [partial])


@pytest.mark.parametrize(("status", "incomplete"), [(1, False), (2, True)])
def test_a_seed_that_diverged_makes_a_curve_incomplete_and_one_to_come_does_not(
    starts, status, incomplete
):
    runs = starts.assign(status=starts.status.where(starts.seed > 0, status))
    drawn = plot(runs, "loss", "time", where=DEEP | {"eps0": 1e-4})
    (line,) = marks(drawn.figure.axes[0], "incomplete" if incomplete else "measured")
    assert_allclose(line.get_ydata(), starts.loss.sel(DEEP).sel(eps0=1e-4)[1:].mean("seed"))
    assert ("incomplete" in drawn.caption) == incomplete


@pytest.mark.parametrize("seed", range(6))
def test_any_choice_of_axes_gives_the_datasets_own_means(starts, seed):
    dims = ["depth", "init", "eps0", "mode"]
    rng = np.random.default_rng(seed)
    x, second, third, held = rng.permutation(dims).tolist()
    value = rng.choice(starts[held].values).item()
    roles = {("by", "y")[seed % 2]: second, "panels": third}
    table = plot(starts, "t_tot", x, where={held: value}, **roles).table
    expected = starts.t_tot.sel({held: value}).mean("seed")
    found = expected.sel({dim: xr.DataArray(table[dim].tolist()) for dim in expected.dims})
    assert len(table) == expected.size
    assert_allclose(table["mean"], found)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"show": "t_hafl"}, "no variable t_hafl. Did you mean t_half"),
        ({"x": "eps"}, "does not vary along eps. Did you mean eps0"),
        ({"x": "time"}, "t_half does not vary along time"),
        ({"x": "hidden"}, "does not vary along hidden"),
        ({"show": "loss,t_half", "x": "time"}, "a figure of its own"),
        ({"by": "eps0"}, "used twice"),
        ({"by": "depth,mode"}, "mode has more than two values"),
        ({"by": "depth", "y": "mode"}, "a heat map has no by"),
        ({"contour": 1}, "is for a heat map"),
        ({"where": {"depth": 3}}, "has no 3"),
        ({"x": "init", "xscale": "log"}, "do not fit a log scale"),
        ({"colour": "depth"}, "no such key"),
        ({"to": "figure.gif"}, "ends in .png or .pdf or .svg"),
        ({"show": lambda runs: 1 / 0}, "ZeroDivisionError"),
        ({"show": lambda runs: "text"}, "must give a DataArray"),
        ({"show": lambda runs: runs.t_half * np.nan}, "has no value"),
    ],
)
def test_bad_options_get_a_message(starts, options, words):
    with pytest.raises(InputError, match=words):
        plot(starts, **{"show": "t_half", "x": "eps0"} | options)


@pytest.mark.slow
def test_the_command_compares_folders_and_writes_its_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, depth in ("=a", 1), ("b", 2):
        text = (
            f"data: {{model: four_items}}\nnetwork: {{depth: {depth}}}\nrecord: {{snapshots: 40}}"
        )
        fill(write(tmp_path, text, f"{name}.yaml"), tmp_path / name)
    write(tmp_path, "def left(runs):\n    return runs.loss / runs.loss.isel(snapshot=0)", "my.py")
    command = ["plot", "=a", "b", "--show", "my.py:left", "--x", "time"]
    assert main([*command, "--to", "out/left.svg", "--data", "left.csv"]) == 0
    assert b"<svg" in (tmp_path / "out" / "left.svg").read_bytes()
    table = pd.read_csv("left.csv")
    assert list(table) == ["sweep", "time", *NUMBERS] and set(table.sweep) == {"'=a", "b"}
    loss = semdyn.open_trajectories("b").loss.values[0]
    assert_allclose(table.query("sweep == 'b'")["mean"], loss / loss[0])

    assert main([*command, "--contour", "1"]) == 2
    assert "--contour: is for a heat map. Add --y." in capsys.readouterr().err


def test_items_are_chosen_by_name_or_by_group_and_keep_their_group_s_colour(tmp_path):
    kinds = dict(zip("abcdefghi", ["fish"] * 2 + ["birds"] * 4 + ["trees"] * 3, strict=True))
    groups = write(
        tmp_path, "item,kind\n" + "".join(f"{i},{k}\n" for i, k in kinds.items()), "g.csv"
    )
    table = tmp_path / "table.csv"
    pd.DataFrame(np.tri(9), list(kinds), [f"is {n}" for n in kinds]).to_csv(
        table, index_label="item"
    )
    data = {"model": "table", "path": str(table), "groups_from": str(groups)}
    dataset = semdyn.simulate(data=data, record={"snapshots": 3, "extra": ["errors"]}, seeds=1)

    def shown(**where):
        drawn = plot(dataset, "item_error", "time", by="item", where=where)
        return "".join(drawn.table["item_name"].unique()), legend(drawn)[:2]

    assert shown(item=["c", "h"]) == ("ch", ["c", "h"])
    assert shown(group="trees") == ("ghi", ["g", "h"])
    assert shown(group=["birds", "trees"]) == ("cdefghi", ["birds", "trees"])
    assert shown(item="3..inf") == ("cdefghi", ["birds", "trees"])
    with pytest.raises(InputError, match="none of these items"):
        shown(group="trees", item="a")
    with pytest.raises(InputError, match="loss does not vary along group"):
        plot(dataset, "loss", "time", where={"group": "trees"})


def test_tables_on_an_axis_are_matched_by_name(tmp_path):
    kinds = dict(zip("abcdef", ["fish"] * 2 + ["birds"] * 3 + ["trees"], strict=True))
    lines = "".join(f"{item},{kind}\n" for item, kind in kinds.items())
    groups = write(tmp_path, "item,kind\n" + lines, "g.csv")
    table = pd.DataFrame(np.tri(6), list(kinds), [f"is {item}" for item in kinds])
    paths = [str(tmp_path / name) for name in ("all.csv", "some.csv")]
    for path, rows in zip(paths, (table, table[:1:-1]), strict=True):
        rows.to_csv(path, index_label="item")
    data = {"model": "table", "path": paths, "groups_from": str(groups)}
    record = {"snapshots": 2, "extra": ["errors"]}
    dataset = semdyn.simulate(data=data, network={"eps0": 1e-16}, record=record, seeds=1)
    start = {item: (row + 1) / 2 for row, item in enumerate(kinds)}  # each item's first error

    def shown(x, **where):
        found = plot(dataset, f"{x}_error", x, by="path", where=where | {"snapshot": 0}).table
        found = found[found["count"] > 0]
        names = found["item_name" if x == "item" else "group"]
        return sorted(zip(names, found["mean"].round(5), strict=True))

    assert shown("item") == sorted((item, start[item]) for item in "abcdefcdef")
    assert shown("item", path=paths[1]) == [(item, start[item]) for item in "cdef"]
    assert shown("item", group="trees") == [("f", 3.0)] * 2
    assert shown("item", item="c") == [("c", 1.5)] * 2
    assert shown("group") == [("birds", 2.0)] * 2 + [("fish", 0.75)] + [("trees", 3.0)] * 2
    apart = {path: dataset.sel(path=[path]) for path in paths[::-1]}
    held = plot(apart, "item_error", "time").table
    assert_allclose(held["mean"][held["time"] == 0], [3.0, 3.0], atol=1e-5)
