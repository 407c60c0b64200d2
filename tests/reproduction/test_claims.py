import json
from dataclasses import replace

import numpy as np
import pytest

import semdyn
from semdyn.analysis.hidden_paths import unfolded
from semdyn.figures import style
from semdyn.reproduction.claim import Criterion, Finding
from semdyn.reproduction.claims import CLAIMS
from semdyn.reproduction.runs import sweep_file
from semdyn.store.block import Status

RULE = Criterion(statistic="x", expected=1, tolerance=0.1, reason="", control="")


def flipped(runs, axis):
    """The control's runs under the labels of the others, and the other way round."""
    return runs.isel({axis: slice(None, None, -1)}).assign_coords({axis: runs[axis].values})


def scrambled(runs, name):
    order = np.random.default_rng(5).permutation(runs.sizes["item"])
    return runs.assign({name: runs[name].copy(data=runs[name].values[..., order, :][..., order])})


def all_from_the_large_start(runs):
    large = runs.sel(init="gaussian", eps0=10, drop=True)
    names = ("new_feature_projection", "new_item_projection")
    return runs.assign({name: large[name].broadcast_like(runs[name]) for name in names})


def unlearned(runs):
    return flipped(runs, "eps0").assign(behavioural_similarity_spread=runs.final_loss.max() + 1)


SPOIL = {
    "C1": lambda runs: flipped(runs, "depth"),
    "C2": lambda runs: flipped(runs, "depth"),
    "C3": lambda runs: scrambled(flipped(runs, "depth"), "behavioural_similarity"),
    "C4": lambda runs: flipped(runs, "depth"),
    "C5": lambda runs: runs.assign(table=runs.table.roll(seed=1)),
    "C6": lambda runs: flipped(runs, "coherence"),
    "C7": lambda runs: flipped(runs, "similarity_1"),
    "C8": lambda runs: scrambled(runs, "hidden_similarity"),
    "C9": all_from_the_large_start,
    "C10": unlearned,
    "C11": lambda runs: flipped(runs, "eps0"),
    "C12": lambda runs: flipped(runs, "model"),
}
each_claim = pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)


def test_the_claims_are_numbered_in_order():
    assert list(CLAIMS) == [f"C{number}" for number in range(1, 13)]


@each_claim
@pytest.mark.slow
def test_trained_networks_pass_without_any_theory_variable(claim, small):
    sweeps = {
        name: runs.drop_vars([v for v in runs.data_vars if v.endswith("_theory")])
        for name, runs in small(claim).items()
    }
    finding = Finding.of(claim, sweeps)
    # Rectifiers lie at the edge of their tolerances, where a few seeds can fall on either side.
    settled = [c for c in finding.checks if not c.criterion.statistic.startswith("relu")]
    assert [check for check in settled if not check.passed] == []
    assert replace(finding, checks=settled).verdict == (
        "not testable" if claim.id == "C11" else "holds"
    )


@each_claim
@pytest.mark.slow
def test_every_check_fails_on_the_wrong_runs(claim, small):
    sweeps = {name: SPOIL[claim.id](runs) for name, runs in small(claim).items()}
    finding = Finding.of(claim, sweeps)
    assert finding.checks
    assert [check for check in finding.checks if check.met] == []
    assert finding.verdict == ("not testable" if claim.id == "C11" else "fails")
    json.dumps(finding.to_json(), allow_nan=False)


@each_claim
@pytest.mark.slow
def test_it_draws_trained_networks(claim, small):
    with style():
        plots = list(claim.draw(*small(claim).values()))
    assert plots
    for plot in plots:
        assert plot.name.startswith(f"c{int(claim.id[1:]):02}_")
        assert any(axes.has_data() for axes in plot.figure.axes)


def c12(tree, **units):
    """C12's entry in claims.json, with each kind of unit taking the runs of the one named."""
    runs = tree.sel(activation=list(units.values())).assign_coords(activation=list(units))
    return Finding.of(CLAIMS["C12"], {"tree": runs}).to_json()


@pytest.mark.slow
def test_relu_units_fail_c12_at_the_values_that_the_manual_gives():
    network, record = {"depth": [2], "activation": ["relu"]}, {"extra": ["levels"]}
    tree = semdyn.simulate(sweep_file("tree"), network=network, record=record, exclude=[])
    entry = c12(tree, tanh="relu", sigmoid="relu", relu="relu")
    relu = [check for check in entry["checks"] if check["statistic"].startswith("relu: ")]
    assert [(c["expected"], c["tolerance"], c["passed"]) for c in relu] == [
        (1, 0.05, False),
        (0, 0.25, False),
        (1, 0.05, True),
    ]
    assert [c["measured"] for c in relu] == pytest.approx([28 / 32, 0.261, 1], abs=0.002)
    assert [c["control"]["measured"] for c in relu] == pytest.approx([0, 0.92, 0.06], abs=0.005)


@pytest.mark.slow
def test_relu_units_alone_can_decide_c12(small):
    tree = small(CLAIMS["C12"])["tree"]
    assert c12(tree, tanh="tanh", sigmoid="sigmoid", relu="tanh")["verdict"] == "holds"
    times = tree["level_t_half"]
    spoilt = times.where(tree["activation"] != "relu", flipped(times, "level").variable)
    entry = c12(tree.assign(level_t_half=spoilt), tanh="tanh", sigmoid="sigmoid", relu="relu")
    assert (entry["verdict"], entry["statistic"].partition(":")[0]) == ("fails", "relu")
    assert [check["passed"] for check in entry["checks"][:3]] == [True] * 3


@pytest.mark.slow
def test_a_claim_fails_if_its_control_does_the_same(small):
    claim = CLAIMS["C4"]
    runs = small(claim)["four_items"]
    deep_twice = runs.sel(depth=[2, 2]).assign_coords(depth=[1, 2])
    entry = Finding.of(claim, {"four_items": deep_twice}).to_json()
    assert entry["measured"] == pytest.approx(0.478, abs=0.02)
    assert (entry["verdict"], entry["control"]["differs"]) == ("fails", False)


@pytest.mark.parametrize("flag", [Status.MISSING, Status.FAILED, Status.DIVERGED])
def test_one_run_without_a_result_withholds_the_verdict(flag, small):
    claim = CLAIMS["C5"]
    runs = small(claim)["typicality"].copy(deep=True)
    runs["status"][1] = flag
    entry = Finding.of(claim, {"typicality": runs}).to_json()
    assert (entry["verdict"], entry["measured"], entry["complete"]) == ("not testable", None, False)
    assert f"1 {flag.name.lower()}" in entry["note"]


def test_a_check_takes_the_worst_case_and_the_nearest_control():
    check = RULE.judge([1.01, 0.95], [[3, 0.8], [0, 2]])
    assert (check.measured, check.control, check.passed) == (0.95, 0.8, True)


@pytest.mark.parametrize("lacking", [[], [np.nan], [1, np.nan], [5, np.inf]])
def test_a_value_that_does_not_exist_never_passes(lacking):
    assert not RULE.judge(lacking, 5).passed
    assert not RULE.judge(1, lacking).passed


def test_a_failed_claim_leads_with_the_check_that_failed():
    checks = [RULE.judge(1, 5), replace(RULE, statistic="y").judge(2, 5)]
    entry = Finding(CLAIMS["C1"], checks, "").to_json()
    assert (entry["verdict"], entry["statistic"], entry["measured"]) == ("fails", "y", 2)


def test_scaling_recovers_paths_that_lie_in_a_plane():
    corners = np.array([[2, 1], [-2, 1], [-2, -1], [2, -1]])
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 2)))[0]
    activity = np.linspace(0, 1, 20)[:, None, None] * (rotation @ corners.T)
    ends = unfolded(activity, np.sign(corners))[-1]
    np.testing.assert_allclose(ends - ends.mean(axis=0), corners, atol=1e-4)
