import numpy as np
import pandas as pd
import pytest
from driving import opened, write
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import semdyn
from semdyn.job.runner import run_shard
from semdyn.sweep.expansion import load

ITEMS = ["robin", "canary", "salmon", "trout", "oak", "pine", "rose"]
SWEEP = """
data: {model: table, path: table.csv}
network: {depth: 3, hidden: 5, activation: tanh, init_std: 0.3}
train: {algorithm: gd, learning_rate: 0.02, epochs: 60}
record: {snapshots: 4, extra: [{rsa: {%s}}, {representations: {layer: 2}}]}
"""


@pytest.fixture
def people(tmp_path):
    """Ratings from 1 to 5, and so with ties, in another order than the table's."""
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(7, 4)), ITEMS, [*"abcd"]).to_csv(tmp_path / "table.csv")
    half = np.triu(rng.integers(1, 6, (7, 7)), 1)
    names = rng.permutation(ITEMS)
    ratings = pd.DataFrame(half + half.T + 6.0 * np.eye(7), names, names)
    ratings.to_csv(tmp_path / "people.csv")
    return ratings


def expected(run, ratings, metric="inner_product"):
    items = [item for item in ITEMS if item in ratings.index]
    pairs = np.triu_indices(len(items), 1)
    rated = ratings.loc[items, items].values[pairs]
    for activity in run.representation.sel(item_name=items).values:
        if metric == "inner_product":
            similar = (activity.T @ activity)[pairs]
        else:
            similar = -pdist(activity.T, metric)
        yield spearmanr(similar, rated, nan_policy="omit").statistic


def test_every_metric_gives_scipys_rho(people, tmp_path):
    metrics = "inner_product, cosine, correlation, euclidean"
    options = f"against: people.csv, layer: 2, metric: [{metrics}]"
    runs = semdyn.simulate(write(tmp_path, SWEEP % options)).isel(seed=0)
    for metric in metrics.split(", "):
        run = runs.sel(metric=metric)
        assert_allclose(run.rsa, list(expected(run, people, metric)), atol=1e-12)
        assert run.final_rsa == run.rsa[-1]


@pytest.mark.parametrize("names", [ITEMS[1:], [*ITEMS, "whale"]])
def test_a_list_of_pairs_may_have_gaps_and_fewer_or_more_items(names, people, tmp_path):
    ratings = people.reindex(index=names, columns=names, fill_value=2)
    ratings.loc["oak", "rose"] = ratings.loc["rose", "oak"] = np.nan
    ratings.where(np.tri(len(names), k=-1) > 0).stack().dropna().to_csv(tmp_path / "pairs.csv")
    text = (tmp_path / "pairs.csv").read_text().partition("\n")[2]
    write(tmp_path, f"first,second,rating\n{text}", "pairs.csv")
    options = "against: {path: pairs.csv, layout: long}, layer: 2"
    run = semdyn.simulate(write(tmp_path, SWEEP % options)).isel(seed=0)
    assert_allclose(run.rsa, list(expected(run, ratings)), atol=1e-12)


def test_pairs_that_symmetry_makes_equal_are_tied(train, tmp_path):
    names = ["canary", "salmon", "oak", "rose"]
    half = np.zeros((4, 4))
    half[np.triu_indices(4, 1)] = [6, 1, 2, 3, 4, 5]
    pd.DataFrame(half + half.T + 7 * np.eye(4), names, names).to_csv(tmp_path / "p.csv")
    run = train({"rsa": {"against": str(tmp_path / "p.csv")}}, network={"init": "decoupled"})
    assert_allclose(run.final_rsa, spearmanr([1, 0, 0, 0, 0, 1], [6, 1, 2, 3, 4, 5]).statistic)


def test_the_file_is_frozen_with_the_plan_and_its_content_is_in_the_id(people, tmp_path):
    path = write(tmp_path, SWEEP % "against: people.csv, layer: 2")
    round_, (manifest,) = opened(path, tmp_path / "r")
    (tmp_path / "people.csv").unlink()
    assert run_shard(round_, manifest.name)
    run = semdyn.open_trajectories(tmp_path / "r").isel(seed=0)
    assert_allclose(run.rsa, list(expected(run, people)), atol=1e-12)

    people.iloc[::-1, ::-1].to_csv(tmp_path / "people.csv")
    assert not opened(path, tmp_path / "r")[1]
    (people**2).to_csv(tmp_path / "people.csv")
    assert opened(path, tmp_path / "r")[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda x: x.rename(index={"oak": "oaks"}, columns={"oak": "oaks"}),
            "names 'oaks', which is no item of the table. Did you mean oak.*the 6 that both have",
        ),
        (lambda x: x.add_prefix("the ").add_prefix("the ", axis=0), "and 6 more such"),
        (lambda x: x.iloc[:2, :2], "has 1 pairs"),
        (lambda x: 6 - x, "Distances must first be made similarities"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(change, message, people, tmp_path):
    change(people).to_csv(tmp_path / "people.csv")
    with pytest.raises(semdyn.InputError, match=message):
        load(write(tmp_path, SWEEP % "against: people.csv"))


def test_unmatched_names_can_be_allowed(people, tmp_path):
    people = people.rename(index={"oak": "elm"}, columns={"oak": "elm"})
    people.to_csv(tmp_path / "people.csv")
    options = "against: people.csv, layer: 2, allow_unmatched: true"
    run = semdyn.simulate(write(tmp_path, SWEEP % options)).isel(seed=0)
    assert_allclose(run.rsa, list(expected(run, people)), atol=1e-12)
