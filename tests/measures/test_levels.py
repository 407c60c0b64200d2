"""Levels on tables with relations, frequencies and gaps, against plain NumPy on the weights."""

import numpy as np
import pytest
import realdata
from driving import CHECKOUT
from numpy.testing import assert_allclose

import semdyn

RUMELHART = CHECKOUT / "config" / "examples" / "rumelhart.yaml"
# Contrasts among 8 items that come in pairs, (item, analyzer): of the domains, kinds and siblings.
CONTRASTS = [
    np.kron(np.eye(count), np.kron([[1], [-1]], np.ones((4 // count, 1)))) * (count / 8) ** 0.5
    for count in (1, 2, 4)
]


def write_patterns(folder, items, relations, targets):
    """The `data` of one row for each (item, relation), whose inputs are both one-hot."""
    asked = [f"r{n}" for n in range(max(relations) + 1)]
    header = [*(f"i{n}" for n in range(8)), *asked, *(f"f{n}" for n in range(targets.shape[1]))]
    rows = np.hstack([np.eye(8)[items], np.eye(len(asked))[relations], targets])
    names = [f"i{item} r{relation}" for item, relation in zip(items, relations, strict=True)]
    lines = [",".join([name, *map(str, row)]) for name, row in zip(names, rows, strict=True)]
    (folder / "rows.csv").write_text("\n".join([",".join(["pattern", *header]), *lines]))
    groups = [f"{name},d{item // 4},k{item // 2}" for name, item in zip(names, items, strict=True)]
    (folder / "groups.csv").write_text("\n".join(["pattern,domain,kind", *groups]))
    files = {"path": str(folder / "rows.csv"), "groups_from": str(folder / "groups.csv")}
    return {"model": "table", **files, "input_columns": [f"2-{9 + len(asked)}"]}, asked


@pytest.mark.slow
def test_the_rumelhart_network_learns_domains_then_kinds_then_items(forward):
    record = {"extra": ["levels", "weights"]}
    run = semdyn.simulate(RUMELHART, record=record, seeds=1, device="cpu").isel(seed=0)
    assert (run.level_t_half.sel(level=[1, 2, 3]).diff("level") > 5).all()
    assert run.level_t_half.sel(level=0).isnull()  # sigmoid outputs fall to their base rates
    sums = run.inputs.values  # over the relations of each item
    table = run.table.values.T @ sums
    predictions = forward(run, "sigmoid", "sigmoid", bias=True)[1] @ sums
    for level, contrasts in enumerate(CONTRASTS, 1):
        s = np.sqrt(np.mean(np.linalg.svdvals(table @ contrasts) ** 2))
        along = np.sum((predictions @ contrasts) * (table @ contrasts), axis=(1, 2))
        assert_allclose(run.level_singular_value[level], s)
        assert_allclose(run.level_strength[:, level], along / s / contrasts.shape[1], atol=1e-12)
        assert_allclose(run.level_strength[-1, level], s, rtol=0.15)


@pytest.mark.slow
def test_the_published_patterns(tmp_path):
    rows = np.loadtxt(realdata.path("rumelhart/sem_data.txt"))
    data, asked = write_patterns(
        tmp_path, rows[:, :8].argmax(1), rows[:, 8:12].argmax(1), rows[:, 12:]
    )
    data |= {"context_columns": asked}
    runs = semdyn.simulate(
        RUMELHART, data=data, record={"extra": ["levels"]}, seeds=4, device="cpu"
    )
    assert_allclose(runs.level_t_half.mean("seed")[1:], [10.6, 23.5, 52.8], rtol=0.02)


@pytest.mark.parametrize("context", [False, True])
@pytest.mark.parametrize("lacking", [0, 3])
def test_what_relations_alone_decide_is_in_no_level(train, tmp_path, context, lacking):
    rng = np.random.default_rng(lacking)
    items, relations = np.divmod(rng.permutation(24)[lacking:], 3)
    own, asked_for = rng.normal(size=(8, 5))[items], 10 * rng.normal(size=(3, 5))[relations]
    found = []
    for targets in own, own + asked_for:
        data, asked = write_patterns(tmp_path, items, relations, targets)
        data |= {"context_columns": asked} if context else {}
        run = train("levels", data=data, network={"depth": 3}, train={"t_max": 0}, snapshots=2)
        found.append(run.level_singular_value.values[1:])
    assert found[0].min() > 1
    assert_allclose(*found)


@pytest.mark.parametrize("algorithm", ["flow", "sgd"])
def test_frequencies_change_when_a_level_is_learned_and_not_where_it_ends(train, algorithm):
    training = {"algorithm": algorithm, "t_max": 40}
    plain, weighted, without = (
        train("levels", data={"model": "four_items", **data}, train=training)
        for data in ({}, {"frequency": {"oak": 3, "rose": 0.5}}, {"frequency": {"rose": 0}})
    )
    assert_allclose(weighted.level_singular_value, np.sqrt([7, 3, 1]))
    # Canary, salmon and oak overlap by 3 with themselves, 2 between the animals, and else 1.
    assert_allclose(without.level_singular_value, np.sqrt([17 / 3, 7 / 3, 1]))
    for run in plain, weighted, without:
        assert_allclose(run.level_strength[-1], run.level_singular_value, rtol=1e-3)
    assert weighted.level_t_half[0] < 0.9 * plain.level_t_half[0]


def test_held_out_entries_leave_a_level_no_goal(train):
    run = train("levels", data={"model": "four_items", "holdout": 0.2}, train={"t_max": 15})
    assert run.level_strength.notnull().all()
    assert run.level_t_half.isnull().all() and run.level_singular_value.isnull().all()


def test_a_level_that_only_the_error_of_training_turns_round_has_no_time(train, tmp_path):
    for name, sign in ("plus", 1), ("minus", -1):
        np.save(tmp_path / name, sign * np.array([[2, 1, 1], [2, 1, -1]]))
    (tmp_path / "groups.csv").write_text("item,kind\n1,a\n2,b\n")
    files = {"path": str(tmp_path / "plus.npy"), "groups_from": str(tmp_path / "groups.csv")}
    first, reversed_ = train(
        "levels",
        data={"model": "table", **files},
        network={"init": "decoupled", "hidden": 2},
        train={"t_max": 60},
        phases={"first": {}, "reversed": {"path": str(tmp_path / "minus.npy")}},
    ).level_t_half.transpose("phase", ...)
    assert first[:2].notnull().all() and reversed_.isnull().all()
