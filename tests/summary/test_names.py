"""Matching by name moves every value with its item, and leaves alone what it cannot match."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from driving import write
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn import InputError, plot
from semdyn.summary.select import where

OWN = """
import numpy as np
from semdyn.data import Table

def model(rng, group):
    return Table(np.diag([1.0, 2, 3]), item_names=[name.strip() for name in group])
"""
ERRORS = {"network": {"eps0": 1e-16}, "record": {"snapshots": 2, "extra": ["errors"]}, "seeds": 1}
TYPICALITY = {"record": {"snapshots": 2, "extra": ["typicality"]}, "seeds": 1}


@pytest.fixture(scope="module", params=range(3))
def tables(request, tmp_path_factory):
    """A table with the items a to f, and one with four of them and its features, both shuffled."""
    rng, folder = np.random.default_rng(request.param), tmp_path_factory.mktemp("tables")
    table = pd.DataFrame(rng.normal(size=(6, 8)), list("abcdef"), [f"is {n}" for n in "stuvwxyz"])
    paths = [str(folder / name) for name in ("all.csv", "some.csv")]
    table.to_csv(paths[0], index_label="item")
    table.iloc[rng.permutation(6)[:4], rng.permutation(8)].to_csv(paths[1], index_label="item")
    extra = ["errors", "illusions", "similarity_structure", "typicality", "weights"]
    record = {"snapshots": 30, "extra": extra}
    return semdyn.simulate(data={"model": "table", "path": paths}, record=record, seeds=1)


def own(tmp_path, *groups):
    model = f"{write(tmp_path, OWN, 'mine.py')}:model"
    return semdyn.simulate(data={"model": model, "group": list(groups)}, **ERRORS)


@pytest.mark.parametrize(
    ("pointer", "dim"),
    [("illusion_item", "item"), ("illusion_feature", "feature"), ("other_item_position", "item")],
)
def test_positions_mean_the_same_names_after_matching(tables, pointer, dim):
    def meant(dataset):
        run = dataset.isel(path=1, seed=0)
        positions = run[pointer].values.ravel()
        return sorted(run[f"{dim}_name"].values[positions[positions > 0].astype(int) - 1])

    assert meant(tables)
    assert meant(where(tables, [], match=True)) == meant(tables)


def test_only_what_is_named_is_matched_and_columns_follow_the_items(tables):
    chosen = where(tables, ["item=a,b,c,d,e,f"])
    assert_array_equal(chosen["feature_name"], tables["feature_name"])
    assert "".join(chosen["other_item_name"].values) == "abcdef"


def test_a_number_counts_along_all_names_and_adds_up_with_a_name(tables):
    def kept(*conditions, **options):
        return "".join(where(tables, conditions, **options)["item_name"].values)

    assert kept("item=2..3", match=True) == "bc"
    assert kept("item=a", "item=3") == "ac"
    assert kept("item_name=a,c", "item=3") == "c"
    shared = tables["item_name"].values[1, 0]
    by_number, by_name = (
        plot(tables, "typicality", "path", where={"item": item}).table["mean"]
        for item in ("abcdef".index(shared) + 1, shared)
    )
    assert by_name.notna().all()
    assert_array_equal(by_number, by_name)


def test_an_own_key_called_group_is_an_axis_like_any_other(tmp_path):
    chosen = where(own(tmp_path, "abc", "dca"), ["group=dca"]).squeeze("group")
    assert "".join(chosen["item_name"].values) == "dca"


@pytest.mark.parametrize("groups", [("a c", "abc"), ("a c",), ("ab ", "abc"), ("ab ",)])
def test_a_blank_name_moves_no_value_and_hides_none(tmp_path, groups):
    drawn = plot(own(tmp_path, *groups), "item_error", "item", by="group", where={"snapshot": 0})
    assert_allclose(drawn.table["mean"], [0.5, 2, 4.5] * len(groups), atol=1e-5)


def test_a_blank_last_name_is_not_lost_when_tables_are_matched(tmp_path):
    errors = where(own(tmp_path, "ab ", "ba "), [], match=True).item_error.isel(snapshot=0, seed=0)
    assert_allclose(errors, [[0.5, 2, 4.5]] * 2, atol=1e-5)


def test_names_that_differ_between_seeds_label_no_seed_wrongly(tmp_path):
    code = OWN.replace("[name.strip() for name in group]", "list(rng.permutation(list(group)))")
    model = f"{write(tmp_path, code, 'mine.py')}:model"
    runs = semdyn.simulate(data={"model": model, "group": "abc"}, **ERRORS | {"seeds": 4})
    assert "item_name" not in runs.coords


@pytest.mark.parametrize("dim", ["item", "feature"])
@pytest.mark.parametrize("match", [False, True])
def test_an_illusion_has_the_names_that_its_positions_mean(tables, dim, match):
    run = where(tables, [], match=match).isel(path=1, seed=0)
    names, positions = run[f"{dim}_name"].values, run[f"illusion_{dim}"].values
    expected = [names[int(at) - 1] if at > 0 else "" for at in positions]
    assert any(expected)
    assert run[f"illusion_{dim}_name"].values.tolist() == expected


@pytest.mark.parametrize(
    ("names", "condition", "kept"),
    [
        ("012", "item=2", "2"),
        ("012", "item=0", "0"),
        ("012", "item=3", "2"),
        ("012", "item=1,2", "12"),
        ("012", "item=1..2", "12"),
        ("789", "item=1..2", "78"),
        ("3a1", "item=1,a", "a1"),
        ("3a1", "item=1..1", "3"),
        ("3ab", "item=2,b", "ab"),
    ],
)
def test_a_name_that_is_a_number_wins_over_the_position(names, condition, kept):
    coords = {"item": [1, 2, 3], "item_name": ("item", list(names))}
    runs = xr.Dataset({"status": ("seed", [0])}, coords)
    assert "".join(where(runs, [condition])["item_name"].values) == kept


def test_it_wins_in_every_table_and_in_a_listed_figure(tmp_path):
    model = f"{write(tmp_path, OWN, 'mine.py')}:model"
    figure = {"show": "item_error", "x": "group", "where": {"item": 7, "snapshot": 0}}
    data = {"model": model, "group": ["7ab", "ba7"]}
    runs = semdyn.simulate(data=data, figures=[figure], **ERRORS)
    assert_allclose(plot(runs, **figure).table["mean"], [0.5, 4.5], atol=1e-5)


def test_a_name_is_not_a_position_in_a_compared_sweep_that_has_none(tables):
    ring = semdyn.simulate(data={"model": "ring", "n_items": 4, "n_features": 10}, **TYPICALITY)
    drawn = plot({"named": tables, "ring": ring}, "typicality", "mode", where={"item": "c"})
    assert "Left out, since it has no such points: ring." in drawn.caption
    with pytest.raises(InputError, match="these items have no names"):
        plot(ring, "typicality", "mode", where={"item": "c"})


def test_the_kept_columns_of_tables_without_names_stay_in_order():
    data = {"model": "ring", "n_items": [20, 30], "n_features": 40}
    record = {"snapshots": 2, "extra": [{"similarity_structure": {"max_entries": 200}}]}
    rings = semdyn.simulate(data=data, record=record, seeds=1)
    assert where(rings, [], match=True).identical(rings)
