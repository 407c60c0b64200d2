"""Tables, figures and estimates take their means over seeds by one rule."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from driving import fill, write
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import semdyn
from semdyn import InputError, plot
from semdyn.cli import main
from semdyn.estimates import power_law
from semdyn.estimates.bootstrap import uncensored
from semdyn.measures import EXTRAS
from semdyn.store.block import Status
from semdyn.summary.seed_means import reduced

# At the larger step, the tables of some seeds are too steep.
SWEEP = """
data: {model: tree, n_items: 4, n_features: 6}
network: {eps0: 1e-2}
train: {algorithm: gd, learning_rate: [0.05, 0.25], t_max: 15}
record: {snapshots: 4, extra: [mine.py:ahead]}
seeds: 12
"""
CODE = "def ahead(seed):\n    return seed < 2\n"
STEEP = {"learning_rate": 0.25}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("means")
    write(folder, CODE, "mine.py")
    fill(write(folder, SWEEP), folder / "r")
    return folder / "r"


@pytest.fixture(scope="module")
def runs(folder):
    return semdyn.simulate(folder.parent / "sweep.yaml")


def binomial(hits, count):
    return tuple(stats.binomtest(hits, count).proportion_ci())


def lines(drawn, gid):
    return [line for line in drawn.figure.axes[0].lines if line.get_gid() == gid]


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
def test_pull_leaves_diverged_runs_out_of_a_time_series(folder, runs, suffix, capsys):
    target = folder.parent / f"means{suffix}"
    assert main(["pull", str(folder), "--to", str(target), "--reduce", "--trajectories"]) == 0
    assert ", loss" in capsys.readouterr().out
    pulled = pd.read_csv(target) if suffix == ".csv" else None
    if pulled is None:
        pulled = xr.load_dataset(target).to_dataframe().reset_index()
    pulled = pulled.query("learning_rate == 0.25 and mode == 1").sort_values("snapshot")
    steep = runs.sel(STEEP)
    done = steep.loss[steep.status == Status.DONE]
    assert len(done) == 8
    assert_allclose(pulled["loss_partial"], done.mean("seed"))
    assert pulled["loss_partial"].iloc[-1] < 1e-4
    assert pulled[["loss", "loss_low", "loss_high"]].isna().all(axis=None)
    assert {*pulled["loss_count"]} == {8}
    assert_allclose(pulled["time"], [0, 5, 10, 15])
    assert_allclose(pulled["singular_value"], steep.singular_value.sel(mode=1).mean())
    assert_allclose(plot(folder, "loss", "time", where=STEEP).table["partial"], done.mean("seed"))


@pytest.mark.parametrize("seed", range(3))
def test_plot_and_pull_agree_whatever_became_of_the_runs(runs, seed):
    rng = np.random.default_rng(seed)
    odds = rng.dirichlet([3, 0.5, 0.5])
    status = rng.choice([Status.DONE, Status.MISSING, Status.DIVERGED], (2, 12), p=odds)
    status[0] = np.where(status[0] == Status.DIVERGED, Status.DONE, status[0])
    status[1, :2] = Status.DONE, Status.DIVERGED
    runs = runs.assign(status=runs.status.copy(data=status))
    names = ["loss", "loss_theory", "t_half", "converged", "singular_value", "ahead"]
    lazy = runs[names].chunk().assign(status=runs.status)
    means = reduced(lazy).isel(mode=0, snapshot=-1).compute()
    # In one panel, each variable keeps its own kind of mean.
    table = plot(runs, names, "learning_rate", by="variable").table
    for name, (_, drawn) in zip(names, table.groupby("variable", sort=False), strict=True):
        for column in ("mean", "low", "high", "count", "partial"):
            pulled = means.get(name if column == "mean" else f"{name}_{column}", np.nan)
            assert_allclose(drawn.get(column, np.nan), pulled, err_msg=f"{name} {column}")
        whole = uncensored(runs[name], runs.status).isel(mode=0, snapshot=-1, missing_dims="ignore")
        assert_allclose(drawn["mean"], whole.mean("seed"))


@pytest.mark.parametrize(
    ("name", "rate", "seeds", "hits"),
    [("converged", 0.25, 4, 2), ("converged", 0.25, 2, 2), ("ahead", 0.05, 12, 2)],
)
def test_a_share_of_runs_has_a_binomial_interval(runs, name, rate, seeds, hits):
    some = runs.sel(learning_rate=[rate], seed=range(seeds))
    means = reduced(some).squeeze("learning_rate")
    expected = [hits / seeds, *binomial(hits, seeds), seeds]
    assert_allclose([means[name + end] for end in ("", "_low", "_high", "_count")], expected)
    drawn = plot(some, name, "learning_rate")
    assert_allclose(drawn.table[["mean", "low", "high", "count"]], [expected])
    assert "binomial 95% intervals" in drawn.caption


def test_a_time_series_that_some_done_runs_lack_has_no_plain_mean(runs):
    calm = runs.sel(learning_rate=0.05)
    means = reduced(
        xr.Dataset({"status": calm.status, "loss": calm.loss.where(calm.seed > 0).chunk()})
    )
    assert means.loss.isnull().all()
    assert (means.loss_count == 11).all()


def test_a_function_gives_shares_too_and_never_sees_a_diverged_course(runs):
    def diverged(dataset):
        return dataset.status == Status.DIVERGED

    table = plot(runs, diverged, "learning_rate").table
    assert_allclose(table[["low", "high"]], [binomial(0, 12), binomial(4, 12)])
    worst = plot(runs, lambda dataset: dataset.loss.max("seed"), "time", where=STEEP)
    assert worst.table["mean"].iloc[-1] < 1e-3


def test_where_all_runs_diverged_one_is_drawn_and_there_is_no_mean(runs):
    lost = runs.sel(STEEP).isel(seed=[2, 3, 4]).expand_dims("learning_rate")
    drawn = plot(lost, "loss", "time")
    assert_allclose(lines(drawn, "diverged")[0].get_ydata(), lost.loss[0, 0])
    assert drawn.table["mean"].isna().all()
    assert {*drawn.table["count"]} == {0}
    each = plot(lost, "loss", "time", by="seed").table
    assert_allclose(each["mean"], lost.loss.values.ravel())


def test_the_theory_is_not_the_mean_of_only_some_seeds(runs):
    runs = runs.sel(learning_rate=[0.05])
    twin = xr.ones_like(runs.loss)
    assert lines(plot(runs.assign(loss_theory=twin), "loss", "time"), "theory")
    some = twin.where(runs.seed > 0)
    assert not lines(plot(runs.assign(loss_theory=some), "loss", "time"), "theory")


def test_no_value_and_no_interval_leaves_a_variables_range():
    data = {"model": "planted", "n_items": 12, "n_features": 16, "coherence": 1.5}
    unsuited = {"levels", "predictions", "induction", "weights", "rsa"}
    extra = sorted({*EXTRAS} - unsuited - {"naming", "pathways", "population"})
    record = {"modes": 2, "snapshots": 6, "extra": extra}
    runs = semdyn.simulate(data=data, train={"t_max": 2}, record=record, seeds=2)
    means, cut = reduced(runs), 0
    for name in ("loss", "t_half", "item_overlap", "largest_illusion", "typicality_alignment"):
        assert "value_range" in runs[name].attrs
    for name, variable in runs.items():
        least, most = variable.attrs.get("value_range", (-np.inf, np.inf))
        if f"{name}_low" in means:
            ends = means[f"{name}_low"], means[f"{name}_high"]
            for part in (variable, *ends):
                assert not ((part < least - 1e-9) | (part > most + 1e-9)).any(), name
            cut += bool(((ends[0] == least) & (means[name] > least)).any())
    assert cut > 3


def test_a_position_is_drawn_only_for_single_seeds():
    record = {"snapshots": 30, "extra": ["illusions"]}
    runs = semdyn.simulate(data={"model": "four_items"}, record=record, seeds=2)
    with pytest.raises(InputError, match="has no mean"):
        plot(runs, "illusion_item", "illusion")
    each = plot(runs, "illusion_item", "seed").table
    assert_array_equal(each["mean"], runs.illusion_item.sel(illusion=1))


def test_an_estimate_needs_the_status_of_runs_that_lack_a_value(runs):
    with pytest.raises(InputError, match="only their status tells"):
        power_law(runs[["final_loss"]], "final_loss", "learning_rate")
