"""A user's own name wins over any of ours, or is refused before anything runs."""

import warnings

import numpy as np
import pytest
from driving import fill, write
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn import InputError
from semdyn.measures import AUTOMATIC
from semdyn.measures import user as supplied
from semdyn.summary.seed_means import reduced
from semdyn.sweep.expansion import expand
from semdyn.sweep.names import DIMENSIONS, RESERVED, VARIABLES
from semdyn.sweep.overrides import overridden
from semdyn.sweep.registry import OWN_CODE
from semdyn.sweep.schema import HOMES, PHASE_KEYS

OURS = {*HOMES, *PHASE_KEYS, *VARIABLES, *DIMENSIONS, *(f"{dim}_name" for dim in DIMENSIONS)}
OURS |= {"phase", "phase_start", "units_removed", "runs_done", "t_half_low"}
FREE = sorted(OURS - RESERVED.keys())
PLAIN = {"train": {"t_max": 1}}


def names_for(kind):
    """All that may be a parameter. One that semdyn fills in is no key."""
    filled = supplied.ALWAYS if kind == "extra" else OWN_CODE[kind].supplied
    return [name for name in FREE if name not in (*filled, "data_seed")]


def sweep_with(kind, folder, values):
    """A sweep whose function of some kind has these parameters, and shows their sum."""
    parameters, total = ", ".join(f"{name}=0" for name in values), " + ".join(values)
    code = f"""
import numpy as np
def model({parameters}):
    return np.diag([{total}, 0.5])
def init({parameters}):
    return [np.full((2, 4), ({total}) / 1e4), np.full((7, 2), 0.1)]
def extra({parameters}):
    return {total}
def first(w1):
    return w1[0, 0, 0] * 1e4
"""
    path, four = write(folder, code, "mine.py"), {"data": {"model": "four_items"}}
    record = {"extra": [f"{path}:first"]}
    if kind == "model":
        return PLAIN | {"data": {"model": f"{path}:model", **values}}
    if kind == "init":
        return PLAIN | four | {"network": {"init": f"{path}:init", **values}, "record": record}
    return PLAIN | four | {"record": {"extra": [{f"{path}:extra": values}]}}


def sum_seen(kind, result):
    if kind == "model":
        return result["singular_value"].isel(mode=0, seed=0)
    shown = {"init": "first", "extra": "extra"}[kind]
    return result[shown].isel(seed=0)


@pytest.mark.parametrize("kind", ["model", "init", "extra"])
def test_every_name_of_ours_can_be_a_parameter(kind, tmp_path):
    values = {name: n + 1.5 for n, name in enumerate(names_for(kind))}
    document = sweep_with(kind, tmp_path, values)
    result = semdyn.simulate(document)
    assert_allclose(sum_seen(kind, result), sum(values.values()))
    if kind != "extra":  # an option is a coordinate only if it is swept
        assert {name: result[name].item() for name in values} == values
        assert not any("description" in result[name].attrs for name in values)

    # Our keys are as they would be with a parameter of another name.
    ours = expand({"name": "a"} | document, tmp_path).points[0]
    other = sweep_with(kind, tmp_path, {"total": sum(values.values())})
    theirs = expand({"name": "a"} | other, tmp_path).points[0]
    assert (ours.settings, ours.shape) == (theirs.settings, theirs.shape)


@pytest.mark.parametrize("kind", ["model", "init", "extra"])
def test_such_a_parameter_can_be_swept_and_excluded(kind, tmp_path):
    names = np.random.default_rng(0).choice(names_for(kind), 4, replace=False).tolist()
    for name in {*names, "momentum", "scale", "layer", "sample", "phase"}:
        document = sweep_with(kind, tmp_path, {name: [1, 2.5, 4]}) | {"exclude": [{name: 2.5}]}
        seen = sum_seen(kind, semdyn.simulate(document))
        assert seen.dims == (name,)
        assert_allclose(seen.sel({name: [1, 2.5, 4]}), [1, np.nan, 4])


@pytest.mark.parametrize("kind", ["model", "init"])
def test_set_reaches_such_a_parameter(kind, tmp_path):
    some = ["momentum", "bias", "scale", "sharpness", "keep", "lesion_units"]
    document = sweep_with(kind, tmp_path, dict.fromkeys(some, 1))
    bare = document | {HOMES[kind]: {kind: document[HOMES[kind]][kind]}}
    changed = overridden(bare, [f"{name}=7" for name in some], tmp_path)
    assert changed == bare | {HOMES[kind]: bare[HOMES[kind]] | dict.fromkeys(some, "7")}


def test_set_changes_the_key_that_the_file_gives(tmp_path):
    document = sweep_with("model", tmp_path, {"momentum": 1})
    document |= {"data": {"model": document["data"]["model"]}, "train": {"momentum": 0.1}}
    assert overridden(document, ["momentum=0.5"])["train"] == {"momentum": "0.5"}


def test_a_phase_changes_our_key_and_leaves_the_start_s(tmp_path):
    document = sweep_with("init", tmp_path, {"weight_decay": 1000})
    result = semdyn.simulate(document, phases={"a": {}, "b": {"weight_decay": 5}})
    assert_allclose(result["first"].sel(phase="a"), 1000)
    points = expand(
        {"name": "a", "phases": {"a": {}, "b": {"weight_decay": 5}}} | document, tmp_path
    )
    assert [point.settings.train.weight_decay for point in points.points] == [0, 5]


def test_a_start_shares_a_key_with_the_built_in_one_beside_it(tmp_path):
    document = sweep_with("init", tmp_path, {"init_std": 0.25})
    document["network"]["init"] = ["gaussian", document["network"]["init"]]
    drawn, own = expand({"name": "a"} | document, tmp_path).points
    assert drawn.settings.network.init_std == own.start.keys["arguments"]["init_std"] == 0.25


def test_every_name_of_ours_can_be_a_measure(tmp_path):
    names = [name for name in FREE if name != "holdout"]  # which this sweep gives
    code = "".join(f"def {name}(seed): return {n} + seed\n" for n, name in enumerate(names))
    path = write(tmp_path, code, "mine.py")
    extra = [f"{path}:{name}" for name in names] + ["sharpness", "typicality"]
    data = {"model": "four_items", "holdout": 0.1}
    result = semdyn.simulate(PLAIN, data=data, record={"extra": extra}, seeds=2)
    assert_array_equal([result[name] for name in names], np.arange(len(names))[:, None] + [0, 1])
    some = ["status", "t_half", "t_half_low", "runs_done"]
    means = reduced(result[some])
    assert [means[name] for name in some[2:]] == [names.index(name) + 0.5 for name in some[2:]]
    assert means["runs_done_over_seeds"] == 2


@pytest.mark.parametrize("name", ["test_loss", "least_test_loss"])
def test_our_variable_never_stands_in_for_a_measure_that_failed(name, tmp_path):
    write(tmp_path, f"def {name}(seed): return 7 // seed", "mine.py")
    text = f"data: {{model: four_items, holdout: 0.1}}\nrecord: {{extra: [mine.py:{name}]}}\n"
    path = write(tmp_path, text + "train: {t_max: 1}\nseeds: 2")
    fill(path, tmp_path / "out")
    assert_array_equal(semdyn.open_summary(tmp_path / "out")[name], [np.nan, 7])
    assert_array_equal(semdyn.simulate(path)[name], [np.nan, 7])


def test_our_variable_moves_aside_for_a_parameter(tmp_path):
    record = {"extra": ["sharpness"]}
    result, plain = (
        semdyn.simulate(sweep_with("model", tmp_path, {name: [2, 3]}), record=record)
        for name in ("sharpness", "other")
    )
    assert result["sharpness"].values.tolist() == [2, 3]
    assert_array_equal(result["sharpness_measure"], plain["sharpness"])


def test_seeds_are_compared_only_on_our_variables_and_overwrite_nothing(tmp_path):
    code = "def hidden_similarity(): return 1\ndef hidden_similarity_spread(): return 2"
    path, four = write(tmp_path, code, "mine.py"), {"model": "four_items"}

    def simulate(name):
        record = {"extra": ["similarity_structure", f"{path}:{name}"]}
        return semdyn.simulate(PLAIN, data=four, record=record, seeds=2)

    with pytest.warns(UserWarning, match="compares no seeds"):
        assert "hidden_similarity_agreement" not in simulate("hidden_similarity")
    with warnings.catch_warnings(action="error"):
        assert simulate("hidden_similarity_spread").hidden_similarity_spread.values.tolist() == [
            2,
            2,
        ]


def test_a_reserved_name_is_refused_with_its_reason(tmp_path):
    code = "".join(f"def {name}(): return 1\n" for name in RESERVED)
    write(tmp_path, code + f"def f({', '.join(f'{n}=1' for n in RESERVED)}): return 1", "mine.py")
    four = {"name": "a", "data": {"model": "four_items"}}
    for name in RESERVED:
        documents = [four | {"record": {"extra": [f"mine.py:{name}"]}}]
        if name not in ("seed", "model", "init"):
            documents.append(four | {"network": {name: 1, "init": "mine.py:f"}})
        for document in documents:
            with pytest.raises(InputError, match=r"is taken: .* Rename your"):
                expand(document, tmp_path)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("momentum", {"train": {"algorithm": "gd", "momentum": 0.5}}),
        ("phase", {"phases": {"a": {}}}),
        ("sample", {"network": {"eps0": {"uniform": [0.1, 0.2]}}, "sample": 2}),
    ],
)
def test_one_name_for_two_things_is_refused(name, more, tmp_path):
    with pytest.raises(InputError, match=f"two things are called {name}"):
        semdyn.simulate(sweep_with("model", tmp_path, {name: 1}) | more)


def test_no_release_takes_a_name_from_users():
    assert len(RESERVED) <= 46
    # A sweep gets these without asking, and a dimension cannot give way.
    dims = {dim for measure in AUTOMATIC for v in measure.variables.values() for dim in v.dims}
    assert dims - RESERVED.keys() == {"category"}
