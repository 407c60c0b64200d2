"""What every generated model promises: canonical keys, pinned draws and an honest spectrum."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.data import MODELS, Layered
from semdyn.errors import InputError
from semdyn.keys import declared, given

pytestmark = pytest.mark.filterwarnings("error")

FIELDS = {
    "tree": {"branching": "2x3x2"},
    "hierarchy": {"similarity": {0: 0.3, 1: 0.1, 2: 0.6}},
    "clusters": {"n_items": 12},
    "graph_tree": {"branching": "3x2x2"},
    "crosscut": {"branching": "2x2x3"},
    "ring": {"n_items": 10},
    "chain": {"n_items": 7},
    "grid": {"grid_shape": "3x3"},
}
FIXED = {"four_items": {}, "ordering": {"n_items": 6}}
ALL = FIELDS | FIXED | {"planted": {"n_items": 30, "aspect": 0.5, "coherence": {1: 2, 2: 5}}}
INFINITE = {"n_features": "inf", "scale": "per_feature"}
CENTERS = ["none", "features", "items", "grand"]


def settled(name, **keys):
    return MODELS[name](**keys).settle(Path())


def correlation(table):
    """Σyx, as (input, feature)."""
    return table.values if table.inputs is None else table.inputs.T @ table.values


def assert_exact(model):
    table, spectrum, analyzers = model.table(0), model.spectrum(), model.analyzers()
    assert table.values.shape == model.shape
    actual = np.linalg.svd(correlation(table), compute_uv=False)
    padded = np.pad(spectrum, (0, len(actual) - len(spectrum)))
    assert_allclose(actual, padded, rtol=0, atol=1e-13 * actual[0])
    assert spectrum[-1] > 1e-10 * actual[0]
    assert_allclose(model.spectrum_theory(), spectrum)
    assert_allclose(analyzers.T @ analyzers, np.eye(len(spectrum)), atol=1e-12)
    gram = correlation(table) @ correlation(table).T
    assert_allclose(gram @ analyzers, analyzers * spectrum**2, atol=1e-12 * actual[0] ** 2)
    inputs = np.eye(len(gram)) if table.inputs is None else table.inputs
    gains, largest = model.input_spectrum()
    assert_allclose(gains, np.sum((inputs @ analyzers) ** 2, axis=0))
    assert_allclose(largest, np.linalg.norm(inputs, 2) ** 2)
    assert model.n_inputs == (None if table.inputs is None else inputs.shape[1])
    if isinstance(model, Layered):
        levels = model.level_analyzers()
        assert_allclose(np.hstack(levels).T @ np.hstack(levels), np.eye(len(gram)), atol=1e-12)
        for basis, s in zip(levels, model.level_spectrum(), strict=True):
            assert_allclose(gram @ basis, s**2 * basis, atol=1e-12 * actual[0] ** 2)


@pytest.mark.parametrize("rho", [0.0, 0.4])
@pytest.mark.parametrize("center", CENTERS)
@pytest.mark.parametrize("name", [*FIELDS, "ordering"])
def test_infinite_features_give_exactly_the_expected_modes(name, center, rho):
    model = settled(name, **ALL[name], **INFINITE, center=center, input_correlation=rho)
    assert_exact(model)
    assert not model.sampled
    assert model.derived()["n_features"] == float("inf")
    assert np.array_equal(model.table(0).values, model.table(1).values)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("tree", {"n_items": 256, "flip": 1e-6}),
        ("tree", {"flip": 0.0}),
        ("tree", {"flip": 0.5}),
        ("ring", {"n_items": 301, "graph_sigma": 1e3}),
        ("ring", {"n_items": 64, "graph_sigma": 1e6, "center": "features"}),
        ("hierarchy", {"similarity": {0: 0.1, 1: 0.7, 2: 1.0, 3: 1.0}}),
        ("hierarchy", {"branching": "3x2", "similarity": {0: 0.65, 1: 0.3}}),
    ],
)
def test_ties_and_null_modes_stay_exact_at_the_extremes(name, keys):
    assert_exact(settled(name, **keys, **INFINITE))


@pytest.mark.parametrize("scale", ["none", "per_item", "per_feature"])
@pytest.mark.parametrize("center", CENTERS)
@pytest.mark.parametrize(
    ("name", "keys"),
    [("four_items", {}), *(("ordering", {"n_features": n}) for n in (3, 8, 11, 24))],
)
def test_fixed_tables_have_their_stated_modes(name, keys, center, scale):
    for rho in 0.0, 0.6:
        assert_exact(settled(name, **keys, center=center, scale=scale, input_correlation=rho))


@pytest.mark.parametrize("center", ["none", "features"])
@pytest.mark.parametrize("name", FIELDS)
def test_a_large_sample_has_the_expected_similarity(name, center):
    keys = {"center": center, "scale": "per_feature", "input_correlation": 0.3}
    model = settled(name, **FIELDS[name], **keys, n_features=40_000)
    sample, analyzers = correlation(model.table(3)), model.analyzers()
    whitened = (analyzers / model.spectrum()).T @ sample
    assert_allclose(whitened @ whitened.T, np.eye(len(whitened)), atol=0.05)
    assert_allclose(analyzers @ (analyzers.T @ sample), sample, atol=1e-12)


@pytest.mark.parametrize("center", CENTERS)
@pytest.mark.parametrize("name", ["tree", "graph_tree"])
def test_centring_a_few_features_lowers_the_mean_energy_as_stated(name, center):
    model = settled(name, branching="2x2", n_features=3, center=center)
    tables = np.array([model.table(seed).values for seed in range(1500)])
    energies = [np.mean((basis.T @ tables) ** 2) * 3 for basis in model.level_analyzers()]
    assert_allclose(energies, model.level_spectrum() ** 2, rtol=0.1, atol=1e-20)


@pytest.mark.parametrize("seed", range(40))
def test_the_spectrum_is_as_long_as_the_rank(seed):
    rng = np.random.default_rng(seed)
    name, center = rng.choice(["chain", "ring", "ordering"]), rng.choice(CENTERS)
    items, features = rng.integers(3, 8, size=2).tolist()
    model = settled(name, n_items=items, n_features=features, center=center)
    assert len(model.spectrum()) == np.linalg.matrix_rank(model.table(seed).values, rtol=1e-10)
    assert model.analyzers().shape == (items, len(model.spectrum()))


@pytest.mark.parametrize("name", ALL)
def test_settling_is_idempotent_and_survives_json(name):
    model = settled(name, **ALL[name])
    assert given(model.settle(Path())) == given(model)
    rebuilt = MODELS[name](**json.loads(json.dumps(given(model))))
    assert np.array_equal(rebuilt.table(5).values, model.table(5).values)
    assert np.array_equal(rebuilt.spectrum(), model.spectrum())
    assert np.array_equal(model.table(5).values, model.table(6).values) != model.sampled
    assert model.name == name


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("tree", [{}, {"branching": 2}, {"branching": "2"}, {"levels": 3}, {"n_items": 8}]),
        ("tree", [{"branching": "2x2x2"}, {"branching": " 2 X 2 × 2"}, {"aspect": 0.008}]),
        (
            "tree",
            [{"branching": "3x3"}, {"n_items": 9, "levels": 2}, {"n_items": 9, "branching": 3}],
        ),
        ("tree", [{"branching": 5, "levels": 1}, {"n_items": 5, "branching": 5}]),
        ("hierarchy", [{}, {"similarity": {2: 0.75, 1: 0.5, 0: 0.25}}]),
        ("hierarchy", [{"similarity": {0: 0.1 + 0.2}}, {"similarity": {0: 0.3, 1: 1}}]),
        ("clusters", [{}, {"n_items": 16}, {"n_clusters": 4}]),
        ("grid", [{}, {"n_items": 24}, {"grid_shape": "4X6"}]),
        ("ordering", [{}, {"n_items": 8, "aspect": 1.0}]),
        ("ring", [INFINITE, INFINITE | {"center": "grand"}]),
    ],
)
def test_spellings_of_one_model_settle_alike(name, spellings):
    assert len({json.dumps(given(settled(name, **keys))) for keys in spellings}) == 1


@pytest.mark.parametrize("name", sorted(set(ALL) - {"four_items"}))
def test_one_size_serves_every_model(name):
    keys = {"coherence": 2} if name == "planted" else {}
    assert settled(name, n_items=64, aspect=0.625, **keys).table(0).values.shape == (64, 102)


@pytest.mark.parametrize(
    ("name", "keys", "key", "words"),
    [
        ("tree", {"n_items": 12}, "n_items", "8 or 16"),
        ("tree", {"branching": "2x3", "n_items": 8}, "n_items", "n_items = 6, not 8"),
        ("tree", {"branching": "2x3", "levels": 3}, "levels", "levels = 2, not 3"),
        ("tree", {"n_items": 10, "levels": 2}, "n_items", "n_items = 9, not 10"),
        ("tree", {"branching": "2,3"}, "branching", "2x3x2"),
        ("tree", {"branching": "2x1"}, "branching", "at least 2"),
        ("tree", {"levels": 10**12}, "levels", "limit"),
        ("tree", {"n_features": 10**12}, "n_features", "2,000,000,000"),
        ("tree", {"n_features": "inf"}, "n_features", "scale: per_feature"),
        ("tree", {"n_features": 10, "aspect": 1.0}, "aspect", "not both"),
        ("tree", {"aspect": 1e-320}, "aspect", "at most"),
        ("tree", {"aspect": 100.0}, "aspect", "at least one"),
        ("tree", {"flip": 0.0, "center": "features"}, "flip", "nothing"),
        ("tree", {"n_features": 1, "center": "items"}, "center", "nothing"),
        ("tree", {"levels": 14, "input_correlation": 0.1}, "input_correlation", "8,192"),
        ("hierarchy", {"similarity": {0: 0.9, 1: 0.1}}, "similarity", "Lower entry 0"),
        ("hierarchy", {"similarity": {0: -0.9, 1: 0.1}}, "similarity", "Raise entry 0"),
        ("hierarchy", {"similarity": {0: 0.1, 2: 0.5}}, "similarity", "0 to 1"),
        ("hierarchy", {"similarity": {0: float("nan")}}, "similarity", "finite"),
        ("hierarchy", {"similarity": {0: 0, 1: 0}, "levels": 1}, "similarity", "nothing"),
        ("clusters", {"n_items": 10, "n_clusters": 4}, "n_items", "8 or 12"),
        ("clusters", {"n_items": 10**40}, "n_items", "limit"),
        ("crosscut", {"levels": 1}, "levels", "at least 2"),
        ("ring", {"n_items": 2}, "n_items", "at least 3"),
        ("ring", {"n_items": 10**5, **INFINITE}, "n_items", "limit"),
        ("grid", {"n_items": 7}, "n_items", "chain"),
        ("grid", {"grid_shape": "4x6", "n_items": 20}, "n_items", "24 items"),
        ("grid", {"grid_shape": "99999x99999"}, "grid_shape", "limit"),
        ("ordering", {"n_features": 1, "center": "grand"}, "center", "nothing"),
        ("graph", {}, "path", "edge list"),
    ],
)
def test_impossible_keys_are_refused_with_a_mend(name, keys, key, words):
    with pytest.raises(InputError, match=words) as error:
        settled(name, **keys)
    assert error.value.key == key


def test_a_key_means_the_same_in_every_model():
    dimensions = {"level", "category", "item", "feature", "mode", "unit", "seed", "time", "table"}
    reserved = dimensions | {"method", "tolerance", "drop", "indexers"}
    seen = {}
    for model in MODELS.values():
        for name, entry in declared(model).items():
            assert name not in reserved
            assert not isinstance(entry.type, str)
            assert seen.setdefault(name, (entry.type, entry.default)) == (entry.type, entry.default)


def test_importing_the_models_loads_no_heavy_library():
    code = "import sys, semdyn.data; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "torch", "pandas", "pyarrow", "xarray"} & set(loaded)


# A change here breaks stored results: raise the model's version instead of editing the number.
@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("tree", 26.04706997385),
        ("hierarchy", 57.2388474456),
        ("clusters", 129.1361646396),
        ("graph_tree", 102.3394001161),
        ("crosscut", 83.52014542062),
        ("ring", 93.73818462097),
        ("chain", 102.219186024),
        ("grid", 95.14873395599),
        ("four_items", 4.448266033606),
        ("ordering", -3.127381859751),
        ("planted", -4.419339345552),
    ],
)
def test_draws_never_change(name, fingerprint):
    model = settled(name, **ALL[name])
    values = model.table(7).values.ravel()
    assert model.version == 1
    assert_allclose(values @ np.sin(np.arange(len(values)) ** 2), fingerprint, rtol=1e-10)
