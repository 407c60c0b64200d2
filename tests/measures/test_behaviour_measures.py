"""Predictions, illusions, typicality, coherence and induction."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.signal import find_peaks

from semdyn.engine.dynamics.activations import ACTIVATIONS
from semdyn.errors import InputError
from semdyn.measures import illusions
from semdyn.measures.net import DenseNet

DECOUPLED = {"init": "decoupled"}


def test_salmon_seems_to_fly_for_a_while(train):
    pairs = {"predictions": {"items": ["salmon", 1], "features": "fly"}}
    run = train(pairs, "illusions", network=DECOUPLED, train={"t_max": 15}, snapshots=1501)
    assert run.pair_name.values.tolist() == ["salmon: fly", "canary: fly"]
    assert_allclose([run.true_value, run.final_prediction], [[0, 1], [0, 1]], atol=1e-6)
    flying = run.prediction.sel(pair_name="salmon: fly").values
    assert round(flying.max(), 5) == 0.47809

    found = run.isel(illusion=slice(4))
    assert found.illusion_item.values.tolist() == [1, 2, 3, 4]
    assert found.illusion_feature.values.tolist() == [5, 4, 7, 6]
    width = find_peaks(flying, prominence=0.1, width=0)[1]["widths"][0] * 0.01
    for suffix in ("", "_theory"):
        assert_allclose(found[f"illusion_size{suffix}"], 0.47809, atol=5e-6)
        assert_allclose(found[f"illusion_prediction{suffix}"], 0.47809, atol=5e-6)
        assert_allclose(found[f"illusion_time{suffix}"], 5.13)
        assert_allclose(found[f"illusion_duration{suffix}"], width, rtol=1e-6)


def test_a_shallow_network_has_no_illusions(train):
    run = train("illusions", network={"depth": 1})
    assert run.illusion_count == 0 and run.largest_illusion < 1e-7
    assert run.illusion_item.isnull().all()


def test_an_error_that_stays_is_no_illusion(train):
    pair = {"predictions": {"items": "salmon", "features": "fly"}}
    run = train(pair, {"illusions": {"strongest": 28}}, network={**DECOUPLED, "hidden": 2})
    pairs = set(zip(run.illusion_item.values, run.illusion_feature.values, strict=True))
    assert run.final_prediction > 0.49 and (2, 4) not in pairs
    assert (2, 3) in pairs  # salmon has roots only until the second mode is learned


def test_a_name_that_is_a_number_wins_over_the_position(train, tmp_path):
    (tmp_path / "table.csv").write_text("item,2,x\na,1,0\nb,5,3\n")
    data = {"model": "table", "path": str(tmp_path / "table.csv")}
    run = train({"predictions": {"items": 2, "features": [2, "x"]}}, data=data)
    assert run.pair_name.values.tolist() == ["b: 2", "b: x"]
    assert run.true_value.values.tolist() == [5, 3]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("predictions", "name the pairs"),
        (
            {"predictions": {"items": "samon", "features": 1}},
            "no item 'samon'. Did you mean salmon",
        ),
        ({"predictions": {"items": 1, "features": 8}}, "position from 1 to 7"),
        ({"predictions": {"items": 0, "features": 1}}, "position from 1 to 4"),
        ({"predictions": {"items": [1, 2], "features": [1, 2, 3]}}, "do not pair up"),
        ({"predictions": {"items": [2, "salmon"], "features": 1}}, "listed twice"),
        ({"induction": {"feature": "flies"}}, "no feature 'flies'"),
        ({"measured_coherence": {"items": ["oak"], "siblings": [3]}}, "listed twice"),
        ({"representations": {"layer": 2}}, "applies to no point"),
        ("measured_coherence", "or the option `items`"),
    ],
)
def test_bad_options_are_refused_before_training(train, extra, message):
    with pytest.raises(InputError, match=message):
        train(extra)


def test_typicality_and_prototype_are_the_trained_map_s(train, forward):
    data = {"model": "tree", "n_features": 30}
    run = train("typicality", "weights", data=data, network={"init_std": 0.3}, train={"t_max": 0.2})
    u, _, vt = np.linalg.svd(forward(run)[1][-1])
    table_u, _, table_vt = np.linalg.svd(run.table.values.T)
    sign = np.sign(run.prototype.values[0] @ u[:, 0])
    assert_allclose(run.prototype[0], sign * u[:, 0], atol=1e-9)
    assert_allclose(run.typicality[0], sign * vt[0], atol=1e-9)
    assert_allclose(run.typicality_alignment[0], abs(vt[0] @ table_vt[0]))
    assert_allclose(run.prototype_alignment[0], abs(u[:, 0] @ table_u[:, 0]))
    assert run.typicality_alignment[0] < 0.999


def test_each_is_the_other_s_weighted_sum_of_the_table(train):
    run = train("typicality", "weights", train={"t_max": 30}, snapshots=2)
    table = run.table.values
    s = np.sqrt([[7], [3], [1], [1]])
    assert_allclose(run.prototype.values @ table.T / s, run.typicality, atol=1e-7)
    assert_allclose(run.typicality.values @ table / s, run.prototype, atol=1e-7)
    assert_allclose(run.typicality.sel(mode=2), [0.5, 0.5, -0.5, -0.5], atol=1e-7)


def test_unlearned_modes_have_no_typicality_twin(train):
    run = train("typicality", train={"t_max": 3.5})
    assert run.typicality_theory.notnull().all("item").values.tolist() == [True, True, False, False]


def test_planted_categories_show_their_coherence(train):
    data = {"model": "planted", "n_items": 200, "n_features": 320, "q": 0.4}
    data["coherence"] = {1: 3, 2: 5.5}
    runs = train("measured_coherence", data=data, network={"hidden": 3}, seeds=8, modes=2)
    assert_allclose(runs.measured_coherence_theory[0], [3, 5.5])
    assert_allclose(runs.measured_coherence.mean("seed"), [3, 5.5], rtol=0.1)
    assert_allclose(runs.category_strength, runs.final_strength[:, ::-1], rtol=1e-4)
    signal = runs.measured_coherence * 0.625**0.5
    assert_allclose(runs.category_strength**2, (1 + signal) * (0.625 + signal) / signal)
    with pytest.raises(InputError, match="knows its categories"):
        train({"measured_coherence": {"items": [1]}}, data=data)


def test_an_untrained_network_shows_no_coherence(train):
    data = {"model": "planted", "n_items": 50, "n_features": 80, "coherence": 5}
    assert train("measured_coherence", data=data, train={"t_max": 1}).measured_coherence == 1


@pytest.mark.parametrize(
    ("options", "eigenvalue"),
    [
        ({"items": [1, 2], "siblings": [3, 4]}, 1.4),
        ({"items": [1, 2, 3, 4]}, 0.6),
        ({"items": [*range(1, 9)]}, 3.0),
    ],
)
def test_a_named_category_s_coherence_is_its_singular_value(train, options, eigenvalue):
    data = {"model": "hierarchy", "similarity": {0: 0.3, 1: 0.1, 2: 0.6}, "n_features": "inf"}
    data["scale"] = "per_feature"
    run = train({"measured_coherence": options}, data=data, train={"t_max": 40}, snapshots=2)
    assert_allclose([run.measured_coherence**2, run.measured_coherence_theory**2], eigenvalue, 1e-6)


def test_induction_narrows(train):
    extra = {"induction": {"item": "canary", "feature": "fly"}}
    run = train(extra, "weights", network=DECOUPLED, train={"t_max": 20}, snapshots=41)
    expected = [[1, 0.9992, 0.9678], [1, 0.9495, 0.2077], [1, 0.3728, 0.1433]]
    for name in ("new_feature_projection", "new_feature_projection_theory"):
        assert run[name].values[[6, 11, 40], :3].round(4).tolist() == expected
    overlaps = np.einsum("tfu,tu->tf", run.w2, run.w2.sel(feature_name="fly"))
    assert_allclose(run.new_item_projection, overlaps / overlaps[:, [3]], atol=1e-9)


def test_induction_works_on_the_tiniest_weights(train):
    run = train("induction", network={**DECOUPLED, "eps0": 1e-100}, snapshots=10)
    assert run.new_item_projection.notnull().all()
    assert_allclose(run.new_item_projection, run.new_item_projection_theory, atol=1e-5)


@pytest.mark.parametrize(
    ("activation", "output", "depth"), [("tanh", "linear", 3), ("sigmoid", "sigmoid", 2)]
)
@pytest.mark.slow
def test_a_new_item_follows_the_flow_through_nonlinear_layers(train, activation, output, depth):
    network = {"activation": activation, "output_activation": output, "depth": depth}
    network |= {"bias": True, "init_std": 0.3}
    extra = {"induction": {"feature": "fly", "target": 0.6}}
    run = train(extra, "weights", network=network, train={"t_max": 60 / depth}, snapshots=2)
    end = {name: torch.tensor(run[name].values[-1]) for name in run if name[:2] in ("w_", "b_")}
    inner, last = getattr(torch, activation), torch.tensor(run.w2.values[-1])

    def outputs(weights):
        hidden = inner(weights + end["b_hidden"][0])
        if depth == 3:
            hidden = inner(end["w_inner"][0] @ hidden + end["b_hidden"][1])
        drive = last @ hidden + end["b_output"]
        return torch.sigmoid(drive) if output == "sigmoid" else drive

    def rate(_, weights):
        weights = torch.tensor(weights, requires_grad=True)
        return -torch.autograd.grad((outputs(weights)[3] - 0.6) ** 2 / 2, weights)[0].numpy()

    settled = solve_ivp(rate, (0, 1e5), np.zeros(8), "LSODA", rtol=1e-7).y[:, -1]
    assert_allclose(run.new_item_projection[-1], outputs(torch.tensor(settled)), atol=5e-3)


def test_a_target_out_of_reach_has_no_fixed_point(train):
    run = train("induction", network={"activation": "tanh"}, snapshots=2)
    assert run.new_item_projection.isnull().all("feature").values.tolist() == [True, False]


@pytest.mark.slow
def test_the_starts_own_offset_is_no_illusion(train):
    network = {"hidden": 8, "output_activation": "sigmoid", "bias": True}
    keys = {"network": network, "train": {"t_max": 80}, "snapshots": 300}
    ignored, counted = (
        train("weights", {"illusions": {"strongest": 28, "ignore_offset": ignore}}, **keys)
        for ignore in ("auto", False)
    )

    def true_facts(run):
        found = run.dropna("illusion", subset=["illusion_size"])
        pairs = (found[f"illusion_{side}"].values.astype(int) - 1 for side in ("item", "feature"))
        return run.table.values[tuple(pairs)].sum()

    # Each item's own feature dips from ½ to its base rate, ¼. Its sibling's rises from there to ½.
    assert (true_facts(ignored), true_facts(counted)) == (0, 4)
    assert_allclose(ignored.illusion_size[:4], 0.25, atol=0.02)


def test_an_illusion_after_the_offset_is_gone_still_counts():
    trace = np.array([0.5, 0.51, 0.3, 0.1, 0.7, 0.4, 1])
    nets = [DenseNet([trace[:, None, None]], None, None, [ACTIVATIONS["linear"]])]
    truth = np.ones((1, 1))
    begins = illusions._offset_ends(nets, truth, 0.05)
    assert (begins.item(), illusions._sizes(nets, truth, begins).item()) == (3, pytest.approx(0.3))


def test_what_trained_weights_of_ones_own_forget_is_an_illusion(train, table, tmp_path):
    """Most of one fact is known at first, and is lost while a stronger one is learned."""
    np.savez(tmp_path / "known.npz", w1=[[1, -1], [0.01, 0.01]], w2=[[0.7, 0.01], [0, 0.01]])
    keys = {"data": table([[1, 0], [3, 0.1]]), "network": {"init": str(tmp_path / "known.npz")}}
    auto, counted, ignored = (
        train({"illusions": {"ignore_offset": ignore}}, **keys, train={"t_max": 6})
        for ignore in ("auto", False, True)
    )
    assert auto.largest_illusion == counted.largest_illusion > ignored.largest_illusion + 0.5
