"""Each shipped example loads, shows its finding with fewer seeds, and draws its figure first."""

import re
from argparse import Namespace

import numpy as np
import pytest
import yaml

import semdyn
from semdyn import theory
from semdyn.cli.init import EXAMPLES, init
from semdyn.figures import Results, style
from semdyn.figures.attention import staircase
from semdyn.figures.registry import FIGURES
from semdyn.figures.requested import listed_figures

pytestmark = pytest.mark.slow


def example(name, first, seeds=2, **sections):
    results = semdyn.simulate(EXAMPLES / f"{name}.yaml", seeds=seeds, **sections)
    sweep = Results(results, results)
    with style():  # in the report's order, and no further than its first figure
        plot = next(p for make in (*listed_figures(sweep).values(), *FIGURES) for p in make(sweep))
    assert plot.name == first
    return results, plot.figure


def marked(axes, gid):
    return [line for line in axes.lines if line.get_gid() == gid]


def test_init_copies_them_with_their_side_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init(Namespace())
    copied = {path.name for path in (tmp_path / "examples").iterdir()}
    assert copied == {path.name for path in EXAMPLES.iterdir() if path.is_file()}
    assert sum(name.endswith(".yaml") for name in copied) == 15


def test_replay_by_similarity_protects_the_birds():
    results, figure = example("replay", "replay", seeds=1)
    birds = results.group_error.sel(phase="replay", group="birds", seed=0)
    none, even, similar, full = birds.max("snapshot").values
    assert none > 2 * even > 4 * similar
    assert similar == pytest.approx(full, rel=0.1)
    # The first panel has no replay, and its second group is the birds.
    curve = marked(figure.axes[0], "measured")[1]
    np.testing.assert_allclose(curve.get_xdata(), np.linspace(0, 10, 201), atol=0.002)
    np.testing.assert_allclose(curve.get_ydata(), birds[0])


def test_the_rumelhart_network_ends_with_siblings_side_by_side():
    _, figure = example("rumelhart", "dendrogram", seeds=1)
    leaves = figure.axes[-1].get_yticklabels()
    pairs = {frozenset(leaf.get_text() for leaf in leaves[at : at + 2]) for at in (0, 2, 4, 6)}
    siblings = ["wren crow", "trout herring", "birch fir", "tulip poppy"]
    assert len(leaves) == 8 and pairs == {frozenset(names.split()) for names in siblings}
    assert [a.get_color() for a in leaves[::2]] == [b.get_color() for b in leaves[1::2]]


def test_errors_towards_the_prototype_need_relearning():
    results, _ = example("damage", "levels", seeds=8)
    worst = results.isel(damage_lesion_units=-1).mean("seed")
    assert abs(worst.typical_intrusion.sel(phase="damage")) < 0.1
    # Two units keep the two domains' means, and half of a domain has these features.
    assert worst.typical_intrusion.sel(phase="relearn") == pytest.approx(0.5, abs=0.02)


def test_only_blocked_training_forgets():
    results, _ = example("order", "order")
    early = results.group_error.sel(phase="second", group="early").isel(snapshot=-1).mean("seed")
    assert early[0, 0] > 5 * max(early[0, 1], early[1, 1])


def test_the_least_test_loss_is_marked_well_before_the_end():
    results, figure = example("teacher", "stopping")
    loss = results.test_loss.mean("seed")
    least = [line.get_ydata()[0] for line in marked(figure.axes[0], "least")]
    np.testing.assert_allclose(least, loss.min("snapshot"))
    assert (2 * loss.min("snapshot") < np.minimum(loss[:, 0], loss[:, -1])).all()


def test_deeper_networks_complete_better():
    results, _ = example("completion", "test_loss")
    assert (results.least_test_loss.diff("depth") < 0).all()


def test_imbalance_takes_the_plateau_away():
    results, _ = example("lazy_rich", "imbalance")
    ratio = results.transition_ratio.sel(phase="first", mode=1).mean("seed")
    assert ratio[0] < 0.8 < 0.95 < ratio[-1]


def test_each_stage_of_an_embedding_separates_two_groups_of_words():
    results, figure = example(
        "embeddings", "stages", 1, data={"window": 16}, network={"eps0": 1e-6}
    )
    assert results.converged.all() and (results.t_half.diff("mode") > 0).all()
    ends = [set(re.split(", |\n", text.get_text())) for text in figure.axes[1].texts]
    ends = [end for end in ends if end != {"↔"}]
    sea = {"harbour", "reef", "bay", "sailor", "skipper", "diver", "hauls", "rows", "moors"}
    sea |= {"boat", "net", "sail", "anchor", "salty", "stormy"}
    assert len(ends) == 6 and sorted(len(end & sea) for end in ends[2:]) == [0, 0, 0, 4]


def test_a_ring_is_embedded_as_a_circle():
    _, figure = example("kernel", "stages-ring", 1, data={"rho": 0.5}, network={"eps0": 1e-8})
    [circle] = marked(figure.axes[2], "plane")
    radii = np.hypot(*circle.get_data())
    np.testing.assert_allclose(radii, radii[0], rtol=1e-4)


def reduced(name, **sections):
    """An example on fewer points, once each of its figures has been drawn."""
    results = semdyn.simulate(EXAMPLES / f"{name}.yaml", **sections)
    for options in yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())["figures"]:
        if ".py:" in str(options["show"]):
            options["show"] = [f"{EXAMPLES}/{view}" for view in np.atleast_1d(options["show"])]
        semdyn.plot(results, **options)
    return results


def test_separate_keys_and_queries_wait_between_dimensions():
    data = {"n_examples": 200, "n_pairs": 4, "variance": {1: 1, 2: 0.5, 3: [0.4, 0.5]}}
    network = {"init_std": [0.02, 0.03]}
    results = reduced("attention", data=data, network=network, train={"t_max": 2}, seeds=1)
    half = results.time.where(results.dimension_learned >= 0.5).min("snapshot")
    wait = half.max("dimension") - half.min("dimension")
    assert (wait.sel(merged=False) > 3 * wait.sel(merged=True)).all()
    with style():
        (plot,) = staircase(Results(results, results))
    assert [len(marked(axes, "theory")) for axes in plot.figure.axes] == [4, 4]


def test_pathways_are_shared_where_the_contexts_agree():
    results = reduced("gated", data={"second": [0, 1, 3]}, network={"eps0": [1e-4, 1e-2]}, seeds=1)
    share = results.shared_share.sel(aligned=True, eps0=1e-4, seed=0)
    assert share[0] < 0.2 and share[1] == pytest.approx(1 / 3, abs=0.01) and share[2] > 0.9


def test_untrained_routes_need_small_weights():
    network = {"eps0": [1e-6, 1e-2, 1]}
    results = reduced("routing", data={"n_routes": [2, 3]}, network=network, seeds=2)
    small, _, large = results.final_test_loss.sel(n_routes=2).median("seed")
    assert small < 0.1 * large and (results.final_loss < 1e-3).all()


def test_relearning_brings_names_back():
    network = {"ticks": 3, "cued_ticks": 3, "scored_ticks": 1}
    results = reduced("recurrent", network=network, train={"epochs": 400}, seeds=1)
    before, after, relearned = results.final_naming_correct.sel(damage_lesion_weights=0.6, seed=0)
    assert results.naming_wrong.value_range.tolist() == [0, 1]
    assert before == 1 and after < 0.5 and relearned > after


def test_decay_sets_how_sure_a_softmax_becomes():
    results = reduced("softmax", data={"n_classes": [3, 4]})
    strength = results.final_strength.sel(mode=2, weight_decay=[0.1, 0.5, 1.1], seed=0)
    np.testing.assert_allclose(strength, [[0.9, 0.5, 0]] * 2, atol=1e-4)


def test_the_test_error_peaks_with_as_many_examples_as_dimensions():
    results = reduced("double_descent", data={"n_examples": [20, 40, 80]})
    error = 2 * results.final_test_loss / 100
    formula = theory.regression_test_error(300, [0.5, 1, 2], 0.5)
    assert (abs(error.mean("seed") - formula) < 3 * error.std("seed") / 24**0.5).all()
    assert error.mean("seed").argmax("n_examples") == 1
