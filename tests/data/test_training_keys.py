"""Held-out and blank entries, autoassociation and context, and the modes that they leave."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from semdyn.analysis import analyze
from semdyn.data import MODELS, Layered, Table
from semdyn.data.user_model import UserModel
from semdyn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

GENERATED = {
    "four_items": {},
    "tree": {"branching": "2x3", "n_features": 9},
    "ring": {"n_items": 7, "n_features": 4},
    "ordering": {"n_items": 6},
    "planted": {"n_items": 20, "n_features": 30, "coherence": 2},
    "teacher": {"n_items": 9, "n_features": 5},
}
GAPS = "item,a,b,c\ndog,1,,4\ncat,3,2,NA\nowl,8,6,2\n"
PATTERNS = "item,x,y,is,can,a\np,1,0,1,0,5\nq,0,1,1,0,6\nr,1,0,0,1,7\n"


@pytest.fixture
def from_file(tmp_path):
    def from_file(content, /, **keys):
        (tmp_path / "t.csv").write_text(content)
        return MODELS["table"](path="t.csv", **keys).settle(tmp_path)

    return from_file


@pytest.fixture
def own(tmp_path):
    def own(body, /, **keys):
        head = (
            "import numpy as np\nfrom semdyn.data import Table\nO = np.arange(6.).reshape(3, 2)\n"
        )
        (tmp_path / "m.py").write_text(f"{head}def make(seed):\n    return {body}\n")
        return UserModel(function="m.py:make", **keys).settle(tmp_path)

    return own


@pytest.mark.parametrize("seed", range(48))
def test_a_models_modes_are_those_of_its_table(seed):
    rng, name = np.random.default_rng(seed), [*GENERATED][seed % len(GENERATED)]
    keys = {"center": rng.choice(["none", "features", "items"]), "holdout": rng.choice([0, 0.3])}
    keys |= rng.choice([{"zipf": 0.7}, {"frequency": {"1": 0, "3": 2.5}}, {"autoassociate": True}])
    if "autoassociate" not in keys:
        keys |= rng.choice([{}, {"autoassociate": True}, {"input_correlation": 0.4}])
    model = MODELS[name](**GENERATED[name], **keys).settle(Path())
    table, items = model.table(0), model.shape[0]
    inputs = np.eye(items) if table.inputs is None else table.inputs
    weights = np.diag(np.ones(items) if table.frequencies is None else table.frequencies)
    seen = table.values * (1 if table.observed is None else table.observed)
    correlation, covariance = seen.T @ weights @ inputs, inputs.T @ weights @ inputs
    assert_allclose(table.correlation, correlation, atol=1e-12)
    s = np.linalg.svd(correlation, compute_uv=False)
    assert_allclose(model.spectrum(), s[s > 1e-9 * s[0]], rtol=1e-7)
    gains, largest = model.input_spectrum()
    assert_allclose(largest, np.linalg.eigvalsh(covariance)[-1])
    if s[1] < 0.999 * s[0]:
        v = np.linalg.svd(correlation)[2][0]
        assert_allclose(gains[0], v @ covariance @ v)
        assert_allclose(abs(model.analyzers()[:, 0] @ inputs @ v), np.linalg.norm(inputs @ v))
    assert model.n_inputs == (None if table.inputs is None else inputs.shape[1])
    assert model.has_frequencies == (table.frequencies is not None)
    assert model.masked == (table.observed is not None)
    assert model.tested == (table.test_values is not None)
    if model.sampled:
        assert np.isnan(model.spectrum_theory()).all()
    if isinstance(model, Layered):
        assert np.isnan(model.level_spectrum()).all()


@pytest.mark.parametrize("seed", range(20))
def test_a_holdout_is_exact_nested_and_leaves_each_item_an_entry(seed):
    rng = np.random.default_rng(seed)
    known = rng.random((6, 8)) < 0.7
    known[:, 0] = True
    values = rng.normal(size=known.shape) * known
    attachment, before = Table(values, observed=known).to_arrays(), np.zeros_like(known)
    for share in (0.1, 0.33, 0.6, 1 - 6 / known.sum()):
        model = MODELS["table"](holdout=share, attachment=attachment).settle(Path())
        table = model.table(seed)
        held = known & ~table.observed
        assert held.sum() == round(share * known.sum())
        assert (held >= before).all()
        assert (table.observed <= known).all()
        assert table.observed.any(axis=1).all()
        assert_array_equal(table.values, values)
        assert_array_equal(table.test_values, np.where(held, values, np.nan))
        before = held
    assert (model.seeded, model.sampled) == (True, False)


def test_a_holdout_is_even_and_shifts_no_draw():
    plain, model = (MODELS["tree"](n_features=5, holdout=h).settle(Path()) for h in (0, 0.25))
    assert_array_equal(model.table(3).values, plain.table(3).values)
    assert_array_equal(model.spectrum_theory(), plain.spectrum_theory())
    held = np.mean([~model.table(seed).observed for seed in range(1000)], axis=0)
    assert_allclose(held, 0.25, atol=0.06)


@pytest.mark.parametrize(("center", "axis"), [("features", 0), ("items", 1), ("grand", None)])
def test_blanks_count_in_no_mean(from_file, center, axis):
    raw = np.array([[1, np.nan, 4], [3, 2, np.nan], [8, 6, 2]])
    model = from_file(GAPS, missing="mask", center=center, scale="per_item")
    expected = (raw - np.nanmean(raw, axis=axis, keepdims=True)) / 3
    assert_allclose(model.table(0).values, np.nan_to_num(expected), atol=1e-15)
    assert_array_equal(model.table(0).observed, ~np.isnan(raw))
    assert (model.masked, model.tested, model.seeded) == (True, False, False)


def test_masks_in_other_forms(from_file):
    assert not from_file("item,a\ndog,1\n", missing="mask").masked
    bits = from_file(GAPS, missing="mask", binarize_above=-1).table(0)
    assert_array_equal(bits.values, bits.observed)
    long = from_file("i,f,v\ndog,a,1\ndog,b,\ncat,b,2\n", layout="long", missing="mask").table(0)
    assert long.observed.tolist() == [[True, False], [True, True]]


def test_autoassociation_leaks_nothing(from_file):
    model = from_file(GAPS, missing="mask", holdout=0.3, center="grand", autoassociate=True)
    table = model.table(1)
    assert_array_equal(table.inputs, table.values * table.observed)
    assert np.count_nonzero(table.values) - np.count_nonzero(table.inputs) == 2


@pytest.mark.parametrize("context", [("4-5",), ("can", "is")])
def test_context_leaves_the_inputs(from_file, context):
    model = from_file(PATTERNS, input_columns=("2-5",), context_columns=context)
    assert (model.shape, model.n_inputs, model.n_context) == ((3, 1), 2, 2)
    assert model.table(0).inputs.tolist() == [[1, 0], [0, 1], [1, 0]]
    assert model.table(0).context.tolist() == [[1, 0], [1, 0], [0, 1]]
    assert from_file(PATTERNS, input_columns=("2-5",)).n_context == 0


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (PATTERNS, {"holdout": 0.01}, "holdout: 0.01 of 15 entries is 0"),
        (PATTERNS, {"holdout": 0.9}, "holdout: .*share of up to 0.8"),
        (GAPS + "eel,,,\n", {"missing": "mask"}, "missing: .*eel"),
        (GAPS, {"missing": "mask", "input_columns": ("b",)}, "missing: .*line 2, column 3"),
        (GAPS, {"missing": "mask", "content": "similarity"}, "missing: "),
        ("i,f,v\nd,a,1\nc,b,2\n", {"missing": "mask", "layout": "long"}, "missing: .*not listed"),
        (PATTERNS, {"autoassociate": True, "input_columns": ("x",)}, "autoassociate: "),
        (PATTERNS, {"autoassociate": True, "input_correlation": 0.1}, "autoassociate: "),
        (PATTERNS, {"context_columns": ("x",)}, "context_columns: needs input_columns"),
        (
            PATTERNS,
            {"context_columns": ("a",), "input_columns": ("2-5",)},
            "context_columns: column 6",
        ),
        (
            PATTERNS,
            {"context_columns": ("x",), "input_columns": ("x",)},
            "context_columns: .*no input",
        ),
    ],
)
def test_refusals(from_file, content, keys, message):
    with pytest.raises(InputError, match=f"^{message}"):
        from_file(content, **keys)


@pytest.mark.parametrize("keys", [{"missing": "mask"}, {"context_columns": ["x"]}, {"zipf": 1}])
def test_an_analysis_refuses_what_only_training_can_use(tmp_path, keys):
    (tmp_path / "t.csv").write_text(PATTERNS)
    with pytest.raises(InputError, match=f"^{next(iter(keys))}: "):
        analyze(tmp_path / "t.csv", **keys)


def test_a_function_may_give_every_part(own):
    model = own(
        "Table(np.where(O == 3, np.nan, O), frequencies=[1, 2, 3], observed=O % 3 != 0, "
        "test_values=np.where(O == 3, 3, np.nan), groups=[['a', 'a', 'b']], context=O[:, :1])",
        frequency={"a": 2},
        center="grand",
    )
    table = model.table(0)
    assert (model.has_frequencies, model.masked, model.tested, model.n_context) == (
        True,
        True,
        True,
        1,
    )
    assert table.frequencies.tolist() == [2, 4, 3]
    assert table.values.tolist() == [[0, -2], [-1, 0], [1, 2]]
    assert_array_equal(table.test_values, [[np.nan] * 2, [np.nan, 0], [np.nan] * 2])
    again = Table.from_arrays(table.to_arrays())
    assert again.groups == table.groups == (("a", "a", "b"),)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("frequencies=[1, 2]", "shape"),
        ("frequencies=[1, -2, 1]", "negative"),
        ("observed=O", "True or False"),
        ("observed=O > 99", "only test items"),
        ("test_values=O * np.nan", "all NaN"),
        ("groups=['a', 'b', 'c']", "a label per item"),
        ("groups=[['a', 'a', 'b'], ['x', 'y', 'y']]", "do not nest"),
        ("context=[[1]]", "a row per item"),
    ],
)
def test_a_functions_parts_are_checked(own, part, message):
    with pytest.raises(ValueError, match=message):
        own(f"Table(O, {part})").table(0)


def test_a_functions_items_must_be_known_and_stay(own):
    with pytest.raises(InputError, match=r"^frequency: .*fails"):
        own("1 / 0", frequency={"1": 2})
    with pytest.raises(InputError, match=r"^autoassociate: .*own inputs"):
        own("Table(O, inputs=O)", autoassociate=True)
    with pytest.raises(ValueError, match="other items for seed 1"):
        own("Table(O, np.roll(['a', 'b', 'c'], seed))", frequency={"a": 2}).table(1)
