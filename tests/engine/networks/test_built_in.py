"""The modules `attention`, `gated` and `recurrent`, and softmax, against values found elsewhere."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

import semdyn
from semdyn import theory
from semdyn.cli.init import EXAMPLES
from semdyn.data import MODELS
from semdyn.engine.networks.attention import Attention
from semdyn.engine.networks.recurrent import Recurrent
from semdyn.errors import InputError
from semdyn.measures.naming import Naming

TABLES = EXAMPLES / "network_tables.py"
# A few weighted sequences of one pair, with the second moments of infinitely many of N pairs.
MOMENTS = """
import numpy as np
from semdyn.data import Table

def moments(second=0.5, per_output=False, n=8):
    variances, unit = np.array([1, second]), np.eye(2)
    squares = (variances * (variances + (variances + variances.sum()) / n))[:, None] + 0 * unit
    if per_output:  # each dimension has its own target, as in Mainali and Teixeira
        squares = np.diag(variances**2 * (1 + 1 / n)) + np.outer(variances, variances) / n
    pairs = [[*np.sqrt(squares[i, j]) * unit[i], 1] for i in (0, 1) for j in (0, 1)]
    targets = np.diag(variances**2 / np.sqrt(squares.diagonal() * variances)).ravel()
    rest = np.sqrt(variances.sum() - targets @ targets)  # what no A can predict
    queries = np.vstack([np.diag(np.sqrt(variances))] * 2 + [[0, 0]])
    inputs = np.array([*pairs, [0, 0, 0]])
    return Table(np.append(targets, rest)[:, None], inputs=inputs, context=queries)
"""


def start(tmp_path, **arrays):
    np.savez(tmp_path / "start.npz", **arrays)
    return str(tmp_path / "start.npz")


def attend(tmp_path, data, network, snapshots=2, **train):
    (tmp_path / "moments.py").write_text(MOMENTS)
    return semdyn.simulate(
        data={"model": f"{tmp_path}/moments.py:moments", **data},
        network={"module": "attention", **network},
        train=train,
        record={"extra": ["parameters"], "snapshots": snapshots},
        seeds=1,
    ).isel(seed=0)


def test_attention_is_the_sum_of_its_heads_on_the_tokens(float64):
    torch.manual_seed(0)
    module, pairs, query = Attention(12, 1, 2, heads=3, rank=2), torch.randn(4, 3), torch.randn(2)
    heads = zip(module.value, module.key, module.query, strict=True)
    terms = [v * p[2] * (k @ p[:2]) @ (q @ query) / 4 for v, k, q in heads for p in pairs]
    found = module(pairs.reshape(1, 12), query[None])
    assert found.item() == pytest.approx(sum(terms).item(), rel=1e-12)


def test_the_population_loss_is_that_of_fresh_sequences(tmp_path):
    init = start(tmp_path, value=[1.0], key_query=[[[0.5, 0.2], [-0.3, 1]]])
    run = semdyn.simulate(
        data={"model": "in_context", "variance": {1: 1, 2: 0.5}, "n_test_examples": 20_000},
        network={"module": "attention", "merged": True, "heads": 1, "init": init},
        train={"t_max": 0},
        record={"extra": ["population"], "snapshots": 2},
        seeds=1,
    ).isel(seed=0)
    assert run.final_population_loss == pytest.approx(0.2878125, abs=1e-12)
    assert run.final_test_loss / 20_000 == pytest.approx(0.2878125, abs=0.02)  # 3 standard errors
    assert_allclose(run.dimension_learned[-1], [0.5 / 0.761905, 1 / 1.333333], rtol=1e-6)
    assert_allclose(run.plateau_loss, [0.750, 0.369, 0.202], atol=5e-4)


def test_a_merged_head_follows_one_sigmoid_on_white_inputs(tmp_path):
    init = start(tmp_path, value=[0.01], key_query=[0.01 * np.eye(2) / 2**0.5])
    run = attend(tmp_path, {"second": 1}, {"merged": True, "heads": 1, "init": init}, t_max=3)
    assert run.value[-1] * np.linalg.norm(run.key_query[-1]) == pytest.approx(0.329281, abs=1e-6)


def test_separate_heads_learn_one_dimension_each(tmp_path):
    aligned = 0.1 * np.eye(2)[:, None]
    init = start(tmp_path, value=[0.1, 0.1], key=aligned, query=aligned)
    run = attend(tmp_path, {}, {"heads": 2, "init": init}, t_max=[9.062512, 36.894979, 80])
    strength = run.value.values[:, -1] ** 3
    assert_allclose(strength.diagonal(), [0.761905 / 2, 1.333333 / 2], rtol=2e-6)
    assert_allclose(strength[-1], [0.761905, 1.333333], rtol=1e-6)
    assert run.final_loss[-1] == pytest.approx(0.202, abs=5e-4)


def test_attention_converges_at_the_best_fit_to_its_sequences():
    runs = semdyn.simulate(
        data={"model": "in_context", "n_examples": 30, "n_test_examples": 10, "n_pairs": 3},
        network={"module": "attention", "merged": True, "heads": 1},
        train={"t_max": [0.05, 2]},
        seeds=1,
    )
    assert runs.converged.values.ravel().tolist() == [False, True]
    assert runs.final_loss.min() > 1


def test_the_sigmoid_of_each_mode_needs_a_long_context(tmp_path):
    init = start(tmp_path, value=[1.0], key=[[[0.1, 0.1]]], query=[[[0.1, 0.1]]])
    data = {"per_output": True, "n": [8, 10**12]}
    run = attend(tmp_path, data, {"heads": 1, "init": init}, t_max=8, frozen=["value"])
    found = (run.key.values * run["query"].values)[:, -1, 0, 0]
    assert_allclose(found, [[0.791084, 0.283748], [0.999989, 0.430588]], atol=1e-6)
    s, gain = theory.attention_modes([1, 0.5], 8)
    assert_allclose(theory.deep_strength(8, s, 0.01, gain=gain), [0.7619, 0.3894], atol=1e-4)


def assert_twins(runs, *names):
    for name in names:
        assert np.isfinite(runs[f"{name}_theory"]).all()
        assert_allclose(runs[name], runs[f"{name}_theory"], rtol=0, atol=1e-6)


def test_the_shared_pathway_wins_the_race():
    runs = semdyn.simulate(
        data={"model": f"{TABLES}:two_contexts"},
        network={"module": "gated", "eps0": 0.01, "aligned": [True, False]},
        train={"t_max": 20, "weight_decay": [0, 0.1]},
        record={"extra": ["pathways"], "snapshots": 41},
        seeds=1,
    )
    exact = runs.sel(aligned=True, weight_decay=0, seed=0)
    assert_allclose(exact.pathway_strength[1], [0.403213, 0.169006, 0.023858], atol=1e-6)
    assert_allclose(exact.pathway_strength[-1], [0.995037, 2.004963, 0.004963], atol=1e-6)
    assert_twins(exact, "pathway_strength", "shared_share", "strength", "loss")
    for name in "shared_share_theory", "final_loss_theory":
        assert runs[name].notnull().sum() == 1


def test_the_twin_ends_before_rounding_reverses_a_pathway():
    """Equal layers cannot reach a negative target, so the exact flow ends on a saddle."""
    run = semdyn.simulate(
        data={"model": f"{TABLES}:two_contexts", "second": -2},
        network={"module": "gated", "eps0": 0.01, "aligned": True},
        train={"t_max": 60},
        record={"extra": ["pathways"], "snapshots": 13},
        seeds=1,
    ).isel(seed=0)
    assert_twins(run.isel(snapshot=slice(3)), "pathway_strength", "strength", "loss")
    assert abs(run.loss - run.loss_theory).max() < 1e-6
    assert run.final_loss_theory.isnull() and run.shared_share_theory.isnull()


def test_no_twin_holds_where_rounding_may_seed_a_mode_without_a_unit(tmp_path):
    rows = "a,1,0.3,1,1,0.9\nb,1,-0.3,1,1,-0.9\n"
    (tmp_path / "t.csv").write_text(f"item,x,z,gate,y,w\n{rows}")
    columns = {"input_columns": ["x", "z", "gate"], "context_columns": ["gate"]}
    runs = semdyn.simulate(
        data={"model": "table", "path": str(tmp_path / "t.csv"), **columns},
        network={"module": "gated", "aligned": True, "hidden": [1, 2]},
        train={"t_max": 0},
        seeds=1,
    )
    assert runs.final_loss_theory.isnull().values.ravel().tolist() == [True, False]


def test_overlapping_gates_have_a_twin_only_on_a_diagonal_table(tmp_path):
    (tmp_path / "t.py").write_text(
        "import numpy as np\nfrom semdyn.data import Table\n"
        "def t(rng, off=0.0):\n"
        "    x = np.tile(np.eye(3), (3, 1))\n"
        "    y = x[:, :2] * rng.uniform(1, 3, (9, 1)) + off\n"
        "    gates = rng.random((9, 2))\n"
        "    return Table(y, inputs=x, context=gates, frequencies=rng.uniform(0.5, 2, 9))\n"
    )
    runs = semdyn.simulate(
        data={"model": f"{tmp_path}/t.py:t", "off": [0, 0.01]},
        network={"module": "gated", "aligned": True, "hidden": 4},
        train={"t_max": 2},
        record={"extra": ["pathways"], "snapshots": 9},
        seeds=3,
    )
    assert_twins(runs.sel(off=0), "pathway_strength", "strength", "loss")
    assert runs.loss_theory.sel(off=0.01).isnull().all()


def test_gated_converges_where_no_pathway_can_fit_the_items(tmp_path):
    (tmp_path / "t.csv").write_text("item,x,p,q,y\na,1,1,0,3\nb,1,1,0,5\nc,1,0,1,1\n")
    columns = {"input_columns": ["x", "p", "q"], "context_columns": ["p", "q"]}
    runs = semdyn.simulate(
        data={"model": "table", "path": str(tmp_path / "t.csv"), **columns},
        network={"module": "gated"},
        train={"t_max": [1, 20]},
        seeds=1,
    ).isel(seed=0)
    assert runs.converged.values.tolist() == [False, True]
    assert runs.final_loss[1] == pytest.approx(1)


def test_routes_share_their_middle_layer():
    runs = semdyn.simulate(
        data={"model": "routing", "signal": {1: 2, 2: 1}, "n_routes": [1, 2]},
        network={"module": "gated", "routed": True, "aligned": True, "eps0": 0.008, "hidden": 2},
        train={"t_max": 20 / 16},
        seeds=1,
    ).isel(seed=0)
    assert_allclose(runs.final_strength.sel(n_routes=2), [1.999999, 0.526264], atol=1e-6)
    assert_twins(runs, "strength", "loss")
    assert_allclose(runs.test_loss.sel(n_routes=1), 3 * runs.loss.sel(n_routes=1), rtol=1e-9)


def test_the_hub_settles_as_its_equations_say(float64):
    torch.manual_seed(0)
    module, x = Recurrent(6, 6, hidden=3), torch.rand(6)
    module.hub.bias.data.normal_()
    up, down = torch.hstack([*module.to_hub.values()]), torch.vstack([*module.from_hub.values()])
    v, h, wanted = torch.full((6,), -3.0), torch.zeros(3), []
    for tick in range(24):
        v = v + (down @ h.sigmoid() - 3 + 6 * x * (tick < 8) - v) / 4
        h = h + (up @ v.sigmoid() + module.hub.weight @ h.sigmoid() + module.hub.bias - h) / 4
        wanted.append(v)
    torch.testing.assert_close(torch.cat(module(x[None])), torch.stack(wanted[-8:]))


def test_a_removed_unit_of_the_hub_stays_silent():
    runs = semdyn.simulate(
        data={"model": "spokes", "branching": "2x2", "flip": 0.3},
        network={"module": "recurrent", "hidden": 6, "output_activation": "sigmoid"}
        | {"ticks": 2, "cued_ticks": 1, "scored_ticks": 1},
        train={"algorithm": "gd", "learning_rate": 0.01, "epochs": 5, "weight_decay": 0.1},
        phases={"cut": {"lesion_layer": "hub", "lesion_units": 0.5}},
        record={"extra": [{"representations": {"layer": "hub"}}], "snapshots": 3},
        seeds=1,
    )
    silent = (runs.representation == 0).all(["snapshot", "item"])
    assert silent.sum("unit").values.ravel().tolist() == [3]


def test_naming_scores_the_finest_name_that_is_said(tmp_path):
    table = MODELS["spokes"]().settle(tmp_path).draw(np.random.default_rng(0))
    said = table.values.copy()
    for item, changes in {
        "c1.1 by vision": {"c1.1": 0.4},  # superordinate
        "c1.2 by vision": {"c1.2": 0.6, "c1.3": 0.7},  # wrong, as a sibling
        "c1.3 by vision": {"c1.3": 0, "c1": 0, "c2": 0.6},  # wrong, as another category
        "c1.4 by vision": {"c1.4": 0.5, "c1": 0.2},  # omitted
        "c2.1 by vision": {"c2": 0, "c3": 1, "c3.1": 0.9},  # still correct
        "c2.2 by action": {"c2.2": 0},
    }.items():
        for name, value in changes.items():
            said[table.item_names.index(item), table.feature_names.index(f"name {name}")] = value
    found = Naming().shares(table, np.stack([said, np.nan * said]))
    assert_allclose(16 * found, [[12, 1, 2, 1], [np.nan] * 4])
    assert_allclose(16 * Naming(cue="action").shares(table, said[None]), [[15, 1, 0, 0]])


@pytest.mark.parametrize(
    ("model", "network", "fault"),
    [
        ("four_items", {"module": "attention"}, "model: in_context"),
        ("four_items", {"module": "gated"}, "context columns"),
        ("four_items", {"module": "recurrent"}, "model: spokes"),
        ("spokes", {"module": "recurrent", "ticks": 4}, "from 1 to ticks"),
        ("spokes", {"module": "recurrent", "spokes": ["a", "a"]}, "distinct names"),
    ],
)
def test_what_does_not_suit_is_refused(model, network, fault):
    with pytest.raises(InputError, match=fault):
        semdyn.simulate(data={"model": model}, network=network, train={"t_max": 1})


def classify(network, classes=4, **train):
    return semdyn.simulate(
        data={"model": f"{TABLES}:identity", "n_classes": classes},
        network={"output_activation": "softmax", **network},
        train={"objective": "cross_entropy", **train},
        record={"extra": ["weights"], "snapshots": 41},
        seeds=1,
    ).isel(seed=0)


def test_softmax_has_a_twin_from_a_decoupled_start_alone():
    network = {"init": ["decoupled", "gaussian"], "eps0": 0.01}
    runs = classify(network, [3, 4], t_max=60, weight_decay=[0, 0.1])
    assert_twins(runs.sel(init="decoupled", mode=[1, 2, 3]), "strength", "loss")
    assert runs.loss_theory.sel(init="gaussian").isnull().all()
    loss = runs.loss.sel(init="decoupled", n_classes=4).values
    strength = np.log(3 / np.expm1(loss / 4))
    assert_allclose([strength[0, 2], strength[1, -1]], [1.830443, np.log(37)], atol=1e-6)


def test_softmax_has_a_twin_from_a_hadamard_start(tmp_path):
    modes = hadamard(4)[:, 1:] / 2
    second = modes * np.sqrt([0.1, 0.01, 0.001])
    run = classify({"init": start(tmp_path, w1=second.T, w2=second), "hidden": 3}, t_max=3)
    logits = run.w2[-1].values @ run.w1[-1].values
    assert_allclose(np.diag(modes.T @ logits @ modes), [4.418569, 1.976836, 0.242737], atol=1e-6)
    assert_twins(run, "strength", "loss")


def test_softmax_has_no_twin_for_a_mode_that_starts_at_rounding(tmp_path):
    second = hadamard(4)[:, 1:] / 2 * np.sqrt([0.1, 0.01, 1e-15])
    run = classify({"init": start(tmp_path, w1=second.T, w2=second), "hidden": 3}, t_max=3)
    assert run.loss_theory.isnull().all()
